"""Judges a tool call that an annotator typed: whether it parses, and whether it fits the tool's definition."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from loop_pipeline.runs.call_text import Call, parse_call, read_call, tool_definitions
from loop_pipeline.runs.corrections import Edit
from loop_pipeline.runs.trajectory import FINAL_ANSWER, Trajectory

_FORM = 'write it as name({"argument": "value"})'
_NAME = r"[\w.:/-]+"
_WIDE_MARKS = re.compile(r"[（）｛｝［］：，＝＂＇＿“”‘’]")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'")
_OPENS_OBJECT = re.compile(rf'\s*{_NAME}(?:\s*\(\s*\{{|\{{\s*")', re.ASCII)
_OPENS_ARGUMENTS = re.compile(rf"\s*(?:{_NAME})?\s*\(?\s*\{{|\s*{_NAME}\s*\(\s*\w+\s*=")


def syntax_fault(trajectory: Trajectory, step_index: int | None, edited: str) -> str | None:
    """Why an edited action that is meant as a call does not parse. Words in the place of a call are no fault."""
    original = trajectory.action(step_index)
    if trajectory.is_text_call(step_index):
        return "its code fence is not closed" if edited.count("```") % 2 and edited != original else None
    if edited == original or parse_call(edited):
        return None
    if trajectory.is_reply(step_index) or not parse_call(original):
        # Where the original has a syntax of its own, such as click('Save'), the edit may keep to it.
        is_meant = _starts_as_call(trajectory, edited) and not _starts_as_call(trajectory, original)
    else:
        is_meant = _starts_as_call(trajectory, edited) or _holds_call(trajectory, edited)
    if not is_meant:
        return None
    if wide := dict.fromkeys(_WIDE_MARKS.findall(_QUOTED.sub("", edited))):
        return f"replace {' '.join(wide)} with plain ASCII"
    try:
        read_call(edited)
    except ValueError as error:
        return str(error)
    return _FORM


def new_step_faults(trajectory: Trajectory, action: str, in_use: Sequence[dict[str, Any]] = ()) -> list[str]:
    """An inserted step is checked like a call that is typed over a reply."""
    edit = Edit(step_index=None, field=FINAL_ANSWER, original_text="", edited_text=action)
    return call_faults(trajectory.model_copy(update={"final_answer": ""}), edit, in_use)


def call_faults(trajectory: Trajectory, edit: Edit, in_use: Sequence[dict[str, Any]] = ()) -> list[str]:
    """Sentences for the annotator, of an edit of the action. The tools `in_use` serve where none were logged."""
    if edit.field != (FINAL_ANSWER if edit.step_index is None else trajectory.action_key(edit.step_index)):
        return []
    if fault := syntax_fault(trajectory, edit.step_index, edit.edited_text):
        return [f"This call does not parse: {fault}."]
    call = trajectory.typed_call(edit.step_index, edit.edited_text)
    tools = {
        tool["function"]["name"]: tool["function"] for tool in tool_definitions(trajectory.tools or list(in_use), [])
    }
    if not call or not tools:
        return []
    if call.name not in tools:
        unknown = "The agent has no tool" if trajectory.tools else "No recent run has called"
        return [f"{unknown} {call.name!r}.{_suggestion(call.name, list(tools))}"]
    return list(_schema_faults(call, tools[call.name].get("parameters", {})))


def _starts_as_call(trajectory: Trajectory, text: str) -> bool:
    text = unicodedata.normalize("NFKC", text)
    tool = rf"\s*(?:{_any_tool(trajectory)})(?:\(|\s*\(?\s*(?:\{{|\w+\s*=|\"\w+\"\s*:))"
    return bool(_OPENS_OBJECT.match(text) or re.match(tool, text))


def _holds_call(trajectory: Trajectory, text: str) -> bool:
    """For what was a call: any name before a bracket, bare arguments, or a call among words or in a code fence."""
    text = unicodedata.normalize("NFKC", text)
    among_words = re.search(rf"\b(?:{_any_tool(trajectory)})\s*\(\s*(?:\{{|\w+\s*=|\))", text)
    return bool(among_words or _OPENS_ARGUMENTS.match(text) or re.match(rf"(?a)\s*{_NAME}\(", text))


def _any_tool(trajectory: Trajectory) -> str:
    return "|".join(map(re.escape, trajectory.tool_names)) or "(?!)"


def _schema_faults(call: Call, schema: Any) -> Iterator[str]:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    validator = validators.validator_for(schema if isinstance(schema, dict) else {}, Draft202012Validator)
    try:
        validator.check_schema(schema)
        errors = list(validator(schema, registry=Registry()).iter_errors(call.arguments))  # so it fetches no $ref
    except (SchemaError, Unresolvable, RecursionError):
        yield f"The logged definition of {call.name} is not a whole JSON Schema, so the arguments are not checked."
        return
    for error in errors:
        yield f"{error.json_path[2:] or call.name}: {error.message}."
    # JSON Schema allows any further argument, where a tool seldom does.
    if isinstance(schema, dict) and "properties" in schema and "additionalProperties" not in schema:
        for name in sorted(call.arguments.keys() - schema["properties"]):
            yield f"{call.name} has no argument {name!r}.{_suggestion(name, list(schema['properties']))}"


def _suggestion(name: str, known: list[str]) -> str:
    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, n=1))
