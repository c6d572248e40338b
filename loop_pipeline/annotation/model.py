"""A trajectory, and one annotator's correction of it."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, computed_field
from rapidfuzz.distance import Levenshtein

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import Call, as_text, parse_call
from loop_pipeline.runs.events import ERROR_TEXT

Step = dict[str, Any] | str
FINAL_ANSWER = "final_answer"
RESULT_KEYS = ("observation", "tool_result", "result", "output")


def differs(original: str, edited: str) -> bool:
    """Whether two texts differ in more than white space."""
    return "".join(original.split()) != "".join(edited.split())


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a step's number, or null for the final answer")
    return value


StepIndex = Annotated[int | None, BeforeValidator(_not_boolean)]
"""`1.0` and `"1"` count too: pandas writes a column that has nulls as floats."""


class Provenance(BaseModel):
    """The turn that the final answer belongs to."""

    turn_id: str = ""
    question: str = ""
    answer_event_id: str = ""
    source_event_ids: list[str] = []


class Trajectory(BaseModel):
    id: str
    source: Literal["events", "file"]
    task_description: str
    steps: list[Step]
    final_answer: str = ""
    text_key: str = "action"
    """The field that a bare string stands for."""
    opening: list[dict[str, str]] = []
    """The system and user messages before the first step."""
    closing: str = ""
    """What the user said after the final answer."""
    tools: list[dict[str, Any]] = []
    user_id: str = ""
    reward: float | None = None
    signals: list[str] = []
    provenance: Provenance = Provenance()
    regenerations: list[tuple[int, int]] = []
    """The step of a regenerated reply, and that of the accepted one. The final answer counts as one past the last."""

    @property
    def version(self) -> str:
        """Changes with the text, and not with feedback on it."""
        return content_id(self.opening, self.as_trace(), self.text_key, self.tools)

    def as_trace(self, answer_key: str = FINAL_ANSWER) -> dict[str, Any]:
        return {"task": self.task_description, "steps": self.steps, answer_key: self.final_answer}

    def fields(self, step_index: int) -> dict[str, Any]:
        step = self.steps[step_index]
        return {self.text_key: step} if isinstance(step, str) else step

    def text(self, step_index: int | None, field: str) -> str:
        return self.final_answer if step_index is None else as_text(self.fields(step_index).get(field))

    def action_key(self, step_index: int) -> str:
        return "action" if "action" in self.fields(step_index) else self.text_key

    def action(self, step_index: int | None) -> str:
        return self.final_answer if step_index is None else self.text(step_index, self.action_key(step_index))

    def is_reply(self, step_index: int | None) -> bool:
        return step_index is None or self.fields(step_index).get("type") == "message"

    def call(self, step_index: int | None) -> Call | None:
        """A reply is words, even if they look like a call."""
        return None if self.is_reply(step_index) else parse_call(self.action(step_index))

    @property
    def calls(self) -> list[Call]:
        return [call for index in range(len(self.steps)) if (call := self.call(index))]

    def result_key(self, step_index: int) -> str | None:
        """The field for what came back from a step, of the names that files use."""
        return next((key for key in RESULT_KEYS if self.fields(step_index).get(key) is not None), None)

    def observation(self, step_index: int) -> str | None:
        key = self.result_key(step_index)
        return key and self.text(step_index, key)

    def failed(self, step_index: int) -> bool:
        """Logged steps carry the flag, and those of a file may only say so."""
        says_so = self.source == "file" and ERROR_TEXT.match(self.observation(step_index) or "")
        return bool(self.fields(step_index).get("is_error") or says_so)

    def edited(self, edits: list["Edit"]) -> "Trajectory":
        steps, final_answer = list(self.steps), self.final_answer
        for edit in edits:
            if edit.step_index is None:
                final_answer = edit.edited_text
            else:
                step = steps[edit.step_index]
                steps[edit.step_index] = (
                    edit.edited_text if isinstance(step, str) else step | {edit.field: edit.edited_text}
                )
        return self.model_copy(update={"steps": steps, "final_answer": final_answer})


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
        return self.trajectory.edited(self.edits)

    @property
    def total_edit_distance(self) -> int:
        return sum(edit.edit_distance_chars for edit in self.edits)


@dataclass
class Imported:
    accepted: int
    duplicates: int
    """Those of the accepted that were stored before."""
    rejected: list[tuple[int, str]]
    """The line and the reason."""
