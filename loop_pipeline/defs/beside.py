"""Keeps our assets out of the "all assets" jobs of a project that takes us in."""

from typing import Any

import dagster as dg

# The one private import: Dagster has no public way to copy a job or a `Definitions` with one field changed.
from dagster._record import replace


def keep_apart(project: dg.Definitions, ours: dg.AssetSelection) -> dg.Definitions:
    """Dagster has no way to hide an asset from "all assets", so the project's jobs are narrowed instead."""
    narrowed: dict[str, Any] = {}  # a job and its schedule must go on sharing one object

    def narrow(job: Any) -> Any:
        if getattr(job, "selection", None) != dg.AssetSelection.all():
            return job
        return narrowed.setdefault(job.name, replace(job, selection=job.selection - ours))

    def retarget(each: Any) -> Any:
        if isinstance(each, dg.SensorDefinition):
            return each.with_updated_jobs(list(map(narrow, each.jobs))) if each.has_jobs else each
        if isinstance(each, dg.ScheduleDefinition):
            return each.with_updated_job(narrow(each.job)) if each.has_job else each
        return replace(each, job=narrow(each.job))  # made from a partitioned job

    jobs, sensors, schedules = project.jobs or (), project.sensors or (), project.schedules or ()
    return replace(
        project,
        jobs=list(map(narrow, jobs)),
        sensors=list(map(retarget, sensors)),
        schedules=list(map(retarget, schedules)),
    )
