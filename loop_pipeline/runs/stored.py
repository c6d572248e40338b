"""The `runs` stage, which reads each trace and stores the reading, and `load_runs`, the one way to get it back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson
from pydantic import TypeAdapter

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.runs.corrections import newest_corrections
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.runs.turns import Verdict
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables import logs, training

READER_VERSION = "1"
"""Raise it when events are read in another way. Runs that an older reader stored are then read again."""

EVENTS = "SELECT unit_id, cityHash64(event_id) AS item, toDate(timestamp) AS day, stored_at FROM events"
"""The source of a stage whose unit is a conversation or a document."""
CONVERSATIONS = EVENTS + " WHERE event_type != 'document'"
ARRIVALS = """
SELECT unit_id, cityHash64(event_id, user_id, ingested_at) AS item, toDate(timestamp) AS day, stored_at FROM events
"""
"""The same for a stage whose output outlives the events: what has expired and is loaded again is work once more."""
_IMPORTS = """
SELECT trace_id, cityHash64(version, toDate(ingested_at)), toDate(ingested_at), stored_at FROM imported_trajectories
"""
TRACES = f"{CONVERSATIONS} UNION ALL {_IMPORTS}"
"""The source of a stage whose unit is a conversation, or a trajectory from a file."""
CORRECTIONS = """
SELECT trace_id AS unit_id, cityHash64(annotator, submission_id) AS item, toDate(corrected_at) AS day, stored_at
FROM correction_log
"""
"""The source of a stage whose unit is a conversation that someone corrected."""

# Of an event that was sent twice, the first arrival counts. A run's fingerprint is the sum of its events' items.
_FIRST_ARRIVALS = f"""
SELECT unit_id, cityHash64(event_id, user_id, ingested_at) AS item $columns FROM events
WHERE unit_id IN units AND {logs.EVENTS.remembered} ORDER BY ingested_at, position LIMIT 1 BY unit_id, event_id
"""
_EVENTS = compose(
    "SELECT * EXCEPT position FROM ($events) ORDER BY unit_id, timestamp, ingested_at, position, event_id",
    events=compose(
        _FIRST_ARRIVALS,
        columns=""", event_id, trace_id, turn_id, event_type, toValidUTF8(content) AS content, tool_name, user_id,
        segment, toValidUTF8(metadata) AS metadata, timestamp, ingested_at, position""",
    ),
)
_UP_TO_DATE = compose(
    """
SELECT trace_id, body FROM run_rows
WHERE trace_id IN units AND reader = {reader:String} AND body != ''
    AND (trace_id, fingerprint) IN (SELECT unit_id, sum(item) FROM ($events) GROUP BY unit_id)
LIMIT 1 BY trace_id
""",
    events=compose(_FIRST_ARRIVALS, columns=""),
)
_IMPORTED = f"""
SELECT trace_id, body, ingested_at FROM imported_trajectories
WHERE trace_id IN units AND {training.IMPORTED_TRAJECTORIES.remembered}
ORDER BY ingested_at DESC, position DESC, version LIMIT 1 BY trace_id
"""
_BODY = TypeAdapter(tuple[list[Event], dict[str, Verdict]])


def load_runs(store: Store, unit_ids: Iterable[str], *, imported: bool = False, snapshots: bool = False) -> list[Run]:
    """The runs of the units that have events, in order of their ids, with annotators' corrections.

    A run is never out of date: one that the stage has not stored since its last event is read on the spot.
    With `imported`, trajectories from files are runs too, and win over events with the same id. With `snapshots`,
    a corrected trace of which nothing else is left is the run that its newest correction was made to.
    """
    ids, line = set(unit_ids), store.settings.success_reward
    if not ids:
        return []
    runs = {run.unit_id: run for run in _read_imported(store, ids)} if imported else {}
    for row in store.query(_UP_TO_DATE, units=ids - runs.keys(), reader=READER_VERSION):
        runs[row["trace_id"]] = Run(row["trace_id"], *_BODY.validate_python(orjson.loads(row["body"])), line)
    runs |= {run.unit_id: run for run, _ in _read_logged(store, ids - runs.keys())}
    for trace_id, saved in newest_corrections(store, ids).items():
        if trace_id not in runs and snapshots:
            runs[trace_id] = Run.from_trajectory(saved[-1].correction.trajectory, saved[-1].corrected_at, line)
        if trace_id in runs:
            runs[trace_id] = replace(runs[trace_id], corrections=saved)
    return [runs[unit_id] for unit_id in sorted(runs)]


def _read_logged(store: Store, ids: set[str]) -> Iterator[tuple[Run, int]]:
    """Each run with the fingerprint of the events that it was read from."""
    for unit_id, group in groupby(store.query(_EVENTS, units=ids) if ids else [], itemgetter("unit_id")):
        rows = list(group)
        fingerprint = sum(row.pop("item") for row in rows) % 2**64
        yield Run.of(unit_id, list(map(_event, rows)), store.settings.success_reward), fingerprint


def _read_imported(store: Store, ids: set[str]) -> Iterator[Run]:
    for row in store.query(_IMPORTED, units=ids):
        trajectory = Trajectory.model_validate_json(row["body"])
        yield Run.from_trajectory(trajectory, row["ingested_at"], store.settings.success_reward)


def _event(row: dict[str, Any]) -> Event:
    metadata = orjson.loads(row["metadata"] or "{}")
    if not isinstance(metadata, dict):
        raise ValueError(f"the metadata of event {row['event_id']} is not a JSON object")
    del row["unit_id"]
    row["metadata"] = metadata
    return Event(**row)


def run_stages(store: Store, settings: Settings) -> list[Stage]:
    source = f"{ARRIVALS} WHERE event_type != 'document' UNION ALL {_IMPORTS}"
    recipe = f"{READER_VERSION}/{settings.success_reward}"
    return [Stage("runs", source, partial(_write_runs, store), recipe, batch_size=2_000, rebuild=run_stages)]


def _write_runs(store: Store, batch: Batch) -> Report:
    read = [(run, 0) for run in _read_imported(store, batch.unit_ids)]
    read += _read_logged(store, batch.unit_ids - {run.unit_id for run, _ in read})
    store.insert("run_rows", (_row(run) | {"fingerprint": seen, "revision": batch.revision} for run, seen in read))
    return Report(Counter(f"{run.outcome.label}_runs" for run, _ in read) + Counter(runs=len(read)))


def _row(run: Run) -> dict[str, Any]:
    return {
        "trace_id": run.unit_id,
        "user_id": run.user_id,
        "segment": run.segment,
        "task_id": run.task_id,
        "started_at": run.started_at,
        "model": run.model,
        "agent_version": run.agent_version,
        "outcome": run.outcome.label,
        "outcome_source": run.outcome.source,
        "reward": run.reward,
        "steps": len(run.steps),
        "errors": run.errors,
        **asdict(run.usage),
        "seconds": run.seconds,
        "advice_arm": run.advice_arm,
        "reader": READER_VERSION,
        "body": "" if run.imported else orjson.dumps([run.events, run.verdicts]).decode(),
        "ingested_at": min(event.ingested_at for event in run.events),
    }
