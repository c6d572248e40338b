"""Counts and sums over some of the runs, from which every rate and comparison is worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.outcomes.daily import SUMS
from loop_pipeline.outcomes.judge.verdicts import BANDS, Confusion
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import IS_LATEST_SUM

Time = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]

COLUMNS = {
    "task": "task_kind",
    "model": "model",
    "version": "agent_version",
    "segment": "segment",
    "day": "toString(day)",
    "arm": "advice_arm",
    "outcome": "outcome",
}
_PRICES = "{prices:Array(Array(Float64))}[indexOf({models:Array(String)}, model)] AS prices"
_STORED_SUMS = f"SELECT * FROM daily_outcomes FINAL PREWHERE {IS_LATEST_SUM} WHERE run_count > 0 AND $conditions"
# A run's cost is the logged one, or else that of its tokens at the user's prices for its model.
_TOTALS = f"""
WITH {_PRICES}, arrayResize(prices, 3) AS p
SELECT [$keys] AS key, sum(run_count) AS runs, sumIf(run_count, outcome = 'success') AS successes,
    sumIf(run_count, outcome = 'failure') AS failures, sum(step_sum) AS total_steps, sum(step_squares) AS squared_steps,
    sum(error_sum) / runs AS mean_errors, sum(second_sum) / sum(timed_runs) AS mean_seconds,
    sum(input_sum) AS total_input, sum(output_sum) AS total_output,
    sum(costed_runs + metered_runs * notEmpty(prices)) AS priced,
    if(priced > 0, sum(cost_sum + arrayDotProduct(p, token_sums)), NULL) AS total_cost,
    sum(cost_squares + arrayDotProduct(arrayFlatten(arrayMap(a -> arrayMap(b -> a * b, p), p)), token_products))
        AS squared_cost,
    min(earliest) AS first_at, sumForEachIf(band_counts, outcome = 'success') AS judged_successes,
    sumForEachIf(band_counts, outcome = 'failure') AS judged_failures,
    sumForEachIf(band_counts, outcome = 'unknown') AS judged_unknown
FROM ($sums) GROUP BY key
"""
_LISTED = f"""
WITH {_PRICES}, least(ifNull(cached_tokens, 0), input_tokens) AS cached,
    (input_tokens - cached) * prices[1] + cached * prices[2] + output_tokens * prices[3] AS priced
SELECT trace_id, started_at, task_kind, model, agent_version, outcome, band, steps, errors, seconds,
    ifNull(cost, if(empty(prices), NULL, priced)) AS run_cost
FROM run_outcomes FINAL WHERE is_current AND day IN {{days:Array(Date)}} AND $conditions
ORDER BY started_at DESC, trace_id LIMIT {{limit:UInt32}} OFFSET {{offset:UInt64}}
"""
_LABELLED = f"""
SELECT (trace_id, toBool(outcome = 'success')) FROM run_outcomes FINAL
WHERE is_current AND outcome != 'unknown' AND task_kind != '' AND day IN (
    SELECT day FROM (
        SELECT day, sum(sum(run_count)) OVER (ORDER BY day DESC) - sum(run_count) AS later FROM daily_outcomes
        WHERE {IS_LATEST_SUM} AND outcome != 'unknown' AND task_kind != '' GROUP BY day
    )
    WHERE later < {{most:UInt32}}
)
ORDER BY started_at DESC, cityHash64(trace_id) LIMIT {{most:UInt32}}
"""


class RunSelection(BaseModel, frozen=True):
    """Some of the runs. None leaves a field open, and "" takes the runs that lack it."""

    since: Time | None = None
    until: Time | None = None
    """By the start of a run. `until` is excluded, and a time with no zone is in UTC."""
    task: str | None = None
    model: str | None = None
    version: str | None = None
    segment: str | None = None
    day: str | None = None
    arm: Literal["advised", "held_out", ""] | None = None
    outcome: Literal["success", "failure", "unknown"] | None = None

    @classmethod
    def of(cls, **fields: Any) -> "RunSelection":
        try:
            selection = cls(**fields)
        except ValidationError as error:
            raise InvalidInput(f"{explain(error)}. Write a time as 2025-03-01 or 2025-03-01T09:00+09:00.") from None
        if selection.since and selection.until and selection.until <= selection.since:
            raise InvalidInput("The range is empty: its end, which is excluded, must be after its start.")
        return selection

    def narrowed(self, **fields: Any) -> "RunSelection":
        return self.of(**dict(self) | fields)


@dataclass(frozen=True)
class Moments:
    """Of one measure, over the runs that have it."""

    count: int = 0
    total: float = 0
    squares: float = 0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.squares + other.squares)

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return max(self.squares - self.total * self.mean, 0) / (self.count - 1) if self.count > 1 else 0


@dataclass(frozen=True)
class RunTotals:
    key: list[str]
    runs: int
    successes: int
    failures: int
    total_steps: int
    squared_steps: float
    mean_errors: float
    mean_seconds: float | None
    total_input: int | None
    total_output: int | None
    priced: int
    total_cost: float | None
    squared_cost: float | None
    first_at: datetime
    judged_successes: list[int]
    judged_failures: list[int]
    judged_unknown: list[int]
    """By the band of the verdict. Empty where no run has that outcome."""

    @property
    def confusion(self) -> Confusion:
        return Confusion(*(counts or [0] * len(BANDS) for counts in (self.judged_successes, self.judged_failures)))

    @property
    def moments(self) -> dict[str, Moments]:
        return {
            "success": Moments(self.successes + self.failures, self.successes, self.successes),
            "steps": Moments(self.runs, self.total_steps, self.squared_steps),
            "cost": Moments(self.priced, self.total_cost or 0, self.squared_cost or 0),
        }


def read_totals(store: Store, selection: RunSelection, *by: str) -> list[RunTotals]:
    """One for each combination of the values of these `COLUMNS`. A range that cuts a UTC day reads its single runs."""
    ends = (at.astimezone(UTC).time() for at in (selection.since, selection.until) if at)
    is_whole_days = all(at == time.min for at in ends)
    conditions, params = _selected(store, selection, "earliest" if is_whole_days else "started_at")
    sums = compose(_STORED_SUMS if is_whole_days else SUMS, conditions=conditions)
    keys = ", ".join(f"toString({COLUMNS[name]})" for name in by) or "''"
    return store.rows(RunTotals, compose(_TOTALS, keys=keys, sums=sums), **params)


def list_runs(store: Store, selection: RunSelection, limit: int, offset: int = 0) -> Sequence[dict[str, Any]]:
    """The latest first. It reads only the days that hold them."""
    days, later = [], 0
    for totals in sorted(read_totals(store, selection, "day"), key=lambda each: each.key, reverse=True):
        days += totals.key if later < offset + limit else []
        later += totals.runs
    conditions, params = _selected(store, selection, "started_at")
    return store.query(compose(_LISTED, conditions=conditions), days=days, limit=limit, offset=offset, **params)


def latest_labelled(store: Store, most: int) -> dict[str, bool]:
    """Whether each of the latest runs with a task and a known outcome succeeded."""
    return dict(store.column(_LABELLED, most=most))


def _selected(store: Store, selection: RunSelection, started: str) -> tuple[str, dict[str, Any]]:
    conditions = {name: f"{column} = {{the_{name}:String}}" for name, column in COLUMNS.items()}
    for name, by_time, by_day in ("since", ">=", ">="), ("until", "<", "<="):
        at = f"{{the_{name}:DateTime64(6, 'UTC')}}"
        conditions[name] = f"{started} {by_time} {at} AND day {by_day} toDate({at})"
    given, prices = selection.model_dump(exclude_none=True), store.settings.prices
    params = {f"the_{name}": value for name, value in given.items()}
    per_million = (
        [each.input, each.input if each.cached is None else each.cached, each.output] for each in prices.values()
    )
    params |= {"models": list(prices), "prices": [[price / 1e6 for price in each] for each in per_million]}
    return " AND ".join(conditions[name] for name in given) or "true", params
