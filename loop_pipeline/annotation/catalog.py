"""Stores trajectories: those from files, those that the editor showed, and the rows of `trajectories`."""

from collections import Counter

from loop_pipeline.annotation.queue import queue_row
from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.training import OPENED_TRAJECTORIES
from loop_pipeline.text.masking import mask

_OPENED = compose(
    """
SELECT body FROM opened_trajectories WHERE trace_id = {trace_id:String} AND version = {version:String}
    AND $remembered LIMIT 1
""",
    remembered=OPENED_TRAJECTORIES.remembered,
)


def find_trajectories(store: Store, trace_ids: set[str]) -> dict[str, Trajectory]:
    """What can be corrected now. Once a trace's events expire, the copy in its correction stands in."""
    runs = load_runs(store, trace_ids, imported=True, snapshots=True)
    return {run.unit_id: run.trajectory for run in runs if not run.is_document}


def add_trajectories(store: Store, trajectories: list[Trajectory]) -> int:
    """Store those that no file has given before, and count them."""
    sql = "SELECT trace_id, version FROM imported_trajectories WHERE trace_id IN traces"
    known = {(row["trace_id"], row["version"]) for row in store.query(sql, traces={t.id for t in trajectories})}
    now = store.now()
    rows = {}
    for position, trajectory in enumerate(trajectories):
        version = content_id(trajectory.model_dump())  # a new reward for the same text is news too
        rows[trajectory.id, version] = _row(trajectory, version) | {"ingested_at": now, "position": position}
    new = [row for key, row in rows.items() if key not in known]
    store.insert("imported_trajectories", new)
    return len(new)


def keep_opened(store: Store, trajectory: Trajectory) -> None:
    store.insert("opened_trajectories", [_row(trajectory, trajectory.version)])


def opened(store: Store, trace_id: str, version: str) -> Trajectory | None:
    body = store.value(_OPENED, trace_id=trace_id, version=version)
    return body and Trajectory.model_validate_json(body)


def write_trajectories(store: Store, batch: Batch) -> Report:
    runs = [run for run in load_runs(store, batch.unit_ids, imported=True) if run.steps or run.request]
    rows = [
        {
            "trace_id": run.unit_id,
            "version": run.trajectory.version,
            "steps": as_text(run.trajectory.steps),
            "n_steps": len(run.trajectory.steps),
            "ingested_at": run.arrived_at,
            "revision": batch.revision,
            **run.trajectory.model_dump(
                include={"source", "user_id", "task_description", "final_answer", "reward", "signals", "regenerations"}
            ),
        }
        for run in runs
    ]
    store.insert("queue_rows", (queue_row(run) | {"revision": batch.revision} for run in runs))
    store.insert("trajectory_rows", rows)
    preview = [{"trace_id": mask(r["trace_id"]), "steps": r["n_steps"], "signals": r["signals"]} for r in rows[:10]]
    return Report(Counter(trajectories=len(rows), steps=sum(row["n_steps"] for row in rows)), preview)


def _row(trajectory: Trajectory, version: str) -> dict[str, object]:
    return {
        "trace_id": trajectory.id,
        "version": version,
        "user_id": trajectory.user_id,
        "body": trajectory.model_dump_json(),
    }
