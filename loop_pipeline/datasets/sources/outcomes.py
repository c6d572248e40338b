"""Supervised examples from successful runs: each assistant message, as if the run had made no false step."""

from collections.abc import Iterator

from loop_pipeline.annotation.catalog import TRAJECTORY_INPUT
from loop_pipeline.annotation.from_events import step_events
from loop_pipeline.annotation.model import Trajectory
from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import Example, ExampleLines, Skip
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.runs import SourceRun, load_source_runs
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.run import CORRECTIONS
from loop_pipeline.runs.verdicts import verdict
from loop_pipeline.store import Store


def good_moves(run: SourceRun) -> tuple[list[Example], list[Skip]]:
    """Failed and repeated calls leave the history too. A reply that is not taught stays there: the user answered it."""
    trajectory, rejected = run.trajectory, _rejected(run)
    history, examples, skips = chat.opening(trajectory), [], []
    tried: set[str] = set()  # since the user last spoke
    after_failure, last_reply = False, ""
    for move in chat.moves(trajectory):
        faults = {index: fault for index in move if (fault := _false_step(trajectory, index, tried))}
        skips += [Skip(fault, [index]) for index, fault in faults.items()]
        kept = [index for index in move if index not in faults]
        if faults and all(chat.is_reply(trajectory, index) for index in kept):
            kept = []  # words that only led up to the call
        if message := chat.says(trajectory, kept):
            speaks = all(chat.is_reply(trajectory, index) for index in kept)
            if rejected.intersection(kept):
                skips.append(Skip("rejected", kept))
            elif speaks and after_failure:
                skips.append(Skip("after_failed_call", kept))
            elif speaks and message.digest == last_reply:
                skips.append(Skip("loop", kept))
            else:
                examples.append(Example(move, list(history), message))
            after_failure, last_reply = False, message.digest
        after_failure |= "failed_call" in faults.values()
        chat.extend(history, trajectory, move, kept)
        if chat.user_reply(trajectory, move[-1]) or chat.fields(trajectory, move[-1]).get("regenerated"):
            tried.clear()
    return examples, skips


def _false_step(trajectory: Trajectory, index: int, tried: set[str]) -> str | None:
    """Adds the step to `tried`. A call that is made again and brings another result is no loop."""
    if chat.is_reply(trajectory, index):
        return None
    step, call, result = trajectory.fields(index), chat.call_at(trajectory, index), chat.result(trajectory, index)
    if trajectory.failed(index) or (step.get("type") == "tool_call" and not call):
        return "failed_call"
    if (attempt := content_id(call or chat.action(trajectory, index), result)) in tried:
        return "loop"
    tried.add(attempt)
    return None


def _rejected(run: SourceRun) -> set[int]:
    steps = run.faulted | {index for index, up in run.thumbs().items() if not up}
    steps |= {index for index in range(len(run.trajectory.steps)) if run.trajectory.fields(index).get("regenerated")}
    if trace := run.trace:
        refused = {
            turn.answer.event_id for turn in trace.turns if turn.answer and verdict(trace, turn).accepted is False
        }
        steps |= {index for index, event in enumerate(step_events(trace)) if event.event_id in refused}
    return steps


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for run in load_source_runs(store, trace_ids):
        part = Part.of(run.trajectory, "outcomes")
        if run.succeeded:
            examples, skips = good_moves(run)
            lines = ExampleLines(examples, run.trajectory)
            part.examples = {"sft": lines.supervised()}
            part.skipped = [skip.reason for skip in skips + lines.skips]
        yield run.row(part)


SOURCE = Source("outcomes", "outcomes", ("sft",), f"{TRAJECTORY_INPUT} UNION ALL {CORRECTIONS}", _find)
