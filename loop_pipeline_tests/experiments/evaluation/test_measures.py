import random

import numpy as np
import pytest
import pytrec_eval

from loop_pipeline.experiments.evaluation.measures import difference, is_regression, mean_of, measure


@pytest.mark.parametrize("k", [1, 3, 10])
def test_the_measures_agree_with_trec_eval(k):
    rng, entries = random.Random(k), [f"e{n}" for n in range(15)]
    for _ in range(200):
        hits, relevant = rng.sample(entries, rng.randint(1, k)), rng.sample(entries, rng.randint(1, 5))
        names = {"recall_at_k": f"recall_{k}", "mrr": "recip_rank", "ndcg_at_k": f"ndcg_cut_{k}"}
        judge = pytrec_eval.RelevanceEvaluator({"q": dict.fromkeys(relevant, 1)}, set(names.values()))
        expected = judge.evaluate({"q": {hit: -float(rank) for rank, hit in enumerate(hits)}})["q"]
        ours = measure(hits, [frozenset([entry]) for entry in relevant], k)
        assert {theirs: ours[name] for name, theirs in names.items()} == pytest.approx(expected)


def test_two_entries_of_one_source_find_it_once():
    rates = measure(["a1", "a2"], [frozenset(["a1", "a2"]), frozenset(["b"])], 5)
    assert (rates["recall_at_k"], rates["ndcg_at_k"]) == (0.5, pytest.approx(0.6131, abs=1e-4))


@pytest.mark.parametrize("questions", [10, 200])
def test_the_intervals_cover_the_truth(questions):
    rng = np.random.default_rng(0)
    draws = rng.random((1000, questions))  # a tenth of the questions are won, and a twentieth lost
    new, old = (draws < 0.8) * 1.0, ((draws > 0.1) & (draws < 0.85)) * 1.0
    assert np.mean([(e := mean_of(run)).low <= 0.8 <= e.high for run in new]) >= 0.93
    assert np.mean([(e := difference(*pair)).low <= 0.05 <= e.high for pair in zip(new, old, strict=True)]) >= 0.93


def test_a_regression_is_a_fall_beyond_the_tolerance_or_beyond_chance():
    def regresses(lost, questions):
        return is_regression(difference([0] * lost + [1] * (questions - lost), [1] * questions), 0.02)

    assert [regresses(1, 10), regresses(2, 100), regresses(15, 1000), regresses(0, 5)] == [True, False, True, False]
