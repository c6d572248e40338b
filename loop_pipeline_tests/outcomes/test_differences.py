import numpy as np
import pytest

from loop_pipeline.outcomes.differences import kind_differences, outcome_difference
from loop_pipeline.outcomes.totals import Moments


def side(successes, runs):
    return {"success": Moments(int(runs), successes, successes), "steps": Moments(), "cost": Moments()}


def test_a_change_in_the_mix_of_tasks_is_no_change_in_quality():
    easy, hard = (side(810, 900), side(90, 100)), (side(20, 100), side(180, 900))  # from 83% to 27% in all
    found = outcome_difference([easy, hard], sequential=False)
    assert (found.difference, found.verdict) == (pytest.approx(0), "no clear difference")


@pytest.mark.parametrize(("kinds", "runs"), [(1, 100), (30, 10), (200, 1)])
def test_equal_sides_seem_to_differ_one_time_in_twenty_at_most(kinds, runs):
    rng, overall, in_a_kind = np.random.default_rng(0), [], []
    for _ in range(300):
        rates = rng.uniform(0.1, 0.9, kinds)
        strata = {str(p): (side(rng.binomial(runs, p), runs), side(rng.binomial(runs, p), runs)) for p in rates}
        overall.append(outcome_difference(list(strata.values()), sequential=False).verdict in ("better", "worse"))
        if kinds == 30:
            in_a_kind += [k for k in kind_differences(strata, {}, sequential=False) if k.verdict in ("better", "worse")]
    assert 0.01 < np.mean(overall) < 0.075  # 5%, within the error of 300 draws
    assert len(in_a_kind) <= 15


def test_a_few_runs_that_all_agree_prove_nothing():
    assert outcome_difference([(side(3, 3), side(0, 3))], sequential=False).verdict == "no clear difference"
    low, high = outcome_difference([(side(5, 5), side(5, 5))], sequential=False).interval
    assert low < -0.3 and high > 0.3
