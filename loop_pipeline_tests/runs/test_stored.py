"""The `runs` stage, its view, and the loader."""

import gzip
import json
import re

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.runs import run as reading
from loop_pipeline.runs.stored import load_runs, run_stages


def build(store):
    [stage] = run_stages(store, store.settings)
    return run_stage(store, stage).counts


def test_a_stored_run_is_not_read_again_until_its_trace_changes(bench, store, monkeypatch):
    bench.weather()
    bench.log("w", ("user_input", "That is wrong."))
    unbuilt = load_runs(store, ["w", "missing"])
    assert build(store)["runs"] == 1
    with monkeypatch.context() as patch:
        patch.delattr(reading.Run, "of")
        assert load_runs(store, ["w"]) == unbuilt
    bench.log("w", ("llm_response", "Cold."), ("feedback", "positive"))
    assert [run.outcome.label for run in (*unbuilt, *load_runs(store, ["w"]))] == ["failure", "success"]


def test_the_view_has_a_row_for_each_trace_and_each_imported_trajectory(bench, store):
    usage = {"usage": {"input_tokens": 812, "output_tokens": 37}, "cost": 0.01, "model": "m", "reward": 0.05}
    bench.weather()
    bench.log("w", ("llm_response", "Sorry.", {"metadata": usage}), ("feedback", "negative", {"user_id": "rater"}))
    bench.log("", ("document", "A manual"))
    steps = [{"action": "pay(amount=3)", "observation": '{"success": false}'}]
    bench.load({"id": "file", "task_description": "Pay", "steps": steps, "reward": 1, "user_id": "ann"})
    build(store)
    columns = "trace_id, user_id, model, outcome, outcome_source, steps, errors, input_tokens, output_tokens, cost"
    assert store.column(f"SELECT ({columns}) FROM runs ORDER BY trace_id") == [
        ("file", "ann", "", "success", "reward", 1, 1, None, None, None),
        ("w", "", "m", "failure", "reward", 3, 1, 812, 37, 0.01),
    ]


def test_a_run_carries_edits_and_marks_and_its_corrected_call_has_no_stale_result(bench, store):
    bench.weather()
    edit, mark = {"step_index": 0, "edited_text": 'find(city="Oslo")'}, {"step_index": None, "verdict": "wrong"}
    bench.load({"trace_id": "w", "annotator": "a1", "edits": [edit], "labels": [mark]})
    [run] = load_runs(store, ["w"])
    assert [(len(step.edits), len(step.marks), step.failed) for step in run.steps] == [(1, 0, True), (0, 1, False)]
    call = run.corrected.steps[0].call
    assert (call.arguments, call.answered, call.failed) == ({"city": "Oslo"}, False, False)
    store.execute("TRUNCATE TABLE events")
    assert load_runs(store, ["w"]) == []
    assert load_runs(store, ["w"], snapshots=True)[0].trajectory == run.trajectory


def test_real_coding_runs_have_a_call_for_each_command_and_one_turn_of_the_user(store, public_data, tmp_path):
    with gzip.open(public_data / "mini-swe-agent" / "runs.jsonl.gz", "rt") as file:
        lines = list(file)[::4]
    (tmp_path / "runs.jsonl").write_text("".join(lines))
    ingest_file(store, store.settings, tmp_path / "runs.jsonl")
    logged = {record["id"]: record["messages"] for record in map(json.loads, lines)}
    runs = load_runs(store, logged)
    assert len(runs) == len(logged)
    for run in runs:
        outputs = [message["content"] for message in logged[run.unit_id][2:] if message["role"] == "user"]
        assert [call.result.content for call in run.calls] == [output for output in outputs if output]
        assert len(run.steps) == sum(message["role"] == "assistant" for message in logged[run.unit_id])
        for call in run.calls:
            if code := re.match(r"<returncode>(-?\d+)<", call.result.content):
                assert call.failed == (code[1] != "0")
