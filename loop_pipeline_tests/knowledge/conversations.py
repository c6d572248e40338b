"""Short ways to write conversations, and to learn from them."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report, Scope
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.evidence import weigh
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.stages import SOURCES, SOURCES_WITHOUT_LLM, stages
from loop_pipeline.knowledge.trust import Trust
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.masked import mask_trace, masker_for
from loop_pipeline.runs.run import Run
from loop_pipeline.settings import Settings

PORT = "Which port does staging use?"
SIMILARITY = Similarity(lambda: get_embedder(Settings().embedding_model, Settings()))


def tool(name, arguments, result):
    result = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return [
        {"event_type": "tool_call", "tool_name": name, "content": json.dumps(arguments, ensure_ascii=False)},
        {"event_type": "tool_result", "tool_name": name, "content": result},
    ]


def retrieval(*ids):
    return [{"event_type": "retrieval", "content": "query", "metadata": {"retrieved_ids": list(ids)}}]


def feedback(word):
    return [{"event_type": "feedback", "content": word}]


def talk(trace_id, *steps, day=1, **common):
    """Strings alternate between user and agent, and lists are other events. Trace `a` has the ids `a-0`, `a-1`..."""
    events, spoken = [], 0
    for step in steps:
        if isinstance(step, str):
            step = [{"event_type": ("user_input", "llm_response")[spoken % 2], "content": step}]
            spoken += 1
        events += [{"turn_id": str((spoken + 1) // 2), **event} for event in step]
    start = datetime(2025, 3, day, tzinfo=UTC)
    return [
        {
            "event_id": f"{trace_id}-{n}",
            "trace_id": trace_id,
            "timestamp": start + timedelta(seconds=n),
            **common,
            **event,
        }
        for n, event in enumerate(events)
    ]


def document(event_id, text, day=1, **metadata):
    when = datetime(2025, 3, day, tzinfo=UTC)
    return [{"event_id": event_id, "event_type": "document", "content": text, "timestamp": when, "metadata": metadata}]


def learn(store, *conversations, scope=LIVE, settings=None):
    if events := [event for conversation in conversations for event in conversation]:
        log_events(store, store.settings, events)
    report = Report()
    for stage in stages(store, settings or store.settings):
        report.add(run_stage(store, stage, scope))
    assert not report.counts["set_aside"], store.column("SELECT error FROM ledger WHERE error != ''")
    return report


def redo(store, settings=None):
    return learn(store, scope=Scope(backfill_started_at=store.now(), force=True), settings=settings)


def claims(*steps, agreeing_users=2, **common):
    """What one conversation supports by itself, with no store."""
    blank = {"tool_name": "", "user_id": "", "segment": "", "metadata": {}}
    trace = Run.of(
        "t", [Event(**blank | event, ingested_at=event["timestamp"]) for event in talk("t", *steps, **common)]
    )
    conversation = Conversation(mask_trace(trace, masker_for(trace)), {}, frozenset(), Trust(agreeing_users))
    statements = [statement for source in SOURCES_WITHOUT_LLM + SOURCES for statement in source(conversation)]
    found = weigh(conversation, statements, SIMILARITY, Counter())
    return [claim for claim in found if claim.stance == "supports" and not claim.hold]


def kept(*steps, **common):
    return [claim.text for claim in claims(*steps, **common)]


def clear(store):
    tables = ("claims", "units", "questions", "wordings", "entries", "subjects", "conflicts", "decisions")
    for table in ("events", "ledger", "checkpoints", *(f"knowledge_{name}" for name in tables)):
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)


def texts(store):
    return sorted(store.column("SELECT text FROM knowledge"))


def history(store):
    return store.query("SELECT * EXCEPT renewed_at FROM knowledge_history ORDER BY knowledge_id")


def statuses(store):
    """By the last line of each entry."""
    return {row["text"].splitlines()[-1].removeprefix("A: "): row["status"] for row in history(store)}
