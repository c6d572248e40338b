"""Jobs, sensors and schedules, derived from the graph.

The sensors have no cursor and no run key, so a failed run loses nothing: the ledger alone says what is pending.
Automation conditions cannot stand in for them. They follow Dagster's events, and rows that reach ClickHouse make none.
"""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import takewhile
from typing import Any

import dagster as dg

from loop_pipeline.defs import dagster_runs
from loop_pipeline.defs.catalog import catalog_state, reason_to_run, update_catalog
from loop_pipeline.defs.graph import AssetGraph
from loop_pipeline.defs.incremental import AssetNode
from loop_pipeline.defs.job_backfills import resume_job_backfills
from loop_pipeline.engine.days import days_of, partition_of, ranges, today
from loop_pipeline.engine.ledger import Backlog
from loop_pipeline.engine.runner import catch_up
from loop_pipeline.engine.stage import Days
from loop_pipeline.ingest.live.intake import flush_outbox
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.forgotten import count_erasures

Job = Any
"""Dagster does not export the type that `define_asset_job` returns."""
MAX_DOUBLINGS = 6
SWEEP_SECONDS = 7 * 24 * 3600
PATIENCE_SECONDS = 15 * 60
_RETRY = dg.RetryPolicy(max_retries=3, delay=20, backoff=dg.Backoff.EXPONENTIAL)  # or it waits for its next turn


def build_automation(graph: AssetGraph) -> dg.Definitions:
    settings, watched = graph.settings, graph.incremental()
    inbox = [node for node in watched if node.spec.group_name == "logs"]
    datasets = [node for node in watched if node.spec.group_name == "training" and not node.daily]
    derived = [node for node in watched if node not in inbox + datasets]
    sensors = [
        _sensor("inbox_sensor", graph, inbox, "read_inbox", "new or grown files at rest in inbox/"),
        _sensor("events_sensor", graph, derived, "process_events", "new events to process"),
        _sensor("corrections_sensor", graph, datasets, "build_datasets", "new corrections"),
    ]

    schedules, scheduled = [], {}
    for name, cron, job, asset in [
        ("tuning_schedule", settings.tuning_cron, "tune_config", "rag_config"),
        ("playbook_schedule", settings.tuning_cron, "write_playbook", "playbook"),
        ("alerts_schedule", settings.health_cron, "raise_alerts", "alerts"),
        ("daily_report_schedule", settings.report_cron, "report_metrics", "daily_report"),
        ("evaluation_schedule", settings.evaluation_cron, "evaluate", "evaluations"),
    ]:
        scheduled[graph.key(asset)] = _job(job, f"Materialize `{asset}`.", [graph.node(asset)], _RETRY)
        schedules.append(_schedule(name, cron, scheduled[graph.key(asset)]))
    checks = _job("check_health", "Run all asset checks.", dg.AssetSelection.checks_for_assets(*graph.nodes))
    reconcile = _job("reconcile", "Do what the checkpoints missed.", watched, _RETRY)
    schedules.append(_schedule("health_schedule", settings.health_cron, checks))
    schedules.append(
        _schedule(
            "reconciliation_schedule", settings.reconcile_cron, reconcile, partial(_reconciliation_tags, settings)
        )
    )

    model = graph.node("tuned_model")
    jobs = [
        *(sensor.job for sensor in sensors),
        *(schedule.job for schedule in schedules),
        _job("run_loop", "All but training, as `loop run` does it.", [n for n in graph.nodes.values() if n != model]),
        _job("train_model", "Tune a model on the latest dataset version.", [model]),
    ]
    return dg.Definitions(jobs=jobs, sensors=[*sensors, _catalog_sensor(graph, scheduled, jobs)], schedules=schedules)


def _job(
    name: str, purpose: str, assets: list[AssetNode] | dg.AssetSelection, retry: dg.RetryPolicy | None = None
) -> Job:
    selection = [node.key for node in assets] if isinstance(assets, list) else assets
    # One process a run: a process for each step would import everything, and load the model, again.
    return dg.define_asset_job(
        name, selection, description=purpose, executor_def=dg.in_process_executor, op_retry_policy=retry
    )


def _schedule(
    name: str,
    cron: str,
    job: Job,
    tags: Callable[[dg.DagsterInstance], dict[str, str]] = lambda _: {dagster_runs.MODE: "live"},
) -> dg.ScheduleDefinition:
    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        last = context.instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": name}), limit=1)
        if last and _is_going(context.instance, last[0]):
            return dg.SkipReason(f"Run {last[0].run_id[:8]} is still going.")
        return dg.RunRequest(tags=tags(context.instance))

    return dg.ScheduleDefinition(
        name=name,
        job=job,
        cron_schedule=cron,
        execution_fn=request,
        description=job.description,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def _reconciliation_tags(settings: Settings, instance: dg.DagsterInstance) -> dict[str, str]:
    """Comparing all rows costs more as the store grows, so most runs keep to those that were stored in the last day."""
    sweeps = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags={dagster_runs.MODE: "reconcile"})
    swept = any(time.time() - (last.end_time or 0) < SWEEP_SECONDS for last in instance.get_run_records(sweeps, 1))
    recounted = Days(partition_of(settings, today() - timedelta(days=1)), today())
    return {dagster_runs.MODE: "recent" if swept else "reconcile", **dagster_runs.range_tags(recounted)}


def _catalog_sensor(graph: AssetGraph, scheduled: dict[dg.AssetKey, Job], jobs: list[Job]) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=jobs,
        minimum_interval_seconds=3 * graph.settings.sensor_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def catalog_sensor(context: dg.SensorEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """Notes finished days as up to date, runs a scheduled asset that is unsynced, and resumes backfills."""
        store = open_store(graph.loop.settings())
        state, erasures = catalog_state(graph, store, context.instance), str(count_erasures(store))
        last_state, _, recounted = (context.cursor or "").partition(" ")
        noted = update_catalog(graph, store, context.instance, state != last_state, erasures != (recounted or "0"))
        context.update_cursor(f"{state} {recounted if noted else erasures}")
        due = [
            dg.RunRequest(reason, job_name=job.name, tags={dagster_runs.MODE: "live"})
            for key, job in scheduled.items()
            if (reason := reason_to_run(graph, graph.nodes[key], job.name, context.instance))
        ]
        due = due if due and store.value("SELECT 1 FROM events LIMIT 1") else []
        if due := [*due, *resume_job_backfills(context.instance, [job.name for job in jobs])]:
            return due
        return dg.SkipReason(f"Noted {noted:,} as up to date." if noted else "The catalog agrees with the ledger.")

    return catalog_sensor


def _sensor(name: str, graph: AssetGraph, nodes: list[AssetNode], job: str, watched: str) -> dg.SensorDefinition:
    def tick(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        settings = graph.loop.settings()
        dagster_runs.fail_dead_runs(context.instance)
        if reason := _reason_to_wait(context.instance, name, settings):
            return dg.SkipReason(reason)
        return _request(nodes, context.instance, settings) or dg.SkipReason(f"No {watched}.")

    return dg.SensorDefinition(
        name=name,
        job=_job(job, f"Take up {watched}.", nodes),
        evaluation_fn=tick,
        description=f"Requests a run when there are {watched}.",
        minimum_interval_seconds=graph.settings.sensor_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )


def _request(nodes: list[AssetNode], instance: dg.DagsterInstance, settings: Settings) -> dg.RunRequest | None:
    """A run of the assets that have work, and of those downstream, over the days that have waited longest."""
    flush_outbox(store := open_store(settings))
    stages = {node.key: node.stages_on(store) for node in nodes}
    distinct = {stage.name: stage for each in stages.values() for stage in each}  # the datasets share theirs
    measured = catch_up(store, list(distinct.values()))
    backlogs = {key: sum((measured[stage.name] for stage in each), Backlog()) for key, each in stages.items()}
    partitions = _longest_waiting_range(settings, sum((backlogs[n.key] for n in nodes if n.daily), Backlog()))
    days, selected = days_of(settings, partitions), list[AssetNode]()
    for node in nodes:
        backlog = backlogs[node.key]
        if node.daily:
            due = any(day in days for day in backlog.days)
        else:  # a run that died after its last batch left no work, only a red asset
            due = bool(backlog.units) or _last_run_failed(instance, node)
        if due or any(each.key in node.parents for each in selected):
            selected.append(node)
    if not selected:
        return None
    tags = (
        {dagster_runs.MODE: "live"}
        | dagster_runs.NO_RETRY
        | (dagster_runs.range_tags(partitions) if any(n.daily for n in nodes) else {})
    )
    return dg.RunRequest(asset_selection=[node.key for node in selected], tags=tags)


def _longest_waiting_range(settings: Settings, backlog: Backlog) -> Days:
    """Later ticks take the other ranges, so none is starved."""
    waiting = sorted(backlog.days, key=backlog.days.__getitem__) or [today()]
    partitions = [partition_of(settings, day) for day in waiting]
    return next(days for days in ranges(partitions) if partitions[0] in days)


def _last_run_failed(instance: dg.DagsterInstance, node: AssetNode) -> bool:
    planned = instance.get_latest_planned_materialization_info(node.key)
    run = planned and instance.get_run_by_id(planned.run_id)
    return bool(run and run.is_failure)


def _reason_to_wait(instance: dg.DagsterInstance, sensor: str, settings: Settings) -> str | None:
    """A sensor has one run at a time, and backs off after failures.

    A pool would queue a run for every tick of the wait. Dagster's run retries come at once, and then give up.
    """
    recent = instance.get_run_records(dg.RunsFilter(tags={"dagster/sensor_name": sensor}), limit=MAX_DOUBLINGS + 1)
    if recent and _is_going(instance, recent[0].dagster_run):
        return f"Run {recent[0].dagster_run.run_id[:8]} is still going. What arrives meanwhile goes into the next."
    if failed := list(takewhile(lambda record: record.dagster_run.is_failure, recent)):
        ended = failed[0].end_time or 0
        if (wait := ended + settings.retry_backoff_seconds * 2 ** (len(failed) - 1) - time.time()) > 0:
            return f"Run {failed[0].dagster_run.run_id[:8]} failed. Trying again in {wait:.0f} s."
    return None


def _is_going(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Failing a run that never starts is for Dagster's run monitoring. Where that is off, we only stop waiting."""
    if run.status == dg.DagsterRunStatus.STARTING:
        return time.time() - (instance.get_run_stats(run.run_id).launch_time or time.time()) < PATIENCE_SECONDS
    return not run.is_finished
