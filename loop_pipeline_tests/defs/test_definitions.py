import re
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loop_pipeline.definitions import ChatResource, DatasetsResource, EmbedderResource, StoreResource, build_definitions
from loop_pipeline.defs.launch import run_pending
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.days import ranges
from loop_pipeline.engine.stage import Days
from loop_pipeline.errors import Outage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline_tests.support.workload import fill_inbox


def test_an_asset_depends_on_each_asset_whose_rows_make_its_work(defs, store, settings, instance, monkeypatch):
    """The lineage is held to the SQL: to who writes, in a real run, the tables that each asset's stages watch."""

    def tables_in(sql):
        named = set(re.findall(r"\b(?:FROM|JOIN) (?:\w+\.)?(\w+)", sql)) & views.keys()
        return named.union(*(tables_in(views[name]) for name in named))

    def insert(self, table, rows, real=Store.insert, **options):
        writers[table].add(self.log_comment.partition("step=")[2])
        real(self, table, rows, **options)

    listed = store.query("SELECT name, as_select FROM system.tables WHERE database = currentDatabase()")
    views, writers = {row["name"]: row["as_select"] for row in listed}, defaultdict(set)
    monkeypatch.setattr(Store, "insert", insert)
    monkeypatch.setenv("LOOP_INBOX_QUIET_SECONDS", "0")
    fill_inbox(settings, datetime.now(UTC) - timedelta(days=3), datetime.now(UTC))
    run_pending(Settings(), checks=False)
    writers["correction_log"] = {"correction_log"}  # the inbox is but one way into it

    graph, stages = defs.resolve_asset_graph(), stages_by_asset(store)
    reads = {
        asset: {writer for stage in each for table in tables_in(stage.source) - {"ledger"} for writer in writers[table]}
        for asset, each in stages.items()
    }
    reads["task_kinds"].remove("judged_outcomes")  # which runs these stages itself, after its verdicts
    parents = {key.path[-1]: {up.path[-1] for up in graph.get(key).parent_keys} for key in graph.get_all_asset_keys()}
    assert {(up, asset) for asset in reads for up in reads[asset] & parents.keys() - {asset} - parents[asset]} == set()
    assert reads["knowledge"] >= {"events", "correction_log"}
    assert "knowledge" in reads["embeddings"]
    # It also looks up the entries that a search found, which makes no work.
    assert dg.AssetKey("knowledge") in graph.get(dg.AssetKey("retrieval_metrics")).parent_keys


def test_all_is_described_and_switched_on(defs):
    dg.Definitions.validate_loadable(defs)

    assert all(spec.description and spec.code_version for spec in defs.resolve_all_asset_specs())
    shown = defs.resolve_assets_def("embeddings").get_asset_spec().metadata
    assert shown["calls"] == "loop_pipeline.search.stages.embedding_stages"
    assert "knowledge_entries" in shown["stages"].records[0].data["watches"]
    assert {automation.default_status.name for automation in [*defs.sensors, *defs.schedules]} == {"RUNNING"}


def test_a_project_with_its_own_events_keeps_its_jobs_and_builds_on_ours(talk, store, instance):
    months = dg.MonthlyPartitionsDefinition("2024-01-01")

    @dg.asset(partitions_def=months)
    def events(): ...

    @dg.asset(deps=[["loop", "trajectories"]])
    def their_count():
        return dg.MaterializeResult(metadata={"n": store.value("SELECT count() FROM trajectories")})

    everything, monthly = dg.define_asset_job("everything"), dg.define_asset_job("monthly")
    theirs = dg.Definitions(
        assets=[events, their_count],
        jobs=[everything],
        sensors=[dg.SensorDefinition("theirs", job=everything, evaluation_fn=lambda: None)],
        schedules=[
            dg.ScheduleDefinition(job=everything, cron_schedule="@daily"),
            dg.build_schedule_from_partitioned_job(monthly),
        ],
        resources={"store": "theirs"},
        executor=dg.multiprocess_executor,
    )
    merged = build_definitions(key_prefix="loop", beside=theirs)
    dg.Definitions.validate_loadable(merged)
    for job in ("everything", "monthly"):
        assert merged.resolve_job_def(job).asset_layer.executable_asset_keys == {events.key, their_count.key}

    talk("billing", "2024-05-01")
    context = dg.build_sensor_context(instance=instance, definitions=merged)
    (request,) = merged.resolve_sensor_def("events_sensor").evaluate_tick(context).run_requests
    result = merged.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance,
        partition_key="2024-05-01",
        asset_selection=[dg.AssetKey(["loop", "trajectories"]), their_count.key],
    )
    assert dg.AssetKey(["loop", "trajectories"]) in request.asset_selection
    assert result.asset_materializations_for_node("their_count")[0].metadata["n"].value == 1


class Letters:
    model, fingerprint = "letters", "1"

    def embed_passages(self, texts):
        counts = np.array([[text.count(letter) + 1 for letter in "aeiou"] for text in texts], np.float32)
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)

    embed_queries = embed_passages

    def split(self, text):
        return [text]


class Unplugged:
    name = "their-llm"

    def send(self, prompt, temperature):
        raise Outage("their model was asked")


def test_swapped_resources_reach_the_stages(server_url, store, talk, correct, instance, tmp_path, monkeypatch):
    class TheirEmbedder(EmbedderResource):
        def load(self):
            return Letters()

    class TheirChat(ChatResource):
        def load(self):
            return Unplugged()

    def run(defs, *assets):
        job = defs.resolve_job_def("run_loop")
        job = job.get_subset(asset_selection=set(map(dg.AssetKey, assets)), asset_check_selection=set())
        return job.execute_in_process(instance=instance, partition_key="2024-05-01", raise_on_error=False)

    def code_version(defs, asset):
        return defs.resolve_assets_def(asset).get_asset_spec().code_version

    talk("billing", "2024-05-01")
    talk("search", "2024-05-01")
    correct("billing")
    monkeypatch.setenv("THEIR_URL", server_url)
    monkeypatch.setenv("LOOP_CLICKHOUSE_URL", f"http://127.0.0.1:{free_port()}")
    swapped = {"store": StoreResource(url=dg.EnvVar("THEIR_URL")), "embedder": TheirEmbedder()}
    defs = build_definitions(**swapped, datasets=DatasetsResource(url=str(tmp_path / "theirs")))
    context = dg.build_sensor_context(instance=instance, definitions=defs)

    assert defs.resolve_sensor_def("events_sensor").evaluate_tick(context).run_requests
    assert run(defs, "knowledge", "embeddings", "sft_dataset").success
    assert set(store.column("SELECT length(embedding) FROM embeddings")) == {5}
    assert "9443" in (tmp_path / "theirs/latest/trajectory_sft.jsonl").read_text()
    assert "letters" in code_version(defs, "embeddings")

    with_llm = build_definitions(**swapped, chat=TheirChat())
    (failure,) = run(with_llm, "knowledge").get_step_failure_events()
    assert "their model was asked" in failure.step_failure_data.user_failure_data.description
    assert code_version(with_llm, "knowledge") != code_version(defs, "knowledge")


def test_a_tick_with_work_imports_no_model(talk, instance):
    talk("billing")
    script = """
import sys, dagster as dg
from loop_pipeline.definitions import defs
for sensor in defs.sensors[:3]:
    context = dg.build_sensor_context(instance=dg.DagsterInstance.from_config(sys.argv[1]), definitions=defs)
    print(len(sensor.evaluate_tick(context).run_requests or []), end=" ")
print(*{"torch", "onnxruntime", "sentence_transformers", "transformers"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script, instance.root_directory], text=True)
    assert output.split() == ["0", "1", "0"]


@given(st.sets(st.dates(date(2023, 1, 1), date(2026, 1, 1))))
def test_a_few_ranges_cover_each_day_once(days):
    spans = ranges(days)

    assert len(spans) <= 4
    assert all(sum(day in span for span in spans) == 1 for day in days)
    assert all({span.first, span.last} <= days for span in spans)


def test_a_year_is_one_range_and_a_distant_day_another():
    year = [date(2023, 1, 1) + timedelta(n) for n in range(365)]
    assert ranges([*year, date(2025, 6, 1)]) == [
        Days(year[0], year[-1]),
        Days(date(2025, 6, 1), date(2025, 6, 1)),
    ]
