"""An entry as the index takes it in, with its vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import orjson

from loop_pipeline.hashing import content_id
from loop_pipeline.search.indexes.revisions import ENTRY_STAMP, VECTOR_STAMP
from loop_pipeline.search.packing import unpack
from loop_pipeline.store import Store

# The events behind a shared entry are other users', so a hit names only a document's or its owner's own.
_ENTRIES = f"""
SELECT knowledge_id, text, owner, tags, source_type, conversations, hidden_from,
    if(owner != '' OR source_type = 'document', source_event_ids, []) AS source_event_ids,
    toUnixTimestamp64Micro(updated_at) AS updated_at, {ENTRY_STAMP} AS stamp
FROM knowledge_entries FINAL PREWHERE knowledge_id IN ids WHERE status = 'current' ORDER BY knowledge_id
"""
_VECTORS = f"""
SELECT knowledge_id, text_hash, starts, vectors, {VECTOR_STAMP} AS stamp
FROM entry_vectors FINAL PREWHERE model = {{space:String}} AND knowledge_id IN ids
"""
_BATCH = 5000


@dataclass(frozen=True, slots=True)
class IndexedEntry:
    """What a hit shows of an entry, and who may see it."""

    knowledge_id: str
    text: str
    owner: str
    tags: list[str]
    source_type: str
    source_event_ids: list[str]
    conversations: int
    updated_at: int
    """In microseconds."""
    hidden_from: Sequence[str] = ()

    @classmethod
    def from_json(cls, data: bytes) -> "IndexedEntry":
        return cls(**orjson.loads(data))

    @property
    def date(self) -> datetime:
        return datetime.fromtimestamp(self.updated_at / 1e6, UTC)


@dataclass(frozen=True, slots=True)
class EmbeddedEntry:
    entry: IndexedEntry
    stamps: tuple[int, int]
    """The revisions of the entry and of its vectors."""
    chunk_starts: list[int]
    """For each chunk, in order, the offset of its passage. Empty until the text is embedded."""
    vectors: np.ndarray


def read_records(store: Store, space: str, ids: np.ndarray) -> Iterator[EmbeddedEntry]:
    """Those of these sorted ids that are current, in order."""
    for first in range(0, len(ids), _BATCH):
        batch = {each.decode() for each in ids[first : first + _BATCH]}
        embedded = {row["knowledge_id"]: row for row in store.query(_VECTORS, space=space, ids=batch)}
        for entry in store.query(_ENTRIES, ids=batch):
            row = embedded.get(entry["knowledge_id"])
            stamps = entry.pop("stamp"), row["stamp"] if row else 0
            if row and row["starts"] and row["text_hash"] == content_id(entry["text"]):
                yield EmbeddedEntry(
                    IndexedEntry(**entry), stamps, row["starts"], unpack(row["vectors"], len(row["starts"]))
                )
            else:
                yield EmbeddedEntry(IndexedEntry(**entry), stamps, [], np.zeros((0, 0), np.float32))
