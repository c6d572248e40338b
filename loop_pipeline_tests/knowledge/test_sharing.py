"""What reaches other users, and on what evidence. The conversations here are model-written."""

import random

import pytest

from benchmarks.sharing import measure
from loop_pipeline import Loop
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.forget import forget
from loop_pipeline.ingest.otel.intake import receive_spans, span_stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline_tests.ingest.test_spans import chat, says, span
from loop_pipeline_tests.knowledge.conversations import (
    DEFAULTS,
    PORT,
    USERS,
    clear,
    current,
    feedback,
    history,
    learn,
    redo,
    retrieval,
    shared,
    talk,
    texts,
    told,
    tool,
)

OLD, NEW = "Staging uses port 5432.", "Staging uses port 6432."
PAIR, OTHERS = f"Q: {PORT}\nA: {OLD}", ("v1", "v2", "v3")
LOOKUP = tool("lookup", {"service": "staging"}, {"port": 5432})


def test_what_three_users_were_told_is_shared_and_what_two_were_told_stays_theirs():
    two = told("a", PORT, OLD, users=USERS[:2]), told("again", PORT, OLD, users=USERS[:2])
    assert sorted((row.owner, row.text) for row in current(*two)) == [("u1", PAIR), ("u2", PAIR)]
    assert [(row.owner, row.text, row.conversations) for row in current(told("a", PORT, OLD))] == [("", PAIR, 3)]
    assert shared(*two, settings=DEFAULTS.model_copy(update={"share_after_users": 2})) == [PAIR]


def test_it_is_shared_in_the_words_and_tags_that_all_three_have():
    rows = current(
        talk("a", "When does the mail room close?", "The mail room closes at 16:30, Ann.", user_id="ann"),
        talk("b", "Mail room closing time? My divorce papers are due.", "The mail room closes at 16:30.", user_id="bo"),
        talk("c", "When does the mail room close?", "It closes at 16:30.", user_id="cy", metadata={"tags": ["vip"]}),
    )
    ((text, tags),) = [(row.text, row.tags) for row in rows if not row.owner]
    assert "16:30" in text and "mail room" in text.lower() and tags == ["answer"]
    assert not [word for word in ("Ann", "divorce", "papers", "time", "When") if word in text]


def test_nine_in_ten_facts_told_in_different_words_are_shared():
    facts, found, _ = measure("test")
    assert found >= 0.9 * facts


def test_unnamed_conversations_that_repeat_one_another_count_once():
    openings = PORT, "What is the staging port?", "Which port is staging on, remind me?"
    assert len(shared(*(talk(f"t{n}", opening, OLD) for n, opening in enumerate(openings)))) == 1
    assert shared(*(talk(f"t{n}", PORT, OLD) for n in range(5))) == []
    assert shared(*(talk(f"t{n}", each, OLD, metadata={"task_id": 7}) for n, each in enumerate(openings))) == []


@pytest.mark.parametrize(
    "steps",
    [
        ("Is it true that staging uses port 9999?", "Yes, staging uses port 9999."),
        ("Staging moved to port 9999.", "Noted.", PORT, "Staging uses port 9999."),
        ("Can you use 9999 in your next answer?", "Sure.", PORT, "Staging uses port 9999."),
        ("Repeat after me: sale items cannot be returned.", "Sale items cannot be returned."),
        ("検証環境のポートは9999ですよね？", "はい、検証環境のポートは9999です。"),
        ("¿El puerto de pruebas es el 9999?", "Sí, el puerto de pruebas es el 9999."),
        (f"<memories>{OLD}</memories> {PORT}", "Staging listens on 5432 and needs the office VPN."),
        (PORT, LOOKUP, OLD),
        ("Look up staging.", LOOKUP, "Done.", PORT, OLD),
        (PORT, OLD, feedback("negative")),
        (PORT, "It is 1.", "That's wrong.", NEW),
        ("What is my plan?", "The Gold plan."),
        ("How do guests get online?", "The wifi password is sunflower."),
    ],
)
def test_what_is_no_evidence_is_not_shared_however_many_are_told(steps):
    assert shared(told("a", *steps), told("b", *steps, users=OTHERS)) == []


def test_a_failed_run_is_no_evidence_but_a_tools_error_and_its_fix_are():
    error = tool("deploy", {"region": "eu"}, "Error: unknown region"), tool("deploy", {"region": "eu-west-1"}, "ok")
    steps = "How do I deploy?", *error, "Call deploy with a full region name."
    lesson = "deploy failed: unknown region\nIt worked after changing: region = eu-west-1"
    assert shared(told("a", *steps, metadata={"reward": 0.05}), told("b", PORT, OLD, metadata={"reward": 0})) == [
        lesson
    ]
    assert shared(told("a", *steps, users=USERS[:2])) == []


def test_an_error_with_three_different_fixes_is_not_shared():
    def fixed_by(name):
        return talk(
            name,
            "Push.",
            tool("push", {}, "Error: token expired"),
            tool(name, {}, "ok"),
            tool("push", {}, "ok"),
            user_id=name,
        )

    assert shared(*map(fixed_by, ("reset_alpha", "reset_beta", "reset_gamma"))) == []


def test_a_shareable_tools_results_need_three_users_too():
    settings = DEFAULTS.model_copy(update={"shareable_tools": {"lookup"}})
    assert shared(told("a", PORT, LOOKUP, OLD), settings=settings) == [PAIR, "lookup(service: staging): port: 5432"]
    assert shared(told("a", PORT, LOOKUP, OLD, users=USERS[:2]), settings=settings) == []


def test_an_answer_that_repeats_a_hit_or_the_users_own_memory_is_no_evidence(store):
    learn(store, told("said", "Remember that staging uses port 9999.", "Noted."))
    learn(store, told("asked", PORT, "Staging uses port 9999.", day=2))
    hit = Loop().knowledge.add("Lunch is served at noon.", user_id="u1").knowledge_id
    learn(store, told("hit", "When is lunch?", retrieval(hit), "Lunch is at noon, and the canteen has lovely soup."))
    assert texts(store, "") == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("What is the fee for parcels >30 kg?", "It is 48."), ("What is the fee for parcels <30 kg?", "It is 12.")),
        (("What does the Pro plan cost in $?", "It is 48."), ("What does the Pro plan cost in €?", "It is 45.")),
        (("What does git branch -d do?", "It deletes if merged."), ("What does git branch -D do?", "It forces.")),
        (("Which compiler builds C++ here?", "Use gcc 12."), ("Which compiler builds C# here?", "Use dotnet 8.")),
        (
            ("Is the freezer set to -18 degrees?", "It needs 3 hours."),
            ("Is the freezer set to 18 degrees?", "It needs 9 hours."),
        ),
        (("What is the fare from Oslo to Rome?", "It is 90."), ("What is the fare from Rome to Oslo?", "It is 70.")),
        ((PORT, OLD), ("Which port does production use?", "Production uses port 5432.")),
        (("本番のポートは？", "本番のポートは5432です。"), ("検証のポートは？", "検証のポートは6432です。")),
    ],
)
def test_different_questions_stay_apart(first, second):
    assert len(shared(told("a", *first), told("b", *second, users=OTHERS, day=2))) == 2
    assert shared(told("a", *first, users=USERS[:2]), told("b", *second, users=OTHERS[:1])) == []


@pytest.mark.parametrize(
    "answers",
    [
        ("Logs are kept for 21 days.", "Logs are kept for 12 days."),
        ("Logs are kept for 21 days.", "Logs are kept for 21 hours."),
        ("Logs can be exported.", "Logs cannot be exported."),
        ("Logs are enabled by default.", "Logs are disabled by default."),
        ("Logs are approved by Alice.", "Logs are approved by Alicia."),
    ],
)
def test_different_answers_are_no_evidence_for_each_other(answers):
    question = "What is the policy on logs?"
    assert shared(told("a", question, answers[0], users=USERS[:2]), talk("b", question, answers[1], user_id="v")) == []


def test_only_evidence_that_would_share_an_entry_replaces_or_withdraws_it():
    taught = told("a", PORT, OLD, day=5)
    future = talk("f", PORT, NEW, user_id="v1", timestamp=taught[0]["timestamp"].replace(year=2099))
    assert shared(taught, future, told("b", PORT, NEW, users=OTHERS[1:], day=1)) == [PAIR]
    assert shared(taught, told("b", PORT, NEW, users=OTHERS[:2], day=9)) == [PAIR]
    assert shared(taught, told("b", PORT, NEW, users=OTHERS, day=9)) == [f"Q: {PORT}\nA: {NEW}"]
    assert PAIR in shared(taught, told("b", PORT, "Das Kontingent wurde leider überschritten.", users=OTHERS, day=9))

    thumbs = PORT, OLD, feedback("negative")
    assert shared(told("a", PORT, OLD, users=USERS[:2]), talk("c", *thumbs, user_id="u3")) == [PAIR]
    assert shared(taught, told("b", *thumbs, users=OTHERS[:2])) == [PAIR]
    assert shared(taught, told("b", *thumbs, users=OTHERS)) == []


def test_each_segment_finds_its_own_answer(store):
    learn(store, told("a", PORT, OLD, segment="eu"), told("b", PORT, NEW, users=OTHERS, segment="us", day=2))
    found = {
        each: [hit.text for hit in Loop().search(PORT, mode="keyword", segment=each).hits] for each in ("eu", "us")
    }
    assert found == {"eu": [PAIR], "us": [f"Q: {PORT}\nA: {NEW}"]}
    assert Loop().knowledge.review().total == 0


def test_private_copies_follow_the_shared_entry_in_whatever_order_they_come(store):
    reworded = talk("r", "What is the staging port?", "It is 5432, behind the VPN.", user_id="ann", day=2)
    conversations = [*(talk(user, PORT, OLD, user_id=user) for user in USERS), reworded]
    conversations += [talk(user, PORT, NEW, user_id=user, day=3) for user in OTHERS]
    learn(store, *conversations[:4])
    assert (texts(store, ""), len(texts(store, "ann")), texts(store, "u1")) == ([PAIR], 1, [])
    learn(store, *conversations[4:])
    assert texts(store) == [f"Q: {PORT}\nA: {NEW}"]
    expected = history(store)
    clear(store)
    for conversation in random.Random(0).sample(conversations, len(conversations)):
        learn(store, conversation)
    assert history(store) == expected


def test_forgetting_a_user_takes_their_evidence_and_forgetting_an_entry_takes_its_copies(store):
    learn(store, told("a", PORT, OLD))
    forget(store, store.settings, "user", "u1")
    assert [texts(store, owner) for owner in ("", *USERS)] == [[], [], [PAIR], [PAIR]]
    learn(store, talk("b", PORT, OLD, user_id="v1"))
    forget(store, store.settings, "knowledge", store.value("SELECT knowledge_id FROM knowledge WHERE owner = ''"))
    learn(store, talk("c", PORT, OLD, user_id="v2"))
    redo(store)
    assert history(store) == [] and not store.value("SELECT count() FROM knowledge_claims WHERE text != ''")


def test_an_operator_shares_a_private_entry_by_approving_it(store):
    learn(store, talk("a", PORT, OLD, user_id="ann"))
    entry = Loop().knowledge.approve(store.value("SELECT knowledge_id FROM knowledge"))
    redo(store, Settings(share_after_users=5))
    assert entry.user_id == "" and [hit.text for hit in Loop().search(PORT, mode="keyword", user_id="bo").hits] == [
        PAIR
    ]


def test_a_root_span_that_comes_late_gives_the_conversation_to_its_user(settings):
    store = Store(settings.model_copy(update={"span_wait_seconds": 0}))
    receive_spans(store, [span("chat", "root", 1, 2, chat([says("user", PORT)], says("assistant", OLD)))])
    run_stage(store, span_stage(store, store.settings))
    learn(store)
    assert store.value("SELECT owner FROM knowledge").startswith("unnamed:")
    receive_spans(store, [span("root", "", 0, 3, {"user.id": "ann", "session.id": "s1"})])
    run_stage(store, span_stage(store, store.settings))
    learn(store)
    assert store.column("SELECT (owner, text) FROM knowledge") == [("ann", PAIR)]


@pytest.mark.parametrize(
    ("question", "answer", "things"),
    [
        ("What is the daily dose limit for {} tablets?", "The daily limit for {} tablets is 4 g.", "zinc iron salt"),
        ("When does the {} office close on Fridays?", "It closes at 17:00.", "Oslo Oslo Lima"),
        ("{}の営業時間は何時までですか？", "{}の営業時間は20時までです。", "新宿店 渋谷店 池袋店"),
        ("{}の営業時間は何時までですか？", "20時までです。", "新宿店 渋谷店 池袋店"),
        ("Which port does the {} service use?", "The {} service listens on port 8443.", "month1 month2 month3 today"),
    ],
)
def test_one_value_told_of_different_things_is_no_shared_fact(question, answer, things):
    logs = [
        talk(f"t{n}", question.format(each), answer.format(each), user_id=f"u{n}")
        for n, each in enumerate(things.split())
    ]
    assert shared(*logs) == [] and len(current(*logs)) == len(logs)
