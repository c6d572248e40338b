import numpy as np
import pytest

from loop_pipeline.experiments.tuning.choice import choose, mean_worth, threshold_worth
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.search.config.serving import serving_config
from loop_pipeline.settings import Settings
from loop_pipeline_tests.search.conftest import Library

QUESTION = "Which port does staging use?"
ENTRIES = {"port": "The staging database listens on port 6543.", "refund": "Refunds are paid within five days."}


@pytest.fixture
def settings(settings):
    return Settings(replay_min_searches=60, segment_min_turns=60)


def decided(store, settings, segment=""):
    actions = [decision.action for decision in tune(store, settings).decisions]
    return actions, serving_config(store, settings, segment=segment).similarity_threshold


def test_a_threshold_far_too_high_comes_down_in_one_step_and_is_not_blamed_for_harder_queries(store, settings, traffic):
    Library(store).add(ENTRIES)
    Operator(store, settings, "ana").set(similarity_threshold=0.95)
    traffic(positive=20, score=0.97, hits=1)
    traffic(silent=50, hits=0, query=QUESTION)
    actions, threshold = decided(store, settings)
    assert actions == ["change"]
    assert Library(store).ids(QUESTION, threshold=threshold) == ["port"]
    traffic(positive=10, score=0.97, hits=1)
    traffic(positive=25, negative=15, score=threshold + 0.01, hits=1)
    assert decided(store, settings) == ([], threshold)


def test_a_threshold_far_too_low_rises_for_the_segment_that_suffers_and_fewer_hits_are_no_harm(
    store, settings, traffic
):
    Operator(store, settings, "ana").set(similarity_threshold=0.1)
    traffic(positive=60, score=0.7, hits=5, segment="jp")
    traffic(positive=10, negative=30, score=0.47, hits=5, segment="jp")
    traffic(positive=100, score=0.47, hits=5, segment="en")
    assert decided(store, settings, "jp") == (["start", "change"], 0.5)
    traffic(positive=50, score=0.7, hits=1, segment="jp")
    assert decided(store, settings, "en") == ([], 0.1)


@pytest.mark.parametrize(("liked", "ending"), [(20, (["promote"], 0.5)), (95, (["drop"], 0.1))])
def test_a_trial_of_a_threshold_is_decided_by_the_searches_between_the_two(store, traffic, liked, ending):
    settings = Settings(replay_min_searches=60, experiment_min_units=60)
    Operator(store, settings, "ana").set(similarity_threshold=0.1)
    traffic(positive=20, negative=60, score=0.47)
    assert decided(store, settings) == (["trial"], 0.1)
    traffic(positive=liked, negative=100 - liked, score=0.47, version="v1.0.1")
    traffic(silent=100, hits=0, version="v1.0.2")
    assert decided(store, settings) == ending


@pytest.mark.parametrize(("liked", "threshold"), [(190, 0.45), (120, 0.5)])
def test_the_threshold_goes_below_its_start_only_where_the_hits_just_above_are_good(liked, threshold):
    options, scores = [0.4, 0.45, 0.5, 0.55], np.repeat([0.52, 0.47], 200)
    verdicts = np.repeat([1, -1, 0], [liked, 200 - liked, 200])
    worth = threshold_worth(options, 0.5, scores, verdicts, np.ones(400, bool))
    choice = choose(options, 0.5, worth, list(map(str, range(400))))
    assert (choice.value if choice else 0.5) == threshold


def test_top_k_falls_to_what_answers_use(store, settings):
    Library(store).add({f"port{n}": f"Staging server {n} uses port 654{n}." for n in range(6)})
    version = serving_config(store, settings).version
    search = {"query": QUESTION, "retrieved_ids": list("abcde"), "retrieved_scores": [0.7] * 5, "hits": 5}
    search |= {"rag_config_version": version, "created_at": store.now()}
    store.insert("metric_rows", [{"trace_id": str(n), "used_ids": ["abc"[n % 3]], **search} for n in range(60)])
    tune(store, settings)
    assert serving_config(store, settings).top_k == 3


def test_the_keyword_weight_falls_where_shared_words_mislead(store, settings):
    library = Library(store)
    library.add(
        {
            "meant": "Refunds are paid to your card within five days.",
            "worded": "The goalkeeper is back, and the club gets money for shirts.",
        }
    )
    query = "When do I get my money back?"
    config = Operator(store, settings, "ana").set(keyword_weight=4)
    assert library.searcher.search(query).hits[0].knowledge_id == "worded"
    search = {"query": query, "retrieved_ids": ["worded", "meant"], "retrieved_scores": [0.7, 0.6], "hits": 2}
    search |= {"used_ids": ["meant"], "rag_config_version": config.version, "created_at": store.now()}
    store.insert("metric_rows", [{"trace_id": str(n), **search} for n in range(60)])
    tune(store, settings)
    assert serving_config(store, settings).keyword_weight < 1


def test_a_version_that_fails_a_question_set_is_not_tried_nor_proposed_again(store, traffic):
    settings = Settings(min_accept_rate=0, threshold_step=0.49, threshold_ceiling=1)
    Library(store).add(ENTRIES)
    (settings.home / "evaluations").mkdir(parents=True)
    (settings.home / "evaluations" / "help.csv").write_text(f"query,relevant\n{QUESTION},port")
    traffic(regenerated=20)
    [decision] = tune(store, settings).decisions
    assert decision.reason.startswith("v1.0.1 was not tried: help.csv lost 100.0 points")
    assert decided(store, settings) == ([], 0.5)


def test_equal_options_are_seldom_chosen_and_one_user_chooses_nothing():
    rng, units = np.random.default_rng(0), [str(n) for n in range(200)]
    assert sum(bool(choose(range(8), 0, mean_worth(rng.random((200, 8))), units)) for _ in range(200)) <= 6
    loud = np.concatenate([np.zeros((200, 2)), [[0, 1]] * 2000])
    assert choose([0, 1], 0, mean_worth(loud), units + ["loud"] * 2000) is None
    assert choose([0, 1], 0, mean_worth(rng.random((200, 2)) + np.array([0, 0.3])), units).value == 1
