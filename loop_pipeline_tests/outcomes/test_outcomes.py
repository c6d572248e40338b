from datetime import date, timedelta

import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

from loop_pipeline import Loop
from loop_pipeline.cli import app
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.alerts import raise_alerts
from loop_pipeline.outcomes.failures import failure_groups
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.settings import Settings
from loop_pipeline_tests.outcomes.runs import DAY, add_rows, conversation, read_runs
from loop_pipeline_tests.support.commands import loop, printed

FIND, CANCEL = ("get_order", {"order_id": "A1"}), ("cancel_order", {"order_id": "A1", "reason": "unwanted"})


def test_rates_leave_out_unknown_outcomes_and_cost_is_logged_or_priced_but_never_guessed(store, serve):
    tokens = {"input_tokens": 1000, "cached_tokens": 400, "output_tokens": 100}
    add_rows(store, 6, 2, model="priced", **tokens)
    add_rows(store, unknown=2, model="priced", cost=0.5, **tokens)
    add_rows(store, unknown=3, model="other", started_at=DAY + timedelta(1), **tokens)
    prices = {"priced": {"input": 2, "cached": 1, "output": 10}}
    local, remote = Loop(settings=Settings(prices=prices)), Loop(url=serve(prices=prices))
    priced, other = local.outcomes(by="model")
    assert (priced.group, priced.runs, priced.successes, priced.failures, priced.unknown) == ("priced", 10, 6, 2, 2)
    assert (priced.success_rate, priced.input_tokens, priced.output_tokens) == (0.75, 10_000, 1000)
    assert priced.interval == pytest.approx(tuple(binomtest(6, 8).proportion_ci(method="wilson")))
    assert priced.cost == pytest.approx(2 * 0.5 + 8 * (600 * 2 + 400 * 1 + 100 * 10) / 1e6)
    assert (other.success_rate, other.interval, other.cost, other.priced_runs) == (None, None, None, 0)
    for client in (local, remote):
        assert client.outcomes(by="model") == [priced, other]
        assert [row.group for row in client.outcomes("day")] == ["2025-03-01", "2025-03-02"]
        assert [row.runs for row in client.outcomes("day", until=date(2025, 3, 2))] == [10]
        assert [row.runs for row in client.outcomes("day", since="2025-03-02T09:00+09:00")] == [3]
        for bad in ({"by": "colour"}, {"since": "last week"}, {"since": "2025-03-02", "until": "2025-03-01"}):
            with pytest.raises(InvalidInput):
                client.outcomes(**bad)
    assert [row["unknown"] for row in loop("outcomes", "--by", "model")] == [2, 3]
    assert "75%" in printed("outcomes", "--by", "model").stdout


def test_the_latest_outcome_that_is_recorded_decides_and_is_no_thumb(store, serve):
    local, remote = Loop(), Loop(url=serve())
    local.log([conversation(FIND, trace_id="t")])
    for record, reward in ((local.outcome, 1), (remote.outcome, 0.2), (lambda *args: loop("outcome", *args), 1)):
        record("t", reward)
        read_runs(store)
        assert store.column("SELECT (reward, outcome_source, steps) FROM runs") == [(reward, "reward", 2)]
    assert local.outcome("t", 1).duplicates == 1
    assert loop("outcome", "t", -1)["new"] == 1
    for client in (local, remote):
        for trace_id, reward in (("t", "good"), ("t", None), ("", 1)):
            with pytest.raises(InvalidInput):
                client.outcome(trace_id, reward)


def test_a_worse_version_fails_the_command_and_raises_one_alert(store, settings, serve):
    add_rows(store, 160, 40, agent_version="1.9", cost=0.01)
    add_rows(store, 100, 100, 30, agent_version="1.10", cost=0.03, steps=5, started_at=DAY + timedelta(1))
    found = Loop(url=serve()).compare("version", "1.9", "1.10")
    assert (found.difference, found.steps.difference, found.cost.difference) == pytest.approx((-0.3, 3, 0.02))
    assert found.interval == pytest.approx((-0.39, -0.21), abs=0.01)
    assert Loop().compare("day", "2025-02-01..2025-03-02", "2025-03-02") == found
    for sides, code in ((["1.9", "1.10"], 1), (["1.10", "1.9"], 0)):
        result = CliRunner().invoke(app, ["outcomes", "--by", "version", "--compare", *sides], catch_exceptions=False)
        assert (result.exit_code, "worse" in result.stdout) == (code, bool(code))
    with pytest.raises(InvalidInput, match="No run has the version '2'"):
        Loop().compare("version", "1.9", "2")
    for _ in range(2):
        assert ["Version 1.10" in alert.message for alert in raise_alerts(store, settings)] == [True]
    assert store.value("SELECT count() FROM alerts") == 1


def test_failed_runs_are_grouped_by_where_they_part_from_successful_ones(store):
    failed = {
        "Stopped before calling cancel_order": [[FIND]] * 3,
        "Called delete_account, which successful runs seldom or never do": [[FIND, ("delete_account", {})]] * 2,
        "Never called get_order": [[CANCEL]],
        "Never recovered from an error of cancel_order": [[FIND, (*CANCEL, "Error: already shipped")]],
        "Repeated the same call of get_order": [[FIND] * 3],
        "Called cancel_order without reason": [[FIND, ("cancel_order", {"order_id": "A1"})]],
        "Called cancel_order with a value of reason that no successful run used": [
            [FIND, ("cancel_order", {"order_id": "B7", "reason": "fraud"})]
        ],
        "Made the same calls as successful runs, so a value or the reply was wrong": [[FIND, CANCEL]],
    }
    good = [[("get_order", {"order_id": f"A{n}"}), (CANCEL[0], CANCEL[1] | {"order_id": f"A{n}"})] for n in range(4)]
    runs = [conversation(*calls, reward=0) for each in failed.values() for calls in each]
    for run in [*runs, *(conversation(*calls, reward=1) for calls in good)]:
        Loop().log(run)
    read_runs(store)
    groups = failure_groups(store, RunSelection())
    assert {group.description: len(group.trace_ids) for group in groups} == {k: len(v) for k, v in failed.items()}
    assert [group.cause for group in groups[:2]] == ["early stop", "wrong call"]


def test_a_run_that_skips_a_change_and_goes_on_has_not_stopped_early(store):
    calls = [FIND, ("create_snapshot", {}), ("frobnicate_order", {})]
    Loop().log([conversation(*calls, reward=1), conversation(*calls[::2], reward=0)])
    read_runs(store)
    assert [group.description for group in failure_groups(store, RunSelection())] == ["Never called create_snapshot"]
