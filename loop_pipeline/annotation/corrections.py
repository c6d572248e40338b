"""The log of corrections. Nothing in it is overwritten."""

from loop_pipeline.annotation.queue import searched_words
from loop_pipeline.runs.call_text import as_text, parse_call
from loop_pipeline.runs.corrections import Correction, SavedCorrection, newest_corrections
from loop_pipeline.runs.run import Run
from loop_pipeline.store import Store


def saved_by(store: Store, trace_ids: set[str]) -> dict[tuple[str, str], SavedCorrection]:
    """The newest corrections, by trace id and annotator."""
    newest = newest_corrections(store, trace_ids)
    return {(trace_id, each.correction.annotator): each for trace_id, saved in newest.items() for each in saved}


def known_submissions(store: Store, trace_ids: set[str]) -> set[str]:
    return set(store.column("SELECT submission_id FROM correction_log WHERE trace_id IN traces", traces=trace_ids))


def add_corrections(store: Store, by_submission_id: dict[str, Correction]) -> None:
    """Later entries count as newer."""
    now = store.now()
    rows = (
        {
            "trace_id": correction.trajectory.id,
            "annotator": correction.annotator,
            "submission_id": submission_id,
            "correction_id": correction.id,
            "user_id": correction.trajectory.user_id,
            "task": correction.trajectory.task_description,
            "n_steps": len(correction.trajectory.steps),
            "signals": correction.trajectory.signals,
            "words": searched_words(
                *(Run.from_trajectory(t, now) for t in (correction.trajectory, correction.corrected))
            ),
            "n_edits": len(correction.all_edits),
            "body": correction.model_dump_json(round_trip=True),
            "answer": _corrected_answer(correction),
            "corrected_at": now,
            "position": position,
        }
        for position, (submission_id, correction) in enumerate(by_submission_id.items())
    )
    store.insert("correction_log", rows)


def _corrected_answer(correction: Correction) -> str:
    trajectory, answer = correction.trajectory, correction.corrected_answer
    if not answer.strip():
        return ""
    used_tools = any(
        trajectory.observation(index) is not None or parse_call(trajectory.action(index))
        for index in range(len(trajectory.steps))
    )
    return as_text(
        trajectory.provenance.model_dump()
        | {"used_tools": used_tools, "original_answer": trajectory.final_answer, "corrected_answer": answer}
    )
