"""Counts and sums over the view `runs`, from which every rate and comparison is worked out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

Grouping = Literal["task", "model", "version", "segment", "day"]
When = datetime | date | str | None
Time = Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))]

COLUMNS = {
    "task": "task_kind",
    "model": "model",
    "version": "agent_version",
    "segment": "segment",
    "day": "toString(toDate(started_at))",
    "arm": "advice_arm",
    "outcome": "outcome",
}
# A run's cost is the logged one, or else that of its tokens at the user's price for its model.
_PRICED = """
SELECT *, indexOf({models:Array(String)}, model) AS price, least(ifNull(cached_tokens, 0), input_tokens) AS cached,
    ifNull(cost, if(price = 0, NULL, (
        (input_tokens - cached) * {inputs:Array(Float64)}[price] + cached * {cached_inputs:Array(Float64)}[price]
        + output_tokens * {outputs:Array(Float64)}[price]
    ) / 1e6)) AS run_cost
FROM runs WHERE $conditions
"""
_TOTALS = """
SELECT [$keys] AS key, count() AS runs, countIf(outcome = 'success') AS successes,
    countIf(outcome = 'failure') AS failures, sum(steps) AS total_steps, sum(pow(steps, 2)) AS squared_steps,
    avg(errors) AS mean_errors, avg(seconds) AS mean_seconds, sum(input_tokens) AS total_input,
    sum(output_tokens) AS total_output, count(run_cost) AS priced, sum(run_cost) AS total_cost,
    sum(pow(run_cost, 2)) AS squared_cost, min(started_at) AS first_at
FROM ($runs) GROUP BY key
"""
_LISTED = """
SELECT trace_id, started_at, task_kind, model, agent_version, outcome, steps, errors, run_cost AS cost, seconds
FROM ($runs) ORDER BY started_at DESC, trace_id LIMIT {limit:UInt32} OFFSET {offset:UInt64}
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

    @property
    def moments(self) -> dict[str, Moments]:
        return {
            "success": Moments(self.successes + self.failures, self.successes, self.successes),
            "steps": Moments(self.runs, self.total_steps, self.squared_steps),
            "cost": Moments(self.priced, self.total_cost or 0, self.squared_cost or 0),
        }


def read_totals(store: Store, selection: RunSelection, *by: str) -> list[RunTotals]:
    """One for each combination of the values of these `COLUMNS` that has runs."""
    runs, params = _selected(store, selection)
    keys = ", ".join(f"toString({COLUMNS[name]})" for name in by) or "''"
    return store.rows(RunTotals, compose(_TOTALS, keys=keys, runs=runs), **params)


def list_runs(store: Store, selection: RunSelection, limit: int, offset: int = 0) -> Sequence[dict[str, Any]]:
    """The latest first."""
    runs, params = _selected(store, selection)
    return store.query(compose(_LISTED, runs=runs), limit=limit, offset=offset, **params)


def _selected(store: Store, selection: RunSelection) -> tuple[str, dict[str, Any]]:
    conditions = {name: f"{column} = {{the_{name}:String}}" for name, column in COLUMNS.items()}
    conditions["since"] = "started_at >= {the_since:DateTime64(6, 'UTC')}"
    conditions["until"] = "started_at < {the_until:DateTime64(6, 'UTC')}"
    given, prices = selection.model_dump(exclude_none=True), store.settings.prices
    params = {
        f"the_{name}": value.astimezone(UTC) if isinstance(value, datetime) else value for name, value in given.items()
    }
    params |= {
        "models": list(prices),
        "inputs": [price.input for price in prices.values()],
        "cached_inputs": [price.input if price.cached is None else price.cached for price in prices.values()],
        "outputs": [price.output for price in prices.values()],
    }
    return compose(_PRICED, conditions=" AND ".join(conditions[name] for name in given) or "true"), params
