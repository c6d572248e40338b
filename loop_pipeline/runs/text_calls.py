"""Finds tool calls that an agent makes in text: a fenced block in its reply, answered by the next user message.

A person may also answer a reply that holds code, so the evidence is taken from the whole conversation. A program wraps
each output in the same frame, such as a tag or a label, and the system prompt usually shows the fence that it expects.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from loop_pipeline.runs.call_text import Call, as_text, parse_call
from loop_pipeline.runs.events import Event

_FENCE = re.compile(r"(?ms)(`{3,})[ \t]*([\w+-]*)[ \t]*\r?\n(.*?)^[ \t]*\1[ \t]*\r?$")
_FRAME = re.compile(r'\s*(<[\w-]{1,40}[ >]|\{\s*"\w{1,40}"\s*:|[\[【][^\]】\n]{1,40}[\]】]|[^\W\d][\w ]{0,40}[:：])')
_SHELL = re.compile(r"|z?sh|console|terminal|cmd|.*(?:bash|shell).*")
_LEAST_UNFRAMED = 3  # calls, where only their regularity shows that a program answers
_TEMPLATE_CHARS = 40


@dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str
    start: int

    @property
    def call(self) -> Call:
        if self.language in ("", "json") and self.code.startswith("{") and (named := parse_call(self.code)):
            return named
        if _SHELL.fullmatch(self.language):
            return Call("bash", {"command": self.code})
        return Call(self.language, {"code": self.code})


def code_blocks(text: str) -> list[CodeBlock]:
    return [CodeBlock(found[2].lower(), found[3].strip(), found.start()) for found in _FENCE.finditer(text)]


@dataclass(frozen=True)
class _AnsweredReply:
    reply: Event
    message: Event
    block: CodeBlock | None
    """The reply's last."""
    frame: str
    """The tag or label that the message opens with, or ''."""


def with_text_calls(events: list[Event]) -> list[Event]:
    """The events, with each call in text as a `tool_call`, and its output as a `tool_result` in the call's turn.

    They keep their ids. The call's `metadata["reply"]` is the reply as it was written.
    """
    said = [event for event in events if event.event_type in ("llm_response", "user_input", "tool_call")]
    if any(event.event_type == "tool_call" for event in said) or not any("```" in event.content for event in said):
        return events
    answered = [
        _AnsweredReply(reply, message, next(reversed(code_blocks(reply.content)), None), _frame(message))
        for reply, message in pairwise(said)
        if (reply.event_type, message.event_type) == ("llm_response", "user_input")
    ]
    shown = {block.language for e in events if e.event_type == "system" for block in code_blocks(e.content)}
    request = next((event for event in said if event.event_type == "user_input"), said[0])
    frames = _output_frames(answered, shown) - {_frame(request)}
    read: dict[int, Event] = {}
    for each in _calls(answered, shown, frames):
        # Where outputs have a frame, a message without it is a refusal or a timeout, unless it ends the run.
        refused = not each.block or (bool(frames) and each.frame not in frames and each is not answered[-1])
        read[id(each.reply)], read[id(each.message)] = _as_call_and_result(each, refused)
    return _in_turns_of_calls(events, read) if read else events


def _frame(message: Event) -> str:
    found = _FRAME.match(message.content)
    return re.sub(r"\d+", "", found[1]) if found else ""


def _output_frames(answered: list[_AnsweredReply], shown: set[str]) -> set[str]:
    """The frames that open at least half of the messages after a block: twice, or once if the prompt has the fence."""
    fenced = [(each.block.language, each.frame) for each in answered if each.block]
    least = 1 if all(language in shown for language, _ in fenced) else 2
    counts = Counter(frame for _, frame in fenced if frame)
    return {frame for frame, count in counts.items() if count >= max(least, len(fenced) / 2)}


def _calls(answered: list[_AnsweredReply], shown: set[str], frames: set[str]) -> list[_AnsweredReply]:
    """The replies that a program answered."""
    framed = [each for each in answered if each.block and each.frame in frames]
    if not framed:
        regular = len(answered) >= _LEAST_UNFRAMED and all(_is_bare_command(each, shown) for each in answered)
        return answered if regular else []
    # An agent that keeps to the fence of its prompt has no person to talk to between its calls.
    bound = shown & {each.block.language for each in framed if each.block}
    found = [each for each in answered if each.block and (each.frame in frames or each.block.language in bound)]
    if 5 * len(found) < 4 * len(answered):
        found = framed
    messages = {id(each.message): each.message.content for each in found}
    templates = {text[:_TEMPLATE_CHARS] for text in messages.values() if len(text) > _TEMPLATE_CHARS}
    return [e for e in answered if id(e.message) in messages or e.message.content[:_TEMPLATE_CHARS] in templates]


def _is_bare_command(each: _AnsweredReply, shown: set[str]) -> bool:
    """Whether the reply ends in a shell block as the prompt shows it, and the message asks nothing back."""
    in_shell = each.block is not None and each.block.language in shown and bool(_SHELL.fullmatch(each.block.language))
    asks = each.message.content.rstrip().endswith(("?", "？"))
    return in_shell and each.reply.content.rstrip().endswith("```") and not asks


def _as_call_and_result(each: _AnsweredReply, refused: bool) -> tuple[Event, Event]:
    reply, message, link = each.reply, each.message, {"tool_call_id": each.reply.event_id}
    call = each.block.call if each.block else Call("", {})
    thoughts = as_text(reply.metadata.get("thought")), reply.content[: each.block.start if each.block else None].strip()
    asked = reply.metadata | link | {"thought": "\n\n".join(filter(None, thoughts)), "reply": reply.content}
    told = message.metadata | link | ({"is_error": True} if refused else {})
    return (
        replace(reply, event_type="tool_call", tool_name=call.name, content=as_text(call.arguments), metadata=asked),
        replace(message, event_type="tool_result", tool_name=call.name, metadata=told),
    )


def _in_turns_of_calls(events: list[Event], read: dict[int, Event]) -> list[Event]:
    """An output opened a turn when it was stored as a user's message. That turn joins the turn of the call."""
    joined: dict[str, str] = {}
    result, call_turn = [], ""
    for logged in events:
        event = read.get(id(logged), logged)
        if event.event_type == "user_input":
            joined.pop(event.turn_id, None)
        elif event.event_type == "tool_result" and event is not logged and event.turn_id:
            joined[event.turn_id] = call_turn
        result.append(replace(event, turn_id=joined.get(event.turn_id, event.turn_id)))
        call_turn = result[-1].turn_id if event.event_type == "tool_call" else call_turn
    return result
