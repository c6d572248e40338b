"""Knowledge entries as the input of the embedding stage, and their passages."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.store import Store
from loop_pipeline.text.boundaries import last_boundary

ENTRIES = """
SELECT knowledge_id AS unit_id, cityHash64(revision) AS item, toDate(updated_at) AS day, stored_at
FROM knowledge_entries FINAL
"""

_SIZES = """
SELECT knowledge_id, max(length(text)) AS size FROM knowledge_entries WHERE knowledge_id IN ids GROUP BY knowledge_id
"""
_LOAD = """
SELECT knowledge_id, text, owner, tags, status = 'current' AS is_current, renewed_at, revision
FROM knowledge_entries FINAL WHERE knowledge_id IN ids ORDER BY knowledge_id
"""
_WHOLE, _PASSAGE = 3000, 1500  # characters; stored offsets depend on both
_PORTION_BYTES = 2_000_000


@dataclass(frozen=True)
class EntryToEmbed:
    knowledge_id: str
    text: str
    owner: str
    tags: list[str]
    is_current: bool
    renewed_at: datetime
    revision: datetime


def load_entries(store: Store, ids: set[str]) -> Iterator[list[EntryToEmbed]]:
    """In portions, so that a batch of long documents takes no more memory than one of short entries."""
    portion: set[str] = set()
    size = 0
    for row in store.query(_SIZES, ids=ids):
        if portion and size + row["size"] > _PORTION_BYTES:
            yield store.rows(EntryToEmbed, _LOAD, ids=portion)
            portion, size = set(), 0
        portion.add(row["knowledge_id"])
        size += row["size"]
    yield store.rows(EntryToEmbed, _LOAD, ids=portion)


def passages(text: str) -> Iterator[tuple[int, str]]:
    """The pieces that search ranks and returns, each with its offset. All but long documents are one passage."""
    start = 0
    while start < len(text):
        passage = passage_at(text, start)
        if not passage.isspace():
            yield start, passage
        start += len(passage)


def passage_at(text: str, start: int) -> str:
    return text if len(text) <= _WHOLE else text[start : last_boundary(text, start, start + _PASSAGE)]
