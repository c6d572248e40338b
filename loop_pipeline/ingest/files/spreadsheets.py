"""Excel workbooks. Each sheet is read as the CSV file that it would be saved as."""

import warnings
from collections.abc import Iterator
from datetime import date
from itertools import chain, islice
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files.records import Records, TooLarge, Unreadable
from loop_pipeline.ingest.files.tables import HEADER_WITHIN, Columns, is_header, missing_columns
from loop_pipeline.settings import Settings

_EXACT = 10**15  # Excel keeps 15 digits of a number


def read_workbook(stream: IO[bytes], settings: Settings) -> Records:
    from openpyxl import load_workbook

    found = False
    try:
        with ZipFile(stream) as archive:  # all but the sheets is held in memory
            held = sum(part.file_size for part in archive.infolist() if not part.filename.startswith("xl/worksheets/"))
        if held > 8 * settings.max_request_bytes:
            raise TooLarge(8 * settings.max_request_bytes)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some writers give wrong ones
            for line, record in _sheet(sheet.title, sheet.iter_rows(values_only=True)):
                found = True
                yield line, record
    except InvalidInput:
        raise
    except (BadZipFile, KeyError, SyntaxError, ValueError, TypeError) as error:
        yield 0, Unreadable(f"the workbook is damaged or cut short ({error!s:.80})", cut_short=True)
    else:
        if not found:
            raise InvalidInput("no sheet has rows under a header that names event_type and content")


def _sheet(title: str, values: Iterator[tuple[Any, ...]]) -> Records:
    rows = ((line, cells) for line, row in enumerate(values, 1) if any(cells := [_text(value) for value in row]))
    opening = list(islice(rows, HEADER_WITHIN))
    at = next((at for at, (_, cells) in enumerate(opening) if is_header(cells)), None)
    if at is None:  # a sheet of notes or charts, unless it looks like a log
        faults = ((line, missing_columns(cells)) for line, cells in opening)
        yield from islice(((line, Unreadable(f"sheet {title}: {fault}")) for line, fault in faults if fault), 1)
        return
    columns = Columns(opening[at][1])
    for line, cells in chain(opening[at + 1 :], rows):
        try:
            if record := columns.record(cells):
                yield line, record
        except InvalidInput as error:
            yield line, Unreadable(f"sheet {title}: {error}", "\t".join(cells))


def _text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float) and abs(value) >= _EXACT:
        return f"{value:.14E}"
    return "" if value is None else unescape(str(value)).replace("\r\n", "\n")
