"""Finishes a backfill from a job's page whose run was killed.

Dagster ends such a backfill as failed as soon as no run is going, and then retries none of its runs. Even where a retry
came in time and succeeded, the backfill stays failed. And it waits for ever for a run that it was killed too soon
to submit. Backfills from an asset's page have none of these faults.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator

import dagster as dg

from loop_pipeline.defs.dagster_runs import NO_RETRY, partition_tags

_MOST_TRIES, _LATEST = 6, 20
_SUBMIT_SECONDS = 30


def resume_job_backfills(instance: dg.DagsterInstance, jobs: Collection[str]) -> Iterator[dg.RunRequest]:
    """Requests the days of killed runs again, and corrects the status. A failed step or a cancelled run is left."""
    for backfill in instance.get_backfills(limit=_LATEST):
        status = type(backfill.status)  # Dagster does not export it
        if backfill.is_asset_backfill or backfill.job_name not in jobs:
            continue
        own, tries = {"dagster/backfill": backfill.backfill_id}, defaultdict(list)
        if backfill.status == status.REQUESTED:
            _fail_unsubmitted(instance, own, backfill.backfill_timestamp)
        if backfill.status != status.COMPLETED_FAILED:
            continue
        for run in instance.get_runs(dg.RunsFilter(tags=own), ascending=True):
            tries[tuple(partition_tags(run).items())].append(run)
        latest = [runs[-1] for runs in tries.values()]
        if not all(run.is_finished for run in latest):
            instance.update_backfill(backfill.with_status(status.REQUESTED))
        elif latest and all(run.is_success for run in latest):
            instance.update_backfill(backfill.with_status(status.COMPLETED_SUCCESS))
        for run in (runs[-1] for runs in tries.values() if len(runs) < _MOST_TRIES):
            if run.is_failure and run.tags.get("dagster/failure_reason") != "STEP_FAILURE":
                yield dg.RunRequest(
                    f"resume {run.run_id}",
                    job_name=run.job_name,
                    run_config=dict(run.run_config),
                    asset_selection=backfill.asset_selection and list(backfill.asset_selection),
                    tags=own | partition_tags(run) | NO_RETRY,
                )


def _fail_unsubmitted(instance: dg.DagsterInstance, tags: dict[str, str], requested_at: float) -> None:
    for run in instance.get_runs(dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.NOT_STARTED])):
        created_at = max((event.timestamp for event in instance.all_logs(run.run_id)), default=requested_at)
        if time.time() - created_at > _SUBMIT_SECONDS:
            instance.report_run_failed(run, "The daemon stopped before it submitted this run. Another takes its place.")
