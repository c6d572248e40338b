"""A correction as a file or the editor gives it, checked against the trajectory and the scheme."""

import unicodedata
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from loop_pipeline.annotation.scheme import Scheme
from loop_pipeline.errors import InvalidInput
from loop_pipeline.runs.corrections import MAX_TEXT_CHARS, Correction, Edit, Label, NewStep, StepIndex, StepOrder
from loop_pipeline.runs.trajectory import FINAL_ANSWER, Trajectory


def tidy_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _required_name(name: str) -> str:
    if not (name := tidy_name(name)):
        raise ValueError("give the annotator's name")
    return name


Annotator = Annotated[str, Field(max_length=200), AfterValidator(_required_name)]
TraceId = Annotated[str, Field(min_length=1)]


class ProposedEdit(BaseModel):
    """Distances that come with it are ignored. `original_text`, where given, must be the trajectory's."""

    step_index: StepIndex
    field: str | None = None
    edited_text: Annotated[str, Field(strict=True)]
    original_text: str | None = None
    reason: str | None = None
    same_result: bool = False


class Submission(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    trace_id: TraceId
    annotator: Annotator
    edits: list[ProposedEdit]
    labels: list[Label] = []
    steps: StepOrder | None = None

    @field_validator("edits", mode="before")
    @classmethod
    def _without_step_changes(cls, edits: object) -> object:
        """An exported record lists these among its edits, and `steps` says the same."""
        if not isinstance(edits, list):
            return edits
        return [edit for edit in edits if not (isinstance(edit, dict) and "change" in edit)]


def check(submission: Submission, trajectory: Trajectory, scheme: Scheme) -> Correction:
    """Raises InvalidInput, naming each edit at fault. An edit that changes nothing is not an edit."""
    edits: dict[tuple[int | None, str], Edit] = {}
    faults = []
    for proposed in submission.edits:
        try:
            edit = _edit(proposed, trajectory, scheme)
            if edits.setdefault((edit.step_index, edit.field), edit) != edit:
                raise InvalidInput(f"{_place(edit.step_index, edit.field)} is edited twice, so keep one edit")
        except InvalidInput as error:
            faults.append(str(error))
    faults += filter(None, (_result_alone(edit, edits, trajectory, scheme) for edit in edits.values()))
    labels = {label.step_index: label for label in submission.labels}
    faults += filter(None, (_missing_step(trajectory, step_index) for step_index in labels))
    steps = None if submission.steps == [*range(len(trajectory.steps))] else submission.steps
    faults += [] if steps is None else _order_faults(steps, trajectory, scheme)
    if faults:
        raise InvalidInput(f"Trace {trajectory.id!r}: {'; '.join(faults)}.")

    def order(item: Edit | Label) -> tuple[int, str]:
        return len(trajectory.steps) if item.step_index is None else item.step_index, getattr(item, "field", "")

    return Correction(
        annotator=submission.annotator,
        trajectory=trajectory,
        edits=sorted((edit for edit in edits.values() if edit.edited_text != edit.original_text), key=order),
        labels=sorted(labels.values(), key=order),
        steps=steps,
        answer_key=scheme.final_answer_key,
    )


def _edit(proposed: ProposedEdit, trajectory: Trajectory, scheme: Scheme) -> Edit:
    index = proposed.step_index
    if fault := _missing_step(trajectory, index):
        raise InvalidInput(fault)
    field = _field(proposed, trajectory, scheme)
    original, reason = trajectory.text(index, field), (proposed.reason or "").strip()
    # A browser's text box turns CRLF into LF, so that is how Potato may have saved the original.
    if proposed.original_text is not None and proposed.original_text.splitlines() != original.splitlines():
        raise InvalidInput(f"{_place(index, field)} is not the edit's original_text, so correct the current text")
    if (size := len(proposed.edited_text)) > MAX_TEXT_CHARS:
        raise InvalidInput(f"{_place(index, field)} has {size:,} characters, and the limit is {MAX_TEXT_CHARS:,}")
    if scheme.require_reason_on_edit and index is not None and not reason and proposed.edited_text != original:
        raise InvalidInput(f"the scheme requires a reason for the edit of {_place(index, field)}")
    return Edit(
        step_index=index,
        field=field,
        original_text=original,
        edited_text=proposed.edited_text,
        reason=reason,
        same_result=proposed.same_result and index is not None and field == trajectory.action_key(index),
    )


def _order_faults(steps: StepOrder, trajectory: Trajectory, scheme: Scheme) -> list[str]:
    if not scheme.arranges_steps:
        return ["steps can be inserted, deleted and moved only where LOOP_EDITOR_SCHEME is not set"]
    numbers = Counter(item for item in steps if isinstance(item, int))
    faults = [f"steps lists step {number} twice" for number, count in numbers.items() if count > 1]
    faults += ["an inserted step is empty" for item in steps if isinstance(item, NewStep) and not item.action.strip()]
    return faults + [fault for number in numbers if (fault := _missing_step(trajectory, number))]


def _field(proposed: ProposedEdit, trajectory: Trajectory, scheme: Scheme) -> str:
    index, field = proposed.step_index, proposed.field
    if index is None:
        if field not in (None, FINAL_ANSWER, scheme.final_answer_key):
            raise InvalidInput(f"a null step_index means the final answer, so give the step that has {field!r}")
        if not scheme.edits_final_answer:
            raise InvalidInput("the scheme does not let the final answer be edited (see edit_final_answer)")
        return FINAL_ANSWER
    editable = scheme.editable(trajectory, index)
    if field is None or (field == scheme.step_text_key and field not in editable):
        field = trajectory.text_key
    if field not in (*editable, scheme.result_field(trajectory, index)):
        raise InvalidInput(f"step {index} has no editable field {field!r} (it has: {', '.join(editable) or 'none'})")
    return field


def _result_alone(
    edit: Edit, edits: dict[tuple[int | None, str], Edit], trajectory: Trajectory, scheme: Scheme
) -> str | None:
    index = edit.step_index
    if index is None or edit.field != scheme.result_field(trajectory, index):
        return None
    action = edits.get((index, trajectory.action_key(index)))
    if action and action.edited_text != action.original_text:
        return None
    return f"the {edit.field} of step {index} can be edited only together with its action"


def _missing_step(trajectory: Trajectory, index: int | None) -> str | None:
    if index is None or 0 <= index < len(trajectory.steps):
        return None
    steps = f"its steps are 0 to {len(trajectory.steps) - 1}" if trajectory.steps else "it has no steps"
    return f"there is no step {index} ({steps}, and a null step_index is the final answer)"


def _place(step_index: int | None, field: str) -> str:
    return "the final answer" if step_index is None else f"the {field} of step {step_index}"
