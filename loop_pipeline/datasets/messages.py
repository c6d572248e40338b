"""A trajectory as chat messages. Steps are numbered as in the editor, and the final answer is one past the last."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from loop_pipeline.annotation.model import Trajectory, differs
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import Call, as_text, parse_call

NO_RESULT = "(no result recorded)"
Move = list[int]
"""The steps that make up one assistant message."""

_INDENT = re.compile(r"(?<=\n)[ \t]+(?=\S)")
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_OPTIONAL_SPACE = re.compile(rf"(?<=[{_UNSPACED},;!?]) | (?=[{_UNSPACED}])")


def wording(text: str) -> str:
    """Equal for texts that differ only in layout. A space that parts two words counts, and so does indentation."""
    indented = _INDENT.sub(lambda indent: "\0" * len(indent[0]), text)
    return _OPTIONAL_SPACE.sub("", " ".join(indented.split()))


@dataclass(frozen=True)
class Message:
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


def opening(trajectory: Trajectory) -> list[Message]:
    history: list[Message] = []
    for message in trajectory.opening:
        _append(history, Message("system" if message["role"] == "system" else "user", message["content"]))
    return history


def moves(trajectory: Trajectory) -> Iterator[Move]:
    move = [0]
    for index in range(1, len(trajectory.steps) + 1):
        before = fields(trajectory, index - 1)
        talks_on = is_reply(trajectory, index - 1) and not any(map(before.get, ("user_reply", "system", "regenerated")))
        if not (talks_on or fields(trajectory, index).get("parallel") is True):
            yield move
            move = []
        move.append(index)
    yield move


def replay(trajectory: Trajectory) -> Iterator[tuple[list[Message], Move]]:
    """Each move, with all that came before it."""
    history = opening(trajectory)
    for move in moves(trajectory):
        yield list(history), move
        extend(history, trajectory, move)


def says(trajectory: Trajectory, move: Move) -> Message:
    texts, calls = [], []
    for index in move:
        if not is_reply(trajectory, index):  # the user never saw the thought behind a reply
            texts.append(trajectory.text(index, "thought"))
        if call := call_at(trajectory, index):
            calls.append(call)
        else:
            texts.append(action(trajectory, index))
    return Message("assistant", "\n\n".join(dict.fromkeys(text for text in texts if text.strip())), calls)


def extend(history: list[Message], trajectory: Trajectory, move: Move, kept: Move | None = None) -> None:
    """Add an assistant message, or only its `kept` steps, and all that came in answer to it."""
    last, reply = fields(trajectory, move[-1]), user_reply(trajectory, move[-1])
    asked = next((message.content for message in reversed(history) if message.role == "user"), "")
    if last.get("regenerated") and not (reply and differs(reply, asked)):
        return  # the next attempt took its place
    kept = move if kept is None else kept
    said = says(trajectory, kept)
    _append(history, said)
    results = [(index, result(trajectory, index)) for index in kept]
    for index, text in results:
        if call_at(trajectory, index):
            history.append(Message("tool", NO_RESULT if text is None else text))
    for index, text in results:
        if not call_at(trajectory, index) and (text is not None or (said and not is_reply(trajectory, index))):
            _append(history, Message("user", f"Observation: {NO_RESULT if text is None else text}"))
    _append(history, Message("system", as_text(last.get("system"))))
    _append(history, Message("user", reply))


def _append(history: list[Message], message: Message) -> None:
    """Many chat templates refuse two messages of one role in a row."""
    if message and history and history[-1].role == message.role:
        message = Message(message.role, f"{history.pop().content}\n\n{message.content}", message.calls)
    if message:
        history.append(message)


def fields(trajectory: Trajectory, index: int) -> dict[str, object]:
    return trajectory.fields(index) if index < len(trajectory.steps) else {"type": "message"}


def is_reply(trajectory: Trajectory, index: int) -> bool:
    return fields(trajectory, index).get("type") == "message"


def user_reply(trajectory: Trajectory, index: int) -> str:
    return as_text(fields(trajectory, index).get("user_reply"))


def action(trajectory: Trajectory, index: int) -> str:
    if index == len(trajectory.steps):
        return trajectory.final_answer
    return trajectory.text(index, trajectory.action_key(index))


def result(trajectory: Trajectory, index: int) -> str | None:
    return trajectory.observation(index) if index < len(trajectory.steps) else None


def call_at(trajectory: Trajectory, index: int) -> Call | None:
    """A reply is words, even if they look like a call."""
    return None if is_reply(trajectory, index) else parse_call(action(trajectory, index))


def step_number(trajectory: Trajectory, step_index: int | None) -> int:
    """Of an edit or a mark, where None is the final answer."""
    return len(trajectory.steps) if step_index is None else step_index
