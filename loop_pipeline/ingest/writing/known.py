"""What the store already holds of the conversations that new events belong to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from zlib import crc32

from loop_pipeline.ingest.writing.drafts import Draft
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
SELECT now64(6, 'UTC') AS now, (SELECT groupArray(value) FROM units WHERE $forgotten) AS erased,
    groupArray(tuple(unit_id, event_id, turn_id, event_type, checksum, timestamp, user_id)) AS stored
FROM ($stored) SETTINGS max_threads = 1
""",
    forgotten=is_forgotten("value", "unit"),
    stored=compose(_STORED, which="true"),
)
_RESENT = compose(_STORED, which="event_id IN ids")
_INPUTS_SINCE = compose(_STORED, which="event_type = 'user_input' AND timestamp >= {since:DateTime64(6, 'UTC')}")
_PAST = """
SELECT
    unit_id,
    greatest(uniqExactIf(event_id, event_type = 'user_input'), max(toUInt64OrZero(events.turn_id))) AS turns,
    argMaxIf(events.turn_id, (timestamp, ingested_at, position), event_type = 'user_input') AS turn_id
FROM events WHERE unit_id IN units AND timestamp < {since:DateTime64(6, 'UTC')} AND event_id NOT IN ids
GROUP BY unit_id
"""
_USERS = "SELECT (unit_id, groupUniqArray(user_id)) FROM events WHERE unit_id IN units GROUP BY unit_id"


@dataclass(slots=True)
class Stored:
    unit_id: str
    event_id: str
    turn_id: str
    event_type: str
    checksum: int
    timestamp: datetime
    user_id: str


@dataclass(frozen=True)
class Past:
    """A conversation before the events that were read: how many turns it had, and the last one's id."""

    unit_id: str
    turns: int
    turn_id: str


@dataclass(frozen=True)
class Known:
    forgotten: set[str]
    events: dict[str, dict[str, Stored]] = field(default_factory=dict)
    """By unit and event id, in order of arrival."""
    past: dict[str, Past] = field(default_factory=dict)
    users: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store, unit_ids: set[str]) -> tuple["Known", datetime]:
        """All events of the units, and the server's time. A live call waits for this, so it is one query."""
        [row] = store.query(_LIVE, units=unit_ids)
        known = cls(set(row["erased"]))
        known._keep(Stored(*event) for event in row["stored"])
        return known, row["now"]

    @classmethod
    def around(cls, store: Store, units: dict[str, list[Draft]], now: datetime) -> "Known":
        """Only what bears on these drafts, because a file's conversations may run through all of its batches."""
        known = cls(forgotten_among(store, set(units), "unit"))
        known.users.update((unit_id, set(users)) for unit_id, users in store.column(_USERS, units=set(units)))
        if not (present := set(known.users)):
            return known
        drafts = [(unit_id, draft) for unit_id in present for draft in units[unit_id]]
        ids = {draft.event_id for _, draft in drafts}
        known._keep(store.rows(Stored, _RESENT, units=present, ids=ids))
        unnumbered = {
            unit_id
            for unit_id, draft in drafts
            if not draft.turn_id and draft.event_id not in known.events.get(unit_id, ())
        }
        if unnumbered:
            since = min(draft.timestamp or now for unit_id, draft in drafts if unit_id in unnumbered)
            known._keep(store.rows(Stored, _INPUTS_SINCE, units=unnumbered, since=since))
            for past in store.rows(Past, _PAST, units=unnumbered, ids=ids, since=since):
                known.past[past.unit_id] = past
        return known

    def add(self, drafts: Iterable[Draft]) -> None:
        self._keep(
            Stored(d.unit_id, d.event_id, d.turn_id, d.event_type, crc32(d.content.encode()), d.timestamp, d.user_id)
            for d in drafts
            if d.timestamp
        )

    def _keep(self, events: Iterable[Stored]) -> None:
        for event in events:
            self.events.setdefault(event.unit_id, {})[event.event_id] = event
            self.users.setdefault(event.unit_id, set()).add(event.user_id)
