"""Stores the events that an agent logs as it runs."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import chain
from threading import Lock, Thread
from typing import Any

from loop_client.results.search import Receipt
from loop_client.values import as_list
from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.live.outbox import Outbox
from loop_pipeline.ingest.writing.group_commit import GroupCommit
from loop_pipeline.ingest.writing.planning import CONFLICT, InsertPlan, by_unit, plan_insert
from loop_pipeline.ingest.writing.stored import StoredEvent, StoredUnits
from loop_pipeline.ingest.writing.validation import EventRow, Validator, derived_id
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_GATHER_SECONDS = 0.1  # between two deliveries, so that a stream of searches makes few inserts
_delivering: set[Store] = set()
_lock = Lock()
logger = logging.getLogger(__name__)


def log_events(store: Store, settings: Settings, records: Iterable[Any], *, documents: bool = True) -> Receipt:
    """Store all of the events and messages or, if one is bad, none. The same call again stores nothing more."""
    try:
        rows = events_of(as_list(records))
    except InvalidInput as error:
        raise _refusal(str(error)) from None
    validator, events, receipt = Validator(settings), [], Receipt()
    for number, row in rows:
        try:
            events.append(validator.check(row))
            if events[-1].event_type == "document" and not documents:
                raise InvalidInput("every user finds a document, so only an operator may log one")
        except InvalidInput as error:
            raise _refusal(f"Event {number}: {error}") from None
    if events:
        plan = _commit(store, events)
        if plan.conflicts:
            number = next(n for (n, _), event in zip(rows, events, strict=True) if event is plan.conflicts[0])
            raise _refusal(f"Event {number}: {CONFLICT}")
        plan.add_to(receipt)
    return receipt


def store_live(store: Store, event: EventRow) -> InsertPlan:
    if (plan := _commit(store, [event])).conflicts:
        raise _refusal(CONFLICT)
    return plan


def log_later(store: Store, event: Mapping[str, Any]) -> None:
    """Check an event and leave it in the outbox. It is stored in moments, and before any that is logged after it."""
    try:
        Outbox(store.settings.folder).put(Validator(store.settings).check(event))
    except InvalidInput as error:
        raise _refusal(str(error)) from None
    with _lock:
        if store not in _delivering:
            _delivering.add(store)
            Thread(target=_deliver, args=(store,), daemon=False).start()  # so that the process ends only after it


def flush_outbox(store: Store) -> None:
    """Store all that `log_later` has taken in this home, in any process, living or dead."""
    if Outbox(store.settings.folder).waiting():
        _commit(store, [])


def _deliver(store: Store) -> None:
    while True:
        failed = False
        try:
            flush_outbox(store)
        except Exception as error:
            failed = True
            logger.warning("Logged searches wait in the outbox until the store takes them: %s", error)
        time.sleep(_GATHER_SECONDS)
        with _lock:
            if failed or not Outbox(store.settings.folder).waiting():
                return _delivering.remove(store)


@GroupCommit
def _commit(store: Store, calls: list[list[EventRow]]) -> list[InsertPlan]:
    with Outbox(store.settings.folder).taken() as earlier:
        return _store(store, [*([event] for event in earlier), *calls])[len(earlier) :]


def _store(store: Store, calls: list[list[EventRow]]) -> list[InsertPlan]:
    """Calls are planned one after another, so that a retry sees its first try.

    In two processes at once, both tries derive the same ids, and readers keep one row of each.
    """
    if not any(calls):
        return [InsertPlan() for _ in calls]
    unnamed = [[event for event in events if not event.event_id] for events in calls]
    for event in chain(*unnamed):
        event.event_id = event.digest()
    stored, now = StoredUnits.read(store, {event.unit_id for event in chain(*calls)}, chain(*calls))
    plans = []
    for number, events in enumerate(calls):
        for unit_id, group in by_unit(unnamed[number]).items():
            _number_repeats(group, stored.events.get(unit_id, {}))
        plans.append(
            plan := plan_insert(
                by_unit(events), stored, now + timedelta(microseconds=number), store.settings.default_user
            )
        )
        if not plan.conflicts:
            stored.add(plan.new)
    store.insert("events", (event for plan in plans if not plan.conflicts for event in plan.new), coalesce=True)
    return plans


def _refusal(reason: str) -> InvalidInput:
    return InvalidInput(f"{reason}. Nothing of this call was stored.")


def _number_repeats(events: list[EventRow], stored: dict[str, StoredEvent]) -> None:
    """Turn digests into ids. A retry gets the ids of its first try, and something that happens again gets new ones."""
    earlier: Counter[str] = Counter()
    for digest, _, number in (event_id.partition("-") for event_id in stored):  # the oldest may have expired
        earlier[digest] = max(earlier[digest], int(number) + 1 if number.isdecimal() else 1)
    turns = defaultdict(list)
    for event in events:
        turns[event.turn_id].append(event)
    for turn_id, group in turns.items():
        digests = [event.event_id for event in group]
        tail = [_digest(event.event_id) for event in stored.values() if turn_id in ("", event.turn_id)][-len(group) :]
        placed = [event.event_id for event in group if _is_placed(event)]
        retry = digests == tail or (placed and all(digest in earlier for digest in placed))
        seen: Counter[str] = Counter()
        for event, digest in zip(group, digests, strict=True):
            event.event_id = derived_id(digest, seen[digest] + (0 if retry or _is_placed(event) else earlier[digest]))
            seen[digest] += 1


def _is_placed(event: EventRow) -> bool:
    """Whether the event says when it happened, so that an equal one in another call is the same event."""
    return bool(event.timestamp or (event.turn_id and event.event_type in ("system", "user_input", "llm_response")))


def _digest(event_id: str) -> str:
    return event_id.partition("-")[0]
