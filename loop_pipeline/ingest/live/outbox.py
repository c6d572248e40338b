"""Events that wait in files for the next commit, so that their sender need not wait for the store.

A file outlives its process, and any process of the home stores what it finds here. It is removed once that is done.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
from filelock import FileLock

from loop_pipeline.ingest.writing.validation import EventRow


class Outbox:
    def __init__(self, home: Path) -> None:
        self._folder = home / "outbox"

    def put(self, event: EventRow) -> None:
        """For an event with no time of its own."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self._folder / f"{time.time_ns():020}-{os.urandom(4).hex()}"
        partial.write_bytes(orjson.dumps(event))
        partial.rename(partial.with_suffix(".json"))

    def waiting(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    @contextmanager
    def taken(self) -> Iterator[list[EventRow]]:
        """The waiting events, oldest first. They leave the outbox if the block succeeds."""
        if not self.waiting():
            yield []
            return
        with FileLock(self._folder / "lock").acquire(poll_interval=0.005):
            files = self.waiting()
            # Only a power cut leaves a file empty.
            yield [EventRow(**orjson.loads(data)) for data in map(Path.read_bytes, files) if data]
            for file in files:
                file.unlink()
