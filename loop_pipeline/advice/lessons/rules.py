"""Rules about calls that can be checked on any run, and the evidence for them. No rule holds a word of a result."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from loop_pipeline.advice.procedures import points_to_one
from loop_pipeline.hashing import content_id
from loop_pipeline.outcomes.kinds.model import Task, TaskCall
from loop_pipeline.outcomes.kinds.samples import Sample
from loop_pipeline.outcomes.kinds.words import WORD, SharedWords

_LONGEST_VALUE, _MOST_WORDS, _FEWEST_FAILURES, _FEWEST_SUCCESSES = 40, 3, 2, 3
_MOST_EXCEPTIONS, _LEAST_GAIN = 0.1, 0.3  # a share of the successes, and a difference of success rates
_MEANINGS = {
    "after": "{name} is called before {tool}",
    "gives": "{tool} is given {name}",
    "omits": "{tool} is called without {name}",
    "value": '{tool} is called with {name}="{value}"',
}


@dataclass(frozen=True, order=True)
class Rule:
    form: Literal["after", "gives", "omits", "value"]
    tool: str
    name: str
    """An argument or, with `after`, the lookup that comes first."""
    value: str = ""

    def __str__(self) -> str:
        return _MEANINGS[self.form].format(**vars(self))

    def is_followed(self, task: Task) -> bool | None:
        """By the last call of the tool. None for a task that never calls it."""
        if not (places := [place for place, call in enumerate(task.calls) if call.action == self.tool]):
            return None
        if self.form == "after":
            return any(call.action == self.name and not call.error for call in task.calls[: places[-1]])
        given = _given(task.calls[places[-1]])
        if self.form == "value":
            return given.get(self.name) == self.value
        return (self.name in given) == (self.form == "gives")


@dataclass(frozen=True)
class Lesson:
    """A rule, and the kind's runs by whether they followed it and whether they succeeded."""

    rule: Rule
    kind_id: str
    owner: str
    helped: list[Sample]
    harmed: list[Sample]
    failed_without: list[Sample]
    succeeded_without: list[Sample]

    @cached_property
    def knowledge_id(self) -> str:
        return content_id("lesson", self.kind_id, self.owner, vars(self.rule))

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(runs) for name, runs in vars(self).items() if isinstance(runs, list)}

    @property
    def is_borne_out(self) -> bool:
        """Nearly all successes follow it, and the runs that do not succeed far less often."""
        helped, harmed, failed, spared = self.counts.values()
        if helped < _FEWEST_SUCCESSES or failed < _FEWEST_FAILURES or spared > _MOST_EXCEPTIONS * helped:
            return False
        return helped / (helped + harmed) - spared / (spared + failed) >= _LEAST_GAIN


def lessons_in(samples: list[Sample], shared: SharedWords, owner: str) -> list[Lesson]:
    """Of one kind, first those that explain most failures. Only known outcomes are evidence."""
    known = [s for s in samples if s.task.outcome != "unknown" and s.task.outcome_source != "judge"]
    if sum(sample.task.outcome == "failure" for sample in known) < _FEWEST_FAILURES:
        return []
    found = []
    for rule in sorted({rule for sample in known for rule in _rules_in(sample.task)}):
        runs = defaultdict(list)
        for sample in known:
            runs[rule.is_followed(sample.task), sample.task.outcome == "success"].append(sample)
        sides = runs[True, True], runs[True, False], runs[False, False], runs[False, True]
        lesson = Lesson(rule, samples[0].kind_id, owner, *sides)
        if lesson.is_borne_out and shared.is_met_by(s.witness for s in lesson.helped) and _is_shared(rule, shared):
            found.append(lesson)
    values = {(each.rule.tool, each.rule.name) for each in found if each.rule.form == "value"}
    found = [each for each in found if each.rule.form != "gives" or (each.rule.tool, each.rule.name) not in values]
    return sorted(found, key=lambda lesson: -len(lesson.failed_without))


def _rules_in(task: Task) -> Iterator[Rule]:
    """Those that a success followed, or that a failure broke by giving an argument."""
    if task.outcome == "failure":
        yield from (Rule("omits", call.tool, name) for call in task.calls for name in _given(call))
        return
    for place, call in enumerate(task.done):
        before = {each.action for each in task.done[:place] if not each.changes} - {call.action}
        yield from (Rule("after", call.action, name) for name in before)
        for name, value in _given(call).items():
            yield Rule("gives", call.tool, name)
            is_word = (
                len(value) <= _LONGEST_VALUE and len(WORD.findall(value)) <= _MOST_WORDS and not value[0].isdigit()
            )
            if (
                is_word
                and name in call.origins
                and call.origins[name].kind == "agent"
                and not points_to_one(name, value)
            ):
                yield Rule("value", call.tool, name, value)


def _given(call: TaskCall) -> dict[str, str]:
    return {} if call.command else {name: str(call.arguments[name]) for name in call.given}


def _is_shared(rule: Rule, shared: SharedWords) -> bool:
    is_named = shared.has_action(rule.name) if rule.form == "after" else shared.has_value(rule.name)
    return shared.has_action(rule.tool) and is_named and (not rule.value or shared.has_value(rule.value))
