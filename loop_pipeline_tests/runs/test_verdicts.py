"""The phrases are model-written, as are their labels."""

import json
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.replies import read_reply
from loop_pipeline.runs.run import Run

NOW = datetime(2025, 1, 1, tzinfo=UTC)
QUESTION, ANSWER = "Which port does staging use?", "Staging uses port 5432."

ACCEPTS = """
thanks | Thank you! | THX | Perfect, that worked. | No, that's all, thanks | That fixed it | 👍 | Works now, cheers
Thanks! And which port does production use? | It didn't work at first, but now it works. | Thanks, I was wrong.
Thanks. If that doesn't work, I'll write again. | Thanks! Also, my printer is odd, it doesn't work.
Thanks, but I have another question: who owns it? | Yes, that's right | That's exactly what I needed | ありがとう
ありがとうございます！ | 助かりました | 解決しました。 | 試したら動きました | ｻﾝｷｭｰ | なるほど
ありがとうございます。違う質問ですが、本番はどうですか？ | 間違いないです、ありがとう | 私の勘違いでした。ありがとう。
"""
REJECTS = """
that's wrong | That’s not right. | thats incorrect | Thanks, but that's wrong | thanks but it didn't work | Wrong.
no, the port is 6432 now | No. | Nope, 6432 | That's not what I asked | It still doesn't work | didn't help | 👎
I tried that. It isn't working. | Still getting the same error | Thanks for nothing | Not helpful | You're wrong
I don't think that's correct | This answer is outdated | No thanks, that's wrong | which port does staging use
Again: which port does staging use?? | no that's not it | no it's 6432 | That is the wrong port
Actually, it's 6432, not 5432 | 違う | 違います。 | ちがうよ | いいえ、6432番です | ありがとう、でも違います
それは間違っています | そうじゃなくて本番です | 解決しませんでした | 試しましたが、まだエラーが出ます
正しくありません | ダメでした | 5432ではなく6432です | 間違いです
Actually, staging is on port 6432 | That won't work | I already tried that | 同じエラーが出ます | できませんでした
"""
SAYS_NEITHER = """
no thanks | No, thank you. | No problem | no worries | No, that's all. | ok | Which port does production use?
What's wrong with my VPN? | Is that correct? | Correct me if I'm wrong, but is it TCP? | I typed the wrong password
My printer doesn't work | Can you open it for me? Thanks! | Thanks in advance | Thanks anyway | Now open it
Nothing is wrong | Thanks, but I need it for Redis too | Sorry, that was wrong, I meant production
It worked yesterday | Hopefully, that helps! | No one told me about staging | Tuesday doesn't work for me
How do I get a Thanksgiving discount? | It's not right now that I need it | 違う質問ですが、本番のポートは？
本番との違いは何ですか | 違うポートも使えますか？ | いいえ、結構です | いえ、大丈夫です | パスワードを間違えました
プリンターが動かないのですが | 解決しなかったら連絡します | 本番とは違いますか？ | 設定できましたか？
My colleague says it doesn't work on Mac | 本番とは何が違う？ | 違うんですか？ | 部署が違うと手順も変わりますか
"""


def phrases(block):
    return [phrase.strip() for line in block.strip().splitlines() for phrase in line.split(" | ")]


@pytest.mark.parametrize(
    ("block", "meaning"),
    [(ACCEPTS, True), (REJECTS, False), (SAYS_NEITHER, None)],
    ids=["accepts", "rejects", "neither"],
)
def test_a_reply_is_read_as_a_person_would(block, meaning):
    assert [reply for reply in phrases(block) if read_reply(QUESTION, ANSWER, reply) is not meaning] == []


@pytest.mark.parametrize(
    ("answer", "reply", "meaning"),
    [
        ("Do you have travel insurance?", "No, I don't.", None),
        ("Is the port 5432?", "No, the port is 6432.", None),
        ("Staging uses port 5432. Shall I open it?", "No.", None),
        ("Staging uses port 5432. Shall I open it?", "No, I'd like to do it myself.", None),
        ("Staging uses port 5432. Shall I open it?", "no, the port is 6432 now", False),
        ("Staging uses port 5432. Anything else?", "No.", None),
        ("Staging uses port 5432. Anything else?", "No, that's all, thanks", True),
        ("Staging uses port 5432. Anything else?", "no, the port is 6432 now", False),
        ("Staging uses port 5432. Let me know if you need more.", "No, it's 6432.", False),
        ("Restart the agent. Did that help?", "No", False),
        ("Restart the agent. Did that help?", "Yes", True),
        ("Restart the agent. Did that help?", "Yes, but it still fails on Mondays", False),
        ("保険には加入されていますか？", "いいえ、加入していません。", None),
        ("お使いのOSはWindowsですか？", "違います。Macです。", None),
        ("ポートは5432です。他にご質問はありますか？", "いいえ、ありません。", None),
        ("ポートは5432です。他にご質問はありますか？", "いいえ、ポートは6432です。", False),
        ("再起動してください。解決しましたか？", "はい", True),
    ],
)
def test_a_no_that_answers_the_agents_own_question_is_no_rejection(answer, reply, meaning):
    assert read_reply(QUESTION, answer, reply) is meaning


@pytest.mark.parametrize(
    ("first", "second", "meaning"),
    [
        ("ステージングのポートは何番ですか？", "ステージングのポートは何番ですか", False),
        ("ステージングのポートは何番ですか？", "もう一度聞きますが、ステージングのポートは何番？", False),
        ("ステージングのポートは何番ですか？", "本番のポートは何番ですか？", None),
        ("How do I reset my password?", "how can I reset my password", False),
        ("When was it released?", "Where was it released?", None),
        ("Who changed the deploy script?", "Why was the deploy script changed?", None),
        ("Yes, please proceed.", "Yes, please proceed.", None),
        ("continue", "continue", None),
    ],
)
def test_asking_the_same_again_is_a_rejection(first, second, meaning):
    assert read_reply(first, "See the wiki.", second) is meaning


def test_customers_who_decline_or_say_goodbye_are_not_read_as_rejecting(public_data):
    read = []
    for run in json.loads((public_data / "tau-bench" / "gpt-4o-airline.json").read_text("utf-8")):
        said = [message for message in run["traj"] if message["role"] in ("user", "assistant") and message["content"]]
        for before, message in pairwise(said):
            if message["role"] == "user" and message["content"].startswith("No"):
                read.append(read_reply("", before["content"], message["content"]))
    assert len(read) >= 20
    assert False not in read


@pytest.mark.parametrize(
    "reply",
    [
        "I have a cron job, it failed last night. Where are the logs?",
        "There's a nightly import, and it failed. Who owns it?",
        "We deployed v2 and it doesn't work. Where are the logs?",
    ],
)
def test_a_fault_in_something_else_is_no_verdict_on_the_answer(reply):
    assert read_reply(QUESTION, ANSWER, reply) is None


def first_verdict(*events):
    events = [Event(str(n), "t", *event, "", "", "", {}, NOW, NOW) for n, event in enumerate(events)]
    trace = Run.of("t", events)
    found, contents = trace.turns[0].verdict, {event.event_id: event.content for event in events}
    return found.feedback, found.accepted, found.regenerated, contents.get(found.event_id)


TURN = [("1", "user_input", QUESTION), ("1", "llm_response", ANSWER)]


def test_the_latest_explicit_feedback_beats_the_next_message():
    later = [("2", "user_input", "thanks"), ("1", "feedback", "positive"), ("1", "feedback", "negative")]
    assert first_verdict(*TURN, *later) == ("negative", False, False, "negative")


def test_a_regenerated_answer_can_be_accepted_afterwards():
    later = [("1", "feedback", "regenerated"), ("1", "feedback", "positive")]
    assert first_verdict(*TURN, *later) == ("positive", True, True, "positive")


def test_only_the_very_next_message_tells():
    assert first_verdict(*TURN, ("2", "user_input", "違う")) == ("none", False, False, "違う")
    later = [("2", "user_input", "And Redis?"), ("2", "llm_response", "6379"), ("3", "user_input", "thanks")]
    assert first_verdict(*TURN, *later) == ("none", None, False, None)


def test_a_turn_with_no_answer_has_nothing_to_accept():
    assert first_verdict(TURN[0], ("2", "user_input", "thanks")) == ("none", None, False, None)
