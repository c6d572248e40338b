import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.live.intake import flush_outbox, log_events, log_later
from loop_pipeline.ingest.values import as_time
from loop_pipeline.runs.stored import load_runs


def event(event_type, content, **fields):
    named = {"tool_name": "find"} if event_type == "tool_call" else {}
    return {"trace_id": "t", "event_type": event_type, "content": content, **named, **fields}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.fixture
def log(store, settings):
    return lambda *events: log_events(store, settings, events)


def told(store):
    return [(e.turn_id, e.content) for trace in load_runs(store, ["t"]) for e in trace.events]


@pytest.mark.parametrize("extra", [{}, {"turn_id": "1"}, {"timestamp": "2025-03-04T09:00:00Z"}])
def test_a_retried_call_stores_nothing_twice(log, store, extra):
    call = [event("user_input", "hi", **extra), event("tool_call", "{}", **extra), event("tool_call", "{}", **extra)]
    assert (log(*call).new, log(*call).duplicates) == (3, 3)
    assert store.value("SELECT count() FROM events") == 3


def test_a_retry_that_overlaps_its_first_try_stores_nothing_twice(log, store):
    store.execute("SYSTEM STOP MERGES events")  # a merge would hide a second row
    try:
        with ThreadPoolExecutor(6) as pool:
            receipts = list(pool.map(log, [event("user_input", "hi")] * 6))
        assert sum(receipt.new for receipt in receipts) == store.value("SELECT count() FROM events") == 1
    finally:
        store.execute("SYSTEM START MERGES events")


def test_among_concurrent_calls_only_the_one_at_fault_is_refused(log, store):
    log(event("user_input", "a", event_id="taken"))
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(log, event("user_input", "b", event_id=name)) for name in [*"123", "taken", *"4567"]]
    assert [type(call.exception()) is InvalidInput for call in calls] == [False] * 3 + [True] + [False] * 4
    assert store.column("SELECT turn_id FROM events ORDER BY turn_id") == list("12345678")


def test_an_event_logged_for_later_keeps_its_place(log, store):
    for turn in "123":
        log(event("user_input", f"q{turn}"))
        log_later(store, event("retrieval", f"s{turn}", turn_id=turn))
        log(event("llm_response", f"a{turn}"))
    assert told(store) == [(turn, kind + turn) for turn in "123" for kind in "qsa"]


@pytest.mark.parametrize(("ending", "stored"), [("", 1), ("os.kill(os.getpid(), 9)", 0)])
def test_a_search_is_logged_however_its_process_ends(store, ending, stored):
    code = f"""
import os, time
from loop_pipeline import Loop
from loop_pipeline.store import Store
loop, insert = Loop(), Store.insert
loop.config()
Store.insert = lambda *args, **options: time.sleep(0.5) or insert(*args, **options)
loop.search("keys", trace_id="t", turn_id="1", mode="keyword")
{ending}
"""
    subprocess.run([sys.executable, "-c", code], check=not ending)
    assert store.value("SELECT count() FROM events") == stored
    flush_outbox(store)
    assert store.column("SELECT content FROM events") == ["keys"]


def test_a_turn_sent_again_after_later_ones_is_still_a_retry(log):
    first = [event("user_input", "a", turn_id=1), event("tool_call", "{}", turn_id=1)]
    log(*first)
    log(event("llm_response", "b", turn_id=1))
    receipt = log(*first, event("user_input", "c", turn_id=2), event("tool_call", "{}", turn_id=2))
    assert (receipt.new, receipt.duplicates) == (2, 2)


def test_two_real_yeses_stay_two_and_turns_follow_the_user_inputs(log, store):
    for event_type, content in [("user_input", "yes"), ("llm_response", "Sure?"), ("user_input", "yes")]:
        log(event(event_type, content))
    log(event("llm_response", "Done."))
    assert told(store) == [("1", "yes"), ("1", "Sure?"), ("2", "yes"), ("2", "Done.")]


def test_a_change_of_mind_and_back_is_three_pieces_of_feedback(log, store):
    for verdict in ["positive", "Negative ", "positive", "positive"]:
        log(event("feedback", verdict, turn_id="1"))
    assert told(store) == [("1", "positive"), ("1", "negative"), ("1", "positive")]


def test_a_late_event_joins_the_turn_of_its_time(log, store):
    log(event("user_input", "a", timestamp=1_740_000_000), event("user_input", "c", timestamp=1_740_000_020))
    log(event("llm_response", "b", timestamp=1_740_000_010))
    assert told(store) == [("1", "a"), ("1", "b"), ("2", "c")]


def test_the_first_arrival_of_an_id_wins_and_other_content_under_it_is_refused(log, store):
    log(event("user_input", "a", event_id="e", timestamp="2025-03-04"))
    assert log(event("user_input", "a", event_id="e", timestamp="2025-05-06")).duplicates == 1
    with pytest.raises(InvalidInput, match=r"Event 2: .*other content"):
        log(event("user_input", "fine"), event("user_input", "b", event_id="e"))
    assert store.column("SELECT toString(toDate(timestamp)) FROM events") == ["2025-03-04"]


def test_a_forgotten_trace_is_counted_and_not_stored(log, store):
    store.execute("INSERT INTO forgotten (kind, id_hash) SELECT 'unit', sipHash64('t')")
    receipt = log(event("user_input", "a"), event("user_input", "b", trace_id="other"))
    assert (receipt.forgotten, store.column("SELECT trace_id FROM events")) == (1, ["other"])


def test_one_forgotten_event_of_a_trace_is_not_stored_again(log, load, store):
    log(event("user_input", "a"))
    store.execute("INSERT INTO forgotten (kind, id_hash) SELECT 'event', sipHash64('t e')")
    thumb = event("feedback", "negative", event_id="e")
    assert (log(thumb).forgotten, load([thumb]).forgotten, told(store)) == (1, 1, [("1", "a")])


def test_keys_that_an_event_does_not_have_are_kept_in_its_metadata(log, store):
    log(
        {
            "Trace ID": "t",
            "eventType": "Tool Call",
            "content": {"q": "é"},
            "latency": 3,
            "toolName": "find",
            "Tags": "a, b",
        }
    )
    [stored] = load_runs(store, ["t"])[0].events
    assert (stored.event_type, stored.content) == ("tool_call", '{"q":"é"}')
    assert stored.metadata == {"latency": 3, "tags": ["a", "b"]}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"event_type": "chat"}, "event_type 'chat' is unknown"),
        ({"trace_id": None}, "trace_id is missing"),
        ({"trace_id": 1.5e20}, "write it as text"),
        ({"user_id": "x" * 2000}, "limit of 1,024"),
        ({"content": None}, "content is missing"),
        ({"content": "あ" * 3_000_000}, "LOOP_MAX_EVENT_BYTES"),
        ({"event_type": "tool_call"}, "a tool call has no name"),
        ({"event_type": "feedback"}, "positive, negative, regenerated"),
        ({"metadata": "note"}, "metadata must be a JSON object"),
        ({"metadata": {"reward": "high"}}, "reward must be a number"),
        ({"metadata": nested(101)}, "LOOP_MAX_JSON_DEPTH"),
        ({"metadata": nested(400)}, "LOOP_MAX_JSON_DEPTH"),
        ({"timestamp": "2022-12-31T23:59:59Z"}, "LOOP_PARTITIONS_START"),
        ({"timestamp": datetime.now(UTC) + timedelta(days=3)}, "clock"),
        ({"timestamp": "03/04/2025 10:00"}, "day-first or month-first"),
        ({"timestamp": "2025-03-04 10:00 CST"}, "CST is ambiguous"),
        ({"timestamp": float("inf")}, "is not a time"),
        ({"timestamp": "March 2025"}, "is not a time"),
    ],
)
def test_a_bad_event_is_named_with_its_cause_and_the_call_stores_nothing(log, store, fault, cause):
    with pytest.raises(InvalidInput, match=f"Event 2: .*{cause}"):
        log(event("user_input", "fine"), event("user_input", "hi") | fault)
    assert store.value("SELECT count() FROM events") == 0


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-14T00:30:00Z",
        "2025-03-14 09:30:00+09:00",
        "2025-03-13T19:30-0500",
        " 2025/3/14 0:30 ",
        "14.03.2025 00:30",
        "3/14/2025 12:30 AM",
        "2025年3月14日 09:30 JST",
        "Fri Mar 14 2025 09:30:00 GMT+0900 (Japan Standard Time)",
        "2025-03-14 00:30:00 UTC",
        "20250314003000",
        1741912200,
        1741912200.0,
        "1741912200000",
        1741912200000000000,
    ],
)
def test_every_spelling_of_a_time_gives_that_time(spelling):
    assert as_time(spelling) == datetime(2025, 3, 14, 0, 30, tzinfo=UTC)
