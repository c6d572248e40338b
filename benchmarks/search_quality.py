"""Recall@5 by source document, through `Loop.log`, `loop run` and `Loop.search` under the default config."""

import argparse
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.corpora import DATA, Corpus, clinc, jsquad, mtrag, mtrag_replies, temporary_home
from loop_client.results.search import Hit
from loop_pipeline import Loop
from loop_pipeline.cli.app import err

CORPORA = {"jsquad": jsquad, "mtrag": mtrag, "replies": mtrag_replies}
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
Search = Callable[[str], list[Hit]]


def recall(search: Callable[[Any], list[Hit]], questions: list[tuple[Any, set[str]]]) -> float:
    def one(question: Any, relevant: set[str]) -> float:
        return len(relevant & {event for hit in search(question) for event in hit.source_event_ids}) / len(relevant)

    with ThreadPoolExecutor(4) as pool:
        return fmean(pool.map(one, *zip(*questions, strict=True)))


def reranked(loop: Loop) -> Search:
    """The best 5 of hybrid's first 20, by a cross-encoder."""
    from sentence_transformers import CrossEncoder

    model, lock = CrossEncoder(RERANKER, device="cpu"), threading.Lock()

    def search(query: str) -> list[Hit]:
        hits = loop.search(query, top_k=20).hits
        with lock:
            order = model.rank(query, [hit.text for hit in hits], top_k=5, batch_size=1) if hits else []
        return [hits[place["corpus_id"]] for place in order]

    return search


def measure(corpus: Corpus, strangers: dict[str, list[str]], rerank: bool) -> Iterator[tuple[str, str]]:
    with temporary_home():
        loop = Loop()
        loop.log({"event_id": key, "event_type": "document", "content": text} for key, text in corpus.documents.items())
        subprocess.run([sys.executable, "-m", "loop_pipeline.cli", "run"], check=True, stdout=sys.stderr)

        def search(mode: str, query: str) -> list[Hit]:
            return loop.search(query, mode=mode).hits

        for mode in ("hybrid", "keyword", "vector"):
            yield mode, f"{recall(partial(search, mode), corpus.questions):.3f}"
        if corpus.previous:
            asked = [
                ((q, before), wanted) for (q, wanted), before in zip(corpus.questions, corpus.previous, strict=True)
            ]
            yield "with previous", f"{recall(lambda pair: loop.search(pair[0], previous=pair[1]).hits, asked):.3f}"
        for name, queries in strangers.items():
            yield f"{name}, no hit", f"{fmean(not search('hybrid', query) for query in queries):.2f}"
        if rerank:
            for name, side in {"plain": partial(search, "hybrid"), "reranked": reranked(loop)}.items():
                start, found = time.process_time(), recall(side, corpus.questions)
                yield name, f"{found:.3f} ({(time.process_time() - start) / len(corpus.questions) * 1000:.0f} CPU ms)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--corpus", choices=CORPORA, action="append")
    parser.add_argument("--rerank", action="store_true", help=f"also try {RERANKER}, which reads English")
    options = parser.parse_args()
    strangers = {
        "off topic": Path(__file__).with_name("off_topic.txt").read_text("utf-8").splitlines(),  # model-written
        "everyday": [query for query, _ in random.Random(0).sample(clinc(options.data)["val"], 100)],
    }
    for name in options.corpus or CORPORA:
        corpus = CORPORA[name](options.data)
        err.print(f"{name}: {len(corpus.documents):,} documents, {len(corpus.questions):,} questions")
        for column, figure in measure(corpus, strangers, options.rerank):
            print(f"{name}, {column}: {figure}", flush=True)


if __name__ == "__main__":
    main()
