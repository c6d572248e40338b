from datetime import timedelta
from types import SimpleNamespace

import dagster as dg
import pytest

from benchmarks.corpora import run_assets
from loop_pipeline.definitions import build_definitions
from loop_pipeline.defs import catalog, dagster_runs, incremental
from loop_pipeline.defs.metadata import OutputTable
from loop_pipeline.engine.days import today
from loop_pipeline.engine.stage import Days
from loop_pipeline.forget import forget

DAYS = [str(today() - timedelta(days=back)) for back in (2, 1, 0)]
KNOWLEDGE = dg.AssetKey("knowledge")


@pytest.fixture(autouse=True)
def _three_days(monkeypatch):
    monkeypatch.setenv("LOOP_PARTITIONS_START", DAYS[0])
    monkeypatch.setattr(catalog, "SECONDS_PER_TICK", 3600)


def note(instance, cursor=None):
    defs = build_definitions()
    context = dg.build_sensor_context(instance, cursor, definitions=defs)
    return defs.resolve_sensor_def("catalog_sensor").evaluate_tick(context).cursor


def colours(defs, instance):
    statuses = instance.get_status_by_partition(KNOWLEDGE, DAYS, defs.resolve_assets_def(KNOWLEDGE).partitions_def)
    return [statuses[day] and statuses[day].name for day in DAYS]


def latest(instance, key, day=None):
    wanted = dg.AssetRecordsFilter(key, asset_partitions=day and [day])
    return instance.fetch_materializations(wanted, 1).records[0].asset_materialization


def test_a_day_turns_green_when_nothing_is_pending_there_and_not_before(store, defs, instance, talk):
    talk("billing", DAYS[1])
    tags = dagster_runs.range_tags(Days(today() - timedelta(days=1), today()))
    job = defs.resolve_job_def("process_events")
    instance.report_run_failed(instance.create_run_for_job(job, tags=tags))
    assert colours(defs, instance) == [None, "FAILED", "FAILED"]

    cursor = note(instance)
    assert colours(defs, instance) == ["MATERIALIZED", "FAILED", "MATERIALIZED"]

    run_assets(store)  # a worker that this Dagster does not know
    note(instance, cursor)
    assert colours(defs, instance) == ["MATERIALIZED"] * 3
    assert latest(instance, KNOWLEDGE, DAYS[1]).metadata["dagster/partition_row_count"].value == 1
    assert latest(instance, dg.AssetKey("events")).metadata["dagster/row_count"].value == 2

    noted = instance.event_log_storage.get_maximum_record_id()
    note(instance)
    assert instance.event_log_storage.get_maximum_record_id() == noted


def test_counts_follow_an_erasure(store, instance, talk, monkeypatch):
    monkeypatch.setattr(incremental, "COUNTED_LIVE_ROWS", 1)
    for service in ("billing", "search"):
        talk(service, DAYS[0])
    run_assets(store)
    cursor = note(instance)
    assert latest(instance, KNOWLEDGE, DAYS[0]).metadata["dagster/partition_row_count"].value == 2

    forget(store, store.settings, "trace", "billing")
    run_assets(store)
    note(instance, cursor)
    assert latest(instance, KNOWLEDGE, DAYS[0]).metadata["dagster/partition_row_count"].value == 1
    assert latest(instance, KNOWLEDGE).metadata["dagster/row_count"].value == 1
    assert latest(instance, dg.AssetKey("events")).metadata["dagster/row_count"].value == 2


def test_a_cancelled_run_is_requested_again(store, defs, instance, talk):
    def run_keys():
        context = dg.build_sensor_context(instance, definitions=defs)
        requests = defs.resolve_sensor_def("catalog_sensor").evaluate_tick(context).run_requests
        return {request.job_name: request.run_key for request in requests}

    talk("billing")
    first = run_keys()
    instance.report_run_canceled(instance.create_run_for_job(defs.resolve_job_def("report_metrics")))
    assert [job for job, key in run_keys().items() if key != first[job]] == ["report_metrics"]


def test_stale_work_keeps_its_old_code_version(instance, talk, execute, monkeypatch):
    talk("billing", DAYS[2])
    execute("process_events", only="knowledge", partition_key=DAYS[2])
    made = latest(instance, KNOWLEDGE, DAYS[2])

    monkeypatch.setenv("LOOP_SHAREABLE_TOOLS", "lookup")
    note(instance)
    now = build_definitions().resolve_assets_def(KNOWLEDGE).get_asset_spec().code_version
    assert latest(instance, KNOWLEDGE, DAYS[2]).tags["dagster/code_version"] == made.tags["dagster/code_version"] != now


def test_on_a_large_store_live_runs_repeat_the_counts_and_a_reconciliation_renews_them(talk, execute, monkeypatch):
    def counted_after(mode):
        result = execute("reconcile", only="trajectories", partition_key=DAYS[2], tags={dagster_runs.MODE: mode})
        (made,) = result.asset_materializations_for_node("trajectories")
        return made.metadata["dagster/partition_row_count"].value, "counted_at" in made.metadata

    monkeypatch.setattr(incremental, "COUNTED_LIVE_ROWS", 1)
    talk("billing")
    assert counted_after("live") == (1, False)
    talk("search")
    assert [counted_after("live"), counted_after("recent")] == [(1, True), (2, False)]


def test_a_count_that_takes_longer_than_a_tick_leaves_time_to_note_its_days(defs, instance, monkeypatch):
    def slow_at_first(*args, real=OutputTable.by_day):
        clock.monotonic = lambda: 10_000
        return real(*args)

    monkeypatch.setattr(catalog, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(OutputTable, "by_day", slow_at_first)
    monkeypatch.setattr(catalog, "_table_to_note", lambda *_: ())
    note(instance)
    assert colours(defs, instance) == ["MATERIALIZED"] * 3
