import json

import pytest

from loop_pipeline.annotation.imports import ImportReport, recognise

TRACE = {
    "id": "t7",
    "task_description": "Weather in Oslo?",
    "steps": [{"thought": "Look it up.", "action": "find(city='Olso')", "observation": "not found"}, "give up"],
    "final_answer": "No idea.",
}


def correction(text, annotator="a1"):
    return {"trace_id": "t7", "annotator": annotator, "edits": [{"step_index": None, "edited_text": text}]}


def test_other_kinds_of_record_are_not_claimed():
    assert recognise({"event_type": "user_input", "content": "steps"}) is None
    assert recognise({"task_description": "Hi", "messages": [{"role": "user", "content": "Hi"}]}) is None
    assert recognise({"steps": 3, "messages": [{"role": "user", "content": "Hi"}]}) is None


def test_a_correction_loads_before_any_run_has_seen_its_trace(bench):
    bench.load(TRACE)
    bench.weather()
    assert bench.correct("t7", (0, "action", "find(city='Oslo')")) == ImportReport(1, 0, [])
    assert bench.correct("w", (None, "final_answer", "Cold.")) == ImportReport(1, 0, [])


def test_the_newest_correction_wins_and_an_old_file_loaded_again_changes_nothing(bench):
    bench.load(TRACE)
    file = [correction("A"), correction("B"), correction("other", annotator="a2"), correction("A")]
    assert bench.load(*file) == ImportReport(4, 0, [])
    assert bench.edited_texts() == {"a1": ["A"], "a2": ["other"]}
    bench.load(correction("C"))
    assert bench.edited_texts() == {"a1": ["C"], "a2": ["other"]}
    assert (bench.load(TRACE), bench.load(*file)) == (ImportReport(1, 1, []), ImportReport(4, 4, []))
    assert not bench.run()


def test_a_changed_trajectory_replaces_the_old_one_and_leaves_its_corrections_alone(bench):
    bench.load(TRACE)
    bench.load(correction("Cold."))
    bench.load(TRACE | {"final_answer": "Ask later."})
    assert bench.trajectory("t7")["final_answer"] == "Ask later."
    assert bench.read("trajectory_dpo.jsonl")[0]["rejected"]["final_answer"] == "No idea."
    bench.load(TRACE | {"final_answer": "Ask later.", "reward": 0})
    assert "reward_0" in bench.trajectory("t7")["signals"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"step_index": 2}, "no step 2"),
        ({"step_index": -1}, "no step -1"),
        ({"step_index": True}, "step_index"),
        ({"field": "acton"}, "'acton'"),
        ({"field": "observation"}, "observation"),
        ({"step_index": 1, "field": "thought"}, "'thought'"),
        ({"step_index": None}, "final answer"),
        ({"edited_text": None}, "edited_text"),
        ({"original_text": "something else"}, "original_text"),
    ],
)
def test_an_edit_that_does_not_fit_is_reported_and_the_other_lines_load(bench, change, named):
    bench.load(TRACE)
    edit = {"step_index": 0, "field": "action", "edited_text": "x"} | change
    result = bench.load(correction("Cold."), {"trace_id": "t7", "annotator": "a2", "edits": [edit]})
    [(line, reason)] = result.rejected
    assert (result.accepted, line) == (1, 2)
    assert named in reason


def test_a_correction_of_an_unknown_trace_is_reported_and_loads_once_the_trace_is_there(bench):
    assert "Unknown trace 't7'" in bench.load(correction("Cold.")).rejected[0][1]
    bench.load(TRACE)
    assert bench.load(correction("Cold.")).accepted == 1


def test_step_numbers_load_as_pandas_and_spreadsheets_write_them(bench):
    bench.load(TRACE)
    bench.correct("t7", ("1", "action", "second"), (0.0, "action", "first"))
    assert bench.edited_texts() == {"a1": ["first", "second"]}


def test_bad_trajectories_are_reported_by_line(bench):
    result = bench.load(TRACE | {"id": 7}, TRACE | {"steps": [1]}, {"steps": [], "task_description": "x"})
    assert [(line, reason.split(":")[0]) for line, reason in result.rejected] == [(2, "steps"), (3, "id")]
    assert bench.trajectory("7")["steps"] == TRACE["steps"]


def test_the_scheme_names_the_keys_of_a_file_and_what_may_be_edited(bench):
    bench.scheme(steps_key="moves", step_text_key="text", final_answer_key="reply", require_reason_on_edit=True)
    bench.load({"id": "t", "task_description": "Go", "moves": ["left", {"text": "right"}], "reply": "Done"})
    assert bench.trajectory("t")["final_answer"] == "Done"
    assert "requires a reason" in bench.correct("t", (0, "text", "up")).rejected[0][1]
    assert "edit_final_answer" in bench.correct("t", (None, "reply", "Lost")).rejected[0][1]
    edits = [{"step_index": index, "field": "text", "edited_text": "up", "reason": "wall"} for index in (0, 1)]
    bench.load({"trace_id": "t", "annotator": "a1", "edits": edits})
    bench.run()
    assert bench.read("trajectory_sft.jsonl")[0]["completion"]["steps"] == ["up", {"text": "up"}]


def test_potatos_saved_state_loads_with_our_own_distances_and_its_faults_reported(bench):
    bench.load(TRACE, TRACE | {"id": "t8"}, TRACE | {"id": "t9"})
    untouched = {"step_index": 0, "field": "thought", "original_text": "Look it up.", "edited_text": "Look it up."}
    answer = {"original_text": "No idea.", "edited_text": "No idea.🌧", "edited": True, "edit_distance_chars": 2}
    saved = json.dumps({"steps": [untouched | {"edited": False}], "final_answer": answer})
    label, other = {"schema": "fix", "name": "label"}, [{"schema": "rating", "name": "good"}, "true"]
    labels = {"t7": [other, [label, saved]], "gone": [[label, saved]], "t8": [[label, saved[:-9]]], "t9": [other]}
    result = bench.load({"user_id": "a1", "instance_id_to_label_to_value": labels})
    assert result.accepted == 1
    assert [("'t8'" in reason, "'gone'" in reason) for _, reason in result.rejected] == [(True, False), (False, True)]
    bench.run()
    [record] = bench.read("trajectory_corrections.json")["records"]
    assert (record["annotator"], record["n_edits"], record["total_edit_distance"]) == ("a1", 1, 1)


def test_an_exported_corrections_file_loads_into_an_empty_store_and_is_a_duplicate_in_its_own(bench):
    bench.load(TRACE | {"task_description": "Mail the weather to kim@example.com"})
    bench.correct("t7", (1, "action", "ask again"), (None, "final_answer", "Sent to kim@example.com."))
    bench.run()
    exported = bench.read("trajectory_corrections.json")
    assert bench.load(exported) == ImportReport(1, 1, [])
    for table in ("imported_trajectories", "correction_log", "dataset_parts", "ledger"):
        bench.store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    assert bench.load(exported) == ImportReport(1, 0, [])
    bench.run()
    assert bench.read("trajectory_corrections.json")["records"][0]["corrected_trace"] == {
        "task": "Mail the weather to [EMAIL_1]",
        "steps": [TRACE["steps"][0], "ask again"],
        "final_answer": "Sent to [EMAIL_1].",
    }


def test_corrected_answers_follow_the_newest_correction(bench):
    bench.weather()
    bench.correct("w", (None, "final_answer", "Cold."))
    [row] = bench.store.query("SELECT * FROM corrected_answers")
    assert (row["question"], row["original_answer"]) == ("Weather in Oslo?", "I cannot tell.")
    assert (row["corrected_answer"], row["used_tools"], row["turn_id"]) == ("Cold.", True, "1")
    sql = "SELECT event_id FROM events WHERE event_type IN ('user_input', 'llm_response') ORDER BY event_type DESC"
    assert row["source_event_ids"] == bench.store.column(sql)
    bench.correct("w")
    assert bench.store.query("SELECT * FROM corrected_answers") == []


def test_a_forgotten_trace_does_not_come_back_from_files(bench):
    bench.store.execute("INSERT INTO forgotten (kind, id_hash) SELECT 'unit', sipHash64('t7')")
    assert bench.load(TRACE) == bench.load(correction("Cold.")) == ImportReport(1, 1, [])
    assert bench.store.value("SELECT count() FROM imported_trajectories") == 0
