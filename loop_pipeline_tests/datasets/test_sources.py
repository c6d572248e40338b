"""Examples from outcomes, thumbs and step marks, and what decides which of them a version holds."""

import json
from collections import defaultdict

import pytest

from loop_pipeline.datasets.history import remove_versions_holding
from loop_pipeline.datasets.versions import versions_holding
from loop_pipeline.errors import InvalidInput
from loop_pipeline.forget import forget
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.settings import Settings

ASKED = ("user_input", "Cancel my order 7")


def call(tool, result="ok", **arguments):
    return [("tool_call", json.dumps(arguments), {"tool_name": tool}), ("tool_result", result)]


def ends(text, reward, **metadata):
    return ("llm_response", text, {"metadata": {"reward": reward, **metadata}})


def told(messages):
    """Each message as its text, or as the tools that it calls."""
    return [" ".join(c["function"]["name"] for c in m.get("tool_calls", [])) or m["content"] for m in messages]


def taught(bench, name="trl/sft"):
    return [told(example["prompt"] + example["completion"]) for example in bench.examples(name)]


def test_a_successful_run_is_taught_less_its_failed_calls_and_loops_which_stay_in_the_prompts(bench):
    bench.configure(datasets_sources="outcomes")
    steps = [*call("delete", "Error: no such tool"), *call("status", "busy") * 3, *call("status", "idle")]
    bench.log("good", ASKED, *steps, ends("Done.", 1))
    bench.log("gave up", ("user_input", "Refund it"), *call("refund", "Error: too late"), ends("Too late.", 1))
    bench.log("bad", ("user_input", "Ship it"), *call("ship"), ends("Shipped.", 0))
    bench.log("unknown", ("user_input", "Hello"), ("llm_response", "Hi"))
    bench.run()
    whole = [ASKED[1], "delete", "Error: no such tool", *["status", "busy"] * 3, "status", "idle", "Done."]
    gave_up = ["Refund it", "refund", "Error: too late", "Too late."]
    assert sorted(taught(bench)) == [whole[:4], whole[:10], whole, gave_up]
    assert {example["origin"] for example in bench.examples("trl/sft")} == {"outcomes"}
    assert bench.skipped() == {"failed_call": 2, "loop": 2}
    assert "| `loop` | 2 |" in (bench.datasets / "latest" / "README.md").read_text()


def test_what_a_user_or_an_annotator_turned_down_is_not_taught_even_in_a_success(bench):
    bench.configure(datasets_sources="corrections, Outcomes")
    first_try = [("user_input", "Port?"), ("llm_response", "80"), ("feedback", "negative")]
    bench.log("t", *first_try, ("user_input", "For TLS"), ("llm_response", "443"), ("feedback", "positive"))
    bench.run()
    assert taught(bench) == [["Port?", "80", "For TLS", "443"]]
    bench.correct("t", (None, "final_answer", "8443"))
    bench.run()
    assert taught(bench) == [["Port?", "80", "For TLS", "8443"]]


def test_runs_of_a_task_pair_where_they_part_and_the_pair_follows_their_outcomes(bench):
    bench.configure(datasets_sources="outcomes")
    found = call("find", "order 7", id=7)
    bench.log("good", ASKED, *call("seek", "Error: unknown"), *found, *call("cancel"), ends("Cancelled.", 1))
    bench.log("bad", ASKED, *found, *call("refund"), ends("Refunded.", 0))
    bench.log("other result", ASKED, *call("find", "shipped", id=7), *call("refund"), ends("Refunded.", 0))
    bench.log("other task", ("user_input", "Track order 7"), *call("refund"), ends("Refunded.", 0))
    bench.run()
    [pair] = bench.examples("trl/dpo")
    sides = [told(pair[side]) for side in ("prompt", "chosen", "rejected")]
    assert sides == [[ASKED[1], "find", "order 7"], ["cancel"], ["refund"]]
    assert (pair["trace_id"], pair["origin"]) == ("bad", "outcomes")

    bench.log("good", ("feedback", "negative", {"metadata": {"reward": 0}}))
    bench.run()
    assert bench.examples("trl/dpo") == bench.examples("trl/sft") == []


def test_runs_in_other_words_pair_only_on_request_by_their_task_id_and_where_a_third_run_shows_that_the_call_matters(
    bench,
):
    found = call("find", "order 7", id=7)
    bench.log("good", ASKED, *found, *call("check"), *call("cancel"), ends("Cancelled.", 1, task_id=7))
    for name, tool, task in (("bad", "delete", 7), ("hasty", "cancel", 7), ("other", "delete", 8)):
        thinking = call("think", "", about=name)
        bench.log(name, ("user_input", "Drop order 7"), *found, *thinking, *call(tool), ends("Ok.", 0, task_id=task))
    bench.configure(datasets_sources="outcomes")
    bench.run()
    assert bench.examples("trl/dpo") == []
    bench.configure(datasets_sources="task_pairs")
    bench.run()
    assert (bench.examples("trl/dpo"), bench.skipped()["not_shown_to_matter"]) == ([], 1)

    bench.log("also good", ("user_input", "Undo 7"), *found, *call("check"), ends("Undone.", 1, task_id=7))
    bench.log("curious", ("user_input", "Stop 7"), *found, *call("get_user"), ends("No.", 0, task_id=7))
    bench.run()
    [pair] = bench.examples("trl/dpo")
    sides = [told(pair[side]) for side in ("prompt", "chosen", "rejected")]
    assert (sides, pair["origin"]) == ([["Undo 7", "find", "order 7"], ["check"], ["delete"]], "task_pairs")


def test_forgetting_one_user_of_a_pair_removes_its_versions_and_spares_the_other_user(bench):
    bench.configure(datasets_sources="outcomes", datasets_layout="shards")
    bench.log("good", (*ASKED, {"user_id": "ann"}), ends("Cancelled, Ann.", 1))
    bench.log("bad", (*ASKED, {"user_id": "bob"}), ends("No.", 0))
    assert bench.run()["outcomes_dpo"] == 1
    erased = forget(bench.store, bench.settings, "user", "ann")
    assert remove_versions_holding(bench.store, bench.settings, erased.traces) == erased.dataset_versions != []
    assert (erased.traces, versions_holding(bench.settings, ["good", "bad"])) == (["good"], [])
    assert not any(b"Ann" in path.read_bytes() for path in bench.datasets.rglob("*") if path.is_file())
    assert bench.store.column("SELECT DISTINCT trace_id FROM logged_parts") == ["bad"]
    assert bench.read("manifest.json")["shards"] == []


def test_each_thumb_labels_the_message_that_it_followed_and_the_latest_counts(bench):
    bench.configure(datasets_sources="feedback")
    bench.log("a", ASKED, *call("cancel"), ("llm_response", "Mailed a@example.com"), ("feedback", "positive"))
    turns = [("user_input", "Port?"), ("llm_response", "80"), ("feedback", "positive"), ("feedback", "negative")]
    bench.log("b", *turns, ("user_input", "Sure?"), ("llm_response", "Yes"), ("user_input", "Thanks!"))
    bench.run()
    rows = sorted(zip(taught(bench, "trl/kto"), (row["label"] for row in bench.examples("trl/kto")), strict=True))
    assert rows == [([ASKED[1], "cancel", "ok", "Mailed [EMAIL_1]"], True), (["Port?", "80"], False)]


def test_marks_label_the_logged_steps_and_unmarked_ones_are_only_context(bench):
    bench.configure(datasets_sources="step_labels")
    bench.log("t", ASKED, *call("find"), *call("note"), *call("refund", to="a@example.com"), ("llm_response", "Done."))
    labels = [{"step_index": 0, "verdict": "right"}, {"step_index": 2, "verdict": "wrong"}]
    edits = [{"step_index": 2, "edited_text": "cancel({})"}]
    bench.load({"trace_id": "t", "annotator": "a1", "edits": edits, "labels": labels})
    bench.run()
    second = 'Observation: ok\nnote({})\nObservation: ok\nrefund({"to": "[EMAIL_1]"})'
    row = {"prompt": ASKED[1], "completions": ["find({})", second], "labels": [True, False]}
    assert bench.examples("trl/stepwise") == [row | {"trace_id": "t", "origin": "step_labels"}]
    assert bench.examples("trl/sft") == []


def test_filters_choose_runs_and_their_corrections_even_after_the_events_expire(bench):
    for number, (segment, tag, tool) in enumerate([("eu", "vip", "find"), ("eu", "new", "pay"), ("jp", "vip", "pay")]):
        about = {"segment": segment, "timestamp": f"2025-03-0{number + 1}T00:00:00Z", "metadata": {"tags": [tag]}}
        bench.log(str(number), ("user_input", f"Task {number}", about), *call(tool), ends("Done.", 1))
        bench.correct(str(number), (None, "final_answer", "Finished."))
    bench.run()
    bench.configure(datasets_sources="corrections,outcomes")
    bench.run()
    bench.store.execute("TRUNCATE TABLE events")
    bench.correct("2", (None, "final_answer", "All done."))
    for options, expected in [
        ({"segments": "jp,us"}, "2"),
        ({"tags": '["vip"]'}, "02"),
        ({"tools": "pay", "segments": "eu"}, "1"),
        ({"since": "2025-03-02", "until": "2025-03-03T09:00+09:00"}, "1"),
    ]:
        bench.configure(datasets_sources="corrections,outcomes", **{f"datasets_{k}": v for k, v in options.items()})
        bench.run()
        found = {(example["origin"], example["trace_id"]) for example in bench.examples("trl/sft")}
        assert found == {(origin, trace_id) for origin in ("correction", "outcomes") for trace_id in expected}


def test_near_duplicates_go_and_examples_that_differ_in_a_fact_stay(bench):
    bench.configure(datasets_sources="outcomes")
    story = (
        "I ordered a blue kettle from your shop last week and it arrived with a cracked lid, a dented handle and no "
        "manual, so I would like to know whether you can send me another one before my parents visit on Sunday"
    )
    runs = {
        "a": (story, "It ships in 2 days."),
        "b": (f"Hi, {story}", "It ships in 2 days."),
        "c": (story, "It ships in 3 days."),
        "d": ("東京の天気は？", "晴れです。"),
        "e": ("東京の天気は?", "晴れです"),
        "f": ("大阪の天気は？", "晴れです。"),
        "g": ("大阪の天気は？", "晴れです。"),
    }
    for trace_id, (question, answer) in runs.items():
        bench.log(trace_id, ("user_input", question), ends(answer, 1))
    bench.run()
    assert sorted(example["trace_id"] for example in bench.examples("trl/sft")) == ["a", "c", "d", "f"]
    assert bench.skipped() == {"near_duplicate": 2, "duplicate": 1}


@pytest.mark.parametrize(
    ("tokenizer", "word"), [(None, "so "), ("HuggingFaceTB/SmolLM2-135M-Instruct", "information ")]
)
def test_an_example_over_the_limit_is_counted_and_none_is_cut(bench, tokenizer, word):
    bench.configure(datasets_sources="outcomes", datasets_max_tokens=150, datasets_tokenizer=tokenizer)
    for words in (60, 160):
        bench.log(str(words), ("user_input", "Go on"), ends(word * words + "on", 1))
    bench.run()
    assert (taught(bench), bench.skipped()) == ([["Go on", word * 60 + "on"]], {"too_long": 1})


def test_logged_airline_runs_give_clean_examples_and_no_task_is_in_both_splits(bench, public_data, tmp_path):
    runs = json.loads((public_data / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    runs = {f"run{number}": run for number, run in enumerate(runs) if 5 <= run["task_id"] < 14}
    (tmp_path / "runs.json").write_text(json.dumps([run | {"id": name} for name, run in runs.items()]))
    ingest_file(bench.store, bench.settings, tmp_path / "runs.json")
    bench.configure(datasets_sources="outcomes", datasets_validation_share=0.5)
    bench.run()
    splits = defaultdict(set)
    for split in ("train", "validation"):
        for example in bench.read(f"trl/sft_{split}.jsonl"):
            run = runs[example["trace_id"]]
            assert run["reward"] == 1
            splits[run["task_id"]].add(split)
    assert sorted(set(map(tuple, splits.values()))) == [("train",), ("validation",)]


def test_a_request_that_opens_a_training_task_is_kept_out_of_validation(bench):
    bench.configure(datasets_sources="outcomes", datasets_validation_share=0.5)
    for task in range(8):
        bench.log(f"same{task}", ("user_input", "I want to change my flight"), ends(f"Flight {task}", 1, task_id=task))
        bench.log(f"hi{task}", ("user_input", "Hello"), ends(f"Welcome {task}", 1, task_id=task))
    bench.run()
    held_out = [example["trace_id"][:-1] for example in bench.read("trl/sft_validation.jsonl")]
    assert (set(held_out), bench.skipped()) == ({"hi"}, {"task_in_both_splits": len(held_out)})


def test_a_misspelt_source_or_an_empty_period_is_named(bench, monkeypatch):
    monkeypatch.setenv("LOOP_DATASETS_SOURCES", "corrections,outcome")
    bench.configure()
    with pytest.raises(InvalidInput, match=r"no source is called 'outcome'\. Use 'outcomes'"):
        bench.run()
    with pytest.raises(InvalidInput, match="LOOP_DATASETS_SINCE must come before"):
        Settings(datasets_since="2025-03-02", datasets_until="2025-03-01")
