"""The four stages of the asset `procedures`. Two work on each conversation, and two sum up all of them."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from loop_pipeline.advice.procedures.entries import write_entries
from loop_pipeline.advice.procedures.model import CallSequence
from loop_pipeline.advice.reading.call_sequences import read_sequence
from loop_pipeline.advice.reading.reviews import STEP, Correction, read_corrections
from loop_pipeline.advice.reading.roles import votes
from loop_pipeline.advice.reading.tasks import runs_in
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.hashing import content_id
from loop_pipeline.models.chat import llm_name, open_chat
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.runs.masked import masker_for
from loop_pipeline.runs.outcomes import ADVICE
from loop_pipeline.runs.run import ARRIVALS, CORRECTIONS, Run, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import CALL_SEQUENCES

VERSION = "1"
"""Raise this when a change to how conversations are read or summed up should show earlier work as stale."""

_CONVERSATIONS = f"{ARRIVALS} UNION ALL {CORRECTIONS}"
_AS_ONE_UNIT = """
SELECT 'all' AS unit_id, cityHash64(each.unit_id, digest) AS item, toDate(occurred_at) AS day, stored_at
FROM $table AS each FINAL
"""
_ALL_CALL_SEQUENCES, _ALL_RUNS = compose(_AS_ONE_UNIT, table="call_sequences"), compose(_AS_ONE_UNIT, table="task_runs")
# A conversation is cut again when the verdict on one of its actions changes.
_CALL_SEQUENCES_AND_ROLES = """
SELECT unit_id, digest AS item, toDate(occurred_at) AS day, stored_at FROM call_sequences FINAL
UNION ALL
SELECT unit_id, cityHash64(action_hash, changes) AS item, day, stored_at
FROM (
    SELECT unit_id, sipHash64(arrayJoin(actions)) AS action_hash, toDate(occurred_at) AS day FROM call_sequences FINAL
) AS used
INNER JOIN (SELECT action_hash, changes, stored_at FROM action_roles FINAL) AS roles USING action_hash
"""
_WITH_CALLS = """
SELECT DISTINCT unit_id FROM events WHERE unit_id IN units
    AND (event_type = 'tool_call' OR (event_type = 'retrieval' AND JSONExtractString(metadata, 'mode') = {mode:String}))
"""
_NEW_ROLES = f"""
SELECT sipHash64(action) AS action_hash, sum(vote) > 0 AS changes
FROM call_sequences FINAL ARRAY JOIN actions AS action, votes AS vote WHERE {CALL_SEQUENCES.remembered}
GROUP BY action_hash
HAVING (action_hash, changes) NOT IN (SELECT action_hash, toUInt8(changes) FROM action_roles FINAL)
"""
_READ_CALL_SEQUENCES = f"""
SELECT unit_id, user_ids, sequence, digest, occurred_at, renewed_at,
    arrayFilter(action -> sipHash64(action) IN (SELECT action_hash FROM action_roles FINAL WHERE changes), actions)
        AS changing
FROM call_sequences FINAL WHERE unit_id IN units AND {CALL_SEQUENCES.remembered}
"""


def procedure_stages(store: Store, settings: Settings, chat: Chat | None = None) -> list[Stage]:
    def sum_up(revision: datetime) -> Report:
        return write_entries(store, revision, chat or open_chat(settings))

    wording = chat.model if chat else llm_name(settings) or "extractive"
    return [
        Stage("call_sequences", _CONVERSATIONS, partial(_read, store), VERSION, batch_size=2_000),
        _over_all(store, "action_roles", _ALL_CALL_SEQUENCES, partial(_decide_roles, store), VERSION),
        Stage("task_runs", _CALL_SEQUENCES_AND_ROLES, partial(_cut, store), VERSION, batch_size=2_000, derived=True),
        _over_all(store, "procedures", _ALL_RUNS, sum_up, f"{VERSION}/{wording}"),
    ]


def _over_all(store: Store, name: str, source: str, work: Callable[[datetime], Report], recipe: str) -> Stage:
    """A stage that writes only what differs. So a run that read later may write nothing that wins over this run's
    rows, and this one goes on until its input has stood still."""
    fingerprint = compose("SELECT sumDistinct(item) FROM ($source)", source=source)

    def settle(_: Batch) -> Report:
        while True:
            revision, seen = store.now(), store.value(fingerprint)
            report = work(revision)
            if seen == store.value(fingerprint):
                return report

    return Stage(name, source, settle, recipe, derived=True)


def _read(store: Store, batch: Batch) -> Report:
    wanted = store.column(_WITH_CALLS, units=batch.unit_ids, mode=ADVICE)
    traces = {trace.unit_id: trace for trace in load_runs(store, wanted)}
    corrections = read_corrections(store, batch.unit_ids)
    # A corrected trace may have come from a file, or have outlived its events.
    traces |= {trace_id: corrections[trace_id].as_logged() for trace_id in corrections.keys() - traces.keys()}
    rows = [row for trace in traces.values() if (row := _sequence_row(trace, corrections.get(trace.unit_id)))]
    store.insert("call_sequences", (row | {"revision": batch.revision} for row in rows))
    return Report()


def _sequence_row(trace: Run, saved: Correction | None) -> dict[str, Any] | None:
    masker = masker_for(trace)
    sequence = read_sequence(trace, masker, saved.reviews(trace, masker) if saved else {})
    voted = votes(trace, sequence)
    if saved and (corrected := saved.as_corrected()):
        sequence.corrected = read_sequence(corrected[0], masker, corrected[1])
        voted = votes(corrected[0], sequence.corrected) | voted
    for step in sequence.steps + (sequence.corrected.steps if sequence.corrected else []):
        step.event_id = "" if step.event_id.startswith(STEP) else step.event_id
    if not (voted or sequence.advised or saved):
        return None
    return {
        "unit_id": trace.unit_id,
        "user_ids": sorted({event.user_id for event in trace.events} - {""}),
        "actions": list(voted),
        "votes": list(voted.values()),
        "sequence": sequence.model_dump_json(exclude_defaults=True),
        "occurred_at": trace.events[-1].timestamp,
        "renewed_at": max([event.ingested_at for event in trace.events] + ([saved.corrected_at] if saved else [])),
    }


def _decide_roles(store: Store, revision: datetime) -> Report:
    store.insert("action_roles", (row | {"revision": revision} for row in store.query(_NEW_ROLES)))
    return Report()


def _cut(store: Store, batch: Batch) -> Report:
    report, rows = Report(), []
    for row in store.query(_READ_CALL_SEQUENCES, units=batch.unit_ids):
        runs = runs_in(CallSequence.model_validate_json(row.pop("sequence")), set(row.pop("changing")))
        row["knowledge_ids"], row["outcomes"] = [known for known, _, _ in runs], [ended for _, ended, _ in runs]
        row["runs"] = [run.model_dump_json(exclude_defaults=True) for _, _, run in runs]
        digest = content_id(str(row["digest"]), row["knowledge_ids"], row["outcomes"], row["runs"])
        rows.append(row | {"digest": int(digest[:16], 16), "revision": batch.revision})
        report.counts["task_runs"] += len(runs)
    store.insert("task_runs", rows)
    return report
