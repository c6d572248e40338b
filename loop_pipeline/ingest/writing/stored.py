"""Reads what the store already holds of the conversations that new events belong to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from zlib import crc32

from loop_pipeline.ingest.writing.validation import EventRow
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among, is_forgotten
from loop_pipeline.store.sql import compose

_STORED = """
SELECT unit_id, event_id, turn_id, event_type, CRC32(content) AS checksum, timestamp, user_id
FROM events WHERE unit_id IN units AND $which
ORDER BY ingested_at, position
LIMIT 1 BY unit_id, event_id
"""
_LIVE = compose(
    """
SELECT now64(6, 'UTC') AS now, (SELECT groupArray(value) FROM names WHERE $forgotten) AS erased,
    groupArray(tuple(unit_id, event_id, turn_id, event_type, checksum, timestamp, user_id)) AS stored
FROM ($stored) SETTINGS max_threads = 1
""",
    forgotten=is_forgotten("value", "unit", "event"),
    stored=compose(_STORED, which="true"),
)
_RESENT = compose(_STORED, which="event_id IN ids")
_INPUTS_SINCE = compose(_STORED, which="event_type = 'user_input' AND timestamp >= {since:DateTime64(6, 'UTC')}")
_EARLIER_TURNS = """
SELECT (unit_id, (
    greatest(uniqExactIf(event_id, event_type = 'user_input'), max(toUInt64OrZero(turn_id))),
    argMaxIf(turn_id, (timestamp, ingested_at, position), event_type = 'user_input')
))
FROM events WHERE unit_id IN units AND timestamp < {since:DateTime64(6, 'UTC')} AND event_id NOT IN ids
GROUP BY unit_id
"""
_USERS = "SELECT (unit_id, groupUniqArray(user_id)) FROM events WHERE unit_id IN units GROUP BY unit_id"


@dataclass(slots=True)
class StoredEvent:
    unit_id: str
    event_id: str
    turn_id: str
    event_type: str
    checksum: int
    timestamp: datetime
    user_id: str


@dataclass(frozen=True)
class StoredUnits:
    forgotten: set[str]
    """Ids of units, and keys of single events."""
    users: dict[str, set[str]] = field(default_factory=dict)
    events: dict[str, dict[str, StoredEvent]] = field(default_factory=dict)
    """By unit and event id, in order of arrival."""
    earlier_turns: dict[str, tuple[int, str]] = field(default_factory=dict)
    """How many turns come before the events that were read, and the last one's id."""

    @classmethod
    def read(cls, store: Store, unit_ids: set[str], events: Iterable[EventRow]) -> tuple["StoredUnits", datetime]:
        """All events of the units, and the server's time. A live call waits for this, so it is one query."""
        [row] = store.query(_LIVE, units=unit_ids, names=unit_ids.union(event.key for event in events))
        stored = cls(set(row["erased"]))
        stored._keep(StoredEvent(*event) for event in row["stored"])
        return stored, row["now"]

    @classmethod
    def read_related(cls, store: Store, units: dict[str, list[EventRow]], now: datetime) -> "StoredUnits":
        """Only what bears on these events, because a file's conversations may run through all of its batches."""
        users = {unit_id: set(user_ids) for unit_id, user_ids in store.column(_USERS, units=set(units))}
        events = [event for unit_id in users for event in units[unit_id]]
        stored = cls(forgotten_among(store, {*units, *(event.key for event in events)}, "unit", "event"), users)
        if ids := {event.event_id for event in events}:
            stored._keep(store.rows(StoredEvent, _RESENT, units=set(users), ids=ids))
        new = (event for event in events if event.event_id not in stored.events.get(event.unit_id, ()))
        if unnumbered := {event.unit_id for event in new if not event.turn_id}:
            since = min(event.timestamp or now for event in events if event.unit_id in unnumbered)
            stored._keep(store.rows(StoredEvent, _INPUTS_SINCE, units=unnumbered, since=since))
            stored.earlier_turns.update(store.column(_EARLIER_TURNS, units=unnumbered, ids=ids, since=since))
        return stored

    def add(self, events: Iterable[EventRow]) -> None:
        self._keep(
            StoredEvent(e.unit_id, e.event_id, e.turn_id, e.event_type, crc32(e.content.encode()), time, e.user_id)
            for e in events
            if (time := e.timestamp)
        )

    def _keep(self, events: Iterable[StoredEvent]) -> None:
        for event in events:
            self.events.setdefault(event.unit_id, {})[event.event_id] = event
            self.users.setdefault(event.unit_id, set()).add(event.user_id)
