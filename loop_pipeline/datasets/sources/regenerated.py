"""Pairs of a regenerated answer and the accepted one that took its place."""

from collections.abc import Iterator

from loop_pipeline.datasets.examples import Example, ExampleLines
from loop_pipeline.datasets.messages import moves, replay, says
from loop_pipeline.datasets.parts import Part, RunFacts
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import DATASET_PARTS

_INPUT = """
SELECT trace_id AS unit_id, cityHash64(version, regenerations) AS item, toDate(ingested_at) AS day, stored_at
FROM trajectory_rows FINAL WHERE has(signals, 'regenerated')
"""


def _examples(trajectory: Trajectory) -> Iterator[Example]:
    for history, move in replay(trajectory):
        for rejected, accepted in trajectory.regenerations:
            if accepted in move:
                discarded = next(earlier for earlier in moves(trajectory) if rejected in earlier)
                yield Example(move, history, says(trajectory, move), says(trajectory, discarded))


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for run in load_runs(store, trace_ids, imported=True):
        part, lines = Part.of(run.trajectory, "regenerated"), ExampleLines(_examples(run.trajectory), run.trajectory)
        part.examples = {"dpo": lines.pairs()}
        part.skipped = [skip.reason for skip in lines.skips]
        yield PartRow(part, RunFacts.of(run), {"user_id": run.trajectory.user_id})


SOURCE = Source("regenerated", "regenerated", ("dpo",), _INPUT, _find, DATASET_PARTS)
