"""Potato's formats: the annotations that it saves, and the records of its three dataset files."""

from collections.abc import Iterator
from typing import Any

import orjson

from loop_pipeline.annotation.masked import ExampleMasker
from loop_pipeline.annotation.scheme import Scheme
from loop_pipeline.errors import InvalidInput
from loop_pipeline.runs.corrections import Correction, apply_edits
from loop_pipeline.runs.trajectory import Trajectory

Record = dict[str, Any]


def record_of(correction: Correction) -> Record:
    """The masked record for `trajectory_corrections.json`. Its distances are those of the real text."""
    original, corrected = correction.trajectory, correction.corrected
    masker = ExampleMasker(original, corrected)
    before, after = _masked(original, masker), _masked(apply_edits(original, correction.edits), masker)
    edits = [
        {
            "step_index": edit.step_index,
            "field": correction.answer_key if edit.step_index is None else edit.field,
            "original_text": before.text(edit.step_index, edit.field),
            "edited_text": after.text(edit.step_index, edit.field),
            "edit_distance_chars": edit.edit_distance_chars,
            "edit_distance_words": edit.edit_distance_words,
            "reason": masker.text(edit.reason),
            **({"same_result": True} if edit.same_result else {}),
        }
        for edit in correction.edits
    ]
    # Potato has only edits of text. Each change of the steps is one too, and `steps` gives their new order.
    for change, edit in correction.step_changes:
        texts = {"original_text": masker.text(edit.original_text), "edited_text": masker.text(edit.edited_text)}
        edits.append(edit.model_dump(exclude={"same_result"}) | texts | {"change": change})
    order = {} if correction.steps is None else masker.value(correction.model_dump(include={"steps"}))
    return {
        "trace_id": original.id,
        "annotator": correction.annotator,
        "task": before.task_description,
        "original_trace": before.as_trace(correction.answer_key),
        "corrected_trace": _masked(corrected, masker).as_trace(correction.answer_key),
        "edits": edits,
        "n_edits": len(edits),
        "total_edit_distance": correction.total_edit_distance,
        **order,
    }


def _masked(trajectory: Trajectory, masker: ExampleMasker) -> Trajectory:
    masked = {
        "task_description": masker.text(trajectory.task_description),
        "steps": [masker.value(step) for step in trajectory.steps],
        "final_answer": masker.text(trajectory.final_answer),
    }
    return trajectory.model_copy(update=masked)


def sft_line(record: Record) -> Record:
    return {"prompt": record["task"], "completion": record["corrected_trace"], "trace_id": record["trace_id"]}


def dpo_line(record: Record) -> Record:
    pair = {"chosen": record["corrected_trace"], "rejected": record["original_trace"]}
    return {"prompt": record["task"], **pair, "trace_id": record["trace_id"]}


def read_corrections(document: Record) -> Iterator[Record]:
    if not isinstance(document.get("records"), list):
        raise InvalidInput("records: give the list that trajectory_corrections.json has")
    yield from document["records"]


def read_user_state(state: Record, scheme: Scheme) -> Iterator[Record]:
    """The corrections in a `user_state.json`. One that cannot be read is passed on without edits, to be reported."""
    annotations = state.get("instance_id_to_label_to_value")
    if not isinstance(annotations, dict):
        raise InvalidInput("instance_id_to_label_to_value: give the object that user_state.json has")
    for trace_id, labels in annotations.items():
        correction = {"trace_id": trace_id, "annotator": state.get("user_id")}
        try:
            found = [_edits(orjson.loads(value)) for label, value in labels if _is_edit(label, value, scheme)]
        except (ValueError, TypeError, KeyError, AttributeError):
            yield correction | {"edits": None}
        else:
            if found:
                yield correction | {"edits": [edit for edits in found for edit in edits]}


def _is_edit(label: Record, value: object, scheme: Scheme) -> bool:
    """The file also holds the answers to a project's other schemes. With no scheme file, ours is known by its shape."""
    if not isinstance(value, str) or not value.strip():
        return False
    return label["schema"] == scheme.name or (
        value.lstrip().startswith("{") and ('"edited_text"' in value or '"final_answer"' in value)
    )


def _edits(saved: Record) -> list[Record]:
    edits = list(saved.get("steps") or [])
    if saved.get("final_answer"):
        edits.append(saved["final_answer"] | {"step_index": None, "field": None})
    return [edit for edit in edits if edit.get("edited", True)]
