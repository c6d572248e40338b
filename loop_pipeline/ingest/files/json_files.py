"""JSON Lines, in which a broken line costs only itself, and JSON arrays and objects, which are streamed."""

import re
from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from json import JSONDecodeError
from typing import IO, Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.files.records import Records, TooLarge, Unreadable
from loop_pipeline.ingest.formats.catalog import divisible_key
from loop_pipeline.ingest.values import JSON, decoded, parse_json, too_deep
from loop_pipeline.settings import Settings

_PIECE = 2**20
_SEPARATORS = re.compile(r"[\s,\ufeff]*")
_PARTIAL_TOKEN = re.compile(r"[\w.+\\-]*\s*\Z")


def is_json_lines(lines: list[str], named_so: bool) -> bool:
    """Whether the opening lines hold a record each. The very first may be a bad one."""
    opening = lines[0].strip()
    if re.match(r'\[\s*($|[\[\]{"])', opening):
        return len(lines) > 1 and isinstance(decoded(opening), list)
    if opening == "{" or opening.endswith("[") or (len(lines) == 1 and not named_so):
        return False
    return named_so or any(isinstance(decoded(line), dict) for line in lines[:1] + [x for x in lines if x[0] == "{"])


def read_lines(stream: IO[bytes], settings: Settings, lines_before: int = 0) -> Records:
    limit = settings.max_request_bytes
    for number, line in enumerate(iter(partial(stream.readline, limit + 1), b""), lines_before + 1):
        try:
            if len(line) > limit:
                raise TooLarge(limit)
            yield number, parse_json(line, settings.max_json_depth)
        except InvalidInput as error:
            text = line[:_PIECE].decode("utf-8-sig", "backslashreplace").rstrip("\r\n")
            if text.strip():
                yield number, Unreadable(str(error), text, cut_short=len(line) <= limit and not line.endswith(b"\n"))
            while len(line) > limit and not line.endswith(b"\n"):
                line = stream.readline(limit + 1)


def read_documents(stream: IO[bytes], settings: Settings, lines_before: int = 0) -> Records:
    """The members of a top-level array are records, and so is any other top-level value."""
    scanner = _Scanner(TextIOWrapper(stream, "utf-8-sig"), settings)
    try:
        while opening := scanner.peek():
            yield from scanner.members() if opening == "[" else scanner.wrapper()
    except (ValueError, RecursionError, InvalidInput) as error:
        if isinstance(error, UnicodeError):
            raise
        reason = str(too_deep(settings.max_json_depth) if isinstance(error, RecursionError) else error)
        if isinstance(error, JSONDecodeError):
            line = scanner.line + error.doc.count("\n", scanner.at, error.pos)
            reason = f"not valid JSON: {error.msg.removesuffix(' at')} on line {line}"
        cut_short = _is_at_the_end(error)
        reason += ", where the file may be cut short" if cut_short else "; the rest of the file was not read"
        yield scanner.line, Unreadable(reason, scanner.text[scanner.at :], cut_short)


def _is_at_the_end(error: Exception) -> bool:
    if not isinstance(error, JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or bool(_PARTIAL_TOKEN.match(error.doc, error.pos))


class _Scanner:
    """Decodes the values of a text one at a time, and holds little more of it than the current one."""

    def __init__(self, source: IO[str], settings: Settings) -> None:
        self.source, self.limit, self.max_depth = source, settings.max_request_bytes, settings.max_json_depth
        self.text, self.at, self.line, self.consumed = "", 0, 1, 0

    def peek(self) -> str:
        """The first character of what comes next, or nothing at the end."""
        while True:
            self._advance(_SEPARATORS.match(self.text, self.at).end())  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._read_more():
                return self.text[self.at : self.at + 1]

    def take(self, character: str) -> bool:
        if found := self.peek() == character:
            self._advance(self.at + 1)
        return found

    def value(self, limit: int) -> Any:
        self.peek()
        while True:
            try:
                value, end = JSON.raw_decode(self.text, self.at)
            except JSONDecodeError as error:
                if _is_at_the_end(error) and len(self.text) - self.at > limit:
                    raise TooLarge(limit) from None
                if not (_is_at_the_end(error) and self._read_more()):
                    raise
                continue
            if end - self.at > limit:
                raise TooLarge(limit)
            if not (_PARTIAL_TOKEN.match(self.text, end) and self._read_more()):  # a number may go on
                break
        spelled = self.text[self.at : end]
        self._advance(end)
        return parse_json(spelled.encode(), self.max_depth) if "\\ud" in spelled or "\\uD" in spelled else value

    def members(self) -> Iterator[tuple[int, Any]]:
        self.take("[")
        while not self.take("]"):
            yield self.line, self.value(self.limit)

    def wrapper(self) -> Records:
        """A value whole or, of a large object that only wraps a list, each member under the list's key."""
        start, since, fields, divided = self.line, self.consumed, {}, set()
        try:
            yield start, self.value(self.limit // 16 if self.peek() == "{" else self.limit)
            return
        except TooLarge:
            if not self.take("{"):
                raise
        while not self.take("}"):
            key = str(self.value(self.limit))
            self.take(":")
            fields[key] = [] if (is_list := self.peek() == "[") else self.value(self.limit)
            for line, member in self.members() if is_list else ():
                if key in divided or (not fields[key] and divisible_key(fields | {key: [member]}) == key):
                    divided.add(key)
                    since = self.consumed
                    yield line, {key: [member]}
                else:
                    fields[key].append(member)
                if self.consumed - since > self.limit:
                    raise TooLarge(self.limit)
        yield from () if divided else [(start, fields)]

    def _advance(self, to: int) -> None:
        self.line += self.text.count("\n", self.at, to)
        self.at, self.consumed = to, self.consumed + to - self.at

    def _read_more(self) -> bool:
        if more := self.source.read(max(_PIECE, len(self.text) - self.at)):
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)
