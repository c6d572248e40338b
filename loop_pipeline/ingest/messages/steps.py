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
class LoggedStep:
    """A piece of a message that becomes one event."""

    event_type: EventType
    content: str
    tool_name: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def call_id(self) -> str:
        return self.metadata.get("tool_call_id", "")


@dataclass
class RawStep(LoggedStep):
    """A piece of a message as it was logged, and the steps that are parsed from it.

    Event ids hash the logged piece, so a better parser changes no id and doubles nothing that is stored.
    """

    steps: list[LoggedStep] = field(default_factory=list)


class MetadataStep(LoggedStep):
    """Metadata for the step that comes next: a thought, or a part that nobody said."""


def note(**metadata: object) -> MetadataStep:
    return MetadataStep("llm_response", "", metadata={key: value for key, value in metadata.items() if value})


def aside(part: dict[str, Any]) -> MetadataStep:
    return note(other_parts=[{key: value for key, value in part.items() if key != "encrypted_content"}])


def read_as(literal: LoggedStep, steps: list[LoggedStep]) -> LoggedStep:
    return literal if steps == [literal] else RawStep(literal.event_type, literal.content, literal.tool_name, {}, steps)


def flattened(steps: Iterable[LoggedStep]) -> Iterator[LoggedStep]:
    for step in steps:
        yield from flattened(step.steps) if isinstance(step, RawStep) else [step]


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(text) is not None


def unredacted(step: LoggedStep) -> LoggedStep:
    """A text that was held back leaves an empty step, which keeps the others in their turns."""
    if not is_placeholder(step.content):
        return step
    empty = "{}" if step.event_type == "tool_call" else ""
    return read_as(step, [replace(step, content=empty, metadata=step.metadata | {"redacted": True})])


def all_redacted(steps: list[LoggedStep]) -> bool:
    return bool(steps) and all(step.metadata.get("redacted") for step in steps)


def tool_call(name: object, arguments: object, call_id: object) -> LoggedStep:
    metadata = {"tool_call_id": as_text(call_id)} if call_id else {}
    return LoggedStep("tool_call", as_text(arguments) or "{}", as_text(name), metadata)


def first_choice(choices: list[list[LoggedStep]]) -> list[LoggedStep]:
    """Of a model's several replies to one prompt, the first counts. The others go into its metadata."""
    others = ["\n".join(step.content for step in flattened(choice) if step.content) for choice in choices[1:]]
    return ([note(other_choices=others)] if any(others) else []) + (choices[0] if choices else [])


def linked(steps: Iterable[LoggedStep]) -> list[LoggedStep]:
    """Give each result the name and id of its call, and each note to the step that it led to."""
    kept: list[LoggedStep] = []
    waiting: list[LoggedStep] = []
    notes: list[LoggedStep] = []
    for step in flattened(steps):
        if isinstance(step, MetadataStep):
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


def _end_turn(kept: list[LoggedStep], notes: list[LoggedStep]) -> list[LoggedStep]:
    """A thought that led nowhere is a response with no content. Returns the other notes."""
    if thoughts := [each for each in notes if "thought" in each.metadata]:
        if not kept or kept[-1].event_type not in ("llm_response", "tool_call"):
            kept.append(thoughts.pop(0))
        _annotate(kept[-1], thoughts)
    return [each for each in notes if "thought" not in each.metadata]


def _annotate(step: LoggedStep, notes: list[LoggedStep]) -> None:
    for key, value in (item for each in notes for item in each.metadata.items()):
        if isinstance(earlier := step.metadata.get(key), list):
            step.metadata[key] = earlier + value
        elif earlier and key == "thought":
            step.metadata[key] = f"{earlier}\n{value}"
        else:
            add_usage(step.metadata, {key: value})
