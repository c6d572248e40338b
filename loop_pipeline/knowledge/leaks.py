"""Scans stored knowledge for what masking should have taken out."""

from datetime import datetime

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask

_STORED = """
SELECT knowledge_id, text, tags, source_type FROM knowledge_entries
WHERE knowledge_id > {after:String} AND stored_at >= {since:DateTime64(6, 'UTC')}
ORDER BY knowledge_id, revision DESC LIMIT 1 BY knowledge_id LIMIT 10000
"""


def find_leaks(store: Store, since: datetime | None = None) -> list[str]:
    """The ids of entries, in any status, that masking would change. What an operator wrote is kept as written."""
    leaks: list[str] = []
    after, since = "", since.replace(microsecond=0) if since else EPOCH
    while rows := store.query(_STORED, after=after, since=since):
        learned = (row for row in rows if row["source_type"] != "curated")
        leaks += [row["knowledge_id"] for row in learned if any(mask(t) != t for t in (row["text"], *row["tags"]))]
        after = rows[-1]["knowledge_id"]
    return leaks
