"""The `embeddings` stage: a vector for each chunk of each entry, and no text embedded twice."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import numpy as np

from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.hashing import content_id
from loop_pipeline.models.embedding.embedder import Embedder, get_embedder
from loop_pipeline.search.config.model import record_space, serving_model, switch_if_complete, wanted_model
from loop_pipeline.search.entries import EntryToEmbed, load_entries, passages
from loop_pipeline.search.packing import pack, unpack
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.fence import fenced

BATCH_SIZE = 256

_STORED = """
SELECT knowledge_id, text_hash, chunk_hashes, starts, vectors, revision FROM entry_vectors FINAL
WHERE model = {model:String} AND knowledge_id IN ids
"""
_HOLDERS = """
SELECT DISTINCT argMax(knowledge_id, renewed_at) FROM embedded_chunks
WHERE model = {model:String} AND chunk_hash IN hashes GROUP BY chunk_hash
"""


@dataclass(frozen=True)
class Chunk:
    hash: str
    start: int
    text: str = ""
    """Not needed where the vector is known."""


@dataclass(frozen=True)
class _StoredVectors:
    knowledge_id: str
    text_hash: str
    chunk_hashes: list[str]
    starts: list[int]
    vectors: str
    revision: datetime


def embed_entries(store: Store, settings: Settings, batch: Batch) -> Report:
    """Embed with the model that is wanted and, until search has switched to it, with the one that serves as well."""
    counts: Counter[str] = Counter()
    wanted = get_embedder(wanted_model(store, settings), settings)
    space = record_space(store, wanted, backfill=batch.backfill)
    for entries in load_entries(store, batch.unit_ids):
        counts.update(_embed(store, wanted, space, entries))
        if switch_if_complete(store, settings, backfill=batch.backfill):
            counts["model_switched"] = 1
        if (model := serving_model(store, settings)) != wanted.model:
            serving = get_embedder(model, settings)
            counts.update(_embed(store, serving, record_space(store, serving), entries))
    return Report(counts)


def embed_now(store: Store, settings: Settings, ids: set[str]) -> None:
    """Have the next search find these entries by meaning, without waiting for the stage, which then reuses the work."""
    fenced(store, lambda: embed_entries(store, settings, Batch(ids, store.now())))


def embed_all(store: Store, embedder: Embedder) -> None:
    """Give every current entry vectors of a model, so that it can be evaluated. Search does not switch to it."""
    ids, space = store.column("SELECT knowledge_id FROM knowledge"), record_space(store, embedder)

    def embed(batch: set[str]) -> None:
        for entries in load_entries(store, batch):
            _embed(store, embedder, space, entries)

    for first in range(0, len(ids), BATCH_SIZE):
        fenced(store, partial(embed, set(ids[first : first + BATCH_SIZE])))


def _embed(store: Store, embedder: Embedder, model: str, entries: list[EntryToEmbed]) -> Counter[str]:
    stored = _read(store, model, {entry.knowledge_id for entry in entries})
    work = [
        (entry, _chunks(embedder, entry, old))
        for entry in entries
        if not (old := stored.get(entry.knowledge_id)) or old.revision < entry.revision
    ]
    needed = {chunk.hash: chunk.text for _, chunks in work for chunk in chunks}
    vectors = _by_chunk(stored)
    if unknown := needed.keys() - vectors.keys():
        vectors |= _by_chunk(_read(store, model, set(store.column(_HOLDERS, model=model, hashes=unknown))))
    if new := [key for key in needed if key not in vectors]:
        vectors.update(zip(new, embedder.embed_passages([needed[key] for key in new]), strict=True))
    write_vectors(store, model, work, vectors)
    return Counter(chunks_embedded=len(new), chunks_reused=sum(len(chunks) for _, chunks in work) - len(new))


def _read(store: Store, model: str, ids: set[str]) -> dict[str, _StoredVectors]:
    return {row.knowledge_id: row for row in store.rows(_StoredVectors, _STORED, model=model, ids=ids)}


def _by_chunk(stored: dict[str, _StoredVectors]) -> dict[str, np.ndarray]:
    return {
        key: vector
        for row in stored.values()
        if row.starts
        for key, vector in zip(row.chunk_hashes, unpack(row.vectors, len(row.starts)), strict=True)
    }


def _chunks(embedder: Embedder, entry: EntryToEmbed, old: _StoredVectors | None) -> list[Chunk]:
    """An entry that is no longer current keeps what it has, for its next version to reuse, and gets nothing new."""
    if old and old.starts and old.text_hash == content_id(entry.text):
        return list(map(Chunk, old.chunk_hashes, old.starts))
    if not entry.is_current:
        return []
    return [
        Chunk(content_id(text), start, text) for start, whole in passages(entry.text) for text in embedder.split(whole)
    ]


def write_vectors(
    store: Store, model: str, work: list[tuple[EntryToEmbed, list[Chunk]]], vectors: dict[str, np.ndarray]
) -> None:
    holders, rows = [], []
    for entry, chunks in work:
        shared = {"model": model, "knowledge_id": entry.knowledge_id, "renewed_at": entry.renewed_at}
        matrix = np.array([vectors[chunk.hash] for chunk in chunks], np.float32)
        total = matrix.sum(axis=0)
        holders += [{**shared, "chunk_hash": chunk.hash} for chunk in chunks]
        rows.append(
            {
                **shared,
                "text_hash": content_id(entry.text),
                "chunk_hashes": [chunk.hash for chunk in chunks],
                "starts": [chunk.start for chunk in chunks],
                "vectors": pack(matrix),
                "embedding": total / (np.linalg.norm(total) or 1) if chunks else [],
                "is_current": bool(entry.is_current),
                "owner": entry.owner,
                "tags": entry.tags,
                "revision": entry.revision,
            }
        )
    store.insert("embedded_chunks", holders)  # first: an entry whose vectors are stored is not visited again
    store.insert("entry_vectors", rows)
