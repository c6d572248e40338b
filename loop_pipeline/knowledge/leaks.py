"""Scans stored knowledge for what masking should have taken out."""

from datetime import datetime

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask

_STORED = """
SELECT knowledge_id, text, tags FROM knowledge_entries
WHERE knowledge_id > {after:String} AND stored_at >= {since:DateTime64(6, 'UTC')}
ORDER BY knowledge_id, revision DESC LIMIT 1 BY knowledge_id LIMIT 10000
"""


def find_leaks(store: Store, since: datetime | None = None) -> list[str]:
    """The ids of entries, in any status, that masking would change. With `since`, only those stored from then on."""
    leaks: list[str] = []
    after, since = "", since.replace(microsecond=0) if since else EPOCH
    while rows := store.query(_STORED, after=after, since=since):
        leaks += [
            row["knowledge_id"] for row in rows if any(mask(text) != text for text in (row["text"], *row["tags"]))
        ]
        after = rows[-1]["knowledge_id"]
    return leaks
