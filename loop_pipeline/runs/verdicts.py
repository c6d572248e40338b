"""What a user made of an answer."""

from loop_pipeline.runs.run import Run
from loop_pipeline.runs.turns import Turn, Verdict


def verdict(run: Run, turn: Turn) -> Verdict:
    return turn.verdict
