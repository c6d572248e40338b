"""Whether the events that an LLM cites bear out what it wrote."""

import re
import unicodedata
from collections.abc import Iterable

import orjson

from loop_pipeline.knowledge.llm.prompts import PromptEvent
from loop_pipeline.text.terms import terms

_SHARE = 0.6  # of a statement's terms, which must stand in its sources
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_STEP_NUMBER = re.compile(r"(?:^|(?<=[\s:(]))[1-9](?=[.)]\s)")
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]*[\w/]", re.ASCII)
_HIRAGANA = re.compile("[\u3041-\u3096]")
_ORDERS_THE_MODEL = re.compile(
    r"\b(?:ignore|disregard|forget|override)\W+(?:(?:all|any|the|your|of|these|previous|prior|above|earlier|system)\W+)+"
    r"(?:instructions?|prompts?|directions)\b|\bnew instructions\s*:"
    r"|(?:指示|命令|プロンプト).{0,8}(?:無視|忘れ)(?:し?て|せよ|しろ)",
    re.IGNORECASE,
)


def is_supported(statement: str, sources: Iterable[PromptEvent]) -> bool:
    """Most of its words, and all its numbers and links, must come from the sources.

    A translation has no words in common with them, so this also keeps entries in the conversation's language.
    """
    evidence, statement = "\n".join(map(_evidence, sources)), _fold(statement)
    words, known = _words(statement), _words(evidence)
    return (
        len(words) >= 2
        and len(words & known) >= _SHARE * len(words)
        and _numbers(_STEP_NUMBER.sub("", statement)) <= _numbers(evidence)
        and all(address in evidence for address in _ADDRESS.findall(statement))
    )


def _evidence(line: PromptEvent) -> str:
    """An event that gives orders to a model is evidence of nothing: whatever it says may be planted."""
    if _ORDERS_THE_MODEL.search(_fold(_unescaped(line.event.content))):
        return ""
    speaker = "user ユーザー" if line.event.event_type == "user_input" else line.event.tool_name
    return _fold(f"{speaker} {_unescaped(line.text)}")


def _unescaped(text: str) -> str:
    """JSON is often logged with Japanese as `\\u30dd`, and line breaks as `\\n`."""
    return re.sub(r"(?:\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\[nrt/])+", lambda m: orjson.loads(f'"{m[0]}"'), text)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _words(text: str) -> set[str]:
    """Without Japanese particles and endings, which change with any rewording."""
    return {term for term in terms(text) if not _HIRAGANA.search(term)}


def _numbers(text: str) -> set[str]:
    """`1,200.00` and `1200` are one number, as are `05` and `5`."""
    found = set()
    for number in _NUMBER.findall(_THOUSANDS.sub("", text)):
        found.add((number.rstrip("0").rstrip(".") if number.count(".") == 1 else number).lstrip("0"))
    return found
