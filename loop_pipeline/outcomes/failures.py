"""Groups the failed runs of one kind of task by where they part from its successful ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loop_pipeline.outcomes.totals import RunSelection, list_runs
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store

MOST_READ = 200  # of the latest failed runs, and as many successful ones
_RARE, _USUAL = 0.1, 0.6  # shares of the successful runs
_LOOP = 3  # equal calls
_FEWEST_VALUES = 3  # successful calls for each value of an argument, from which other values count as wrong

Cause = Literal["loop", "error", "wrong call", "early stop", "missing call", "wrong argument", "unexplained"]


@dataclass(frozen=True)
class FailureGroup:
    cause: Cause
    description: str
    trace_ids: list[str]


def failure_groups(store: Store, selection: RunSelection) -> list[FailureGroup]:
    """For a selection of one kind. The largest group first."""
    failed, succeeded = (
        load_runs(store, [row["trace_id"] for row in list_runs(store, narrowed, MOST_READ)], imported=True)
        for narrowed in (selection.narrowed(outcome="failure"), RunSelection(task=selection.task, outcome="success"))
    )
    return group_failures(failed, succeeded)


def group_failures(failed: Sequence[Run], succeeded: Sequence[Run]) -> list[FailureGroup]:
    successes, groups = _Successes(succeeded), defaultdict(list)
    for run in failed:
        groups[successes.departure(_calls(run))].append(run.unit_id)
    found = [FailureGroup(cause, description, ids) for (cause, description), ids in groups.items()]
    return sorted(found, key=lambda group: (-len(group.trace_ids), group.description))


class _Successes:
    """What the successful runs of a kind do."""

    def __init__(self, runs: Sequence[Run]) -> None:
        calls = [_calls(run) for run in runs]
        self._runs = len(runs)
        self._tools = Counter(tool for each in calls for tool in dict.fromkeys(c.tool for c in each if not c.failed))
        self._troubles = Counter(trouble for each in calls for trouble in set(_troubles(each)))
        self._changing = {call.tool for each in calls for call in each if call.changes}
        self._arguments: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
        for call in (call for each in calls for call in each if not call.failed and not call.command):
            self._arguments[call.tool].append({name: str(value) for name, value in call.arguments.items()})

    def departure(self, calls: list[ToolCall]) -> tuple[Cause, str]:
        """The plainest way in which a failed run's calls differ."""
        if trouble := next((each for each in _troubles(calls) if self._troubles[each] <= _RARE * self._runs), None):
            return trouble
        if not self._runs:
            return "unexplained", "No run of this kind has succeeded, so there is none to compare with"
        done = [call for call in calls if not call.failed]
        if wrong := next((c.tool for c in done if c.changes and self._tools[c.tool] <= _RARE * self._runs), None):
            return "wrong call", f"Called {wrong}, which successful runs seldom or never do"
        called = {call.tool for call in done}
        usual = [tool for tool, runs in self._tools.items() if runs >= _USUAL * self._runs]  # in a success's order
        missing = [tool for tool in usual if tool not in called]
        if changes := [tool for tool in missing if tool in self._changing]:
            if called.isdisjoint(usual[usual.index(changes[0]) :]) and not any(call.changes for call in done):
                return "early stop", f"Stopped before calling {changes[0]}"
            return "missing call", f"Never called {changes[0]}"
        if missing:
            return ("missing call", f"Never called {missing[0]}") if calls else ("early stop", "Called no tool")
        for call in done:
            if fault := self._wrong_argument(call):
                return "wrong argument", f"Called {call.tool} {fault}"
        return "unexplained", "Made the same calls as successful runs, so a value or the reply was wrong"

    def _wrong_argument(self, call: ToolCall) -> str:
        if len(usual := self._arguments.get(call.tool, [])) < _FEWEST_VALUES:
            return ""
        for name in usual[0]:
            if name not in call.arguments and all(name in each for each in usual):
                return f"without {name}"
        for name, value in call.arguments.items():
            if not (values := [each[name] for each in usual if name in each]):
                return f"with {name}, which successful runs leave out"
            if str(value) not in values and min(Counter(values).values()) >= _FEWEST_VALUES:
                return f"with a value of {name} that no successful run used"
        return ""


def _calls(run: Run) -> list[ToolCall]:
    return [step.call for step in run.steps if step.call and step.call.tool]


def _troubles(calls: list[ToolCall]) -> list[tuple[Cause, str]]:
    """Loops, and errors of a tool that never worked afterwards."""
    repeats = Counter((call.tool, str(call.arguments)) for call in calls)
    last = {call.tool: call for call in calls}
    found: list[tuple[Cause, str]] = []
    found += [("loop", f"Repeated the same call of {tool}") for (tool, _), times in repeats.items() if times >= _LOOP]
    found += [("error", f"Never recovered from an error of {tool}") for tool, call in last.items() if call.failed]
    return found
