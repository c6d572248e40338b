"""What do more workers gain on a backfill, and what does a unit of each stage cost?

python -m benchmarks.backfill [EVENTS] [WORKERS]
"""

import gc
import json
import subprocess
import sys
import time
from collections import Counter

import psutil

from benchmarks.corpora import temporary_home
from benchmarks.harness import history
from loop_pipeline.cli import GC_THRESHOLD
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.days import today
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.store import open_store


def backfill(events: int, workers: int) -> tuple[float, Counter[str]]:
    """The seconds that the command takes on a new store, and the units that its runs did."""
    with temporary_home() as settings:
        history.log_blocks(open_store(settings), range(events // history.BLOCK))
        command = f"-m loop_pipeline.cli backfill --from {today()} --to {today()} --workers {workers} --json"
        started = time.perf_counter()
        output = subprocess.run([sys.executable, *command.split()], check=True, capture_output=True).stdout
        seconds, units = time.perf_counter() - started, Counter[str]()
    for run in json.loads(output)["runs"]:
        for counts in run["assets"].values():
            units.update({name: count for name, count in counts.items() if name.endswith("_units")})
    return seconds, units


def on_one_core(events: int) -> float:
    """The seconds of one worker, where it and ClickHouse share a single core."""
    this = psutil.Process()
    cores = this.cpu_affinity()
    this.cpu_affinity(cores[:1])  # the engine and the command inherit it
    try:
        return backfill(events, 1)[0]
    finally:
        this.cpu_affinity(cores)


def unit_costs(events: int) -> None:
    with temporary_home() as settings:
        history.log_blocks(store := open_store(settings), range(events // history.BLOCK))
        for stage in (stage for stages in stages_by_asset(store).values() for stage in stages):
            started = time.perf_counter()
            if units := run_stage(store, stage).counts[f"{stage.name}_units"]:
                seconds = time.perf_counter() - started
                print(f"{stage.name:<22}{units:>8,} units{seconds:7.1f} s{1000 * seconds / units:9.2f} ms each")
        stored = "SELECT sum(total_bytes) FROM system.tables WHERE database = currentDatabase()"
        print(f"{store.value(stored) / events:.0f} bytes on disk for each event", flush=True)


def main(events: int = 400_000, workers: int = 2) -> None:
    gc.set_threshold(GC_THRESHOLD)  # as the command does
    unit_costs(events)
    (alone, once), (together, shared) = backfill(events, 1), backfill(events, workers)
    print(f"1 worker {alone:.0f} s, {workers} workers {together:.0f} s: {alone / together:.2f}x")
    print(f"1 worker on one core {(confined := on_one_core(events)):.0f} s: {confined / together:.2f}x")
    print(f"{once.total():,} units, of which {(shared - once).total()} were done twice")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
