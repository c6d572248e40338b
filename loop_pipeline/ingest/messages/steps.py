"""A conversation as a flat list of steps, each of which becomes an event."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from loop_pipeline.ingest.messages.usage import add_usage
from loop_pipeline.ingest.values import as_text
from loop_pipeline.runs.calls import call_of
from loop_pipeline.runs.events import EventType

# What OpenInference, LiteLLM, Google's ADK, Logfire and Langfuse write in the place of a text that they hold back.
_PLACEHOLDER = re.compile(
    r"\s*(__REDACTED__|redacted-by-litellm|[\[<](redacted|elided)[\]>]|\[Scrubbed due to '[^']*'\]"
    r"|<(fully masked|truncated) due to [a-z ]*>)\s*",
    re.IGNORECASE,
)


@dataclass
class Step:
    """One event to be."""

    event_type: EventType
    content: str
    tool_name: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def call_id(self) -> str:
        return self.metadata.get("tool_call_id", "")


@dataclass
class Passage(Step):
    """A piece of a message, taken literally, and the steps that it stands for.

    Event ids hash the literal piece. So a better reading of it changes no id, and doubles nothing that is stored.
    """

    steps: list[Step] = field(default_factory=list)


class Note(Step):
    """Metadata for the step that comes next: a thought, or a part that nobody said."""


def note(**metadata: object) -> Note:
    return Note("llm_response", "", metadata={key: value for key, value in metadata.items() if value})


def aside(part: dict[str, Any]) -> Note:
    return note(other_parts=[{key: value for key, value in part.items() if key != "encrypted_content"}])


def read_as(literal: Step, steps: list[Step]) -> Step:
    return literal if steps == [literal] else Passage(literal.event_type, literal.content, literal.tool_name, {}, steps)


def unfolded(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield from unfolded(step.steps) if isinstance(step, Passage) else [step]


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(text) is not None


def unredacted(step: Step) -> Step:
    """A text that was held back leaves an empty step, which keeps the others in their turns."""
    if not is_placeholder(step.content):
        return step
    empty = "{}" if step.event_type == "tool_call" else ""
    return read_as(step, [replace(step, content=empty, metadata=step.metadata | {"redacted": True})])


def all_redacted(steps: list[Step]) -> bool:
    return bool(steps) and all(step.metadata.get("redacted") for step in steps)


def tool_call(name: object, arguments: object, call_id: object) -> Step:
    metadata = {"tool_call_id": as_text(call_id)} if call_id else {}
    return Step("tool_call", as_text(arguments) or "{}", as_text(name), metadata)


def first_choice(choices: list[list[Step]]) -> list[Step]:
    """Of a model's several replies to one prompt, the first counts. The others go into its metadata."""
    others = ["\n".join(step.content for step in unfolded(choice) if step.content) for choice in choices[1:]]
    return ([note(other_choices=others)] if any(others) else []) + (choices[0] if choices else [])


def linked(steps: Iterable[Step]) -> list[Step]:
    """Give each result the name and id of its call, and each note to the step that it led to."""
    kept: list[Step] = []
    waiting: list[Step] = []
    notes: list[Step] = []
    for step in unfolded(steps):
        if isinstance(step, Note):
            notes.append(step)
            continue
        if step.event_type == "user_input" and kept:
            notes = _end_turn(kept, notes)
        _annotate(step, notes)
        notes = []
        if step.event_type == "tool_call":
            waiting.append(step)
        elif step.event_type == "user_input":
            waiting = [call for call in waiting if call.call_id]
        elif step.event_type == "tool_result" and (call := call_of(step, waiting)):
            waiting = [other for other in waiting if other is not call]
            step.tool_name = step.tool_name or call.tool_name
            if call.call_id:
                step.metadata.setdefault("tool_call_id", call.call_id)
        kept.append(step)
    notes = _end_turn(kept, notes)
    if kept:
        _annotate(kept[-1], notes)
    return kept


def _end_turn(kept: list[Step], notes: list[Step]) -> list[Step]:
    """A thought that led nowhere is a response with no content. Returns the other notes."""
    if thoughts := [each for each in notes if "thought" in each.metadata]:
        if not kept or kept[-1].event_type not in ("llm_response", "tool_call"):
            kept.append(thoughts.pop(0))
        _annotate(kept[-1], thoughts)
    return [each for each in notes if "thought" not in each.metadata]


def _annotate(step: Step, notes: list[Step]) -> None:
    for key, value in (item for each in notes for item in each.metadata.items()):
        if isinstance(earlier := step.metadata.get(key), list):
            step.metadata[key] = earlier + value
        elif earlier and key == "thought":
            step.metadata[key] = f"{earlier}\n{value}"
        else:
            add_usage(step.metadata, {key: value})
