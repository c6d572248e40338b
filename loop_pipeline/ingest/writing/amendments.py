"""What later stages read of an event must have the shape that they expect. It is checked, and put right, on entry."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.reasoning import split_reasoning
from loop_pipeline.ingest.messages.steps import is_placeholder
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.values import as_id, as_text, decoded, snake_keys

Rules = dict[str, tuple[Callable[[Any], object], str]]
"""For each key: what gives its value the right shape, or raises; and that shape in words."""


def _tags(value: Any) -> list[str]:
    tags = decoded(value)
    return [tag for part in (tags.split(",") if isinstance(tags, str) else tags) if (tag := as_id("a tag", part))]


def _list_of(member: Callable[[Any], object]) -> Callable[[Any], list[object]]:
    def convert(value: Any) -> list[object]:
        if isinstance(members := decoded(value), str | Mapping):
            raise TypeError
        return [member(each) for each in members]

    return convert


def _of_type(*types: type) -> Callable[[Any], object]:
    def check(value: object) -> object:
        if not isinstance(value, types):
            raise TypeError
        return value

    return check


def _number(value: Any) -> object:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number if isinstance(value, str) else value


def _count(value: Any) -> object:
    if not (0 <= (number := float(value)) < 2**32 and number.is_integer()):
        raise ValueError
    return int(number) if isinstance(value, str) else value


def _flag(value: object) -> object:
    words = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False, "": False}
    return words[value.strip().lower()] if isinstance(value, str) else _of_type(int, float)(value)


_OF_A_MODEL = re.compile(r"(?i)usage|tokens|cost|model|version")
_scalar = _of_type(str, int, float)
CONVERTED: Rules = {
    "reward": (float, "a number"),
    "tags": (_tags, "a list of words"),
    "tools": (_list_of(_of_type(Mapping)), "a list of tool definitions"),
    "document_key": (lambda key: as_id("document_key", key), "text"),
}
"""These are put right before an event's id is derived, and the others after."""
_OF_A_TOOL: Rules = {"tool_call_id": (_scalar, "text"), "is_error": (_flag, "true or false")}
_BY_TYPE: dict[str, Rules] = {
    "tool_call": _OF_A_TOOL,
    "tool_result": _OF_A_TOOL,
    "retrieval": {
        "retrieved_ids": (_list_of(_scalar), "a list of ids"),
        "retrieved_scores": (_list_of(_number), "a list of numbers"),
        "top_k": (_count, "a whole number"),
        "similarity_threshold": (_number, "a number"),
        "config_version": (_scalar, "text"),
        "mode": (_scalar, "text"),
    },
}


def shaped(metadata: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    result = dict(metadata)
    for key in (key for key in rules if metadata.get(key) is not None):
        convert, shape = rules[key]
        try:
            result[key] = convert(metadata[key])
        except (TypeError, ValueError, OverflowError, KeyError):
            raise InvalidInput(f"metadata.{key} must be {shape}") from None
    return result


def amended(event_type: str, content: str, metadata: str) -> tuple[str, dict[str, Any]] | None:
    """The content and metadata to store, where they are not those that were logged."""
    thought, said = split_reasoning(content) if event_type == "llm_response" else ("", content)
    redacted = len(said) < 80 and event_type != "document" and is_placeholder(said)
    of_a_model = metadata != "{}" and event_type not in ("document", "retrieval") and _OF_A_MODEL.search(metadata)
    if said is content and not redacted and not of_a_model and (metadata == "{}" or event_type not in _BY_TYPE):
        return None
    given = decoded(metadata)
    result = shaped(given, _BY_TYPE.get(event_type, {}))
    if of_a_model:
        result |= read_usage(given)
        if (version := snake_keys(given).get("agent_version")) is not None:
            result["agent_version"] = as_text(version)
    if thought:
        result["thought"] = "\n".join(filter(None, [as_text(given.get("thought")), thought]))
    if redacted:
        said, result["redacted"] = "{}" if event_type == "tool_call" else "", True
    return None if (said, result) == (content, given) else (said, result)
