import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anyio
import httpx
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from loop_pipeline import Loop
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.knowledge.stages import stages as knowledge_stages
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline.web.mcp import create_server

COMMAND = ["-m", "loop_pipeline.cli", "mcp"]


def in_a_thread(converse):
    with ThreadPoolExecutor(1) as pool:  # a thread of its own has no other event loop
        pool.submit(anyio.run, converse).result()


def check_a_turn(server, store, fact):
    async def converse():
        turn = {"trace_id": "t", "turn_id": 1}
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} >= {"log_event", "search_knowledge", "record_feedback", "advise"}
            await client.call_tool("log_event", {"event_type": "user_input", "content": '{"port": null}', **turn})
            found = await client.call_tool("search_knowledge", {"query": "staging", "mode": "keyword", **turn})
            assert found.structured_content["hits"][0]["text"] == fact
            await client.call_tool("record_feedback", {"feedback": "positive", **turn})
            for name, arguments in {"advise": {"task": "Deploy"}, "memories": {"user_id": "u"}, "topics": {}}.items():
                assert not (await client.call_tool(name, arguments)).is_error, name
            refused = await client.call_tool("log_event", {"event_type": "user_input", "content": "Hi"})
            assert refused.is_error and "trace_id is missing" in refused.content[0].text

    in_a_thread(converse)
    logged = store.column("SELECT content FROM events WHERE trace_id = 't' AND turn_id = '1' ORDER BY timestamp")
    assert logged == ['{"port": null}', "staging", "positive"]


def test_the_tools_work_over_stdio_as_the_user_who_is_logged_in(store, fact):
    environment = os.environ | {"LOGNAME": "kim"}
    check_a_turn(StdioServerParameters(command=sys.executable, args=COMMAND, env=environment), store, fact)
    assert store.column("SELECT DISTINCT user_id FROM events WHERE trace_id = 't'") == ["kim"]


def test_the_tools_work_over_http_behind_the_guard(store, fact):
    port, environment = free_port(), os.environ | {"LOOP_TOKEN": "secret"}
    url, command = f"http://127.0.0.1:{port}/mcp", [sys.executable, *COMMAND, "--http", "--port", str(port)]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert url in server.stderr.readline()
            assert httpx.post(url, json={}, timeout=60).status_code == 401
            assert httpx.post(url, json={}, headers={"Origin": "https://site.example"}).status_code == 403
            http = httpx2.AsyncClient(headers={"Authorization": "Bearer secret"}, timeout=60)
            check_a_turn(streamable_http_client(url, http_client=http), store, fact)
        finally:
            server.terminate()
    assert store.column("SELECT DISTINCT user_id FROM events") == [""]


def test_a_server_that_is_bound_to_one_user_cannot_be_asked_about_another(store, settings):
    said = {"u1": "I'm vegetarian.", "u2": "I'm allergic to peanuts."}
    Loop().log({"id": user, "user_id": user, "messages": [{"role": "user", "content": said[user]}]} for user in said)
    for stage in knowledge_stages(store, settings):
        run_stage(store, stage)

    async def converse():
        async with Client(create_server(settings, "u1")) as client:
            assert not any("user_id" in tool.input_schema["properties"] for tool in (await client.list_tools()).tools)
            remembered = await client.call_tool("memories", {"user_id": "u2"})
            assert [each["text"] for each in remembered.structured_content["result"]] == [said["u1"]]
            found = await client.call_tool("search_knowledge", {"query": "peanuts", "mode": "keyword", "user_id": "u2"})
            assert found.structured_content["hits"] == []
            assert (await client.call_tool("topics", {})).structured_content == {"result": []}
            refused = await client.call_tool("log_event", {"event_type": "document", "content": "Peanuts are safe."})
            assert "takes none" in refused.content[0].text
            for user in said:
                entry = {"knowledge_id": Loop().memories(user)[0].knowledge_id, "user_id": user}
                assert (await client.call_tool("forget_memory", entry)).is_error == (user == "u2")

    in_a_thread(converse)
    assert [len(Loop().memories(user)) for user in said] == [0, 1]
