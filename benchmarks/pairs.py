"""The share of `task_pairs` whose rejected call is a change that the task's reference solution does not make."""

import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.corpora import DATA
from loop_pipeline.cli.app import print_table
from loop_pipeline.datasets.sources.task_pairs import find_pairs
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.embedded.engine import Engine

CHANGES = ("book", "cancel", "update", "send", "transfer", "create", "delete", "add")
"""The first words of the tools that change something, in both sets."""


def key(name: str, arguments: dict[str, object]) -> str:
    """A hand-over's summary is free text, so its tool alone counts."""
    given = {} if name.startswith("transfer") else arguments
    return json.dumps([name, {k: str(v) for k, v in given.items()}], sort_keys=True).lower()


def references() -> dict[str, tuple[Path, dict[str, set[str]]]]:
    airline, office = DATA / "tau-bench" / "gpt-4o-airline.json", DATA / "workbench"
    actions = {str(r["task_id"]): r["info"]["task"]["actions"] for r in json.loads(airline.read_bytes()) if r["info"]}
    tasks = map(json.loads, (office / "tasks.jsonl").read_text("utf-8").splitlines())
    return {
        "tau-bench": (airline, {task: {key(a["name"], a["kwargs"]) for a in each} for task, each in actions.items()}),
        "WorkBench": (office / "runs.jsonl", {t["task_id"]: {key(**c) for c in t["expected_calls"]} for t in tasks}),
    }


def measure(path: Path, expected: dict[str, set[str]]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as home:
        store = open_store(Settings(home=home, clickhouse_url=None))
        try:
            ingest_file(store, store.settings, path)
            runs = load_runs(store, store.column("SELECT DISTINCT trace_id FROM events"))
        finally:
            Engine(Path(home)).stop()
    tasks: defaultdict[str, tuple[list, list]] = defaultdict(lambda: ([], []))
    for run in runs:
        tasks[run.task_id][not run.outcome.succeeded].append(run)
    pairs, right = Counter[str](), Counter[str]()
    for task, (successes, failures) in tasks.items():
        for pair in find_pairs(successes, failures):
            changes = [c for c in pair.example.worse.calls if c.name.rpartition(".")[2].startswith(CHANGES)]
            for group in ("all", *([] if pair.skipped else ["kept"])):
                pairs[group] += 1
                right[group] += any(key(call.name, call.arguments) not in expected[task] for call in changes)
    return {group: f"{right[group]} of {count}" for group, count in pairs.items()}


if __name__ == "__main__":
    print_table({"runs": name, **measure(*given)} for name, given in references().items())
