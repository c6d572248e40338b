import pytest

from loop_pipeline import Loop
from loop_pipeline.experiments.alerts import raise_alerts
from loop_pipeline.settings import Settings
from loop_pipeline_tests.advice.shop import cancelling, learn, moving, procedures
from loop_pipeline_tests.outcomes.runs import add_rows, conversation
from loop_pipeline_tests.support.commands import loop, printed


def test_a_tenth_of_traces_is_held_out_always_the_same_and_the_arm_is_logged(store):
    learn(store, *map(cancelling, (1, 4, 7)))
    client, task = Loop(), "Please cancel the order I placed."
    advice = {f"a{n}": client.advise(task, trace_id=f"a{n}") for n in range(200)}
    held_out = {trace_id for trace_id, each in advice.items() if each.held_out}
    assert 10 <= len(held_out) <= 32 and all(bool(each.text) != each.held_out for each in advice.values())
    assert all(Loop().advise("Other words", trace_id=each, turn_id="2").held_out for each in held_out)
    assert not Loop(settings=Settings(advice_holdout=0.99)).advise(task).held_out

    client.log([conversation(trace_id=trace_id, reward=1) for trace_id in advice])
    client.query("SELECT 1")  # waits for the advice to be logged
    learn(store)
    assert set(store.column("SELECT trace_id FROM runs WHERE advice_arm = 'held_out'")) == held_out
    found = client.lift()
    assert (found.verdict, found.runs_a, found.runs_b) == ("too early to tell", len(held_out), 200 - len(held_out))


def test_lift_is_advised_less_held_out_and_ignores_runs_that_asked_for_none(store, serve):
    assert "Too early" in printed("lift").stdout
    add_rows(store, 0, 500, kind="k")
    add_rows(store, 80, 120, 40, kind="k", advice_arm="held_out", steps=6, cost=0.05)
    add_rows(store, 1260, 540, kind="k", advice_arm="advised", steps=4, cost=0.04)
    found = Loop(url=serve()).lift()
    assert (found.difference, found.steps.difference, found.cost.difference) == pytest.approx((0.3, -2, -0.01))
    assert found.verdict == found.kinds[0].verdict == "better" and 0.15 < found.interval[0] < 0.3 - 0.07
    assert loop("lift")["difference"] == found.difference and "better" in printed("lift").stdout


def test_advice_that_harms_a_kind_is_withdrawn_until_an_operator_restores_it(store, settings):
    learn(store, *map(cancelling, (1, 4, 7)), *map(moving, (2, 5, 8)))
    client, rows = Loop(), procedures(store)
    for name, successes in ("cancel_order", 300), ("modify_address", 800):
        add_rows(store, 80, 20, kind=rows[name]["task_kind"], advice_arm="held_out")
        add_rows(store, successes, 1000 - successes, kind=rows[name]["task_kind"], advice_arm="advised")
    (alert,) = raise_alerts(store, settings)
    assert rows["cancel_order"]["task_kind"] in alert.message
    assert not client.advise("Please cancel the order I placed.").text
    assert client.advise("My address needs changing.").text

    client.knowledge.restore(rows["cancel_order"]["knowledge_id"])
    raise_alerts(store, settings)
    assert client.advise("Please cancel the order I placed.").text
