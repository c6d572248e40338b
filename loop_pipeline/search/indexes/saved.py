"""The segments under `LOOP_HOME/indexes`, which processes share without a lock.

A segment is written in a hidden folder and then renamed, so none is ever seen in part. Any may be removed at any time:
whoever has it open keeps its memory maps, and whoever misses it builds it again.
"""

import logging
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

import orjson

from loop_pipeline.errors import Outage
from loop_pipeline.hashing import content_id, file_checksum
from loop_pipeline.search.indexes.arrays import common, id_array
from loop_pipeline.search.indexes.records import EmbeddedEntry
from loop_pipeline.search.indexes.revisions import Revisions
from loop_pipeline.search.indexes.segment import Segment, read_array, write_segment
from loop_pipeline.settings import Settings
from loop_pipeline.text.terms import TERMS_VERSION

logger = logging.getLogger(__name__)

_FORMAT = (4, TERMS_VERSION, version("tantivy"))
_MANIFEST = "manifest.json"
_ABANDONED_SECONDS = 24 * 3600
_LARGE = 1 << 23  # bytes


class SegmentErased(Outage):
    """An erasure removed a segment while it was being written."""


class SavedSegments:
    """Those of one vector space."""

    def __init__(self, settings: Settings, space: str) -> None:
        self._folder = _root(settings) / content_id(space, _FORMAT)
        self._seen: set[Path] = set()

    def unseen(self) -> list[Segment]:
        """The segments that earlier or other processes have saved, largest first."""
        folders = set(self._folder.glob("[!.]*")) - self._seen
        self._seen = set(filter(Path.exists, self._seen)) | folders
        segments = [segment for folder in sorted(folders) if (segment := _open(folder))]
        return sorted(segments, key=lambda segment: -len(segment.ids))

    def save(self, records: Iterable[EmbeddedEntry], erasures: int) -> Segment:
        """`erasures` is how many the store had recorded before any of the records was read."""
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            draft = Path(mkdtemp(prefix=".", dir=self._folder))
        except OSError as error:
            raise Outage(f"Search cannot save its index: {error}. Set LOOP_HOME to a folder it may write.") from None
        try:
            write_segment(draft, records)
            for path in (path for path in _files(draft) if path.stat().st_size >= _LARGE):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            (draft / _MANIFEST).write_bytes(orjson.dumps({"erasures": erasures, "checksums": _checksums(draft)}))
            segment = Segment(draft)
        except (OSError, ValueError) as error:  # Tantivy raises the latter for all failures
            failure = Outage if draft.exists() else SegmentErased
            remove(draft)
            raise failure(f"Search cannot save its index in {self._folder}: {error}") from error
        except BaseException:
            remove(draft)
            raise
        # Named by content, so that processes which index the same change keep one copy.
        segment.folder = self._folder / content_id(
            zlib.crc32(segment.ids.tobytes()), zlib.crc32(segment.stamps.tobytes())
        )
        self._seen.add(segment.folder)
        with suppress(OSError):
            draft.rename(segment.folder)
        remove(draft)
        return segment


def remove(folder: Path) -> None:
    """Hidden first, so that no process takes what is left for a damaged segment."""
    with suppress(FileNotFoundError):
        hidden = folder if folder.name.startswith(".") else folder.rename(folder.with_name(f".{os.urandom(8).hex()}"))
        rmtree(hidden, ignore_errors=True)


def erase_saved(settings: Settings, entry_ids: set[str]) -> None:
    """Remove from this machine any segment that is being written, and then those that hold one of these entries."""
    ids = id_array(sorted(entry_ids))
    for draft in _root(settings).glob("*/.*") if entry_ids else ():
        remove(draft)
    for folder in _root(settings).glob("*/[!.]*") if entry_ids else ():
        try:
            if len(common(read_array(folder, "ids"), ids)[0]):
                remove(folder)
        except Exception as error:  # whatever cannot be read may hold anything
            _discard(folder, error)


def remove_outdated(settings: Settings, entries: Revisions, erasures: int | None) -> None:
    """Remove the segments that hold a deleted entry, or an old revision from before the latest erasure."""
    for folder in _root(settings).glob("*/*"):
        try:
            if folder.name.startswith("."):
                outdated = time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
            else:
                latest, held = entries.latest(read_array(folder, "ids")), read_array(folder, "stamps")[:, 0]
                erased_since = orjson.loads((folder / _MANIFEST).read_bytes())["erasures"] != erasures
                outdated = (latest == 0).any() or (erased_since and (latest != held).any())
        except Exception as error:  # whatever cannot be read may hold anything
            _discard(folder, error)
        else:
            if outdated:
                remove(folder)


def _root(settings: Settings) -> Path:
    return settings.folder / "indexes"


def _open(folder: Path) -> Segment | None:
    try:
        if orjson.loads((folder / _MANIFEST).read_bytes())["checksums"] != _checksums(folder):
            raise ValueError("its checksums differ")
        return Segment(folder)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        _discard(folder, error)
        return None


def _discard(folder: Path, error: Exception) -> None:
    if folder.exists():
        logger.warning("The saved search index %s is damaged (%s). It is rebuilt from the store.", folder, error)
        remove(folder)


def _checksums(folder: Path) -> dict[str, int | list[int]]:
    return {str(path.relative_to(folder)): _checksum(path) for path in _files(folder)}


def _checksum(path: Path) -> int | list[int]:
    """A large file is mapped unread. It was synced to disk, so its size and time of change stand for its content."""
    stat = path.stat()
    return file_checksum(path) if stat.st_size < _LARGE else [stat.st_size, stat.st_mtime_ns]


def _files(folder: Path) -> list[Path]:
    """Tantivy's hidden files are its locks and bookkeeping."""
    return [path for path in folder.rglob("[!.]*") if path.is_file() and path.name != _MANIFEST]
