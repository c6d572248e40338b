"""The projects other than the default one, as the partitions of one asset.

A graph and four sensors for each would make every tick and every run's start dearer with each project. Here one
query watches them all, and a partition launches that project's own runs, as `loop --project NAME run` does.
"""

import json
import time
from datetime import date, timedelta

import dagster as dg
from pydantic import Field

from loop_pipeline.defs import dagster_runs, launch
from loop_pipeline.engine.days import today
from loop_pipeline.engine.ledger import read_checkpoint, write_checkpoint
from loop_pipeline.hashing import content_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.projects import Projects

NAMES = dg.DynamicPartitionsDefinition(name="loop_projects")
_STATE = "loop/project_state"
_INPUTS = [
    "events",
    "spans",
    "imported_trajectories",
    "correction_log",
    "knowledge_decisions",
    "kind_decisions",
    "forgotten",
]
_SCHEDULED, _SCHEDULED_EVERY = "scheduled_assets", timedelta(hours=1)
_RETRY_SECONDS = 60


class ProjectBackfill(dg.Config):
    first_day: str | None = Field(None, description="YYYY-MM-DD. If left out, the first partition.")
    last_day: str | None = Field(None, description="Included. If left out, today.")
    force: bool = Field(False, description="Redo finished work too.")


@dg.asset(group_name="projects", partitions_def=NAMES, kinds={"clickhouse"})
def projects(context: dg.AssetExecutionContext, config: ProjectBackfill) -> dg.MaterializeResult[None]:
    """One partition per project. Materializing one backfills that project alone, in runs tagged `loop/project`."""
    settings = Settings(project=context.partition_key)
    if settings.project not in Projects(settings).ids():
        raise dg.Failure("This project has been deleted.")
    with dagster_runs.heartbeat(context.instance, context.run.run_id):
        runs = []
        if _STATE not in context.run.tags:
            first = date.fromisoformat(config.first_day) if config.first_day else settings.partitions_start
            last = date.fromisoformat(config.last_day) if config.last_day else today()
            runs += launch.backfill(settings, first, last, config.force)
        now = (store := open_store(settings)).now()
        is_due = now - read_checkpoint(store, _SCHEDULED) > _SCHEDULED_EVERY
        runs += launch.run_pending(settings, "recent" if is_due else "live", checks=is_due, scheduled=is_due)
        if is_due:
            write_checkpoint(store, _SCHEDULED, now)
    failed = [check for run in runs for check in run.failed_checks]
    links = {f"{number}_{run.job}": dg.MetadataValue.dagster_run(run.run_id) for number, run in enumerate(runs, 1)}
    return dg.MaterializeResult(metadata={"failed_checks": failed, **links})


def project_definitions() -> dg.Definitions:
    job = dg.define_asset_job("run_project", [projects], description="Take up one project's new input.")

    @dg.sensor(
        job=job,
        minimum_interval_seconds=Settings().sensor_interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def projects_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Requests a run of each project that has had input since its last good run."""
        states, done = input_states(Settings()), json.loads(context.cursor or "{}")
        known, requests = set(context.instance.get_dynamic_partitions(str(NAMES.name))), []
        for name in (name for name, state in states.items() if done.get(name) != state):
            of_project = dg.RunsFilter(job_name=job.name, tags={"dagster/partition": name})
            last = next(iter(context.instance.get_run_records(of_project, limit=1)), None)
            if last and last.dagster_run.is_success and last.dagster_run.tags.get(_STATE) == states[name]:
                done[name] = states[name]
            elif not last or _may_follow(last):
                tags = {_STATE: states[name], dagster_runs.MODE: "live", **dagster_runs.NO_RETRY}
                requests.append(dg.RunRequest(partition_key=name, tags=tags))
        changes: list[dg.AddDynamicPartitionsRequest | dg.DeleteDynamicPartitionsRequest] = []
        changes += [NAMES.build_add_request(sorted(new))] if (new := states.keys() - known) else []
        changes += [NAMES.build_delete_request(sorted(gone))] if (gone := known - states.keys()) else []
        idle = None if requests else "No other project has new input."
        return dg.SensorResult(requests, idle, json.dumps(done), dynamic_partitions_requests=changes)

    return dg.Definitions(assets=[projects], jobs=[job], sensors=[projects_sensor])


def input_states(settings: Settings) -> dict[str, str]:
    """For each project, a hash that changes when it has work: new rows or files, or the passing of time."""
    store = Projects(settings)
    ids = store.ids()
    writes, states = store.last_writes(_INPUTS) if ids else {}, {}
    for name, database_id in ids.items():
        own = settings.model_copy(update={"project": name})
        own = (
            settings.of_project(name)
            if (own.folder / "loop.toml").exists()
            else own.model_copy(update={"langfuse_url": None})
        )
        paths = (path for folder in ("inbox", "outbox") for path in sorted((own.folder / folder).rglob("*")))
        files = [(str(path), path.stat().st_mtime_ns) for path in paths if path.is_file()]
        tables = writes.get(name, [])
        spans_wait = any(table == "spans" and age < own.span_wait_seconds + 60 for table, _, age in tables)
        period = 60 if spans_wait else 60 * own.langfuse_interval_minutes if own.langfuse_url else 24 * 3600
        states[name] = content_id(database_id, [each[:2] for each in tables], files, time.time() // period)
    return states


def _may_follow(last: dg.RunRecord) -> bool:
    run = last.dagster_run
    return run.is_success or (run.is_finished and time.time() - (last.end_time or 0) > _RETRY_SECONDS)
