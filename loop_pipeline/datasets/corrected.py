"""The rows of `corrected_trajectories`: each annotator's newest correction of a trace."""

from collections import Counter

from loop_pipeline.annotation.corrections import saved_by
from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.store import Store


def write_corrected(store: Store, batch: Batch) -> Report:
    rows = []
    for saved in saved_by(store, batch.unit_ids).values():
        correction, original = saved.correction, saved.correction.trajectory
        rows.append(
            {
                "trace_id": original.id,
                "annotator": correction.annotator,
                "user_id": original.user_id,
                "task": original.task_description,
                "original_trace": as_text(original.as_trace()),
                "corrected_trace": as_text(correction.corrected.as_trace()),
                "edits": as_text([edit.model_dump() for edit in correction.edits]),
                "labels": as_text([label.model_dump() for label in correction.labels]),
                "n_edits": len(correction.edits),
                "total_edit_distance": correction.total_edit_distance,
                "corrected_at": saved.corrected_at,
                "revision": batch.revision,
            }
        )
    store.insert("corrected_rows", rows)
    edited = sum(row["n_edits"] != 0 for row in rows)
    return Report(Counter(corrections=len(rows), edited=edited, unedited=len(rows) - edited))
