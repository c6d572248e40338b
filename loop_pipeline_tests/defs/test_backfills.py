from datetime import date

import dagster as dg
import pytest

from benchmarks.corpora import run_assets
from loop_pipeline.defs.dagster_runs import BACKFILL, range_tags
from loop_pipeline.defs.launch import backfill
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine import ledger
from loop_pipeline.engine.health import health
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Days, Scope
from loop_pipeline.errors import InvalidInput, LoopError
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.embedded.engine import free_port

MAY_1, MAY_2, MAY_3 = date(2024, 5, 1), date(2024, 5, 2), date(2024, 5, 3)


def known(store):
    sql = "SELECT arrayJoin(source_trace_ids) FROM knowledge JOIN embeddings USING knowledge_id"
    return sorted(store.column(sql))


FORCE = {"resources": {"loop": {"config": {"force": True}}}}


def redone(result):
    return sum(each.metadata["trajectories_units"].value for each in result.asset_observations_for_node("trajectories"))


def test_a_range_is_one_run_that_covers_and_counts_each_of_its_days(store, talk, instance):
    for day, service in [(1, "auth"), (2, "billing"), (2, "cache"), (4, "export"), (5, "search")]:
        talk(service, f"2024-05-0{day}")
    (outcome,) = backfill(store.settings, MAY_2, date(2024, 5, 4))

    assert known(store) == ["billing", "cache", "export"]
    assert [run.run_id for run in instance.get_runs()] == [outcome.run_id]
    assert ledger.checkpoints(store) == {}
    for asset in ("knowledge", "embeddings", "trajectories"):
        last, *others = (
            each.asset_materialization for each in instance.fetch_materializations(dg.AssetKey(asset), 9).records
        )
        counts = {each.partition: each.metadata["dagster/partition_row_count"].value for each in (last, *others)}
        assert counts == {"2024-05-02": 2, "2024-05-03": 0, "2024-05-04": 1}
        assert [len(each.metadata) for each in others] == [1, 1]
        assert last.metadata["dagster/row_count"].value == 3
    assert "final_answer" in [column.name for column in last.metadata["dagster/column_schema"].schema.columns]


def test_a_long_range_leaves_out_its_empty_months_and_goes_on_after_a_stop(store, talk, instance):
    def force():
        return backfill(store.settings, date(2023, 1, 1), date(2024, 12, 31), force=True)

    for service, day in [("auth", "2023-06-01"), ("billing", MAY_1), ("cache", MAY_2), ("export", "2025-01-01")]:
        talk(service, day)
    first, second = force()
    assert [first.days, second.days] == [Days(date(2023, 6, 1), date(2023, 6, 1)), Days(MAY_1, MAY_2)]
    assert known(store) == ["auth", "billing", "cache"]

    instance.report_run_failed(instance.get_run_by_id(second.run_id))  # as if it had died after its last batch
    assert [each.assets["trajectories"].get("trajectories_units", 0) for each in (second, *force())] == [2, 0, 0]


def test_a_run_without_a_day_says_so(execute):
    failures = execute("process_events", only="trajectories").get_step_failure_events()

    assert "names no day" in failures[0].step_failure_data.user_failure_data.description


def test_force_redoes_finished_work_once_for_each_backfill_and_goes_on_after_a_stop(talk, execute, instance):
    def run(tags=(), **options):
        return execute(
            "process_events", only="trajectories", tags=range_tags(Days(MAY_1, MAY_2)) | dict(tags), **options
        )

    talk("auth", MAY_1)
    talk("billing", MAY_2)
    assert redone(run()) == 2
    assert [redone(run({BACKFILL: "shared"}, run_config=FORCE)) for _ in ("a worker", "a late one")] == [2, 0]

    anew = run(run_config=FORCE)
    instance.report_run_failed(anew.dagster_run)  # as if it had died after its last batch
    assert [redone(anew), redone(run(run_config=FORCE))] == [2, 0]


def test_redoing_a_day_whose_events_have_expired_keeps_its_knowledge(store, talk):
    talk("auth", MAY_1)
    talk("billing", MAY_1)
    run_assets(store)
    store.execute("ALTER TABLE events DELETE WHERE trace_id = 'auth' OR event_type = 'user_input'")

    stages = stages_by_asset(store)
    for scope in (Scope(backfill_started_at=store.now(), force=True), Scope(since=ledger.EPOCH)):
        for stage in stages["knowledge"] + stages["embeddings"]:
            run_stage(store, stage, scope)
    assert known(store) == ["auth", "billing"]


def test_a_new_extractor_shows_as_stale_work_and_its_outage_names_the_cure(store, talk, instance, monkeypatch):
    talk("auth", MAY_1)
    run_assets(store)
    monkeypatch.setenv("LOOP_OLLAMA_MODEL", "smollm2")
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")

    with pytest.raises(LoopError, match="ollama serve"):
        backfill(Settings(), MAY_1, MAY_1)
    left = health(store, stages_by_asset(Store(Settings()))["knowledge"])
    assert (left.stale, left.pending, left.set_aside) == (1, 0, 0)


def test_a_failure_keeps_quoted_data_out_of_the_run(talk, execute, instance, monkeypatch):
    def refused(store, table, rows, real=Store.insert):
        real(store, table, rows) if table == "leases" else store.value("SELECT toUInt8({id:String})", id=trace)

    talk(trace := "billing", MAY_1)
    monkeypatch.setattr(Store, "insert", refused)
    logged = repr(instance.all_logs(execute("process_events", only="trajectories", partition_key=str(MAY_1)).run_id))

    assert "Cannot parse string" in logged
    assert "billing" not in logged


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        (MAY_3, MAY_1, "is after"),
        (date(2020, 1, 1), MAY_1, "LOOP_PARTITIONS_START"),
        (MAY_1, date(2999, 1, 1), "future"),
    ],
)
def test_a_range_outside_the_partitions_is_refused(settings, first, last, message):
    with pytest.raises(InvalidInput, match=message):
        backfill(Settings(), first, last)


def test_each_day_of_a_range_gets_its_own_rates(store, execute):
    for day, verdicts in {MAY_1: ["positive", "negative"], MAY_3: ["positive"]}.items():
        for number, verdict in enumerate(verdicts):
            turn = {"trace_id": f"{day}-{number}", "turn_id": "1", "timestamp": f"{day}T12:00:00Z"}
            search, feedback = (
                {"event_type": "retrieval", "content": "port?"},
                {"event_type": "feedback", "content": verdict},
            )
            store.insert("events", [turn | search, turn | feedback])
    result = execute("process_events", only="retrieval_metrics", tags=range_tags(Days(MAY_1, MAY_3)))

    rates = {
        each.partition: each.metadata.get("accept_rate")
        for each in result.asset_materializations_for_node("retrieval_metrics")
    }
    assert {day: rate and rate.value for day, rate in rates.items()} == {
        "2024-05-01": 0.5,
        "2024-05-02": None,
        "2024-05-03": 1,
    }
