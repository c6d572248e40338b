"""Loads a file of lines from where its last loading ended."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO
from zlib import crc32

from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.files.opening import ByteRange
from loop_pipeline.ingest.loader import Loader, LoadReport, name_of
from loop_pipeline.ingest.writing.bulk import Occurrences
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_BLOCK = 2**20
# Only from its end can a reading go on. A second file that starts in the same way gets a reading of its own.
_LATEST = """
SELECT reading, end, lines, checksum, rejected, file, modified_ns FROM (
    SELECT * EXCEPT digests FROM inbox_reads FINAL WHERE opening = {opening:String} ORDER BY end DESC LIMIT 1 BY reading
)
WHERE end <= {size:UInt64} ORDER BY file = {file:String} DESC, read_at DESC LIMIT 100
"""
_DIGESTS = """
SELECT arrayJoin(digests) FROM inbox_reads FINAL
WHERE opening = {opening:String} AND reading = {reading:String} AND end <= {end:UInt64}
"""


@dataclass(frozen=True)
class _Position:
    reading: str = ""
    end: int = 0
    lines: int = 0
    checksum: int = 0
    rejected: int = 0
    file: str = ""
    modified_ns: int = 0


def follow(
    store: Store, settings: Settings, path: Path, size: int, modified_ns: int, *, growing: bool, anew: bool = False
) -> LoadReport:
    """Load the first `size` bytes, but not those that were loaded before, under whatever name.

    So a file that was rotated goes on where it was, and one that was changed or replaced is read from its start.
    """
    name = name_of(path)
    with path.open("rb") as file:
        opening = content_id(file.readline(1024).hex())
        known = [] if anew else store.rows(_Position, _LATEST, opening=opening, size=size, file=name)
        start = _last_match(file, known)
        touched = start.end == size and start.modified_ns != modified_ns
        if start.rejected and (start.file != name or touched):
            start = _Position()  # to file its rejections under the new name, or to try them again
        end = _last_line_end(file, start, size)
        occurrences = Occurrences.resumed(store.column(_DIGESTS, opening=opening, reading=start.reading, end=start.end))
        loader = Loader(store, settings, name, growing=growing, lines_before=start.lines, occurrences=occurrences)
        loaded = loader.load_file(path, ByteRange(file, start.end, end.end if growing else size, start.lines))
    if loader.resumable and start.end < end.end and (growing or end.end == size):
        reading = start.reading or content_id(opening, end.end, end.checksum)
        end = replace(
            end, reading=reading, rejected=start.rejected + loaded.rejected, file=name, modified_ns=modified_ns
        )
        row = {**vars(end), "opening": opening, "start": start.end, "digests": occurrences.added()}
        store.insert("inbox_reads", [row])
    return loaded


def _last_match(file: IO[bytes], positions: list[_Position]) -> _Position:
    match, at, checksum = _Position(), 0, 0
    for position in sorted(positions, key=lambda position: position.end):
        for block in _blocks(file, at, position.end):
            checksum = crc32(block, checksum)
        at = position.end
        if checksum == position.checksum and position.end > match.end:  # of equals, the first wins
            match = position
    return match


def _last_line_end(file: IO[bytes], start: _Position, size: int) -> _Position:
    end, at, checksum = start, start.end, start.checksum
    for block in _blocks(file, at, size):
        if whole := block[: block.rfind(b"\n") + 1]:
            end = _Position("", at + len(whole), end.lines + whole.count(b"\n"), crc32(whole, checksum))
        at, checksum = at + len(block), crc32(block, checksum)
    return end


def _blocks(file: IO[bytes], start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(min(_BLOCK, end - file.tell())):
        yield block
