"""How searches went, and what is changed because of it."""

from datetime import timedelta

import dagster as dg

from loop_pipeline.defs.assets.logs import events
from loop_pipeline.defs.assets.retrieval import embeddings, knowledge, procedures
from loop_pipeline.defs.assets.runs import runs
from loop_pipeline.defs.checks import AssetState, verdict
from loop_pipeline.defs.incremental import DAILY, Result, Work
from loop_pipeline.defs.metadata import ROW_COUNT, OutputTable, as_table, log_work
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.engine.days import today
from loop_pipeline.experiments import metrics, report
from loop_pipeline.experiments.alerts import current_alerts, raise_alerts
from loop_pipeline.experiments.evaluation.scheduled import regressions, run_evaluations
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.search.config.serving import active_configs, config_faults
from loop_pipeline.search.feedback.votes import learning_stages

_SEARCH_DAYS = "SELECT toDate(created_at) AS day FROM retrieval_metrics"
_RECENT_SEARCHES = "SELECT * FROM retrieval_metrics WHERE created_at > now() - INTERVAL 1 DAY ORDER BY created_at DESC"
_VOTE_DAYS = "SELECT toDate(created_at) AS day FROM query_votes FINAL"
WORK = {
    "retrieval_metrics": Work(metrics.stages, OutputTable("retrieval_metrics", _SEARCH_DAYS, report.rates_by_day)),
    "learned_queries": Work(learning_stages, OutputTable("query_votes", _VOTE_DAYS)),
}


@dg.asset(group_name="tuning", deps=[runs, events, knowledge], partitions_def=DAILY, kinds={"clickhouse"})
def retrieval_metrics(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per logged search: what it found, whether the answer was accepted, and how much of it was used."""
    return WORK["retrieval_metrics"].materialize(context, loop)


@dg.asset(group_name="tuning", deps=[retrieval_metrics], partitions_def=DAILY, kinds={"clickhouse"})
def learned_queries(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per search that was rated or found nothing. Search favours entries that answered similar queries."""
    return WORK["learned_queries"].materialize(context, loop)


@dg.asset(group_name="tuning", deps=[retrieval_metrics, embeddings, learned_queries], kinds={"clickhouse"})
def rag_config(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per config version. Materializing applies the rules to new evidence, and judges experiments."""
    with loop.open(context) as store:
        log_work(context, tune(store, store.settings).counts)
        active = ", ".join(config.version for config in active_configs(store))
        metadata = {**OutputTable("rag_config").whole(store), "active": active}
    return Result(metadata=metadata, data_version=dg.DataVersion(active))


@dg.asset(group_name="tuning", deps=[retrieval_metrics, runs, procedures], kinds={"clickhouse"})
def alerts(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per sudden drop, worse agent version or harmful advice. Materializing undoes harm, and posts alerts."""
    with loop.open(context) as store:
        holding = raise_alerts(store, store.settings)
        return Result(metadata={**OutputTable("alerts").whole(store), "holding": len(holding)})


@dg.asset(group_name="tuning", deps=[retrieval_metrics], kinds={"clickhouse"})
def daily_report(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per day and config version over 30 days: searches, accept and regeneration rates, and coverage."""
    yesterday = today() - timedelta(days=1)
    with loop.open(context) as store:
        rows, rates = report.daily_report(store), report.rates_by_day(store, yesterday, yesterday)
    return Result(metadata={ROW_COUNT: len(rows), **rates.get(yesterday, {}), "report": as_table(rows)})


@dg.asset(group_name="tuning", deps=[embeddings, learned_queries, rag_config], kinds={"clickhouse"})
def evaluations(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per run of a question set in `evaluations/`, with learning and without."""
    with loop.open(context) as store:
        log_work(context, run_evaluations(store, store.settings).counts)
        return Result(metadata=OutputTable("evaluations").whole(store))


def quality_is_steady(searches: AssetState) -> dg.AssetCheckResult:
    """No segment shows a sudden drop in accept rate or hits, or a rise in regenerations."""
    alerts = current_alerts(searches.store, searches.store.settings)
    return verdict(not alerts, _RECENT_SEARCHES, alerts=[str(alert) for alert in alerts])


def exactly_one_active(configs: AssetState) -> dg.AssetCheckResult:
    """The default config, and each segment's own, has exactly one active version."""
    faults = config_faults(configs.store)
    return verdict(not faults, "SELECT * FROM rag_config ORDER BY segment, version", faults=faults)


def no_regression(evaluations: AssetState) -> dg.AssetCheckResult:
    """No question set scores clearly worse than it did."""
    found = regressions(evaluations.store, evaluations.store.settings)
    return verdict(not found, "SELECT * FROM evaluations ORDER BY question_set, evaluated_at DESC", regressions=found)


CHECKS = {"retrieval_metrics": [quality_is_steady], "rag_config": [exactly_one_active], "evaluations": [no_regression]}
