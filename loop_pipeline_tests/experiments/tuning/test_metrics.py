from datetime import UTC, date, datetime, timedelta

import pytest

from loop_pipeline.experiments.report import REPORTS, daily_report, rates_by_day, run_report

EVER = date(2020, 1, 1), date(2100, 1, 1)
FOUND = {"retrieved_ids": ["a", "b"], "retrieved_scores": [0.8, 0.5], "config_version": "v1.0.0", "top_k": 5}


def log(store, *events, trace_id="t", **common):
    keys = ("turn_id", "event_type", "content", "metadata")
    store.insert("events", [dict(zip(keys, event, strict=False), trace_id=trace_id, **common) for event in events])


def test_a_search_becomes_one_masked_row_that_follows_later_signals(store, measure):
    texts = {"a": "Staging uses port 6432.", "b": "Invoices go out monthly."}
    store.insert("knowledge_entries", [{"knowledge_id": key, "text": text} for key, text in texts.items()])
    asked, then = "Staging port? I am ana@example.com", datetime(2024, 5, 1, tzinfo=UTC)
    turn = [("1", "user_input", asked), ("1", "retrieval", asked, FOUND), ("1", "llm_response", "It is port 6432.")]
    log(store, *turn, timestamp=then, user_id="u1", segment="jp")
    assert measure().counts["searches"] == 1
    [row] = store.query("SELECT * EXCEPT metric_id FROM retrieval_metrics")
    assert row == {
        "trace_id": "t",
        "turn_id": "1",
        "user_id": "u1",
        "segment": "jp",
        "query": "Staging port? I am [EMAIL]",
        "retrieved_ids": ["a", "b"],
        "retrieved_scores": [0.8, 0.5],
        "hits": 2,
        "used_ids": ["a"],
        "user_feedback": "none",
        "accepted": None,
        "regenerated": 0,
        "citation_coverage": 0.5,
        "rag_config_version": "v1.0.0",
        "top_k": 5,
        "created_at": then,
    }
    for event, outcome in [
        (("2", "user_input", "ありがとう"), ("none", 1, 0)),
        (("1", "feedback", "regenerated"), ("regenerated", 0, 1)),
        (("1", "feedback", "positive"), ("positive", 1, 1)),
    ]:
        log(store, event)
        measure()
        assert store.column("SELECT (user_feedback, accepted, regenerated) FROM retrieval_metrics") == [outcome]
    assert not measure().counts


def test_each_search_of_a_turn_is_matched_with_the_answer_that_followed_it(store, measure):
    first, second = [[("1", "retrieval", f"q{n}", FOUND), ("1", "llm_response", f"See [{n}].")] for n in (1, 2)]
    log(store, *first, *second)
    measure()
    assert store.column("SELECT used_ids FROM retrieval_metrics ORDER BY query") == [["a"], ["b"]]


def test_a_search_logged_with_no_metadata_is_not_one_that_found_nothing(store, measure):
    log(store, ("1", "retrieval", "bare"), ("2", "retrieval", "empty", {"retrieved_ids": [], "top_k": None}))
    measure()
    assert store.column("SELECT hits FROM retrieval_metrics ORDER BY query") == [None, 0]
    assert list(run_report(store, "unanswered_queries", *EVER).latest_wording) == ["empty"]


def test_advice_is_no_search(store, measure):
    log(store, ("1", "retrieval", "task", {"mode": "advice", "retrieved_ids": []}), ("1", "retrieval", "q", FOUND))
    measure()
    assert store.column("SELECT query FROM retrieval_metrics") == ["q"]


def test_coverage_is_of_the_searches_that_had_hits(store):
    rows = [{"trace_id": "a", "hits": 2, "citation_coverage": 1}, {"trace_id": "b", "hits": 0}]
    store.insert("metric_rows", [row | {"created_at": store.now()} for row in rows])
    assert [rates["mean_coverage"] for rates in rates_by_day(store, *EVER).values()] == [1]


def test_wrong_metadata_sets_its_conversation_aside_with_the_reason(store, measure):
    log(store, ("1", "retrieval", "q", {"retrieved_ids": "a,b"}), trace_id="bad")
    log(store, ("1", "retrieval", "q", FOUND), trace_id="good")
    assert measure().counts["set_aside"] == 1
    assert store.column("SELECT trace_id FROM retrieval_metrics") == ["good"]
    assert "retrieved_ids" in store.value("SELECT error FROM ledger WHERE unit_id = 'bad'")


def test_the_daily_report_divides_by_all_searches_and_shows_the_rated_share(store, traffic):
    traffic(positive=4, negative=2, regenerated=2, silent=2, days_ago=1)
    traffic(silent=1, days_ago=29, version="v0")
    traffic(positive=1, days_ago=30)
    old, new = daily_report(store)
    expected = {"total": 10, "accept_rate": 0.4, "regeneration_rate": 0.2, "mean_coverage": 0, "rated_share": 0.8}
    assert new == {
        "date": new["date"],
        "rag_config_version": "v1.0.0",
        **expected,
        "accept_rate_of_rated": 0.5,
        "with_hits": 10,
    }
    assert (new["date"] - old["date"], old["accept_rate_of_rated"]) == (timedelta(28), None)
    assert rates_by_day(store, new["date"], new["date"]) == {new["date"]: expected}
    assert len(daily_report(store, days=31)) == 3


def test_unbounded_keyword_scores_share_the_last_bin(store):
    rows = [{"trace_id": str(score), "retrieved_scores": [score], "created_at": store.now()} for score in (0.35, 3, 24)]
    store.insert("metric_rows", rows)
    bins = run_report(store, "score_distribution", *EVER).to_dict("records")
    assert [(row["score_from"], row["unrated_searches"]) for row in bins] == [(0.35, 1), (1, 2)]


def test_an_empty_day_divides_nothing_by_zero(store):
    assert daily_report(store) == []
    assert rates_by_day(store, date(2024, 1, 1), date(2024, 1, 1)) == {}


@pytest.mark.parametrize("path", sorted(REPORTS.glob("*.sql")), ids=lambda path: path.stem)
def test_an_analysts_query_runs_as_it_is_and_takes_the_dashboards_filters(store, traffic, path):
    traffic(positive=1, segment="jp")
    traffic(silent=1, hits=0, segment="jp")
    assert len(store.read_only(path.read_text("utf-8"))) == len(run_report(store, path.stem, *EVER, "jp")) == 1
    assert run_report(store, path.stem, *EVER, "en").empty
