import random
from datetime import UTC, datetime, timedelta

import pytest

from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.knowledge import stages as stages_module
from loop_pipeline.knowledge.entries import update
from loop_pipeline.knowledge.leaks import find_leaks
from loop_pipeline.knowledge.statements import Extraction, Statement
from loop_pipeline_tests.knowledge.conversations import (
    PORT,
    annotate,
    clear,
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

OLD, NEW = "Staging uses port 5432.", "the port is 6432 now"
PAIR = f"Q: {PORT}\nA: {OLD}"
CORRECTED = f"Q: {PORT}\nA: {NEW}"


@pytest.fixture(autouse=True)
def _one_user(monkeypatch):
    """The life of one user's entries is tested here, and what reaches other users in `test_sharing.py`."""
    monkeypatch.setenv("LOOP_DEFAULT_USER", "me")


def only(store):
    (entry,) = store.query("SELECT * FROM knowledge WHERE source_type != 'user_fact'")
    return entry


def test_an_answer_becomes_an_entry_that_leads_back_to_its_events(store):
    report = learn(store, talk("a", PORT, OLD))
    entry = only(store)
    assert (entry["text"], entry["source_type"], entry["model"]) == (PAIR, "conversation", "extractive")
    assert (entry["source_event_ids"], entry["source_trace_ids"]) == (["a-0", "a-1"], ["a"])
    assert entry["created_at"] == datetime(2025, 3, 1, 0, 0, 1, tzinfo=UTC)
    assert report.counts["entries_new"] == 1


def test_the_same_fact_again_adds_its_sources_and_renews_retention(store):
    learn(store, talk("a", PORT, OLD))
    first = only(store)
    learn(store, talk("b", "hi, what's the staging port?", "Sure! staging uses port ５４３２", day=2))
    second = only(store)
    assert (second["knowledge_id"], second["text"]) == (first["knowledge_id"], PAIR)
    assert second["source_event_ids"] == ["a-0", "a-1", "b-0", "b-1"]
    assert second["renewed_at"] > first["renewed_at"]
    assert (second["created_at"].day, second["updated_at"].day) == (1, 2)


def test_a_redo_rewrites_no_entry_and_renews_nothing(store):
    learn(store, talk("a", PORT, OLD))
    before = store.query("SELECT * FROM knowledge_entries")
    assert not learn(store).counts
    assert redo(store).counts["knowledge_claims_units"] == 1
    assert store.query("SELECT * FROM knowledge_entries") == before


@pytest.mark.parametrize("answer", [OLD, "According to my notes, staging runs on port 5432."])
def test_repeating_retrieved_knowledge_is_no_entry_and_no_evidence(store, answer):
    learn(store, talk("a", PORT, OLD))
    before = only(store)
    report = learn(store, talk("b", "What port is staging on?", retrieval(before["knowledge_id"]), answer, day=2))
    assert only(store) == before
    assert report.counts["skipped_repeat_of_retrieved"] == 1


def test_hits_that_came_through_a_search_tool_are_no_evidence_either(store):
    learn(store, talk("a", PORT, OLD))
    before = only(store)
    hits = {"hits": [{"knowledge_id": before["knowledge_id"], "text": before["text"]}]}
    learn(store, talk("b", PORT, tool("search_knowledge", {"query": PORT}, hits), OLD, day=2))
    assert only(store) == before


def test_an_answer_that_adds_to_retrieved_knowledge_is_kept(store):
    learn(store, talk("a", PORT, OLD))
    learn(store, talk("b", PORT, retrieval(only(store)["knowledge_id"]), "Staging uses port 5432, behind the VPN."))
    assert texts(store) == [f"Q: {PORT}\nA: Staging uses port 5432, behind the VPN."]


def test_a_correction_replaces_the_answer_and_history_keeps_both(store):
    conversation = talk("a", PORT, OLD, f"no, {NEW}", "Sorry, you're right: staging uses port 6432.")
    learn(store, conversation[:2])
    learn(store, conversation[2:])
    entry = only(store)
    assert (entry["text"], entry["source_type"]) == (CORRECTED, "user_feedback")
    old = store.query("SELECT text, replaced_by FROM knowledge_history WHERE status = 'replaced' AND owner = 'me'")
    assert old == [{"text": PAIR, "replaced_by": entry["knowledge_id"]}]


def test_a_correction_in_japanese_replaces_the_answer(store):
    question = "ステージングのポートは何番ですか？"
    learn(store, talk("a", question, "ステージングのポートは5432です。", "違います。今は6432です。", "失礼しました。"))
    assert statuses(store, "me") == {"ステージングのポートは5432です。": "replaced", "今は6432です。": "current"}


def test_a_correction_replaces_other_conversations_answers_to_the_question(store):
    learn(
        store,
        talk("a", "What is the staging port?", "It listens on 5432."),
        talk("p", "What is the prod port?", "It listens on 5432."),
    )
    learn(store, talk("b", PORT, OLD, feedback("negative"), f"no, {NEW}", day=2))
    assert texts(store) == ["Q: What is the prod port?\nA: It listens on 5432.", CORRECTED]


def test_a_correction_replaces_the_retrieved_entry_that_the_answer_repeated(store):
    manual = (
        "Staging runs Postgres on port 5432. Backups run nightly, are encrypted, and stay in cold storage for a month."
    )
    learn(store, talk("a", "How do I reach the staging database?", "Connect to staging on port 5432."))
    learn(store, document("manual", manual))
    learn(
        store, talk("b", PORT, retrieval(*store.column("SELECT knowledge_id FROM knowledge")), OLD, f"no, {NEW}", day=2)
    )
    assert texts(store) == [CORRECTED, manual]
    assert not store.value("SELECT hidden_from FROM knowledge_entries FINAL WHERE source_type = 'document'")


def test_a_correction_replaces_the_tool_result_behind_the_answer(store):
    learn(store, talk("a", PORT, tool("lookup", {"service": "staging"}, {"port": 5432}), OLD, f"no, {NEW}"))
    assert texts(store) == [CORRECTED]


def test_a_chain_of_corrections_leaves_only_the_newest(store):
    learn(store, talk("a", PORT, OLD, f"no, {NEW}", "Staging uses port 6432.", "No, sorry, it is 7432.", "Noted."))
    assert texts(store) == [f"Q: {PORT}\nA: it is 7432."]
    learn(store, talk("b", PORT, OLD, "That's wrong. Staging moved to 8432.", day=2))
    assert texts(store) == [f"Q: {PORT}\nA: Staging moved to 8432."]


def test_event_time_decides_which_correction_is_newer(store):
    learn(store, talk("late", PORT, OLD, "no, it is 7432", day=9))
    learn(store, talk("early", PORT, OLD, f"no, {NEW}", day=2))
    assert texts(store) == [f"Q: {PORT}\nA: it is 7432"]


def test_the_agent_alone_cannot_bring_a_corrected_answer_back(store):
    learn(store, talk("a", PORT, OLD, f"no, {NEW}"), talk("b", PORT, OLD, "Thanks!", day=2))
    assert texts(store) == [CORRECTED]
    learn(store, talk("c", PORT, tool("lookup", {"service": "staging"}, {"port": 5432}), OLD, day=3))
    assert PAIR in texts(store)


def test_late_negative_feedback_withdraws_only_that_answers_support(store):
    a, b = talk("a", PORT, OLD, feedback("negative")), talk("b", PORT, OLD, feedback("negative"))
    learn(store, a[:2], b[:2])
    learn(store, a[2:])
    assert only(store)["source_trace_ids"] == ["b"]
    learn(store, b[2:])
    assert statuses(store) == {OLD: "withdrawn"}


def test_of_a_regenerated_answer_the_second_try_is_kept(store):
    second = [{"event_type": "llm_response", "content": "Staging uses port 6432."}]
    conversation = talk("a", PORT, OLD, feedback("regenerated"), second)
    learn(store, conversation[:2])
    learn(store, conversation[2:])
    assert texts(store) == [f"Q: {PORT}\nA: Staging uses port 6432."]


def test_a_failed_run_teaches_its_errors_but_not_its_answer(store):
    failure = tool("deploy", {"region": "eu"}, "Error: region must be a full name")
    learn(store, talk("a", "How do I deploy?", failure, "Call deploy with the region eu.", metadata={"reward": 0}))
    assert texts(store) == ["deploy failed: region must be a full name"]


def test_the_newest_version_of_a_document_replaces_the_others(store):
    learn(store, document("v2", "Limit: 20", day=2, document_key="limits"), document("copy", "Limit: 10"))
    learn(store, document("v0", "Limit: 5", document_key="limits"), document("v1", "Limit: 10", document_key="limits"))
    assert statuses(store) == {"Limit: 5": "replaced", "Limit: 10": "current", "Limit: 20": "current"}
    assert store.value("SELECT source_event_ids FROM knowledge WHERE text = 'Limit: 10'") == ["copy"]


def test_documents_are_kept_whole_and_equal_ones_list_all_their_events(store):
    long = "In 1999 the plant made 12,345,678 units. " * 500
    learn(store, document("a", "ok", tags=["x"]), document("b", "ok", tags=["y"]), document("c", long, title="History"))
    assert store.query("SELECT text, tags, source_event_ids FROM knowledge ORDER BY text") == [
        {"text": f"History\n\n{long.strip()}", "tags": [], "source_event_ids": ["c"]},
        {"text": "ok", "tags": ["x", "y"], "source_event_ids": ["a", "b"]},
    ]


def test_knowledge_outlives_its_events_through_a_redo(store):
    conversation = talk("a", PORT, OLD, "Which port does billing use?", "Billing uses port 8443.")
    learn(store, conversation[:2], document("v1", "Limit: 10", document_key="limits"))
    store.execute("TRUNCATE TABLE events")
    redo(store)
    assert statuses(store) == {OLD: "current", "Limit: 10": "current"}
    learn(store, conversation[2:], document("v2", "Limit: 20", day=2, document_key="limits"))
    redo(store)
    assert statuses(store) == {
        OLD: "current",
        "Billing uses port 8443.": "current",
        "Limit: 10": "replaced",
        "Limit: 20": "current",
    }


def billing(user, *more, **common):
    lookup = tool("lookup", {"service": "billing"}, {"port": 8443})
    return talk(user, "Which port does billing use?", lookup, "Billing uses port 8443.", *more, user_id=user, **common)


def test_personal_data_reaches_no_knowledge_table(store):
    answer = "Write to help@example.com, or call ０３－１２３４－５６７８. The test card is 4111 1111 1111 1111."
    learn(
        store,
        talk("a", "How do I contact support?", answer),
        document("d", "Use sk-abcDEF1234567890abcd on port 8080."),
    )
    assert texts(store) == [
        "Q: How do I contact support?\nA: Write to [EMAIL], or call [PHONE]. The test card is [CARD].",
        "Use [SECRET] on port 8080.",
    ]
    assert sorted(store.column("SELECT DISTINCT text FROM knowledge_claims WHERE text != ''")) == texts(store)
    assert find_leaks(store, None) == []


def test_the_leak_scan_names_an_entry_that_was_stored_unmasked(store):
    store.insert(
        "knowledge_entries",
        [{"knowledge_id": "k1", "text": "Ask kim@example.com"}, {"knowledge_id": "k2", "text": OLD}],
    )
    assert find_leaks(store, store.now() - timedelta(minutes=1)) == ["k1"]
    assert find_leaks(store, store.now() + timedelta(minutes=1)) == []


def test_a_corrected_final_answer_replaces_the_answer_until_it_is_taken_back(store):
    learn(store, talk("a", PORT, OLD), talk("b", PORT, OLD))
    annotate(store, "a", "Staging uses port 6432. Ask ops@example.com.")
    entry = only(store)
    assert entry["text"] == f"Q: {PORT}\nA: Staging uses port 6432. Ask [EMAIL]."
    assert (entry["source_type"], entry["source_event_ids"]) == ("user_feedback", ["a-0", "a-1"])
    annotate(store, "a", "")
    assert texts(store) == [PAIR]


def test_of_two_annotators_the_later_stands_and_stays_private(store):
    learn(store, billing("ann"))
    annotate(store, "ann", "Billing uses port 9443.", "a1")
    store.execute("TRUNCATE TABLE events")
    annotate(store, "ann", "Billing uses port 7443.", "a2")
    assert [text for text in texts(store, "ann") if "A:" in text] == [
        "Q: Which port does billing use?\nA: Billing uses port 7443."
    ]
    assert texts(store, "") == []


def test_order_and_batching_do_not_change_the_result(store):
    events = [
        *talk("a", PORT, OLD, f"no, {NEW}", "Sorry.", "no, it is 7432", day=2),
        *talk("b", PORT, "staging uses port 5432"),
        *talk("c", "How do I deploy?", "Run make deploy.", feedback("negative")),
        *billing("ann"),
        *told("d", "When is lunch?", "Lunch is at noon."),
        *talk("e", "What time is lunch served?", "Lunch is served at noon, upstairs.", user_id="bo"),
        *document("v1", "Limit: 10", document_key="limits"),
        *document("v2", "Limit: 20", day=2, document_key="limits"),
    ]
    learn(store, events)
    expected = history(store)
    assert {row["status"] for row in expected} == {"current", "replaced", "withdrawn", "held", "merged"}
    for seed in range(2):
        clear(store)
        shuffled = random.Random(seed).sample(events, len(events))
        for start in range(0, len(events), 7):
            learn(store, shuffled[start : start + 7])
        assert history(store) == expected


class Killed(BaseException):
    pass


@pytest.mark.parametrize("table", ["knowledge_questions", "knowledge_claims", "ledger", "knowledge_entries"])
def test_a_run_that_dies_before_any_write_is_finished_by_the_next(store, monkeypatch, table):
    conversation, insert = talk("a", PORT, OLD, f"no, {NEW}"), store.insert
    learn(store, conversation[:2])

    def dying(name, rows, **options):
        if name == table:
            raise Killed
        insert(name, rows, **options)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(store, "insert", dying)
        learn(store, conversation[2:])
    learn(store)
    assert statuses(store, "me") == {OLD: "replaced", NEW: "current"}


def test_a_slow_run_cannot_undo_a_later_one(store, monkeypatch):
    second = [{"event_type": "llm_response", "content": "Staging uses port 6432."}]
    conversation, write = talk("a", PORT, OLD, second), stages_module.write_claims

    def overtaken(*arguments):
        monkeypatch.setattr(stages_module, "write_claims", write)
        learn(store, conversation[2:])
        return write(*arguments)

    monkeypatch.setattr(stages_module, "write_claims", overtaken)
    learn(store, conversation[:2])
    assert statuses(store) == {"Staging uses port 6432.": "current"}


def test_a_slow_update_cannot_undo_a_later_one_that_found_nothing_to_change(store, monkeypatch):
    conversation, original = talk("a", PORT, OLD, feedback("negative"), feedback("positive")), update.entry_rows
    learn(store, conversation[:2])
    log_events(store, store.settings, conversation[2:3])

    def overtaken(*arguments):
        monkeypatch.setattr(update, "entry_rows", original)
        learn(store, conversation[3:])
        return original(*arguments)

    monkeypatch.setattr(update, "entry_rows", overtaken)
    learn(store)
    assert statuses(store) == {OLD: "current"}


class Recorder:
    """Stands where the LLM extractor does, and states each answer as it is."""

    model, prompt_hash = "recorder", "p1"

    def __init__(self):
        self.seen, self.turns = "", []

    def extract(self, work):
        self.seen += repr(work)
        self.turns += [(trace.unit_id, turn.turn_id) for trace, turns in work for turn in turns]
        return [
            Extraction([Statement(t.answer.content, "conversation", t.turn_id, t.events) for t in turns if t.answer])
            for _, turns in work
        ]


@pytest.fixture
def recorder(monkeypatch):
    recorder = Recorder()
    monkeypatch.setattr(stages_module, "llm_extractor", lambda *_: recorder)
    return recorder


def test_an_llm_is_shown_no_personal_data(store, recorder):
    record = tool("get_user", {"email": "kim@example.com"}, {"first_name": "Kimberly", "dob": "1990-04-05"})
    notes = {"thought": "she is on 090-1234-5678"}
    learn(
        store, talk("a", "I am kim@example.com. My plan?", record, "Kimberly, born 1990-04-05: gold.", metadata=notes)
    )
    assert "[NAME], born [BIRTH_DATE]: gold." in recorder.seen
    assert not [secret for secret in ("kim@", "Kimberly", "1990-04-05", "1234-5678") if secret in recorder.seen]


def test_an_llm_gets_no_turn_that_was_rejected_or_only_repeats(store, recorder):
    learn(store, talk("a", PORT, OLD))
    entry = only(store)
    assert (entry["text"], entry["model"], entry["prompt_hash"]) == (OLD, "recorder", "p1")
    learn(
        store, talk("b", PORT, retrieval(entry["knowledge_id"]), OLD), talk("c", PORT, "It is 1.", feedback("negative"))
    )
    assert recorder.turns == [("a", "1")]


def test_what_three_users_met_is_shared_also_where_the_llm_leaves_it_out(store, recorder):
    steps = tool("deploy", {"region": "eu"}, "Error: unknown region"), tool("deploy", {"region": "eu-west-1"}, "ok")
    learn(store, told("a", "Ship it", *steps, "Shipped."))
    fixes = store.column("SELECT (owner, text) FROM knowledge WHERE has(tags, 'error')")
    assert fixes == [("", "deploy failed: unknown region\nIt worked after changing: region = eu-west-1")]


def test_a_correction_replaces_what_an_llm_extracted(store, recorder):
    learn(store, talk("a", PORT, "The staging port is 5432."), talk("b", PORT, OLD, f"no, {NEW}", day=2))
    assert statuses(store, "me") == {"The staging port is 5432.": "replaced", OLD: "replaced", NEW: "current"}


def test_a_newer_answer_replaces_the_older_until_it_is_turned_down_and_a_failure_replaces_nothing(store):
    question, old, new = "Who supplies the office coffee?", "Brightbean does.", "Roastline, which replaced Brightbean."
    later = talk("b", question, new, feedback("negative"), day=9)
    learn(store, later[:2], talk("c", question, "Rate limit exceeded. Retry in 20 seconds.", day=10))
    learn(store, talk("a", question, old), talk("d", question, "Das Kontingent wurde leider überschritten.", day=11))
    assert (statuses(store)[old], statuses(store)[new]) == ("replaced", "current")
    learn(store, later[2:])
    assert (statuses(store)[old], statuses(store)[new]) == ("current", "withdrawn")


def test_answers_under_other_tags_or_segments_stand_side_by_side(store):
    eu, us = ({"metadata": {"tags": [tag]}} for tag in ("eu", "us"))
    learn(store, talk("a", PORT, "It is 5432.", **eu), talk("b", PORT, "It is 6432.", **us, day=2))
    learn(store, talk("c", PORT, "It is 7432.", segment="trial", day=3))
    assert set(statuses(store).values()) == {"current"} and len(statuses(store)) == 3


def test_input_that_expired_and_is_loaded_again_renews_its_knowledge(store):
    learn(store, talk("a", PORT, OLD))
    first = only(store)["renewed_at"]
    store.execute("TRUNCATE TABLE events")
    learn(store, talk("a", PORT, OLD))
    assert only(store)["renewed_at"] > first
