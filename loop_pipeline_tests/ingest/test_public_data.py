"""Real logs. The expected values are read off the files and their README."""

import json

from loop_pipeline.ingest.loader import ingest_file, ingest_paths
from loop_pipeline.runs.stored import load_runs

LETTERS = {"system": "S", "user_input": "U", "tool_call": "c", "tool_result": "r", "llm_response": "A", "feedback": "f"}
CONVERSATIONS = {
    # The start of the question: the events, a part of the first tool result, and a part of the answer.
    "what was meta's revenue in Q4 2023": ("UA", "", "$40.1 billion"),
    "What is 15% of 240?": ("UcrA", '"result":36', "**36**"),
    "Calculate the area of a circle": ("UcrAcrA", '"result":25', "78.54"),
    "Provide a 7-day weather forecast": ("SUccrrA", "Los Angeles", "7-day weather forecast"),
    "Extract info: Jane Doe": ("UA", "", '"age":28'),
    "What's the weather in Paris and London?": ("UAccrrA", "rainy, 57°F", "unable to retrieve"),
    "What's the weather like in Seattle": ("SUcrA", "62°F", "typical Seattle weather"),
    "Look up the stock price for AMZN": ("SUccrrccrcrrA", "AMZN: $240.98", "$240,980"),
    "hi": ("SUcrAff", "Hello Langfuse", "Hello Langfuse"),
    "Greet and say goodbye": ("SUccrrA", "Hello my darling Bob!", "bye my dear Bob"),
    "Search the web for 'example'": ("UcrAff", "Example Result", "placeholder"),
    "What is the weather like today in San Francisco?": ("Ucrff", '"temperature":64', ""),
}


def all_traces(store):
    return load_runs(store, store.column("SELECT DISTINCT trace_id FROM events"))


def test_tau_bench_loads_every_message_once(store, settings, public_data):
    path = public_data / "tau-bench/gpt-4o-airline.json"
    assert [ingest_file(store, settings, path).new for _ in range(2)] == [5398, 0]
    counts = {row["event_type"]: row["n"] for row in store.query("SELECT event_type, count() n FROM events GROUP BY 1")}
    assert counts == {"system": 200, "user_input": 1490, "llm_response": 1380, "tool_call": 1164, "tool_result": 1164}
    expected = [
        (run["reward"], [m["content"] for m in run["traj"] if m["content"]]) for run in json.loads(path.read_text())
    ]
    said = [
        (trace.reward, [e.content for e in trace.events if e.content and e.event_type != "tool_call"])
        for trace in all_traces(store)
    ]
    assert sorted(said) == sorted(expected)


def test_each_frameworks_trace_gives_its_conversation_in_order_and_once(store, settings, public_data):
    paths = [public_data / "otlp", public_data / "langfuse"]
    first = ingest_paths(store, settings, paths)
    assert (first.rejected, first.spans_without_conversation > 0) == (0, True)
    traces = all_traces(store)
    for question, (shape, result, answer) in CONVERSATIONS.items():
        [trace] = [trace for trace in traces if trace.turns[-1].question.content.startswith(question)]
        turn = trace.turns[-1]
        assert "".join(LETTERS[event.event_type] for event in trace.events) == shape, question
        assert not result or result in turn.of("tool_result")[0].content
        assert not answer or answer in turn.answer.content

    spans = store.value("SELECT count() FROM spans")
    assert ingest_paths(store, settings, paths).duplicates == first.new
    assert store.value("SELECT count() FROM spans") == spans
