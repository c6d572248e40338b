"""What the annotator is told of each edit is what the files then hold."""

import json

import pytest

from loop_pipeline.annotation.corrections import saved_by
from loop_pipeline.datasets.preview import preview_edits

SFT, BOTH = ["trl/sft", "openai/sft"], ["trl/sft", "openai/sft", "trl/dpo", "openai/dpo"]
STEPS = [
    {"plan": "Guess", "action": 'find({"part": "x3  b"})', "observation": "none"},
    {"type": "message", "thought": "Ask.", "action": "Which part?", "user_reply": "The lid"},
]
CALL, ANSWER = (0, "action", "find(part='lid')"), (None, "final_answer", "Found it.")
CASES = {
    "space in an argument": ([(0, "action", 'find({"part": "x 3  b"})')], [BOTH], "x 3"),
    "one space fewer in an argument": ([(0, "action", 'find({"part": "x3 b"})')], [BOTH], "x3 b"),
    "space between words": ([(None, "final_answer", "Not found.")], [BOTH], "Not found."),
    "space around arguments": ([(0, "action", 'find( {"part":"x3  b"} )')], ["no_change_in_format"], None),
    "layout": ([(1, "action", "Which\npart? ")], ["white_space_only"], None),
    "custom field": ([(0, "plan", "Look it up"), ANSWER], [BOTH, SFT], "plan: Look it up"),
    "answer after a changed call": ([CALL, ANSWER], [BOTH, "after_changed_call"], '"lid"'),
    "with the true result": ([CALL, (0, "observation", "shelf 4"), ANSWER], [BOTH, SFT, SFT], "shelf 4"),
    "result alone": ([(0, "observation", "shelf 4")], ["unused_context"], None),
    "thought of a reply": ([(1, "thought", "Be kind.")], ["behind_a_reply"], None),
    "wide brackets": ([(0, "action", 'find（{"part": "蓋"}）')], ["broken_call"], None),
    "broken call over a reply": ([(None, "final_answer", 'find({"part": "lid"}')], ["broken_call"], None),
}


def test_each_edit_reaches_the_files_that_its_preview_names(bench):
    bench.scheme(editable_fields=["plan", "thought", "action", "observation"], edit_final_answer=True)
    bench.load(*({"id": name, "task_description": name, "steps": STEPS, "final_answer": "Notfound."} for name in CASES))
    for name, (edits, _, _) in CASES.items():
        bench.correct(name, *edits)
    bench.run()
    lines = {row["trace_id"]: row["lines"] for row in bench.read("lineage.jsonl")}
    for (name, _), saved in saved_by(bench.store, set(CASES)).items():
        previews, (_, expected, text) = preview_edits(saved.correction, bench.settings), CASES[name]
        assert [preview.files or preview.reason for preview in previews] == expected, name
        assert all(bool(preview.why) != bool(preview.files) for preview in previews), name
        written = {file.rpartition("_")[0] for file in lines[name] if "/" in file}
        assert written == {file for preview in previews for file in preview.files}, name
        examples = [example for example in bench.examples("trl/sft") if example["trace_id"] == name]
        assert text in json.dumps(examples) if text else not examples, name


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"datasets_max_tokens": 9}, "too_long"), ({"datasets_sources": "outcomes"}, "source_is_off")],
)
def test_the_preview_knows_the_settings(bench, options, reason):
    bench.weather()
    bench.correct("w", ANSWER)
    bench.configure(**options)
    [preview] = preview_edits(saved_by(bench.store, {"w"})["w", "a1"].correction, bench.settings)
    assert (preview.files, preview.reason) == ([], reason)
