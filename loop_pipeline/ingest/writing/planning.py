"""Decides which events are new, and fills in their turns, times and users."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from loop_client.results.search import Receipt
from loop_pipeline.ingest.writing.stored import StoredEvent, StoredUnits
from loop_pipeline.ingest.writing.validation import EventRow, RejectedInput

CONFLICT = "this event_id is already stored with other content: give the new event an id of its own"


@dataclass
class InsertPlan:
    new: list[EventRow] = field(default_factory=list)
    duplicates: int = 0
    forgotten: int = 0
    conflicts: list[EventRow] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    """The conversations that have no user."""

    def add_to(self, receipt: Receipt) -> None:
        receipt.new += len(self.new)
        receipt.duplicates += self.duplicates
        receipt.forgotten += self.forgotten
        receipt.accepted += len(self.new) + self.duplicates + self.forgotten


def by_unit(events: Iterable[EventRow]) -> dict[str, list[EventRow]]:
    units = defaultdict(list)
    for event in events:
        units[event.unit_id].append(event)
    return units


def plan_insert(units: dict[str, list[EventRow]], stored: StoredUnits, now: datetime, default_user: str) -> InsertPlan:
    """The events must have their ids. The first arrival of an id wins."""
    plan = InsertPlan()
    for unit_id, events in units.items():
        new, user_id = _new_among(events, unit_id, stored, plan), ""
        for event in new:
            event.ingested_at = now
        if events[0].event_type != "document":
            if not all(event.turn_id for event in new):
                _fill_turns(events, unit_id, stored, now)
            # In a conversation that names a user, an event with none is that user's, and not the default user's.
            if stored.users.get(unit_id, set()).union(event.user_id for event in events) <= {"", default_user}:
                user_id = default_user
                plan.unnamed += [unit_id] if not default_user and (new or unit_id in stored.users) else []
        for position, event in enumerate(new):
            event.timestamp, event.position, event.user_id = event.timestamp or now, position, event.user_id or user_id
        plan.new += new
    return plan


def _new_among(events: list[EventRow], unit_id: str, stored: StoredUnits, plan: InsertPlan) -> list[EventRow]:
    """The others are counted in the plan."""
    present, new = stored.events.get(unit_id, {}), dict[str, EventRow]()
    for event in events:
        if type(event) is RejectedInput:
            continue
        if stored.forgotten and not stored.forgotten.isdisjoint((unit_id, event.key)):
            plan.forgotten += 1
            continue
        if earlier := present.get(event.event_id):
            same = earlier.event_type == event.event_type and event.has_checksum(earlier.checksum)
        elif (first := new.setdefault(event.event_id, event)) is not event:
            same = (first.event_type, first.content) == (event.event_type, event.content)
            if same and '"usage":' in event.metadata and '"usage":' not in first.metadata:
                first.metadata = event.metadata  # a log of calls, newest first, has a reply as history first
        else:
            continue
        plan.duplicates += same
        plan.conflicts += [] if same else [event]
    return list(new.values())


def _fill_turns(events: Sequence[EventRow], unit_id: str, stored: StoredUnits, now: datetime) -> None:
    """Each user input opens a turn, and any other event joins the turn of the user input before it.

    An event that is sent again stands in for its stored row, so a corrected line finds its old neighbours.
    """
    present, resent = stored.events.get(unit_id, {}), {event.event_id for event in events}
    timeline: list[tuple[datetime, StoredEvent | EventRow]] = [
        (event.timestamp, event) for event in present.values() if event.event_id not in resent
    ]
    time = next((event.timestamp for event in events if event.timestamp), now)
    for event in events:
        if type(event) is RejectedInput:
            timeline.append((time, event))
        elif event.ingested_at or event.event_id in present:
            time = event.timestamp or now
            timeline.append((time, present.get(event.event_id, event)))
    timeline.sort(key=itemgetter(0))
    taken = {each.turn_id for _, each in timeline if each.event_type == "user_input"}
    inputs, current = stored.earlier_turns.get(unit_id, (0, ""))
    for _, each in timeline:
        if each.event_type == "user_input":
            inputs += 1
            while not each.turn_id and str(inputs) in taken:
                inputs += 1
            current = each.turn_id or str(inputs)
        each.turn_id = each.turn_id or current or "0"
