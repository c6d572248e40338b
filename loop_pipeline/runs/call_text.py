"""Tool calls written as text: `find({"city": "Oslo"})`, `find(city='Oslo')` or `{"name": ..., "arguments": ...}`."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson

_START = re.compile(r"\s*(\w[\w.:/-]*)\(")
_JSON_WORDS = {"true": True, "false": False, "null": None}
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]


def as_text(value: object) -> str:
    """A step's field as it is shown and edited. One that is not a string is its JSON."""
    return value if isinstance(value, str) else "" if value is None else orjson.dumps(value).decode()


def write_call(tool_name: str, arguments: str) -> str:
    """A logged call as text that `parse_call` reads. Some agents log the whole call in place of its arguments."""
    whole = parse_call(arguments)
    if whole and tool_name in ("", whole.name):
        return arguments
    return f"{_callable(tool_name)}({arguments})"


def _callable(name: str) -> str:
    return re.sub(r"^\W|[^\w.:/-]", "_", name) or "tool"


@lru_cache(maxsize=256)
def parse_call(action: str) -> Call | None:
    """None for prose, and for a call whose arguments don't parse or have no names."""
    try:
        return read_call(action)
    except ValueError:
        return None


def read_call(action: str) -> Call | None:
    """Like `parse_call`, but a call that does not parse raises ValueError with the reason."""
    start = _START.match(action)
    if not start:
        return _from_object(action)
    inside = action[start.end() :].rstrip()
    if not inside.endswith(")"):
        raise ValueError("it must end with a closing parenthesis")
    return Call(start[1], _arguments(inside[:-1].strip()))


def _from_object(action: str) -> Call | None:
    if not action.lstrip().startswith("{"):
        return None
    found = _json(action)
    name = next((found[key] for key in ("name", "tool", "tool_name") if key in found), None)
    given = next((found[key] for key in ("arguments", "args", "input", "parameters") if key in found), None)
    if isinstance(name, str) and isinstance(given, dict | str):
        return Call(_callable(name), _arguments(given) if isinstance(given, str) else given)
    return None


def _json(text: str) -> dict[str, Any]:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"the arguments are not valid JSON ({error.msg}, near {text[error.pos :][:20]!r})") from None


def _arguments(text: str) -> dict[str, Any]:
    if text.startswith("{") and not re.match(r"\{\s*'", text):
        return _json(text)
    try:
        if text.startswith("{"):
            return _as_json(dict(ast.literal_eval(text)))
        call = ast.parse(f"f({text}\n)", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise ValueError
        arguments = {keyword.arg: ast.literal_eval(_JsonWords().visit(keyword.value)) for keyword in call.keywords}
        if None in arguments or len(arguments) < len(call.keywords):
            raise ValueError
        return _as_json(arguments)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError("the arguments are neither a JSON object nor name=value pairs with quoted text") from None


def _as_json(arguments: object) -> dict[str, Any]:
    """Raises for what Python can write and JSON cannot hold."""
    return orjson.loads(json.dumps(arguments, allow_nan=False))


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def tool_definitions(logged: list[dict[str, Any]], calls: Iterable[Call]) -> list[dict[str, Any]]:
    """The logged definitions in OpenAI's chat shape, and for any other tool, one inferred from how it was called."""
    functions = {}
    for tool in logged:
        function = tool.get("function", tool)
        if isinstance(function, dict) and isinstance(function.get("name"), str):
            function = {"parameters" if key == "input_schema" else key: value for key, value in function.items()}
            kept = ("name", "description", "parameters", "strict")
            function["name"] = _callable(function["name"])
            functions[function["name"]] = {key: function[key] for key in kept if function.get(key) is not None}
    inferred: dict[str, dict[str, Any]] = {}
    for call in calls:
        if call.name not in functions:
            properties = inferred.setdefault(call.name, {})
            properties |= {name: _schema(value) for name, value in call.arguments.items() if name not in properties}
    for name, properties in sorted(inferred.items()):
        parameters = {"type": "object", "properties": dict(sorted(properties.items()))}
        functions[name] = {"name": name, "description": "", "parameters": parameters}
    return [{"type": "function", "function": function} for function in functions.values()]


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0]) if value else {}}
    return {} if value is None else {"type": _JSON_TYPES[type(value)]}
