"""Knowledge as a CSV or JSON Lines file that a person can edit and load again."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Annotated, Literal

import orjson
from pydantic import BaseModel, BeforeValidator, ValidationError

from loop_client.curation import Change, Curation
from loop_client.results.curation import Entry
from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.files.json_files import read_documents
from loop_pipeline.ingest.files.records import Records, Unreadable
from loop_pipeline.ingest.files.tables import HEADER_WITHIN, Header, read_csv
from loop_pipeline.ingest.values import snake_case
from loop_pipeline.knowledge.curation.entries import entries_to_export, read_entries
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

MAX_BYTES = 200_000_000
_JSON, _TABLES = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_BETWEEN_TAGS = re.compile(r"[,;|\n、，]")
_FORMULA = re.compile(r"'*[=+\-@]")  # a spreadsheet would run it, unless an apostrophe comes first


def _tags(value: object) -> object:
    if not isinstance(value, str):
        return value
    return orjson.loads(value) if value.lstrip().startswith('["') else _BETWEEN_TAGS.split(value)


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class Row(BaseModel, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True):
    """A field that is left out leaves the entry as it is."""

    knowledge_id: str = ""
    text: str
    tags: Annotated[list[str] | None, BeforeValidator(_tags)] = None
    user_id: str | None = None
    status: Annotated[Literal["current", "retired"] | None, BeforeValidator(_word)] = None
    pinned: Annotated[bool | None, BeforeValidator(_word)] = None
    exported_as: str = ""
    """Tells a row that was edited from one whose entry has changed in the store since."""

    @classmethod
    def of(cls, entry: Entry) -> "Row":
        row = cls.model_construct(**entry.model_dump(include=set(cls.model_fields)))
        return row.model_copy(update={"exported_as": row.digest})

    @property
    def digest(self) -> str:
        return "v" + content_id(self.text.split(), sorted(self.tags or ()), self.status, self.pinned)[:12]


def export_knowledge(store: Store, path: Path) -> int:
    """All current and retired entries, users' own too. Gives their number."""
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InvalidInput(f"Name the file {path.stem}.csv or {path.stem}.jsonl.")
    rows = [Row.of(entry).model_dump() for entry in entries_to_export(store)]
    try:
        if path.suffix.lower() == ".jsonl":
            path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
            return len(rows)
        with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8
            writer = csv.writer(file)
            writer.writerows([list(Row.model_fields), *(map(_cell, row.values()) for row in rows)])
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror}.") from None
    return len(rows)


def _cell(value: object) -> str:
    if isinstance(value, list):
        value = orjson.dumps(value).decode() if any(map(_BETWEEN_TAGS.search, value)) else ", ".join(value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return "'" + text if _FORMULA.match(text) else text


def import_knowledge(store: Store, curation: Curation, path: Path, by: str = "", reason: str = "") -> Counter[str]:
    """Make each row's entry as the row has it or, if a row is bad, change nothing. Counts the decisions."""
    try:
        rows = _read(path, store.settings)
        ids = Counter(row.knowledge_id for row in rows.values() if row.knowledge_id)
        entries, erased = read_entries(store, set(ids)), forgotten_among(store, set(ids), "knowledge", "orphan")
        changes: list[Change] = []
        counts = Counter(rows=len(rows))
        for where, row in rows.items():
            try:
                if ids[row.knowledge_id] > 1:
                    raise InvalidInput("another row has the same knowledge_id: leave it empty for a new entry")
                if row.knowledge_id in erased - entries.keys():
                    counts["forgotten"] += 1
                else:
                    changes += _changes(row, entries.get(row.knowledge_id))
            except InvalidInput as error:
                raise InvalidInput(f"{where}: {error}") from None
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {str(error).rstrip('.')}. Nothing was imported.") from None
    if changes:
        curation.decide(changes, by, reason or f"Imported from {path.name}")
    return counts + Counter(change.action for change in changes)


def _changes(row: Row, entry: Entry | None) -> list[Change]:
    given = Change("add", "", row.text, row.tags, row.user_id or "").checked()
    if not entry:
        after = [Change("retire")] if row.status == "retired" else [Change("pin")] if row.pinned else []
        return [given, *after]
    stored, known = Row.of(entry), entry.knowledge_id
    wanted = stored.model_copy(update=row.model_dump(exclude_none=True) | {"tags": given.tags})
    wanted.tags = entry.tags if given.tags is None else wanted.tags
    if wanted.user_id != entry.user_id:
        raise InvalidInput("an entry cannot pass to another user: retire it, and add a row with no knowledge_id")
    if wanted.digest in (stored.digest, row.exported_as):
        return []
    if row.exported_as not in ("", stored.digest):
        raise InvalidInput("the entry has changed since the export: export again, or empty exported_as to overwrite it")
    is_reworded = (given.text.split(), wanted.tags) != (entry.text.split(), entry.tags)
    changes = [Change("restore", known)] if wanted.status == "current" != entry.status else []
    changes += [Change("edit", known, given.text, given.tags)] if is_reworded else []
    if wanted.status == "retired":
        return changes + [Change("retire", known)] * (entry.status != "retired")
    return changes + [Change("pin" if wanted.pinned else "unpin", known)] * (wanted.pinned != entry.pinned)


def _read(path: Path, settings: Settings) -> dict[str, Row]:
    """By where each stands."""
    if path.suffix.lower() not in _JSON + _TABLES:
        raise InvalidInput("save it as CSV (UTF-8) or JSON Lines, and name it .csv or .jsonl")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InvalidInput(f"it is larger than {MAX_BYTES // 10**6} MB: split it")
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise InvalidInput("it is not UTF-8: save it as UTF-8 text") from None
    except OSError as error:
        raise InvalidInput(f"it cannot be read ({error.strerror})") from None
    if path.suffix.lower() in _TABLES:
        return _rows(_table(text, settings), "line")
    return _rows(enumerate((record for _, record in read_documents(BytesIO(text.encode()), settings)), 1), "record")


def _table(text: str, settings: Settings) -> Records:
    for line in [line for line in text.split("\n", 200)[:200] if line.strip()][:HEADER_WITHIN]:
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            if "text" in (names := [snake_case(title.strip(' "')) for title in line.split(delimiter)]):
                header, blank = Header(line, delimiter), {"text": ""} | ({"tags": ""} if "tags" in names else {})
                for number, record in read_csv(BytesIO(text.encode()), settings, 0, header=header, growing=False):
                    if isinstance(record, dict):
                        record = blank | {name: _unescaped(cell) for name, cell in record.items() if cell.strip()}
                    yield number, record
                return
    raise InvalidInput("no row names the column text: add a header")


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _rows(records: Iterable[tuple[int, object]], unit: str) -> dict[str, Row]:
    rows = {}
    for number, record in records:
        where = f"{unit} {number}"
        if not isinstance(record, dict):
            raise InvalidInput(f"{where}: {record.reason if isinstance(record, Unreadable) else 'it is no object'}")
        fields = {snake_case(name): value for name, value in record.items() if value is not None}
        if unknown := sorted(fields.keys() - Row.model_fields.keys()):  # a misspelt user_id would share the entry
            raise InvalidInput(f"{where}: there is no field {unknown[0]}. Use {', '.join(Row.model_fields)}")
        try:
            rows[where] = Row(**fields)
        except ValidationError as error:
            raise InvalidInput(f"{where}: {explain(error)}") from None
    return rows
