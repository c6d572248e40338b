"""Dagster runs: the tags that choose their work, and the heartbeat that tells a dead run from a slow one."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Literal

import dagster as dg

from loop_pipeline.engine.days import days_of
from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.engine.stage import Days, Scope
from loop_pipeline.processes import has_ended, repeating
from loop_pipeline.store import Store

MODE = "loop/mode"
"""How the run chooses its work. A run without this tag, as from the UI, is a backfill of its partitions."""
Mode = Literal["live", "recent", "reconcile", "retry"]
BACKFILL = "loop/backfill"
"""Joins the workers of one `loop backfill`, as `dagster/backfill` joins the runs of one from the UI."""
BACKFILL_DAYS = "loop/backfill_days"
"""The range that `loop backfill` was given, of which a run may have a part."""
PROJECT = "loop/project"
FORCED_BY = "loop/forced_by"
FORCED_DAYS = "loop/forced_days"
FORCED_SINCE = "loop/forced_since"
HEARTBEAT = ".dagster/loop_heartbeat"  # the UI hides tags with this prefix
NO_RETRY = {"dagster/max_retries": "0"}
"""For runs that a sensor or a person launches again, and Dagster should not."""

HEARTBEAT_SECONDS = 15
SILENCE_SECONDS = 120
RESUME_WITHIN_SECONDS = 24 * 3600
RECENT = timedelta(days=1)


def range_tags(days: Days) -> dict[str, str]:
    return {
        "dagster/asset_partition_range_start": days.first.isoformat(),
        "dagster/asset_partition_range_end": days.last.isoformat(),
    }


def partition_tags(run: dg.DagsterRun) -> dict[str, str]:
    return {key: run.tags[key] for key in ("dagster/partition", *range_tags(Days())) if key in run.tags}


def partitions_of(context: dg.AssetExecutionContext) -> Days:
    if not (context.has_partition_key or context.has_partition_key_range):
        raise dg.Failure("This run names no day. Choose a partition, or launch a backfill for a range of days.")
    return Days(*map(date.fromisoformat, context.partition_key_range))


def scope_of(context: dg.AssetExecutionContext, store: Store, force: bool) -> Scope:
    mode = context.run.tags.get(MODE)
    if mode in ("recent", "reconcile", "retry"):  # these look at all days, whichever partition the run stands under
        return Scope(since=store.now() - RECENT if mode == "recent" else EPOCH, retry=mode == "retry", shared=True)
    days = days_of(store.settings, partitions_of(context)) if context.assets_def.partitions_def else Days()
    started = _forced_since(context, store) if force else None if mode == "live" else store.now()
    return Scope(days, backfill_started_at=started, force=force, shared=True)


def _forced_since(context: dg.AssetExecutionContext, store: Store) -> datetime:
    """When this forced backfill began. One that repeats a recently stopped one goes on where that was stopped."""
    instance, run, since = context.instance, context.run, store.now()
    backfill = run.tags.get("dagster/backfill") or run.tags.get(BACKFILL) or run.run_id
    days = run.tags.get(BACKFILL_DAYS, "/".join(partition_tags(run).values()))
    stopped = [
        last.dagster_run
        for last in instance.get_run_records(dg.RunsFilter(tags={FORCED_DAYS: days}), limit=1)
        if not last.dagster_run.is_success and time.time() - (last.end_time or time.time()) < RESUME_WITHIN_SECONDS
    ]
    if earlier := instance.get_runs(dg.RunsFilter(tags={FORCED_BY: backfill}), limit=1) or stopped:
        since = datetime.fromisoformat(earlier[0].tags[FORCED_SINCE])
    instance.add_run_tags(run.run_id, {FORCED_BY: backfill, FORCED_DAYS: days, FORCED_SINCE: since.isoformat()})
    return since


@contextmanager
def heartbeat(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Show that the run's process lives.

    Dagster's run monitoring asks the launcher, and the default one cannot tell: it leaves a dead run STARTED for ever.
    """

    def beat() -> None:  # with the run's id, since a retry inherits the tags
        instance.add_run_tags(run_id, {HEARTBEAT: f"{run_id} {socket.gethostname()} {os.getpid()} {time.time():.0f}"})

    beat()
    try:
        with repeating(beat, HEARTBEAT_SECONDS):
            yield
    finally:
        # With a process for each step, this one may end while the run goes on.
        instance.add_run_tags(run_id, {HEARTBEAT: f"{run_id} {time.time():.0f}"})


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """Fail our started runs whose process is gone. A mistake is harmless, since runs may overlap."""
    for record in instance.get_run_records(
        dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING])
    ):
        if _is_dead(record):
            _give_up(instance, record.dagster_run)


def fail_launched_runs(instance: dg.DagsterInstance) -> None:
    """For a caller who knows that all of the daemon's runs are dead, and need not wait for a time limit."""
    for run in instance.get_runs(
        dg.RunsFilter(
            statuses=[dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
        )
    ):
        if run.remote_job_origin:
            _give_up(instance, run)


def _give_up(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if run.status == dg.DagsterRunStatus.CANCELING:  # as a failure, it would be retried
        instance.report_run_canceled(run)
    else:
        instance.report_run_failed(run, "The run's process is gone. The next run takes up its work.")


def _is_dead(record: dg.RunRecord) -> bool:
    """Goes by the workers' clocks. The record's own timestamps are in the time zone of Dagster's database."""
    run = record.dagster_run
    match run.tags.get(HEARTBEAT, "").split():
        case [run.run_id, host, pid, beat]:
            return has_ended(host, pid) or time.time() - float(beat) > SILENCE_SECONDS
        case [run.run_id, beat]:
            last_sign = float(beat)
        case _:
            last_sign = record.start_time or time.time()
    # Our own jobs run in one process, which beats from their start to their end. Others may have steps of their own.
    return MODE in run.tags and time.time() - last_sign > SILENCE_SECONDS
