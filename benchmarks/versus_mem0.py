"""Passages made searchable per second, and search time, against Mem0 on MTRAG with the same embedding model.

Mem0 reads a passage only as far as the model's limit, so both sides get the passages cut to that length.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpora import DATA, mtrag, temporary_home
from loop_pipeline import Loop
from loop_pipeline.cli.app import print_table
from loop_pipeline.defs.launch import run_pending
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.models.local.download import find_model
from loop_pipeline.settings import Settings

Side = Callable[[dict[str, str] | str], list[str]]
"""Makes passages searchable, or gives the ids of those that it finds for a question."""
_BLOCK = 20  # questions that one side answers in a row


@contextmanager
def mem0(python: Path, dtype: str, settings: Settings) -> Iterator[Side]:
    script, model = Path(__file__).with_name("mem0_side.py"), find_model(settings.embedding_model).folder
    command = [python, "-P", script, settings.home / "mem0", model, dtype]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def call(request: dict[str, str] | str) -> list[str]:
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or sys.exit("Mem0 failed."))

        yield call


def ours(loop: Loop, settings: Settings, request: dict[str, str] | str) -> list[str]:
    if isinstance(request, str):
        return [source for hit in loop.search(request, top_k=5).hits for source in hit.source_event_ids]
    loop.log([{"event_id": key, "event_type": "document", "content": text} for key, text in request.items()])
    run_pending(settings)
    return ours(loop, settings, "The first search builds the indexes.")


def timed(side: Side, request: Any) -> tuple[float, list[str]]:
    start = time.perf_counter()
    found = side(request)
    return time.perf_counter() - start, found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mem0_python", type=Path, help="the Python of an environment with mem0ai")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--limit", type=int, help="load only this many passages")
    parser.add_argument("--dtype", default="auto", help="of Mem0's model; float32 where the processor lacks bfloat16")
    options = parser.parse_args()
    corpus = mtrag(options.data)

    with temporary_home() as settings, mem0(options.mem0_python, options.dtype, settings) as theirs:
        split = get_embedder(settings.embedding_model, settings).split
        passages = {key: split(text)[0] for key, text in list(corpus.documents.items())[: options.limit]}
        sides = {"Mem0": theirs, "Loop Pipeline": partial(ours, Loop(), settings)}
        for side in sides.values():
            side({"first": "Neither side is timed while it starts."})
        loads = {name: timed(side, passages)[0] for name, side in sides.items()}
        searches: dict[str, list[tuple[float, list[str]]]] = {name: [] for name in sides}
        for first in range(0, len(corpus.questions), _BLOCK):
            for name, side in sides.items():
                searches[name] += [timed(side, question) for question, _ in corpus.questions[first : first + _BLOCK]]

    rows, theirs_p50 = [], np.median([seconds for seconds, _ in searches["Mem0"]])
    for name, results in searches.items():
        p50, p95 = np.percentile([seconds for seconds, _ in results], [50, 95])
        pairs = zip(results, corpus.questions, strict=True)
        recall = np.mean([len(wanted & set(found)) / len(wanted) for (_, found), (_, wanted) in pairs])
        rows.append(
            {"": name, "passages/s": f"{len(passages) / loads[name]:.1f} ({loads['Mem0'] / loads[name]:.2f}×)"}
            | {"p50 ms": f"{p50 * 1000:.1f} ({p50 / theirs_p50:.2f})", "p95 ms": f"{p95 * 1000:.1f}"}
            | {"recall@5": f"{recall:.3f}"}
        )
    print_table(rows)


if __name__ == "__main__":
    main()
