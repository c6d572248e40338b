"""Rewordings merge, and the newer takes the place of the older. The texts here are model-written."""

import random

import pytest

from loop_pipeline.forget import forget
from loop_pipeline.knowledge.relations.rewordings import rewords, wording_keys
from loop_pipeline.text.comparison import question_key
from loop_pipeline_tests.knowledge.conversations import (
    PORT,
    SIMILARITY,
    clear,
    feedback,
    history,
    kept,
    learn,
    retrieval,
    statuses,
    talk,
    texts,
    tool,
)


def merge(first, second):
    return bool(set(wording_keys("", first)) & set(wording_keys("", second))) and rewords(first, second, SIMILARITY)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The staging database listens on port 5432.", "The staging DB runs on port 5432."),
        (
            "Q: Which port does staging use?\nA: It is 5432.",
            "Q: What port is staging on?\nA: Staging runs on port 5432.",
        ),
        ("Build artifacts are kept for 21 days.", "We retain build artifacts for 21 days."),
        ("Sale items cannot be modified.", "You are not allowed to change sale items."),
        ("Gift cards are non-refundable.", "Gift cards cannot be refunded."),
        ("Refunds are issued within 5 business days.", "It takes 5 business days to get a refund."),
        ("A doctor must sign the form.", "A physician must sign the form."),
        ("Insurance cannot be added after booking.", "I'm unable to add insurance after the initial booking."),
        ("Gift wrap cannot be added after checkout.", "Gift wrap cannot be added to an order after checkout."),
        ("バックアップは35日間保存されます。", "バックアップの保存期間は35日です。"),
        ("開封済みの商品は返品できません。", "開封済み商品の返品は不可です。"),
    ],
)
def test_rewordings_merge(first, second):
    assert merge(first, second) and merge(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Build artifacts are kept for 21 days.", "Build artifacts are kept for 12 days."),
        ("Build artifacts are kept for 21 days.", "Build artifacts are kept for 21 hours."),
        ("Build artifacts are kept for two weeks.", "Build artifacts are kept for three weeks."),
        ("The staging database uses port 5432.", "The production database uses port 5432."),
        ("The staging database uses port 5432.", "The staging replica database uses port 5432."),
        ("Gold members get 3 free bags.", "Silver members get 3 free bags."),
        ("Deploys are frozen on Monday.", "Deploys are frozen on Tuesday."),
        ("Invoices are approved by Alice.", "Invoices are approved by Alicia."),
        ("Guests can import contacts.", "Guests can export contacts."),
        ("Audit logging is enabled by default.", "Audit logging is disabled by default."),
        ("Gift cards can be refunded.", "Gift cards cannot be refunded."),
        ("Gift cards are refundable.", "Gift cards are non-refundable."),
        ("Admins can delete shared team projects.", "Only admins can delete shared team projects."),
        ("Visitors can wear a badge.", "Visitors must wear a badge."),
        ("Run migrations before deploying.", "Run migrations after deploying."),
        ("Back up the database before the upgrade.", "Upgrade before the database back up."),
        ("The gateway calls the ledger.", "The ledger calls the gateway."),
        ("Convert the PDF into Word.", "Convert the Word into PDF."),
        ("Stop the worker. Drain the queue.", "Drain the queue. Stop the worker."),
        ("Reads are cached, writes are not.", "Reads are not cached, writes are."),
        ("Bring a passport and a ticket.", "Bring a passport or a ticket."),
        ("本番環境のポートは5432です。", "検証環境のポートは5432です。"),
        ("受付は午前のみ可能です。", "受付は午後のみ可能です。"),
        ("商品は返品できます。", "商品は返品できません。"),
    ],
)
def test_another_number_name_order_or_negation_stays_apart(first, second):
    assert not merge(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Convert PDF into Word", "Convert Word into PDF"),
        ("How do I replace tabs with spaces?", "How do I replace spaces with tabs?"),
        ("Does billing call auth?", "Does auth call billing?"),
        ("PDFをWordに変換する方法は？", "WordをPDFに変換する方法は？"),
    ],
)
def test_a_question_the_other_way_round_is_another_question(first, second):
    assert question_key(first) != question_key(second)


ARTIFACTS = "How long are build artifacts kept?"
WORDINGS = [
    talk("a", ARTIFACTS, "Build artifacts are kept for 21 days.", day=1),
    talk("b", "How long do we retain build artifacts?", "We retain them for 21 days.", day=2),
    talk("c", "How long are artifacts of a build stored?", "Artifacts are stored for 21 days.", day=3),
]


def test_one_entry_has_the_sources_of_all_its_wordings_in_whatever_order_they_come(store):
    newer = talk("d", "How long do we retain build artifacts?", "We retain build artifacts for 30 days.", day=4)
    learn(store, *WORDINGS)
    assert store.query("SELECT text, source_trace_ids FROM knowledge") == [
        {"text": f"Q: {ARTIFACTS}\nA: Build artifacts are kept for 21 days.", "source_trace_ids": ["a", "b", "c"]}
    ]
    learn(store, newer)
    expected = history(store)
    assert sorted(row["status"] for row in expected) == ["current", "merged", "merged", "replaced"]
    for seed in range(2):
        clear(store)
        for conversation in random.Random(seed).sample([*WORDINGS, newer], 4):
            learn(store, conversation)
        assert history(store) == expected


def test_a_merged_entry_is_made_anew_without_a_forgotten_trace_and_is_forgotten_in_all_its_wordings(store):
    learn(store, *WORDINGS)
    forget(store, store.settings, "trace", "b")
    assert store.value("SELECT count() FROM knowledge_entries WHERE has(source_trace_ids, 'b')") == 0
    forget(store, store.settings, "knowledge", store.value("SELECT knowledge_id FROM knowledge"))
    learn(store, talk("again", *(event["content"] for event in WORDINGS[2])))
    assert history(store) == []


def test_a_newer_answer_replaces_the_older_until_it_is_turned_down(store):
    question, old, new = "Who supplies the office coffee?", "Brightbean does.", "Roastline, which replaced Brightbean."
    later = talk("b", question, new, feedback("negative"), day=9)
    learn(store, later[:2])
    learn(store, talk("a", question, old))
    assert statuses(store) == {old: "replaced", new: "current"}
    learn(store, later[2:])
    assert statuses(store) == {old: "current", new: "withdrawn"}


def test_a_newer_result_of_the_same_call_replaces_the_older(store):
    for day, name, seconds in ((1, "thumbnail", 30), (2, "search", 5), (3, "thumbnail", 75)):
        learn(store, talk(f"t{day}", "ok", tool("get_service", {"name": name}, {"timeout": seconds}), day=day))
    assert texts(store) == ["get_service(name: search): timeout: 5", "get_service(name: thumbnail): timeout: 75"]


def test_answers_under_other_tags_stand_side_by_side(store):
    learn(store, talk("a", PORT, "It is 5432.", metadata={"tags": ["eu"]}))
    learn(store, talk("b", PORT, "It is 6432.", metadata={"tags": ["us"]}, day=2))
    assert statuses(store) == {"It is 5432.": "current", "It is 6432.": "current"}


@pytest.mark.parametrize(
    "block",
    [
        "<recalled_memories>\n- {}\n- The canteen closes at three.\n</recalled_memories>\n\n",
        '<context source="crm">{}</context> ',
        "Relevant memories:\n- {}\n- The canteen closes at three.\n\nUser question: ",
        "## Retrieved context\n{}\n\n",
        "【関連する記憶】\n・{}\n\n",
    ],
)
def test_injected_memories_are_no_part_of_the_question_and_no_news_in_the_answer(block):
    answer = "Build artifacts are kept for 21 days."
    assert kept(block.format("The lift is slow.") + ARTIFACTS, answer) == [f"Q: {ARTIFACTS}\nA: {answer}"]
    assert kept(block.format(answer) + ARTIFACTS, answer) == []
    assert kept(block.format("I am vegan.") + "Thanks!", "Noted.", user_id="ann") == []


@pytest.mark.parametrize(
    ("known", "question", "restated"),
    [
        (
            ("バックアップの保存は何日ですか？", "バックアップは35日間保存されます。"),
            "バックアップはいつまで残りますか？",
            "バックアップの保存期間は35日となっております。",
        ),
        (
            ("検証環境のポートは？", "検証環境のポートは5432です。"),
            "検証環境の接続先は？",
            "検証環境では5432番ポートをご利用いただけます[1]。",
        ),
        (
            (ARTIFACTS, "Build artifacts are kept for 21 days."),
            "成果物はいつまで残りますか？",
            "ビルドの成果物は21日間保存されます。",
        ),
    ],
)
def test_a_japanese_restatement_of_a_hit_is_no_entry(store, known, question, restated):
    learn(store, talk("a", *known))
    before, hit = history(store), retrieval(store.value("SELECT knowledge_id FROM knowledge"))
    learn(store, talk("b", question, hit, restated, day=2))
    assert history(store) == before
    learn(store, talk("c", question, hit, restated.replace("35", "9").replace("5432", "9").replace("21", "9"), day=3))
    assert len(history(store)) == 2


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ("See [1].", None),
        ("The answer can be found in [1, 2] above.", None),
        ("詳しくは[1]をご参照ください。", None),
        ("It is 5432 [1]. See [2] for details.", "It is 5432."),
        ("Read `ports[1]` in the config.", "Read `ports[1]` in the config."),
        ("Restart the pod. I'll warn you that this deletes all data.", ...),
        ("Restart the pod. I will restart it for you if you like, but that drops every session.", ...),
        ("Restart the pod. I hope you have a backup, because the volume is wiped.", ...),
        (
            "ポッドを再起動してください。申し訳ありませんが、データは全て消えます。",
            "ポッドを再起動してください。データは全て消えます。",
        ),
        ("Restart the pod. I'll be here if you need me. Enjoy your stay!", "Restart the pod."),
    ],
)
def test_an_answer_loses_its_citations_and_keeps_its_warnings(answer, told):
    assert kept(PORT, answer) == ([f"Q: {PORT}\nA: {answer if told is ... else told}"] if told else [])
