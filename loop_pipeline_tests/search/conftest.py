import threading
from datetime import UTC, datetime
from itertools import count

import pytest

from loop_client.results.search import RagConfig
from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report
from loop_pipeline.models.embedding.chunked import ChunkedEmbedder
from loop_pipeline.search.feedback.votes import learning_stages
from loop_pipeline.search.searcher import Searcher
from loop_pipeline.search.stages import embedding_stages

DAY = datetime(2025, 3, 1, tzinfo=UTC)
CONFIG = RagConfig(top_k=5, similarity_threshold=0.5, prompt_template="", embedding_model="", created_at=DAY)


class Library:
    """Writes entries and rated searches as the stages before ours do, under ids that a test can read."""

    def __init__(self, store):
        self.store, self.settings = store, store.settings
        self.searcher = Searcher(store, store.settings)
        self._numbers = count()

    def put(self, texts, **columns):
        shared = {"source_type": "document", "created_at": DAY, "updated_at": DAY, **columns}
        rows = [{"knowledge_id": key, "text": text, "source_event_ids": [f"e-{key}"]} for key, text in texts.items()]
        self.store.insert("knowledge_entries", [row | shared for row in rows])

    def add(self, texts, **columns):
        self.put(texts, **columns)
        return self.run()

    def vote(self, query, entry, accepted, users=("",), trace=None, **columns):
        shared = {"query": query, "retrieved_ids": [entry], "accepted": accepted, "created_at": DAY, **columns}
        traces = [trace or f"t{next(self._numbers)}" for _ in users]
        rows = [{"metric_id": f"m-{t}", "trace_id": t, "user_id": user} for t, user in zip(traces, users, strict=True)]
        self.store.insert("metric_rows", [row | shared for row in rows])
        return self.run(learning_stages)

    def run(self, *lists, scope=LIVE, **changes):
        report, settings = Report(), self.settings.model_copy(update=changes)
        for stages in lists or (embedding_stages, learning_stages):
            for stage in stages(self.store, settings):
                report.add(run_stage(self.store, stage, scope))
        assert not report.counts["set_aside"]
        return report.counts

    def search(self, query, top_k=5, threshold=0.5, **options):
        config = CONFIG.model_copy(update={"similarity_threshold": threshold})
        return self.searcher.search(query, top_k=top_k, config=config, **options).hits

    def ids(self, query, **options):
        return [hit.knowledge_id for hit in self.search(query, **options)]

    def scores(self, query, **options):
        return {hit.knowledge_id: hit.score for hit in self.search(query, **{"threshold": 0} | options)}


def finish_merging():
    for thread in threading.enumerate():
        if thread.name == "loop-index-merge":
            thread.join()


@pytest.fixture
def library(store):
    yield Library(store)
    finish_merging()


@pytest.fixture
def facts():
    return {
        "port": "The staging database listens on port 6543.",
        "refund": "Refunds are paid to the original card within five business days.",
        "bags": "Each economy passenger may check one bag of up to 23 kilograms.",
        "vpn": "社内VPNに接続できないときは、証明書を更新してから再起動してください。",
        "leave": "有給休暇の申請は、前日までに人事システムから行います。",
    }


@pytest.fixture
def no_model(monkeypatch):
    """Call it, and any use of an embedding model fails the test from then on."""
    return lambda: monkeypatch.setattr(ChunkedEmbedder, "_load", lambda *_, **__: pytest.fail("A model was used."))
