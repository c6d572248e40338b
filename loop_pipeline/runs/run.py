"""Stored events, put back together as conversations and turns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import orjson

from loop_pipeline.runs.calls import ToolCall, tool_calls
from loop_pipeline.runs.events import Event, EventType
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables import logs

EVENTS = "SELECT unit_id, cityHash64(event_id) AS item, toDate(timestamp) AS day, stored_at FROM events"
"""The source of a stage whose unit is a conversation or a document."""
CONVERSATIONS = EVENTS + " WHERE event_type != 'document'"
ARRIVALS = """
SELECT unit_id, cityHash64(event_id, user_id, ingested_at) AS item, toDate(timestamp) AS day, stored_at FROM events
"""
"""The same for a stage whose output outlives the events: what has expired and is loaded again is work once more."""
CORRECTIONS = """
SELECT trace_id AS unit_id, cityHash64(annotator, submission_id) AS item, toDate(corrected_at) AS day, stored_at
FROM correction_log
"""
"""The source of a stage whose unit is a conversation that someone corrected."""

_LOAD = compose(
    """
SELECT * EXCEPT position FROM (
    SELECT unit_id, event_id, trace_id, turn_id, event_type, toValidUTF8(content) AS content, tool_name, user_id,
        segment, toValidUTF8(metadata) AS metadata, timestamp, ingested_at, position
    FROM events
    WHERE unit_id IN units AND $remembered
    ORDER BY ingested_at, position
    LIMIT 1 BY unit_id, event_id
)
ORDER BY unit_id, timestamp, ingested_at, position, event_id
""",
    remembered=logs.EVENTS.remembered,
)


@dataclass(frozen=True)
class Turn:
    turn_id: str
    events: list[Event]

    def of(self, *types: EventType) -> list[Event]:
        return [event for event in self.events if event.event_type in types]

    @cached_property
    def question(self) -> Event | None:
        return next(iter(self.of("user_input")), None)

    @cached_property
    def answer(self) -> Event | None:
        """The last thing that the agent said."""
        return next(reversed(self.of("llm_response")), None)


@dataclass(frozen=True)
class Run:
    """A conversation, or the versions of a document, oldest event first."""

    unit_id: str
    events: list[Event]
    turns: list[Turn]

    @classmethod
    def of(cls, unit_id: str, events: list[Event]) -> "Run":
        """Group ordered events into turns. One that was inserted with no turn id joins the latest user input."""
        turns: dict[str, list[Event]] = {}
        current, inputs = "0", 0
        for event in events:
            if event.event_type == "user_input":
                inputs += 1
                current = event.turn_id or str(inputs)
            event.turn_id = event.turn_id or current
            turns.setdefault(event.turn_id, []).append(event)
        return cls(unit_id, events, [Turn(*turn) for turn in turns.items()])

    @cached_property
    def calls(self) -> list[ToolCall]:
        """In the order of their results."""
        return tool_calls(self.events)

    @cached_property
    def user_id(self) -> str:
        return next((event.user_id for event in self.events if event.user_id), "")

    @cached_property
    def segment(self) -> str:
        return next((event.segment for event in self.events if event.segment), "")

    @cached_property
    def reward(self) -> float | None:
        reward = self._latest("reward")
        return None if reward is None else float(reward)

    @property
    def tools(self) -> list[dict[str, Any]]:
        return self._latest("tools") or []

    def message_after(self, turn: Turn) -> Event | None:
        """What the user said in the following turn. Not in a later one, which would be about another answer."""
        for index in range(self._positions[id(turn.question or turn.events[0])] + 1, len(self.events)):
            event = self.events[index]
            if event.turn_id != turn.turn_id and event.event_type == "user_input":
                return event
            if event.turn_id != turn.turn_id and event.event_type == "llm_response" and turn.question is None:
                break
        return None

    @cached_property
    def turns_before(self) -> dict[str, Turn]:
        """By the id of the turn that follows each."""
        return {turn.turn_id: before for before, turn in pairwise(self.turns)}

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(event): index for index, event in enumerate(self.events)}

    def _latest(self, key: str) -> Any:
        return next((e.metadata[key] for e in reversed(self.events) if e.metadata.get(key) is not None), None)


def load_runs(store: Store, unit_ids: Iterable[str]) -> list[Run]:
    """The units that still have events. Of an event that was sent twice, the first arrival counts."""
    rows = store.query(_LOAD, units=set(unit_ids))
    return [Run.of(unit_id, list(map(_event, group))) for unit_id, group in groupby(rows, itemgetter("unit_id"))]


def _event(row: dict[str, Any]) -> Event:
    metadata = orjson.loads(row["metadata"] or "{}")
    if not isinstance(metadata, dict):
        raise ValueError(f"the metadata of event {row['event_id']} is not a JSON object")
    del row["unit_id"]
    row["metadata"] = metadata
    return Event(**row)
