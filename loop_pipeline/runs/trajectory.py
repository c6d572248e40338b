"""A trajectory: the texts of a run, as annotators edit them and as Potato's files hold them."""

from typing import Any, Literal

from pydantic import BaseModel

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import Call, as_text, parse_call, tool_definitions
from loop_pipeline.runs.text_calls import code_blocks

FINAL_ANSWER = "final_answer"
RESULT_KEYS = ("observation", "tool_result", "result", "output")


def differs(original: str, edited: str) -> bool:
    """Whether two texts differ in more than white space."""
    return "".join(original.split()) != "".join(edited.split())


class Provenance(BaseModel):
    """The turn that the final answer belongs to."""

    turn_id: str = ""
    question: str = ""
    answer_event_id: str = ""
    source_event_ids: list[str] = []


class Trajectory(BaseModel):
    """A step is named by its index. The final answer is None, or else one past the last index."""

    id: str
    source: Literal["events", "file"]
    task_description: str
    steps: list[dict[str, Any] | str]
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

    def number(self, step_index: int | None) -> int:
        return len(self.steps) if step_index is None else step_index

    def fields(self, step_index: int | None) -> dict[str, Any]:
        if step_index is None or step_index == len(self.steps):
            return {"type": "message", "action": self.final_answer}
        step = self.steps[step_index]
        return {self.text_key: step} if isinstance(step, str) else step

    def text(self, step_index: int | None, field: str) -> str:
        return self.final_answer if step_index is None else as_text(self.fields(step_index).get(field))

    def action_key(self, step_index: int | None) -> str:
        return "action" if "action" in self.fields(step_index) else self.text_key

    def action(self, step_index: int | None) -> str:
        return self.text(step_index, self.action_key(step_index))

    def is_reply(self, step_index: int | None) -> bool:
        return self.fields(step_index).get("type") == "message"

    def is_text_call(self, step_index: int | None) -> bool:
        """Whether the step is a reply whose last fenced block a program ran."""
        return self.fields(step_index).get("type") == "text_call"

    def call(self, step_index: int | None) -> Call | None:
        """A reply is words, even if they look like a call."""
        if self.is_text_call(step_index):
            return next((block.call for block in reversed(code_blocks(self.action(step_index)))), None)
        return None if self.is_reply(step_index) else parse_call(self.action(step_index))

    def typed_call(self, step_index: int | None, edited: str) -> Call | None:
        """The call in an edited action. Over a reply, only the call of a known tool or with a JSON object is one."""
        call = None if self.is_text_call(step_index) else parse_call(edited)
        if not call or not self.is_reply(step_index):
            return call
        is_meant = call.name in self.tool_names or edited.lstrip().startswith(f'{call.name}({{"')
        return call if is_meant and not parse_call(self.action(step_index)) else None

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in tool_definitions(self.tools, self.calls)]

    @property
    def calls(self) -> list[Call]:
        return [call for index in range(len(self.steps)) if (call := self.call(index))]

    def result_key(self, step_index: int) -> str | None:
        """The field for what came back from a step, of the names that files use."""
        return next((key for key in RESULT_KEYS if self.fields(step_index).get(key) is not None), None)

    def observation(self, step_index: int) -> str | None:
        key = self.result_key(step_index)
        return key and self.text(step_index, key)
