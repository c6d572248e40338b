"""What users say of themselves. The statements here are model-written, and all are said in March 2025."""

import json
from datetime import date

import pytest
from typer.testing import CliRunner

from loop_pipeline.cli import app
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.memories import memories
from loop_pipeline.knowledge.relations.contradictions import contradicted
from loop_pipeline.text.dates import resolve_dates
from loop_pipeline_tests.knowledge.conversations import SIMILARITY, claims, history, learn, statuses, talk


def facts(*steps, **common):
    return [claim for claim in claims(*steps, "Noted.", user_id="ann", **common) if claim.source_type == "user_fact"]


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
        ("I clicked the button twice. My screen is frozen.", []),
        ("返信は短めでお願いします", ["返信は短めでお願いします。"]),
        ("ベジタリアンですが、おすすめの店はありますか？", ["ベジタリアンです。"]),
        ("去年の5月に札幌に引っ越しました。", ["2024年5月に札幌に引っ越しました。"]),
        ("卵アレルギーがあることを覚えておいてください。", ["卵アレルギーがある。"]),
        ("I need to change my booking. I'm really frustrated.", []),
        ("I don't have the receipt with me. I think it was blue.", []),
        ("I get an error when I log in. My build failed.", []),
        ("Am I allergic to peanuts? If I were vegan, what would I eat?", []),
        ("My password is hunter. My email is ann@example.com. My order number is 88231.", []),
        ("予約を変更したいです。ありがとうございます。大丈夫です。", []),
    ],
)
def test_what_lasts_is_remembered_for_that_user_alone(message, remembered):
    assert [(claim.owner, claim.text) for claim in facts(message)] == [("ann", text) for text in remembered]


def test_with_no_user_nobody_is_remembered():
    assert claims("Remember that I'm allergic to peanuts. Always answer in French.", "Noted.") == []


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


def replaces(earlier, later):
    (old,), (new,) = facts(earlier), facts(later, day=2)
    return list(contradicted([old, new], SIMILARITY)) == [(old, new)]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("I'm vegetarian.", "I'm not vegetarian anymore."),
        ("I'm vegetarian.", "I'm no longer a vegetarian."),
        ("I'm vegetarian.", "I eat meat now."),
        ("I don't drink coffee.", "I drink coffee now."),
        ("I play tennis.", "I stopped playing tennis."),
        ("I live in Osaka.", "I live in Berlin."),
        ("I live in Osaka.", "I moved to Berlin last May."),
        ("I work at Acme.", "I joined Initech last week."),
        ("We use Postgres 15.", "We moved to Postgres 16."),
        ("We run Postgres 14 in production.", "We upgraded to Postgres 16."),
        ("We use MySQL.", "We switched from MySQL to Postgres."),
        ("I have 2 children.", "I have 3 children."),
        ("My manager is Priya.", "My manager is now Tom."),
        ("My favourite colour is blue.", "My favourite colour is green."),
        ("I prefer tea.", "I prefer coffee."),
        ("I prefer aisle seats.", "I prefer window seats."),
        ("I love cilantro.", "I hate cilantro."),
        ("I drive a Toyota.", "I drive a Honda now."),
        ("I prefer short answers.", "Please always give detailed replies."),
        ("I prefer answers in metric units.", "I prefer imperial units."),
        ("大阪に住んでいます。", "先月、札幌に引っ越しました。"),
        ("返信は短めでお願いします。", "やっぱり返信は詳しくお願いします。"),
        ("私はベジタリアンです。", "もうベジタリアンではありません。"),
    ],
)
def test_a_later_statement_replaces_the_one_that_it_contradicts(earlier, later):
    assert replaces(earlier, later)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("I'm allergic to peanuts.", "I'm allergic to shellfish now."),
        ("I'm allergic to peanuts.", "I'm not allergic to shellfish."),
        ("I have a cat.", "I have a dog now."),
        ("I like cats.", "I don't have cats."),
        ("I play tennis.", "I started playing golf."),
        ("I live in Osaka.", "We moved to Postgres 16."),
        ("I live in Osaka.", "My sister lives in Berlin."),
        ("We use Postgres 15.", "We use Python 3.12."),
        ("We use Slack.", "We moved to Postgres 16."),
        ("I have 2 children.", "I have 3 cats."),
        ("I eat meat.", "I don't eat red meat."),
        ("I prefer short answers.", "I prefer answers in metric units."),
        ("I prefer tea.", "I prefer trains."),
        ("My manager is Priya.", "My dentist is Tom."),
        ("大阪に住んでいます。", "息子は札幌に住んでいます。"),
        ("卵アレルギーがあります。", "小麦アレルギーがあります。"),
    ],
)
def test_what_can_both_be_true_is_both_kept(earlier, later):
    assert not replaces(earlier, later)


def test_history_shows_both_and_event_time_decides(store):
    def say(trace_id, text, day, user_id="ann"):
        learn(store, talk(trace_id, text, "Noted.", day=day, user_id=user_id))

    say("later", "I live in Berlin.", day=5)
    say("earlier", "I live in Osaka.", day=1)
    say("other", "I live in Lima.", day=9, user_id="bo")
    (current,) = memories(store, "ann")
    assert (current.text, current.date.date(), current.conversations) == ("I live in Berlin.", date(2025, 3, 5), 1)
    replaced = [(row["text"], row["replaced_by"]) for row in history(store) if row["status"] == "replaced"]
    assert replaced == [("I live in Osaka.", current.knowledge_id)]
    say("back", "I live in Osaka", day=7)
    assert [(each.text, each.conversations) for each in memories(store, "ann")] == [("I live in Osaka.", 2)]


def test_within_a_conversation_that_has_one_time_the_later_turn_stands(store):
    steps = "I live in Osaka.", "Noted.", "Sorry, I live in Kobe.", "Noted."
    learn(store, talk("a", *steps, user_id="ann", timestamp="2025-03-01T00:00:00Z"))
    assert statuses(store) == {"I live in Osaka.": "replaced", "I live in Kobe.": "current"}


def test_the_command_lists_one_users_entries(store):
    learn(store, talk("a", "I'm vegan.", "Noted.", user_id="ann"), talk("b", "I'm a pilot.", "Noted.", user_id="bo"))
    listed = json.loads(CliRunner().invoke(app, ["knowledge", "list", "--user", "ann", "--json"]).stdout)
    assert [(each["text"], each["source_type"]) for each in listed] == [("I'm vegan.", "user_fact")]
    with pytest.raises(InvalidInput, match="empty"):
        memories(store, "")
