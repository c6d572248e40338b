"""The success rate, usage and cost of groups of runs."""

from typing import get_args

from loop_client.results.outcomes import Grouping, GroupOutcomes
from loop_pipeline.errors import InvalidInput
from loop_pipeline.outcomes.intervals import wilson
from loop_pipeline.outcomes.judge.verdicts import Confusion
from loop_pipeline.outcomes.totals import RunSelection, RunTotals, read_totals
from loop_pipeline.store import Store
from loop_pipeline.store.tables.procedures import IS_LATEST_SUM

_NAMES = f"""
SELECT (kind_id, multiIf(given != '', given, learned != '', learned, 'unnamed'))
FROM (SELECT DISTINCT toString(task_kind) AS kind_id FROM daily_outcomes WHERE {IS_LATEST_SUM}) AS kinds
LEFT JOIN (SELECT kind_id, name AS learned FROM kind_names FINAL) AS names USING kind_id
LEFT JOIN (
    SELECT kind_id, argMax(name, decided_at) AS given FROM kind_decisions WHERE name != '' GROUP BY kind_id
) AS decisions USING kind_id
"""


def outcomes(store: Store, by: Grouping | None, selection: RunSelection) -> list[GroupOutcomes]:
    """Days in order, and other groups largest first. With no `by`, one row for all runs."""
    totals = read_totals(store, selection, *([checked(by)] if by else []))
    totals.sort(key=lambda each: (0 if by == "day" else -each.runs, each.key))
    names = kind_names(store) if by == "task" else {}
    return [_outcomes(each, names) for each in totals]


def judge_agreement(store: Store, selection: RunSelection) -> Confusion | None:
    """None until the judge has been checked on some of these runs."""
    return next((each.confusion for each in read_totals(store, selection) if each.confusion.checked), None)


def checked(by: str) -> str:
    if by not in get_args(Grouping):
        raise InvalidInput(f"Runs cannot be grouped by {by!r}. Use one of {', '.join(get_args(Grouping))}.")
    return by


def kind_names(store: Store) -> dict[str, str]:
    """As in the view `task_kinds`, which counts the tasks too."""
    return dict(store.column(_NAMES)) | {"": "no kind"}


def _outcomes(totals: RunTotals, names: dict[str, str]) -> GroupOutcomes:
    (group,), known = totals.key, totals.successes + totals.failures
    corrected = totals.confusion.corrected_rate(totals.judged_unknown)
    return GroupOutcomes(
        group=group,
        name=names.get(group, group),
        runs=totals.runs,
        successes=totals.successes,
        failures=totals.failures,
        unknown=totals.runs - known,
        success_rate=totals.successes / known if known else None,
        interval=wilson(totals.successes, known) if known else None,
        judged=sum(totals.judged_unknown),
        judged_rate=corrected and corrected[0],
        judged_interval=corrected and corrected[1],
        mean_steps=totals.total_steps / totals.runs,
        mean_errors=totals.mean_errors,
        mean_seconds=totals.mean_seconds,
        input_tokens=totals.total_input,
        output_tokens=totals.total_output,
        cost=totals.total_cost,
        priced_runs=totals.priced,
    )
