"""Entries as an operator sees them."""

from collections.abc import Iterator

from loop_client.results.curation import Entry
from loop_pipeline.knowledge.curation.decisions import read_rulings
from loop_pipeline.store import Store

_ENTRIES = """
SELECT knowledge_id, text, tags, source_type, owner AS user_id, status, replaced_by, updated_at AS date, conversations
FROM knowledge_entries FINAL WHERE knowledge_id IN ids AND text != '' ORDER BY knowledge_id
"""
_EXPORTED = """
SELECT knowledge_id FROM knowledge_history WHERE status IN ('current', 'retired') AND source_type != 'procedure'
ORDER BY owner, created_at, knowledge_id
"""
_BATCH = 5_000


def read_entries(store: Store, ids: set[str]) -> dict[str, Entry]:
    pinned = {known for known, ruling in read_rulings(store, ids).items() if ruling.pin}
    rows = store.query(_ENTRIES, ids=ids)
    return {row["knowledge_id"]: Entry(**row, pinned=row["knowledge_id"] in pinned) for row in rows}


def entries_to_export(store: Store) -> Iterator[Entry]:
    """Shared ones first, oldest first. A procedure means nothing without the runs that it sums up."""
    ids = store.column(_EXPORTED)
    for first in range(0, len(ids), _BATCH):
        found = read_entries(store, set(batch := ids[first : first + _BATCH]))
        yield from (found[known] for known in batch if known in found)
