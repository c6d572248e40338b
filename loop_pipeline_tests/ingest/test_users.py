"""Whose each event is."""

import json

from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

HI, HELLO = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


def event(trace_id, event_type="user_input", **fields):
    return {"trace_id": trace_id, "event_type": event_type, "content": "Hi", **fields}


def records(name):
    """An event, a conversation and a span, none with a user."""
    span = {
        "trace_id": f"{name}-span",
        "span_id": "1",
        "start_time": 1_740_000_000,
        "attributes": {"input.value": "Hi"},
    }
    return [event(f"{name}-event"), {"id": f"{name}-chat", "messages": [HI]}, span]


def test_the_default_user_gets_the_conversations_that_name_nobody_and_doubles_none(load, store, tmp_path):
    assert load([*records("old"), event("hers", user_id="u1")]).conversations_without_user == 3
    solo = Store(Settings(default_user="me"))
    document = {"event_type": "document", "content": "A handbook"}
    rows = [*records("old"), *records("new"), event("hers", "llm_response"), document]
    (tmp_path / "more.jsonl").write_text("\n".join(map(json.dumps, rows)))
    loaded = ingest_file(solo, solo.settings, tmp_path / "more.jsonl")
    assert (loaded.duplicates, loaded.new, loaded.conversations_without_user) == (3, 5, 0)
    log_events(solo, solo.settings, [event("live"), event("hers", "error")])
    assert dict(store.column("SELECT (user_id, arraySort(groupArray(trace_id))) FROM events GROUP BY user_id")) == {
        "me": ["live", "new-chat", "new-event", "new-span"],
        "u1": ["hers"],
        "": ["", "hers", "hers", "old-chat", "old-event", "old-span"],
    }


def test_a_message_names_its_own_user_and_the_reply_is_for_that_user():
    said = [HI | {"user_id": "u1"}, HELLO | {"user_id": "bot"}, HI | {"metadata": {"userId": 2}}, HELLO]
    for given in ([{"id": "c", "messages": said}], [{"id": "c", "user_id": "host", "messages": said}], said):
        assert [row["user_id"] for _, row in events_of(given)] == ["u1", "u1", "2", "2"]


def test_a_users_message_keeps_its_utc_offset_under_the_id_that_it_had_without(load, store):
    local = "2025-03-14T09:30:00+09:00"
    load([event("a", timestamp=local), {"id": "b", "messages": [HI | {"timestamp": local}, HELLO]}])
    offsets = store.column("SELECT metadata FROM events ORDER BY trace_id, position")
    assert offsets == ['{"utc_offset":540}', '{"utc_offset":540}', "{}"]
    assert load([event("a", timestamp="2025-03-14T00:30:00Z")]).duplicates == 1
