"""What one more correction costs in a small and in a large dataset, and the peak memory of building each."""

import argparse
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

from loop_pipeline.annotation.stages import correction_stages
from loop_pipeline.cli.app import print_table
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.embedded.engine import Engine

MEGABYTE = 2**20
MORE = 10
"""Corrections that are added one at a time. Shards differ in size, so their costs are averaged."""


def load(store: Store, numbers: range) -> None:
    """Each correction has a trace and a task of its own, so that no example is a duplicate."""
    paths = [store.settings.home / f"{name}.jsonl" for name in ("traces", "corrections")]
    with paths[0].open("w") as traces, paths[1].open("w") as corrections:
        for n in numbers:
            step = {"thought": "Look it up.", "action": f"find(order={n + 1})", "observation": "No such order."}
            name = str(n)[::-1]  # so that neighbours fall in different shards
            trace = {"id": name, "task_description": f"Where is order {n}?", "steps": [step], "final_answer": "Lost."}
            edit = {"step_index": 0, "field": "action", "edited_text": f"find(order={n})"}
            print(json.dumps(trace), file=traces)
            print(json.dumps({"trace_id": name, "annotator": "a1", "edits": [edit]}), file=corrections)
    for path in paths:
        ingest_file(store, store.settings, path)


def build(store: Store, settings: Settings, expected: int) -> None:
    *sources, last = correction_stages(store, settings) + dataset_stages(store, settings)
    for stage in sources:
        run_stage(store, stage)
    counts = run_stage(store, last).counts
    if (pairs := counts["dpo_train"] + counts["dpo_validation"]) != expected:
        raise SystemExit(f"The version has {pairs} of {expected} pairs.")


def spent(home: Path) -> tuple[float, int]:
    """ClickHouse's CPU seconds, and the bytes of all versions."""
    stored = sum(path.stat().st_size for path in (home / "datasets").rglob("*") if path.is_file())
    return sum(Engine(home).process().cpu_times()[:2]), stored


def measure(size: int) -> list[dict[str, object]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        given = {"home": folder, "clickhouse_url": None, "datasets_url": None, "checkpoint_overlap_seconds": 0}
        store, home = open_store(Settings(**given)), Path(folder)
        try:
            load(store, range(count := size))
            for layout in ("files", "shards"):
                settings, costs = Settings(**given, datasets_layout=layout), []
                build(store, settings, count)
                for _ in range(MORE):
                    load(store, range(count, count := count + 1))
                    before, started = spent(home), time.process_time()
                    build(store, settings, count)
                    own, after = time.process_time() - started, spent(home)
                    costs.append((own, after[0] - before[0], (after[1] - before[1]) / MEGABYTE))
                means = (round(fmean(column), 2) for column in zip(*costs, strict=True))
                cost = dict(zip(("process CPU s", "ClickHouse CPU s", "new MB"), means, strict=True))
                rows.append({"layout": layout, "corrections": size, **cost})
        finally:
            Engine(home).stop()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (MEGABYTE if sys.platform == "darwin" else 1024)
    return [row | {"peak MB": round(peak)} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[2_000, 20_000])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = pool.map(measure, parser.parse_args().sizes)
    print_table(row for pair in zip(small, large, strict=True) for row in pair)


if __name__ == "__main__":
    main()
