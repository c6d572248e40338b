"""Finds the trajectories that can be corrected, and stores those from files and those that the editor showed."""

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.training import OPENED_TRAJECTORIES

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


def _row(trajectory: Trajectory, version: str) -> dict[str, object]:
    return {
        "trace_id": trajectory.id,
        "version": version,
        "user_id": trajectory.user_id,
        "body": trajectory.model_dump_json(),
    }
