"""CSV and Parquet."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import product
from typing import IO, Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files.records import Records, TooLarge, Unreadable
from loop_pipeline.ingest.formats.catalog import EVENT_COLUMNS, FORMATS
from loop_pipeline.ingest.values import snake_case
from loop_pipeline.settings import Settings

HEADER_WITHIN = 30
"""Rows that are not blank. A title may stand above the header."""
NO_HEADER = "the format is not known: a table of events needs a header with the columns event_type and content"

_DELIMITERS = ",;\t|"
_IDS = {"event_id", "trace_id", "turn_id", "user_id"}
_OF_A_LOG = {*_IDS, *EVENT_COLUMNS, "conversation_id", "session_id", "role", "timestamp", "tool_name"}
_OF_LANGFUSE = {"project_id", "parent_observation_id", "end_time", "status_message", "string_value", "dataset_run_id"}
_RUN_TOGETHER = {  # `traceId` as a warehouse exports it, all in one case
    name.replace("_", ""): name
    for name in _OF_A_LOG.union(_OF_LANGFUSE, *(columns for format in FORMATS for columns in format.columns))
}
_WHOLE_FLOAT = re.compile(r"\d+\.0")  # how pandas writes a column of integers that has a gap
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")  # how Excel writes a long number


@dataclass(frozen=True)
class Header:
    text: str
    delimiter: str


def find_header(lines: list[str]) -> Header | None:
    return next((Header(line, delimiter) for line, delimiter, cells in _splits(lines) if is_header(cells)), None)


def header_fault(lines: list[str]) -> str | None:
    """What is wrong with the header, where the lines are a table of a log but have none that can be read."""
    tables = (cells for line, _, cells in _splits(lines[:-1]) if not line.lstrip().startswith("|"))
    return next(filter(None, map(missing_columns, tables)), None)


def is_header(titles: list[str]) -> bool:
    return bool(_required(set(map(_name, titles))))


def missing_columns(titles: list[str]) -> str | None:
    names = set(map(_name, titles))
    if len(names & _OF_A_LOG) < 2 or any(len(name) > 40 for name in names):
        return None
    missing = " and no column ".join(sorted(EVENT_COLUMNS - names, reverse=True))
    return f"the header has no column {missing}: a table of events needs event_type and content"


def _name(title: str) -> str:
    return _RUN_TOGETHER.get(name := snake_case(title), name)


def _splits(lines: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    for line, delimiter in product(lines, _DELIMITERS):
        yield line, delimiter, [cell.strip(' "') for cell in line[:10_000].split(delimiter)]


def _required(names: set[str]) -> set[str]:
    return next((columns for format in FORMATS for columns in format.columns if columns <= names), set())


class Columns:
    """Turns the rows under a header into records."""

    def __init__(self, titles: list[str]) -> None:
        self.titles, self.names = titles, list(map(_name, titles))
        counts = Counter(name for name in self.names if name not in ("", "context.span_id"))  # Phoenix's index too
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InvalidInput(f"the header has two columns called {repeated[0]}: rename one")
        self.blank = dict.fromkeys(_required(set(self.names)) - {"content"}, "")  # they tell a record's format

    def record(self, cells: list[str]) -> dict[str, str] | None:
        """None for an empty row, for the end of a Markdown code block around the table, and for the header again."""
        if cells == self.titles or "".join(cells).strip() in ("", "```"):
            return None
        if "".join(cells[len(self.names) :]).strip():
            raise InvalidInput(
                f"the row has {len(cells)} cells and the header {len(self.names)}: quote text with separators"
            )
        row = {name: cell for name, cell in zip(self.names, cells, strict=False) if name and cell}
        if row.get("event_type", "").strip().lower().startswith("tool"):  # only a tool may have nothing to say
            row.setdefault("content", "")
        for name in _IDS.intersection(row):
            if _ROUNDED.fullmatch(row[name]):
                raise InvalidInput(
                    f"a spreadsheet rounded {name} to {row[name]}: format the column as text, export again"
                )
            if _WHOLE_FLOAT.fullmatch(row[name]):
                row[name] = row[name].removesuffix(".0")
        return self.blank | row


def read_csv(stream: IO[bytes], settings: Settings, lines_before: int, *, header: Header, growing: bool) -> Records:
    lines = _Lines(TextIOWrapper(stream, "utf-8-sig"), settings.max_request_bytes, lines_before)
    for line in () if lines_before else lines:
        if line.rstrip("\n") == header.text:
            break
    csv.field_size_limit(max(csv.field_size_limit(), settings.max_request_bytes))
    dialect: dict[str, Any] = {"delimiter": header.delimiter, "skipinitialspace": header.delimiter + " " in header.text}
    columns = Columns(next(csv.reader([header.text], **dialect)))

    rows = csv.reader(lines, strict=True, **dialect)
    while True:
        lines.row.clear()
        start = lines.count + 1
        try:
            cells = next(rows, None)
            if cells is None:
                return
            if growing and not lines.row[-1].endswith("\n"):
                yield start, Unreadable("the last row has no line ending yet", cut_short=True)
            elif record := columns.record(cells):
                yield start, record
        except csv.Error as error:
            reason = f"a quotation mark is out of place in lines {start} to {lines.count} ({error})"
            yield start, Unreadable(reason, "".join(lines.row), cut_short="end of data" in str(error))
        except InvalidInput as error:
            yield start, Unreadable(str(error), "".join(lines.row).rstrip("\n"))


class _Lines(Iterator[str]):
    """Lines of bounded length. It remembers those of the current row."""

    def __init__(self, source: IO[str], limit: int, count: int) -> None:
        self.source, self.limit, self.count = source, limit, count
        self.row: list[str] = []

    def __next__(self) -> str:
        if not (line := self.source.readline(self.limit + 1)):
            raise StopIteration
        self.count += 1
        self.row.append(line)
        if len(line) > self.limit:
            while line and not line.endswith("\n"):
                line = self.source.readline(self.limit)
            raise TooLarge(self.limit)
        return line


def read_parquet(stream: IO[bytes]) -> Records:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    number = 0
    try:
        for batch in ParquetFile(stream).iter_batches(2000):
            for row in batch.to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield number, _without_nulls(row)
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        reason = f"the Parquet file is damaged or cut short ({' '.join(str(error).split())})"
        yield number + 1, Unreadable(reason, cut_short=True)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each row every field that any row has. pandas adds its index as a column."""
    if isinstance(value, dict):
        return {k: _without_nulls(v) for k, v in value.items() if v is not None and k != "__index_level_0__"}
    return [_without_nulls(member) for member in value] if isinstance(value, list) else value
