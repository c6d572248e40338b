"""Erases a user's own events, such as a thumb, from conversations that belong to someone else and stay."""

from dataclasses import dataclass

from loop_pipeline.engine.stage import Batch
from loop_pipeline.forget.rows import Rows
from loop_pipeline.runs.stored import run_stages
from loop_pipeline.store import Store
from loop_pipeline.store.fence import fenced, raise_fence
from loop_pipeline.store.tables import TABLES

EVENT_KEY = "concat(unit_id, ' ', event_id)"

# The owner is `Run.user_id`. Once the events have expired, the owners of a conversation's entries stand for it.
_OF_OTHERS = """
SELECT unit_id FROM events WHERE unit_id IN units AND event_type != 'document' GROUP BY unit_id
HAVING argMinIf(user_id, (event_type != 'user_input', timestamp, ingested_at, position),
    user_id != '' AND event_type != 'feedback') NOT IN users
UNION ALL
SELECT unit_id FROM knowledge_claims
WHERE unit_id IN units AND owner != '' AND unit_id NOT IN (SELECT unit_id FROM events WHERE unit_id IN units)
GROUP BY unit_id HAVING NOT max(owner IN users)
"""
_EVENTS = f"""
SELECT DISTINCT unit_id AS trace_id, {EVENT_KEY} AS key, (unit_id, turn_id) IN (
    SELECT unit_id, turn_id FROM events WHERE unit_id IN traces AND event_type = 'user_input'
    GROUP BY unit_id, turn_id HAVING min(user_id IN users)
) OR event_type = 'user_input' AND user_id IN users AS is_spoken
FROM events WHERE unit_id IN traces AND (user_id IN users OR is_spoken)
"""
_STORED = f"SELECT DISTINCT {EVENT_KEY} FROM events WHERE unit_id IN traces AND {EVENT_KEY} IN keys"
_SPANS = "SELECT DISTINCT span_trace FROM spans WHERE trace_id IN traces AND user_id IN users"
_COPY_KEY = f"concat({EVENT_KEY}, ' ', toString(toUnixTimestamp(stored_at)))"
_LATEST_COPIES = f"""
SELECT copy FROM (
    SELECT {_COPY_KEY} AS copy, stored_at FROM events WHERE unit_id IN traces ORDER BY stored_at DESC LIMIT 1 BY unit_id
) WHERE stored_at < now() - toIntervalSecond(5)
"""
_STORE_AGAIN = f"INSERT INTO events SELECT * FROM events WHERE unit_id IN traces AND {_COPY_KEY} IN copies"

_NOT_DERIVED = {"events", "spans", "retracted_events", "imported_trajectories", "knowledge_claims", "knowledge_units"}
_WITH_MESSAGES_ONLY = {"correction_log", "waiting_corrections", "corrected_rows", "dataset_parts", "llm_replies"}
"""Annotators' work and paid replies, which copy a conversation's messages but not its feedback."""


@dataclass(frozen=True)
class UserEvent:
    trace_id: str
    key: str
    is_spoken: bool
    """It is their message, or the agent's work on one."""


def traces_of_others(store: Store, user_ids: set[str], units: set[str]) -> set[str]:
    return set(store.column(_OF_OTHERS, units=units, users=user_ids))


def events_of_users(store: Store, user_ids: set[str], traces: set[str]) -> list[UserEvent]:
    return store.rows(UserEvent, _EVENTS, traces=traces, users=user_ids)


def erase_events(rows: Rows, user_ids: set[str], traces: set[str], keys: set[str]) -> bool:
    """Returns whether any of the events was still stored."""
    rows.delete_found("spans", "span_trace", set(rows.store.column(_SPANS, traces=traces, users=user_ids)))
    rows.delete_found("events", EVENT_KEY, stored := set(rows.store.column(_STORED, traces=traces, keys=keys)))
    return bool(stored)


def derive_again(rows: Rows, traces: set[str], spoken_in: set[str]) -> None:
    """Erase what was made from these traces, and make them pending for every stage."""
    store = rows.store
    derived = [table for table in TABLES if table.name not in {*_NOT_DERIVED, "ledger"}]
    rows.delete([(t.name, column) for t in derived if t.name not in _WITH_MESSAGES_ONLY for column in t.units], traces)
    rows.delete([(t.name, column) for t in derived if t.name in _WITH_MESSAGES_ONLY for column in t.units], spoken_in)
    raise_fence(store)  # a stage whose output was just erased must not record that it is done
    rows.delete([("ledger", "unit_id")], traces)
    [runs] = run_stages(store, store.settings)
    fenced(store, lambda: runs.work(Batch(traces, store.now())))
    # Stages look only at what was stored since their checkpoint, so one event of each trace is stored anew.
    if copies := set(store.column(_LATEST_COPIES, traces=traces)):
        store.execute(_STORE_AGAIN, traces=traces, copies=copies)
        rows.mutate("events", _COPY_KEY, copies)
