import math
import random
from datetime import timedelta
from itertools import pairwise

import pytest

from loop_pipeline.search.audience import Audience
from loop_pipeline.search.follow_ups import message_before
from loop_pipeline.search.indexes.index import IndexedPassage
from loop_pipeline.search.ranking.explanation import PARTS
from loop_pipeline.search.ranking.keywords import KeywordQuery
from loop_pipeline.search.vectors import embed_now
from loop_pipeline.service import Service
from loop_pipeline_tests.search.conftest import CONFIG, DAY


def test_keyword_evidence_is_what_plain_loops_give(library):
    chance, words = random.Random(1), [f"w{letter}" for letter in "bcdfghjklmnpqrtvwxz"]
    texts = [chance.choices(words, k=chance.randint(1, 60)) for _ in range(30)]
    library.put({f"{n:02}": " ".join(text) for n, text in enumerate(texts)})
    index = library.searcher._snapshots.check().result().index.seen_by(Audience())
    idf = {word: math.log(31 / (sum(word in text for text in texts) + 0.5)) for word in words}
    for query in (chance.choices(words, k=size) for size in (1, 2, 5, 12)):
        matches = KeywordQuery(" ".join(query), index).match(
            [IndexedPassage(index.parts[0].segment, n) for n in range(30)]
        )
        whole = sum(map(idf.get, set(query)))
        for text, bm25, evidence in zip(texts, matches.bm25, matches.evidence, strict=True):
            pairs = sum(min(idf[a], idf[b]) for a, b in set(pairwise(query)) & set(pairwise(text)))
            window = max(sum(map(idf.get, set(query) & set(text[n : n + 16]))) for n in range(len(text)))
            expected = 0.45 * bm25 / (whole + 2 * math.log(31 / 1.5)) + (0.45 * pairs + 0.15 * window) / whole
            assert evidence == pytest.approx(expected)


def test_the_message_before_a_follow_up_says_what_it_is_about(library, facts):
    library.add(facts | {"gym": "Gym membership costs 30 dollars a month.", "car": "Parking costs 9 dollars a day."})
    for previous, entry in {"Is there a gym that I can join?": "gym", "Where can I park?": "car"}.items():
        for mode in ("hybrid", "keyword", "vector"):
            assert library.ids("How much does it cost?", previous=previous, mode=mode, threshold=0.3)[0] == entry
    assert library.ids("Which port does the staging database use?", previous="Is there a gym?")[0] == "port"
    assert library.ids("What do penguins eat in the winter?", previous="Is there a gym that I can join?") == []


def test_the_keyword_weight_trades_shared_words_against_meaning(library):
    library.add({"words": "Money back boxes get sold as toys.", "sense": "Refunds reach your card within five days."})
    configs = [CONFIG.model_copy(update={"keyword_weight": weight, "similarity_threshold": 0}) for weight in (0, 4)]
    query = "How long does it take to get my money back?"
    under = library.searcher.hits_under(query, configs)
    assert [hits[0].knowledge_id for hits in under] == ["sense", "words"]
    assert under == [library.searcher.search(query, config=config).hits for config in configs]


def test_a_hit_has_its_date_and_its_number_of_conversations(library, facts):
    library.put({"port": facts["port"]}, source_trace_ids=["t1", "t2", "t3"])
    assert [(hit.date, hit.conversations) for hit in library.search("staging port")] == [(DAY, 3)]


def test_the_newer_of_two_like_answers_comes_first_unless_the_query_asks_for_the_older(library):
    later = DAY + timedelta(days=80)
    library.put({"old": "The vendor for office coffee is Brightbean.", "staging": "The staging database uses port 1."})
    new = "The vendor for office coffee is now Roastline, which replaced Brightbean in December."
    library.add({"new": new, "production": "The production database uses port 2."}, updated_at=later)
    assert library.ids("Who is the vendor for office coffee?") == ["new", "old"]
    assert library.ids("Which port does the staging database use?")[0] == "staging"


def test_a_procedure_is_returned_only_when_asked_for_by_tag(library, facts):
    library.put({"steps": "To pay a refund, call find_order and then refund."}, source_type="procedure", tags=["how"])
    library.add({"refund": facts["refund"]})
    for mode in ("hybrid", "keyword", "vector"):
        assert library.ids("pay a refund", mode=mode, threshold=0) == ["refund"]
        assert library.ids("pay a refund", mode=mode, tags=["how"]) == ["steps"]


def test_the_event_names_what_overrode_the_config(library, facts):
    library.put(facts)

    def overrides(**options):
        return library.searcher.search("staging port", **options).event["metadata"]["overrides"]

    assert overrides() == overrides(top_k=5, tags=[]) == []
    assert overrides(top_k=2, tags=["db"], mode="keyword") == ["top_k", "tags", "mode"]


def test_the_message_before_is_the_one_that_the_trace_has_logged(store):
    said = [("1", "first"), ("2", "second " * 999), ("", "third"), ("4", "fourth")]
    turn = {"trace_id": "t", "event_type": "user_input"}
    store.insert("events", [turn | {"turn_id": turn_id, "content": text} for turn_id, text in said])
    assert message_before(store, "t", "2", "reworded") == "first"
    assert message_before(store, "t", "3", "third") == ("second " * 999)[:1000]
    assert message_before(store, "t", "5", "not yet logged") == "fourth"
    assert message_before(store, "t", "1", "first") == message_before(store, "other", "2", "second") == ""


def test_an_explanation_adds_up_to_each_score_and_shows_the_near_misses(library, facts, settings):
    service = Service(settings)
    library.add(facts)
    library.vote("Which port is staging on?", "port", 1, users=("a", "b"))
    for mode, score_of in {"hybrid": math.tanh, "vector": lambda total: min(total, 1), "keyword": float}.items():
        options = {"mode": mode, "previous": "I cannot reach the database."}
        explained = service.explain("staging port for refunds", **options).hits
        hits = library.searcher.search("staging port for refunds", **options).hits
        assert [hit.knowledge_id for hit in explained if hit.returned] == [hit.knowledge_id for hit in hits]
        assert explained[0].terms == ["stage", "port"]
        for hit in explained:
            assert hit.parts.keys() <= PARTS.keys()
            assert hit.score == pytest.approx(score_of(sum(hit.parts.values())), abs=1e-5)
    best, *_, miss = service.explain("Which port is staging on?").hits
    assert (best.returned, miss.returned) == (True, False)
    assert best.parts["feedback"] > 0


def test_an_entry_that_is_embedded_now_is_found_by_meaning_before_the_stage_runs(library, facts):
    library.put(facts)
    embed_now(library.store, library.settings, {"refund"})
    assert library.ids("When will I get my money back?", mode="vector", threshold=0) == ["refund"]
    assert library.run()["chunks_embedded"] == len(facts) - 1
