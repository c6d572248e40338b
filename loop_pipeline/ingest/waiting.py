"""Corrections that came before their trace. They are applied when it comes, by whatever way."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any

import orjson

from loop_pipeline.annotation.imports import CorrectionRecord, ImportReport, import_corrections, unknown_trace
from loop_pipeline.annotation.scheme import load_scheme
from loop_pipeline.annotation.submissions import Submission
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.ingest.rejections import RAW_CHARACTERS, drop_rejections
from loop_pipeline.ingest.values import as_json
from loop_pipeline.runs.stored import TRACES
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

# A trace may come in parts, so each part that it gains gives its corrections another try.
_ARRIVED = compose(
    """
SELECT unit_id, cityHash64(input.item, submission_id) AS item, toDate(now('UTC')) AS day, now() AS stored_at
FROM (SELECT unit_id, item FROM ($input) WHERE unit_id IN (SELECT trace_id FROM waiting_corrections)) AS input
JOIN (SELECT trace_id AS unit_id, submission_id FROM waiting_corrections) AS waiting USING unit_id
""",
    input=TRACES,
)
_WAITING = """
SELECT trace_id, submission_id, file, line, record FROM waiting_corrections FINAL WHERE trace_id IN traces
ORDER BY received_at, line
"""
_REJECTED = "SELECT file, line, reason FROM rejected_rows WHERE file IN files"
_DROP = "DELETE FROM waiting_corrections WHERE submission_id IN {ids:Array(String)}"


def keep_waiting(store: Store, file: str, entries: list[CorrectionRecord]) -> None:
    common = {"file": file, "received_at": store.now()} if entries else {}
    rows = (
        {
            "trace_id": entry.submission.trace_id,
            "submission_id": entry.submission_id,
            "line": entry.line,
            "record": as_json(entry.record),
            **common,
        }
        for entry in entries
    )
    store.insert("waiting_corrections", rows)


def correction_stage(store: Store, settings: Settings) -> Stage:
    return Stage("waiting_corrections", _ARRIVED, partial(_apply, store, settings), derived=True)


def _apply(store: Store, settings: Settings, batch: Batch) -> Report:
    rows = store.query(_WAITING, traces=batch.unit_ids)
    rejections = defaultdict(set)
    for row in store.query(_REJECTED, files={row["file"] for row in rows}):
        rejections[row["file"], row["line"]].add(row["reason"])
    # One that is no longer rejected was loaded again, or its file was changed.
    waiting = [(row, reasons) for row in rows if (reasons := _own(row, rejections[row["file"], row["line"]]))]
    records = [orjson.loads(row["record"]) for row, _ in waiting]
    entries = [
        CorrectionRecord(number, row["submission_id"], Submission.model_validate(records[number]), records[number])
        for number, (row, _) in enumerate(waiting)
    ]
    outcome = ImportReport(0, 0, [])
    import_corrections(store, load_scheme(settings), entries, outcome)

    unfit = [waiting[number][0] | {"reason": _misfit(waiting[number][0]) + fault} for number, fault in outcome.rejected]
    new = {(row["file"], row["line"], row["reason"]): row["record"][:RAW_CHARACTERS] for row in unfit}
    store.insert("rejected_rows", ({"file": f, "line": n, "reason": r, "raw": raw} for (f, n, r), raw in new.items()))
    old = {(row["file"], row["line"], reason) for row, reasons in waiting for reason in reasons}
    drop_rejections(store, old - new.keys())
    if done := {row["submission_id"] for row in rows} - {row["submission_id"] for row in unfit}:
        store.execute(_DROP, ids=sorted(done))
    return Report(Counter(corrections_applied=len(waiting) - len(unfit)))


def _own(row: dict[str, Any], reasons: set[str]) -> list[str]:
    return [reason for reason in reasons if reason.startswith((unknown_trace(row["trace_id"]), _misfit(row)))]


def _misfit(row: dict[str, Any]) -> str:
    return f"Trace {row['trace_id']!r} has come, but: "
