"""Follows each argument of a call back to the request or to an earlier result."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from loop_pipeline.outcomes.kinds.model import Origin
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.values import fields, is_code, parse

_LONGEST_RESULT = 50_000  # characters in which a value is looked for
_LONGEST_FIELD, _MOST_FIELDS, _MOST_RECORDS = 60, 4, 2
_LISTED_FIELD = re.compile(r"(?m)^[ -]*([\w.]{1,40}): +['\"]?(.{1,200}?)['\"]?$")  # as in YAML
_HEADER = re.compile(r"\w+ ?([,\t|])(?: ?\w+ ?\1)* ?\w+")
_PROSE = re.compile(r"(?:\S+ ){5}|[。，、]")


def fold(value: Any) -> str:
    return " ".join(str(value).casefold().split()).lstrip("#")


def mentions(text: str, value: str) -> bool:
    """Whether a folded text holds a folded value, and not as part of a longer word or number."""
    if not value or value not in text:
        return False
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])", text))


class ResultValues:
    """What one call's result holds."""

    def __init__(self, call: ToolCall) -> None:
        content = "" if call.failed or call.command else call.result.content
        self._result = _table_in(content) or parse(content)
        pairs = list(fields(self._result))
        if isinstance(self._result, str) and len(listed := _LISTED_FIELD.findall(content[:_LONGEST_RESULT])) > 1:
            pairs += listed
        given = {fold(value) for _, value in fields(call.arguments)}
        texts = [(key, fold(str(value)[:_LONGEST_RESULT])) for key, value in [*pairs, *_id_keys(self._result)]]
        self.fields = {text: key for key, text in reversed(texts) if text not in given}
        self.prose = "\n".join(text for _, text in texts if _PROSE.search(text))
        self.used: dict[str, Any] = {}

    def place_of(self, text: str) -> dict[str, int]:
        records = self._result if isinstance(self._result, list) else []
        holding = [n for n, each in enumerate(records, 1) if any(fold(value) == text for _, value in fields(each))]
        return {"record": holding[0], "records": len(records)} if len(holding) == 1 else {}

    def excerpt(self, named: set[str]) -> Any:
        """The records that hold a used value, with that value and the fields whose folded names are given."""
        if isinstance(self._result, str) and self.used:
            found = {self.fields.get(text, ""): value for text, value in self.used.items()}
            return found.get("") if "" in found else found
        return self._pruned(self._result, named) if self.used else None

    def _pruned(self, value: Any, named: set[str]) -> Any:
        if isinstance(value, list):
            return [kept for each in value if (kept := self._pruned(each, named)) is not None][:_MOST_RECORDS] or None
        if not isinstance(value, dict):
            return value if fold(value) in self.used else None
        kept = {key: found for key, each in value.items() if (found := self._pruned(each, named)) is not None}
        if kept:
            kept |= {key: each for key, each in value.items() if fold(key) in named and _is_short(each)}
        return dict(list(kept.items())[:_MOST_FIELDS]) or None


def origin_of(name: str, value: Any, request: str, results: list[ResultValues]) -> Origin:
    """`request` is folded. A list or an object counts by its codes, if it has any. Notes which results were used."""
    scalars = [(key, each) for key, each in fields(value, name) if not isinstance(each, bool)]
    values = {fold(each): each for key, each in scalars if is_code(each, key)} or {fold(e): e for _, e in scalars}
    if unsaid := [text for text in values if not mentions(request, text)]:
        for kind in ("result", "prose"):
            for index, result in reversed(list(enumerate(results))):
                found = [text for text in unsaid if _holds(result, kind, name, text)]
                if found:
                    result.used |= {text: values[text] for text in found}
                    return Origin(
                        kind=kind, call=index, field=result.fields.get(found[0], ""), **result.place_of(found[0])
                    )
    return Origin(kind="request" if len(unsaid) < len(values) else "agent")


def _holds(result: ResultValues, kind: str, name: str, text: str) -> bool:
    """A short value or a plain word may be in a result by chance."""
    if kind == "result":
        return text in result.fields and (len(text) > 2 or is_code(text, name))
    return len(text) > 4 and not (text.isascii() and text.isalpha()) and mentions(result.prose, text)


def _table_in(text: str) -> list[dict[str, str]]:
    """The rows of a result in CSV, TSV or Markdown, whose first line names the columns."""
    lines = [line.strip("| ") for line in text[:_LONGEST_RESULT].splitlines() if line.strip("|-: ")]
    if not lines or not (header := _HEADER.fullmatch(lines[0])):
        return []
    names, *rows = ([cell.strip() for cell in next(csv.reader([line], delimiter=header[1]))] for line in lines)
    return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]


def _id_keys(result: Any) -> Iterator[tuple[str, str]]:
    """Records are often listed under their ids."""
    if isinstance(result, dict):
        for key, member in result.items():
            yield from [("", key)] if is_code(key) else []
            yield from _id_keys(member)


def _is_short(value: Any) -> bool:
    return not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_FIELD
