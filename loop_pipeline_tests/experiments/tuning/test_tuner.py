import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from loop_pipeline.engine.stage import Scope
from loop_pipeline.experiments.tuning.manual import Operator
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.search.config.serving import active_configs, config_faults, serving_config
from loop_pipeline.search.config.versions import THRESHOLD_START, read_versions
from loop_pipeline.settings import Settings


def actions(store, settings):
    return [(decision.segment, decision.action) for decision in tune(store, settings).decisions]


def written(store):
    return store.value("SELECT (SELECT count() FROM config_log) + (SELECT count() FROM version_claims)")


def test_mostly_negative_feedback_gives_a_version_that_serves_next(store, settings, traffic):
    traffic(positive=8, negative=12)
    tune(store, settings)
    config = serving_config(store, settings)
    assert (config.version, config.parent, config.top_k, config.created_by) == ("v1.0.1", "v1.0.0", 6, "tuner")
    assert config.description == "Accept rate 0.40 over 20 rated turns is below 0.6: top_k 5 → 6."
    assert json.loads(config.evidence).items() >= {"version": "v1.0.0", "rated": 20, "accepted": 8}.items()


@pytest.mark.parametrize(
    "searches",
    [
        {"negative": 3},
        {"positive": 20, "negative": 2, "silent": 200},
        {"negative": 50, "days_ago": 5},
        {"negative": 50, "version": "v0.9"},
        {"negative": 50, "version": ""},
        {"negative": 50, "overrides": ["top_k"]},
        {"negative": 50, "mode": "keyword"},
    ],
    ids=["too few", "silence", "old days", "another version", "no version", "own top_k", "own mode"],
)
def test_what_is_no_evidence_changes_nothing(store, settings, traffic, searches):
    traffic(**searches)
    assert actions(store, settings) == []


def test_evidence_is_used_once_also_after_a_backfill_and_a_rollback(store, settings, traffic, measure):
    traffic(negative=30)
    tune(store, settings)
    before = written(store)
    measure(Scope(backfill_started_at=store.now(), force=True))
    assert (actions(store, settings), written(store)) == ([], before)
    Operator(store, settings, "ana").rollback()
    assert actions(store, Settings(tuning_memory_days=1e-9)) == []


def test_feedback_that_comes_after_a_tuning_run_still_counts(store, settings, traffic, measure):
    traces = traffic(silent=25)
    assert actions(store, settings) == []
    late = {"turn_id": "1", "event_type": "feedback", "content": "negative"}
    store.insert("events", [{"trace_id": trace, **late} for trace in traces])
    measure()
    assert actions(store, settings) == [("", "change")]


def test_many_searches_in_one_turn_are_one_piece_of_evidence(store, settings, traffic, measure):
    [trace] = traffic(negative=1)
    search = {"trace_id": trace, "turn_id": "1", "event_type": "retrieval", "metadata": {"config_version": "v1.0.0"}}
    store.insert("events", [search] * 40)
    measure()
    assert actions(store, settings) == []


def test_the_threshold_does_not_swing_between_the_two_rules(store, settings, traffic):
    settings = Settings(min_accept_rate=0, alert_min_hits_drop=1)  # leaves the two rules alone with each other
    start, seen = serving_config(store, settings).similarity_threshold, []
    for _ in range(4):
        starved = serving_config(store, settings).similarity_threshold > start
        traffic(regenerated=20, hits=0 if starved else 3)
        tune(store, settings)
        seen.append(round(serving_config(store, settings).similarity_threshold - start, 2))
    assert seen == [0.05, 0, 0, 0]


def test_a_pinned_version_stays_until_unpinned(store, settings, traffic):
    operator = Operator(store, settings, "ana")
    operator.pin()
    traffic(negative=150, segment="busy")
    assert actions(store, settings) == []
    operator.unpin()
    assert actions(store, settings) == [("busy", "change")]


def test_a_busy_segment_gets_its_own_config_and_takes_its_evidence_along(store, settings, traffic):
    traffic(negative=120, segment="jp")
    traffic(positive=120, segment="en")
    traffic(negative=5, segment="fr")
    assert actions(store, settings) == [("en", "start"), ("jp", "change")]
    top_k = {segment: serving_config(store, settings, segment=segment).top_k for segment in ("jp", "en", "fr", "")}
    assert top_k == {"jp": 6, "en": 5, "fr": 5, "": 5}
    assert [config.segment for config in active_configs(store)] == ["", "en", "jp"]
    assert actions(store, settings) == []

    traffic(negative=20, segment="de")
    assert actions(store, settings) == [("", "change")]
    assert [serving_config(store, settings, segment=segment).top_k for segment in ("fr", "en")] == [6, 5]


def test_values_that_were_rolled_back_do_not_return_in_a_segment(store, settings, traffic):
    operator = Operator(store, settings, "ana")
    operator.set(top_k=6)
    operator.set(top_k=7)
    operator.rollback("v1.0.0")
    traffic(negative=120, segment="jp")
    assert actions(store, settings) == [("jp", "start")]
    assert serving_config(store, settings, segment="jp").top_k == 5


def test_a_drop_after_an_automatic_change_rolls_it_back_for_good(store, settings, traffic):
    traffic(positive=25, negative=35)
    tune(store, settings)
    traffic(positive=3, negative=57)
    assert actions(store, settings) == [("", "revert")]
    assert serving_config(store, settings).version == "v1.0.0"
    traffic(positive=25, negative=35)
    assert actions(store, settings) == []


def test_a_change_in_doubt_is_not_buried_under_the_next(store, settings, traffic):
    traffic(positive=9, negative=11)
    tune(store, settings)
    traffic(positive=4, negative=16)
    assert actions(store, settings) == []
    traffic(positive=14, negative=16)
    assert actions(store, settings) == [("", "change")]


def test_a_change_by_hand_is_never_rolled_back(store, settings, traffic):
    traffic(positive=60)
    Operator(store, settings, "ana").set(top_k=10)
    traffic(negative=60)
    assert actions(store, settings) == []


@pytest.fixture
def trial(store, settings, traffic):
    traffic(positive=300, negative=400)
    assert actions(store, settings) == [("", "trial")]


def test_a_trial_serves_a_stable_share_by_user_or_else_by_trace(store, settings, trial):
    def served(**who):
        return serving_config(store, settings, **who).version

    by_user = [served(user_id=f"u{n}", trace_id="one") for n in range(100)]
    assert 35 <= by_user.count("v1.0.1") <= 65
    assert [served(user_id=f"u{n}", trace_id=f"t{n}") for n in range(20)] == by_user[:20]
    assert {served(trace_id=f"t{n}") for n in range(20)} == {"v1.0.0", "v1.0.1"}
    assert served() == "v1.0.0"
    assert [config.version for config in active_configs(store)] == ["v1.0.0"]


@pytest.mark.parametrize(
    ("candidate", "action", "active"),
    [
        ([{"positive": 140, "negative": 60}], "promote", "v1.0.1"),
        ([{"positive": 30, "negative": 170}], "drop", "v1.0.0"),
        ([{"positive": 30}, {"silent": 170, "hits": 0}], "drop", "v1.0.0"),
    ],
    ids=["better", "worse", "returns nothing"],
)
def test_a_trial_ends_once_the_difference_is_clear(store, settings, traffic, trial, candidate, action, active):
    traffic(positive=80, negative=120, version="v1.0.0")
    assert actions(store, settings) == []
    for searches in candidate:
        traffic(**searches, version="v1.0.1")
    assert actions(store, settings) == [("", action)]
    assert {serving_config(store, settings, user_id=f"u{n}").version for n in range(20)} == {active}
    assert actions(store, settings) == []


def test_an_undecided_trial_is_dropped_in_the_end(store, settings, trial):
    assert actions(store, Settings(experiment_max_days=1e-9)) == [("", "drop")]


def test_the_threshold_starts_afresh_on_another_model(store, settings):
    Operator(store, settings, "ana").set(top_k=7, similarity_threshold=0.2)
    other = Settings(embedding_model="intfloat/e5-small-v2")
    start = THRESHOLD_START
    assert serving_config(store, other).similarity_threshold == start
    tune(store, other)
    [config] = active_configs(store)
    assert (config.version, config.top_k, config.similarity_threshold) == ("v1.0.2", 7, start)


def test_workers_that_start_together_make_one_first_version_and_one_change(store, settings, traffic):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: serving_config(store, settings).version, range(6))) == {"v1.0.0"}
        traffic(negative=30)
        list(pool.map(lambda _: tune(store, settings), range(6)))
    assert store.column("SELECT (version, is_active) FROM rag_config") == [("v1.0.0", 0), ("v1.0.1", 1)]


def test_rivals_never_share_a_name_and_a_reader_always_sees_one_active(store, settings, traffic):
    traffic(negative=30)
    with ThreadPoolExecutor(7) as pool:
        jobs = [pool.submit(Operator(store, settings, "ana").set, top_k=top_k) for top_k in range(11, 17)]
        jobs.append(pool.submit(tune, store, settings))
        while not all(job.done() for job in jobs):
            assert store.value("SELECT sum(is_active) FROM rag_config") == 1
    assert all(job.result() for job in jobs)
    assert {config.top_k for config in read_versions(store).values()} >= set(range(11, 17))
    assert store.value("SELECT uniqExact(v.version) = uniqExact(v.config_id) FROM config_log ARRAY JOIN created AS v")
    assert active_configs(store)[0].created_by == "ana"


def test_a_pin_beats_a_tuner_that_had_already_made_up_its_mind(store, settings, traffic, monkeypatch):
    traffic(negative=30)
    insert = store.insert

    def pin_first(table, rows):
        if table == "config_log":
            monkeypatch.setattr(store, "insert", insert)
            Operator(store, settings, "ana").pin()
        insert(table, rows)

    monkeypatch.setattr(store, "insert", pin_first)
    tune(store, settings)
    assert [(config.version, config.is_pinned) for config in active_configs(store)] == [("v1.0.0", True)]


@pytest.mark.parametrize("writes", range(5))
def test_a_run_that_dies_after_any_write_is_finished_by_the_next(store, settings, traffic, monkeypatch, writes):
    traffic(negative=100, segment="jp")
    traffic(negative=20)
    insert, left = store.insert, iter(range(writes))

    def die_when_due(table, rows):
        if next(left, None) is None:
            raise SystemExit
        insert(table, rows)

    monkeypatch.setattr(store, "insert", die_when_due)
    with pytest.raises(SystemExit):
        tune(store, settings)
    monkeypatch.setattr(store, "insert", insert)
    assert config_faults(store) == []
    tune(store, settings)
    assert [(c.version, c.segment, c.top_k, c.is_active) for c in read_versions(store).values()] == [
        ("v1.0.0", "", 5, False),
        ("v1.0.1", "jp", 5, False),
        ("v1.0.2", "jp", 6, True),
        ("v1.0.3", "", 6, True),
    ]


def test_a_log_that_names_a_missing_version_is_a_fault(store, settings):
    serving_config(store, settings)
    store.insert("config_log", [{"step": 2, "active": "v9"}])
    assert config_faults(store) == ["the default segment has 0 active versions"]


@pytest.mark.parametrize(("default_user", "expected"), [("", []), ("loud", [("", "change")])])
def test_one_accounts_thumbs_change_no_config_unless_it_is_the_default_user(
    store, traffic, monkeypatch, default_user, expected
):
    traffic(negative=40, user="loud")
    monkeypatch.setattr(store, "settings", store.settings.model_copy(update={"default_user": default_user}))
    assert actions(store, store.settings) == expected
