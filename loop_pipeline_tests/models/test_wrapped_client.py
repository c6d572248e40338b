"""The adapters, against the real libraries. They are here for the model servers."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import agents
import pytest
from anthropic import Anthropic, AsyncAnthropic
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import AsyncOpenAI, OpenAI

from examples import learning_agent
from loop_pipeline import InvalidInput, Loop
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline_tests.advice import shop

SHORT = {"model": "smollm2", "max_tokens": 6, "temperature": 0}
WEATHER = {"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "get_weather", "arguments": '{"city": "東京"}'}}


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def loop(settings):
    return Loop()


def conversations(store, loop):
    assert loop.flush()
    sql = "SELECT trace_id, user_id, event_type, content FROM events ORDER BY timestamp, position"
    found = {}
    for row in store.query(sql):
        found.setdefault((row["trace_id"], row["user_id"]), []).append((row["event_type"], row["content"].strip()))
    return found


def test_plain_streamed_and_async_calls_add_up_to_one_conversation(store, loop, ollama_url):
    server = {"base_url": f"{ollama_url}/v1", "api_key": "none"}
    client = loop.wrap_openai(OpenAI(**server), user_id="u1")
    history = [{"role": "system", "content": "Be brief."}, user("Name a colour.")]
    first = client.chat.completions.create(messages=history, **SHORT).choices[0].message
    history += [first, user("And an animal?")]
    chunks = client.with_options(timeout=120).chat.completions.create(messages=history, stream=True, **SHORT)
    second = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    async def another():
        client = loop.wrap_openai(AsyncOpenAI(**server), trace_id="async")
        chunks = await client.chat.completions.create(messages=[user("Name a city.")], stream=True, **SHORT)
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    with ThreadPoolExecutor(1) as pool:  # a thread of its own has no other event loop
        third = pool.submit(asyncio.run, another()).result()
    fourth = loop.wrap_openai(OpenAI(**server), trace_id="responses").responses.create(
        model="smollm2", input="Name a river.", max_output_tokens=6
    )

    logged = conversations(store, loop)
    assert logged.pop(("async", "")) == [("user_input", "Name a city."), ("llm_response", third.strip())]
    assert logged.pop(("responses", "")) == [
        ("user_input", "Name a river."),
        ("llm_response", fourth.output_text.strip()),
    ]
    (((_, user_id), events),) = logged.items()
    assert user_id == "u1"
    assert events == [
        ("system", "Be brief."),
        ("user_input", "Name a colour."),
        ("llm_response", first.content.strip()),
        ("user_input", "And an animal?"),
        ("llm_response", second.strip()),
    ]


def test_tool_calls_are_logged_with_their_results_and_users_who_say_the_same_stay_apart(store, loop, script):
    script.replies = [CALLING, CALLING, "It is sunny."]
    create = loop.wrap_openai(OpenAI(base_url=f"{script.url}/v1", api_key="none")).chat.completions.create
    asked = [user("東京の天気は？")]
    calls = {name: create(model="m", messages=asked, tools=[WEATHER], user=name) for name in ("u1", "u2")}
    for name, reply in calls.items():
        result = {"role": "tool", "tool_call_id": "c1", "content": f"sunny for {name}"}
        create(model="m", messages=[*asked, reply.choices[0].message, result], tools=[WEATHER], user=name)

    assert {user_id: events for (_, user_id), events in conversations(store, loop).items()} == {
        name: [
            ("user_input", "東京の天気は？"),
            ("tool_call", '{"city": "東京"}'),
            ("tool_result", f"sunny for {name}"),
            ("llm_response", "It is sunny."),
        ]
        for name in calls
    }
    assert store.column("SELECT DISTINCT tool_name FROM events WHERE event_type = 'tool_result'") == ["get_weather"]


def test_the_agent_keeps_its_reply_while_the_loop_is_down(script, caplog):
    script.replies, loop = ["Hello."], Loop(url=f"http://127.0.0.1:{free_port()}")
    client = loop.wrap_openai(OpenAI(base_url=f"{script.url}/v1", api_key="none"), advise=True)

    assert client.chat.completions.create(model="m", messages=[user("Hi")]).choices[0].message.content == "Hello."
    assert not loop.flush() and "will be sent again: Cannot reach the loop" in caplog.text
    loop._background._waiting.clear()
    with pytest.raises(InvalidInput, match="openai package"):
        loop.wrap_openai(object())


CALLING = 200, {"choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}
WITH_A_TOOL = [
    ("user_input", "東京の天気は？"),
    ("tool_call", {"city": "東京"}),
    ("tool_result", "sunny"),
    ("llm_response", "It is sunny."),
]


def get_weather(city: str) -> str:
    """Today's weather."""
    return "sunny"


def openai_of(script, kind=OpenAI):
    return kind(base_url=f"{script.url}/v1", api_key="none")


def only_conversation(store, loop):
    (events,) = conversations(store, loop).values()
    return [(kind, json.loads(text) if kind == "tool_call" else text) for kind, text in events]


def in_a_new_thread(coroutine):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def tokens(store):
    shop.learn(store)
    return store.value("SELECT (sum(input_tokens), sum(output_tokens)) FROM runs")


def test_streams_of_azure_and_gemini_and_two_choices_reach_the_agent_and_the_log(store, loop, script, caplog):
    def chunk(index=0, finish=None, **fields):
        return {"choices": [{"index": index, "finish_reason": finish, **fields}]}

    chunks = [
        {"choices": [], "prompt_filter_results": []},
        chunk(content_filter_results={}),
        chunk(1, delta={"content": "Another."}),
        chunk(delta={"tool_calls": [CALL]}),
        chunk(1, "stop", delta={}),
        chunk(delta={"tool_calls": [CALL | {"id": "c2"}]}, finish="tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}},
    ]
    script.replies = [(200, chunks)]
    stream = loop.wrap_openai(openai_of(script)).chat.completions.create(
        model="m", messages=[user("東京の天気は？")], n=2, stream=True
    )
    assert len(list(stream)) == len(chunks)
    assert only_conversation(store, loop) == [WITH_A_TOOL[0], WITH_A_TOOL[1], WITH_A_TOOL[1]]
    assert tokens(store) == (9, 4) and "not logged" not in caplog.text


def test_responses_that_branch_share_a_conversation_or_run_in_the_background(store, loop, script):
    def reply(name, status="completed"):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": name.upper()}]}
        return 200, {"id": name, "status": status, "output": [said] * (status == "completed")}

    script.replies = [*map(reply, "abcde"), reply("f", "queued"), reply("f", "in_progress"), reply("f")]
    responses = loop.wrap_openai(openai_of(script)).responses
    responses.create(model="m", input="one")
    for text in ("two", "three"):
        responses.create(model="m", input=text, previous_response_id="a")
    responses.create(model="m", input="four", conversation="conv_1")
    responses.create(model="m", input="five", conversation={"id": "conv_1"})
    responses.create(model="m", input="six", background=True)
    assert [responses.retrieve("f").status for _ in range(3)] == ["in_progress", "completed", "completed"]

    said = sorted(" ".join(text for _, text in events) for events in conversations(store, loop).values())
    assert said == ["four D five E", "one A three C", "one A two B", "six F"]


def test_a_trimmed_history_in_a_named_trace_and_a_call_that_is_made_again_double_nothing(store, loop, script):
    script.replies = ["A", (400, {"error": {"message": "busy"}}), "B", "C"]
    create = loop.wrap_openai(openai_of(script), trace_id="t").chat.completions.create
    history = [user("one"), create(model="m", messages=[user("one")]).choices[0].message, user("two")]
    with pytest.raises(Exception, match="busy"):
        create(model="m", messages=history)
    create(model="m", messages=[create(model="m", messages=history).choices[0].message, user("three")])
    assert [text for _, text in only_conversation(store, loop)] == ["one", "A", "two", "B", "three", "C"]
    assert tokens(store) == (300, 21)


def test_advice_and_memories_reach_the_prompt_of_each_step_and_are_not_logged(store, script, monkeypatch):
    monkeypatch.setenv("LOOP_ADVICE_HOLDOUT", "0")
    loop, task = Loop(), "Please cancel the order I placed."
    shop.learn(store, *map(shop.cancelling, (1, 4, 7)))
    loop.knowledge.add("Prefers refunds as vouchers.", user_id="ann")
    script.replies = [CALLING, "Done."]
    create = loop.wrap_openai(openai_of(script), user_id="ann", advise=True, memories=True).chat.completions.create
    history = [user(task)]
    history += [create(model="m", messages=history).choices[0].message]
    create(model="m", messages=[*history, {"role": "tool", "tool_call_id": "c1", "content": "ok"}])

    first, second = (request["messages"][0]["content"] for request in script.requests)
    assert first == second and re.fullmatch(rf"(?s)<memories>.*vouchers.*<advice>.*cancel_order.*\n\n{task}", first)
    logged = loop.query("SELECT event_type, content FROM events WHERE user_id = 'ann'")
    assert list(logged.event_type).count("retrieval") == 1 and not logged.content.str.contains("<").any()
    assert history[0] == user(task)


def test_anthropic_plain_and_streamed_against_a_real_server(store, loop, ollama_url):
    server, short = {"base_url": ollama_url, "api_key": "none"}, {"model": "smollm2", "max_tokens": 6}
    client, history = loop.wrap_anthropic(Anthropic(**server)), [user("Name a colour.")]
    first = client.messages.create(messages=history, system="Be brief.", **short)
    history += [{"role": "assistant", "content": first.content}, user("And an animal?")]
    with client.messages.stream(messages=history, system="Be brief.", **short) as stream:
        second = stream.get_final_message()
    assert [text for _, text in only_conversation(store, loop)] == [
        *("Be brief.", "Name a colour.", first.content[0].text.strip()),
        *("And an animal?", second.content[0].text.strip()),
    ]
    assert tokens(store)[1] == first.usage.output_tokens + second.usage.output_tokens


def test_anthropics_streamed_tool_use(store, loop, script):
    usage, block = {"input_tokens": 5, "output_tokens": 1}, {"type": "tool_use", "id": "c1", "name": "get_weather"}
    pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in ('{"city"', ': "東京"}')]
    events = [
        {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block | {"input": {}}},
        *({"type": "content_block_delta", "index": 0, "delta": piece} for piece in pieces),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 8}},
    ]
    answer = {"role": "assistant", "content": [{"type": "text", "text": "It is sunny."}], "usage": usage}
    script.replies = [(200, events), (200, answer)]

    async def agent():
        create = loop.wrap_anthropic(AsyncAnthropic(base_url=script.url, api_key="none")).messages.create
        history = [user("東京の天気は？")]
        assert len([each async for each in await create(model="m", max_tokens=9, messages=history, stream=True)]) == 5
        history += [{"role": "assistant", "content": [block | {"input": {"city": "東京"}}]}]
        history += [user([{"type": "tool_result", "tool_use_id": "c1", "content": "sunny"}])]
        await create(model="m", max_tokens=9, messages=history)

    in_a_new_thread(agent())
    assert only_conversation(store, loop) == WITH_A_TOOL and tokens(store) == (10, 9)


def test_a_langgraph_agent_logs_its_thread_with_tools_and_usage_and_gets_memories(store, loop, script):
    loop.knowledge.add("Lives in Tokyo.", user_id="ann")
    script.replies = [CALLING, "It is sunny."]
    model = loop.wrap_langchain(ChatOpenAI(model="m", base_url=f"{script.url}/v1", api_key="none"), memories=True)
    agent = create_agent(model, [get_weather], checkpointer=InMemorySaver())
    state = agent.invoke(
        {"messages": [user("東京の天気は？")]}, {"configurable": {"thread_id": "t9", "user_id": "ann"}}
    )

    assert only_conversation(store, loop) == WITH_A_TOOL and list(conversations(store, loop)) == [("t9", "ann")]
    assert "Lives in Tokyo" in script.requests[1]["messages"][0]["content"] and "Lives" not in str(state)
    assert store.value("SELECT count() FROM events WHERE metadata LIKE '%s weather%'") == 1 and tokens(store) == (
        100,
        7,
    )


def test_a_langchain_model_streams_from_a_real_server(store, loop, ollama_url):
    short = {"max_tokens": 6}  # LangChain's own option is sent under a name that Ollama ignores
    model = loop.wrap_langchain(
        ChatOpenAI(model="smollm2", base_url=f"{ollama_url}/v1", api_key="none", extra_body=short)
    )

    async def stream():
        return "".join([chunk.content async for chunk in model.astream("Name a city.")])

    said = {
        "".join(chunk.content for chunk in model.stream("Name a river.")).strip(),
        in_a_new_thread(stream()).strip(),
    }
    assert {events[1][1] for events in conversations(store, loop).values()} == said


def test_the_openai_agents_sdk_logs_through_a_wrapped_client(store, loop, script):
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    call = {"type": "function_call", "id": "fc1", "call_id": "c1", **CALL["function"]}
    text = {"type": "output_text", "text": "It is sunny.", "annotations": []}
    answer = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [text]}
    script.replies = [(200, {"id": each["id"], "output": [each], "usage": usage}) for each in (call, answer)]
    model = agents.OpenAIResponsesModel("m", loop.wrap_openai(openai_of(script, AsyncOpenAI)))
    agent = agents.Agent(name="weather", model=model, tools=[agents.function_tool(get_weather)])

    done = in_a_new_thread(
        agents.Runner.run(agent, "東京の天気は？", run_config=agents.RunConfig(tracing_disabled=True))
    )
    assert done.final_output == "It is sunny."
    assert only_conversation(store, loop) == WITH_A_TOOL and tokens(store) == (10, 4)


def test_the_example_agent_needs_fewer_tries_once_it_has_learned(store, script, serve, monkeypatch, capsys):
    def model(request):
        """Takes the state from whatever in its prompt spells it."""
        said = json.dumps(request["messages"])
        arguments = {"ticket_id": re.findall(r"T-\d+", request["messages"][0]["content"])[-1]}
        arguments["state"] = "ON_HOLD" if "ON_HOLD" in said else "paused"
        call = {"id": f"c{len(said)}", "function": {"name": "set_state", "arguments": json.dumps(arguments)}}
        calling = 200, {"choices": [{"message": {"role": "assistant", "tool_calls": [call | {"type": "function"}]}}]}
        return "Paused." if "Saved." in said else calling

    script.replies = [model]
    monkeypatch.setenv("LOOP_URL", serve(advice_holdout=0))
    monkeypatch.setattr(learning_agent, "time", SimpleNamespace(sleep=lambda _: shop.learn(store)))
    learning_agent.main("m", f"{script.url}/v1", tasks=2)
    assert capsys.readouterr().out.splitlines() == ["Task 1: done on try 2", "Task 2: done on try 1"]
