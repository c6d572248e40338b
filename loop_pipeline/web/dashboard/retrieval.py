"""Whether retrieval is getting better, and what tuning has done about it."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import groupby
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response

from loop_pipeline.experiments.alerts import EPISODE, raised_alerts
from loop_pipeline.experiments.evaluation.scheduled import FROM_LOGS, regressions
from loop_pipeline.experiments.gaps import open_gaps
from loop_pipeline.experiments.report import combine, combine_by, records, run_report
from loop_pipeline.experiments.tuning.history import ConfigHistory, read_histories, trial_result
from loop_pipeline.search.config.versions import ConfigDecision, differences
from loop_pipeline.service import Service
from loop_pipeline.store import Store
from loop_pipeline.web.dashboard.charts import RATES, SCORES, rate_chart, score_chart
from loop_pipeline.web.pages import render

_SEGMENTS = "SELECT segment FROM metric_rows WHERE segment != '' GROUP BY segment ORDER BY count() DESC LIMIT 200"
_RUNS = """
SELECT *, questions AS total FROM evaluations WHERE toDate(evaluated_at) >= {first:Date}
ORDER BY question_set = {from_logs:String}, question_set, evaluated_at
"""
_ROWS_SHOWN = 12


def add_routes(routes: APIRouter, service: Callable[[], Service]) -> None:
    @routes.get("/retrieval")
    def retrieval(request: Request, days: Annotated[int, Query(ge=1, le=366)] = 30, segment: str = "") -> Response:
        store, settings = service().store, service().settings
        now, histories = store.now(), list(read_histories(store).values())
        if segment:
            histories = [history for history in histories if history.head.segment == segment] or histories[:1]
        period = now.date() - timedelta(days - 1), now.date(), segment or None
        report = run_report(store, "daily_report", *period)
        overall, by_version = combine(report), combine_by(report, "rag_config_version")
        changes = sorted((c for history in histories for c in history.activations()), key=lambda c: c.decided_at)
        decisions = sorted(
            (d for history in histories for d in _decisions(history)), key=lambda d: d[0].decided_at, reverse=True
        )
        shown = {history.head.segment for history in histories}
        known = histories[0].versions.values() if histories else []
        versions = [version for version in known if version.segment in shown or version.version in by_version]
        listed = [version for n, version in enumerate(reversed(versions)) if n < _ROWS_SHOWN or version.is_active]
        page = {
            "days": days,
            "segment": segment,
            "segments": sorted({*store.column(_SEGMENTS), segment} - {""}),
            "alerts": [alert for alert in raised_alerts(store, now - EPISODE) if segment in ("", alert.segment)],
            "regressions": regressions(store, settings),
            "progress": list(_progress(store, changes, now.date(), days)),
            "from_logs": FROM_LOGS,
            "rate_names": RATES,
            "overall": overall,
            "chart": rate_chart(combine_by(report, "date"), RATES, changes, now.date(), days, "searches"),
            "scores": score_chart(records(run_report(store, "score_distribution", *period))),
            "gaps": open_gaps(store, service().searcher, *period),
            "trials": [
                (history, trial_result(store, history, settings)) for history in histories if history.head.candidate
            ],
            "trial_length": timedelta(settings.experiment_max_days),
            "min_units": settings.experiment_min_units,
            "decisions": decisions[:_ROWS_SHOWN],
            "decision_count": len(decisions),
            "versions": listed,
            "version_count": len(versions),
            "by_version": by_version,
            "unlisted": overall["total"] - sum(by_version.get(v.version, {}).get("total", 0) for v in listed),
        }
        return render(request, "dashboard/retrieval.html", **page)


def _progress(store: Store, changes: list[ConfigDecision], today: date, days: int) -> Iterator[dict[str, Any]]:
    """For each question set: its latest run, its first on the same questions, and each day's last as a chart."""
    rows = store.query(_RUNS, first=today - timedelta(days - 1), from_logs=FROM_LOGS)
    for _, group in groupby(rows, lambda run: run["question_set"]):
        runs = list(group)
        daily = {run["evaluated_at"].date(): run for run in runs}
        first = next(run for run in runs if run["set_version"] == runs[-1]["set_version"])
        chart = rate_chart(daily, SCORES, changes, today, days, "questions")
        yield {"latest": runs[-1], "first": first, "chart": chart}


def _decisions(history: ConfigHistory) -> Iterator[tuple[ConfigDecision, dict[str, Any], dict[str, Any]]]:
    """Each with the values that it changed or put on trial, and its evidence."""
    for earlier, decision in zip([history.decisions[0], *history.decisions], history.decisions, strict=False):
        changes = differences(history.versions[earlier.active], history.versions[decision.candidate or decision.active])
        yield decision, changes, orjson.loads(decision.evidence)
