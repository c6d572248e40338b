"""Python, HTTP, MCP and the commands agree on whose entries a call may see."""

import httpx
import pytest
from mcp import Client

from loop_pipeline import InvalidInput, Loop
from loop_pipeline.settings import Settings
from loop_pipeline.web.mcp import create_server
from loop_pipeline_tests.knowledge.conversations import learn, talk
from loop_pipeline_tests.support.commands import loop, printed
from loop_pipeline_tests.web.test_mcp import in_a_thread

SAID = {"ann": "I am allergic to peanuts.", "bo": "I am allergic to latex."}


@pytest.fixture(autouse=True)
def _two_users(store):
    learn(store, *(talk(f"of-{user}", said, user_id=user) for user, said in SAID.items()))


def found_at_each_door(url):
    search, found = {"query": "allergic", "mode": "keyword"}, []

    async def converse():
        async with Client(create_server(Settings())) as client:
            found.append((await client.call_tool("search_knowledge", search)).structured_content)

    in_a_thread(converse)
    found += [Loop().search(**search).model_dump(), httpx.post(f"{url}/v1/search", json=search).json()]
    assert all(each.keys() == {"config_version", "hits"} for each in found)
    found.append(loop("search", "allergic", "--mode", "keyword"))
    return [[hit["text"] for hit in each["hits"]] for each in found]


def test_only_the_operators_search_shows_private_entries_and_apart_from_the_hits(url):
    assert found_at_each_door(url) == [[]] * 4
    found = loop("search", "allergic", "--mode", "keyword", "--user", "ann")
    assert [hit["text"] for hit in found["hits"]] == [SAID["ann"]]
    assert [(hit["owner"], hit["text"]) for hit in found["private"]] == [("bo", SAID["bo"])]
    hits, private = printed("search", "allergic", "--mode", "keyword").stdout.split("An agent would not get them")
    assert ("No hits" in hits, "Private to ann" in private, SAID["ann"] in private) == (True, True, True)


def test_the_default_user_is_the_user_of_calls_that_name_none(serve, monkeypatch):
    monkeypatch.setenv("LOOP_DEFAULT_USER", "ann")
    remote = Loop(url=(url := serve()))
    assert found_at_each_door(url) == [[SAID["ann"]]] * 4
    assert [each.text for each in remote.memories() + Loop().memories()] == [SAID["ann"]] * 2
    assert [each["text"] for each in loop("knowledge", "list")] == [SAID["ann"]]
    assert [each.text for each in remote.memories("bo")] == [SAID["bo"]]


def test_a_user_can_forget_their_own_entries_and_no_others(url):
    remote = Loop(url=url)
    of_ann, of_bo = (remote.memories(user)[0].knowledge_id for user in SAID)
    shared = remote.knowledge.add("The canteen serves no peanuts.").knowledge_id
    for user, knowledge_id in [("ann", of_bo), ("ann", shared), ("ann", "0" * 32), ("", of_ann), ("", shared)]:
        with pytest.raises(InvalidInput, match=r"no entry of that id|user id is empty"):
            remote.forget_memory(user, knowledge_id)

    assert remote.forget_memory("ann", of_ann).knowledge_ids == [of_ann]

    assert Loop().forget_memory("ann", of_ann).knowledge_ids == []
    assert [hit.knowledge_id for hit in remote.search("peanuts", mode="keyword", user_id="ann").hits] == [shared]
    assert loop("knowledge", "forget", of_bo, "--user", "bo") == {"knowledge_ids": [of_bo]}
    assert remote.memories("ann") == remote.memories("bo") == []
