"""Decides which drafts are new, and fills in their turns and times."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from loop_pipeline.ingest.writing.drafts import Draft, Gap
from loop_pipeline.ingest.writing.known import Known, Past, Stored

CONFLICT = "this event_id is already stored with other content: give the new event an id of its own"


@dataclass
class Plan:
    """What storing a batch comes to."""

    new: list[Draft] = field(default_factory=list)
    duplicates: int = 0
    forgotten: int = 0
    conflicts: list[Draft] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)
    """The conversations that have no user."""


def by_unit(drafts: Iterable[Draft]) -> dict[str, list[Draft]]:
    units = defaultdict(list)
    for draft in drafts:
        units[draft.unit_id].append(draft)
    return units


def plan_batch(units: dict[str, list[Draft]], known: Known, now: datetime, default_user: str) -> Plan:
    """Sort out drafts that have their ids, and complete the new ones. The first arrival of an id wins."""
    plan = Plan()
    for unit_id, drafts in units.items():
        if unit_id in known.forgotten:
            plan.forgotten += sum(type(draft) is not Gap for draft in drafts)
            continue
        stored = known.events.get(unit_id, {})
        new: dict[str, Draft] = {}
        for draft in drafts:
            if type(draft) is Gap:
                continue
            if earlier := stored.get(draft.event_id):
                same = earlier.event_type == draft.event_type and draft.has_checksum(earlier.checksum)
            elif (first := new.setdefault(draft.event_id, draft)) is not draft:
                same = (first.event_type, first.content) == (draft.event_type, draft.content)
                if same and '"usage":' in draft.metadata and '"usage":' not in first.metadata:
                    first.metadata = draft.metadata  # a log of calls, newest first, has a reply as history first
            else:
                draft.ingested_at = now
                continue
            if same:
                plan.duplicates += 1
            else:
                plan.conflicts.append(draft)
        if drafts[0].event_type != "document" and not all(draft.turn_id for draft in new.values()):
            _fill_turns(drafts, stored, known.past.get(unit_id), now)
        # In a conversation that names a user, an event with none is that user's, and not the default user's.
        users = known.users.get(unit_id, set()).union(draft.user_id for draft in drafts) - {"", default_user}
        user_id = "" if users or drafts[0].event_type == "document" else default_user
        if not (users or default_user or drafts[0].event_type == "document") and (new or stored):
            plan.unnamed.append(unit_id)
        for position, draft in enumerate(new.values()):
            draft.user_id = draft.user_id or user_id
            draft.timestamp, draft.position = draft.timestamp or now, position
        plan.new += new.values()
    return plan


def _fill_turns(drafts: Sequence[Draft], stored: dict[str, Stored], past: Past | None, now: datetime) -> None:
    """Each user input opens a turn, and any other event joins the turn of the user input before it.

    A draft that is stored already stands in for its row, so a line that was put right finds its old neighbours.
    """
    resent = {draft.event_id for draft in drafts}
    timeline: list[tuple[datetime, Stored | Draft]] = [
        (event.timestamp, event) for event in stored.values() if event.event_id not in resent
    ]
    time = drafts[0].timestamp or next((draft.timestamp for draft in drafts if draft.timestamp), now)
    for draft in drafts:
        if type(draft) is Gap:
            timeline.append((time, draft))
        elif draft.ingested_at or draft.event_id in stored:
            time = draft.timestamp or now
            timeline.append((time, stored.get(draft.event_id, draft)))
    timeline.sort(key=itemgetter(0))
    taken = {event.turn_id for _, event in timeline if event.event_type == "user_input"}
    current, inputs = (past.turn_id, past.turns) if past else ("", 0)
    for _, event in timeline:
        if event.event_type == "user_input":
            inputs += 1
            if not event.turn_id:
                while str(inputs) in taken:
                    inputs += 1
                event.turn_id = str(inputs)
            current = event.turn_id
        elif not event.turn_id:
            event.turn_id = current or "0"
