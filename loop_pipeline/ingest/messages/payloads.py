"""Finds the conversation in whatever a framework recorded as the input or output of a call."""

import json
import re
from ast import literal_eval
from collections.abc import Iterable
from itertools import chain
from typing import Any, Literal

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.dialects import is_message, read_message, spelled_parts
from loop_pipeline.ingest.messages.steps import LoggedStep, first_choice, flattened, linked
from loop_pipeline.ingest.messages.tools import tool_definitions
from loop_pipeline.ingest.values import JSON, as_text, decoded, first

Role = Literal["user", "assistant"]

_SYSTEM = ("system", "system_instruction", "systemInstruction", "instructions", "system_prompt")
_PART_KEYS = ("toolCallId", "toolUse", "toolResult", "function", "text")
_PAIR_ROLES = ("user", "human", "system", "assistant", "ai")  # LangChain takes (role, text) for a message
_SPEAKER = re.compile(r"^(system|user|assistant|tool): ", re.MULTILINE)
_KEYS = {
    "user": "messages contents new_message input prompt question query user_input user_message user_prompt message "
    "task text content inputs input_str args kwargs",
    "assistant": "choices candidates generations messages output answer response result final_output final_answer "
    "message completion content text raw outputs",
}
_CHOICES = ("choices", "candidates")
_API_BODY = {*_CHOICES, "generations", "messages", "contents", "usage", "object"}
_OPENS_DATA = re.compile(r"""\s*"?(\[\s*)*\{\s*(\\?"|')""")


def unpacked(value: Any) -> Any:
    """Exporters encode JSON once or twice, and some write a Python dict instead."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"') and isinstance(inner := decoded(f"[{value}]"), list):
            value = inner[0] if len(inner) == 1 else value
    if isinstance(value, str) and value.startswith("{'") and len(value) < 100_000:
        try:
            return literal_eval(value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return value
    return decoded(value)


def is_cut_off(value: object) -> bool:
    """Whether this is data in a string whose end is missing, as an exporter's limit on length leaves it."""
    if not isinstance(value, str) or not (opening := _OPENS_DATA.match(value)) or not isinstance(unpacked(value), str):
        return False
    if opening[2] == "'":
        return value.count("{") + value.count("[") > value.count("}") + value.count("]")
    try:
        JSON.raw_decode(value.strip())
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or len(value) - error.pos < 40  # a mark may follow the cut
    return False


def read_payload(value: Any, role: Role, *, of_model: bool = False) -> list[LoggedStep]:
    return [LoggedStep(**vars(step)) for step in linked(logged_steps(value, role, of_model=of_model))]


def logged_steps(value: Any, role: Role, *, of_model: bool = False) -> list[LoggedStep]:
    """The messages in `value`. A model's own data that holds none is itself the message, as an answer in JSON is."""
    data = unpacked(value)
    choices = first(data, *_CHOICES) if isinstance(data, dict) and role == "assistant" else None
    if isinstance(choices, list) and all(isinstance(choice, dict) for choice in choices):
        return first_choice([logged_steps(choice, role) for choice in choices])
    messages = _messages(data, role)
    is_body = isinstance(data, dict) and not _API_BODY.isdisjoint(data)
    if of_model and not (messages or is_body or is_cut_off(value)) and data not in (None, "", {}, []):
        messages = [{"role": role, "content": as_text(value)}]
    said: list[list[LoggedStep]] = []
    for message in messages:
        said.append(_read(message, role, chain.from_iterable(said)))
    if of_model and role == "assistant" and all(map(_is_whole_reply, messages, said)):
        return first_choice(said)
    return [step for steps in said for step in steps]


def _is_whole_reply(message: dict[str, Any], steps: list[LoggedStep]) -> bool:
    """Several of these from one call are choices. The items of the Responses API, however, follow each other."""
    kinds = {step.event_type for step in flattened(steps) if step.content}
    return "llm_response" in kinds and kinds <= {"llm_response", "tool_call"} and message.get("type") != "message"


def tools_in(value: Any) -> list[dict[str, Any]]:
    request = unpacked(value)
    if isinstance(request, list):  # Langfuse's LangChain handler lists them among the messages
        return tool_definitions([message["content"] for message in request if _is_definition(message)])
    if not isinstance(request, dict):
        return []
    return tool_definitions(request.get("tools")) or tools_in(request.get("config"))


def system_in(value: Any) -> list[LoggedStep]:
    request = unpacked(value)
    if not isinstance(request, dict):
        return []
    system = first(request, *_SYSTEM)
    content = system.get("parts", system) if isinstance(system, dict) else system
    return linked(read_message({"role": "system", "content": content})) or system_in(request.get("config"))


def _messages(value: Any, role: Role) -> list[Any]:
    if is_cut_off(value):
        return []
    if isinstance(value, str) and _SPEAKER.match(value):  # a history written out as a script
        pieces = _SPEAKER.split(value)
        return [{"role": name, "content": text.strip()} for name, text in zip(pieces[1::2], pieces[2::2], strict=True)]
    if isinstance(value, str):
        return [{"role": role, "content": value}] if value.strip() else []
    if isinstance(value, list):
        if value and all(isinstance(pair, list) and len(pair) == 2 and pair[0] in _PAIR_ROLES for pair in value):
            return [{"role": name, "content": text} for name, text in value]
        if any(map(is_message, value)):
            return [message for message in value if isinstance(message, dict) and not _is_definition(message)]
        if value and all(isinstance(part, dict) and not part.keys().isdisjoint(_PART_KEYS) for part in value):
            return [{"role": role, "content": value}]
        return _messages(value[0], role) if len(value) == 1 or (value and isinstance(value[0], dict | list)) else []
    if not isinstance(value, dict):
        return []
    if is_message(value):
        return [value]
    if calls := first(value, "tool_calls", "toolCalls"):
        return [{"role": "assistant", "content": first(value, "content", "text"), "tool_calls": calls}]
    return next(filter(None, (_messages(unpacked(value.get(key)), role) for key in _KEYS[role].split())), [])


def _is_definition(message: Any) -> bool:
    content = message.get("content") if isinstance(message, dict) and message.get("role") == "tool" else None
    if not isinstance(content, dict) or message.get("tool_call_id"):
        return False
    function = content.get("function", content)
    return isinstance(function, dict) and "name" in function and bool({"parameters", "input_schema"} & function.keys())


def _read(message: dict[str, Any], role: Role, earlier: Iterable[LoggedStep]) -> list[LoggedStep]:
    if parts := spelled_parts(message.get("content")):
        message = {**message, "content": parts}
    try:
        return read_message(message)
    except InvalidInput:  # some frameworks give a tool's or an agent's name as the role
        name = message.get("role")
        if message.get("tool_call_id") or any(step.tool_name and step.tool_name == name for step in earlier):
            return read_message({"name": name, **message, "role": "tool"})
        return read_message({**message, "role": "assistant" if name else role})
