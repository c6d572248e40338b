"""The rules of incremental work, on a stage that only notes what it was given."""

import socket
import subprocess
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from loop_pipeline.engine import leases, ledger
from loop_pipeline.engine.runner import catch_up, run_stage
from loop_pipeline.engine.stage import Days, Report, Scope, Stage
from loop_pipeline.errors import Outage
from loop_pipeline.runs.stored import EVENTS, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline_tests.support.snapshots import last_writes

MAY_1, MAY_2 = date(2024, 5, 1), date(2024, 5, 2)


class Notebook:
    def __init__(self):
        self.seen, self.faults = [], {}
        self.stage = Stage("notes", EVENTS, self.work, batch_size=2)

    def work(self, batch):
        for unit_id in batch.unit_ids & self.faults.keys():
            raise self.faults[unit_id]
        self.seen += batch.unit_ids
        return Report()

    def run(self, store, scope=None, **changes):
        self.seen = []
        run_stage(store, replace(self.stage, **changes), scope or Scope())
        return sorted(self.seen)


@pytest.fixture
def notes():
    return Notebook()


def log(store, *traces, at="2024-05-01T12:00:00Z", **fields):
    store.insert("events", [{"trace_id": t, "event_type": "user_input", "timestamp": at, **fields} for t in traces])


def backfill(store, first=MAY_1, last=MAY_1, **options):
    return Scope(Days(first, last), backfill_started_at=store.now(), **options)


def test_a_unit_is_done_once_and_again_when_it_gains_events(store, notes):
    log(store, "a", "b", "c")
    assert notes.run(store) == ["a", "b", "c"]
    assert notes.run(store) == []

    log(store, "b", at="2023-02-01T00:00:00Z")
    assert notes.run(store) == ["b"]


def test_an_idle_run_writes_nothing(store, notes):
    log(store, "a")
    notes.run(store)
    before = last_writes(store)

    notes.run(store)
    assert last_writes(store) == before


def test_thousands_of_events_with_one_timestamp_are_all_seen_in_order(store, notes, monkeypatch):
    monkeypatch.setattr(ledger, "RANGE_ROWS", 1234)
    store.execute("""
        INSERT INTO events (trace_id, event_type, content, timestamp)
        SELECT toString(number % 1000), 'user_input', toString(number), '2024-05-01 12:00:00' FROM numbers(5000)
    """)

    assert notes.run(store, batch_size=300) == sorted(map(str, range(1000)))
    assert [event.content for event in load_runs(store, ["7"])[0].events] == ["7", "1007", "2007", "3007", "4007"]


def test_an_event_sent_twice_with_different_timestamps_counts_once_as_first_sent(store, notes):
    log(store, "a", event_id="e1", at="2024-05-02T00:00:00Z")
    notes.run(store)
    log(store, "a", event_id="e1", at="2024-04-01T00:00:00Z")

    assert notes.run(store) == []
    for _ in ("before the merge", "after it"):
        assert [event.timestamp.date() for event in load_runs(store, ["a"])[0].events] == [MAY_2]
        store.execute("OPTIMIZE TABLE events FINAL")


def test_a_slow_insert_that_shows_after_a_later_one_is_found(store, notes):
    slow = """
        INSERT INTO events (trace_id, event_type)
        SELECT 'slow', 'user_input' FROM numbers(4) WHERE NOT sleepEachRow(0.75)
        SETTINGS max_block_size = 1
    """
    writer = threading.Thread(target=store.execute, args=[slow])
    writer.start()
    time.sleep(1)
    log(store, "quick")
    first = notes.run(store)
    writer.join()

    assert first + notes.run(store) == ["quick", "slow"]
    arrivals = store.column("SELECT trace_id FROM events GROUP BY trace_id ORDER BY min(ingested_at)")
    assert arrivals == ["slow", "quick"]


def test_reconciliation_finds_rows_behind_the_checkpoint(store, notes):
    log(store, "a")
    ledger.write_checkpoint(store, "notes", store.now() + timedelta(hours=1))

    assert notes.run(store) == []
    assert notes.run(store, Scope(since=ledger.EPOCH)) == ["a"]


def test_reconciliation_of_recent_rows_finds_all_that_is_pending_among_many_that_are_not(store, notes, monkeypatch):
    monkeypatch.setattr(ledger, "FEW_LOOKUPS", 1)
    log(store, "old", "old and grown", "old and sent again", event_id="first")
    notes.run(store)
    time.sleep(1.1)
    since = store.now().replace(microsecond=0)
    log(store, "done", "grown")
    notes.run(store)
    log(store, "grown", "old and grown", "missed")
    log(store, "old and sent again", event_id="first")

    assert notes.run(store, Scope(since=since)) == ["grown", "missed", "old and grown"]
    assert notes.run(store, Scope(since=since)) == []


def test_the_checkpoint_waits_for_days_that_the_run_did_not_cover(settings, notes):
    store = open_store(Settings(checkpoint_overlap_seconds=0))
    log(store, "second", at="2024-05-02T12:00:00Z")
    time.sleep(1.1)
    log(store, "a", "b", "c")
    time.sleep(1.1)

    assert notes.run(store, Scope(Days(MAY_1, MAY_1))) == ["a", "b", "c"]
    assert list(catch_up(store, [notes.stage])["notes"].days) == [MAY_2]
    assert notes.run(store) == ["second"]
    assert ledger.read_checkpoint(store, "notes") > store.value("SELECT max(stored_at) FROM events")


def test_a_backfill_covers_its_days_and_leaves_the_checkpoint(store, notes):
    log(store, "before", at="2024-04-30T23:59:59.999Z")
    log(store, "first", at="2024-05-01T00:00:00Z")
    log(store, "last", "midnight", at="2024-05-02T23:59:59.999Z")
    log(store, "after", "midnight", at="2024-05-03T00:00:00Z")

    assert notes.run(store, backfill(store, MAY_1, MAY_2)) == ["first", "last", "midnight"]
    assert ledger.read_checkpoint(store, "notes") == datetime(1970, 1, 1, tzinfo=UTC)
    assert notes.run(store) == ["after", "before"]


def test_a_new_recipe_is_stale_work_for_a_backfill_only(store, notes):
    log(store, "a")
    notes.run(store)

    assert notes.run(store, recipe="2") == []
    assert ledger.unfinished(store, replace(notes.stage, recipe="2")).stale == 1
    assert notes.run(store, backfill(store)) == []
    assert notes.run(store, backfill(store), recipe="2") == ["a"]


def test_a_forced_backfill_redoes_finished_work_and_resumes(store, notes):
    log(store, "a", "b", "c", "d")
    notes.run(store)
    forced = backfill(store, force=True)
    notes.faults["c"] = Outage("down")
    with pytest.raises(Outage):
        notes.run(store, forced)

    notes.faults.clear()
    assert notes.run(store, forced) == ["c", "d"]


def test_a_failing_unit_is_set_aside_with_its_reason_until_retried(store, notes):
    log(store, "a", "b", "c")
    notes.faults["b"] = ValueError("no good")

    assert notes.run(store) == ["a", "c"]
    assert ledger.unfinished(store, notes.stage).reasons == {"b": "ValueError: no good"}
    notes.faults.clear()
    assert notes.run(store) == []
    assert notes.run(store, Scope(retry=True)) == ["b"]
    assert ledger.unfinished(store, notes.stage).set_aside == 0


def test_an_outage_fails_the_run_and_sets_nothing_aside(store, notes):
    log(store, "a", "b", "c")
    notes.faults["c"] = Outage("down")
    with pytest.raises(Outage):
        notes.run(store)

    assert ledger.unfinished(store, notes.stage).set_aside == 0
    notes.faults.clear()
    assert notes.run(store) == ["c"]


def test_an_event_that_arrives_during_the_work_makes_the_unit_pending_again(store, notes):
    log(store, "a")
    notes.run(store, work=lambda batch: log(store, "a") or Report())

    assert notes.run(store) == ["a"]


def test_workers_share_a_backfill_do_no_unit_twice_and_end_only_when_all_is_done(store, notes, monkeypatch):
    def worker():
        mine = []
        run_stage(store, replace(notes.stage, batch_size=5, work=lambda batch: work(batch, mine)), scope)
        return mine, store.value("SELECT count() FROM ledger FINAL")

    def work(batch, mine):
        if not mine:
            all_at_work.wait(60)
        mine += batch.unit_ids
        return Report()

    monkeypatch.setattr(ledger, "RANGE_ROWS", 25)
    traces = [f"t{n:02}" for n in range(40)]
    log(store, *traces)
    scope, all_at_work = backfill(store, shared=True), threading.Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        shares, finished = zip(*pool.map(lambda _: worker(), range(3)), strict=True)

    assert all(shares)
    assert sorted(unit for share in shares for unit in share) == traces
    assert finished == (40, 40, 40)


def test_a_worker_steps_back_from_others_once_and_not_at_each_of_their_batches(store, notes):
    def as_the_other_finishes(batch):
        run_stage(store, replace(notes.stage, source=f"{EVENTS} WHERE unit_id != 'mine'", work=lambda _: Report()))
        return notes.work(batch)

    theirs = list("abcdefgh")
    log(store, *theirs, "mine")
    store.insert("leases", [{"stage": "notes", "worker": "far 1", "units": [zlib.crc32(u.encode()) for u in theirs]}])

    assert notes.run(store, Scope(shared=True), work=as_the_other_finishes) == ["mine"]
    tried = store.column("SELECT units FROM leases WHERE worker != 'far 1' AND notEmpty(units) ORDER BY renewed_at")
    assert tried == [[zlib.crc32(b"a"), zlib.crc32(b"b")], [zlib.crc32(b"mine")]]


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_what_a_dead_worker_held_is_taken_over(store, notes, monkeypatch, where):
    def then_die(batch):
        holder.kill()
        if where == "elsewhere":
            monkeypatch.setattr(leases, "LAPSE_SECONDS", 0)
        return notes.work(batch)

    log(store, "a", "b")
    with subprocess.Popen(["sleep", "60"]) as holder:
        worker = f"{socket.gethostname() if where == 'here' else 'another-host'} {holder.pid}"
        store.insert("leases", [{"stage": "notes", "worker": worker, "units": [zlib.crc32(b"a")]}])
        notes.run(store, Scope(shared=True), work=then_die)

    assert notes.seen == ["b", "a"]


def test_the_ledger_drops_only_old_rows_whose_input_is_gone(store, notes, monkeypatch):
    monkeypatch.setattr(ledger, "RANGE_ROWS", 2)
    log(store, "b-kept")
    units = [ledger.Unit(name, 1) for name in ("a-gone", "b-kept", "c-gone", "d-gone")]
    ledger.record(store, notes.stage, units, store.now() - timedelta(days=31))
    ledger.record(store, notes.stage, [ledger.Unit("e-recent", 1)], store.now())
    ledger.record(store, replace(notes.stage, name="other"), units[:1], store.now() - timedelta(days=31))

    assert ledger.prune(store, notes.stage) == 3
    assert store.column("SELECT unit_id FROM ledger ORDER BY stage, unit_id") == ["b-kept", "e-recent", "a-gone"]
