"""`forget` comes at the worst moment: when other work has read what it erases, and is about to write."""

import os
import random
import threading

import pytest

from loop_pipeline.forget import forget
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.service import Service
from loop_pipeline.store import Store, fence
from loop_pipeline_tests.forget.stores import correct, files_holding, holding, run_all
from loop_pipeline_tests.knowledge.conversations import feedback, retrieval, talk, tool

WRITTEN_BY_STAGES = ["knowledge_units", "knowledge_claims", "knowledge_entries", "ledger", "kind_members"]
WRITTEN_BY_STAGES += [
    "run_tasks",
    "daily_outcomes",
    "procedure_rows",
    "embedded_chunks",
    "metric_rows",
    "trajectory_rows",
]
WRITTEN_BY_STAGES += ["corrected_rows", "dataset_parts"]
FISH = ["anchovy", "bream", "carp", "dace", "eel", "flounder", "gudgeon", "halibut", "ide", "jack", "koi", "ling"]
FISH += ["mullet", "nase", "opah"]


def log_user(store, name):
    calls = tool("find_tank", {"fish": f"{name}fish"}, {"tank_id": "T4711"})
    calls += tool("feed_tank", {"tank_id": "T4711"}, {"fed": True})
    steps = [f"I am allergic to {name}fish. Please feed the {name}fish tank.", retrieval(), calls, "It is fed."]
    log_events(store, store.settings, talk(f"{name}-trace", *steps, feedback("positive"), user_id=f"{name}-user"))
    correct(store, f"{name}-trace", f"The {name}fish are fed.")


def marks(name):
    return f"{name}fish", f"{name}-trace", f"{name}-user"


@pytest.fixture
def overtake(settings, monkeypatch):
    """Maps a table to the user whom another worker forgets just before the next insert into it."""
    waiting, insert = {}, Store.insert

    def after_forgetting(store, table, rows, **options):
        if (rows := list(rows)) and store is not other and (name := waiting.pop(table, None)):
            forget(other, settings, "user", f"{name}-user", delete_datasets=True)
        insert(store, table, rows, **options)

    other = Store(settings)
    monkeypatch.setattr(Store, "insert", after_forgetting)
    return waiting


def test_one_forget_is_enough_at_seeded_points_of_a_run(store, settings, overtake):
    seeded = random.Random(0).sample(WRITTEN_BY_STAGES, len(WRITTEN_BY_STAGES) if os.environ.get("ALL_POINTS") else 2)
    points = dict(zip(["entry_vectors", "dataset_builds", *seeded], FISH, strict=False))
    for name in [*points.values(), "staying", "remaining", "lasting"]:
        log_user(store, name)
    overtake.update(points)

    run_all(store)

    assert not overtake
    Service(settings).search("allergic", user_id="staying-user", mode="keyword")
    for table, name in points.items():
        assert (holding(store, *marks(name)), files_holding(settings, *marks(name))) == (set(), set()), table
    assert holding(store, *marks("staying")) >= {"knowledge_entries", "entry_vectors", "run_tasks", "dataset_parts"}
    assert files_holding(settings, *marks("staying")) == {"datasets", "dataset-shards", "indexes"}
    assert store.column("SELECT successes FROM procedures") == [3]


def test_intake_that_is_overtaken_takes_its_rows_back(store, settings, overtake, tmp_path):
    log_user(store, "bream")
    log_user(store, "carp")
    overtake.update(events="bream", rejected_rows="carp")
    log_events(store, settings, [{"trace_id": "bream-trace", "event_type": "user_input", "content": "More breamfish"}])
    (bad := tmp_path / "bad.jsonl").write_text('{"trace_id": "carp-trace", "event_type": "nonsense"}\n')
    ingest_file(store, settings, bad)
    assert not overtake
    assert holding(store, *marks("bream"), *marks("carp")) == set()


def test_a_fence_waits_for_an_insert_that_the_server_has_let_through(store, monkeypatch):
    statement = fence.fenced_insert
    monkeypatch.setattr(
        fence, "fenced_insert", lambda *args: (s := statement(*args)) and f"{s} AND NOT sleepEachRow(1)"
    )
    row = {"stage": "slow", "unit_id": "u"}
    writer = threading.Thread(target=fence.fenced, args=(store, lambda: store.insert("ledger", [row])))
    writer.start()
    while writer.is_alive() and not store.value(
        "SELECT count() FROM system.processes WHERE read_rows > 0 AND query_kind = 'Insert'"
    ):
        pass
    fence.raise_fence(store)
    assert store.column("SELECT unit_id FROM ledger") == ["u"]
    writer.join()
