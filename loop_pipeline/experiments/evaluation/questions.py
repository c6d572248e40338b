"""Question sets, and their files: JSON Lines, a JSON array, or a table as a spreadsheet saves it."""

import ast
import csv
import io
import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from loop_pipeline.errors import InvalidInput, explain

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
MAX_BYTES = 50_000_000
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")  # how Excel writes a long number
_NEEDED = {"query", "relevant"}

Rows = Iterator[tuple[str, Any]]
"""Each with where it stands in its file."""


def _as_id(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not a string or a number")
    if _ROUNDED.fullmatch(text := str(value).strip()):
        raise ValueError(f"a spreadsheet rounded an id to {text}; format the column as text")
    return text


def _as_list(value: object) -> list[str]:
    """A list as JSON or Python prints it, or values apart by commas, semicolons, bars or lines."""
    if isinstance(value, str) and value.strip().startswith("["):
        try:
            value = json.loads(value) if '"' in value and "'" not in value else ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            value = str(value).strip("[] ")
    if isinstance(value, str):
        value = [part.strip("\"'“”‘’ ") for part in re.split(r"[,;|\n、，]", value)]
    return list(dict.fromkeys(filter(None, map(_as_id, value if isinstance(value, list) else [value]))))


Id = Annotated[str, BeforeValidator(lambda value: re.sub(r"^(\d+)\.0$", r"\1", _as_id(value)))]
Names = Annotated[list[str], BeforeValidator(_as_list)]


class Question(BaseModel, frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True):
    query: str = Field(min_length=1)
    relevant: Names
    """Knowledge ids, document keys or source event ids. None at all says that nothing should be returned."""
    user_id: Id = ""
    segment: Id = ""
    tags: Names = []
    trace_id: Id = ""
    """Of the logged search that it was made from, as is `asked_at`."""
    asked_at: Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))] | None = None


def read_questions(path: Path) -> list[Question]:
    """All of the file or, if a row is bad, an error that names it: a score on part of a set would mislead."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InvalidInput(f"{path} is not text. Save it as CSV (UTF-8) or JSON Lines.")
    if path.stat().st_size > MAX_BYTES:
        raise InvalidInput(f"{path} is larger than {MAX_BYTES // 10**6} MB. Split it.")
    try:
        text = path.read_text("utf-8-sig")
        is_json = text.lstrip().startswith(("{", "[")) and path.suffix.lower() not in (".csv", ".tsv")
        questions = [_question(where, row) for where, row in (_json_rows if is_json else _table_rows)(text)]
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8. Save it as UTF-8 text.") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}.") from None
    if not questions:
        raise InvalidInput(f"{path} holds no questions.")
    return questions


def write_questions(path: Path, questions: list[Question]) -> None:
    path.write_text("".join(each.model_dump_json(exclude_defaults=True) + "\n" for each in questions), "utf-8")


def _question(where: str, row: object) -> Question:
    if not isinstance(row, dict):
        raise InvalidInput(f"{where} is not an object with query and relevant")
    fields = {_field(name): value for name, value in row.items() if value is not None}
    if "relevant" not in fields:
        raise InvalidInput(f"{where} has no relevant. Where nothing should be returned, give []")
    try:
        return Question(**{name: value for name, value in fields.items() if value != "" or name in _NEEDED})
    except ValidationError as error:
        raise InvalidInput(f"{where}: {explain(error)}") from None


def _field(title: str) -> str:
    letters = re.sub(r"[\W_]", "", title.lower())
    return next((name for name in Question.model_fields if name.replace("_", "") == letters), title.strip())


def _json_rows(text: str) -> Rows:
    decoder, between, line, start, end = json.JSONDecoder(), re.compile(r"[^\s,\ufeff]"), 1, 0, 0
    while found := between.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InvalidInput(f"line {error.lineno} is not valid JSON ({error.msg})") from None
        except RecursionError:
            raise InvalidInput(f"line {line} is nested too deeply") from None
        if isinstance(value, list):
            yield from ((f"question {number}", row) for number, row in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _table_rows(text: str) -> Rows:
    lines = io.StringIO(text)
    above, names, delimiter = _header(lines)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in rows:
            where = f"line {above + rows.line_num}"
            if "".join(cells[len(names) :]).strip():
                raise InvalidInput(f"{where} has more cells than the header. Quote a cell that holds {delimiter!r}")
            if "".join(cells).strip() not in ("", "```") and list(map(_field, cells)) != names:
                yield where, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
    except csv.Error as error:
        raise InvalidInput(f"line {above + rows.line_num} cannot be read ({error}). Check its quotes") from None


def _header(lines: Iterator[str]) -> tuple[int, list[str], str]:
    """Its line number, fields and delimiter. A title may stand above it."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            names = [_field(title) for title in line[:10_000].split(delimiter)]
            if set(names) >= _NEEDED:
                if repeated := [name for name in Question.model_fields if names.count(name) > 1]:
                    raise InvalidInput(f"the header has two columns called {repeated[0]}")
                return number, names, delimiter
    raise InvalidInput("no row names the columns query and relevant")
