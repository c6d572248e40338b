"""Projects and their tokens."""

import json

import dagster as dg
import httpx
import pytest

from loop_pipeline import InvalidInput, Loop, LoopError
from loop_pipeline.defs.launch import open_instance
from loop_pipeline.defs.projects import project_definitions
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.projects import Projects
from loop_pipeline_tests.forget.stores import holding, run_all
from loop_pipeline_tests.support.commands import loop
from loop_pipeline_tests.test_planted_tokens import EXCHANGES, TASK, Logs

FACT = {"event_type": "document", "content": "The vault opens at dawn."}


@pytest.fixture(autouse=True)
def projects(settings):
    yield (projects := Projects(settings))
    for name in projects.ids():
        projects.delete(name)


def test_nothing_of_one_project_reaches_another_through_any_door(store, serve, browser):
    logs, url = Logs(0), serve()
    Loop(url=url, project="acme-jp").log([*logs.events, FACT])
    run_all(acme := open_store(Settings(project="acme-jp")))
    tokens = ["vault", *list(logs.met)[::8]]
    assert holding(acme, *tokens) > {"events", "knowledge_entries"} and not holding(store, *tokens)

    def served(client, user="user-0"):
        hits = [client.search(asked.format(""), user_id=user).hits for asked, _ in EXCHANGES]
        return [*hits, client.advise(TASK.format("")).text, client.memories(user), client.outcomes()]

    assert all(served(Loop(url=url, project="acme-jp")))
    assert not any(served(Loop(url=url))) and not any(served(Loop(project="other")))

    page = browser.new_page(base_url=url)
    page.goto("/projects")
    page.get_by_role("link", name="acme-jp").click()
    page.locator("#runs").click()
    page.locator("#runs td.text a").first.click()
    page.get_by_role("textbox").fill("ana")
    page.get_by_role("button", name="Start").click()
    page.get_by_text("You serve").first.wait_for(state="attached")
    page.goto("/projects/acme-jp/knowledge/new")
    page.get_by_label("Text").fill("Badges are blue.")
    page.get_by_role("button", name="Add").click()
    page.get_by_role("button", name="Pin").click()
    page.get_by_role("button", name="Unpin").wait_for()
    assert holding(acme, "Badges") and not holding(store, "Badges")
    assert page.goto("/projects/typo/dashboard").status == 404


def test_an_agents_token_logs_and_asks_in_its_own_project_and_nothing_else(serve):
    url = serve(token="root-secret")
    agent, operator = (loop("--project", "acme", "tokens", "create", "--role", role) for role in ("agent", "operator"))
    entry = Loop(url=url, token=operator["token"]).knowledge.add("The vault opens at dawn.")
    client = Loop(url=url, token=agent["token"])
    assert client.log([{"trace_id": "t", "event_type": "user_input", "content": "Hi"}]).new == 1
    assert client.search("vault", mode="keyword").hits[0].text == entry.text
    assert Loop(url=url, token="root-secret").search("vault", mode="keyword").hits == []
    with pytest.raises(InvalidInput, match="only an operator"):
        client.log([FACT])
    with pytest.raises(LoopError, match="another project"):
        Loop(url=url, token=operator["token"], project="default").topics()

    def status(token, path, method="GET"):
        return httpx.request(method, url + path, headers={"Authorization": f"Bearer {token}"}).status_code

    closed = ["/dashboard", "/editor/api/queue", "/v1/review", "/v1/outcomes", f"/v1/knowledge/{entry.knowledge_id}"]
    assert {(status(agent["token"], path), status(operator["token"], path)) for path in closed} == {(403, 200)}
    assert status(agent["token"], f"/projects/acme/v1/knowledge/{entry.knowledge_id}/retire", "POST") == 403
    assert status(agent["token"].replace(".acme.", ".default."), "/v1/topics") == 401
    assert agent["token"] not in json.dumps(loop("--project", "acme", "tokens"))
    loop("--project", "acme", "tokens", "revoke", agent["token_id"])
    assert status(agent["token"], "/v1/topics") == 401


def test_a_project_is_backed_up_deleted_and_restored_alone(store, settings, serve, tmp_path):
    client = Loop(url=serve(), project="acme")
    client.knowledge.add("The vault opens at dawn.")
    Loop().knowledge.add("The gate opens at noon.")
    assert client.search("opens", mode="keyword").hits
    (settings.home / "projects/acme/loop.toml").write_text("max_attempts = 7")
    loop("--project", "acme", "backup", tmp_path / "acme.zip")

    loop("projects", "delete", "acme", "--yes")
    assert loop("projects") == [{"name": "default"}] and not (settings.home / "projects/acme").exists()
    assert client.search("opens", mode="keyword").hits == [] and holding(store, "gate")
    loop("--project", "again", "restore", tmp_path / "acme.zip")
    assert list(Loop(project="again").query("SELECT text FROM knowledge").text) == ["The vault opens at dawn."]
    assert (Settings(project="again").max_attempts, Settings().max_attempts) == (7, 3)


@pytest.mark.parametrize("name", ["../x", "Acme", "a__b", "a b", "x" * 41])
def test_a_bad_name_is_refused(name):
    for url in (None, "http://127.0.0.1"):
        with pytest.raises(InvalidInput, match="project's name"):
            Loop(url=url, project=name)


def test_a_project_does_not_pull_the_default_projects_langfuse(monkeypatch):
    monkeypatch.setenv("LOOP_LANGFUSE_URL", "http://127.0.0.1:1")
    assert Settings().langfuse_url and not Settings(project="acme").langfuse_url


def test_one_sensor_runs_the_projects_that_have_input_and_each_is_backfilled_alone(settings):
    defs, acme = project_definitions(), Loop(project="acme")
    job = defs.resolve_job_def("run_project")
    with open_instance(settings) as instance:

        def tick():
            with dg.build_sensor_context(instance_ref=instance.get_ref(), definitions=defs) as context:
                result = defs.resolve_sensor_def("projects_sensor").evaluate_tick(context)
            instance.add_dynamic_partitions("loop_projects", ["acme"])
            return result.run_requests

        acme.log([FACT])
        (request,) = tick()
        assert job.execute_in_process(instance=instance, partition_key="acme", tags=request.tags).success
        assert acme.search("When does the vault open?").hits and not tick()
        acme.log([FACT | {"content": "The gate opens at noon."}])
        assert [each.partition_key for each in tick()] == ["acme"]

        assert job.execute_in_process(instance=instance, partition_key="acme").success
        assert len(acme.query("SELECT 1 FROM embeddings")) == 2 and Loop().query("SELECT 1 FROM knowledge").empty
        assert instance.get_runs(dg.RunsFilter(tags={"loop/project": "acme"}))
        assert not instance.get_latest_materialization_event(dg.AssetKey("knowledge"))
