"""Short ways to write conversations, and to learn from them."""

import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

from loop_pipeline.annotation.imports import import_records
from loop_pipeline.engine.runner import LIVE, run_stage
from loop_pipeline.engine.stage import Report, Scope
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.knowledge.claims import merge
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.entries.groups import group_claims
from loop_pipeline.knowledge.entries.status import entry_rows
from loop_pipeline.knowledge.extraction import extract_claims
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.sources import users
from loop_pipeline.knowledge.stages import SOURCES, stages
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.masked import mask_trace, masker_for
from loop_pipeline.runs.run import Run
from loop_pipeline.settings import Settings

PORT = "Which port does staging use?"
USERS, ARRIVED, DEFAULTS = ("u1", "u2", "u3"), datetime(2025, 4, 1, tzinfo=UTC), Settings.model_construct()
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


def annotate(store, trace_id, answer, annotator="a1"):
    edits = [{"step_index": None, "field": "final_answer", "edited_text": answer}] if answer else []
    record = {"trace_id": trace_id, "annotator": annotator, "edits": edits}
    assert not import_records(store, store.settings, "corrections", [(1, record)]).rejected
    learn(store)


def told(name, *steps, users=USERS, **common):
    """The same conversation with each of three users."""
    return [event for user in users for event in talk(f"{name}-{user}", *steps, user_id=user, **common)]


def claims_of(events, settings=DEFAULTS):
    """By trace, with no store."""
    blank, made = {"tool_name": "", "user_id": "", "segment": "", "metadata": {}}, []
    for trace_id, own in groupby(events, itemgetter("trace_id")):
        run = Run.of(trace_id, [Event(**blank | event, ingested_at=ARRIVED) for event in own])
        conversation = Conversation(mask_trace(run, masker_for(run)), {}, settings)
        statements = [statement for source in [*SOURCES, users.statements] for statement in source(conversation)]
        made += merge(extract_claims(conversation, statements, {}, SIMILARITY, Counter()))
    return made


def claims(*steps, **common):
    """What one conversation teaches its own user, but for the user's messages."""
    found = claims_of(talk("t", *steps, **common))
    return [each for each in found if each.stance == "supports" and each.owner and each.source_type != "user_fact"]


def kept(*steps, **common):
    return [claim.text for claim in claims(*steps, **common)]


def current(*conversations, settings=DEFAULTS):
    """The current entries that these conversations make, with no store."""
    by_id = defaultdict(list)
    for claim in claims_of([event for conversation in conversations for event in conversation], settings):
        by_id[claim.knowledge_id].append(claim)
    return [
        row for row in entry_rows(group_claims(by_id, {}, settings)).values() if row.status == "current" and row.text
    ]


def shared(*conversations, **options):
    return sorted(row.text for row in current(*conversations, **options) if not row.owner)


def clear(store):
    tables = ("claims", "units", "questions", "wordings", "entries", "subjects", "conflicts", "decisions")
    for table in ("events", "ledger", "checkpoints", *(f"knowledge_{name}" for name in tables)):
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)


def texts(store, owner=None):
    """Of the current entries that are no user's message. An `owner` of "" gives the shared ones."""
    rows = store.query("SELECT text, owner FROM knowledge WHERE source_type != 'user_fact'")
    return sorted(row["text"] for row in rows if owner in (None, row["owner"]))


def history(store):
    return store.query("SELECT * EXCEPT renewed_at FROM knowledge_history ORDER BY knowledge_id")


def statuses(store, owner=None):
    """By the last line of each entry that is not merged into another, and is no user's message."""
    rows = (row for row in history(store) if row["status"] != "merged" and row["source_type"] != "user_fact")
    return {
        row["text"].splitlines()[-1].removeprefix("A: "): row["status"] for row in rows if owner in (None, row["owner"])
    }
