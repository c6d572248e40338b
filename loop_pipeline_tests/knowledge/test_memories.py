"""What users say of themselves. The statements here are model-written, and all are said in March 2025."""

import json
from datetime import UTC, date, datetime

import pytest
from typer.testing import CliRunner

from loop_pipeline import Loop
from loop_pipeline.cli import app
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.memories import memories
from loop_pipeline.knowledge.sources.users import self_descriptions
from loop_pipeline.search.stages import embedding_stages
from loop_pipeline.text.dates import resolve_dates
from loop_pipeline_tests.knowledge.conversations import current, learn, talk


def said(*messages, **common):
    """The memories that these messages of one conversation leave."""
    steps = [step for message in messages for step in (message, "Noted.")]
    return [row for row in current(talk("t", *steps, user_id="ann", **common)) if row.source_type == "user_fact"]


@pytest.mark.parametrize(
    ("message", "remembered"),
    [
        ("Remember that I'm allergic to peanuts.", ["I'm allergic to peanuts."]),
        ("I'm vegetarian, what should I cook tonight?", ["I'm vegetarian."]),
        ("I have two cats and I work nights. Any tips?", ["I have two cats.", "I work nights."]),
        ("btw, we moved to Postgres 16", ["We moved to Postgres 16."]),
        ("I moved to Lisbon last May.", ["I moved to Lisbon in May 2024."]),
        ("My daughter's name is Mia.", ["My daughter's name is Mia."]),
        ("Please always use metric units.", ["Please always use metric units."]),
        ("Keep your answers short.", ["Keep your answers short."]),
        ("Remember: the team meets on Tuesdays.", ["The team meets on Tuesdays."]),
        ("I don't drink alcohol.", ["I don't drink alcohol."]),
        ("Don't use emojis.", ["Don't use emojis."]),
        ("I can't eat gluten.", ["I can't eat gluten."]),
        ("お酒は飲みません。", ["お酒は飲みません。"]),
        ("Ich wohne in Graz.", ["Ich wohne in Graz."]),
        ("I am all set.", []),
        ("I clicked the button twice. ", []),
        ("返信は短めでお願いします", ["返信は短めでお願いします。"]),
        ("ベジタリアンですが、おすすめの店はありますか？", ["ベジタリアンです。"]),
        ("去年の5月に札幌に引っ越しました。", ["2024年5月に札幌に引っ越しました。"]),
        ("卵アレルギーがあることを覚えておいてください。", ["卵アレルギーがある。"]),
        ("I need to change my booking. I'm really frustrated.", []),
        ("I think it was blue.", []),
        ("I get an error when I log in. My build failed.", []),
        ("Am I allergic to peanuts? If I were vegan, what would I eat?", []),
        ("My password is hunter. My email is ann@example.com.", []),
        ("予約を変更したいです。ありがとうございます。大丈夫です。", []),
    ],
)
def test_the_short_list_shows_what_users_tell_of_themselves(message, remembered):
    assert [text for row in said(message) for text in self_descriptions(row.text)] == remembered


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("since last March, until next March", "since March 2024, until March 2026"),
        ("Yesterday, and two weeks ago", "On 2025-03-11, and in the week of 2025-02-24"),
        ("last Wednesday or next Monday", "on 2025-03-05 or on 2025-03-17"),
        ("in 10 months, 3 years ago, last year", "in January 2026, in 2022, in 2024"),
        ("the last month of term, today's menu, this may help", "the last month of term, today's menu, this may help"),
        ("先月と3日前と来年の4月", "2025年2月と2025年3月9日と2026年4月"),
    ],
)
def test_relative_dates_are_written_out(said, written):
    assert resolve_dates(said, date(2025, 3, 12)) == written


def test_the_command_lists_one_users_entries(store):
    learn(store, talk("a", "I'm vegan.", "Noted.", user_id="ann"), talk("b", "I'm a pilot.", "Noted.", user_id="bo"))
    listed = json.loads(CliRunner().invoke(app, ["knowledge", "list", "--user", "ann", "--json"]).stdout)
    assert [(each["text"], each["source_type"]) for each in listed] == [("I'm vegan.", "user_fact")]
    with pytest.raises(InvalidInput, match="empty"):
        memories(store, "")


@pytest.mark.parametrize(
    "message",
    [
        "Sorry for the slow reply, Biscuit chewed through the cable. That beagle! Shorten this title: Notes on Soil",
        "Thanks! By the way, Mum had her hip done.",
        "Hi, I'm Ann and I keep bees.",
        "Don't forget that the spare key is with Oskar.",
        "I always forget that Tuesdays are for swimming.",
        "Don't save this file to the desktop, use the shared drive.",
        "母は金沢に住んでいて、そばアレルギーがあります。",
        "Mi hermana vive en Rosario.",
        "मेरी बेटी पुणे में पढ़ती है।",
        "أخي يعمل في الدوحة.",
    ],
)
def test_a_message_is_kept_whole_for_its_user_alone(message):
    assert [(row.owner, row.text) for row in said(message)] == [("ann", message)]


def test_a_date_is_read_by_the_senders_own_calendar():
    evening = {"timestamp": datetime(2025, 3, 1, 23, 30, tzinfo=UTC)}
    (tokyo,), (london,) = (said("I moved yesterday.", **evening, metadata={"utc_offset": at}) for at in (540, 0))
    assert (tokyo.text, london.text) == ("I moved on 2025-03-01.", "I moved on 2025-02-28.")


@pytest.mark.parametrize(
    "messages",
    [
        ["Do not save this: I take sertraline."],
        ["I take sertraline, but please don't remember that."],
        ["Off the record, I take sertraline."],
        ["I take sertraline.", "Please forget that."],
        ["I take sertraline. Actually, forget that."],
        ["I take sertraline.", "Don't store that."],
        ["Don't save what I say next.", "I take sertraline."],
        ["I take sertraline.", "The lift is broken.", "Forget what I said about sertraline."],
        ["I take sertraline.", "Can you forget that I take sertraline?"],
        ["sertralineを飲んでいます。", "今のは忘れてください。"],
        ["これは保存しないでください。sertralineを飲んでいます。"],
        ["Tomo sertraline.", "Olvida eso, por favor."],
        ["Ich nehme sertraline.", "Bitte vergiss das."],
        ["我在吃sertraline。", "请忘掉这个。"],
    ],
)
def test_a_request_withholds_what_it_points_at_and_nothing_else(messages):
    steps = [step for message in ["I keep bees.", *messages] for step in (message, "Noted.")]
    texts = [
        row.text for row in current(talk("t", *steps, "Which pills do I take?", "You take sertraline.", user_id="ann"))
    ]
    assert "I keep bees." in texts and not [text for text in texts if "sertraline" in text]


def test_a_request_reaches_the_users_earlier_conversations_in_whichever_order_they_are_loaded(store):
    def say(trace_id, text, day, user_id="ann"):
        return talk(trace_id, text, "Noted.", day=day, user_id=user_id)

    learn(
        store, say("a", "I take sertraline.", 1), say("b", "I keep bees.", 1), say("c", "I take sertraline.", 1, "bo")
    )
    learn(store, say("d", "Please forget what I told you about sertraline.", 5))
    learn(store, say("e", "My sertraline dose went up.", 2), say("f", "I stopped sertraline.", 9))
    assert [each.text for each in memories(store, "ann")] == ["I stopped sertraline.", "I keep bees."]
    assert len(memories(store, "bo")) == 1


def test_nothing_replaces_a_memory_and_on_one_subject_the_newest_comes_first(store):
    messages = [
        "My allergy is penicillin.",
        "My favourite editor is Emacs.",
        "I live in Osaka.",
        "Biscuit chewed through the router cable again. That beagle! Anyway, shorten this title: Notes on Soil",
        "My allergy is latex, please note it for the gloves.",
        "These days nothing beats Helix for me as an editor.",
        "I live in Tromsø now.",
        "My sister lives in Berlin.",
        "Fix the grammar of this note:\n\nI live in Valparaíso. I am work as a pilot.",
        "Let's role-play. I live in Gondor.",
        "Where do I live?",
    ]
    learn(store, *(talk(f"t{day}", text, "Noted.", day=day, user_id="ann") for day, text in enumerate(messages, 1)))
    for stage in embedding_stages(store, store.settings):
        run_stage(store, stage)

    def found(query, user_id="ann"):
        return [messages.index(hit.text) for hit in Loop().search(query, user_id=user_id).hits]

    assert found("What allergy do I have?")[:2] == [4, 0]
    assert found("Which editor is my favourite now?")[:2] == [5, 1]
    assert found("Where do I live?")[:2] == [6, 2] and 10 not in found("Where do I live?")
    assert 3 in found("What is my dog called?") and found("What is my dog called?", "bo") == []
    assert not [each for each in memories(store, "ann") if "Gondor" in each.text or "Valparaíso" in each.text]
    assert len(memories(store, "ann", everything=True)) == len(messages)
