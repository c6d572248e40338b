"""Runs the analysts' queries in `sql/reports/`, so that they and the product show the same numbers."""

from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

if TYPE_CHECKING:
    from pandas import DataFrame

REPORTS = Path(__file__).parents[1] / "sql" / "reports"
RATES = ["accept_rate", "regeneration_rate", "mean_coverage", "rated_share"]

# Run as it is, a report covers all searches. Here its view gives way to a part of them.
_NARROWED = """
WITH retrieval_metrics AS (
    SELECT * FROM metric_rows FINAL
    WHERE toDate(created_at) BETWEEN {first:Date} AND {last:Date} AND segment = ifNull({only:Nullable(String)}, segment)
)
SELECT * FROM ($report)
"""


def run_report(store: Store, name: str, first: date, last: date, segment: str | None = None) -> "DataFrame":
    """The report on these days, both included, for one segment or for all."""
    sql = compose(_NARROWED, report=(REPORTS / f"{name}.sql").read_text("utf-8"))
    return store.frame(sql, first=first, last=last, only=segment)


def combine(report: "DataFrame") -> dict[str, float]:
    """The rates of several rows of the daily report, taken together."""
    rates: dict[str, float] = {"total": int(report["total"].sum())}
    for name in RATES:
        weights = report["with_hits" if name == "mean_coverage" else "total"]
        rates[name] = float((report[name] * weights).sum() / max(weights.sum(), 1))
    return rates


def combine_by(report: "DataFrame", column: str) -> dict[Any, dict[str, float]]:
    return {key: combine(rows) for key, rows in report.groupby(column)}


def records(report: "DataFrame") -> list[dict[Any, Any]]:
    """Its rows, with None where a value is missing."""
    return report.astype(object).where(report.notna(), None).to_dict("records")


def daily_report(store: Store, days: int = 30) -> list[dict[str, Any]]:
    """One row per date and config version that had searches, up to today."""
    today = store.now().date()
    return records(run_report(store, "daily_report", today - timedelta(days - 1), today))


def rates_by_day(store: Store, first: date, last: date) -> dict[date, dict[str, float]]:
    """The daily report's figures, over all versions, for each day from `first` to `last` that had searches."""
    return combine_by(run_report(store, "daily_report", first, last), "date")
