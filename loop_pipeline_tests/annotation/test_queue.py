from loop_pipeline.annotation import queue
from loop_pipeline.annotation.queue import QueueFilters, read_queue
from loop_pipeline.engine.runner import run_stage


def listed(bench, **filters):
    return [item.trace_id for item in read_queue(bench.store, QueueFilters(annotator="a1", **filters)).items]


def run(bench):
    run_stage(bench.store, bench.stages()[0])


def test_the_search_finds_every_word_in_any_order_width_and_case_in_messages_calls_and_edits(bench):
    bench.log("jp", ("user_input", "明日の天気を東京で"), ("llm_response", "ﾊﾟｽﾜｰﾄﾞは ＡＢＣ１２ です"))
    bench.weather("run-17")
    bench.correct("run-17", (None, "final_answer", "Freezing."))
    bench.log("said", ("user_input", "Go"), ("llm_response", "Peeking first."), ("tool_call", "{}", {"tool_name": "a"}))
    run(bench)
    searches = {
        "peeking": ["said"],
        "such city": ["run-17"],
        "東京 天気": ["jp"],
        "天気\u3000東京": ["jp"],
        "パスワード abc12": ["jp"],
        "  oslo WEATHER ": ["run-17"],
        "ＯＳＬＯ": ["run-17"],
        "find": ["run-17"],
        "cannot freez": ["run-17"],
        "run-1": ["run-17"],
        "東京 oslo": [],
        "%' \\": [],
    }
    assert {text: listed(bench, text=text, status="all") for text in searches} == searches


def test_a_tool_error_is_signalled_only_where_a_step_shows_one(bench):
    bench.log("timeout", ("user_input", "Hi"), ("error", "The model timed out"), ("llm_response", "Hello"))
    bench.weather("logged")
    bench.load({"id": "file", "task_description": "Go", "steps": [{"action": "go()", "output": "Error: wall"}]})
    run(bench)
    assert sorted(listed(bench, signal="tool_error")) == ["file", "logged"]


def test_older_traces_are_left_out_unless_asked_for_corrected_or_newly_rated(bench, monkeypatch):
    monkeypatch.setattr(queue, "NEWEST", 2)
    for name in ("old", "corrected", "rated", "recent", "new"):
        bench.log(name, ("user_input", "Hi"), ("llm_response", "Hello"))
    run(bench)
    bench.log("rated", ("feedback", "negative"))
    bench.correct("corrected")
    run(bench)
    assert listed(bench, status="all") == ["rated", "corrected", "new"]
    assert listed(bench, text="old") == ["old"]
    assert listed(bench, history=True, page=7) == ["rated", "new", "recent", "old"]
    assert [read_queue(bench.store, QueueFilters(history=each)).newest for each in (False, True)] == [2, None]
