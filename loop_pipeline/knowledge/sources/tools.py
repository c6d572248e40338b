"""Knowledge in what tools returned: facts, and errors with what fixed them."""

import re
from collections.abc import Iterator
from typing import Any

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.sources.fixes import errors_and_fixes
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.effects import name_words
from loop_pipeline.runs.values import fields, is_code, parse, show
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import sentences
from loop_pipeline.text.overlap import terms_of

LONGEST_RESULT = 200_000
"""In characters. More is an export, which the tool can fetch again."""
_LONGEST_FACT = 1_000

_SOURCE_FILE = re.compile(r"(?i)(?:^|_)(?:file|path|filename|filepath|pattern|glob)$")
_OF_THE_CALL = ("", "ok", "status", "success", "result", "message", "code", "exit_code", "count", "done")


def statements(conversation: Conversation) -> Iterator[Statement]:
    for call in filter(_is_lookup, conversation.run.calls):
        tags = ["fact", *filter(None, [call.tool])]
        key = content_id("call", call.tool, call.arguments if call.call else call.result.content)
        for text in _facts(call):
            yield Statement(text, "tool_output", call.result.turn_id, call.events, tags, about=key)
    yield from errors_and_fixes(conversation.run)


def _is_lookup(call: ToolCall) -> bool:
    """Not a shell's output or a file in the working tree, which hold for a moment, and not the agent's own sums."""
    arguments = call.arguments
    return not (
        len(call.result.content) > LONGEST_RESULT
        or call.command
        or any(map(_SOURCE_FILE.search, arguments))
        or any(map(wording.REASONING_VERB.fullmatch, name_words(call.tool)))
        or any(map(_is_passing, (call.tool, *arguments)))
        or call.changes
        or call.failed
    )


def _facts(call: ToolCall) -> Iterator[str]:
    arguments, result = call.arguments, _lasting(parse(call.result.content))
    # A bare true or 0 says something of the world only under a key of its own.
    if all(_is_bare(value) and key.lower() in _OF_THE_CALL for key, value in fields(result)):
        return
    name = f"{call.tool}({show(arguments)})" if arguments else call.tool
    for piece in _pieces(result):
        if len(terms_of(piece).content) >= (1 if arguments else 2):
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
