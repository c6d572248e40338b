"""The stages of the assets `trajectories` and `corrected_trajectories`."""

from collections import Counter
from functools import partial

from loop_pipeline.annotation.corrections import saved_by
from loop_pipeline.annotation.queue import queue_row
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.stored import CORRECTIONS, READER_VERSION, TRACES, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask


def trajectory_stages(store: Store, settings: Settings) -> list[Stage]:
    recipe = f"3/{READER_VERSION}/{settings.success_reward}"
    work = partial(_write_trajectories, store)
    return [Stage("trajectories", TRACES, work, recipe, batch_size=2_000, rebuild=trajectory_stages)]


def correction_stages(store: Store, settings: Settings) -> list[Stage]:
    return [Stage("corrected_trajectories", CORRECTIONS, partial(_write_corrected, store), derived=True)]


def _write_trajectories(store: Store, batch: Batch) -> Report:
    runs = [run for run in load_runs(store, batch.unit_ids, imported=True) if run.steps or run.request]
    rows = [
        {
            "trace_id": run.unit_id,
            "version": run.trajectory.version,
            "steps": as_text(run.trajectory.steps),
            "n_steps": len(run.trajectory.steps),
            "ingested_at": run.arrived_at,
            "revision": batch.revision,
            **run.trajectory.model_dump(
                include={"source", "user_id", "task_description", "final_answer", "reward", "signals", "regenerations"}
            ),
        }
        for run in runs
    ]
    store.insert("queue_rows", (queue_row(run) | {"revision": batch.revision} for run in runs))
    store.insert("trajectory_rows", rows)
    preview = [{"trace_id": mask(r["trace_id"]), "steps": r["n_steps"], "signals": r["signals"]} for r in rows[:10]]
    return Report(Counter(trajectories=len(rows), steps=sum(row["n_steps"] for row in rows)), preview)


def _write_corrected(store: Store, batch: Batch) -> Report:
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
                "edits": as_text([edit.model_dump() for edit in correction.all_edits]),
                "labels": as_text([label.model_dump() for label in correction.labels]),
                "n_edits": len(correction.all_edits),
                "total_edit_distance": correction.total_edit_distance,
                "corrected_at": saved.corrected_at,
                "revision": batch.revision,
            }
        )
    store.insert("corrected_rows", rows)
    edited = sum(row["n_edits"] != 0 for row in rows)
    return Report(Counter(corrections=len(rows), edited=edited, unedited=len(rows) - edited))
