"""Which entries the names in a question's `relevant` stand for."""

from collections import defaultdict

from loop_pipeline.errors import InvalidInput
from loop_pipeline.search.feedback.inheritance import read_successors
from loop_pipeline.store import Store

_NAMED = """
SELECT knowledge_id AS name, knowledge_id, '' AS trace_id FROM knowledge_history WHERE knowledge_id IN names
UNION ALL
SELECT DISTINCT name, knowledge_id, if(startsWith(unit_id, 'document:'), '', unit_id) AS trace_id FROM knowledge_claims
ARRAY JOIN arrayConcat(
    source_event_ids,
    arrayMap(event_id -> concat(unit_id, '/', event_id), source_event_ids),
    if(startsWith(unit_id, 'document:') AND stance = 'supports', [substring(unit_id, length('document:') + 1)], [])
) AS name
WHERE name IN names
"""
_CURRENT = "SELECT knowledge_id FROM knowledge WHERE knowledge_id IN ids"


def resolve(store: Store, names: set[str]) -> dict[str, frozenset[str]]:
    """The current entries of each name that has any. A replaced entry stands for the one that replaced it."""
    rows = store.query(_NAMED, names=names)
    traces: dict[str, str] = {}
    for row in rows:
        if row["trace_id"] and traces.setdefault(name := row["name"], row["trace_id"]) != row["trace_id"]:
            raise InvalidInput(f"Several conversations have an event {name}. Name one, as in {traces[name]}/{name}.")
    ids = {row["knowledge_id"] for row in rows}
    current = {entry: entry for entry in store.column(_CURRENT, ids=ids)}
    current |= {old: new.knowledge_id for old, new in read_successors(store, ids - current.keys()).items()}
    entries = defaultdict(set)
    for row in rows:
        if row["knowledge_id"] in current:
            entries[row["name"]].add(current[row["knowledge_id"]])
    return {name: frozenset(found) for name, found in entries.items()}
