"""Does the cost of new work grow with what is already processed?

python -m benchmarks.incremental [--events 10000000] [--rounds 5] [--only WORDS] [--explain] [--keep FOLDER]
"""

import argparse
import os
import shutil
import statistics
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import dagster as dg
from clickhouse_connect.driver import Client
from fastapi.testclient import TestClient

from benchmarks.harness import history
from loop_pipeline.defs import dagster_runs
from loop_pipeline.defs.checks import AssetState
from loop_pipeline.defs.launch import open_instance, run_pending
from loop_pipeline.defs.location import build_definitions, build_graph, stages_by_asset
from loop_pipeline.engine.days import today
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Scope
from loop_pipeline.forget import forget
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.embedded.engine import Engine
from loop_pipeline.web.app import create_app

SMALL = 10_000
_READ = "SELECT sum(value) FROM system.events WHERE event = 'SelectedRows'"
_PAGES = ["/dashboard", "/retrieval", "/knowledge", "/knowledge/ID", "/review", "/editor/api/queue"]
_COUNTED = ["events", "knowledge", "procedures", "query_votes", "correction_log", "ledger"]


class Home:
    """A store, and all that is measured on it."""

    def __init__(self, path: Path) -> None:
        os.environ["LOOP_HOME"] = str(path)
        self.store = open_store(Settings())
        self.defs, self.instance = build_definitions(), open_instance(self.store.settings)
        self.graph = build_graph()
        self.web = TestClient(create_app(self.store.settings), "http://127.0.0.1")
        self.cursor: str | None = None
        self.entry = self.store.value("SELECT knowledge_id FROM knowledge WHERE text LIKE '%Service svc7 %' LIMIT 1")
        self.block = self.store.value("SELECT count() FROM events") // history.BLOCK + SMALL

    def log_block(self) -> None:
        history.settle(self.store)
        self.block += 1
        history.log_blocks(self.store, range(self.block, self.block + 1))

    def tick(self) -> None:
        for name in ("inbox_sensor", "events_sensor", "corrections_sensor", "catalog_sensor"):
            context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
            result = self.defs.resolve_sensor_def(name).evaluate_tick(context)
        self.cursor = result.cursor

    def come_to_rest(self) -> None:
        """Dagster's catalog takes some ticks to note what was done outside its runs."""
        history.settle(self.store)
        before: object = False
        while before != (before := self.cursor):
            self.tick()

    def record_verdicts(self) -> None:
        """A check that goes on from its last verdict would otherwise scan all of history in each round."""
        run_pending(self.store.settings)
        history.settle(self.store)

    def check(self) -> None:
        for node in self.graph.nodes.values():
            state = AssetState(node, self.store, self.instance)
            for check in self.graph.checks[node.key]:
                check(state)

    def forget(self, kind: str) -> None:
        target = history.trace_id(self.block, 0) if kind == "trace" else f"user-{self.block}-0"
        forget(self.store, self.store.settings, kind, target)

    def log_and_process(self) -> None:
        self.log_block()
        run_stages(self.store)
        history.wait_for_merges(self.store)


def run_stages(store: Store, scope: Scope | None = None) -> None:
    for stage in {stage.name: stage for each in stages_by_asset(store).values() for stage in each}.values():
        assert not run_stage(store, stage, scope or Scope()).counts["set_aside"], stage.name


def page(path: str) -> Callable[[Home], object]:
    return lambda home: home.web.get(path.replace("ID", home.entry)).raise_for_status()


CASES: dict[str, tuple[Callable[[Home], object], Callable[[Home], object]]] = {
    "100 new events, the stages alone": (Home.log_block, lambda home: run_stages(home.store)),
    "100 new events, as `loop run`": (Home.log_block, lambda home: run_pending(home.store.settings)),
    "An idle tick of all sensors": (Home.come_to_rest, Home.tick),
    "All asset checks": (Home.record_verdicts, Home.check),
    "The hourly reconciliation's scan": (
        lambda home: history.settle(home.store),
        lambda h: run_stages(h.store, Scope(since=h.store.now() - dagster_runs.RECENT)),
    ),
    **{f"The page {path}": (Home.log_and_process, page(path)) for path in _PAGES},  # so that no cache serves them
    "`forget` of a trace": (Home.log_and_process, lambda home: home.forget("trace")),
    "`forget` of a user": (Home.log_and_process, lambda home: home.forget("user")),
}
"""For each, what prepares a round and what is measured."""


@dataclass
class Cost:
    seconds: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    python_bytes: int = 0
    query_bytes: int = 0
    ms_by_query: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def timed(self, store: Store) -> Iterator[None]:
        def cpu() -> float:
            return time.process_time() + sum(engine.cpu_times()[:2])

        engine = Engine(store.settings.home).process()
        read, used, started = store.value(_READ), cpu(), time.perf_counter()
        yield
        self.cpu.append(cpu() - used)
        self.seconds.append(time.perf_counter() - started)
        self.rows.append(store.value(_READ) - read)

    @contextmanager
    def traced(self) -> Iterator[None]:
        """A round of its own, since tracing slows Python."""

        def noted(client: Client, query: str, real: Callable = Client.query, **options: object) -> object:
            result = real(client, query, **options)
            self.ms_by_query[" ".join(query.split())] += int(result.summary.get("elapsed_ns", 0)) // 10**6
            self.query_bytes = max(self.query_bytes, int(result.summary.get("memory_usage", 0)))
            return result

        tracemalloc.start()
        with patch.object(Client, "query", noted):
            yield
        self.python_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()


def build_small(folder: Path) -> None:
    os.environ["LOOP_HOME"] = str(folder / "small")
    store, blocks = open_store(Settings()), SMALL // history.BLOCK
    for part in (range(1), range(1, blocks)):  # later searches find what the first block taught
        history.log_blocks(store, part)
        history.correct(store, part[::10])
        run_stages(store)


def build_large(folder: Path, events: int) -> None:
    Engine(folder / "small").stop()
    shutil.copytree(folder / "small", folder / "large", symlinks=True)
    large = open_store(Settings(home=folder / "large"))
    history.multiply(large, events // SMALL)
    history.wait_for_merges(large)


def compare(name: str, homes: list[Home], rounds: int, explain: bool) -> None:
    (prepare, work), costs = CASES[name], [Cost(), Cost()]
    for number in range(rounds + 2):  # the first warms up, and the last is traced
        for home, cost in zip(homes, costs, strict=True):
            os.environ["LOOP_HOME"] = str(home.store.settings.home)
            prepare(home)
            with cost.traced() if number > rounds else cost.timed(home.store):
                work(home)
    cells = [
        _ratio(*(cost.seconds for cost in costs)),
        _ratio(*(cost.cpu for cost in costs)),
        " / ".join(f"{statistics.median(cost.rows[1:]):,.0f}" for cost in costs),
        " / ".join(f"{cost.python_bytes / 1e6:.0f}" for cost in costs),
        " / ".join(f"{cost.query_bytes / 1e6:.0f}" for cost in costs),
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for sql, ms in (costs[1].ms_by_query - costs[0].ms_by_query).most_common(8) if explain else ():
        print(f"{ms:>8,} ms more: {sql[:330]}")


def _ratio(*rounds: list[float]) -> str:
    small, large = (statistics.median(each[1:]) for each in rounds)
    return f"{small:.2f} / {large:.2f} ({large / small:.1f}×)"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="*", default=[""], help="Words from the names of cases.")
    parser.add_argument("--explain", action="store_true", help="Name the queries that grow most.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the stores for another time.")
    args = parser.parse_args()
    os.environ.update(LOOP_ENGINE_IDLE_MINUTES="60", LOOP_CLICKHOUSE_URL="")
    os.environ["LOOP_PARTITIONS_START"] = str(today() - timedelta(days=90))
    with ExitStack() as cleanup:
        folder = (args.keep or Path(cleanup.enter_context(TemporaryDirectory()))).resolve()
        for name in ("small", "large"):
            cleanup.callback(Engine(folder / name).stop)
        if not (folder / "small").exists():
            build_small(folder)
        if not (folder / "large").exists():
            build_large(folder, args.events)
        homes = [Home(folder / name) for name in ("small", "large")]
        for home in homes:
            print({table: home.store.value(f"SELECT count() FROM {table}") for table in _COUNTED}, flush=True)
        print("| Work, small / large | Seconds | CPU seconds | Rows read | Python, MB | Largest query, MB |")
        for name in CASES:
            if any(word in name for word in args.only):
                compare(name, homes, args.rounds, args.explain)


if __name__ == "__main__":
    main()
