"""Loads the records of trajectory files, correction files and Potato's two saved formats."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, FiniteFloat

from loop_pipeline.annotation import potato
from loop_pipeline.annotation.catalog import add_trajectories, find_trajectories
from loop_pipeline.annotation.corrections import add_corrections, known_submissions, saved_by
from loop_pipeline.annotation.scheme import Scheme, load_scheme
from loop_pipeline.annotation.submissions import Submission, TraceId, check
from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.corrections import Correction
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.trajectory import Provenance, Trajectory
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

Record = dict[str, Any]

CORRECTION_FORMATS = ("corrections", "potato-state", "potato-corrections")
"""These refer to traces, so load their files after all others."""
FORMATS = ("trajectories", *CORRECTION_FORMATS)
_CHUNK = 500


@dataclass
class ImportReport:
    accepted: int
    duplicates: int
    """Those of the accepted that were stored before."""
    rejected: list[tuple[int, str]]
    """The line and the reason."""


@dataclass(frozen=True)
class CorrectionRecord:
    """One correction in a file."""

    line: int
    submission_id: str
    submission: Submission
    record: Record


def unknown_trace(trace_id: str) -> str:
    return f"Unknown trace {trace_id!r}. Load its events or its trajectory, and the correction is applied."


def recognise(record: Record) -> str | None:
    if "event_type" in record:
        return None
    if "instance_id_to_label_to_value" in record:
        return "potato-state"
    if "records" in record and "n_total" in record:
        return "potato-corrections"
    if "steps" in record and "task_description" in record:
        return "trajectories"
    lists = [value for value in record.values() if isinstance(value, list) and value]
    if any(isinstance(items[0], dict) and "role" in items[0] for items in lists):
        return None  # a conversation, whatever else it has
    if "edits" in record or ("annotator" in record and "trace_id" in record):
        return "corrections"
    return "trajectories" if "steps" in record or "task_description" in record else None


def import_records(
    store: Store,
    settings: Settings,
    format: str,
    records: list[tuple[int, Record]],
    keep_early: Callable[[list[CorrectionRecord]], object] = lambda _: None,
) -> ImportReport:
    """Store the records, each given with its line. What `loop forget` erased counts as a duplicate.

    `keep_early` is given the corrections that were rejected because their trace is not known.
    """
    scheme = load_scheme(settings)
    if format == "trajectories":
        return _import_trajectories(store, scheme, records)
    unpack: dict[str, Callable[[Record], Iterator[Record]]] = {
        "corrections": lambda record: iter([record]),
        "potato-state": lambda record: potato.read_user_state(record, scheme),
        "potato-corrections": potato.read_corrections,
    }
    result = ImportReport(0, 0, [])
    entries, repeats = [], Counter[str]()
    for line, record in records:
        try:
            for item in unpack[format](record):
                try:
                    submission = Submission.model_validate(item)
                except ValueError as error:
                    result.rejected.append((line, _about(item) + explain(error)))
                    continue
                # The place in the file tells a file loaded again from an annotator going back to an earlier text.
                key = content_id(submission.model_dump(), line)
                repeats[key] += 1
                entries.append(CorrectionRecord(line, content_id(key, repeats[key]), submission, item))
        except ValueError as error:
            result.rejected.append((line, explain(error)))
    for start in range(0, len(entries), _CHUNK):
        keep_early(import_corrections(store, scheme, entries[start : start + _CHUNK], result))
    result.rejected.sort(key=lambda fault: fault[0])
    return result


class _TrajectoryRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: TraceId
    task_description: str
    system: str | None = None
    tools: list[dict[str, Any]] | None = None
    user_id: str | None = None
    reward: FiniteFloat | None = None


def _trajectory(record: Record, scheme: Scheme, success_reward: float) -> Trajectory:
    steps_key = scheme.steps_key
    given, steps = _TrajectoryRecord.model_validate(record), record.get(steps_key)
    if not isinstance(steps, list) or not all(isinstance(step, dict | str) for step in steps):
        raise InvalidInput(f"{steps_key}: give a list of objects or strings, or name another steps_key in the scheme")
    opening = [("system", given.system), ("user", given.task_description)]
    trajectory = Trajectory(
        id=given.id,
        source="file",
        task_description=given.task_description,
        steps=steps,
        final_answer=as_text(record.get(scheme.final_answer_key)),
        text_key=scheme.step_text_key,
        opening=[{"role": role, "content": text} for role, text in opening if text],
        tools=given.tools or [],
        user_id=given.user_id or "",
        reward=given.reward,
        provenance=Provenance(question=given.task_description),
    )
    return Run.from_trajectory(trajectory, datetime.now(UTC), success_reward).trajectory


def _import_trajectories(store: Store, scheme: Scheme, records: list[tuple[int, Record]]) -> ImportReport:
    trajectories, rejected = [], []
    for line, record in records:
        try:
            trajectories.append(_trajectory(record, scheme, store.settings.success_reward))
        except ValueError as error:
            rejected.append((line, explain(error)))
    forgotten = forgotten_among(store, {trajectory.id for trajectory in trajectories}, "unit")
    new = add_trajectories(store, [trajectory for trajectory in trajectories if trajectory.id not in forgotten])
    return ImportReport(len(trajectories), len(trajectories) - new, rejected)


def import_corrections(
    store: Store, scheme: Scheme, entries: list[CorrectionRecord], result: ImportReport
) -> list[CorrectionRecord]:
    """Counts into `result`, and returns those that wait for their trace."""
    trace_ids = {entry.submission.trace_id for entry in entries}
    known, forgotten = known_submissions(store, trace_ids), forgotten_among(store, trace_ids, "unit")
    todo = [e for e in entries if e.submission_id not in known and e.submission.trace_id not in forgotten]
    result.accepted += len(entries)
    result.duplicates += len(entries) - len(todo)
    trace_ids = {entry.submission.trace_id for entry in todo}
    trajectories, saved = find_trajectories(store, trace_ids), saved_by(store, trace_ids)
    new, early = {}, []
    for entry in todo:
        submission = entry.submission
        earlier = saved.get((submission.trace_id, submission.annotator))
        if earlier and "original_trace" in entry.record and entry.record == potato.record_of(earlier.correction):
            result.duplicates += 1  # our own export, whose masked text must not replace the real one
            continue
        try:
            candidates = [trajectories.get(submission.trace_id), earlier.correction.trajectory if earlier else None]
            candidates.append(_enclosed(entry, scheme, store.settings.success_reward))
            new[entry.submission_id] = _attach(submission, candidates, scheme)
        except ValueError as error:
            result.accepted -= 1
            result.rejected.append((entry.line, explain(error)))
            if submission.trace_id not in trajectories:
                early.append(entry)
    add_corrections(store, new)
    return early


def _enclosed(entry: CorrectionRecord, scheme: Scheme, success_reward: float) -> Trajectory | None:
    """A record of `trajectory_corrections.json` brings its own trace."""
    trace = entry.record.get("original_trace")
    if not isinstance(trace, dict):
        return None
    task = trace.get("task", entry.record.get("task"))
    answer_key = scheme.final_answer_key if scheme.final_answer_key in trace else "final_answer"
    keys = scheme.model_copy(update={"steps_key": "steps", "final_answer_key": answer_key})
    return _trajectory(trace | {"id": entry.submission.trace_id, "task_description": task}, keys, success_reward)


def _attach(submission: Submission, candidates: list[Trajectory | None], scheme: Scheme) -> Correction:
    """Check the edits against the first version of the trace that they fit."""
    faults = []
    for trajectory in filter(None, candidates):
        try:
            return check(submission, trajectory, scheme)
        except InvalidInput as fault:
            faults.append(fault)
    raise faults[0] if faults else InvalidInput(unknown_trace(submission.trace_id))


def _about(item: object) -> str:
    return f"Trace {item['trace_id']!r}: " if isinstance(item, dict) and item.get("trace_id") else ""
