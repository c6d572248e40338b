"""Events that an agent logs as it runs."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import chain
from threading import Lock, Thread
from typing import Any

from pydantic import BaseModel, Field

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.live.outbox import Outbox
from loop_pipeline.ingest.writing.drafts import Checker, Draft, derived_id
from loop_pipeline.ingest.writing.group_commit import GroupCommit
from loop_pipeline.ingest.writing.known import Known, Stored
from loop_pipeline.ingest.writing.planning import CONFLICT, Plan, by_unit, plan_batch
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_GATHER_SECONDS = 0.1  # between two deliveries, so that a stream of searches makes few inserts
_delivering: set[Store] = set()
_lock = Lock()
logger = logging.getLogger(__name__)


class Receipt(BaseModel):
    accepted: int = Field(0, description="Valid events: the sum of the three counts below.")
    new: int = Field(0, description="Those that this call stored.")
    duplicates: int = Field(0, description="Those that were stored already.")
    forgotten: int = Field(0, description="Those left out because `loop forget` erased their trace.")

    def count(self, plan: Plan) -> None:
        self.new += len(plan.new)
        self.duplicates += plan.duplicates
        self.forgotten += plan.forgotten
        self.accepted += len(plan.new) + plan.duplicates + plan.forgotten


def log_events(store: Store, settings: Settings, records: Iterable[Any]) -> Receipt:
    """Store all of the events and messages or, if one is bad, none. The same call again stores nothing more."""
    try:
        rows = events_of(as_list(records))
    except InvalidInput as error:
        raise _refusal(str(error)) from None
    checker, drafts, receipt = Checker(settings), [], Receipt()
    for number, row in rows:
        try:
            drafts.append(checker.check(row))
        except InvalidInput as error:
            raise _refusal(f"Event {number}: {error}") from None
    if drafts:
        plan = _commit(store, drafts)
        if plan.conflicts:
            number = next(n for (n, _), draft in zip(rows, drafts, strict=True) if draft is plan.conflicts[0])
            raise _refusal(f"Event {number}: {CONFLICT}")
        receipt.count(plan)
    return receipt


def as_list(records: object) -> list[Any]:
    if isinstance(records, Mapping | BaseModel):
        return [records]
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise InvalidInput("Give a list of events (event_type, content, trace_id), or of chat messages (role, content)")
    return list(records)


def store_live(store: Store, draft: Draft) -> Plan:
    if (plan := _commit(store, [draft])).conflicts:
        raise _refusal(CONFLICT)
    return plan


def log_later(store: Store, event: Mapping[str, Any]) -> None:
    """Check an event and leave it in the outbox. It is stored in moments, and before any that is logged after it."""
    try:
        Outbox(store.settings.home).put(Checker(store.settings).check(event))
    except InvalidInput as error:
        raise _refusal(str(error)) from None
    with _lock:
        if store not in _delivering:
            _delivering.add(store)
            Thread(target=_deliver, args=(store,), daemon=False).start()  # so that the process ends only after it


def flush_outbox(store: Store) -> None:
    """Store all that `log_later` has taken in this home, in any process, living or dead."""
    if Outbox(store.settings.home).waiting():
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
            if failed or not Outbox(store.settings.home).waiting():
                return _delivering.remove(store)


@GroupCommit
def _commit(store: Store, calls: list[list[Draft]]) -> list[Plan]:
    with Outbox(store.settings.home).taken() as earlier:
        return _store(store, [*([draft] for draft in earlier), *calls])[len(earlier) :]


def _store(store: Store, calls: list[list[Draft]]) -> list[Plan]:
    """Calls are planned one after another, so that a retry sees its first try.

    In two processes at once, both tries derive the same ids, and readers keep one row of each.
    """
    if not any(calls):
        return [Plan() for _ in calls]
    unnamed = [[draft for draft in drafts if not draft.event_id] for drafts in calls]
    for draft in chain(*unnamed):
        draft.event_id = draft.digest()
    known, now = Known.read(store, {draft.unit_id for draft in chain(*calls)})
    plans = []
    for number, drafts in enumerate(calls):
        for unit_id, group in by_unit(unnamed[number]).items():
            _number_repeats(group, known.events.get(unit_id, {}))
        plans.append(
            plan := plan_batch(
                by_unit(drafts), known, now + timedelta(microseconds=number), store.settings.default_user
            )
        )
        if not plan.conflicts:
            known.add(plan.new)
    store.insert("events", (draft for plan in plans if not plan.conflicts for draft in plan.new), coalesce=True)
    return plans


def _refusal(reason: str) -> InvalidInput:
    return InvalidInput(f"{reason}. Nothing of this call was stored.")


def _number_repeats(drafts: list[Draft], stored: dict[str, Stored]) -> None:
    """Turn digests into ids. A retry gets the ids of its first try, and something that happens again gets new ones."""
    earlier: Counter[str] = Counter()
    for digest, _, number in (event_id.partition("-") for event_id in stored):  # the oldest may have expired
        earlier[digest] = max(earlier[digest], int(number) + 1 if number.isdecimal() else 1)
    turns = defaultdict(list)
    for draft in drafts:
        turns[draft.turn_id].append(draft)
    for turn_id, group in turns.items():
        digests = [draft.event_id for draft in group]
        tail = [_digest(event.event_id) for event in stored.values() if turn_id in ("", event.turn_id)][-len(group) :]
        placed = [draft.event_id for draft in group if _is_placed(draft)]
        retry = digests == tail or (placed and all(digest in earlier for digest in placed))
        seen: Counter[str] = Counter()
        for draft, digest in zip(group, digests, strict=True):
            draft.event_id = derived_id(digest, seen[digest] + (0 if retry or _is_placed(draft) else earlier[digest]))
            seen[digest] += 1


def _is_placed(draft: Draft) -> bool:
    """Whether the event says when it happened, so that an equal one in another call is the same event."""
    return bool(draft.timestamp or (draft.turn_id and draft.event_type in ("system", "user_input", "llm_response")))


def _digest(event_id: str) -> str:
    return event_id.partition("-")[0]
