"""The product as a user meets it: the commands, on real logs."""

import json
import subprocess
import sys
from collections import Counter
from zipfile import ZipFile

from benchmarks.corpora import run_assets
from loop_pipeline import Loop
from loop_pipeline_tests.conftest import ROOT
from loop_pipeline_tests.support.snapshots import last_writes


def modules_loaded_by(*args):
    command = [sys.executable, "-X", "importtime", "-m", "loop_pipeline.cli", *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_real_logs_become_searchable_knowledge_and_a_second_pass_changes_nothing(store, cli, public_data):
    logs = public_data / "tau-bench" / "gpt-4o-airline.json"
    cli("ingest", logs)
    cli("run")

    counts = Counter(user_input=1490, llm_response=1380, tool_call=1164, tool_result=1164, system=200)
    assert Counter(store.column("SELECT event_type FROM events")) == counts
    rows = json.loads(cli("status", "--json").stdout)["rows"]
    assert rows["trajectories"] == 200
    assert rows["embeddings"] == rows["knowledge"] > 20
    hits = json.loads(cli("search", "can I change a basic economy flight?", "--json").stdout)["hits"]
    assert "basic economy" in hits[0]["text"].lower()
    assert not any(hit["source_event_ids"] for hit in hits)  # they are other users'

    before = last_writes(store)
    cli("ingest", logs)
    assert not modules_loaded_by("run") & {"torch", "onnxruntime", "sentence_transformers"}
    assert last_writes(store) == before


def test_a_turn_across_midnight_whose_answer_and_feedback_come_in_later_batches(store):
    loop, turn = Loop(), {"trace_id": "t", "turn_id": "1", "user_id": "u"}

    def after(**event):
        loop.log([turn | event])
        run_assets(store)
        return [hit.text for hit in loop.search("Which port does staging use?", user_id="u").hits]

    assert (
        after(event_type="user_input", content="Which port does staging use?", timestamp="2024-05-01T23:59:59Z") == []
    )
    (text,) = after(
        event_type="llm_response", content="Staging listens on port 5432.", timestamp="2024-05-02T00:00:01Z"
    )
    assert "5432" in text
    assert store.column("SELECT final_answer FROM trajectories") == ["Staging listens on port 5432."]
    assert after(event_type="feedback", content="negative") == []


def test_of_two_versions_in_one_millisecond_the_later_is_current(store):
    store.execute("""
        INSERT INTO events (event_type, content, metadata, timestamp, ingested_at)
        SELECT 'document', concat('The cache listens on port ', toString(6379 + number), '.'),
            '{"document_key": "cache"}', '2024-05-01 12:00:00.001', now64(3)
        FROM numbers(2)
    """)
    run_assets(store)

    assert store.column("SELECT text FROM knowledge") == ["The cache listens on port 6380."]


def test_the_wheel_holds_every_file_of_the_package_and_is_what_gets_imported(wheel, installed_python):
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "loop_pipeline"]
    with ZipFile(wheel[0]) as archive:
        packed = {name for name in archive.namelist() if name.startswith("loop_pipeline/")}
    imported = subprocess.check_output(
        [installed_python, "-c", "import loop_pipeline as p; print(p.__file__)"], text=True
    )

    assert packed == set(subprocess.check_output(listed, cwd=ROOT, text=True).splitlines())
    assert imported.startswith(str(installed_python.parents[1]))


def test_the_installed_demo_runs_the_whole_loop_in_a_home_of_its_own(store, installed_python, monkeypatch):
    command = installed_python.with_name("loop")
    demo = json.loads(subprocess.check_output([command, "demo", "--json"]))
    monkeypatch.setenv("LOOP_HOME", demo["home"])
    subprocess.run([command, "stop"], check=True)

    port, upload = demo["comparisons"]
    assert "5432" in port["before"]
    assert "6432" in port["after"]
    assert "2GB" in upload["after"]
    assert demo["task"]["before"] is None
    assert demo["task"]["after"].index("snapshot") < demo["task"]["after"].index("resize_database")
    assert (demo["config_before"]["version"], demo["config_after"]["version"]) == ("v1.0.0", "v1.0.1")
    assert {"trajectory_corrections.json", "trajectory_sft.jsonl", "trajectory_dpo.jsonl"} < set(demo["dataset_files"])
    assert not any("oncall@" in entry["text"] or "こんにちは" in entry["text"] for entry in demo["knowledge"])
    assert store.value("SELECT count() FROM events") == 0


def test_the_help_loads_neither_torch_nor_dagster():
    loaded = modules_loaded_by("--help")

    assert "typer" in loaded
    assert not loaded & {"torch", "dagster", "onnxruntime"}


def test_commands_print_japanese_whatever_the_locale(settings, cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")

    assert "あ" in cli("sql", "SELECT char(227, 129, 130) AS letter").stdout
