import json
import os
import shutil
import time
from collections import Counter

import pytest

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.ingest import inbox as inbox_stage
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.settings import Settings

QUIET, ABANDONED = 10, 1000  # seconds since the last write
ONE, TWO = (json.dumps({"trace_id": "t", "event_type": "user_input", "content": text}) for text in ("one", "two"))
CSV = "trace_id,event_type,content\nt,user_input,one\nt,user_input,two\n"


def drop(settings, name, text, age):
    path = settings.inbox / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


def run(store, settings, **options):
    return sum((run_stage(store, stage).counts for stage in inbox_stage.stages(store, settings, **options)), Counter())


def contents(store):
    return store.column("SELECT content FROM events ORDER BY content")


def test_files_are_read_once_they_are_whole_and_each_only_once(store, settings):
    assert not run(store, settings)  # there is no inbox yet
    drop(settings, "day/done.jsonl", ONE + "\n", QUIET)
    drop(settings, "fresh.json", f"[{TWO}]", 0)
    for name in (".hidden.jsonl", ".git/a.jsonl", "a.jsonl.tmp", "a.jsonl.part"):
        drop(settings, name, TWO + "\n", QUIET)
    patient = Settings(inbox_quiet_seconds=QUIET - 1)
    assert run(store, patient)["files"] == 1
    assert (contents(store), run(store, patient)) == (["one"], {})


def test_a_run_can_wait_for_a_file_that_was_just_copied(store, settings):
    drop(settings, "fresh.json", f"[{ONE}]", 0)
    assert run(store, Settings(inbox_quiet_seconds=0.5), wait=True)["new"] == 1


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", f"{ONE}\n{TWO}\n"), ("a.json", f"[\n{ONE},\n{TWO}]"), ("a.csv", CSV)]
)
def test_a_half_written_record_waits_for_the_file_to_grow(store, settings, name, text):
    drop(settings, name, text[: text.index("two") + 1], QUIET)
    assert (run(store, settings)["rejected"], contents(store)) == (0, ["one"])
    drop(settings, name, text, QUIET)
    assert (run(store, settings)["rejected"], contents(store)) == (0, ["one", "two"])


def test_indented_json_that_stops_at_a_line_ending_is_waited_for(store, settings):
    text = json.dumps([json.loads(ONE), json.loads(TWO)], indent=2)
    drop(settings, "a.json", text[: text.rindex("}")].rstrip(" "), QUIET)
    assert (run(store, settings)["rejected"], contents(store)) == (0, ["one"])


def test_a_record_that_is_never_finished_is_rejected_until_it_is(store, settings):
    drop(settings, "a.jsonl", ONE[:-4], QUIET)
    assert run(store, settings)["rejected"] == 0
    assert run(store, Settings(inbox_quiet_seconds=0.1))["rejected"] == 1  # the same file, now past all patience
    drop(settings, "a.jsonl", ONE, QUIET)
    run(store, settings)
    assert (contents(store), store.query("SELECT * FROM rejected_input")) == (["one"], [])


def test_a_csv_with_no_final_line_ending_gets_its_last_row_in_the_end(store, settings):
    drop(settings, "a.csv", CSV.strip(), ABANDONED)
    assert run(store, settings)["new"] == 2


def test_a_correction_that_came_before_its_trace_is_applied_when_that_comes(store, settings):
    edit = {"step_index": 0, "field": "action", "edited_text": "find()"}
    drop(settings, "a.jsonl", json.dumps({"trace_id": "t", "annotator": "a1", "edits": [edit]}), ABANDONED)
    assert run(store, settings)["rejected"] == 1
    log_events(store, settings, [json.loads(ONE)])  # not yet the step that it corrects
    assert run(store, settings)["corrections_applied"] == 0
    assert store.value("SELECT groupArray(reason) FROM rejected_input")[0].startswith("Trace 't' has come, but")
    log_events(store, settings, [{"trace_id": "t", "event_type": "tool_call", "tool_name": "fnd", "content": "{}"}])
    assert run(store, settings)["corrections_applied"] == 1
    assert store.column("SELECT annotator FROM correction_log") == ["a1"]
    assert (store.query("SELECT * FROM rejected_input"), run(store, settings)) == ([], {})


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.jsonl", "", '{"trace_id": "t", "event_type": "user_input", "content": "%s"}\n'),
        ("a.csv", "trace_id,event_type,content\n", 't,user_input,"%s"\n'),
    ],
)
@pytest.mark.parametrize("rotation", ["rename", "copy and truncate"])
def test_a_log_that_never_pauses_is_followed_through_rotation(store, settings, name, header, row, rotation):
    settings, log = Settings(inbox_quiet_seconds=1000), settings.inbox / name
    append(log, header + row % "yes" + (row % "yes")[:9])
    assert run(store, settings)["accepted"] == 1
    append(log, (row % "yes")[9:] + row % "no")
    assert run(store, settings)["accepted"] == 2
    append(log, row % "yes")
    rotated = log.with_name(f"{name}.1")
    log.rename(rotated) if rotation == "rename" else shutil.copy(log, rotated)
    log.write_text(header + row % "later")
    counts = run(store, settings)
    assert (counts["accepted"], counts["rejected"]) == (2, 0)  # no line was read twice
    [trace] = load_runs(store, ["t"])
    assert [turn.question.content for turn in trace.turns] == ["yes", "yes", "no", "yes", "later"]
    assert ingest_file(store, settings, rotated).new == 0  # the ids are those of one reading of it all


def test_two_logs_that_start_alike_are_counted_apart(store, settings):
    for name, text in [("a", ONE), ("b", ONE), ("a", TWO), ("a", TWO), ("b", ONE), ("b", ONE), ("b", TWO), ("a", TWO)]:
        append(settings.inbox / f"{name}.jsonl", text + "\n")
        run(store, settings)
    assert contents(store) == ["one"] * 3 + ["two"] * 3


def test_a_followed_file_keeps_its_rejections_until_their_lines_are_mended(store, settings):
    log, bad = settings.inbox / "a.jsonl", TWO.replace("user_input", "user_inptu")
    for text in (ONE, bad, ONE):
        append(log, text + "\n")
        run(store, settings)
    assert store.column("SELECT line FROM rejected_input") == [2]
    log.write_text(f"{ONE}\n{TWO}\n{ONE}\n")
    run(store, settings)
    assert (contents(store), store.query("SELECT * FROM rejected_input")) == (["one", "one", "two"], [])


def test_a_crash_before_the_offset_is_stored_doubles_nothing(store, settings):
    for _ in range(3):
        append(settings.inbox / "a.jsonl", ONE + "\n")
        run(store, settings)
        store.execute("DELETE FROM inbox_reads WHERE start > 0")
    assert contents(store) == ["one"] * 3


def test_two_homes_on_one_store_each_load_their_own_file_of_one_name(store, settings, tmp_path):
    other = Settings(home=tmp_path / "other")
    drop(settings, "a.jsonl", ONE + "\n", QUIET)
    drop(other, "a.jsonl", TWO + "\n", QUIET)
    assert [run(store, home)["files"] for home in (settings, other, settings, other)] == [1, 1, 0, 0]
    assert contents(store) == ["one", "two"]
