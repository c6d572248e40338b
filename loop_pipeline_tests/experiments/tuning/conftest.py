from datetime import timedelta
from itertools import count

import pytest

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.experiments.metrics import stages
from loop_pipeline.search.config.serving import serving_config


@pytest.fixture
def measure(store, settings):
    return lambda *scope: run_stage(store, stages(store, settings)[0], *scope)


@pytest.fixture
def traffic(store, settings, measure):
    """Logs one-turn conversations as an orchestrator would, and turns them into metrics. Returns their trace ids."""
    numbers = count()

    def log(
        *,
        positive=0,
        negative=0,
        regenerated=0,
        silent=0,
        hits=3,
        segment="",
        version=None,
        days_ago=0,
        query="q",
        score=0.6,
        user="",
        **more,
    ):
        version = serving_config(store, settings, segment=segment).version if version is None else version
        metadata = {"retrieved_ids": [f"k{n}" for n in range(hits)], "retrieved_scores": [score] * hits, **more}
        metadata["config_version"] = version
        common = {"turn_id": "1", "user_id": user, "segment": segment, "timestamp": store.now() - timedelta(days_ago)}
        events, traces = [], []
        for word in ["positive"] * positive + ["negative"] * negative + ["regenerated"] * regenerated + [""] * silent:
            traces.append(f"t{next(numbers)}")
            turn = {"trace_id": traces[-1], **common}
            events.append({**turn, "event_type": "retrieval", "content": query, "metadata": metadata})
            events += [{**turn, "event_type": "feedback", "content": word}] if word else []
        store.insert("events", events)
        measure()
        return traces

    return log
