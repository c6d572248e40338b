import socket
import subprocess
import time
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pytest

from loop_pipeline.defs import automation, dagster_runs, express
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine import ledger
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Days, Scope
from loop_pipeline_tests.support.snapshots import last_writes

SENSOR = {"dagster/sensor_name": "events_sensor", dagster_runs.MODE: "live"}


def days(request):
    return [request.tags[f"dagster/asset_partition_range_{end}"] for end in ("start", "end")]


def scheduled(schedule, instance):
    """Left open, the context's own instance would unset the current one whenever it is collected."""
    with dg.build_schedule_context(instance, datetime.now(UTC)) as context:
        (request,) = schedule.evaluate_tick(context).run_requests
    return request


def assets(request):
    return {key.to_user_string() for key in request.asset_selection}


@pytest.fixture
def add_run(defs, instance):
    def add(status):
        job, failed = defs.resolve_job_def("process_events"), status == dg.DagsterRunStatus.FAILURE
        run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED if failed else status, tags=SENSOR)
        if failed:
            instance.report_run_failed(run)
        return run

    return add


def test_idle_sensors_say_why_they_skip(tick):
    assert [tick(name) for name in ("inbox_sensor", "events_sensor", "corrections_sensor")] == [
        "No new or grown files at rest in inbox/.",
        "No new events to process.",
        "No new corrections.",
    ]


def test_a_direct_insert_requests_only_its_assets_and_day(store, tick, execute):
    store.execute(
        "INSERT INTO events (event_type, content, timestamp) VALUES ('document', 'Backups run nightly.', '2024-05-01')"
    )
    request = tick("events_sensor")

    assert {"knowledge", "embeddings"} <= assets(request)
    assert "trajectories" not in assets(request)
    assert days(request) == ["2024-05-01", "2024-05-01"]
    assert execute("process_events", request).success
    assert store.value("SELECT count() FROM embeddings") == 1
    assert tick("events_sensor") == "No new events to process."


def test_a_year_of_history_and_today_take_two_runs(store, talk, tick):
    for month in range(1, 13):
        talk(f"month{month}", f"2023-{month:02}-15")
    talk("today")
    requested = []
    while not isinstance(request := tick("events_sensor"), str):
        requested.append(days(request))
        scope = Scope(Days(*map(date.fromisoformat, days(request))))
        for stages in stages_by_asset(store).values():  # Dagster would take a minute to note so many partitions
            for stage in stages:
                run_stage(store, stage, scope)

    assert sorted(requested) == [["2023-01-15", "2023-12-15"], [str(datetime.now(UTC).date())] * 2]
    assert store.value("SELECT count() FROM embeddings") == 13


def test_rows_inserted_beyond_the_partitions_go_with_the_first_and_the_last(store, tick, execute):
    store.execute("""
        INSERT INTO events (event_type, content, timestamp)
        VALUES ('document', 'Backups run nightly.', '2019-01-01'), ('document', 'Keys expire yearly.', '2100-01-01')
    """)
    request = tick("events_sensor")
    execute("process_events", request, only="knowledge")
    assert store.value("SELECT count() FROM knowledge") == 1

    ends = {str(store.settings.partitions_start), str(datetime.now(UTC).date())}
    execute("process_events", only="knowledge", partition_key=(ends - set(days(request))).pop(), tags=SENSOR)
    assert store.value("SELECT count() FROM knowledge") == 2


def test_a_steady_stream_waits_for_the_run_in_progress(talk, tick, add_run):
    talk("billing")
    add_run(dg.DagsterRunStatus.STARTED)

    assert "still going" in tick("events_sensor")


def test_failures_are_tried_again_after_a_growing_wait(talk, tick, add_run, monkeypatch):
    talk("billing")
    monkeypatch.setenv("LOOP_RETRY_BACKOFF_SECONDS", "1000")
    waits = []
    for _ in range(3):
        add_run(dg.DagsterRunStatus.FAILURE)
        waits.append(round(int(tick("events_sensor").split()[-2]), -3))
    assert waits == [1000, 2000, 4000]

    monkeypatch.setenv("LOOP_RETRY_BACKOFF_SECONDS", "0")
    assert "knowledge" in assets(tick("events_sensor"))


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_run_left_started_by_a_dead_process_blocks_nothing(talk, tick, add_run, instance, monkeypatch, where):
    talk("billing")
    monkeypatch.setenv("LOOP_RETRY_BACKOFF_SECONDS", "0")
    with subprocess.Popen(["sleep", "60"]) as worker:
        host = socket.gethostname() if where == "here" else "another-host"
        run = add_run(dg.DagsterRunStatus.STARTED)
        instance.add_run_tags(
            run.run_id, {dagster_runs.HEARTBEAT: f"{run.run_id} {host} {worker.pid} {time.time() - 1}"}
        )
        assert "still going" in tick("events_sensor")
        worker.kill()
    if where == "elsewhere":
        monkeypatch.setattr(dagster_runs, "SILENCE_SECONDS", 0)

    assert "knowledge" in assets(tick("events_sensor"))
    assert instance.get_run_by_id(run.run_id).is_failure


def test_a_dataset_is_materialized_once_a_correction_has_made_one(store, talk, correct, tick, execute, instance):
    def materialized():
        return {name for name in ("sft", "dpo", "kto") if latest(name)}

    def latest(kind):
        return instance.get_latest_materialization_event(dg.AssetKey(f"{kind}_dataset"))

    talk("billing")
    assert execute("build_datasets", only="sft_dataset").success
    assert materialized() == set()

    correct("billing")
    assert execute("build_datasets", tick("corrections_sensor")).success
    assert "9443" in (store.settings.home / "datasets/latest/trajectory_sft.jsonl").read_text()
    assert materialized() == {"sft", "dpo"}
    assert latest("dpo").asset_materialization.metadata["dagster/row_count"].value == 1
    assert tick("corrections_sensor") == "No new corrections."


def test_an_asset_that_a_dead_run_left_red_is_run_again(defs, instance, tick, execute, monkeypatch):
    monkeypatch.setenv("LOOP_RETRY_BACKOFF_SECONDS", "0")
    instance.report_run_failed(instance.create_run_for_job(defs.resolve_job_def("read_inbox")))

    assert execute("read_inbox", tick("inbox_sensor")).success
    assert tick("inbox_sensor") == "No new or grown files at rest in inbox/."


def test_a_run_that_is_slow_to_start_is_waited_for_and_never_failed(talk, tick, add_run, instance, monkeypatch):
    talk("billing")
    run = add_run(dg.DagsterRunStatus.NOT_STARTED)
    instance.report_dagster_event(dg.DagsterEvent("PIPELINE_STARTING", run.job_name), run.run_id)
    monkeypatch.setattr(dagster_runs, "SILENCE_SECONDS", 0)
    assert "still going" in tick("events_sensor")

    monkeypatch.setattr(automation, "PATIENCE_SECONDS", 0)
    assert "knowledge" in assets(tick("events_sensor"))
    assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.STARTING


def test_reconciliation_covers_all_rows_once_a_week_and_otherwise_the_last_day(
    store, execute, defs, instance, monkeypatch
):
    def found_after(trace, days_ago):
        store.execute(late, trace=trace, days=days_ago)
        request = scheduled(defs.resolve_schedule_def("reconciliation_schedule"), instance)
        assert execute("reconcile", request, only="trajectories").success
        return sorted(store.column("SELECT trace_id FROM trajectories"))

    late = """
        INSERT INTO events (trace_id, event_type, content, timestamp, stored_at)
        SELECT {trace:String}, arrayJoin(['user_input', 'llm_response']), 'Hi', '2024-05-01', today() - {days:UInt8}
        SETTINGS insert_allow_materialized_columns = 1
    """
    ledger.write_checkpoint(store, "trajectories", store.now() + timedelta(hours=1))
    assert found_after("a", days_ago=3) == ["a"]
    store.execute(late, trace="b", days=3)
    assert found_after("c", days_ago=0) == ["a", "c"]
    monkeypatch.setattr(automation, "SWEEP_SECONDS", 0)
    assert found_after("d", days_ago=3) == ["a", "b", "c", "d"]


def test_the_express_lane_takes_a_few_new_events_and_leaves_a_load_to_the_sensor(store, talk, tick, monkeypatch):
    stages = [stage for asset in express.ASSETS for stage in stages_by_asset(store)[asset]]
    since = store.now() - timedelta(seconds=1)
    talk("billing")
    express.take_up(store, stages, since)
    monkeypatch.setattr(express, "MOST_ROWS", 4)
    talk("search")
    express.take_up(store, stages, since)

    assert store.column("SELECT source_trace_ids FROM knowledge JOIN embeddings USING knowledge_id") == [["billing"]]
    assert {"knowledge", "trajectories"} <= assets(tick("events_sensor"))


def test_each_schedule_does_its_own_work_and_the_checks_only_look(defs, store, instance, execute):
    def run(name):
        schedule = defs.resolve_schedule_def(name)
        result = execute(schedule.job_name, scheduled(schedule, instance))
        assert result.success
        return result

    def searched(days_ago, accepted):
        common = {"created_at": store.now() - timedelta(days_ago), "rag_config_version": "v1.0.0", "hits": 3}
        ids = ({"metric_id": f"{days_ago}-{n}", "trace_id": f"{days_ago}-{n}"} for n in range(100))
        store.insert("metric_rows", [{**common, **id_, "accepted": n < accepted} for n, id_ in enumerate(ids)])

    searched(3, accepted=90)
    searched(0, accepted=10)
    before = last_writes(store)
    verdicts = {each.check_name: each.passed for each in run("health_schedule").get_asset_check_evaluations()}
    assert verdicts["quality_is_steady"] is False
    assert last_writes(store) == before

    run("alerts_schedule")
    assert store.column("SELECT kind FROM alerts") == ["accept_rate"]

    (report,) = run("daily_report_schedule").asset_materializations_for_node("daily_report")
    assert sorted(row.data["accept_rate"] for row in report.metadata["report"].records) == ["0.100", "0.900"]

    (config,) = run("tuning_schedule").asset_materializations_for_node("rag_config")
    assert config.metadata["active"].value == store.value("SELECT version FROM rag_config WHERE is_active")
    assert store.value("SELECT count() FROM rag_config") > 1
