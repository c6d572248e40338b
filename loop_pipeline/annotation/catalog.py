"""Where trajectories come from: files, logged events, and the snapshots in corrections."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from loop_pipeline.annotation.from_events import trajectory_of
from loop_pipeline.annotation.model import Correction, Trajectory
from loop_pipeline.annotation.queue import queue_row
from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.run import CONVERSATIONS, load_runs
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.training import CORRECTION_LOG, IMPORTED_TRAJECTORIES, OPENED_TRAJECTORIES
from loop_pipeline.text.masking import mask

TRAJECTORY_INPUT = f"""
{CONVERSATIONS}
UNION ALL
SELECT trace_id, cityHash64(version, toDate(ingested_at)), toDate(ingested_at), stored_at FROM imported_trajectories
"""
_IMPORTED = compose(
    """
SELECT trace_id, body, ingested_at FROM imported_trajectories WHERE trace_id IN traces AND $remembered
ORDER BY ingested_at DESC, position DESC, version LIMIT 1 BY trace_id
""",
    remembered=IMPORTED_TRAJECTORIES.remembered,
)
_SNAPSHOTS = compose(
    """
SELECT body FROM correction_log WHERE trace_id IN traces AND $remembered
ORDER BY corrected_at DESC, position DESC LIMIT 1 BY trace_id
""",
    remembered=CORRECTION_LOG.remembered,
)
_OPENED = compose(
    """
SELECT body FROM opened_trajectories WHERE trace_id = {trace_id:String} AND version = {version:String}
    AND $remembered LIMIT 1
""",
    remembered=OPENED_TRAJECTORIES.remembered,
)


class Current(NamedTuple):
    trajectory: Trajectory
    ingested_at: datetime
    """When its newest part arrived."""
    queued_at: datetime
    """When it began to arrive or, if later, when its last feedback did. Other events leave it in its place."""


def current_trajectories(store: Store, trace_ids: set[str]) -> Iterator[Current]:
    """A file wins over events with the same id."""
    imported = store.query(_IMPORTED, traces=trace_ids)
    for row in imported:
        yield Current(Trajectory.model_validate_json(row["body"]), row["ingested_at"], row["ingested_at"])
    for trace in load_runs(store, trace_ids - {row["trace_id"] for row in imported}):
        if trace.events[0].event_type != "document":
            arrivals = [event.ingested_at for event in trace.events]
            feedback = [event.ingested_at for event in trace.events if event.event_type == "feedback"]
            yield Current(trajectory_of(trace), max(arrivals), max(feedback, default=min(arrivals)))


def find_trajectories(store: Store, trace_ids: set[str]) -> dict[str, Trajectory]:
    """What can be corrected now, whether or not a run has seen it. Once its events expire, a snapshot stands in."""
    found = {trajectory.id: trajectory for trajectory, *_ in current_trajectories(store, trace_ids)}
    if missing := trace_ids - found.keys():
        snapshots = (Correction.model_validate_json(b).trajectory for b in store.column(_SNAPSHOTS, traces=missing))
        found |= {trajectory.id: trajectory for trajectory in snapshots}
    return found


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
    current = [
        each
        for each in current_trajectories(store, batch.unit_ids)
        if each.trajectory.steps or each.trajectory.task_description or each.trajectory.final_answer  # not just thumbs
    ]
    rows = [
        {
            "trace_id": trajectory.id,
            "version": trajectory.version,
            "steps": as_text(trajectory.steps),
            "n_steps": len(trajectory.steps),
            "ingested_at": ingested_at,
            "revision": batch.revision,
            **trajectory.model_dump(
                include={"source", "user_id", "task_description", "final_answer", "reward", "signals", "regenerations"}
            ),
        }
        for trajectory, ingested_at, _ in current
    ]
    queued = (
        queue_row(trajectory, queued_at) | {"ingested_at": ingested_at, "revision": batch.revision}
        for trajectory, ingested_at, queued_at in current
    )
    store.insert("queue_rows", queued)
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
