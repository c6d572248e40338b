"""Annotators' edits and marks. An annotator's newest correction of a trace is the one that counts."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, computed_field
from rapidfuzz.distance import Levenshtein

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.text_calls import code_blocks
from loop_pipeline.runs.trajectory import FINAL_ANSWER, RESULT_KEYS, Trajectory, differs
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import CORRECTION_LOG

MAX_TEXT_CHARS = 200_000
_NEWEST = f"""
SELECT body, corrected_at, submission_id FROM correction_log WHERE trace_id IN traces AND {CORRECTION_LOG.remembered}
ORDER BY trace_id, corrected_at DESC, position DESC, submission_id DESC LIMIT 1 BY trace_id, annotator
"""


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a step's number, or null for the final answer")
    return value


StepIndex = Annotated[int | None, BeforeValidator(_not_boolean)]
"""`1.0` and `"1"` count too: pandas writes a column that has nulls as floats."""


class Edit(BaseModel):
    """`step_index` is None for the final answer."""

    step_index: int | None
    field: str
    original_text: str
    edited_text: str
    reason: str = ""
    same_result: bool = False
    """For a changed call: the annotator confirms that the logged result answers it too."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def edit_distance_chars(self) -> int:
        # The hint makes a small edit of a long text cheap. The result is exact whatever the hint.
        return Levenshtein.distance(self.original_text, self.edited_text, score_hint=32)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def edit_distance_words(self) -> int:
        return Levenshtein.distance(self.original_text.split(), self.edited_text.split(), score_hint=32)


class Label(BaseModel):
    step_index: StepIndex
    verdict: Literal["right", "wrong"]
    category: str = Field("", max_length=200)


class NewStep(BaseModel):
    """A step that an annotator inserted: a call with its result, or a reply with the user's answer."""

    action: str = Field(max_length=MAX_TEXT_CHARS)
    observation: str = Field("", max_length=MAX_TEXT_CHARS)
    """Empty where it is not known."""

    def as_step(self, logged: Trajectory) -> dict[str, Any]:
        numbers = range(len(logged.steps))
        if any(map(logged.is_text_call, numbers)) and code_blocks(self.action):
            kind = "text_call"
        elif logged.model_copy(update={"final_answer": ""}).typed_call(None, self.action):
            kind = "tool_call"
        elif logged.source == "file":
            kind = ""
        else:
            kind = "message"
        step = {"type": kind, logged.text_key: self.action}
        step["user_reply" if kind == "message" else "observation"] = self.observation
        return {key: text for key, text in step.items() if text}


StepOrder = list[Annotated[int, BeforeValidator(_not_boolean)] | NewStep]
"""The steps of a corrected run: logged ones by their number, and inserted ones. Any that is left out is deleted."""


class Correction(BaseModel):
    annotator: str
    trajectory: Trajectory
    """As it was when it was corrected."""
    edits: list[Edit]
    labels: list[Label] = []
    """Edits and marks name steps by their logged numbers, wherever `steps` puts them."""
    steps: StepOrder | None = None
    """None where no step was inserted, deleted or moved."""
    answer_key: str = FINAL_ANSWER
    """What the scheme calls the final answer."""

    @property
    def id(self) -> str:
        edits = [(edit.step_index, edit.field, edit.edited_text, edit.reason) for edit in self.edits]
        labels = [label.model_dump() for label in self.labels]
        more = [] if self.steps is None else [self.model_dump(include={"steps"})]
        more += [{"same_result": edit.step_index} for edit in self.edits if edit.same_result]
        return content_id(self.trajectory.id, self.trajectory.version, self.annotator, edits, labels, *more)

    @property
    def order(self) -> StepOrder:
        return [*range(len(self.trajectory.steps))] if self.steps is None else self.steps

    @property
    def corrected(self) -> Trajectory:
        return self.arranged(apply_edits(self.trajectory, self.edits))

    @property
    def corrected_answer(self) -> str:
        """The final answer where it was rewritten, and otherwise ''. A call that was typed over it is no answer."""
        logged, answer = self.trajectory, apply_edits(self.trajectory, self.edits).final_answer
        return answer if differs(logged.final_answer, answer) and not logged.typed_call(None, answer) else ""

    def arranged(self, trajectory: Trajectory) -> Trajectory:
        """A trajectory with the logged numbering, in the corrected order. Steps past the logged ones stay last."""
        if self.steps is None:
            return trajectory
        steps = []
        for before, item in zip([None, *self.steps], self.steps, strict=False):
            step = trajectory.steps[item] if isinstance(item, int) else item.as_step(self.trajectory)
            if isinstance(step, dict) and isinstance(item, int) and before != item - 1:
                step = {key: value for key, value in step.items() if key != "parallel"}
            steps.append(step)
        return trajectory.model_copy(update={"steps": steps + trajectory.steps[len(self.trajectory.steps) :]})

    @property
    def step_changes(self) -> list[tuple[Literal["insert", "delete", "move"], Edit]]:
        """Each as an edit of a logged step's action. An insertion is at the step that it comes before."""
        logged, kept = self.trajectory, [item for item in self.order if isinstance(item, int)]
        blocks = SequenceMatcher(None, range(len(logged.steps)), kept, autojunk=False).get_matching_blocks()
        in_place = {number for start, _, size in blocks for number in range(start, start + size)}
        changes: list[tuple[Literal["insert", "delete", "move"], Edit]] = []
        for number in (number for number in range(len(logged.steps)) if number not in in_place):
            text, key = logged.action(number), logged.action_key(number)
            edit = Edit(step_index=number, field=key, original_text=text, edited_text=text if number in kept else "")
            changes.append(("move" if number in kept else "delete", edit))
        for position, item in enumerate(self.order):
            if isinstance(item, NewStep):
                at = next((later for later in self.order[position:] if isinstance(later, int)), len(logged.steps))
                changes.append(
                    ("insert", Edit(step_index=at, field="action", original_text="", edited_text=item.action))
                )
        return changes

    @property
    def all_edits(self) -> list[Edit]:
        return [*self.edits, *(edit for _, edit in self.step_changes)] if self.steps is not None else self.edits

    @property
    def total_edit_distance(self) -> int:
        return sum(edit.edit_distance_chars for edit in self.all_edits)

    def applied(self) -> "Correction":
        """The same edits and marks on the corrected trajectory, less the results of calls that were changed."""
        logged, edited = self.trajectory, apply_edits(self.trajectory, self.edits)
        steps, confirmed = list(edited.steps), {edit.step_index for edit in self.edits if edit.same_result}
        for index, step in enumerate(steps):
            if isinstance(step, dict) and index not in confirmed and logged.call(index) != edited.call(index):
                stale = RESULT_KEYS if logged.observation(index) == edited.observation(index) else ()
                steps[index] = {key: value for key, value in step.items() if key not in (*stale, "is_error")}
        corrected = self.arranged(with_calls_for_replies(logged, edited.model_copy(update={"steps": steps})))
        places: dict[int | None, int | None] = {item: n for n, item in enumerate(self.order) if isinstance(item, int)}
        places[None] = None
        edits, labels = (
            [
                item.model_copy(update={"step_index": places[item.step_index]})
                for item in items
                if item.step_index in places
            ]
            for items in (self.edits, self.labels)
        )
        return self.model_copy(update={"trajectory": corrected, "edits": edits, "labels": labels, "steps": None})


@dataclass(frozen=True)
class SavedCorrection:
    correction: Correction
    corrected_at: datetime
    submission_id: str


def newest_corrections(store: Store, trace_ids: set[str]) -> dict[str, list[SavedCorrection]]:
    """By trace id: each annotator's newest, oldest first."""
    found = defaultdict(list)
    for row in reversed(store.query(_NEWEST, traces=trace_ids)):
        saved = SavedCorrection(Correction.model_validate_json(row.pop("body")), **row)
        found[saved.correction.trajectory.id].append(saved)
    return dict(found)


def apply_edits(trajectory: Trajectory, edits: list[Edit]) -> Trajectory:
    steps, final_answer = list(trajectory.steps), trajectory.final_answer
    for edit in edits:
        if edit.step_index is None:
            final_answer = edit.edited_text
        else:
            step = steps[edit.step_index]
            steps[edit.step_index] = (
                edit.edited_text if isinstance(step, str) else step | {edit.field: edit.edited_text}
            )
    return trajectory.model_copy(update={"steps": steps, "final_answer": final_answer})


def with_calls_for_replies(logged: Trajectory, edited: Trajectory) -> Trajectory:
    """Where the agent spoke and should have acted, an annotator writes a call of one of its tools over the reply."""
    steps, final_answer = list(edited.steps), edited.final_answer
    for number in range(len(logged.steps) + 1):
        if logged.is_reply(number) and logged.typed_call(number, action := edited.action(number)):
            steps[number : number + 1] = [{"type": "tool_call", "action": action}]
            final_answer = final_answer if number < len(logged.steps) else ""
    return edited.model_copy(update={"steps": steps, "final_answer": final_answer})
