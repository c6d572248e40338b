"""Annotators' edits and marks. An annotator's newest correction of a trace is the one that counts."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, computed_field
from rapidfuzz.distance import Levenshtein

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.trajectory import FINAL_ANSWER, RESULT_KEYS, Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import CORRECTION_LOG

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


class Correction(BaseModel):
    annotator: str
    trajectory: Trajectory
    """As it was when it was corrected."""
    edits: list[Edit]
    labels: list[Label] = []
    answer_key: str = FINAL_ANSWER
    """What the scheme calls the final answer."""

    @property
    def id(self) -> str:
        edits = [(edit.step_index, edit.field, edit.edited_text, edit.reason) for edit in self.edits]
        labels = [label.model_dump() for label in self.labels]
        return content_id(self.trajectory.id, self.trajectory.version, self.annotator, edits, labels)

    @property
    def corrected(self) -> Trajectory:
        return apply_edits(self.trajectory, self.edits)

    @property
    def without_stale_results(self) -> Trajectory:
        """`corrected`, less what came back from the calls that were changed. A result that was typed in stays."""
        logged, corrected = self.trajectory, self.corrected
        steps = list(corrected.steps)
        for index, step in enumerate(steps):
            if isinstance(step, dict) and logged.call(index) != corrected.call(index):
                stale = RESULT_KEYS if logged.observation(index) == corrected.observation(index) else ()
                steps[index] = {key: value for key, value in step.items() if key not in (*stale, "is_error")}
        return corrected.model_copy(update={"steps": steps})

    @property
    def total_edit_distance(self) -> int:
        return sum(edit.edit_distance_chars for edit in self.edits)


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
