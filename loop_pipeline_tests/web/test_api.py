import html
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from openai.types.chat import ChatCompletionMessage

from loop_pipeline import InvalidInput, Loop, LoopError, Outage
from loop_pipeline.demo import SAMPLE
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.knowledge.stages import stages as knowledge_stages
from loop_pipeline.search.stages import embedding_stages
from loop_pipeline.store.embedded.engine import Engine, free_port
from loop_pipeline_tests.advice import shop

HELLO = {"trace_id": "t", "event_type": "user_input", "content": "こんにちは"}
EXAMPLE = Path(__file__).parents[2] / "examples" / "orchestrator.py"


def test_the_remote_client_gives_the_local_clients_results_and_repeats_store_nothing(url, store, fact):
    local, remote = Loop(), Loop(url=url)
    question = HELLO | {"turn_id": 1, "timestamp": datetime(2025, 3, 4, tzinfo=UTC)}
    turn = {"trace_id": "t", "turn_id": 1, "mode": "keyword"}
    assert (remote.log([question]).new, local.log([question]).duplicates) == (1, 1)
    found = remote.search("staging port", **turn)
    assert (found.hits[0].text, found) == (fact, local.search("staging port", **turn))
    assert (remote.feedback("t", 1, "positive").new, local.feedback("t", 1, "positive").duplicates) == (1, 1)
    assert remote.config() == local.config()
    types = store.column("SELECT event_type FROM events WHERE trace_id = 't' AND turn_id = '1' ORDER BY timestamp")
    assert types == ["user_input", "retrieval", "feedback"]


@pytest.mark.parametrize("remote", [False, True])
def test_chat_messages_are_logged_as_they_are_and_a_longer_history_adds_only_its_end(url, store, remote):
    loop, rules = Loop(url=url if remote else None), {"role": "system", "content": "Be brief."}
    history = [rules, {"role": "user", "content": "Hi"}, ChatCompletionMessage(role="assistant", content="Hello")]
    assert loop.log({"id": "c", "user_id": "u", "messages": history}).new == 3
    assert loop.log([{"id": "c", "user_id": "u", "messages": [*history, history[1]]}, HELLO]).new == 2
    assert loop.feedback("c", 1, "negative", comment="Too curt.").new == 1
    sql = "SELECT (turn_id, content, JSONExtractString(metadata, 'comment')) FROM events WHERE trace_id = 'c'"
    assert store.column(sql + " ORDER BY timestamp, position")[1:] == [
        ("1", "Hi", ""),
        ("1", "Hello", ""),
        ("2", "Hi", ""),
        ("1", "negative", "Too curt."),
    ]

    other = [rules, {"role": "user", "content": "Bye"}]
    assert [loop.log(messages).new for messages in (history, other, other)] == [3, 2, 0]
    assert store.value("SELECT uniqExact(trace_id) FROM events WHERE event_type = 'system'") == 3


def test_advice_and_memories_are_the_same_over_http_and_advice_is_logged(url, store, settings):
    local, remote = Loop(), Loop(url=url)
    local.log(map(json.loads, (SAMPLE / "tasks.jsonl").read_text().splitlines()))
    local.log([HELLO | {"user_id": "u", "content": "Remember that I'm allergic to peanuts."}])
    shop.learn(store)
    for stage in knowledge_stages(store, settings):
        run_stage(store, stage)

    advice = remote.advise("The disk of our database is full.", trace_id="new", turn_id=1)
    assert advice == local.advise("The disk of our database is full.")
    assert advice.procedures[0].tools[-1] == "resize_database"
    logged = local.query("SELECT metadata FROM events WHERE trace_id = 'new'").metadata.item()
    assert json.loads(logged)["retrieved_ids"] == [advice.procedures[0].knowledge_id]
    assert "peanuts" in remote.memories("u")[0].text
    assert (remote.memories("u"), remote.memories("another")) == (local.memories("u"), [])


def test_the_remote_client_raises_the_local_clients_errors(url):
    for call, cause in [
        (lambda loop: loop.log([HELLO, HELLO | {"event_type": "chat"}]), "Event 2"),
        (lambda loop: loop.log(["hello"]), "must be an object"),
        (lambda loop: loop.log([HELLO, {"messages": [{"role": "narrator"}]}]), "Event 2: .*'narrator' is unknown"),
        (lambda loop: loop.advise(" "), "task is empty"),
        (lambda loop: loop.memories(""), "user id is empty"),
        (lambda loop: loop.feedback("t", "1", "great"), "positive, negative"),
        (lambda loop: loop.search("x" * 20_000), "LOOP_MAX_QUERY_CHARS"),
        (lambda loop: loop.search("x", trace_id="t"), "both trace_id and turn_id"),
        (lambda loop: loop.search("x", mode="fuzzy"), "keyword"),
        (lambda loop: loop.ask("x"), "LOOP_OLLAMA_MODEL"),
    ]:
        errors = []
        for loop in (Loop(), Loop(url=url)):
            with pytest.raises(LoopError, match=cause) as raised:
                call(loop)
            errors.append((raised.type, str(raised.value)))
        assert errors[0] == errors[1]


def test_a_client_with_no_server_says_where_it_looked():
    with pytest.raises(Outage, match=r"Cannot reach the loop at 127\.0\.0\.1"):
        Loop(url=f"http://127.0.0.1:{free_port()}").config()
    with pytest.raises(InvalidInput, match="must read like"):
        Loop(url="localhost:8000")


def test_a_malformed_request_is_told_what_is_wrong(url):
    typed = {"Content-Type": "application/json"}
    for path, request, cause in [
        ("events", {"content": b"[{", "headers": typed}, "not valid JSON"),
        ("events", {"json": 5}, "list of events"),
        ("events", {"content": b"[]"}, "application/json"),
        ("search", {"json": {"q": "x"}}, "query: Field required"),
        ("search", {"content": rb'{"query": "\ud83d"}', "headers": typed}, "nicode"),
        ("search", {"content": rb'{"query": "x", "segment": "\ud83d"}', "headers": typed}, "Unicode"),
        ("search", {"data": {"query": "x"}}, "application/json"),
    ]:
        response = httpx.post(f"{url}/v1/{path}", **request)
        assert response.is_client_error and cause in response.json()["detail"], response.text


def test_concurrent_single_events_are_all_stored_in_fewer_parts(url, store):
    loop = Loop(url=url)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: loop.log([HELLO | {"trace_id": number}]), range(64)))
    assert store.value("SELECT uniqExact(trace_id) FROM events") == 64
    blocks = "SELECT max(max_block_number) - min(min_block_number) + 1 FROM system.parts"
    assert store.value(blocks + " WHERE database = currentDatabase() AND table = 'events' AND active AND rows") <= 32


def test_the_api_answers_503_while_the_store_is_down_and_recovers(own_home, serve):
    engine = Engine(own_home)
    address = engine.ensure_running(idle_minutes=5)
    engine.stop()
    url = serve(clickhouse_url=address.url)
    for number in range(2):  # down from the start, and down in the middle of work
        answers = [httpx.get(f"{url}/{path}") for path in ("health", "dashboard")]
        answers.append(httpx.post(f"{url}/v1/events", json=[HELLO]))
        assert [(answer.status_code, address.password in answer.text) for answer in answers] == [(503, False)] * 3
        engine.ensure_running(idle_minutes=5)
        assert Loop(url=url).log([HELLO]).duplicates == number
        assert httpx.get(f"{url}/health").json() == {"status": "ok"}
        engine.stop()


def test_openapi_and_its_page_describe_the_routes_with_nothing_from_elsewhere(url):
    schema, page = httpx.get(f"{url}/openapi.json").json(), httpx.get(f"{url}/docs").text
    assert {"/v1/events", "/v1/search", "/v1/feedback", "/v1/config", "/v1/traces", "/health"} <= schema["paths"].keys()
    assert schema["components"]["schemas"]["NewEvent"]["required"] == ["event_type", "content"]
    assert "POST /v1/events" in page and "//" not in page.replace(url, "")
    assert schema["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert all(route["security"] for methods in schema["paths"].values() for route in methods.values())


def test_the_examples_on_the_api_page_work_as_they_stand(url):
    examples = re.findall(r"<pre>(.*?)</pre>", httpx.get(f"{url}/docs").text, re.DOTALL)
    assert len(examples) >= 7
    for example in map(html.unescape, examples):
        done = subprocess.run(f"{example} --fail-with-body", shell=True, capture_output=True, text=True)
        assert done.returncode == 0, example + done.stdout


def test_the_example_orchestrator_logs_searches_answers_and_records_feedback(url, store, settings, fact):
    for stage in embedding_stages(store, settings):
        run_stage(store, stage)
    typed = "Which port does the staging server listen on?\n+\n"
    done = subprocess.run([sys.executable, EXAMPLE, url], input=typed, capture_output=True, text=True, check=True)
    assert done.stdout == f"{fact} [1]\n"
    logged = store.column("SELECT event_type FROM events WHERE turn_id = '1' ORDER BY timestamp")
    assert logged == ["user_input", "retrieval", "llm_response", "feedback"]


def test_the_client_imports_nothing_heavy(url):
    code = f"import sys; from loop_pipeline import Loop; Loop(url={url!r}).memories('u'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "httpx" in modules
    assert not {"torch", "dagster", "fastapi", "onnxruntime", "chdb"} & set(modules)
