"""Synthetic traffic that gives every asset work, and a quick way to a long history of it."""

import json
import re
import time
from collections.abc import Iterator
from hashlib import md5

from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.outcomes.daily import sum_days
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables import TABLES

BLOCK = 100
POPULAR = ("Which port does the gateway use?", "The gateway listens on port 8443.")

# What many conversations have in common keeps its id, and so gains sources with each copy.
_COMMON = """
SELECT arrayJoin(arrayConcat([knowledge_id], groupUniqArrayArray(questions), groupUniqArrayArray(wording_keys)))
FROM knowledge_claims GROUP BY knowledge_id HAVING uniqExact(unit_id) >= 20
UNION ALL SELECT knowledge_id FROM procedures WHERE successes >= 20
"""
_COLUMNS = """
SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = {table:String}
    AND (default_kind IN ('', 'DEFAULT') OR name = 'stored_at')
"""
_IS_ID = re.compile(
    r"(?<!event)(?<!turn)(?<!topic)(?<!parent)_ids?$|^question|_keys?$|(?<!prompt)_hash|^owner$|^replaced_by$"
)
_NEW_ID = "if($id = '' OR $id IN common, $id, lower(hex(sipHash128($id, copy))))"
_COPY = """
INSERT INTO $table ($columns) SELECT $values FROM $table AS seed
CROSS JOIN (SELECT number + 1 AS copy FROM numbers($copies)) AS copies
SETTINGS insert_allow_materialized_columns = 1, prefer_column_name_to_alias = 1, max_partitions_per_insert_block = 0
"""
_FINISH = """
INSERT INTO ledger (stage, unit_id, fingerprint, recipe, revision)
SELECT {stage:String}, unit_id, sumDistinct(item), {recipe:String}, least(max(stored_at), now64(6))
FROM ($source) GROUP BY unit_id
"""


def trace_id(block: int, number: int) -> str:
    return md5(f"{block} {number}".encode()).hexdigest()


def conversations(block: int, found: list[str]) -> Iterator[list[tuple]]:
    """100 events: a new fact, a well-known one, a search with a vote, a task done with tools, and small talk."""
    thanks = ("feedback", "positive")
    fact = f"Service svc{block} listens on port {10_000 + block}."
    yield [("user_input", f"Which port does service svc{block} use?"), ("llm_response", fact), thanks]
    yield [("user_input", POPULAR[0]), ("llm_response", POPULAR[1]), thanks]
    search = {"retrieved_ids": found, "retrieved_scores": [0.8] * len(found), "config_version": "v1.0.0", "top_k": 5}
    yield [("retrieval", f"How do I reach the gateway from office {block}?", "", search), thanks]
    thing = {0: "badge", 1: "token"}.get(block % 50, "key")
    yield [
        ("user_input", f"Please revoke my {thing}."),
        ("tool_call", "{}", f"find_{thing}"),
        ("tool_result", json.dumps({"id": f"K{block}4711"}), f"find_{thing}"),
        ("tool_call", json.dumps({"id": f"K{block}4711"}), f"revoke_{thing}"),
        ("tool_result", '{"revoked": true}', f"revoke_{thing}"),
        ("llm_response", "It is revoked.", "", {"reward": 1}),
    ]
    talk = [
        ("user_input", "Hello there!"),
        ("llm_response", "Hi!"),
        ("user_input", "Thanks!"),
        ("llm_response", "Bye!"),
    ]
    yield from [talk] * 21 + [talk[:2]]


def events_of(blocks: range, found: list[str]) -> list[dict]:
    events = [
        dict(zip(("event_type", "content", "tool_name", "metadata"), event, strict=False))
        | {"trace_id": trace_id(block, number), "user_id": f"user-{block}-{number}"}
        for block in blocks
        for number, conversation in enumerate(conversations(block, found))
        for event in conversation
    ]
    assert len(events) == BLOCK * len(blocks)
    return events


def log_blocks(store: Store, blocks: range) -> None:
    found = store.column("SELECT knowledge_id FROM knowledge_entries WHERE text LIKE '%gateway listens%' LIMIT 1")
    events = events_of(blocks, found)
    for first in range(0, len(events), 1_000):
        log_events(store, store.settings, events[first : first + 1_000])


def correct(store: Store, blocks: range) -> None:
    edit = {"step_index": None, "field": "final_answer"}
    corrections = (
        {
            "trace_id": trace_id(block, 0),
            "annotator": "a1",
            "edits": [edit | {"edited_text": f"Service svc{block} listens on port 9."}],
        }
        for block in blocks
    )
    path = store.settings.home / "corrections.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in corrections))
    ingest_file(store, store.settings, path)


def multiply(store: Store, times: int) -> None:
    """Copy all rows of a processed store under new ids, spread over the 80 days before. Processing would take hours."""
    common = set(store.column(_COMMON))
    for table in TABLES:
        if table.name != "ledger" and (table.units or table.entry):
            columns = {row["name"]: row["type"] for row in store.query(_COLUMNS, table=table.name)}
            values = ", ".join(_copied(name, kind) for name, kind in columns.items())
            sql = compose(_COPY, table=table.name, columns=", ".join(columns), values=values, copies=str(times - 1))
            store.execute(sql, common=common)
    sum_days(store, set(store.column("SELECT DISTINCT toString(day) FROM run_outcomes")))
    store.execute("TRUNCATE TABLE ledger")
    for stage in {stage.name: stage for each in stages_by_asset(store).values() for stage in each}.values():
        store.execute(compose(_FINISH, source=stage.source), **stage.params, stage=stage.name, recipe=stage.recipe)


def settle(store: Store) -> None:
    """As if the load had left the checkpoints' overlap."""
    time.sleep(1)  # rows are stamped in whole seconds
    now, stages = store.now().replace(microsecond=0), stages_by_asset(store).values()
    store.insert("checkpoints", [{"stage": stage.name, "position": now} for each in stages for stage in each])


def wait_for_merges(store: Store) -> None:
    while store.value("SELECT count() FROM system.merges"):
        time.sleep(1)


def _copied(name: str, kind: str) -> str:
    if kind.startswith("Date"):
        return f"if({name} > '2000-01-01', {name} - toIntervalDay(2 + copy % 80), {name})"
    if _IS_ID.search(name) and kind == "String":
        return compose(_NEW_ID, id=name)
    if _IS_ID.search(name) and kind == "Array(String)":
        return f"arrayMap(each -> {compose(_NEW_ID, id='each')}, {name})"
    return name
