"""The files of a home that a backup takes: all but those that are rebuilt, so that a new kind is never missed."""

import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

_REBUILT = {"clickhouse", "indexes", "dataset-shards", "uploads", "projects"}  # each project has a backup of its own
_PASSING = ("*.lock", "lock", ".unfinished-*", "*.db-wal", "*.db-shm", "*.db-journal")
_LEAD_TO_ROWS = {"inbox", "outbox", "dagster"}
_SQLITE = b"SQLite format 3\0"


def home_files(home: Path, *, before_tables: bool) -> Iterator[Path]:
    """Files that turn into rows are read before the tables, and those that rows tell of are read after them."""
    for path in sorted(home.iterdir()) if home.is_dir() else []:
        if path.name not in _REBUILT and (path.name in _LEAD_TO_ROWS) == before_tables:
            yield from _files_at(path)


def _files_at(path: Path) -> Iterator[Path]:
    if any(fnmatch(path.name, pattern) for pattern in _PASSING):
        return
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        try:
            inside = sorted(path.iterdir())
        except FileNotFoundError:
            return
        for each in inside:
            yield from _files_at(each)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Dagster's SQLite files may be in the middle of a write, so SQLite copies them itself."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        if path.suffix == ".db" and file.peek(len(_SQLITE)).startswith(_SQLITE):
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy.db")
            with closing(sqlite3.connect(path, timeout=60)) as live, closing(sqlite3.connect(copy)) as still:
                live.backup(still)
            file = stack.enter_context(copy.open("rb"))
        yield file


@contextmanager
def whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name once all of it is on disk.

    Until then it has no name, so a killed process leaves nothing. Where the system cannot link one, it is copied.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _unnamed_file(path.parent) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        try:
            os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())  # a dir_fd makes it follow links
        except FileNotFoundError:
            file.seek(0)
            with tempfile.NamedTemporaryFile(prefix=".unfinished-", dir=path.parent, delete=False) as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy.fileno())
            Path(copy.name).rename(path)


def _unnamed_file(folder: Path) -> IO[bytes]:
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    except (AttributeError, OSError):
        return tempfile.TemporaryFile(dir=folder)


def put_back(path: Path, content: IO[bytes], mode: int, modified_ns: int) -> None:
    with whole_or_absent(path) as file:
        shutil.copyfileobj(content, file)
    path.chmod(stat.S_IMODE(mode) & 0o777)
    os.utime(path, ns=(modified_ns, modified_ns))  # the inbox knows a file by it
