"""Tokens, cost, model and version are kept from every format, and counted once."""

import json
from collections import Counter

import pytest

from loop_pipeline.ingest.formats.catalog import events_of
from loop_pipeline.ingest.loader import ingest_paths
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.otel.assembly import assemble
from loop_pipeline_tests.ingest.test_agent_logs import claude, codex, codex_user, timed
from loop_pipeline_tests.support.spans import chat, says, span

ASK, SAY = {"role": "user", "content": "Ping?"}, {"role": "assistant", "content": "Pong."}
TOKENS = {"input_tokens": 800, "output_tokens": 40}
DETAILED = TOKENS | {"cached_tokens": 500, "reasoning_tokens": 30}
OPENAI = {"prompt_tokens": 800, "completion_tokens": 40, "total_tokens": 840}
KEYS = ("usage", "cost", "model", "run_usage", "run_cost", "agent_version")


def kept(*records):
    return [{key: row["metadata"][key] for key in KEYS if key in row["metadata"]} for _, row in events_of(records)]


def stored(store, trace_id):
    rows = store.column("SELECT metadata FROM events WHERE trace_id = {id:String} ORDER BY position", id=trace_id)
    return list(map(json.loads, rows))


PROVIDERS = {
    "openai chat": {
        "usage": OPENAI
        | {"prompt_tokens_details": {"cached_tokens": 500}, "completion_tokens_details": {"reasoning_tokens": 30}}
    },
    "openai responses": {
        "usage": TOKENS
        | {"input_tokens_details": {"cached_tokens": 500}, "output_tokens_details": {"reasoning_tokens": 30}}
    },
    "gemini": {
        "usageMetadata": {"promptTokenCount": 800, "candidatesTokenCount": 10, "totalTokenCount": 840}
        | {"cachedContentTokenCount": 500, "thoughtsTokenCount": 30}
    },
    "langchain": {
        "kwargs": {
            "usage_metadata": TOKENS
            | {"input_token_details": {"cache_read": 500}, "output_token_details": {"reasoning": 30}}
        }
    },
    "langfuse": {
        "usageDetails": {"input": 300, "input_cache_read": 500, "output": 10, "output_reasoning": 30, "total": 840}
    },
    "vercel": {"usage": {"inputTokens": 800, "outputTokens": 40, "cachedInputTokens": 500, "reasoningTokens": 30}},
    "our own": {"usage": DETAILED},
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_providers_counts_include_cached_and_reasoning_tokens(provider):
    assert read_usage(PROVIDERS[provider]) == {"usage": DETAILED}


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 100, "cache_creation_input_tokens": 200, "cache_read_input_tokens": 500, "output_tokens": 40},
        {"inputTokens": 300, "cacheReadInputTokens": 500, "outputTokens": 40, "totalTokens": 840},
        OPENAI | {"cache_read_input_tokens": 500},
    ],
    ids=["anthropic", "bedrock", "litellm"],
)
def test_cached_tokens_are_added_only_where_the_provider_counts_them_apart(usage):
    assert read_usage({"usage": usage}) == {"usage": TOKENS | {"cached_tokens": 500}}


@pytest.mark.parametrize(("count", "cost"), [("1,200", "$0.25"), ("1.200", "0,25 €"), ("１２００", "０．２５")])
def test_numbers_as_a_spreadsheet_writes_them(count, cost):
    expected = {"usage": {"input_tokens": 1200, "output_tokens": 0}, "cost": 0.25}
    assert read_usage({"Input Tokens": count, "Cost": cost}) == expected


def test_a_responses_usage_is_on_its_reply_and_a_conversations_is_a_total():
    response = {"model": "m", "choices": [{"message": SAY}], "usage": OPENAI}
    for messages in ([ASK], [ASK, SAY], [ASK, SAY | {"usage": OPENAI}]):
        assert kept({"messages": messages, "response": response}) == [{}, {"usage": TOKENS, "model": "m"}]
    whole = {"messages": [ASK, SAY | {"cost": 0.5}], "cost": 2, "agentVersion": "v7", **OPENAI}
    assert kept(whole) == [{"agent_version": "v7"}, {"cost": 0.5, "run_usage": TOKENS, "run_cost": 2}]


def test_an_answer_in_json_is_not_read_as_usage():
    assert kept({"messages": [ASK], "response": '{"model": "Corolla", "cost": 21000}'}) == [{}, {}]


def test_claude_codes_blocks_of_one_reply_count_once():
    def block(reply, content, output_tokens, **flags):
        row = claude("assistant", [content], version="2.1.0", **flags)
        row["message"] |= {"id": reply, "model": "m", "usage": TOKENS | {"output_tokens": output_tokens}}
        return row

    rows = [
        claude("user", "Ping?"),
        block("a", {"type": "thinking", "thinking": ""}, 1),
        block("a", {"type": "text", "text": "Looking."}, 1),
        block("a", {"type": "tool_use", "id": "c", "name": "ping", "input": {}}, 40),
        block("b", {"type": "text", "text": "A subagent's answer."}, 40, isSidechain=True),
    ]
    assert kept(*rows) == [{"agent_version": "2.1.0"}, *[{"usage": TOKENS, "model": "m"}] * 2]


def test_codexs_repeated_count_of_tokens_counts_once():
    usage = TOKENS | {"cached_input_tokens": 500, "reasoning_output_tokens": 30, "total_tokens": 840}
    count = codex("event_msg", type="token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    opening = [codex("session_meta", id="s", cli_version="0.9"), codex("turn_context", model="m"), codex_user("Ping?")]
    rows = timed([*opening, codex("event_msg", type="token_count", info=None), codex(**SAY), count, count])
    assert kept(*rows) == [{"agent_version": "0.9"}, {"usage": DETAILED, "model": "m"}]


def test_events_and_calls_listed_newest_first_keep_their_usage(load, store):
    load("trace_id,event_type,content,Prompt Tokens,Completion Tokens,Cost\nt,llm_response,Hi,800,40,0.5\n", "a.csv")
    assert [(each["usage"], each["cost"]) for each in stored(store, "t")] == [(TOKENS, 0.5)]
    call = {"call_type": "completion", "trace_id": "s", "response": "Pong.", "response_cost": 0.5, **OPENAI}
    load([call | {"messages": [ASK, SAY, ASK]}, call | {"messages": [ASK]}])
    assert [(each.get("usage"), each.get("cost")) for each in stored(store, "s")] == [(None, None), (TOKENS, 0.5)] * 2


def test_of_spans_each_call_counts_once_and_also_one_that_left_no_step():
    tokens = {"gen_ai.usage.input_tokens": 800, "gen_ai.usage.output_tokens": 40, "gen_ai.request.model": "m"}
    call = chat([says("user", "Which port is it?")], says("assistant", "8443.")) | tokens
    run = {"input.value": "Which port is it?", "output.value": "8443.", "gen_ai.agent.version": "v7"}
    spans = [
        span("run", "", 0, 9, run | {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 1600}),
        span("outer", "run", 1, 4, call | {"llm.cost.total": 0.5}),
        span("inner", "outer", 2, 3, call),
        span("twin", "outer", 2, 3, call),
        span("title", "run", 5, 6, chat([says("user", "Write a title.")], says("assistant", "Ports")) | tokens),
    ]
    assert [entry.usage for entry in assemble(spans)] == [
        {"agent_version": "v7"},
        {"usage": {"input_tokens": 1600, "output_tokens": 80}, "cost": 0.5, "model": "m"},
    ]


def test_real_traces_add_up_to_their_model_calls(store, settings, public_data):
    """The sums are read off the files."""
    for name, expected in {
        "langfuse/microsoft-agent-2025-12-17.trace.json": (77 + 216, 86 + 20, 0.00019125 + 0.000094),
        "otlp/strands-evals/pydantic_ai_live_spans.json": (1251, 78, 0.0028149 + 0.0026004),
        "otlp/strands-evals/openai_agents_genai_live_spans.json": (1870, 253, 0),
    }.items():
        before, total = store.now(), Counter()
        ingest_paths(store, settings, [public_data / name])
        for text in store.column("SELECT metadata FROM events WHERE ingested_at > {at:DateTime64(6)}", at=before):
            total.update(json.loads(text).get("usage", {}) | {"cost": json.loads(text).get("cost", 0)})
        assert (total["input_tokens"], total["output_tokens"], total["cost"]) == pytest.approx(expected), name
