import time

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemotePartitionSetOrigin, RemoteRepositoryOrigin

from loop_pipeline.defs.job_backfills import resume_job_backfills


@pytest.mark.parametrize(("seconds_ago", "status"), [(1, "NOT_STARTED"), (600, "FAILURE")])
def test_a_run_that_a_killed_daemon_never_submitted_does_not_hold_its_backfill(seconds_ago, status):
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("loop"), "loop")
    origin = RemotePartitionSetOrigin(repository_origin=repository, partition_set_name="process_events_partition_set")
    requested = BulkActionStatus.REQUESTED
    with dg.instance_for_test() as instance:
        backfill = PartitionBackfill(
            "b1", requested, False, {}, time.time() - seconds_ago, partition_set_origin=origin, partition_names=["day"]
        )
        instance.add_backfill(backfill)
        run = instance.add_run(dg.DagsterRun("process_events", tags={"dagster/backfill": "b1"}))
        assert not list(resume_job_backfills(instance, ["process_events"]))
        assert instance.get_run_by_id(run.run_id).status.name == status

        instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_FAILED))  # as Dagster then does
        assert len(list(resume_job_backfills(instance, ["process_events"]))) == (status == "FAILURE")
