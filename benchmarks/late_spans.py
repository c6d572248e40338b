"""What it costs when a trace's root span, which names its session and user, comes after the others.

python -m benchmarks.late_spans [--traces 100]
"""

import argparse
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from loop_pipeline.cli.app import print_table
from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.otel.intake import make_events, receive_spans
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.embedded.engine import Engine

ORDERS = ("with the others", "after the others", "after events were made")


def seconds_for_roots(store: Store, order: str, count: int) -> float:
    now, traces = datetime.now(UTC), [f"{time.time_ns()}-{number}" for number in range(count)]
    asked, said = [LoggedStep("user_input", "Which port?")], [LoggedStep("llm_response", "8443.")]
    calls = [Span(trace, "call", "root", now, now, "model", inputs=asked, outputs=said) for trace in traces]
    roots = [Span(trace, "root", "", now, now, session_id=f"s{trace}", user_id="u") for trace in traces]
    if order == ORDERS[0]:
        roots += calls
    else:
        receive_spans(store, calls)
    if order == ORDERS[2]:
        make_events(store, store.settings, set(traces))
    started = time.perf_counter()
    receive_spans(store, roots)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100)
    count = parser.parse_args().traces
    with tempfile.TemporaryDirectory() as home:
        try:
            store = open_store(Settings(home=home, clickhouse_url=None))
            best = {order: min(seconds_for_roots(store, order, count) for _ in range(3)) for order in ORDERS}
        finally:
            Engine(Path(home)).stop()
    print_table(
        {"roots come": order, "seconds": f"{seconds:.2f}", "ratio": f"{seconds / best[ORDERS[0]]:.1f}"}
        for order, seconds in best.items()
    )


if __name__ == "__main__":
    main()
