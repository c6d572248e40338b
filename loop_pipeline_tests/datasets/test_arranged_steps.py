"""Corrections that insert, delete and move steps."""

from loop_pipeline.runs.stored import load_runs
from loop_pipeline_tests.datasets.test_sources import ASKED, call, ends, told

CHECK = {"action": 'check({"id": 7})', "observation": "may cancel"}
ASK = {"action": "Are you sure?", "observation": "Yes"}
# For each: the order of find, cancel and a failed notify; the completions; and the pair's chosen and rejected message.
CASES = {
    "inserted": ([0, CHECK, 1, 2], ["check", "cancel", "Done."], ["check", "cancel"]),
    "inserted with no result": ([0, {"action": CHECK["action"]}, 1, 2], ["check"], ["check", "cancel"]),
    "a question": ([0, ASK, 1], ["Are you sure?", "cancel", "Done."], ["Are you sure?", "cancel"]),
    "deleted": ([0, 1], ["Done."], ["Done.", "notify"]),
    "moved": ([1, 0, 2], ["cancel", "find", "Done."], ["cancel", "find"]),
    "broken": ([{"action": 'check({"id": 7'}, 0, 1, 2], [], []),
}


def log(bench, name):
    bench.log(
        name,
        ("user_input", f"{ASKED[1]}: {name}"),
        *call("find"),
        *call("cancel"),
        *call("notify", "Error"),
        ends("Done.", 1),
    )


def test_rows_follow_the_corrected_run_from_its_first_difference_and_potatos_record_loads_again(bench):
    for name, (steps, *_) in CASES.items():
        log(bench, name)
        assert bench.load({"trace_id": name, "annotator": "a1", "edits": [], "steps": steps}).accepted == 1
    bench.run()
    rows, pairs = bench.examples("trl/sft"), bench.examples("trl/dpo")
    for name, (_, completions, pair) in CASES.items():
        assert told(row["completion"][0] for row in rows if row["trace_id"] == name) == completions, name
        assert [text for p in pairs if p["trace_id"] == name for text in told(p["chosen"] + p["rejected"])] == pair, (
            name
        )
    last = [row for row in rows if row["trace_id"] == "inserted"][-1]
    assert told(last["prompt"])[1:] == ["find", "ok", "check", "may cancel", "cancel", "ok", "notify", "Error"]

    [run] = load_runs(bench.store, ["a question"])
    assert [step.faulted for step in run.steps] == [False, True, True, False]
    assert [step.call and step.call.tool for step in run.corrected.steps] == ["find", None, "cancel", None]

    exported = bench.read("trajectory_corrections.json")
    assert all(record["n_edits"] == len(record["edits"]) > 0 for record in exported["records"])
    for table in ("events", "correction_log"):
        bench.store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    assert not bench.load(exported).rejected
    bench.run()
    again = bench.read("trajectory_corrections.json")["records"]
    assert [record["corrected_trace"] for record in again] == [
        record["corrected_trace"] for record in exported["records"]
    ]


def test_a_bad_order_is_rejected_and_a_call_typed_over_the_answer_is_no_corrected_answer(bench):
    log(bench, "t")
    bad = [[0, 0], [3], [{"action": " "}], [True]]
    rejected = bench.load(
        *({"trace_id": "t", "annotator": "a1", "edits": [], "steps": steps} for steps in bad)
    ).rejected
    expected = ["step 0 twice", "no step 3", "is empty", "a step's number"]
    assert all(text in reason for text, (_, reason) in zip(expected, rejected, strict=True)), rejected
    bench.correct("t", (None, "final_answer", 'refund({"id": 7})'))
    assert bench.store.value("SELECT count() FROM corrected_answers") == 0
