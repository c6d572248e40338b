"""Finds how other runs got past an error: the calls between a failed call and the same tool's next that worked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rapidfuzz import fuzz

from loop_pipeline.advice.procedures import CleanRun, guessed_arguments, with_sources
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.outcomes.kinds.samples import Sample

SAME_ERROR = 80
"""The least `error_similarity` of two reports of one error."""


@dataclass(frozen=True)
class Fix:
    error: str
    run: CleanRun
    """The call that worked, after those that gave it the arguments that were changed."""
    changed: tuple[str, ...]


def error_similarity(a: str, b: str) -> float:
    """From 0 to 100. Numbers do not count."""
    return fuzz.token_set_ratio(*("".join(each for each in fold(text)[:300] if not each.isdigit()) for text in (a, b)))


def fixes_by_tool(samples: Iterable[Sample]) -> dict[str, list[Fix]]:
    found: dict[str, list[Fix]] = {}
    for sample in samples:
        for fix in _fixes_in(sample):
            found.setdefault(fix.run.calls[-1].tool, []).append(fix)
    return found


def best_fixes(fixes: list[Fix], error: str) -> list[Fix]:
    """Those for this error. First the successful runs, and among them the commonest change."""
    same = [fix for fix in fixes if error_similarity(fix.error, error) >= SAME_ERROR]
    counts = Counter(fix.changed for fix in same)
    return sorted(
        same, key=lambda fix: (fix.run.sample.task.outcome != "success", fix.run.guesses, -counts[fix.changed])
    )


def _fixes_in(sample: Sample) -> Iterator[Fix]:
    """Another guess that happens to name a record is no fix, and neither is a call that a result asked for."""
    task = sample.task
    for index, call in enumerate(task.calls):
        later = (n for n, each in enumerate(task.calls) if n > index and each.tool == call.tool and not each.error)
        if not call.error or call.command or (retry := next(later, None)) is None:
            continue
        worked = task.calls[retry]
        changed = tuple(name for name, value in worked.arguments.items() if call.arguments.get(name) != value)
        if changed and not worked.prompted and set(changed).isdisjoint(guessed_arguments(worked)):
            sources = {worked.origins[name].call for name in changed} - {-1}
            yield Fix(call.error, CleanRun(sample, sorted(with_sources(task, sources) | {retry})), changed)
