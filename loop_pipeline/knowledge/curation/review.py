"""The review queue: entries that are held back from other users, and current ones that contradict each other."""

from collections import defaultdict
from typing import Any

from loop_client.results.curation import ReviewItem, ReviewQueue
from loop_pipeline.knowledge.curation.entries import read_entries
from loop_pipeline.knowledge.entries.conflicts import open_conflicts
from loop_pipeline.store import Store

# The inner query finds candidates by an index, which FINAL would keep from being used.
_HELD = """
SELECT knowledge_id, held_as AS kind, length(witnesses) AS users, count() OVER () AS total
FROM knowledge_entries FINAL
WHERE knowledge_id IN (SELECT knowledge_id FROM knowledge_entries WHERE status = 'held') AND status = 'held'
ORDER BY kind = 'unshared', users DESC, created_at, knowledge_id LIMIT {most:UInt64}
"""
_WOULD_REPLACE = """
WITH asked AS (
    SELECT DISTINCT knowledge_id AS held, arrayJoin(arrayConcat(questions, corrects)) AS question
    FROM knowledge_claims WHERE knowledge_id IN ids
)
SELECT held, question AS other FROM asked
UNION DISTINCT
SELECT held, knowledge_id AS other FROM asked
INNER JOIN (SELECT * FROM knowledge_questions WHERE question IN (SELECT question FROM asked)) AS answers USING question
"""


def review_queue(store: Store, limit: int, offset: int) -> ReviewQueue:
    held, conflicts = store.query(_HELD, most=offset + limit + 1), open_conflicts(store)
    waiting: list[dict[str, Any]] = [*held, *({"knowledge_id": known, "kind": "contradiction"} for known in conflicts)]
    page = waiting[offset : offset + limit]
    ids, others = {row["knowledge_id"] for row in page}, defaultdict(list, conflicts)
    for row in store.query(_WOULD_REPLACE, ids=ids - conflicts.keys()):
        others[row["held"]].append(row["other"])
    entries = read_entries(store, ids.union(*(others[known] for known in ids)))
    shared = {known: entry for known, entry in entries.items() if entry.status == "current" and not entry.user_id}
    items = [
        ReviewItem(
            kind=row["kind"],
            entry=entries[known],
            others=[shared[other] for other in sorted(others[known]) if other in shared],
            users=row.get("users", 0),
        )
        for row in page
        if (known := row["knowledge_id"]) in entries
    ]
    return ReviewQueue(total=(held[0]["total"] if held else 0) + len(conflicts), items=items)
