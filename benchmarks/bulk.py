"""From a file to the datasets: the rate of `loop ingest` and `loop run`, beside that of another checkout.

python -m benchmarks.bulk OTHER_PYTHON [--events 300000]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.corpora import temporary_home
from benchmarks.harness import history
from loop_pipeline.cli.app import print_table


def seconds(python: str, path: Path) -> dict[str, float]:
    """Of each command, in a new home. `status` comes first, and starts the engine and makes the tables."""
    taken = {}
    with temporary_home():
        for command in (["status"], ["ingest", str(path)], ["run"]):
            started = time.perf_counter()
            arguments = [python, "-m", "loop_pipeline.cli", *command]
            subprocess.run(arguments, cwd=path.parent, check=True, capture_output=True)
            taken[command[0]] = time.perf_counter() - started
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other_python", help="The Python of an environment that has the other checkout installed.")
    parser.add_argument("--events", type=int, default=300_000)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.jsonl")
        path.write_bytes(b"\n".join(map(orjson.dumps, history.events_of(range(args.events // history.BLOCK), []))))
        sides = {"other": seconds(args.other_python, path), "this": seconds(sys.executable, path)}
    rates = {name: args.events / (taken["ingest"] + taken["run"]) for name, taken in sides.items()}
    print_table(
        [
            {"checkout": name, "ingest, s": f"{taken['ingest']:.1f}", "run, s": f"{taken['run']:.1f}"}
            | {"events/s": f"{rates[name]:,.0f}", "ratio": f"{rates[name] / rates['other']:.2f}"}
            for name, taken in sides.items()
        ]
    )


if __name__ == "__main__":
    main()
