"""WorkBench's tasks, recorded runs and tool definitions. Tools lose their `domain.` prefix, which OpenAI refuses."""

import json
import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from benchmarks.corpora import DATA

FOLDER = DATA / "workbench"
LEARN, CHOOSE, REPORT = range(5), range(5, 6), range(6, 10)
"""The splits, by `nth`."""
_DIRECTORY = "company_directory"

Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Task:
    task_id: str
    kind: str
    nth: int
    domain: str
    query: str
    expected: list[Call]


def tasks(nths: Container[int] = range(10)) -> list[Task]:
    found = []
    for row in _lines("tasks.jsonl"):
        expected = [(_short(call["name"]), call["arguments"]) for call in row.pop("expected_calls")]
        found.append(Task(**row, expected=expected))
    return [task for task in found if task.nth in nths]


def runs_of(nths: Container[int]) -> list[dict[str, Any]]:
    """The recorded runs, as `Loop.log` takes them. Tools that do not exist keep a prefix."""
    wanted, known = {task.task_id for task in tasks(nths)}, {tool["name"] for tool in _tools()}
    runs = [run for run in _lines("runs.jsonl") if run["task_id"] in wanted]
    for message in (message for run in runs for message in run["messages"]):
        for named in [message, *(call["function"] for call in message.get("tool_calls") or [])]:
            if name := named.get("name"):
                named["name"] = _short(name) if name in known else name if "." in name else f"unknown.{name}"
    return runs


def calls_in(messages: list[dict[str, Any]]) -> list[tuple[Call, str]]:
    """Each call with its result."""
    results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
    return [
        ((call["function"]["name"], json.loads(call["function"]["arguments"])), results.get(call["id"], ""))
        for message in messages
        for call in message.get("tool_calls") or []
    ]


def changing_tools() -> set[str]:
    return {_short(tool["name"]) for tool in _tools() if tool["changes_state"]}


def definitions(domain: str) -> list[dict[str, Any]]:
    """The domain's tools and the directory, in OpenAI's form, without the examples of their descriptions."""
    return [_definition(tool) for tool in _tools() if tool["name"].partition(".")[0] in (domain, _DIRECTORY)]


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    text = tool["description"]
    described = dict(re.findall(r"(?m)^(\w+) ?: .*\n {4}(.*)", text.partition("\nReturns\n")[0]))
    properties = {name: {"type": "string", "description": described[name]} for name in tool["parameters"]}
    parameters = {"type": "object", "properties": properties}
    function = {"name": _short(tool["name"]), "description": text.partition("\n")[0], "parameters": parameters}
    return {"type": "function", "function": function}


def _tools() -> list[dict[str, Any]]:
    return json.loads((FOLDER / "tools.json").read_bytes())


def _lines(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (FOLDER / name).read_bytes().splitlines()]


def _short(name: str) -> str:
    return name.rpartition(".")[2]
