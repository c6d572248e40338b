"""Pairs from runs that share a `task_id` and their calls so far, though their users, often simulated, said other words.

The prompt is the successful run's, since the chosen call rests on it. The rejected call was made under other words.
"""

from collections.abc import Iterator
from dataclasses import replace

from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import TrainingExample
from loop_pipeline.datasets.messages import StepGroup
from loop_pipeline.datasets.sources.outcomes import good_examples
from loop_pipeline.datasets.sources.pairing import Pair, pair_source
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.run import Run


def find_pairs(successes: list[Run], failures: list[Run]) -> Iterator[Pair]:
    """At the first call of a failed run that no success makes at any point. Order alone is rarely the fault."""
    made = {content_id(call) for run in successes for call in run.trajectory.calls}
    best: dict[str, tuple[Run, TrainingExample]] = {}
    for run in successes:
        good = {example.group[0]: example for example in good_examples(run)[0] if example.better.calls}
        for context, group in _calls(run):
            if group[0] in good:
                best.setdefault(context, (run, good[group[0]]))
    for run in failures:
        for context, group in _calls(run) if run.task_id else ():
            own = [run.steps[n] for n in group if (call := run.trajectory.call(n)) and content_id(call) not in made]
            if own and context in best:
                success, example = best[context]
                others = [other for other in failures if other is not run]
                matters = any(step.call and _goes_with_failure(step.call, successes, others) for step in own)
                example = replace(example, worse=chat.says(run.trajectory, group))
                yield Pair(example, success, run, "" if matters else "not_shown_to_matter")
                break


def _goes_with_failure(call: ToolCall, successes: list[Run], other_failures: list[Run]) -> bool:
    """Whether a call that no success makes could decide the outcome, and a run outside the pair bears that out.

    A lookup or a refused call leaves nothing behind. A change is borne out by a second success without it, and any call
    by a second failure with it. Where no success uses the tool, its arguments need not be the same.
    """
    if call.only_reads or call.failed:
        return False
    in_success = any(each.tool == call.tool for run in successes for each in run.calls)
    repeated = any(
        each.tool == call.tool and (not in_success or each.arguments == call.arguments)
        for run in other_failures
        for each in run.calls
    )
    return repeated or (call.changes and len(successes) > 1)


def _calls(run: Run) -> Iterator[tuple[str, StepGroup]]:
    """The steps of each message with calls, after a hash of the calls that worked before it and of their results.

    A call that brings nothing back, such as a note that the agent writes to itself, is passed over.
    """
    trajectory, context = run.trajectory, ""
    for group in chat.step_groups(trajectory):
        if steps := [index for index in group if trajectory.call(index) and trajectory.observation(index) != ""]:
            yield context, group
            for index in steps:
                if not run.steps[index].failed:
                    context = content_id(context, trajectory.call(index), trajectory.observation(index))


SOURCE = pair_source("task_pairs", "task_pairs", find_pairs)
