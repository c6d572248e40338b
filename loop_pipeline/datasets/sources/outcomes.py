"""Supervised examples from successful runs: each assistant message but the false steps."""

import re
from collections.abc import Iterator

from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import ExampleRows, Skip, TrainingExample
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import commands_in
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.steps import Step
from loop_pipeline.runs.stored import CORRECTIONS, TRACES, load_runs
from loop_pipeline.runs.verdicts import COUNTED, counted_verdicts
from loop_pipeline.store import Store

_CHECK = re.compile(r"(?i)test|spec\b|repro|check|lint|verif|mypy|\btsc\b")


def good_examples(run: Run) -> tuple[list[TrainingExample], list[Skip]]:
    """The messages worth imitating. One that is not still stands in later prompts, with what came of it."""
    trajectory, examples, skips = run.trajectory, [], []
    tried: set[str] = set()  # since the user last spoke
    last_said = ""
    for history, group in chat.replay(trajectory):
        steps = run.steps[group[0] : group[-1] + 1]
        faults = {step.number: fault for step in steps if (fault := _false_step(run, step, tried))}
        skips += [Skip(fault, [number]) for number, fault in faults.items()]
        kept = [step for step in steps if step.number not in faults]
        numbers, only_speaks = [step.number for step in kept], all(trajectory.is_reply(step.number) for step in kept)
        if (message := chat.says(trajectory, numbers)) and not (faults and only_speaks):
            if any(step.turned_down or step.faulted for step in kept):
                skips.append(Skip("rejected", numbers))
            elif only_speaks and message.digest == last_said:
                skips.append(Skip("loop", numbers))
            else:
                examples.append(TrainingExample(group, history, message))
            last_said = message.digest
        if any(step.fields.get("user_reply") or step.fields.get("regenerated") for step in steps):
            tried.clear()
    return examples, skips


def _false_step(run: Run, step: Step, tried: set[str]) -> str | None:
    """Adds the step to `tried`. A call that is made again and brings another result is no loop."""
    trajectory, number = run.trajectory, step.number
    if trajectory.is_reply(number):
        return None
    call = trajectory.call(number)
    if (step.failed and not _reproduces_a_fault(run, step)) or (step.fields.get("type") == "tool_call" and not call):
        return "failed_call"
    if (attempt := content_id(call or trajectory.action(number), trajectory.observation(number))) in tried:
        return "loop"
    tried.add(attempt)
    return None


def _reproduces_a_fault(run: Run, step: Step) -> bool:
    """Whether the step ran a test or a check that failed, and that passed once the agent had changed something."""
    if not (step.call and _CHECK.search(check := _last_command(step.call))):
        return False
    changed = False
    for call in (later.call for later in run.steps[step.number + 1 :] if later.call and not later.failed):
        if _last_command(call) == check and (changed or call.command != step.call.command):
            return True
        changed |= call.changes and _last_command(call) != check
    return False


def _last_command(call: ToolCall) -> str:
    """That which gives a shell line its exit code. A script is often written and run in one call."""
    return str(next(reversed(commands_in(call.command.rpartition("\n")[2])), ""))


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    verdicts = counted_verdicts(store, trace_ids)
    for run in load_runs(store, trace_ids, imported=True):
        part = Part.of(run.trajectory, "outcomes")
        if is_judged := run.outcome.succeeded is None and verdicts.get(run.unit_id):
            part.lineage["outcome_source"] = "judge"
        if run.outcome.succeeded or is_judged:
            examples, skips = good_examples(run)
            lines = ExampleRows(examples, run.trajectory)
            part.examples = {"sft": lines.supervised()}
            part.skipped = [skip.reason for skip in skips + lines.skips]
        yield PartRow.of(run, part)


SOURCE = Source("outcomes", "outcomes", ("sft",), f"{TRACES} UNION ALL {CORRECTIONS} UNION ALL {COUNTED}", _find)
