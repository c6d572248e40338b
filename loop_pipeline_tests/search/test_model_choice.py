"""Which model serves. The models here are the real one under other names, with its components in another order."""

import numpy as np
import pytest

from loop_pipeline.engine.stage import Scope
from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding import embedder as embedders
from loop_pipeline.search.config.model import missing_embeddings, serving_model
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.search.stages import embedding_stages
from loop_pipeline.search.vectors import embed_all

QUESTION = "When is a refund paid back?"


class Shifted:
    def __init__(self, real, model, shift):
        self.real, self.model, self.shift, self.fingerprint, self.split = real, model, shift, str(shift), real.split

    def embed_passages(self, texts):
        return np.roll(self.real.embed_passages(texts), self.shift, axis=1)

    embed_queries = embed_passages


@pytest.fixture
def install(settings, monkeypatch):
    monkeypatch.setattr(embedders, "_registered", {})
    real = embedders.get_embedder(settings.embedding_model, settings)

    def register(model, shift):
        embedders.register_embedder(embedder := Shifted(real, model, shift))
        return embedder

    return register


def backfill(library, force=False, **changes):
    return library.run(embedding_stages, scope=Scope(backfill_started_at=library.store.now(), force=force), **changes)


def test_with_no_model_set_a_store_keeps_its_own_whatever_the_default(library, store, settings, facts, install):
    install("old", 1)
    library.put(facts)
    library.run(embedding_model="old")
    library.add({"lunch": "Lunch is served at noon."})
    assert not backfill(library)["chunks_embedded"]
    assert store.column("SELECT DISTINCT model FROM embeddings") == [serving_model(store, settings)] == ["old"]
    assert missing_embeddings(store, settings) == 0
    assert library.ids("When do we eat lunch?", mode="vector") == ["lunch"]


def test_a_worker_left_with_the_old_setting_does_not_switch_back(library, store, settings, facts, install):
    install("old", 1), install("new", 2)
    library.put(facts)
    library.run(embedding_model="old")
    assert backfill(library, embedding_model="new")["model_switched"]
    for number, model in enumerate(["old", "new", "old"]):
        library.put({f"poem{number}": f"Roses are red and violets are blue, verse {number}."})
        library.run(embedding_model=model)
        assert serving_model(store, settings) == "new"
    assert len(library.ids("roses and violets", mode="vector")) == 3


def test_retrained_weights_are_never_compared_with_the_old_vectors(library, facts, install):
    install("mine", 1)
    library.put(facts)
    library.run(embedding_model="mine")
    before = library.scores(QUESTION, mode="vector")
    install("mine", 2)
    with pytest.raises(Outage, match="backfill --force"):
        library.search(QUESTION)
    assert library.ids(QUESTION, mode="keyword") == ["refund"]
    assert backfill(library, force=True)["chunks_embedded"] == 5
    assert library.scores(QUESTION, mode="vector") == pytest.approx(before, abs=1e-4)


def test_another_model_can_be_tried_without_a_switch(library, store, settings, facts, install):
    library.add(facts)
    embed_all(store, install("other", 3))
    assert Searcher(store, settings, model="other").search(QUESTION, mode="vector").hits[0].knowledge_id == "refund"
    assert serving_model(store, settings) == settings.embedding_model


def test_while_the_provider_is_down_search_says_so_and_keywords_work(library, store, settings, facts, install):
    def refuse(texts):
        raise Outage("Cannot reach the provider.")

    hosted = install("hosted", 1)
    library.put(facts)
    library.run(embedding_model="hosted")
    assert library.ids(QUESTION)[0] == "refund"
    hosted.embed_queries = refuse
    library.put({"late": "A late refund earns interest."})
    for searcher in (library.searcher, Searcher(store, settings)):
        with pytest.raises(Outage, match=r"keyword mode still works.*Cannot reach the provider"):
            searcher.search(QUESTION)
        assert {hit.knowledge_id for hit in searcher.search(QUESTION, mode="keyword").hits} == {"refund", "late"}
