"""What separates a kind's failed runs from a procedure's successful ones. None rests on one run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from rapidfuzz import fuzz

from loop_pipeline.advice.procedures import LearnedProcedure, guessed_arguments, points_to_one
from loop_pipeline.outcomes.kinds.model import TaskCall
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.outcomes.kinds.samples import Sample
from loop_pipeline.outcomes.kinds.words import WORD, SharedWords

MOST_PITFALLS = 3
_LEAST_RUNS, _LONGEST_VALUE, _SAME_SPELLING = 2, 40, 70


@dataclass(frozen=True)
class Pitfall:
    kind: Literal["value", "guess", "wrong_call"]
    tool: str
    failed: list[Sample]
    argument: str = ""
    wrong: Any = None
    right: Any = None
    """The value that worked or, of a guess, the tool that gives it."""
    successes: int = 0


def find_pitfalls(
    procedure: LearnedProcedure, worked: dict[tuple[str, str], set[str]], shared: SharedWords
) -> list[Pitfall]:
    """`worked` has the values of each tool's argument in the successful runs of all kinds. The costliest first."""
    if not procedure.is_proven:
        return []
    found = [*_wrong_values(procedure, worked, shared), *_guesses(procedure, shared), *_wrong_calls(procedure)]
    named = [
        each
        for each in found
        if shared.has_action(each.tool) and (not each.argument or shared.has_value(each.argument))
    ]
    ranked = sorted((each for each in named if len(each.failed) >= _LEAST_RUNS), key=lambda each: -len(each.failed))
    by_argument = {(each.tool, each.argument): each for each in reversed(ranked)}
    return [each for each in ranked if by_argument[each.tool, each.argument] is each][:MOST_PITFALLS]


def _wrong_values(
    procedure: LearnedProcedure, worked: dict[tuple[str, str], set[str]], shared: SharedWords
) -> Iterator[Pitfall]:
    """A word that never worked, beside another spelling of it that did, or beside the one value that always did."""
    right: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for run in procedure.runs:
        for tool, name, value in {each for call in run.calls for each in _words_given(call)}:
            right[tool, name][value] += 1
    wrong: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for sample in [*procedure.failed, *(run.sample for run in procedure.runs)]:
        calls = [call for call in sample.task.calls if call.error or sample.task.outcome == "failure"]
        for tool, name, value in sorted({each for call in calls for each in _words_given(call)}):
            if (tool, name) in right and value not in worked[tool, name]:
                wrong[tool, name, value].append(sample)
    for (tool, name, value), failed in sorted(wrong.items()):
        good = max(sorted(right[tool, name]), key=lambda each: fuzz.ratio(fold(each), fold(value)))
        is_constant = len(right[tool, name]) == 1 and right[tool, name][good] > _LEAST_RUNS
        is_alike = fuzz.ratio(fold(good), fold(value)) >= _SAME_SPELLING
        is_shared = shared.has_value(good) and all(map(shared.has_word, WORD.findall(value)))
        if (is_constant or is_alike) and is_shared and shared.is_met_by(each.witness for each in failed):
            yield Pitfall("value", tool, failed, name, value, good, right[tool, name][good])


def _words_given(call: TaskCall) -> Iterator[tuple[str, str, str]]:
    for name, value in call.arguments.items():
        is_word = isinstance(value, str) and 0 < len(value) <= _LONGEST_VALUE and not value[0].isdigit()
        if is_word and not call.command and not points_to_one(name, value):
            yield call.tool, name, value


def _guesses(procedure: LearnedProcedure, shared: SharedWords) -> Iterator[Pitfall]:
    """An id or address that failed runs made up, and that the best run takes from a result."""
    run = procedure.typical[0]
    sources = {
        (call.tool, name): run.sample.task.calls[origin.call].tool
        for call in run.calls
        for name, origin in call.origins.items()
        if origin.kind == "result"
    }
    for (tool, name), source in sources.items():
        failed = [
            s for s in procedure.failed if any(c.tool == tool and name in guessed_arguments(c) for c in s.task.calls)
        ]
        if shared.has_action(source):
            yield Pitfall("guess", tool, failed, name, right=source)


def _wrong_calls(procedure: LearnedProcedure) -> Iterator[Pitfall]:
    """A change that only failed runs of the kind made."""
    failed: dict[str, list[Sample]] = defaultdict(list)
    for sample in procedure.failed:
        for tool in set(sample.task.changes) - procedure.right_changes:
            failed[tool].append(sample)
    return (Pitfall("wrong_call", tool, samples) for tool, samples in sorted(failed.items()))
