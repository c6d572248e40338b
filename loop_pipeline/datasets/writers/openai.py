"""OpenAI's fine-tuning formats, which other hosted services read too."""

import re

from loop_pipeline.datasets.examples import Row
from loop_pipeline.runs.call_text import as_text


def _sft(line: Row) -> Row:
    """A weight of 0 keeps the history, which nobody vouched for, out of the loss."""
    history = [
        _openai(message) | ({"weight": 0} if message["role"] == "assistant" else {}) for message in line["prompt"]
    ]
    return {"messages": [*history, _openai(line["completion"][0]) | {"weight": 1}], **_openai_tools(line)}


def _dpo(line: Row) -> Row | None:
    """None where the two sides come out the same."""
    preferred, other = _openai(line["chosen"][0]), _openai(line["rejected"][0])
    given = {"messages": list(map(_openai, line["prompt"])), **_openai_tools(line)}
    pair = {"input": given, "preferred_output": [preferred], "non_preferred_output": [other]}
    return None if preferred == other else pair


def _openai(message: Row) -> Row:
    line = {key: value for key, value in message.items() if key != "name"}
    if calls := message.get("tool_calls"):
        line["content"] = message["content"] or None
        line["tool_calls"] = [
            call | {"function": _renamed(call["function"]) | {"arguments": as_text(call["function"]["arguments"])}}
            for call in calls
        ]
    return line


def _openai_tools(line: Row) -> Row:
    functions = {function["name"]: function for function in (_renamed(tool["function"]) for tool in line["tools"])}
    return (
        {"tools": [{"type": "function", "function": function} for function in functions.values()]} if functions else {}
    )


def _renamed(function: Row) -> Row:
    """OpenAI allows a function's name 64 ASCII letters, digits, underscores and dashes."""
    name = re.sub(r"[^\w-]", "_", function["name"]).encode("ascii", "backslashreplace").decode().replace("\\", "_")
    return function | {"name": name[:64]}


FORMATS = {"sft": _sft, "dpo": _dpo}
