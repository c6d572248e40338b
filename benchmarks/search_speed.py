"""Search time in a store of a million entries and 100,000 votes, over that in one a hundredth of its size.

An entry is two random sentences of MTRAG, and its vector the sum of their real vectors plus noise. A vote is on a query
near its entry, and a few entries get most of them. The questions are MTRAG's, and each is embedded as it is searched.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.corpora import DATA, mtrag
from benchmarks.harness.history import wait_for_merges
from loop_pipeline import Loop
from loop_pipeline.cli.app import err, out, print_table
from loop_pipeline.hashing import content_id
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.feedback.votes import term_hashes
from loop_pipeline.search.indexes.vectors import Vectors
from loop_pipeline.search.packing import pack
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.embedded.engine import Engine

_SENTENCES, _BATCH = 4000, 50_000
_STARTS = {
    "first search, which builds the indexes, s": False,
    "first search of a later client, s": False,
    "the same, when it first learns from the votes, s": True,
}


@dataclass(frozen=True)
class Material:
    sentences: list[str]
    vectors: np.ndarray

    def entries(self, numbers: np.ndarray, noise: float) -> tuple[list[str], np.ndarray]:
        """A number always gives the same text."""
        size, chance = len(self.sentences), np.random.default_rng(int(numbers.sum()))
        first, second = numbers % size, (numbers * 2654435761 >> 12) % size
        vectors = self.vectors[first] + self.vectors[second]
        vectors += noise * chance.standard_normal(vectors.shape, np.float32)
        texts = [f"{self.sentences[a]} {self.sentences[b]}" for a, b in zip(first, second, strict=True)]
        return texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def add_entries(store: Store, material: Material, numbers: np.ndarray) -> None:
    ids, (texts, vectors) = list(map(content_id, numbers.tolist())), material.entries(numbers, noise=0.01)
    shared = {"renewed_at": (now := store.now()), "revision": now}
    rows = ({"knowledge_id": key, "text": text} | shared for key, text in zip(ids, texts, strict=True))
    store.insert("knowledge_entries", rows)
    shared |= {"model": store.settings.embedding_model, "starts": [0], "is_current": True}
    rows = (
        {"knowledge_id": key, "text_hash": content_id(text), "vectors": pack(vector)} | shared
        for key, text, vector in zip(ids, texts, vectors, strict=True)
    )
    store.insert("entry_vectors", rows)


def add_votes(store: Store, material: Material, entries: int, votes: int) -> None:
    """By Zipf's law. Four in five are for the entry."""
    chance = np.random.default_rng(0)
    numbers = (entries ** chance.random(votes)).astype(np.int64) - 1
    shared = {"model": store.settings.embedding_model, "ingested_at": (now := store.now()), "revision": now}
    rows = (
        {"query_hash": content_id(n), "metric_id": str(n), "trace_id": str(n), "user_id": f"u{n % 5000}"}
        | {"knowledge_ids": [content_id(entry)], "vote": 1 if n % 5 else -1, "vector": pack(vector)}
        | {"terms": term_hashes(text[:60])}
        | shared
        for n, (entry, text, vector) in enumerate(zip(numbers.tolist(), *material.entries(numbers, 0.03), strict=True))
    )
    store.insert("query_votes", rows)


@contextmanager
def filled(home: Path, material: Material, entries: int) -> Iterator[Store]:
    store = open_store(Settings(home=home, clickhouse_url=None))
    try:
        for first in range(store.value("SELECT count() FROM entry_vectors"), entries, _BATCH):
            add_entries(store, material, np.arange(first, min(first + _BATCH, entries)))
        if not store.value("SELECT count() FROM query_votes"):
            add_votes(store, material, entries, entries // 10)
        wait_for_merges(store)
        yield store
    finally:
        Engine(home).stop()


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def share_of_exact(loop: Loop, questions: list[str], mode: str) -> float:
    """Of the ten best hits when every vector is compared in full, how many the index gives."""

    def best() -> list[set[str]]:
        return [{hit.knowledge_id for hit in loop.search(q, top_k=10, mode=mode).hits} for q in questions]

    found = best()
    with patch.object(Vectors, "can_sift", return_value=False):
        exact = best()
    return sum(len(a & b) for a, b in zip(found, exact, strict=True)) / sum(map(len, exact))


def measure(stores: list[Store], material: Material, questions: list[str]) -> dict[str, list[float]]:
    """A figure for each store. They take turns, so that a noisy machine slows them alike."""
    figures = {}
    for start, learning in _STARTS.items():
        loops = [Loop(settings=store.settings.model_copy(update={"learn_from_feedback": learning})) for store in stores]
        figures[start] = [milliseconds(partial(loop.search, questions[0])) / 1000 for loop in loops]
        err.print(start, figures[start])
    for mode in ("hybrid", "keyword", "vector"):
        times = [[milliseconds(partial(loop.search, q, mode=mode)) for loop in loops] for q in questions]
        figures |= {f"{mode}, p{n} ms": np.percentile(times, n, axis=0).tolist() for n in (50, 95)}
    for mode in ("hybrid", "vector"):
        figures[f"{mode}, recall@10 of exact"] = [share_of_exact(loop, questions, mode) for loop in loops]

    def after_a_write(store: Store, loop: Loop, question: str) -> float:
        add_entries(store, material, np.array([store.value("SELECT count() FROM entry_vectors")]))
        return milliseconds(partial(loop.search, question))

    times = [[after_a_write(*each, q) for each in zip(stores, loops, strict=True)] for q in questions[:20]]
    return figures | {"hybrid, just after a new entry, p50 ms": np.median(times, axis=0).tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="keep the stores in this folder, and use those that are there")
    options = parser.parse_args()
    corpus, settings = mtrag(options.data), Settings()
    sentences = sorted({s for text in corpus.documents.values() for s in re.split(r"(?<=[.!?])\s+", text)})
    sentences = random.Random(0).sample([each for each in sentences if 30 < len(each) < 200], _SENTENCES)
    material = Material(sentences, get_embedder(settings.embedding_model, settings).embed_passages(sentences))
    sizes = 10_000, options.entries

    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(TemporaryDirectory()))
        stores = [stack.enter_context(filled(folder / str(size), material, size)) for size in sizes]
        figures = measure(stores, material, [question for question, _ in corpus.questions[::3]])
    print_table(
        {"": name, f"{sizes[0]:,}": f"{small:.3f}", f"{sizes[1]:,}": f"{large:.3f}", "ratio": f"{large / small:.2f}"}
        for name, (small, large) in figures.items()
    )
    out.print("Targets: a ratio of 3 or less for hybrid's p50, and a recall of 0.98 or more.")


if __name__ == "__main__":
    main()
