"""What `advise` returns. The conversations here are model-written."""

import pytest

from loop_pipeline.advice.advisor import Advisor
from loop_pipeline.errors import InvalidInput
from loop_pipeline_tests.advice.shop import cancelling, learn, moving, tallies
from loop_pipeline_tests.knowledge.conversations import feedback, talk, tool


@pytest.fixture
def advisor(store, settings):
    return Advisor(store, settings)


def goals(advisor, task, **options):
    return [each.tools[-1] for each in advisor.advise(task, **options).advice.procedures]


def test_a_task_gets_one_procedure_with_its_pitfalls_and_a_strange_one_gets_nothing(store, advisor):
    assert advisor.advise("Cancel my order").advice.text == ""
    failed = [cancelling(n, reward=0, look=False) for n in (7, 8)]
    asking = talk("q", "Where is my parcel?", tool("track_parcel", {"code": "P7731"}, "In transit"), "On its way.")
    learn(store, *map(cancelling, (1, 2, 3)), *map(moving, (4, 5, 6)), *failed, asking)
    advice = advisor.advise("I ordered a lamp by mistake and would like to call the order off.").advice
    (procedure,) = advice.procedures
    assert procedure.tools == ["find_user", "get_user", "get_order", "cancel_order"]
    assert (procedure.successes, procedure.failures) == (3, 2)
    assert "only while it is pending" not in advice.text
    (pitfall,) = advice.pitfalls
    assert procedure.text in advice.text
    assert pitfall.text in advice.text
    assert goals(advisor, "Please ship to my new address from now on.") == ["modify_address"]
    assert goals(advisor, "住所を変更したいです") == ["modify_address"]
    assert goals(advisor, "Can you tell me where my package is?") == ["track_parcel"]
    for task in ("Write a poem about autumn.", "Deploy the service to Kubernetes", "明日の天気は？", "12345"):
        assert advisor.advise(task, top_k=5).advice.model_dump() == {"procedures": [], "pitfalls": [], "text": ""}


def test_japanese_logs_give_japanese_advice(store, advisor):
    def visit(n, asked, name, done):
        return talk(
            f"j{n}",
            asked,
            tool("予約照会", {"予約番号": f"R{n}204"}, {"予約番号": f"R{n}204", "部屋": "和室"}),
            f"予約R{n}204でよろしいですか。",
            "はい、お願いします。",
            tool(name, {"予約番号": f"R{n}204"}, "完了"),
            done,
            "ありがとうございます。",
        )

    learn(
        store,
        *(visit(n, f"予約R{n}204を取り消したいです。", "宿泊取りやめ", "取り消しました。") for n in (1, 2)),
        *(visit(n, f"予約R{n}204に朝食を付けてください。", "朝食手配", "手配しました。") for n in (3, 4)),
    )
    (procedure,) = advisor.advise("予約をキャンセルしてください").advice.procedures
    assert (procedure.tools, procedure.successes) == (["予約照会", "宿泊取りやめ"], 2)
    assert procedure.text.endswith(
        "2. 宿泊取りやめ: 予約番号 はユーザーから. 先に 予約番号 を伝え、ユーザーの同意を得る"
    )
    assert goals(advisor, "朝食を追加したいです") == ["朝食手配"]


def test_a_way_that_only_failed_is_not_advised_and_one_that_mostly_failed_comes_second(store, advisor):
    good = [cancelling(n, name="void_purchase") for n in (1, 2, 3)]
    learn(store, *good, *(cancelling(n, reward=0) for n in range(4, 11)))
    assert goals(advisor, "I need to cancel an order", top_k=3) == ["void_purchase"]
    learn(store, cancelling(11))
    first, second = advisor.advise("I need to cancel an order", top_k=3).advice.procedures
    assert (first.tools[-1], second.tools[-1]) == ("void_purchase", "cancel_order")
    assert first.score > 1.2 * second.score  # more than processors differ by


def test_the_outcome_of_an_advised_trace_raises_or_lowers_what_it_was_told(store, advisor):
    learn(store, *map(cancelling, (1, 2, 3)), *(cancelling(n, name="void_order") for n in (4, 5, 6)))
    task = "Stop my order, I changed my mind."

    def follow(trace_id, word):
        advised = advisor.advise(task, trace_id=trace_id, turn_id="1")
        learn(store, talk(trace_id, task, [advised.event], "I cannot.", feedback(word)))
        return advised.advice.procedures[0]

    first = follow("a", "positive")
    second = follow("b", "negative")
    assert second.knowledge_id == first.knowledge_id
    assert second.score > first.score
    follow("c", "negative")
    follow("d", "negative")
    assert tallies(store)[first.tools[-1]][0] == 4
    assert goals(advisor, task) != [first.tools[-1]]


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (" ", {}, "empty"),
        ("x" * 10_001, {}, "limit"),
        ("x", {"top_k": 0}, "top_k"),
        ("x", {"trace_id": "t"}, "both"),
        ("\ud83d", {}, "Unicode"),
    ],
    ids=range(5),
)
def test_bad_input_is_refused_with_its_cause(settings, task, options, message):
    with pytest.raises(InvalidInput, match=message):
        Advisor(None, settings).advise(task, **options)
