"""Finds ids where there is no column to go by: in rejected rows, and in the files of the inbox."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files.folders import files_under
from loop_pipeline.ingest.files.opening import is_read_by_line, read_file
from loop_pipeline.ingest.formats import catalog
from loop_pipeline.ingest.formats.format import well_shaped
from loop_pipeline.ingest.loader import name_of
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_IN_A_PATTERN = 500
_BLOCK = 2**22
_REJECTED = """
SELECT DISTINCT toValidUTF8(raw) AS text FROM rejected_rows WHERE match(text, (SELECT any(value) FROM pattern))
"""


def rejected_rows_with(store: Store, ids: set[str]) -> set[str]:
    return {text for pattern in _patterns(ids) for text in store.column(_REJECTED, pattern={pattern})}


def inbox_files_with(settings: Settings, ids: set[str]) -> list[str]:
    """By the ids as they are written. If that finds none, by those that loading derives, as for a chat with no id."""
    files, patterns = list(files_under(settings.inbox)) if ids else [], _patterns(ids)
    found = [path for path in files if f"document:{name_of(path)}" in ids or _mentions(path, settings, patterns)]
    if not found and any(re.fullmatch("[0-9a-f]{32}", each) for each in ids):
        found = [path for path in files if not ids.isdisjoint(_trace_ids(path, settings))]
    return list(map(name_of, found))


def _patterns(ids: set[str]) -> list[str]:
    """For RE2, whose time does not grow with the number of ids."""
    spellings = sorted({each for name in ids for each in (name, json.dumps(name)[1:-1], name.replace('"', '""'))})
    groups = (spellings[at : at + _IN_A_PATTERN] for at in range(0, len(spellings), _IN_A_PATTERN))
    return [rf"(?:^|[^\w-])(?:{'|'.join(map(re.escape, group))})(?:$|[^\w-])" for group in groups]


def _mentions(path: Path, settings: Settings, patterns: list[str]) -> bool:
    from pyarrow.compute import match_substring_regex

    return any(match_substring_regex(text, each).as_py() for text in _texts(path, settings) for each in patterns)


def _texts(path: Path, settings: Settings) -> Iterator[str]:
    if is_read_by_line(path, settings):
        with suppress(FileNotFoundError), path.open(encoding=settings.input_encoding, errors="replace") as file:
            yield from map("".join, iter(partial(file.readlines, _BLOCK), []))
    else:
        records = (json.dumps(record, default=repr) for record in _records(path, settings))
        while text := "\n".join(record for _, record in zip(range(5000), records, strict=False)):
            yield text


def _records(path: Path, settings: Settings) -> Iterator[Any]:
    with suppress(InvalidInput):  # of no known format
        yield from (member for _, record in read_file(path, settings) for member in catalog.members(record))


def _trace_ids(path: Path, settings: Settings) -> Iterator[str]:
    for record in _records(path, settings):
        with suppress(InvalidInput), well_shaped():
            format = catalog.format_of(record)
            whole = [each for _, each in format.gather([(1, record)], name_of(path))] if format.gather else [record]
            for read in (read for each in whole for part in format.split(each) for read in format.read(part)):
                yield str(read.get("trace_id")) if isinstance(read, dict) else read.span_trace
