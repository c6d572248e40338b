"""Sends conversations from a thread, in batches, so that logging neither blocks nor breaks the agent."""

import atexit
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from threading import Condition, Thread
from typing import Any

from loop_client.errors import InvalidInput

MOST_WAITING = 10_000
EXIT_SECONDS = 10
_BATCH, _GATHER_SECONDS, _LONGEST_PAUSE = 100, 0.2, 30
logger = logging.getLogger("loop_client")

Record = dict[str, Any]


class BackgroundLog:
    """A conversation waits until the store has it. A longer version of it takes its place meanwhile."""

    def __init__(self, log: Callable[[list[Record]], object]) -> None:
        self._log = log
        self._reset()

    def _reset(self) -> None:
        self._waiting: dict[object, Record] = {}
        self._changed, self._pid = Condition(), os.getpid()
        self._is_running = self._is_urgent = False
        self._failures = 0
        self.dropped = 0

    def put(self, key: object, record: Record) -> None:
        if self._pid != os.getpid():  # a forked child has no thread, and its parent sends what was waiting
            self._reset()
        with self._changed:
            if key not in self._waiting and len(self._waiting) >= MOST_WAITING:
                return self._drop([record], f"{MOST_WAITING:,} others are waiting")
            self._waiting[key] = record
            if not self._is_running:
                self._is_running = True
                atexit.register(self._at_exit)
                Thread(target=self._run, name="loop-client", daemon=True).start()
        return None

    def flush(self, timeout: float) -> bool:
        """Whether nothing waits any more. It gives up after the timeout, or after one failed try."""
        if not self._waiting or self._pid != os.getpid():
            return True
        with self._changed:
            failures, waiting, self._is_urgent = self._failures, set(self._waiting), True
            self._changed.notify_all()
            self._changed.wait_for(lambda: waiting.isdisjoint(self._waiting) or self._failures > failures, timeout)
            return waiting.isdisjoint(self._waiting)

    def _run(self) -> None:
        pause = _GATHER_SECONDS
        while True:
            with self._changed:
                if not self._waiting:
                    self._is_running = self._is_urgent = False
                    return atexit.unregister(self._at_exit)
                self._changed.wait_for(lambda: self._is_urgent, pause)
                batch = dict(islice(self._waiting.items(), _BATCH))
            try:
                self._send(list(batch.values()))
                pause = _GATHER_SECONDS if len(batch) < _BATCH else 0
            except Exception as error:
                if pause <= _GATHER_SECONDS:
                    logger.warning("Logged calls wait, and will be sent again: %s", error)
                batch, pause = {}, min(max(2 * pause, 1), _LONGEST_PAUSE)
            with self._changed:
                for key, record in batch.items():
                    if self._waiting[key] is record:
                        del self._waiting[key]
                if not batch:
                    self._failures, self._is_urgent = self._failures + 1, False
                self._changed.notify_all()

    def _send(self, records: list[Record]) -> None:
        """A batch that is refused is bisected, so that a bad conversation costs only itself."""
        try:
            self._log(records)
        except InvalidInput as error:
            if len(records) == 1:
                return self._drop(records, str(error))
            self._send(records[: len(records) // 2])
            self._send(records[len(records) // 2 :])
        return None

    def _drop(self, records: list[Record], reason: str) -> None:
        self.dropped += len(records)
        names = ", ".join(record["id"] for record in records[:5])
        logger.warning("Dropped the latest calls of %d conversations (%s): %s", len(records), names, reason)

    def _at_exit(self) -> None:
        with suppress(KeyboardInterrupt):
            self.flush(EXIT_SECONDS)
        if self._waiting and self._pid == os.getpid():
            self._drop(list(self._waiting.values()), "the program ended before the loop took them")
