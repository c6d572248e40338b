"""What only repeats a hit, a memory or a citation is no news. The texts here are model-written."""

import pytest

from loop_pipeline.text.comparison import question_key
from loop_pipeline_tests.knowledge.conversations import (
    PORT,
    history,
    kept,
    learn,
    retrieval,
    talk,
)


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
