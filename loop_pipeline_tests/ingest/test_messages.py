"""One exchange, as each provider writes it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.conversations import read_conversation

ASK, SAY, ARGUMENTS = "Weather?", "Sunny.", {"city": "Oslo"}
SPELLED = json.dumps(ARGUMENTS)
USER, ANSWER = {"role": "user", "content": ASK}, {"role": "assistant", "content": SAY}
DIALECTS = {
    "openai": [
        {"role": "user", "content": [{"type": "text", "text": ASK}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "sky", "arguments": SPELLED}}]},
        {"role": "tool", "tool_call_id": "c", "content": "clear"},
        ANSWER,
    ],
    "openai, before tools": [
        USER,
        {"role": "assistant", "content": None, "function_call": {"name": "sky", "arguments": SPELLED}},
        {"role": "function", "name": "sky", "content": "clear"},
        ANSWER,
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": ASK}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "sky", "arguments": SPELLED},
        {"type": "function_call_output", "call_id": "c", "output": "clear"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAY}]},
    ],
    "anthropic": [
        USER,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "sky", "input": ARGUMENTS}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "clear"}]}],
        },
        ANSWER,
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": ASK}]},
        {"role": "model", "parts": [{"functionCall": {"name": "sky", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "sky", "response": "clear"}}]},
        {"role": "model", "parts": [{"text": SAY}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": ASK}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "sky", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "clear"}]}}]},
        ANSWER,
    ],
    "langchain": [
        {"lc": 1, "type": "constructor", "id": ["langchain", "HumanMessage"], "kwargs": {"content": ASK}},
        {"type": "ai", "content": "", "tool_calls": [{"name": "sky", "args": ARGUMENTS, "id": "c"}]},
        {"type": "tool", "data": {"content": "clear", "tool_call_id": "c"}},
        {"type": "ai", "content": SAY},
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_events(dialect):
    rows = read_conversation({"messages": DIALECTS[dialect]})
    assert json.loads(rows[1].pop("content")) == ARGUMENTS
    assert [(row["event_type"], row["tool_name"], row.get("content")) for row in rows] == [
        ("user_input", "", ASK),
        ("tool_call", "sky", None),
        ("tool_result", "sky", "clear"),
        ("llm_response", "", SAY),
    ]


def test_anthropic_system_thinking_errors_images_and_tools_are_kept():
    call = {"type": "tool_use", "id": "c", "name": "sky", "input": {}}
    failure = {"type": "tool_result", "tool_use_id": "c", "content": "down", "is_error": True}
    rows = read_conversation(
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [{"name": "sky", "description": "Looks up.", "input_schema": {"type": "object"}}],
            "messages": [
                {"role": "user", "content": [{"type": "image", "source": {}}, {"type": "text", "text": ASK}]},
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "Look."}, call]},
                {"role": "user", "content": [failure, {"type": "text", "text": "Never mind."}]},
            ],
        }
    )
    function = {"name": "sky", "description": "Looks up.", "parameters": {"type": "object"}}
    assert [(row["content"], row["metadata"]) for row in rows] == [
        ("Be brief.", {"tools": [{"type": "function", "function": function}]}),
        ("[image]\nWeather?", {}),
        ("{}", {"tool_call_id": "c", "thought": "Look."}),
        ("down", {"tool_call_id": "c", "is_error": True}),
        ("Never mind.", {}),
    ]


@pytest.mark.parametrize("data", [[{"type": "phone_call", "at": 9}], {"type": "order", "id": 1}, '[{"text": "a"}]'])
@pytest.mark.parametrize("role", ["assistant", "tool"])
def test_data_that_only_resembles_parts_stays_data(role, data):
    [row] = read_conversation({"messages": [{"role": role, "content": data}]})
    assert row["event_type"] != "tool_call"
    assert row["content"] == data or json.loads(row["content"]) in (data, *data)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "narrator", "content": "Hi"}, "'narrator' is unknown"),
        ({"role": "user", "body": "Hi"}, "content is missing"),
    ],
)
def test_a_bad_message_is_refused_with_its_place(message, cause):
    with pytest.raises(InvalidInput, match=f"message 2: .*{cause}"):
        read_conversation({"messages": [USER, message]})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["user", "assistant"]), st.text().filter(str.strip)), min_size=1))
def test_any_text_comes_through_unchanged_and_a_longer_conversation_keeps_its_ids(said):
    messages = [{"role": role, "content": text} for role, text in said]
    rows = read_conversation({"id": 7, "history": messages})
    assert [row["content"] for row in rows] == [text for _, text in said]
    assert len({row["event_id"] for row in rows}) == len(rows)
    assert read_conversation({"id": "7", "history": [*messages, USER]})[:-1] == rows


def said(*messages, **record):
    rows = read_conversation({"id": "c", "messages": [USER, *messages], **record})
    return [(row["event_type"], row["content"], row["metadata"]) for row in rows[1:]]


def reply(*parts):
    return {"role": "assistant", "content": list(parts)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


@pytest.mark.parametrize(
    ("content", "answer", "thought"),
    [
        ("<think>\nRain?\n</think>\n\nSunny.", SAY, "Rain?"),
        ("Rain?\n</think>\n\nSunny.", SAY, "Rain?"),
        ("[THINK]Rain?[/THINK]Sunny.", SAY, "Rain?"),
        ("Let me see.\n<thinking>Rain?</thinking>\nSunny.", "Let me see.\nSunny.", "Rain?"),
        ("<think>Rain, or", "", "Rain, or"),
        ("Put it between <think> and </think>.", "Put it between <think> and </think>.", None),
        ("```\n<think>\nx\n</think>\n```", "```\n<think>\nx\n</think>\n```", None),
    ],
)
def test_reasoning_in_the_text_is_a_thought(content, answer, thought):
    assert said(reply(text(content))) == [("llm_response", answer, {"thought": thought} if thought else {})]


def test_a_thought_with_no_text_after_it_goes_to_the_call():
    calling = {"role": "assistant", "content": "<think>Look.</think>", "tool_calls": [{"name": "sky"}]}
    assert said(calling) == [("tool_call", "{}", {"thought": "Look."})]


@pytest.mark.parametrize(
    "parts",
    [
        [text("It costs "), text("12 euros", citations=[{}]), text(", in cash.")],
        [{"text": "It costs "}, {"citationsContent": {"content": [{"text": "12 euros"}]}}, {"text": ", in cash."}],
    ],
)
def test_the_blocks_of_a_reply_join_as_written(parts):
    assert said(reply(*parts)) == [("llm_response", "It costs 12 euros, in cash.", {})]


BUILT_IN_TOOLS = {
    "mcp": [{"type": "mcp_call", "id": "c", "name": "sky", "arguments": SPELLED, "output": "clear"}, ANSWER],
    "file search": [
        {"type": "file_search_call", "id": "c", "queries": ["Oslo"], "results": [{"text": "clear"}]},
        ANSWER,
    ],
    "shell": [
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["sky Oslo"]}},
        {"type": "shell_call_output", "call_id": "c", "output": "clear"},
        ANSWER,
    ],
    "opentelemetry": [
        reply(
            {"type": "server_tool_call", "id": "c", "name": "sky", "server_tool_call": ARGUMENTS},
            {"type": "server_tool_call_response", "id": "c", "server_tool_call_response": "clear"},
            text(SAY),
        )
    ],
    "gemini": [
        reply({"executableCode": {"code": "sky('Oslo')"}}, {"codeExecutionResult": {"output": "clear"}}, {"text": SAY})
    ],
    "vercel": [
        reply(
            {"type": "tool-sky", "toolCallId": "c", "state": "output-available", "input": ARGUMENTS, "output": "clear"},
            text(SAY),
        )
    ],
}


@pytest.mark.parametrize("tool", BUILT_IN_TOOLS)
def test_a_tool_that_the_provider_ran_gives_its_call_and_its_result(tool):
    call, *rest = said(*BUILT_IN_TOOLS[tool])
    assert (call[0], "Oslo" in call[1]) == ("tool_call", True)
    assert [step[:2] for step in rest] == [("tool_result", "clear"), ("llm_response", SAY)]


def test_what_nobody_said_is_kept_in_metadata():
    compaction, source = {"type": "compaction", "content": "So far..."}, {"type": "source-url", "url": "u"}
    listing = {"type": "mcp_list_tools", "tools": [{"name": "sky", "input_schema": {}}]}
    [(_, answer, metadata)] = said(listing, reply(compaction), reply(text(SAY), source))
    assert (answer, metadata["other_parts"]) == (SAY, [compaction, source])
    assert metadata["tools"][0]["function"]["name"] == "sky"


def test_a_redacted_message_keeps_its_place_and_has_no_text():
    hidden = {"role": "user", "content": "__REDACTED__"}
    assert said(hidden, ANSWER) == [("user_input", "", {"redacted": True}), ("llm_response", SAY, {})]
    with pytest.raises(InvalidInput, match="redacted"):
        read_conversation({"messages": [hidden]})


@pytest.mark.parametrize(
    "response",
    [
        SAY,
        {"choices": [{"message": ANSWER}, {"message": {"role": "assistant", "content": "Rain."}}]},
        {"object": "response", "output": [{"type": "message", **reply({"type": "output_text", "text": SAY})}]},
        {"type": "message", **reply(text(SAY))},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": SAY}]}}]},
    ],
)
def test_a_response_beside_the_messages_is_their_answer(response):
    assert [step[:2] for step in said(response=response)] == [("llm_response", SAY)]
    assert len(said(ANSWER, response=response)) == 1


READ_ANEW = [
    USER,
    {"role": "assistant", "content": "<think>Look.</think>", "tool_calls": [{"id": "c", "name": "sky"}]},
    {"role": "tool", "tool_call_id": "c", "content": "__REDACTED__"},
    *BUILT_IN_TOOLS["mcp"],
    *BUILT_IN_TOOLS["opentelemetry"],
    reply(text("It costs "), text("12 euros.")),
    USER,
]


def test_a_better_reading_of_messages_changes_none_of_their_ids():
    """The ids are those of the first release. Each hashes all before it."""
    ids = [row["event_id"] for row in read_conversation({"id": "c", "messages": READ_ANEW})]
    assert (ids[-1], len(set(ids))) == ("ebd0ceec39f813dfd1d6e985e80866c5", 11)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"arguments": SPELLED}}]},
        reply({"type": "tool_use", "id": "c", "input": ARGUMENTS}),
        {"type": "function_call", "call_id": "c", "arguments": SPELLED},
    ],
)
def test_a_call_with_no_name_is_rejected(message):
    with pytest.raises(InvalidInput, match="message 2: a tool call has no name"):
        said(message)
