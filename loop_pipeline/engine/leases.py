"""Lets workers share a stage without doing a unit twice. Results never depend on it: it only saves work."""

import os
import random
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from loop_pipeline.engine.ledger import Unit
from loop_pipeline.errors import Outage
from loop_pipeline.processes import has_ended, repeating
from loop_pipeline.store.client import Store

LAPSE_SECONDS = 30

_OF_OTHERS = """
SELECT worker, argMax(units, renewed_at) AS held, now64(6) - max(renewed_at) AS age FROM leases
WHERE stage = {stage:String} AND renewed_at > now64(6) - toIntervalSecond({lapse:UInt32}) AND worker != {worker:String}
GROUP BY worker
"""


class Lease:
    """One worker's hold on the units of its batch."""

    def __init__(self, store: Store, stage: str) -> None:
        self._store, self._stage = store, stage
        self._worker = f"{socket.gethostname()} {os.getpid()} {uuid4().hex[:8]}"
        self._held: list[int] = []
        self._lock, self._began = threading.Lock(), time.monotonic()
        self.alone = True
        """No other worker has shown itself since this one began."""

    def take(self, units: list[Unit], most: int) -> tuple[list[Unit], list[Unit], list[Unit]]:
        """Let go of the last batch. Gives the units that are now this worker's, the free ones, and those of others.

        A worker writes before it reads, so of two that want a unit at least one sees the other, and steps back.
        """
        free, theirs = (units, []) if self.alone else self._split(units)  # a look costs less than stepping back
        self.hold(free[:most])
        mine, contested = self._split(free[:most]) if free else ([], [])
        if contested:
            self.hold(mine)
            time.sleep(random.uniform(0, 0.1))  # or two that both stepped back would meet again
        return mine, free[most:], theirs + contested

    def _split(self, units: list[Unit]) -> tuple[list[Unit], list[Unit]]:
        """Into those that no other worker holds, and the rest."""
        rows = self._store.query(_OF_OTHERS, stage=self._stage, worker=self._worker, lapse=LAPSE_SECONDS)
        self.alone &= all(not row["held"] and row["age"] > time.monotonic() - self._began for row in rows)
        busy = {key for row in rows if not has_ended(*row["worker"].split()[:2]) for key in row["held"]}
        free, theirs = ([unit for unit in units if (_key(unit) in busy) == held] for held in (False, True))
        return free, theirs

    def hold(self, units: list[Unit] | None = None) -> None:
        """Without units, renew the hold."""
        with self._lock:
            before, self._held = self._held, self._held if units is None else list(map(_key, units))
            if before or self._held:
                self._store.insert("leases", [{"stage": self._stage, "worker": self._worker, "units": self._held}])


@contextmanager
def leased(store: Store, stage: str) -> Iterator[Lease]:
    lease = Lease(store, stage)

    def renew() -> None:
        with suppress(Outage):  # the work meets it too, and reports it
            lease.hold()

    try:
        with repeating(renew, LAPSE_SECONDS / 3):
            yield lease
    finally:
        with suppress(Outage):
            lease.hold([])


def _key(unit: Unit) -> int:
    return zlib.crc32(unit.unit_id.encode())
