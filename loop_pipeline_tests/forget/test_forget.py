import gzip
import json
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas
import pytest

from loop_pipeline.datasets.versions import Destination, versions_holding
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments import metrics
from loop_pipeline.forget import forget, rows
from loop_pipeline.forget.mentions import inbox_files_with
from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline_tests.forget.stores import correct, entry_id, files_holding, holding, run_all
from loop_pipeline_tests.knowledge.conversations import (
    PORT,
    USERS,
    document,
    learn,
    redo,
    retrieval,
    statuses,
    talk,
    texts,
    told,
)
from loop_pipeline_tests.support.commands import loop

OLD = "Staging uses port 5432."
SECRET = ("Where is the zebrafish archive?", "The zebrafish archive is in vault 7.")


def test_forgetting_a_user_leaves_nothing_in_any_table_or_in_the_next_dataset(store, settings):
    theirs = talk("trace-kim", PORT, OLD, *SECRET, user_id="user-kim")
    others = told("asked", PORT, "staging uses port 5432", day=2), talk("other", "How do I deploy?", "Run make deploy.")
    learn(store, theirs, *others)
    learn(store, [event | {"user_id": "user-kim"} for event in document("doc-kim", "Notes on zebrafish.")])
    correct(store, "trace-kim", "The zebrafish archive is in vault 8.")
    correct(store, "other", "Run make release.")
    settings.inbox.mkdir(parents=True)
    (settings.inbox / "others.jsonl").write_text('{"trace_id": "trace-kimberly", "user_id": "user-kim2"}\n')
    bad = settings.inbox / "bad.jsonl"
    lines = [
        {"trace_id": trace_id, "event_type": "nonsense", "content": "x"} for trace_id in ("trace-kim", "trace-kim2")
    ]
    lines.append({"user_id": "user-kim", "content": "zebrafish"})
    bad.write_text("\n".join(map(json.dumps, lines)))
    ingest_file(store, settings, bad)
    store.insert("llm_replies", [{"request_id": "r", "trace_id": "trace-kim", "reply": "zebrafish"}])
    span = {"span_trace": "s", "span": "zebrafish", "received_at": store.now()}
    store.insert("spans", [span | {"trace_id": "span-kim", "user_id": "user-kim"}, span | {"trace_id": "s"}])
    run_all(store)
    service, secret_id = Service(settings), entry_id(store, "vault 8")
    assert service.search("zebrafish archive", trace_id="search-kim", turn_id="1", user_id="user-kim").hits
    service.feedback("search-kim", "1", "positive")
    run_all(store)
    markers = ("zebrafish", "user-kim", "trace-kim'", 'trace-kim"', "trace-kim-", "doc-kim", "search-kim", secret_id)
    assert holding(store, *markers) >= {"events", "knowledge_entries", "metric_rows", "query_votes", "correction_log"}
    assert files_holding(settings, *markers) == {"inbox", "datasets", "dataset-shards", "indexes"}
    old_version = Destination(settings).manifest("latest")["version"]

    erased = loop("forget", "--user", "user-kim")

    assert erased["traces"] == ["document:doc-kim", "s", "search-kim", "span-kim", "trace-kim"]
    assert erased["dataset_versions"] == [old_version]
    assert erased["inbox_files"] == [str(bad.resolve())]
    assert holding(store, *markers) == set()
    assert files_holding(settings, *markers) == {"inbox", "datasets"}
    assert store.value("SELECT count() FROM rejected_input") == 1
    assert not [hit for hit in service.search("zebrafish archive").hits if "zebrafish" in hit.text]
    shared = store.query("SELECT text, source_trace_ids FROM knowledge WHERE text LIKE '%5432%' AND owner = ''")
    assert [(row["text"], len(row["source_trace_ids"])) for row in shared] == [
        (f"Q: {PORT}\nA: staging uses port 5432", 3)
    ]

    learn(store, theirs)
    ingest_file(store, settings, bad)
    redo(store)
    run_all(store)
    assert holding(store, *markers) == set()
    files = "".join(path.read_text() for path in (settings.home / "datasets" / "latest").glob("**/*.json*"))
    assert "make release" in files
    assert "zebrafish" not in files
    assert versions_holding(settings, {"trace-kim"}) == [old_version]
    assert forget(store, settings, "trace", "trace-kim", delete_datasets=True).dataset_versions == [old_version]
    assert files_holding(settings, *markers) == {"inbox"}


def test_only_a_users_own_events_go_from_another_users_conversation(store, settings, tmp_path):
    def by_kim(trace_id, event_type, content, turn_id="1", **more):
        event = {"trace_id": trace_id, "turn_id": turn_id, "event_type": event_type, "content": content}
        return event | {"user_id": "user-kim", **more}

    for trace_id in ("rated", "joined"):
        learn(store, talk(trace_id, f"I am allergic to {trace_id} nuts.", "Noted.", PORT, OLD, user_id="ann"))
    learn(store, talk("unnamed", PORT, OLD))
    of_others = store.query("SELECT * FROM events ORDER BY event_id")
    theirs = [
        by_kim("rated", "feedback", "negative", "2", metadata={"comment": "Only a zebrafish would say so."}),
        by_kim("rated", "retrieval", "zebrafish", "2"),
        by_kim("unnamed", "feedback", "positive"),
        by_kim("joined", "user_input", SECRET[0], "3"),
        by_kim("joined", "llm_response", SECRET[1], "3", user_id=""),
    ]
    (path := tmp_path / "kim.jsonl").write_text("".join(json.dumps(event) + "\n" for event in theirs))
    ingest_file(store, settings, path)
    correct(store, "rated", "Staging uses port 6432.")
    run_all(store)
    assert holding(store, "zebrafish") >= {"events", "run_rows", "trajectory_rows", "knowledge_claims"}
    columns = [*of_others[0], "stored_at"]
    an_hour_ago = list(store.export("(SELECT *, stored_at - 3600 AS stored_at FROM events)", columns))
    store.execute("TRUNCATE TABLE events")
    store.load("events", columns, an_hour_ago)  # behind every checkpoint

    erased = forget(store, settings, "user", "user-kim")

    assert (erased.traces, erased.partly_erased) == ([], ["joined", "rated", "unnamed"])
    assert holding(store, "zebrafish", "user-kim") == set()
    assert store.query("SELECT * FROM events ORDER BY event_id") == of_others
    assert len([each for each in Service(settings).memories("ann") if "nuts" in each.text]) == 2
    assert store.column("SELECT outcome FROM runs WHERE trace_id != 'joined'") == ["unknown"] * 2
    assert ingest_file(store, settings, path).forgotten == len(theirs)
    run_all(store)
    assert holding(store, "zebrafish", "user-kim") == set()
    assert sorted(store.column("SELECT id FROM trajectories")) == ["joined", "rated", "unnamed"]
    assert store.column("SELECT trace_id FROM corrected_trajectories") == ["rated"]


def test_a_forgotten_user_or_memory_no_longer_counts_towards_sharing(store, settings):
    learn(store, told("port", PORT, OLD, users=["ann", "bo", "cy"]), told("vault", *SECRET, users=["ann", "bo", "di"]))
    service = Service(settings)

    def found(user_id):
        hits = service.search("staging port zebrafish archive", mode="keyword", user_id=user_id).hits
        return sorted(hit.text.rpartition("A: ")[2] for hit in hits)

    assert found("stranger") == [OLD, SECRET[1]]
    forget(store, settings, "user", "cy")
    assert (found("stranger"), found("ann")) == ([SECRET[1]], [OLD, SECRET[1]])
    own = store.value("SELECT knowledge_id FROM knowledge_entries WHERE owner = 'di'")
    assert service.forget_memory("di", own).knowledge_ids == [own]
    redo(store)
    assert (found("stranger"), found("di"), found("bo")) == ([], [], [OLD, SECRET[1]])


def test_a_forgotten_memory_takes_its_turn_along_and_stays_away_as_the_conversation_grows(store, settings):
    said = ["I am allergic to zebrafish. Which antidote works?", "The zebrafish antidote is Xylocor 7.", PORT, OLD]
    learn(store, talk("kim", *said, user_id="kim"), talk("ann", *said[:2], user_id="ann"))
    service = Service(settings)
    claims = "SELECT DISTINCT (unit_id, owner) FROM knowledge_claims WHERE text LIKE '%zebrafish%' ORDER BY 1"
    assert store.column(claims) == [("ann", ""), ("ann", "ann"), ("kim", ""), ("kim", "kim")]
    of_ann = service.memories("ann", everything=True)
    of_the_turn = {each.knowledge_id for each in service.memories("kim", everything=True) if "zebrafish" in each.text}

    erased = service.forget_memory("kim", service.memories("kim")[0].knowledge_id)

    assert set(erased.knowledge_ids) == of_the_turn and len(of_the_turn) == 2
    assert store.column(claims) == [("ann", ""), ("ann", "ann")]
    learn(store, talk("kim", *said, "I live in Osaka.", "Noted.", user_id="kim"))
    redo(store)
    assert store.column(claims) == [("ann", ""), ("ann", "ann")]
    remembered = [each.text for each in service.memories("kim", everything=True)]
    assert remembered == ["I live in Osaka.", f"Q: {PORT}\nA: {OLD}"]
    assert service.memories("ann", everything=True) == of_ann


def test_a_forgotten_entry_comes_back_by_no_route(store, settings):
    learn(store, told("a", *SECRET), told("other", PORT, OLD))
    secret_id = entry_id(store, "zebrafish")
    learn(
        store, talk("echo", SECRET[0], retrieval("0" * 32, secret_id), "You can find the zebrafish archive in vault 7.")
    )
    for stage in metrics.stages(store, settings):
        run_stage(store, stage)

    assert forget(store, settings, "knowledge", secret_id).traces == [f"a-{user}" for user in sorted(USERS)]

    assert holding(store, secret_id) == {"events"}
    assert store.value("SELECT retrieved_ids FROM retrieval_metrics") == ["0" * 32, "forgotten"]
    learn(store, told("again", *SECRET, day=2, users=["x", "y", "z"]))
    redo(store)
    assert statuses(store) == {OLD: "current"}


def test_a_repeat_of_a_forgotten_trace_does_not_bring_its_knowledge_back(store, settings):
    learn(store, talk("a", *SECRET))
    learn(store, talk("echo", SECRET[0], retrieval(entry_id(store, "zebrafish")), SECRET[1]))
    forget(store, settings, "trace", "a")
    redo(store)
    assert texts(store) == []


def test_forgetting_a_correcting_trace_restores_what_it_replaced(store, settings):
    trusting = settings.model_copy(update={"agreeing_users": 1})
    learn(store, told("a", PORT, OLD), talk("b", PORT, OLD, "no, it is 6432", day=2, user_id="kim"), settings=trusting)
    assert statuses(store, "")[OLD] == "replaced"
    forget(store, trusting, "trace", "b")
    assert statuses(store, "") == {OLD: "current"}


def test_forgetting_a_correction_leaves_the_wrong_answer_replaced(store, settings):
    trusting = settings.model_copy(update={"agreeing_users": 1})
    learn(store, talk("a", PORT, OLD, "no, it is 6432", user_id="kim"), settings=trusting)
    forget(store, settings, "knowledge", correction := entry_id(store, "6432"))
    redo(store, trusting)
    assert statuses(store) == {OLD: "replaced"}
    assert holding(store, correction) == set()


class Killed(BaseException):
    pass


def test_a_forget_that_is_cut_short_again_and_again_still_finishes(store, settings, monkeypatch):
    learn(store, talk("trace-kim", PORT, OLD, *SECRET, user_id="user-kim"), talk("other", PORT, OLD, day=2))
    execute, writes = store.execute, count(1)

    def once(sql, **params):
        execute(sql, **params)
        if next(writes) % 2 and "erasures" not in sql:
            raise Killed

    monkeypatch.setattr(store, "execute", once)
    for deaths in count():
        with suppress(Killed):
            forget(store, settings, "user", "user-kim")
            break
        assert deaths < 30
    assert deaths > 2
    assert holding(store, "zebrafish", "-kim") == set()
    assert store.column("SELECT source_trace_ids FROM knowledge") == [["other"]]


def test_an_empty_id_is_refused(store, settings):
    with pytest.raises(InvalidInput, match="empty"):
        forget(store, settings, "user", "")


def test_the_command_erases_each_given_user_and_with_wait_their_text_is_off_the_disk(own_home):
    store = open_store(Settings())
    words = {
        "ann": "Qzxwv7Jk",
        "bo": "Hgfpy3Lm",
        "cy": "Tdrnb5Vc",
    }  # nothing in them repeats, so compression keeps them
    for user, word in words.items():
        learn(store, talk(f"of-{user}", f"I am allergic to {word}.", "Noted.", user_id=user))
    assert files_holding(store.settings, words["ann"]) == files_holding(store.settings, words["bo"]) == {"clickhouse"}
    with pytest.raises(InvalidInput, match="exactly one"):
        loop("forget", "--trace", "of-cy", "--user", "bo")

    erased = loop("forget", "--user", "ann", "--user", "nobody", "--user", "bo", "--wait")

    assert (erased["traces"], erased["not_found"]) == (["of-ann", "of-bo"], ["nobody"])
    assert files_holding(store.settings, words["ann"], words["bo"], "of-ann") == set()
    assert words["cy"] in Service(store.settings).memories("cy")[0].text


def test_an_entry_goes_with_its_other_wordings(store, settings):
    learn(store, told("a", PORT, OLD), talk("b", "What port does staging use?", "Staging is on port 5432.", day=2))
    assert "merged" in store.column("SELECT status FROM knowledge_entries FINAL")
    assert forget(store, settings, "knowledge", entry_id(store, "5432")).traces == [
        *(f"a-{user}" for user in sorted(USERS)),
        "b",
    ]
    redo(store)
    assert not holding(store, "5432") & {"knowledge_entries", "knowledge_claims"}


def test_a_large_table_hides_the_rows_at_once_and_is_rewritten_later(store, settings, monkeypatch):
    learn(store, talk("trace-kim", *SECRET, user_id="kim"), talk("other", PORT, OLD))
    learn(store, talk("echo", "Where?", retrieval(secret_id := entry_id(store, "zebrafish"))))
    run_stage(store, *metrics.stages(store, settings))
    service, tables = Service(settings), ["events", "knowledge_entries", "knowledge_claims", "metric_rows"]
    assert service.search("zebrafish archive", mode="keyword", user_id="kim").hits
    monkeypatch.setattr(rows, "QUICK_TO_REWRITE", 0)
    try:
        for table in tables:
            store.execute(f"SYSTEM STOP MERGES {table}")
        assert set(forget(store, settings, "trace", "trace-kim").rewriting) > set(tables)
        assert holding(store, "vault 7", "trace-kim") == set()
        assert holding(store, secret_id) == {"events"}
        assert not service.search("zebrafish archive", mode="keyword", user_id="kim").hits
    finally:
        for table in tables:
            store.execute(f"SYSTEM START MERGES {table}")
    store.execute("ALTER TABLE events DELETE WHERE event_id = ''")  # waits for the mutations before it
    assert not store.column("SELECT 1 FROM events WHERE trace_id = 'trace-kim' SETTINGS apply_mutations_on_fly = 0")


def test_inbox_files_are_named_in_any_format_and_by_a_derived_id(store, settings):
    settings.inbox.mkdir(parents=True)
    chat = {"messages": [{"role": "user", "content": SECRET[0]}, {"role": "assistant", "content": SECRET[1]}]}
    event = {"trace_id": "会話 (1)", "event_type": "user_input", "content": "Hello"}
    (settings.inbox / "chat.jsonl").write_text(json.dumps(chat) + "\n")
    (settings.inbox / "a.jsonl.gz").write_bytes(gzip.compress(json.dumps(event).encode()))
    (settings.inbox / "notes.md").write_text("Notes")
    pandas.DataFrame([event]).to_parquet(settings.inbox / "a.parquet")
    pandas.DataFrame([event]).to_csv(settings.inbox / "a.csv")
    ingest_file(store, settings, settings.inbox / "chat.jsonl")

    def named(trace_id):
        return [Path(name).name for name in inbox_files_with(settings, {trace_id})]

    assert named("会話 (1)") == ["a.csv", "a.jsonl.gz", "a.parquet"]
    assert named(store.value("SELECT trace_id FROM events")) == ["chat.jsonl"]
    assert named(f"document:{settings.inbox.resolve()}/notes.md") == ["notes.md"]
