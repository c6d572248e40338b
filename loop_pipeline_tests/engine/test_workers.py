import multiprocessing
import os

import pytest

from benchmarks.harness import history
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine import ledger, workers
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Scope
from loop_pipeline.errors import Outage
from loop_pipeline.knowledge import stages as knowledge
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline_tests.support import worker_stages
from loop_pipeline_tests.support.snapshots import snapshot


@pytest.fixture
def store(settings):
    return open_store(Settings(stage_workers=2))


def run(store, *traces):
    store.insert("events", [{"trace_id": trace, "event_type": "user_input"} for trace in traces])
    return run_stage(store, *worker_stages.stages(store, store.settings), Scope(shared=True)).counts


def finished(store):
    return store.column("SELECT unit_id FROM ledger FINAL WHERE error = '' ORDER BY unit_id")


def test_other_processes_do_a_backlog_of_several_batches_and_this_one_a_small_one(store):
    here = f"pid {os.getpid()}"
    assert run(store, "a", "b", "c")[here] == 3

    counts = run(store, *"defgh", "bad")

    assert (counts["notes_units"], counts["set_aside"], counts[here]) == (5, 1, 0)
    assert finished(store) == list("abcdefgh")


def test_a_child_process_ends_without_waiting_for_its_workers_to_be_idle_for_long(store):
    store.insert("events", [{"trace_id": trace, "event_type": "user_input"} for trace in "abcdef"])
    child = multiprocessing.get_context("spawn").Process(target=worker_stages.run, args=[store.settings])
    child.start()
    child.join(120)
    code = child.exitcode
    child.kill()

    assert (code, finished(store)) == (0, list("abcdef"))


def test_a_worker_that_an_erasure_overtakes_writes_nothing(store):
    run(store, *"abcde", "overtaken")

    assert finished(store) == list("abcde")


def test_real_stages_give_the_tables_of_one_process(store, monkeypatch):
    history.log_blocks(store, range(5))
    stages = [stage for each in stages_by_asset(store).values() for stage in each if stage.rebuild]
    logged = set(store.column(used := "SELECT name FROM system.tables WHERE database = 'loop' AND total_rows > 0"))

    def tables():
        assert all(run_stage(store, stage).counts[f"{stage.name}_units"] == 130 for stage in stages)
        return snapshot(store)

    alone = tables()
    for table in set(store.column(used)) - logged:
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    monkeypatch.setattr(workers, "FEWEST_UNITS", 10)

    assert tables() == alone
    assert all(alone[view] for view in ("runs", "knowledge", "trajectories", "retrieval_metrics"))


def test_a_model_that_only_this_process_has_keeps_the_work_here(store):
    assert workers.count(store, knowledge.stages(store, store.settings)[0]) == 2
    assert workers.count(store, knowledge.stages(store, store.settings, embedder=object())[0]) == 1


def test_a_killed_worker_fails_the_run_and_sets_nothing_aside(store):
    with pytest.raises(Outage, match="LOOP_STAGE_WORKERS"):
        run(store, *"abcde", "fatal")

    assert "fatal" not in finished(store)
    assert not ledger.unfinished(store, *worker_stages.stages(store, store.settings)).set_aside
