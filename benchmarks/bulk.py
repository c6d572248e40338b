"""From files to the datasets: the rate of `loop ingest` and `loop run`, beside that of another checkout.

python -m benchmarks.bulk OTHER_PYTHON [--events 300000]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.corpora import DATA, temporary_home
from benchmarks.harness import history

REAL = [DATA / "tau-bench/gpt-4o-airline.json", DATA / "workbench/runs.jsonl", DATA / "agentdojo/runs.jsonl"]


def seconds(python: str, paths: list[Path], folder: str) -> float:
    """Of both commands, in a new home that has its engine and its tables. `folder` is outside any checkout."""

    def loop(*arguments: str | Path) -> None:
        subprocess.run([python, "-m", "loop_pipeline.cli", *arguments], cwd=folder, check=True, capture_output=True)

    with temporary_home():
        loop("status")
        started = time.perf_counter()
        loop("ingest", *paths)
        loop("run")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other_python", help="The Python of an environment that has the other checkout installed.")
    parser.add_argument("--events", type=int, default=300_000)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        path.write_bytes(b"\n".join(map(orjson.dumps, history.events_of(range(args.events // history.BLOCK), []))))
        for name, paths in {"synthetic": [path], "real": REAL}.items():
            other, this = (seconds(python, paths, folder) for python in (args.other_python, sys.executable))
            print(f"{name}: the other checkout {other:.0f} s, this one {this:.0f} s, {other / this:.2f} times the rate")


if __name__ == "__main__":
    main()
