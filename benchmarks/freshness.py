"""The time from a logged event to its being searchable, under `loop up` with default settings.

python -m benchmarks.freshness
"""

import statistics
import time

from benchmarks.corpora import temporary_home
from benchmarks.harness.up import loop_up
from benchmarks.harness.waiting import wait_for
from loop_pipeline import Loop

ROUNDS, PAUSE_SECONDS = 12, 4


def seconds_until_found(loop: Loop, number: int) -> dict[str, float]:
    text, started, waits = f"Service svc{number} listens on port {8000 + number}.", time.monotonic(), {}
    turn = [("user_input", f"Which port does service svc{number} use?"), ("llm_response", text)]
    events = turn if number % 2 else [("document", text)]
    common = {"trace_id": str(number), "user_id": "u1"}
    loop.log([common | {"event_type": kind, "content": content} for kind, content in events])
    for mode in ("keyword", "vector"):
        wait_for(lambda mode=mode: any(text in hit.text for hit in loop.search(text, mode=mode, user_id="u1").hits))
        waits[mode] = time.monotonic() - started
    time.sleep(PAUSE_SECONDS)  # so that rounds meet Dagster's runs at all their stages
    return waits


def main() -> None:
    with temporary_home(), loop_up() as up:
        first, *rounds = (seconds_until_found(Loop(url=up.api), number) for number in range(ROUNDS + 1))
    for mode in first:
        waits = [waits[mode] for waits in rounds]
        summary = f"median {statistics.median(waits):.1f} s, slowest {max(waits):.1f} s of {ROUNDS}"
        print(f"by {mode:<8} {summary}; {first[mode]:.1f} s for the first after the start")


if __name__ == "__main__":
    main()
