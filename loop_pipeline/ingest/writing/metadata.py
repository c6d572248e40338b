"""Checks the metadata that later stages read, and gives it one shape."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter

from loop_client.values import as_id
from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.reasoning import split_reasoning
from loop_pipeline.ingest.messages.steps import is_placeholder
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.values import as_text, decoded, snake_keys

Rules = dict[str, tuple[Callable[[Any], object], str]]
"""For each key: a function that converts its value or raises, and the shape in words."""


def _tags(value: Any) -> list[str]:
    tags = decoded(value)
    return [tag for part in (tags.split(",") if isinstance(tags, str) else tags) if (tag := as_id("a tag", part))]


def _as(shape: Any) -> Callable[[Any], object]:
    return TypeAdapter(Annotated[shape, BeforeValidator(decoded)]).validate_python


_BOOL = _as(bool)
_SCALAR = TypeAdapter[object](str | int | float).validate_python, "text"
BEFORE_THE_ID: Rules = {
    "reward": (float, "a number"),
    "tags": (_tags, "a list of words"),
    "tools": (_as(list[dict[Any, Any]]), "a list of tool definitions"),
    "document_key": (lambda key: as_id("document_key", key), "text"),
}
"""These are converted before an event's id is derived, and the others after."""
_OF_A_TOOL: Rules = {"tool_call_id": _SCALAR, "is_error": (lambda flag: _BOOL(flag or False), "true or false")}
_BY_TYPE: dict[str, Rules] = {
    "tool_call": _OF_A_TOOL,
    "tool_result": _OF_A_TOOL,
    "retrieval": {
        "retrieved_ids": (_as(list[str | int | float]), "a list of ids"),
        "retrieved_scores": (_as(list[FiniteFloat]), "a list of numbers"),
        "top_k": (_as(Annotated[int, Field(ge=0, lt=2**32)]), "a whole number"),
        "similarity_threshold": (_as(FiniteFloat), "a number"),
        "config_version": _SCALAR,
        "mode": _SCALAR,
    },
}
_OF_A_MODEL = re.compile(r"(?i)usage|tokens|cost|model|version")


def converted(metadata: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    result = dict(metadata)
    for key in (key for key in rules if metadata.get(key) is not None):
        convert, shape = rules[key]
        try:
            result[key] = convert(metadata[key])
        except (TypeError, ValueError, OverflowError):
            raise InvalidInput(f"metadata.{key} must be {shape}") from None
    return result


def normalized(event_type: str, content: str, metadata: str) -> tuple[str, dict[str, Any]] | None:
    """The content and metadata to store, or None where they are those that were logged."""
    thought, said = split_reasoning(content) if event_type == "llm_response" else ("", content)
    redacted = len(said) < 80 and event_type != "document" and is_placeholder(said)
    of_a_model = metadata != "{}" and event_type not in ("document", "retrieval") and _OF_A_MODEL.search(metadata)
    if said is content and not redacted and not of_a_model and (metadata == "{}" or event_type not in _BY_TYPE):
        return None
    given = decoded(metadata)
    result = converted(given, _BY_TYPE.get(event_type, {}))
    if of_a_model:
        result |= read_usage(given)
        if (version := snake_keys(given).get("agent_version")) is not None:
            result["agent_version"] = as_text(version)
    if thought:
        result["thought"] = "\n".join(filter(None, [as_text(given.get("thought")), thought]))
    if redacted:
        said, result["redacted"] = "{}" if event_type == "tool_call" else "", True
    return None if (said, result) == (content, given) else (said, result)
