"""Groups a kind's good runs into procedures by what they changed, and cleans each run of failed and needless calls."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import fsum

from loop_pipeline.hashing import content_id
from loop_pipeline.outcomes.kinds.model import Task, TaskCall
from loop_pipeline.outcomes.kinds.samples import Sample
from loop_pipeline.runs.values import is_code

_MOST_COMMANDS, _MOST_OF_A_TOOL = 4, 2
_ROUTINE, _ROUTINE_COMMAND = 1 / 2, 1 / 3  # shares of a procedure's runs


@dataclass(frozen=True, eq=False)
class CleanRun:
    """The calls of a task that are worth repeating."""

    sample: Sample
    kept: list[int]
    """Indices of the task's calls."""
    reliability: float = 0
    """How much more often than others the kind's runs succeeded that gave a tool the same arguments, summed."""

    @property
    def calls(self) -> list[TaskCall]:
        return [self.sample.task.calls[index] for index in self.kept]

    @cached_property
    def guesses(self) -> int:
        """How many ids and addresses came from neither the request nor a result. Nobody can learn to repeat those."""
        return sum(len(guessed_arguments(call)) for call in self.calls)


@dataclass(eq=False)
class LearnedProcedure:
    kind_id: str
    goal: tuple[str, ...]
    changes: tuple[str, ...]
    """The tools that change something. Where there are none, `goal` is the last lookup."""
    runs: list[CleanRun]
    """The successful ones or, while no outcome is known, all."""
    failed: list[Sample]
    """All failed runs of the kind."""
    right_changes: set[str]
    """The tools with which any of its successful runs changed something."""
    idle: list[CleanRun] = field(default_factory=list)
    """Successful runs of the kind that rightly changed nothing."""

    @cached_property
    def knowledge_id(self) -> str:
        return content_id("procedure", self.kind_id, self.goal)

    @cached_property
    def requests(self) -> list[str]:
        return list(dict.fromkeys(run.sample.task.request for run in self.runs))

    @property
    def is_proven(self) -> bool:
        return self.runs[0].sample.task.outcome == "success"

    @cached_property
    def repeated(self) -> set[str]:
        """The tools with which some run changed several records."""
        counts = (Counter(call.tool for call in run.calls if call.changes and not call.command) for run in self.runs)
        return {tool for each in counts for tool, times in each.items() if times > 1}

    @cached_property
    def picks(self) -> dict[str, str]:
        """For an argument that is taken from a list: `first`, `last` or `every`, if most runs with a choice agree."""
        picked: dict[str, list[str]] = defaultdict(list)
        for run in self.runs:
            taken: dict[tuple[str, int], set[int]] = defaultdict(set)
            for call in (call for call in run.sample.task.done if call.changes):
                for name, origin in call.origins.items():
                    taken[name, origin.records].add(origin.record)
            for (name, records), numbers in taken.items():
                ways = {"first": {1}, "last": {records}, "every": set(range(1, records + 1))}
                picked[name] += [next((way for way in ways if ways[way] == numbers), "")] if records > 1 else []
        usual = {name: Counter(ways).most_common(1)[0] for name, ways in picked.items() if ways}
        return {name: way for name, (way, runs) in usual.items() if way and runs >= max(2, 2 / 3 * len(picked[name]))}

    @cached_property
    def only_arguments(self) -> dict[str, set[str]]:
        """Of each tool that some failed runs gave more arguments than any successful one did, those that sufficed."""
        given: dict[str, set[str]] = defaultdict(set)
        for call in (call for run in self.runs for call in run.calls if not call.command):
            given[call.tool] |= call.given
        more = Counter(
            tool for each in self.failed for tool, names in _shapes(each.task) if not names <= given.get(tool, names)
        )
        return {tool: names for tool, names in given.items() if more[tool] > 1 and len(self.runs) > 1}

    @cached_property
    def typical(self) -> list[CleanRun]:
        """The runs, first those that guess least, are most reliable and take the commonest steps."""
        steps = {run: tuple(dict.fromkeys(call.action for call in run.calls)) for run in self.runs}
        counts = Counter(steps.values())
        return sorted(
            self.runs,
            key=lambda run: (run.guesses, -run.reliability, -counts[steps[run]], len(run.kept), run.sample.key),
        )


def procedures_of(kind_id: str, samples: list[Sample]) -> list[LearnedProcedure]:
    """A way that has only failed makes none. Nor does looking things up, where many runs went on to a change."""
    by_goal: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Sample]] = defaultdict(list)
    for sample in samples:
        if sample.task.goal:
            by_goal[sample.task.goal, sample.task.changes].append(sample)
    failed = [sample for sample in samples if sample.task.outcome == "failure"]
    succeeded = [sample for sample in samples if sample.task.outcome == "success"]
    right_changes = {tool for sample in succeeded for tool in sample.task.changes}
    found = []
    for (goal, changes), group in sorted(by_goal.items()):
        good = [sample for sample in group if sample.task.outcome == "success"]
        if not (good or succeeded or any(sample.task.outcome == "failure" for sample in group)):
            good = group
        if runs := list(_cleaned(good, samples)):
            found.append(LearnedProcedure(kind_id, goal, changes, runs, failed, right_changes))
    changing = [procedure for procedure in found if procedure.changes]
    for procedure in changing:
        procedure.idle = idle_runs(samples)
    changed = sum(bool(sample.task.changes) for sample in samples)
    answered = sum(not run.calls[-1].empty for each in found if not each.changes for run in each.runs)
    return found if answered > 2 * changed else changing


def idle_runs(samples: list[Sample]) -> list[CleanRun]:
    """A kind's successful runs that looked something up and changed nothing."""
    succeeded = (each for each in samples if each.task.outcome == "success" and not each.task.was_prompted)
    return list(_cleaned([each for each in succeeded if each.task.goal and not each.task.changes], samples))


def _shapes(task: Task) -> set[tuple[str, frozenset[str]]]:
    """Each tool with the names of the arguments of its last call."""
    return set({call.tool: call.given for call in task.calls}.items())


def _cleaned(samples: list[Sample], kind: list[Sample]) -> Iterator[CleanRun]:
    tried: Counter[tuple[object, str]] = Counter()
    for each in kind:
        tried.update((key, each.task.outcome) for tool, names in _shapes(each.task) for key in (tool, (tool, names)))

    def rate(key: object) -> float:
        return (tried[key, "success"] + 0.5) / (tried[key, "success"] + tried[key, "failure"] + 1.5)

    made = Counter(action for sample in samples for action in {call.action for call in sample.task.done})
    shares = {action: runs / len(samples) for action, runs in made.items()}
    for sample in samples:
        if kept := _needed_calls(sample.task, shares):
            shapes = {(sample.task.calls[index].tool, sample.task.calls[index].given) for index in kept}
            yield CleanRun(sample, kept, round(fsum(rate(shape) - rate(shape[0]) for shape in shapes), 6))


def _needed_calls(task: Task, shares: dict[str, float]) -> list[int]:
    """The changes, the routine lookups and commands, and whatever gave those their values."""
    worked = {index: call for index, call in enumerate(task.calls) if not call.error and not call.prompted}
    distinct = {(call.tool, str(call.arguments)): index for index, call in reversed(worked.items())}
    commands = {call.action: index for index, call in worked.items() if call.command}
    routine = sorted((each for each in commands if shares[each] >= _ROUTINE_COMMAND), key=lambda each: -shares[each])
    kept, made = {commands[action] for action in routine[:_MOST_COMMANDS]}, Counter[str]()
    for index in sorted(distinct.values()):
        if worked[index].changes and not worked[index].command:
            made[worked[index].tool] += 1
            kept |= {index} if made[worked[index].tool] <= _MOST_OF_A_TOOL else set()
    end = max(kept) if made else len(task.calls)
    kept = with_sources(task, kept)
    for index, call in reversed(worked.items()):
        is_new = all(task.calls[other].action != call.action for other in kept)
        if index < end and not call.changes and is_new and shares[call.action] >= _ROUTINE:
            is_own = all(origin.kind != "prose" for origin in call.origins.values())
            kept = with_sources(task, kept | {index}) if is_own or not task.was_prompted else kept
    return sorted(kept)


def with_sources(task: Task, indices: Iterable[int]) -> set[int]:
    """These calls, and those whose results gave them an argument."""
    kept = set(indices)
    for index in reversed(range(len(task.calls))):
        if index in kept:
            kept |= {origin.call for origin in task.calls[index].origins.values() if origin.call >= 0}
    return kept


def guessed_arguments(call: TaskCall) -> list[str]:
    return [
        name
        for name, origin in call.origins.items()
        if origin.kind == "agent" and points_to_one(name, call.arguments[name])
    ]


def points_to_one(name: str, value: object) -> bool:
    """Whether it is an id or an address. Dates and times have digits too, but anyone can work them out."""
    text = str(value)
    is_address, is_date = "@" in text and " " not in text, bool(re.match(r"\d{4}[-/]\d\d?[-/]\d", text))
    return bool(value) and not is_date and (is_address or is_code(value, name))
