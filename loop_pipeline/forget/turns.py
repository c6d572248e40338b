"""Finds the turns that entries were made from, and the claims that were made from turns."""

from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store

CLAIM_KEY = "concat(knowledge_id, unit_id)"

_CITED = "SELECT DISTINCT (unit_id, arrayJoin(source_event_ids)) FROM knowledge_claims WHERE knowledge_id IN ids"
_CLAIMS = """
WITH arrayCount(id -> concat(unit_id, ' ', id) IN keys, source_event_ids) AS cited
SELECT DISTINCT (arrayJoin(arrayPushBack(copy_of, knowledge_id)), unit_id) FROM knowledge_claims
WHERE unit_id IN traces AND cited > 0
    AND ({owner:String} IN ('', owner) OR owner = '' AND hold != '' AND cited = length(source_event_ids))
"""


def turns_behind(store: Store, knowledge_ids: set[str]) -> set[tuple[str, str]]:
    """The trace and id of each event of the turns that these entries were made from."""
    events = set(store.column(_CITED, ids=knowledge_ids))
    runs = load_runs(store, {trace_id for trace_id, _ in events})
    turns = [{(run.unit_id, event.event_id) for event in turn.events} for run in runs for turn in run.turns]
    return events.union(*(turn for turn in turns if turn & events))


def claims_from(store: Store, traces: set[str], keys: set[str], owner: str) -> set[tuple[str, str]]:
    """The entry and trace of each claim that cites one of the events: all, or one owner's with their held copies."""
    return set(store.column(_CLAIMS, traces=traces, keys=keys, owner=owner)) if keys else set()
