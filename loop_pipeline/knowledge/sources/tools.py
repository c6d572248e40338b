"""Knowledge in what tools returned: facts, and errors with what fixed them."""

import re
from collections.abc import Iterator
from typing import Any

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.sources.fixes import errors_and_fixes
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import command_line
from loop_pipeline.runs.effects import name_words
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import fields, is_code, is_id_key, parse, show
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import sentences, subjects

LONGEST_RESULT = 200_000
"""In characters. More is an export, which the tool can fetch again."""
_LONGEST_FACT = 1_000

_PERSONAL = re.compile(r"\[(?:NAME|ADDRESS|BIRTH_DATE|ID_NUMBER|CARD|SECRET)\]")
_CONTACT = re.compile(r"\[(?:EMAIL|PHONE)\]")
_TOKEN = re.compile(r"[A-Za-z0-9_-]+")
_SOURCE_FILE = re.compile(r"(?i)(?:^|_)(?:file|path|filename|filepath|pattern|glob)$")
_OF_THE_CALL = ("", "ok", "status", "success", "result", "message", "code", "exit_code", "count", "done")


def statements(trace: Run) -> list[Statement]:
    """Of a masked conversation. Who may see each is for the caller to decide."""
    calls = trace.calls
    said = {
        token for event in trace.events if event.event_type == "user_input" for token in _TOKEN.findall(event.content)
    }
    facts = [
        Statement(
            text, "tool_output", call.result.turn_id, call.events, ["fact", *filter(None, [call.tool])], about=key
        )
        for call in calls
        if _is_lookup(call) and not _is_someones_record(call, said)
        for key in [content_id(call.tool, call.arguments) if call.call else ""]
        for text in _facts(call)
    ]
    return facts + errors_and_fixes(trace, calls)


def _is_lookup(call: ToolCall) -> bool:
    """Not a shell's output or a file in the working tree, which hold for a moment, and not the agent's own sums."""
    arguments = call.arguments
    return not (
        len(call.result.content) > LONGEST_RESULT
        or command_line(call.tool, arguments)
        or any(map(_SOURCE_FILE.search, arguments))
        or any(map(wording.REASONING_VERB.fullmatch, name_words(call.tool)))
        or any(map(_is_passing, (call.tool, *arguments)))
        or call.changes
        or call.failed
    )


def _is_someones_record(call: ToolCall, said: set[str]) -> bool:
    """It holds personal data, names a person, tracks one record's state, or was found by the user's own number."""
    given, told = list(fields(call.arguments)), list(fields(parse(call.result.content)))
    keys = {key for key, _ in given + told}
    ids = set(filter(is_id_key, keys))
    return bool(
        any(_PERSONAL.search(event.content) for event in call.events)
        or (call.call and _CONTACT.search(call.call.content))
        or ("name" in keys and _CONTACT.search(call.result.content))
        or any(wording.PERSON_NOUN.fullmatch(word) for name in (call.tool, *ids) for word in name_words(name))
        or any(map(wording.PERSON_NOUN.fullmatch, keys))
        or (ids and any(wording.STATE_NOUN.fullmatch(key) and not _is_bare(value) for key, value in told))
        or any(is_id_key(key) and said.intersection(_TOKEN.findall(str(value))) for key, value in given)
    )


def _facts(call: ToolCall) -> Iterator[str]:
    arguments, result = call.arguments, _lasting(parse(call.result.content))
    # A bare true or 0 says something of the world only under a key of its own.
    if all(_is_bare(value) and key.lower() in _OF_THE_CALL for key, value in fields(result)):
        return
    name = f"{call.tool}({show(arguments)})" if arguments else call.tool
    for piece in _pieces(result):
        if len(subjects(piece)) >= (1 if arguments else 2):
            yield f"{name}: {piece}" if name else piece


def _pieces(value: Any, heading: str = "") -> list[str]:
    """A long result in parts that each stand alone: whole items, under the plain fields of what holds them."""
    if len(whole := show(value)) <= _LONGEST_FACT:
        return [heading + whole]
    if isinstance(value, str):
        return _packed([part for line in value.splitlines() for part in _passages(line)], heading, "\n")
    members = sorted(value.items()) if isinstance(value, dict) else [("", member) for member in value]
    plain = {key: member for key, member in members if key and len(show(member)) <= 80 and _is_scalar(member)}
    if plain and len(show(plain)) <= _LONGEST_FACT / 3:
        heading, members = f"{heading}{show(plain)}, ", [(key, member) for key, member in members if key not in plain]
    short, pieces = [], []
    for key, member in members:
        label, text = f"{key}: " if key and not (is_code(key) and key in show(member)) else "", show(member)
        if len(text) > _LONGEST_FACT:
            pieces += _pieces(member, heading + label)
        else:
            short.append(label + (text if _is_scalar(member) else f"({text})"))
    return _packed(short, heading, ", ") + pieces


def _passages(line: str) -> list[str]:
    return sentences(line) if len(line) > _LONGEST_FACT else [line] if line.strip() else []


def _packed(parts: list[str], heading: str, separator: str) -> list[str]:
    packs: list[str] = []
    for part in parts:
        if packs and len(packs[-1]) + len(part) <= _LONGEST_FACT:
            packs[-1] += separator + part
        else:
            packs.append(part)
    return [heading + pack for pack in packs]


def _lasting(value: Any) -> Any:
    """Without the fields that will be otherwise tomorrow."""
    if isinstance(value, dict):
        return {key: _lasting(member) for key, member in value.items() if not _is_passing(key)}
    return list(map(_lasting, value)) if isinstance(value, list) else value


def _is_passing(name: str) -> bool:
    return bool(wording.PASSING_NOUN.search(" ".join(name_words(name))))


def _is_bare(value: Any) -> bool:
    return len(text := str(value)) <= 60 and bool(wording.BARE_STATUS.fullmatch(text))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)
