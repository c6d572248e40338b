"""Entries grouped into topics. The texts here are model-written."""

import numpy as np
import pytest

from loop_pipeline import Loop
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.forget import forget
from loop_pipeline.knowledge.topics.clustering import place, unit
from loop_pipeline.knowledge.topics.grouping import group_texts
from loop_pipeline.knowledge.topics.naming import Namer
from loop_pipeline.knowledge.topics.tree import entries_in, find_topic, list_topics
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.search.stages import embedding_stages, topic_stages
from loop_pipeline.settings import Settings
from loop_pipeline_tests.knowledge.conversations import document, learn

REFUNDS = [
    "A refund reaches the original card within five business days.",
    "Refunds for gift cards are paid as store credit.",
    "A refund needs the receipt of the purchase.",
    "Shipping fees are not part of a refund.",
]
DATABASES = [
    "The Postgres database is backed up every night.",
    "Database migrations run on Postgres before each deploy.",
    "A Postgres replica serves the reporting database.",
    "Vacuum the database when Postgres tables grow slow.",
]
LEAVE = [
    "有給休暇は入社半年後に十日付与されます。",
    "有給休暇の申請は三日前までに上長へ提出します。",
    "未使用の有給休暇は翌年度に繰り越せます。",
    "半日単位でも有給休暇を取得できます。",
]
PRINTERS = [
    "The printer needs new toner.",
    "Printer jams clear from the rear tray.",
    "Each printer scans too.",
]


def add(store, *texts):
    learn(store, *(document(text, text) for text in texts))
    stages = embedding_stages(store, store.settings) + topic_stages(store, store.settings)
    reports = [run_stage(store, stage) for stage in stages]
    assert not reports[-1].counts["set_aside"], store.column("SELECT error FROM ledger WHERE error != ''")
    return reports[-1].counts


def placed(store):
    return dict(store.column("SELECT (text, topic_id) FROM knowledge JOIN knowledge_topics USING knowledge_id"))


def test_entries_get_named_topics_and_keep_them_as_more_come(store, settings, cli):
    assert list_topics(store) == []
    add(store, *REFUNDS, *DATABASES, *LEAVE)
    before, topics = placed(store), {topic.topic_id: topic for topic in Loop().topics()}
    for texts, word in ((REFUNDS, "refund"), (DATABASES, "postgres"), (LEAVE, "有給休暇")):
        (topic,) = (topics[each] for each in {before[text] for text in texts})
        assert word in topic.name.lower()
        assert (topic.entries, topics[topic.parent_id].parent_id) == (4, "")
    assert sum(topic.entries for topic in topics.values() if not topic.parent_id) == 12

    later = {"返金は元のクレジットカードに戻ります。": REFUNDS[0], "Postgres indexes are rebuilt weekly.": DATABASES[0]}
    assert add(store, *later, *PRINTERS)["entries_placed"] == 5
    after = placed(store)
    assert before.items() <= after.items()
    assert [after[text] for text in later] == [before[text] for text in later.values()]
    assert len({after[text] for text in PRINTERS} - topics.keys()) == 1
    assert add(store) == {}

    databases = find_topic(store, before[DATABASES[0]])
    assert len(entries_in(store, f" {databases.name.upper()}")) == len(entries_in(store, databases.parent_id)) == 5
    hits = Loop().search("refund postgres", mode="keyword", top_k=20, topic=databases.name).hits
    assert {hit.text for hit in hits} == {*DATABASES, "Postgres indexes are rebuilt weekly."}
    with pytest.raises(InvalidInput, match="no topic 'cooking'"):
        Loop().search("refund", topic="cooking")
    assert f"{databases.topic_id}        5    {databases.name}" in cli("topics").stdout


def test_a_private_entry_is_placed_but_lends_no_word_and_is_not_counted(store, settings):
    own = [
        f"My refund for the {thing} came to my Zorblat account." for thing in ("kettle", "lamp", "desk", "rug", "fan")
    ]
    for text in [*own, "I am allergic to peanuts."]:
        Loop().knowledge.add(text, user_id="ann")
    add(store)
    assert list_topics(store) == []
    add(store, *REFUNDS, *DATABASES)
    where = placed(store)
    assert {where[text] for text in own} == {where[REFUNDS[0]]}
    assert "I am allergic to peanuts." not in where
    assert [topic.entries for topic in list_topics(store)] == [4, 4, 4, 4]
    assert "zorblat" not in str(list_topics(store)).lower()


def test_the_default_users_own_entries_give_topics_and_words_to_that_user_alone(store, monkeypatch):
    monkeypatch.setattr(store, "settings", store.settings.model_copy(update={"default_user": "me"}))
    for text in [*LEAVE, *(f"My Zorblat refund for the {thing} came by card." for thing in ("lamp", "desk", "rug"))]:
        Loop().knowledge.add(text, user_id="me")
    Loop().knowledge.add("有給休暇はクイロン島で過ごします。", user_id="ann")
    add(store, *REFUNDS, *DATABASES)
    own, others = (
        {
            topic.name.lower(): topic.entries
            for topic in list_topics(store, Viewer.of(store.settings, user))
            if topic.parent_id
        }
        for user in ("me", "ann")
    )
    assert (sum(own.values()), list(others.values())) == (15, [4, 4])
    for word in ("zorblat", "有給休暇"):
        assert (word in str(own), word in str(others)) == (True, False)
    assert "クイロン" not in str(own)


def test_what_is_forgotten_or_retired_leaves_the_topics_at_once(store, settings):
    alone = "The Quillon telescope is cooled with helium."
    add(store, *REFUNDS, *DATABASES, alone)
    ids, where = dict(store.column("SELECT (text, knowledge_id) FROM knowledge")), placed(store)
    assert "Quillon" in find_topic(store, where[alone]).name
    for text in (alone, REFUNDS[0]):
        forget(store, settings, "knowledge", ids[text])
    Loop().knowledge.retire(ids[REFUNDS[1]])
    assert [(topic.entries, "refund" in topic.name.lower()) for topic in list_topics(store) if topic.parent_id] == [
        (4, False),
        (2, True),
    ]
    left = str([store.query(f"SELECT * FROM topic_{name}") for name in ("members", "nodes", "centres")])
    assert ids[alone] not in left
    assert ids[REFUNDS[0]] not in left
    add(store, late := "A refund for a damaged item includes the postage.")
    assert placed(store)[late] == where[REFUNDS[0]]


def test_questions_are_grouped_with_the_heaviest_gap_first():
    parking = ["Where can I park my car?", "Is there parking for visitors?", "駐車場はどこですか"]
    asked = ["How do I reset my password?", "I forgot my password", *parking]
    embedder = get_embedder(Settings().embedding_model, Settings())
    vectors = embedder.embed_queries(asked)
    assert [sorted(group.members) for group in group_texts(asked, vectors, embedder)] == [[2, 3, 4], [0, 1]]
    assert group_texts(asked, vectors, embedder, [5, 1, 1, 1, 1])[0].name.startswith("password")
    assert [group.members for group in group_texts(asked[:1], vectors[:1], embedder)] == [[0]]


def test_a_name_has_the_phrases_that_set_its_texts_apart_and_no_masked_value():
    own = ["Please raise my credit limit, [NAME]", "What is the credit limit, [NAME]?", "Please show credit limits"]
    assert Namer([*own, *["Please show the weather"] * 20]).name(own).split(", ")[:2] == ["credit limit", "raise"]
    assert Namer([]).name(["?!", "42"]) == "untitled"


@pytest.mark.parametrize("seed", range(3))
def test_the_number_of_groups_is_found_and_known_ones_keep_their_numbers(seed):
    rng = np.random.default_rng(seed)
    centres = unit(rng.normal(size=(rng.integers(4, 30), 300)))
    truth = np.repeat(np.arange(len(centres)), rng.integers(1, 20, len(centres)))
    groups = place(unit(centres[truth] + unit(rng.normal(size=(len(truth), 300))) / 2), centres[:3], 0.4)
    assert (groups[truth < 3] == truth[truth < 3]).all()
    assert len(set(zip(truth, groups, strict=True))) == groups.max() + 1 == len(centres)
