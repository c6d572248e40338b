"""An operator's decisions, from Python, HTTP, the command line and a file."""

import csv
import json
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from loop_pipeline import InvalidInput, Loop
from loop_pipeline.cli import app
from loop_pipeline.forget import forget
from loop_pipeline.knowledge.curation import curator, decisions
from loop_pipeline.knowledge.leaks import find_leaks
from loop_pipeline.settings import Settings
from loop_pipeline.store.tables import TABLES
from loop_pipeline.web.app import create_app
from loop_pipeline_tests.knowledge.conversations import (
    PORT,
    document,
    feedback,
    history,
    learn,
    redo,
    retrieval,
    statuses,
    talk,
    texts,
    told,
    tool,
)

OLD, NEW = "Staging uses port 5432.", "Staging uses port 6432."
EXPORTED = "SELECT text, tags, owner, status FROM knowledge_history WHERE status IN ('current', 'retired') ORDER BY 1"
PETS = "Dogs are welcome in the lobby."


@pytest.fixture
def loop(settings):
    return Loop()


def found(loop, query, **options):
    return [hit.text for hit in loop.search(query, **{"mode": "keyword"} | options).hits]


def learned(store):
    learn(store, told("a", PORT, OLD))
    return store.value("SELECT knowledge_id FROM knowledge")


def tomorrow(store, events):
    return [event | {"timestamp": store.now() + timedelta(days=1, seconds=n)} for n, event in enumerate(events)]


def command(*args, code=0):
    done = CliRunner().invoke(app, ["knowledge", *map(str, args)])
    assert done.exit_code == code, (done.output, done.exception)
    return json.loads(done.stdout) if "--json" in args else done.stdout


def test_each_decision_shows_in_the_next_search_of_another_client_and_is_logged(store, loop):
    agent = Loop()
    assert found(agent, "dogs") == []
    entry = loop.knowledge.add(PETS, tags=["pets"], by="kim", reason="Asked daily")
    known = entry.knowledge_id
    assert (entry.source_type, entry.status, entry.tags) == ("curated", "current", ["pets"])
    assert found(agent, "Can I bring my puppy into the hotel entrance?", mode="vector") == [PETS]
    assert loop.knowledge.edit(known, "Cats are welcome in the lobby.").knowledge_id == known
    assert (found(agent, "dogs"), found(agent, "cats", tags=["pets"])) == ([], ["Cats are welcome in the lobby."])
    assert loop.knowledge.retire(known).status == "retired" and found(agent, "cats") == []
    assert loop.knowledge.restore(known).status == "current" and found(agent, "cats")

    log = loop.knowledge.decisions(known)
    assert [each.action for each in log] == ["restore", "retire", "edit", "add"]
    assert (log[2].previous_text, log[3].by, log[3].reason) == (PETS, "kim", "Asked daily")
    assert log[0].by and log[0].decided_at > log[3].decided_at

    again = loop.knowledge.add(PETS)
    assert again.knowledge_id not in ("", known) and loop.knowledge.add(PETS).knowledge_id == again.knowledge_id
    before = history(store)
    redo(store)
    assert history(store) == before and len(before) == 2


def test_an_entry_for_one_user_is_kept_as_written_and_theirs_alone_and_goes_with_them(store, loop):
    loop.knowledge.add("Send invoices to ann@example.com.", user_id="ann")
    assert found(loop, "invoices", user_id="ann") == ["Send invoices to ann@example.com."] and not find_leaks(store)
    assert found(loop, "invoices", user_id="bo") == found(loop, "invoices") == []
    forget(store, store.settings, "user", "ann")
    redo(store)
    assert history(store) == loop.knowledge.decisions() == []


def test_an_edit_outlasts_backfills_feedback_and_the_agents_word_but_not_a_tools(store, loop):
    known = learned(store)
    loop.knowledge.edit(known, NEW)
    later = talk("b", PORT, OLD), told("c", PORT, "It is 7432."), talk("d", PORT, "Staging runs on port 5432.")
    learn(store, *(tomorrow(store, each) for each in later), told("a", PORT, OLD, feedback("negative")))
    redo(store)
    assert (loop.knowledge.get(known).text, statuses(store)[NEW]) == (NEW, "current")
    assert not [text for text in texts(store) if "5432" in text]
    checked = told("e", PORT, tool("get_service", {"name": "staging"}, {"port": 8432}), "It is 8432.")
    learn(store, tomorrow(store, checked), settings=Settings(shareable_tools="get_service"))
    assert statuses(store)[NEW] == "replaced"


def test_a_retired_entry_stays_out_in_any_wording(store, loop):
    learn(store, told("a", "How long are build artifacts kept?", "Build artifacts are kept for 21 days.", day=5))
    known = loop.knowledge.retire(store.value("SELECT knowledge_id FROM knowledge")).knowledge_id
    learn(store, talk("b", "How long do we retain build artifacts?", "We retain them for 21 days.", day=1))
    redo(store)
    assert texts(store) == []
    assert loop.knowledge.restore(known).conversations == 4


def test_a_replaced_entry_can_be_restored_and_a_new_version_replaces_an_edited_document(store, loop):
    known = learned(store)
    learn(store, told("b", PORT, NEW, day=2), document("v1", "Limit: 10", document_key="limits"))
    with pytest.raises(InvalidInput, match="Restore it first"):
        loop.knowledge.pin(known)
    loop.knowledge.restore(known)
    loop.knowledge.edit(store.value("SELECT knowledge_id FROM knowledge WHERE text = 'Limit: 10'"), "Limit: 11")
    learn(store, document("v2", "Limit: 20", day=2, document_key="limits"))
    assert statuses(store, "") == {OLD: "current", NEW: "current", "Limit: 11": "replaced", "Limit: 20": "current"}


def test_a_pinned_entry_is_not_replaced_until_it_is_unpinned(store, loop):
    known = learned(store)
    assert loop.knowledge.pin(known).pinned
    for user in ("ann", "bo"):
        learn(store, tomorrow(store, talk(user, PORT, retrieval(known), OLD, "No, it is 6432.", user_id=user)))
    loop.knowledge.approve(loop.knowledge.review().items[0].entry.knowledge_id)
    assert statuses(store, "")[OLD] == "current" and f"Q: {PORT}\nA: {OLD}" in found(loop, PORT, user_id="ann")
    assert loop.knowledge.unpin(known).status == "replaced"


def test_a_pinned_entry_outlasts_the_retention_and_an_unpinned_one_does_not(store, loop):
    pinned = loop.knowledge.pin(learned(store)).knowledge_id
    loop.knowledge.add(PETS)
    long_ago = [
        each.model_copy(update={"decided_at": each.decided_at - timedelta(days=400)})
        for each in loop.knowledge.decisions()
    ]
    for table in TABLES:  # as if the pipeline had stood still, and all had expired
        if table.name.startswith("knowledge") or table.name in ("events", "ledger"):
            store.execute("TRUNCATE TABLE {table:Identifier}", table=table.name)
    decisions.record(store, long_ago)
    learn(store)
    assert store.column("SELECT (knowledge_id, toDate(renewed_at) = today()) FROM knowledge") == [(pinned, 1)]
    due = f"SELECT unit_id FROM ({decisions.DECISIONS}) WHERE stored_at = toStartOfDay(now('UTC'))"
    assert store.column(due) == [pinned]


def test_a_decision_that_was_cut_short_is_finished_by_the_next_run(store, loop, monkeypatch):
    known = learned(store)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(curator, "write_entries", lambda *_: 1 / 0)
        loop.knowledge.retire(known)
    learn(store)
    assert statuses(store) == {OLD: "retired"}


def test_forgetting_takes_an_edit_with_its_sources_and_leaves_what_was_added(store, loop):
    loop.knowledge.edit(learned(store), NEW)
    loop.knowledge.add(f"Q: Are dogs welcome?\nA: {PETS}")
    learn(store, talk("b", "Are dogs welcome?", PETS))
    forget(store, store.settings, "trace", "a-u1", "a-u2", "a-u3", "b")
    redo(store)
    assert statuses(store) == {PETS: "current"}
    assert [each.action for each in loop.knowledge.decisions()] == ["add"]


@pytest.mark.parametrize("over_http", [False, True])
def test_http_gives_the_same_results_and_refusals(settings, loop, over_http):
    if over_http:
        loop = Loop("http://127.0.0.1:1")
        loop._service._http = TestClient(create_app(settings), headers=loop._service._http.headers)
    known = loop.knowledge.add("犬はロビーに入れます。", tags=["ペット"], user_id="ann").knowledge_id
    entry = loop.knowledge.edit(known, PETS, tags=[], by="kim", reason="In English")
    assert (entry.text, entry.tags, entry.user_id) == (PETS, [], "ann") and loop.knowledge.get(known) == entry
    assert loop.knowledge.pin(known).pinned and not loop.knowledge.retire(known).pinned
    assert [each.reason for each in loop.knowledge.decisions(limit=3)] == ["", "", "In English"]
    assert loop.knowledge.review().total == 0
    for call, arguments, message in [
        ("add", (" ",), "empty"),
        ("add", ("x" * 100_001,), "limit is 100,000"),
        ("add", ("a\ud800",), "Unicode"),
        ("add", ("a", [1]), "tag must be"),
        ("add", ("a", None, " "), "blank"),
        ("edit", ("nothing", "a"), "No entry"),
        ("retire", ("../search",), "No entry"),
        ("restore", (None,), "empty"),
        ("pin", (known,), "retired"),
        ("review", (0,), "limit"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            getattr(loop.knowledge, call)(*arguments)
    assert len(loop.knowledge.decisions()) == 4


def test_the_commands(store):
    known = command("add", OLD, "--tag", "db", "--reason", "From the wiki", "--json")["knowledge_id"]
    rival = command("add", NEW, "--json")["knowledge_id"]
    assert f"contradicts {known}" in command("review")
    assert command("reject", rival, "--json")["status"] == "retired"
    assert command("review", "--json") == {"total": 0, "items": []}
    assert command("edit", known, PETS, "--json")["tags"] == ["db"]
    assert command("pin", known) == command("show", known) == f"{known} (current, pinned)\n{PETS}\n"
    assert [each["reason"] for each in command("decisions", known, "--json")] == ["", "", "From the wiki"]


def rewrite(path, change, delimiter=","):
    rows = list(csv.DictReader(path.open(encoding="utf-8-sig", newline="")))
    change(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("Our knowledge\n\n")
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writerows([{name: name.replace("_", " ").title() for name in rows[0]}, *rows])


def test_an_exported_file_is_edited_and_imported(store, loop, tmp_path):
    port, path = learned(store), tmp_path / "knowledge.csv"
    formula = loop.knowledge.add('=1+1, "quoted"\n日本語', tags=["a,b", "c"]).knowledge_id
    pets, moved_on = loop.knowledge.add(PETS).knowledge_id, loop.knowledge.add("Lunch is at noon.").knowledge_id
    assert command("export", path, "--json") == {"entries": 4} and "'=1+1" in path.read_text("utf-8")
    loop.knowledge.retire(moved_on)
    assert sum(command("import", path, "--json").values()) == 4 and len(loop.knowledge.decisions()) == 4

    def change(rows):
        rows[0] |= {"text": NEW, "tags": "db; ops", "pinned": "TRUE"}
        rows[2]["status"] = "Retired"
        rows.append({"text": "I am vegan.", "user_id": "ann"})

    rewrite(path, change, ";")
    done = command("import", path, "--json")
    assert {name for name in done if done[name] == 1} == {"add", "edit", "pin", "retire"}
    entry = loop.knowledge.get(port)
    assert (entry.text, entry.tags, entry.pinned) == (NEW, ["db", "ops"], True)
    assert [loop.knowledge.get(each).status for each in (formula, pets, moved_on)] == ["current", "retired", "retired"]
    assert found(loop, "vegan", user_id="ann") and not found(loop, "vegan")

    for name in ("all.csv", "all.jsonl"):
        before = store.query(EXPORTED)
        command("export", tmp_path / name)
        for table in ("knowledge_entries", "knowledge_claims", "knowledge_decisions"):
            store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
        command("import", tmp_path / name)
        assert store.query(EXPORTED) == before


def test_a_file_with_a_bad_row_changes_nothing(store, loop, tmp_path):
    known, path = loop.knowledge.add(PETS).knowledge_id, tmp_path / "bad.csv"
    for content, message in [
        ("text,user\nFine.,ann\n", "line 2: there is no field user"),
        ("text,tags\nFine.,a\n,b\n", "line 3: The text is empty"),
        ("text,status\nFine.,gone\n", "line 2: status"),
        ("answer\nFine.\n", "no row names the column text"),
        (f"knowledge_id,text\n{known},One.\n{known},Two.\n", "same knowledge_id"),
        (f"knowledge_id,text,user_id\n{known},One.,ann\n", "another user"),
        (f"knowledge_id,text,exported_as\n{known},One.,v0\n", "changed since the export"),
    ]:
        path.write_text(content)
        assert message in str(CliRunner().invoke(app, ["knowledge", "import", str(path)]).exception)
    assert texts(store) == [PETS]
