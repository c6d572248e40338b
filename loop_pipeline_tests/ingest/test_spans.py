import random
from itertools import count
from unittest import mock

import pytest

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Report, Stage
from loop_pipeline.forget import forget
from loop_pipeline.ingest.formats.langfuse import read_langfuse
from loop_pipeline.ingest.otel.assembly import assemble
from loop_pipeline.ingest.otel.intake import receive_spans, span_stage
from loop_pipeline.runs.stored import EVENTS, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline_tests.support.spans import EPOCH, chat, says, span


def chain(question, answer):
    return {"openinference.span.kind": "CHAIN", "input.value": question, "output.value": answer}


def assembled(*spans):
    return [(entry.step.event_type, entry.step.content) for entry in assemble(list(spans))]


def stored(store):
    traces = load_runs(store, store.column("SELECT DISTINCT trace_id FROM events"))
    return [(e.trace_id, e.user_id, e.turn_id, e.content) for trace in traces for e in trace.events]


def agent_run(rng):
    """A random conversation with many repeats, and the spans that an instrumented agent would send of it."""
    clock, history, truth, spans = count(1), [], [], []

    def add(attributes):
        spans.append(span(f"s{len(spans)}", "root", next(clock), next(clock), attributes))

    for _ in range(rng.randint(1, 4)):
        history.append(says("user", question := rng.choice(["yes", "no"])))
        truth.append(("user_input", question))
        for _ in range(rng.randint(0, 3)):
            call_id, result = rng.choice([None, f"c{next(clock)}"]), rng.choice(["ok", "busy"])
            call = {"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": "f", "arguments": {}}]}
            add(chat(history, call))
            if rng.random() < 0.7:
                add({"gen_ai.tool.name": "f", "gen_ai.tool.call.id": call_id, "gen_ai.tool.call.result": result})
            history += [
                call,
                {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "result": result}]},
            ]
            truth += [("tool_call", "{}"), ("tool_result", result)]
        add(chat(history, answer := says("assistant", text := rng.choice(["Sure?", "Done."]))))
        history.append(answer)
        truth.append(("llm_response", text))
    return [*spans, span("root", "", 0, next(clock), {"session.id": "s", "user.id": "u"})], truth


def test_any_run_comes_back_in_order_and_once_whatever_the_order_of_its_spans():
    for seed in range(200):
        rng = random.Random(seed)
        spans, truth = agent_run(rng)
        rng.shuffle(spans)
        assert assembled(*spans) == truth, seed


@pytest.mark.parametrize("seed", range(3))
def test_any_batching_of_spans_ends_in_the_same_events(store, seed):
    rng = random.Random(seed)
    spans, truth = agent_run(rng)
    rng.shuffle(spans)
    for start in range(3):
        receive_spans(store, spans[start::3])
    assert [(trace, user, content) for trace, user, _, content in stored(store)] == [("s", "u", t) for _, t in truth]
    receive_spans(store, spans)
    assert store.value("SELECT count() FROM events") == len(truth)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_traces_of_a_session_make_one_conversation_with_no_history_repeated(store, order):
    messages = [says(role, f"{role} {turn}") for turn in "123" for role in ("user", "assistant")]
    for turn in order:
        attributes = chat(messages[: 2 * turn + 1], messages[2 * turn + 1]) | {"session.id": "s"}
        receive_spans(store, [span("1", "", 10 * turn, 10 * turn + 1, attributes, trace=f"b{turn}")])
    [trace] = load_runs(store, ["s"])
    assert [[event.content for event in turn.events] for turn in trace.turns] == [
        [f"user {turn}", f"assistant {turn}"] for turn in "123"
    ]


@pytest.mark.parametrize(("wait", "expected"), [(600, []), (0, ["Hi", "Hello"])])
def test_spans_wait_for_their_root_but_not_for_ever(settings, wait, expected):
    store = Store(Settings(span_wait_seconds=wait))
    child = span("1", "elsewhere", 0, 1, chat([says("user", "Hi")], says("assistant", "Hello")))
    receive_spans(store, [child])
    assert stored(store) == []
    run_stage(store, span_stage(store, store.settings))
    assert [content for *_, content in stored(store)] == expected


def test_spans_of_a_forgotten_session_leave_nothing_behind(store):
    store.execute("INSERT INTO forgotten (kind, id_hash) SELECT 'unit', sipHash64('s')")
    *children, root = agent_run(random.Random(0))[0]
    receive_spans(store, children)
    receive_spans(store, [root])
    assert store.value("SELECT count() FROM spans") == store.value("SELECT count() FROM events") == 0


def test_an_agents_own_prompts_and_asides_are_not_taken_for_the_user_and_the_answer():
    question = "Which port does staging use?"
    assert assembled(
        span("r", "", 0, 9, chain(question, "8443.")),
        span("1", "r", 1, 2, chat([says("user", f"Context: ...\nQuestion: {question}")], says("assistant", "8443."))),
        span("2", "r", 3, 4, chat([says("user", "Write a title.")], says("assistant", "Ports"))),
    ) == [("user_input", question), ("llm_response", "8443.")]


def test_a_failed_model_call_is_an_error_event():
    failure = {"status": {"code": 2, "message": "rate limited"}}
    spans = span("r", "", 0, 9, chain("Hi", ""), **failure), span("1", "r", 1, 2, chat([says("user", "Hi")]), **failure)
    assert assembled(*spans) == [("user_input", "Hi"), ("error", "rate limited")]


OLDER_CONVENTIONS = {
    "indexed attributes": {
        "attributes": {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": "Weather?",
            "gen_ai.prompt.1.role": "assistant",
            "gen_ai.prompt.1.tool_calls.0.name": "sky",
            "gen_ai.prompt.1.tool_calls.0.arguments": "{}",
            "gen_ai.prompt.2.role": "tool",
            "gen_ai.prompt.2.content": "clear",
            "gen_ai.completion.0.content": "Sunny.",
        }
    },
    "an event for each message": {
        "attributes": {"gen_ai.system": "openai"},
        "events": [
            {"name": "gen_ai.user.message", "attributes": {"content": '[{"text": "Weather?"}]'}},
            {"name": "gen_ai.assistant.message", "attributes": {"tool_calls": '[{"id": "c", "name": "sky"}]'}},
            {"name": "gen_ai.tool.message", "attributes": {"id": "c", "content": "clear"}},
            {"name": "gen_ai.choice", "attributes": {"message": '{"content": "Sunny."}'}},
        ],
    },
    "prompt and completion events": {
        "attributes": {},
        "events": [
            {
                "name": "gen_ai.content.prompt",
                "attributes": {
                    "gen_ai.prompt": '[{"role": "user", "content": "Weather?"}, {"role": "assistant", "tool_calls": '
                    '[{"function": {"name": "sky"}}]}, {"role": "tool", "content": "clear"}]'
                },
            },
            {"name": "gen_ai.content.completion", "attributes": {"gen_ai.completion": "Sunny."}},
        ],
    },
    "openinference": {
        "attributes": {
            "openinference.span.kind": "LLM",
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.contents.0.message_content.type": "text",
            "llm.input_messages.0.message.contents.0.message_content.text": "Weather?",
            "llm.input_messages.1.message.role": "assistant",
            "llm.input_messages.1.message.tool_calls.0.tool_call.function.name": "sky",
            "llm.input_messages.10.message.role": "tool",
            "llm.input_messages.10.message.content": "clear",
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "Sunny.",
        }
    },
}


@pytest.mark.parametrize("convention", OLDER_CONVENTIONS)
def test_other_conventions_give_the_same_conversation(convention):
    assert assembled(span("1", "", 0, 1, **OLDER_CONVENTIONS[convention])) == [
        ("user_input", "Weather?"),
        ("tool_call", "{}"),
        ("tool_result", "clear"),
        ("llm_response", "Sunny."),
    ]


CALLING = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "sky", "arguments": "{}"}}]}
ASKING = {"role": "user", "content": "Weather in Oslo?"}
HABITS = {
    "the tool's name as the role": ({}, [ASKING, CALLING, {"role": "sky", "content": "clear"}]),
    "a history written as a script": ({}, "user: Weather in Oslo?\nassistant: \ntool: clear"),
    "tool use retold in prose": (
        {"task": "Weather in Oslo?"},
        [
            says("user", "New task: Weather in Oslo?"),
            says("tool-call", "Calling tools: sky"),
            says("user", "Observation: clear"),
        ],
    ),
    "a run whose input is the whole conversation": ([ASKING, CALLING, says("assistant", "Sunny.")], [ASKING, CALLING]),
    "pairs for messages": ({"messages": [["user", "Weather in Oslo?"]]}, [says("user", "Context. Weather in Oslo?")]),
}


@pytest.mark.parametrize("habit", HABITS)
def test_the_habits_of_frameworks_add_nothing_to_the_conversation(habit):
    run_input, history = HABITS[habit]
    observations = [
        {"type": "GENERATION", "model": "text-embedding-3-small", "input": ["Oslo"], "output": [0.1]},
        {"type": "GENERATION", "input": [ASKING], "output": CALLING},
        {"type": "TOOL", "name": "tool.sky", "input": {}, "output": "clear"},
        {"type": "GENERATION", "input": history, "output": "Sunny."},
    ]
    timed = [{"id": str(n), "startTime": EPOCH + n, **observation} for n, observation in enumerate(observations, 1)]
    assert assembled(*read_langfuse({"id": "t", "timestamp": EPOCH, "input": run_input, "observations": timed})) == [
        ("user_input", "Weather in Oslo?"),
        ("tool_call", "{}"),
        ("tool_result", "clear"),
        ("llm_response", "Sunny."),
    ]


def feedback_from(*scores):
    trace = {
        "id": "t",
        "timestamp": EPOCH,
        "input": "Hi",
        "output": "Hello",
        "observations": [],
        "scores": list(scores),
    }
    return [content for event_type, content in assembled(*read_langfuse(trace)) if event_type == "feedback"]


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ({"name": "user-feedback", "value": 1}, ["positive"]),
        ({"name": "user-feedback", "value": 0}, ["negative"]),
        ({"name": "thumbs", "value": -1}, ["negative"]),
        ({"name": "Toxicity", "value": 0}, ["positive"]),
        ({"name": "is_hallucination", "value": 1, "stringValue": "True"}, ["negative"]),
        ({"name": "quality", "value": 0, "stringValue": "Good"}, ["positive"]),
        ({"name": "star_rating", "value": 1}, ["negative"]),
        ({"name": "star_rating", "value": 5}, ["positive"]),
        ({"name": "star_rating", "value": 3}, []),
        ({"name": "topic", "value": 0, "stringValue": "billing"}, []),
        ({"name": "latency", "value": 0.9}, []),
    ],
)
def test_a_langfuse_score_is_read_by_its_name_and_scale(score, expected):
    assert feedback_from(score) == expected


def test_a_persons_score_has_the_last_word_over_an_evaluators():
    person, judge = {"name": "thumbs", "value": 1, "source": "API"}, {"name": "toxicity", "value": 1, "source": "EVAL"}
    assert feedback_from(person, judge) == ["negative", "positive"]


def test_late_roots_cost_one_mutation_in_all_and_make_their_traces_pending_again(settings):
    store = Store(Settings(span_wait_seconds=0))
    traces, said = [f"b{number}" for number in range(20)], chat([says("user", "Hi")], says("assistant", "Hello"))
    receive_spans(store, [span("1", "r", 1, 2, said, trace=trace) for trace in traces])
    run_stage(store, span_stage(store, store.settings))
    later_stage = Stage("later", EVENTS, lambda batch: Report())
    assert run_stage(store, later_stage).counts["later_units"] == 20

    with mock.patch.object(store, "execute", wraps=store.execute) as statements:
        receive_spans(store, [span("r", "", 0, 3, {"user.id": "u"}, trace=trace) for trace in traces])
    assert statements.call_count == 1
    assert [user for _, user, *_ in stored(store)] == ["u"] * 40
    assert run_stage(store, later_stage).counts["later_units"] == 20


def test_forgetting_a_user_takes_the_spans_that_came_before_the_one_that_named_them(store, settings):
    *children, root = agent_run(random.Random(0))[0]
    receive_spans(store, children)
    receive_spans(store, [root])
    forget(store, settings, "user", "u")
    assert store.value("SELECT count() FROM spans") == 0
