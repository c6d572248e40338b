"""A trajectory as chat messages. Steps are numbered as in the editor, and the final answer is one past the last."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Literal

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import Call, as_text
from loop_pipeline.runs.trajectory import Trajectory, differs

NO_RESULT, NO_MESSAGE = "(no result recorded)", "(no message)"
StepGroup = list[int]
"""The steps that make up one assistant message."""

_INDENT = re.compile(r"(?<=\n)[ \t]+(?=\S)")
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_OPTIONAL_SPACE = re.compile(rf"(?<=[{_UNSPACED},;!?]) | (?=[{_UNSPACED}])")


def wording(text: str) -> str:
    """Equal for texts that differ only in layout. A space that parts two words counts, and so does indentation."""
    indented = _INDENT.sub(lambda indent: "\0" * len(indent[0]), text)
    return _OPTIONAL_SPACE.sub("", " ".join(indented.split()))


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: list[Call] = field(default_factory=list)
    """Tool messages answer these, in order."""

    def __bool__(self) -> bool:
        return bool(self.content.strip() or self.calls)

    @property
    def digest(self) -> str:
        """Equal for messages that differ only in layout, or in how a call is spelled."""
        return content_id(wording(self.content), self.calls)


def opening(trajectory: Trajectory) -> list[ChatMessage]:
    history: list[ChatMessage] = []
    for message in trajectory.opening:
        _append(history, ChatMessage("system" if message["role"] == "system" else "user", message["content"]))
    return history


def step_groups(trajectory: Trajectory) -> Iterator[StepGroup]:
    group = [0]
    for index in range(1, len(trajectory.steps) + 1):
        before = trajectory.fields(index - 1)
        talks_on = trajectory.is_reply(index - 1) and not any(map(before.get, ("user_reply", "system", "regenerated")))
        if not (talks_on or trajectory.fields(index).get("parallel") is True):
            yield group
            group = []
        group.append(index)
    yield group


def replay(trajectory: Trajectory, without: Container[int] = ()) -> Iterator[tuple[list[ChatMessage], StepGroup]]:
    """Each group of steps, with all that came before it, less the groups whose steps are all in `without`."""
    history = opening(trajectory)
    for group in step_groups(trajectory):
        yield list(history), group
        if not all(index in without for index in group):
            extend(history, trajectory, group)


def says(trajectory: Trajectory, group: StepGroup) -> ChatMessage:
    texts, calls = [], []
    for index in group:
        if not trajectory.is_reply(index):  # the user never saw the thought behind a reply
            texts.append(trajectory.text(index, "thought"))
        if call := native_call(trajectory, index):
            calls.append(call)
        else:
            texts.append(trajectory.action(index))
    return ChatMessage("assistant", "\n\n".join(dict.fromkeys(text for text in texts if text.strip())), calls)


def extend(history: list[ChatMessage], trajectory: Trajectory, group: StepGroup) -> None:
    """Add an assistant message, and all that came in answer to it."""
    last, reply = trajectory.fields(group[-1]), trajectory.text(group[-1], "user_reply")
    asked = next((message.content for message in reversed(history) if message.role == "user"), "")
    if last.get("regenerated") and not (reply and differs(reply, asked)):
        return  # the next attempt took its place
    _append(history, said := says(trajectory, group))
    results = {index: trajectory.observation(index) for index in group}
    for index in (index for index in group if native_call(trajectory, index)):
        text = results.pop(index)
        history.append(ChatMessage("tool", NO_RESULT if text is None else text))
    for index, text in results.items():
        if trajectory.is_text_call(index):
            _append(history, ChatMessage("user", text if text and text.strip() else NO_RESULT))
        elif text is not None or (said and not trajectory.is_reply(index)):
            _append(history, ChatMessage("user", f"Observation: {NO_RESULT if text is None else text}"))
    _append(history, ChatMessage("system", as_text(last.get("system"))))
    _append(history, ChatMessage("user", reply))


def alternating(history: list[ChatMessage]) -> list[ChatMessage]:
    """In the order that strict chat templates demand: one system message, then user and assistant by turns."""
    result: list[ChatMessage] = []
    for message in sorted(history, key=lambda message: message.role != "system"):
        before = result[-1].role if result else "system"
        if (before, message.role) == ("system", "assistant"):
            result.append(ChatMessage("user", NO_MESSAGE))
        elif (before, message.role) == ("tool", "user"):
            result.append(ChatMessage("assistant", NO_MESSAGE))
        if message.role == "tool":
            result.append(message)
        else:
            _append(result, message)
    return result


def _append(history: list[ChatMessage], message: ChatMessage) -> None:
    """Many chat templates refuse two messages of one role in a row."""
    if message and history and history[-1].role == message.role:
        message = ChatMessage(message.role, f"{history.pop().content}\n\n{message.content}", message.calls)
    if message:
        history.append(message)


def native_call(trajectory: Trajectory, index: int) -> Call | None:
    """A call that goes into `tool_calls`. One that the agent made in text is taught as that text."""
    return None if trajectory.is_text_call(index) else trajectory.call(index)
