"""Opens a file, and tells from its content how to read it."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from io import BufferedReader, RawIOBase, TextIOWrapper
from pathlib import Path
from typing import IO, Any, cast
from zipfile import BadZipFile, ZipFile

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files import tables
from loop_pipeline.ingest.files.folders import EXPORTED_CHATS
from loop_pipeline.ingest.files.json_files import is_json_lines, read_documents, read_lines
from loop_pipeline.ingest.files.records import Records, Unreadable
from loop_pipeline.ingest.files.spreadsheets import read_workbook
from loop_pipeline.ingest.values import NOT_UTF8
from loop_pipeline.settings import Settings

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")

_MARKDOWN = {".md", ".markdown", ".mdx"}
DOCUMENT_SUFFIXES = {*_MARKDOWN, ".rst", ".txt", ".text"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_CSV_SUFFIXES = {".csv", ".tsv"}
_JSON_OPENING = re.compile(r'[\s\[]*\{\s*"')
_LOGGED = re.compile(
    r"""["'](event_type|role)["']\s*:|(^|[,;\t|"])(user_input|llm_response|tool_call|tool_result)([,;\t|"]|$)"""
)
_A_LOG = "this looks like a log: save it as JSON Lines, or as a table with the columns event_type and content"
_GZIP, _ZSTD, _ZIP = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"
_HEAD_BYTES = 2**20

_Reader = Callable[[IO[bytes], Settings, int], Records]
"""Is given UTF-8, and the number of lines that precede it."""


class UnknownFormat(InvalidInput):
    """The file is of no kind that can be loaded."""


@dataclass(frozen=True)
class Document:
    text: str
    title: str


@dataclass(frozen=True)
class ByteRange:
    """The bytes of an open file from `start` to before `end`, and how many lines precede them."""

    file: IO[bytes]
    start: int
    end: int
    lines_before: int

    def read(self, size: int) -> bytes:
        return self.file.read(max(0, min(size, self.end - self.file.tell())))


class _Stream(RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def read_file(
    path: Path, settings: Settings, *, as_document: bool = False, growing: bool = False, part: ByteRange | None = None
) -> Records:
    """The file's records, or its one `Document`. A fault that ends the reading comes last, as line 0."""
    try:
        with nullcontext(part.file) if part else path.open("rb") as file:
            if not file.seekable():
                raise InvalidInput("a pipe cannot be loaded: save it to a file first")
            module = gzip if _head(file, 2) == _GZIP else zstd if _head(file, 4) == _ZSTD else None
            stream = cast(IO[bytes], module.open(file)) if module else file
            head, suffix = _head(stream), suffix_of(path)
            if head.startswith(b"PAR1"):
                yield from tables.read_parquet(stream)
            elif head.startswith(_ZIP) and (suffix in (".xlsx", ".xlsm") or b"xl/workbook" in head):
                yield from read_workbook(stream, settings)
            elif head.startswith(_ZIP):
                yield from _read_chat_export(stream, settings)
            elif read := _reader(head, path, settings, as_document, growing):
                if part:
                    file.seek(part.start)
                    stream = BufferedReader(_Stream(part.read))
                if codecs.lookup(settings.input_encoding).name not in ("utf-8", "utf-8-sig"):
                    text = TextIOWrapper(stream, settings.input_encoding, newline="")
                    stream = BufferedReader(_Stream(lambda size: text.read(size // 4).encode()))
                yield from read(stream, settings, part.lines_before if part else 0)
    except UnknownFormat:
        raise
    except InvalidInput as error:
        yield 0, Unreadable(str(error))
    except UnicodeError as error:
        cut_short = bool(re.search("unexpected end|truncated|incomplete", str(error)))
        yield 0, Unreadable(_not_text(settings), cut_short=cut_short)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError, BadZipFile):
        yield 0, Unreadable("the compressed file is damaged or cut short", cut_short=True)
    except OSError as error:
        yield 0, Unreadable(f"the file cannot be read: {error.strerror}")


def _read_chat_export(stream: IO[bytes], settings: Settings) -> Records:
    """The conversations in the archive that ChatGPT or Claude.ai sends."""
    with ZipFile(stream) as archive:
        members = [each for each in archive.infolist() if Path(each.filename).match(EXPORTED_CHATS)]
        if not members or any(each.flag_bits & 1 for each in members):  # encrypted
            raise UnknownFormat("the archive has no conversations.json that can be read: unpack it")
        for member in members:
            yield from read_documents(archive.open(member), settings)


def is_read_by_line(path: Path, settings: Settings) -> bool:
    """Whether the file can be read from the start of any record's line, and up to the end of any."""
    try:
        with path.open("rb") as file:
            head = _head(file)
        if head.startswith((_GZIP, _ZSTD, _ZIP, b"PAR1")) or not "a\n".encode(settings.input_encoding).endswith(b"a\n"):
            return False
        read = _reader(head, path, settings, False, False)
    except (OSError, InvalidInput):  # loading will report it
        return False
    return b"\n" in head and getattr(read, "func", read) in (read_lines, tables.read_csv)


def _head(stream: IO[bytes], size: int = _HEAD_BYTES) -> bytes:
    stream.seek(0)
    head = stream.read(size)
    stream.seek(0)
    return head


def _reader(head: bytes, path: Path, settings: Settings, as_document: bool, growing: bool) -> _Reader | None:
    opening, suffix = head.decode(settings.input_encoding, "replace").removeprefix("\ufeff"), suffix_of(path)
    if "\0" in opening[:64]:
        if suffix in DOCUMENT_SUFFIXES | _JSON_SUFFIXES | _CSV_SUFFIXES:
            raise InvalidInput(_not_text(settings))
        raise UnknownFormat("this is not text or Parquet or .xlsx: export it as one of them")
    lines = [line for line in re.split(r"\r\n|\r|\n", opening, maxsplit=200)[:200] if line.strip()][
        : tables.HEADER_WITHIN
    ]
    if not lines:
        return None
    if not as_document and suffix not in _MARKDOWN:
        if not _JSON_OPENING.match(opening) and (header := tables.find_header(lines)):
            return partial(tables.read_csv, header=header, growing=growing)
        logged = 2 * sum(bool(_LOGGED.search(line)) for line in lines) > max(2, len(lines))
        if _JSON_OPENING.match(opening) or suffix in _JSON_SUFFIXES or (logged and is_json_lines(lines, False)):
            by_line = is_json_lines(lines, suffix in (".jsonl", ".ndjson")) and ("\n" in opening or "\r" not in opening)
            return read_lines if by_line else read_documents
        fault = tables.header_fault(lines) or (
            tables.NO_HEADER if suffix in _CSV_SUFFIXES else _A_LOG if logged else None
        )
        if fault:  # as a document, every user could find all of it
            raise InvalidInput(fault if suffix in _CSV_SUFFIXES else f"{fault}. For a document, pass --format document")
    if as_document or suffix in DOCUMENT_SUFFIXES:
        return lambda stream, settings, _: iter([(1, _document(stream, path, settings.max_event_bytes))])
    raise UnknownFormat("the format is not known: to load it as text, pass --format document or name it .txt")


def _not_text(settings: Settings) -> str:
    return NOT_UTF8.replace("UTF-8", settings.input_encoding.upper())


def _document(stream: IO[bytes], path: Path, limit: int) -> Document:
    text = TextIOWrapper(stream, "utf-8-sig").read(limit + 1)
    if len(text) > limit:
        raise InvalidInput(f"the document is larger than {limit:,} bytes, the limit set by LOOP_MAX_EVENT_BYTES")
    heading = re.match(r"\s*(?:---\n.*?\n---\s*)?# +([^\n]+)", text, re.DOTALL)
    return Document(text.strip(), heading[1].strip() if heading else Path(path.name.removesuffix(".gz")).stem)
