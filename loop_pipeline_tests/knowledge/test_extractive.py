"""What is worth keeping. The conversations here are model-written."""

import re

import pytest

from loop_pipeline.ingest.loader import ingest_file
from loop_pipeline_tests.knowledge.conversations import PORT, claims, kept, learn, texts


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (PORT, "Staging uses port 5432."),
        (PORT, "5432"),
        ("staging db port", "The staging DB is on port 5432."),
        ("Does the free plan include SSO?", "No."),
        ("Where are the logs?", "In /var/log/app."),
        ("How do I reset my password?", "Open Settings > Security and choose Reset. Your old password stops working."),
        ("I get ECONNREFUSED when I start the worker.", "Start Redis first: the worker connects to it on port 6379."),
        ("How can I export my invoices?", "1. Open Billing.\n2. Choose Export.\n```\nbill export --all\n```"),
        ("What is the refund policy?", "Refunds are possible within 30 days of purchase."),
        ("How long does a refund take?", "Your refund is issued within 5 business days."),
        ("What does error E1042 mean?", "E1042 means that the licence has expired."),
        ("How do I get a TLS certificate?", "Use Let's Encrypt through certbot."),
        ("Who is on call for payments?", "Priya's team covers payments."),
        ("Is there any way to raise the upload limit?", "Set max_upload_mb in app.toml."),
        ("What is the API rate limit right now?", "The limit is 600 requests a minute."),
        ("Can you tell me the backup schedule?", "Backups run every night at 02:00 UTC."),
        ("I need the VPN address for the Osaka office.", "The Osaka VPN is vpn-osaka.example.com."),
        ("What does a user get on plan B?", "Plan B gives each user 100GB of storage."),
        ("ステージングのポートは何番ですか？", "ステージングのポートは5432です。"),
        ("パスワードの再設定方法を教えてください。", "設定画面の「セキュリティ」から再設定できます。"),
        ("デプロイがタイムアウトで失敗します。", "timeoutを300秒に延ばしてください。"),
        ("領収書を発行したいです。", "領収書はマイページの購入履歴から発行できます。"),
        ("サポート期限はいつか", "2026年3月です。"),
        ("返品はいつまでできますか", "商品到着後14日以内であれば返品できます。"),
    ],
)
def test_a_self_contained_exchange_is_kept(question, answer):
    assert kept(question, answer) == [f"Q: {question}\nA: {answer}"]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Hi!", "Hello! How can I help you today?"),
        ("How are you today?", "I'm doing well, thanks for asking. Always a good day for questions."),
        ("Thanks, that's all.", "You're welcome! Have a great day."),
        ("I want to change my flight.", "Please give me your user ID."),
        ("Can I change my flight?", "I can help with that. Could you please provide:\n1. Your user ID\n2. The date"),
        ("are you an actual human", "No, I'm a virtual assistant."),
        ("And what about that one?", "It uses 8080."),
        ("Yes, go ahead.", "Done, the service is restarting."),
        (PORT, "I'm sorry, I don't know."),
        (PORT, "Let me check that for you. One moment."),
        (PORT, "Rate limit exceeded. The service is busy, retry in 20 seconds."),
        ("What's the weather in Oslo?", "Sunny and 21 degrees."),
        ("こんにちは", "こんにちは！何かお手伝いできることはありますか？"),
        ("ありがとうございました。", "どういたしまして。またお気軽にどうぞ。"),
        ("予約を変更したいです。", "かしこまりました。予約番号を教えてください。"),
        ("荷物はいつ届きますか？", "エラーが発生しました。時間をおいて再度お試しください。"),
    ],
)
def test_small_talk_and_steps_on_the_way_are_not(question, answer):
    assert kept(question, answer) == []


def test_manners_are_trimmed_from_both_sides():
    answer = "Sure! Staging uses port 5432. Is there anything else I can help with?"
    assert kept(f"Hi there! {PORT} Thanks!", answer) == [f"Q: {PORT}\nA: Staging uses port 5432."]


@pytest.mark.parametrize(
    ("reply", "correction"),
    [
        ("no, the port is 6432 now", "the port is 6432 now"),
        ("No the port is 6432 now", "the port is 6432 now"),
        ("That's wrong, it's 6432.", "it's 6432."),
        ("That's outdated. We moved staging to 6432 last week.", "We moved staging to 6432 last week."),
        ("Actually, it's 6432.", "It's 6432."),
        ("Actually it is 6432, not 5432.", "it is 6432, not 5432."),
        ("Correction: staging uses 6432.", "staging uses 6432."),
        ("No, 6432.", "6432."),
        ("いいえ、ポートは6432です。", "ポートは6432です。"),
        ("違う、今は6432だよ", "今は6432だよ"),
        ("正しくは6432です。", "6432です。"),
        ("5432ではなく6432です。", "5432ではなく6432です。"),
    ],
)
def test_a_users_correction_takes_the_place_of_the_answer(reply, correction):
    assert [text.lower() for text in kept(PORT, "Staging uses port 5432.", reply)] == [
        f"Q: {PORT}\nA: {correction}".lower()
    ]


@pytest.mark.parametrize(
    "reply",
    ["That's wrong.", "No, that didn't work. I still get error 111.", "No, I meant the production port.", "違います。"],
)
def test_a_bare_rejection_teaches_nothing(reply):
    assert kept(PORT, "Staging uses port 5432.", reply) == []


@pytest.mark.parametrize(
    "reply", ["No, thanks.", "Actually, which port does prod use?", "Actually, I need 2 more users."]
)
def test_declining_or_moving_on_corrects_nothing(reply):
    assert kept(PORT, "Staging uses port 5432. Anything else?", reply) == [f"Q: {PORT}\nA: Staging uses port 5432."]


def test_the_answer_after_a_rejection_goes_with_the_original_question():
    steps = PORT, "Staging uses port 5432.", "That's wrong.", "Sorry! Staging uses port 6432."
    assert kept(*steps) == [f"Q: {PORT}\nA: Staging uses port 6432."]


def same_entry(first, second):
    return claims(*first)[0].knowledge_id == claims(*second)[0].knowledge_id


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The limit is 10 MB.", "The limit is 100 MB."),
        ("The limit is 1.5 GB.", "The limit is 15 GB."),
        ("The limit is -5.", "The limit is 5."),
        ("The limit is < 5.", "The limit is > 5."),
        ("The limit is set by Alice.", "The limit is set by Alicia."),
        ("The limit is enforced.", "The limit isn't enforced."),
        ("Reads limit writes.", "Writes limit reads."),
        ("Run limit -r.", "Run limit -R."),
        ("上限は変更できます。", "上限は変更できません。"),
    ],
)
def test_answers_that_differ_in_a_number_a_name_a_negation_or_order_stay_apart(first, second):
    assert not same_entry(("What is the limit?", first), ("What is the limit?", second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (PORT, "Which port does production use?"),
        ("What does plan A cost?", "What does plan B cost?"),
        ("What is the fare from Oslo to Bergen?", "What is the fare from Bergen to Oslo?"),
        ("さくらサーバーのポートは何番ですか？", "ひかりサーバーのポートは何番ですか？"),
    ],
)
def test_one_answer_to_different_questions_stays_apart(first, second):
    assert not same_entry((first, "It is 80."), (second, "It is 80."))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((PORT, "Staging can't use port 1,024."), ("staging port?", "staging cannot use the port 1024")),
        (
            ("検証環境のポートは何番ですか？", "検証環境のポートは5432です。"),
            ("検証環境のポートを教えて", "検証環境のポートは５４３２"),
        ),
    ],
)
def test_wording_noise_makes_no_second_entry(first, second):
    assert same_entry(first, second)


def test_a_reply_that_answers_no_question_gives_its_rules():
    reply = "Your order is opened. I understand, but unfortunately, opened earbuds cannot be returned."
    assert kept("Yes, that one.", reply) == ["Opened earbuds cannot be returned."]
    assert kept("はい、それです。", "ご注文は開封済みでした。開封済みの商品は返品できません。") == [
        "開封済みの商品は返品できません。"
    ]


def test_tau_bench_shares_policies_and_lessons_but_no_reservations(store, public_data):
    ingest_file(store, store.settings, public_data / "tau-bench" / "gpt-4o-airline.json")
    learn(store)
    learned = "\n".join(texts(store, "")).lower()
    assert "basic economy" in learned and "failed" in learned
    ids = 'SELECT DISTINCT arrayJoin(extractAll(content, \'"(?:user|reservation)_id": ?"(\\\\w+)"\')) FROM events'
    assert (private := store.column(ids))
    assert [each for each in private if each.lower() in learned] == []
    names = 'SELECT DISTINCT arrayJoin(extractAll(content, \'"last_name": ?"(\\\\w+)"\')) FROM events'
    assert len(people := store.column(names)) > 10
    assert [name for name in people if re.search(rf"\b{name.lower()}\b", learned)] == []
