"""What instrumentations and their limits do to the messages in spans and log records."""

import json

import pytest

from loop_pipeline.ingest.otel.assembly import assemble
from loop_pipeline.ingest.otel.otlp import read_span
from loop_pipeline.runs.stored import load_runs

ASK, SAY, RAIN = (
    {"role": r, "content": c} for r, c in [("user", "Sky?"), ("assistant", "Sun."), ("assistant", "Rain.")]
)
HISTORY = [{"role": role, "content": f"{role} {turn}"} for turn in "123" for role in ("user", "assistant")]
LLM = {"openinference.span.kind": "LLM"}


def raw_span(attributes, **more):
    return {"trace_id": "a1", "span_id": "1", "start_time": 1_740_000_000, "attributes": attributes, **more}


def steps(attributes, **more):
    return [entry.step for entry in assemble([read_span(raw_span(attributes, **more))])]


def texts(attributes, **more):
    return [step.content for step in steps(attributes, **more)]


def flat(prefix, messages, start=0):
    return {f"{prefix}.{n}.message.{k}": v for n, message in enumerate(messages, start) for k, v in message.items()}


@pytest.mark.parametrize("dropped", [0, 4])
def test_a_history_that_lost_attributes_is_taken_from_the_whole_request(dropped):
    cut = LLM | flat("llm.input_messages", HISTORY[:3]) | flat("llm.output_messages", HISTORY[5:])
    whole = {"input.value": json.dumps({"messages": HISTORY[:5]})}
    assert texts(cut | whole, dropped_attributes_count=dropped) == [message["content"] for message in HISTORY]


def test_with_no_whole_request_only_a_history_that_lost_its_start_is_read(load):
    answer = LLM | flat("llm.output_messages", HISTORY[5:])
    end = flat("llm.input_messages", [{"content": "assistant 1"}, *HISTORY[2:5]], start=1)
    assert texts(answer | end, dropped_attributes_count=3) == [message["content"] for message in HISTORY[2:]]
    loaded = load([raw_span(answer | flat("llm.input_messages", HISTORY[:3]), dropped_attributes_count=4)])
    assert (loaded.new, "ATTRIBUTE_COUNT_LIMIT" in loaded.rejections[0].reason) == (0, True)


@pytest.mark.parametrize("encode", [json.dumps, lambda data: json.dumps(json.dumps(data)), str])
@pytest.mark.parametrize("kind", ["LLM", "CHAIN"])
def test_json_that_was_cut_anywhere_is_reported_and_is_never_a_message(kind, encode):
    prompt, reply = encode({"messages": HISTORY[:3]}), encode({"messages": [SAY]})
    for end in range(6, len(prompt) - 3):
        span = read_span(
            raw_span({"openinference.span.kind": kind, "input.value": prompt[:end], "output.value": "Sun."})
        )
        assert (assemble([span]), "LENGTH_LIMIT" in span.fault) == ([], True), prompt[:end]
    assert texts({"openinference.span.kind": kind, "input.value": "Sky?", "output.value": reply[:-8]}) == ["Sky?"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda parts: parts,
        lambda parts: [{"role": "system", "parts": parts}],
        lambda parts: {"role": "system", "parts": parts},
    ],
)
def test_system_instructions_are_text_also_where_they_come_as_a_message(wrap):
    instructions = json.dumps(wrap([{"type": "text", "content": "Be brief."}]))
    assert texts(LLM | {"input.value": "Sky?", "gen_ai.system_instructions": instructions}) == ["Be brief.", "Sky?"]


def test_a_question_that_starts_with_json_is_a_question():
    assert texts(LLM | {"input.value": '{"a": 1} is what?'}) == ['{"a": 1} is what?']


@pytest.mark.parametrize(
    "output",
    [
        {"gen_ai.output.messages": json.dumps([SAY, RAIN])},
        flat("llm.output_messages", [SAY, RAIN]),
        {"output.value": json.dumps({"choices": [{"message": SAY}, {"message": RAIN}]})},
    ],
)
def test_of_several_choices_the_first_is_the_answer(output):
    _, answer = steps(LLM | {"input.value": "Sky?"} | output)
    assert (answer.content, answer.metadata) == ("Sun.", {"other_choices": ["Rain."]})


def test_placeholders_and_empty_bodies_are_not_what_was_said():
    hidden = LLM | {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    assert texts(hidden) == []
    assert texts(hidden | flat("llm.input_messages", [ASK])) == ["Sky?", ""]
    assert texts(LLM | {"input.value": "Sky?", "output.value": '{"object": "response", "output": []}'}) == ["Sky?"]


def test_openllmetrys_wrappers_are_taken_off_and_its_functions_kept():
    def entity(kind, given, got):
        wrapped = {"input": given | {"tags": [], "metadata": {}, "kwargs": {}}, "output": got | {"kwargs": {"a": 1}}}
        return {"traceloop.span.kind": kind} | {f"traceloop.entity.{k}": json.dumps(v) for k, v in wrapped.items()}

    message = {"lc": 1, "id": ["ToolMessage"], "kwargs": {"content": "clear", "tool_call_id": "c"}}
    assert texts(entity("tool", {"input_str": "{'a': 1}", "inputs": None}, {"output": message})) == ['{"a":1}', "clear"]
    assert texts(entity("tool", {"input_str": "x", "inputs": {"a": 1}}, {"output": "clear"})) == ['{"a":1}', "clear"]
    assert texts(entity("workflow", {"inputs": {"input": "Sky?"}}, {"outputs": {"output": "Sun."}})) == ["Sky?", "Sun."]
    function = {"llm.request.functions.0.name": "sky", "llm.request.functions.0.parameters": '{"type": "object"}'}
    [tool] = steps({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Sky?"} | function)[0].metadata["tools"]
    assert tool["function"] == {"name": "sky", "description": "", "parameters": {"type": "object"}}


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": typed(each)} for key, each in value.items()]}}
    return {"arrayValue": {"values": list(map(typed, value))}} if isinstance(value, list) else {"stringValue": value}


def logs(*records, span="1"):
    ids = {"traceId": "a1", "spanId": span} if span else {}
    common = {"timeUnixNano": "0", "observedTimeUnixNano": "1740000000000000000", **ids}
    listed = [
        common | {"eventName": name, "body": typed(body), "attributes": typed(attributes)["kvlistValue"]["values"]}
        for name, body, attributes in records
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": listed}]}]}


PROMPT = [(f"gen_ai.{message['role']}.message", {"content": message["content"]}, {}) for message in HISTORY[:5]]
CHOICES = [("gen_ai.choice", {"message": message}, {}) for message in (HISTORY[5], RAIN)]
DETAILS = (
    "gen_ai.client.inference.operation.details",
    "",
    {"gen_ai.input.messages": HISTORY[:5], "gen_ai.output.messages": HISTORY[5:]},
)
OWNER = raw_span({"gen_ai.operation.name": "chat", "session.id": "s"})


@pytest.mark.parametrize(
    "files",
    [
        [logs(*PROMPT, ("app.started", "Hello", {}), *CHOICES)],
        [logs(*PROMPT, *CHOICES), OWNER],
        [OWNER, logs(DETAILS)],
        [logs(DETAILS, span="")],
    ],
)
def test_log_records_give_the_conversation_with_or_without_their_span(load, store, files):
    for record in files * 2:
        load([record])
    [trace] = load_runs(store, store.column("SELECT trace_id FROM events"))
    assert [event.content for event in trace.events] == [message["content"] for message in HISTORY]
    assert (trace.unit_id == "s") == (OWNER in files)


def test_a_lone_message_that_names_no_span_is_rejected(load):
    assert "turn on tracing" in load([logs(PROMPT[0], span="")]).rejections[0].reason
