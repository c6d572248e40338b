"""Pairs from runs that share a `task_id` and their calls so far, though their users, often simulated, said other words.

The prompt is the successful run's, since the chosen call rests on it. The rejected call was made under other words.
"""

from collections.abc import Iterator
from dataclasses import replace

from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import TrainingExample
from loop_pipeline.datasets.messages import ChatMessage
from loop_pipeline.datasets.sources.outcomes import good_examples
from loop_pipeline.datasets.sources.pairing import Pair, pair_source
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.run import Run


def _pairs(successes: list[Run], failures: list[Run]) -> Iterator[Pair]:
    """At the first call of a failed run that no success makes at any point. Order alone is rarely the fault."""
    made = {content_id(call) for run in successes for call in run.trajectory.calls}
    best: dict[str, tuple[Run, TrainingExample]] = {}
    for run in successes:
        good = {example.group[0]: example for example in good_examples(run)[0] if example.better.calls}
        for context, step, _ in _calls(run):
            if step in good:
                best.setdefault(context, (run, good[step]))
    for run in failures:
        for context, _, worse in _calls(run) if run.task_id else ():
            if context in best and not made.issuperset(map(content_id, worse.calls)):
                success, example = best[context]
                yield Pair(replace(example, worse=worse), success, run)
                break


def _calls(run: Run) -> Iterator[tuple[str, int, ChatMessage]]:
    """Each message with calls, its first step, and a hash of the calls that worked before it and of their results.

    A call that brings nothing back, such as a note that the agent writes to itself, is passed over.
    """
    trajectory, context = run.trajectory, ""
    for group in chat.step_groups(trajectory):
        if steps := [index for index in group if trajectory.call(index) and trajectory.observation(index) != ""]:
            yield context, group[0], chat.says(trajectory, group)
            for index in steps:
                if not run.steps[index].failed:
                    context = content_id(context, trajectory.call(index), trajectory.observation(index))


SOURCE = pair_source("task_pairs", "task_pairs", _pairs)
