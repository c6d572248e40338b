"""Stores the events of one file in batches, in the background, while the next batch is read."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from loop_pipeline.ingest.writing.planning import InsertPlan, by_unit, plan_insert
from loop_pipeline.ingest.writing.stored import StoredUnits
from loop_pipeline.ingest.writing.validation import EventRow, derived_id
from loop_pipeline.store import Store

BATCH_ROWS = 30_000
BATCH_CHARACTERS = 10_000_000
_WRITERS = 2

Units = dict[str, list[EventRow]]
Lines = list[tuple[int, EventRow]]


class Occurrences:
    """Counts how often each digest came before, in eight bytes a row."""

    def __init__(self, earlier: Sequence[int] = ()) -> None:
        self._seen = np.sort(np.array(earlier, np.uint64))
        self._added: list[np.ndarray] | None = None

    @classmethod
    def resumed(cls, earlier: Sequence[int]) -> "Occurrences":
        """Takes the digests that `added` returned for the earlier lines of the file."""
        occurrences = cls(earlier)
        occurrences._added = [occurrences._seen[:0]]
        return occurrences

    def added(self) -> np.ndarray:
        return np.concatenate(self._added or [self._seen])

    def ids(self, digests: list[str]) -> list[str]:
        keys = np.frombuffer(bytes.fromhex("".join(digests)), np.uint64)[::2]
        order = keys.argsort(kind="stable")
        ordered = keys[order]
        places = self._seen.searchsorted(ordered)
        in_earlier_batches = self._seen.searchsorted(ordered, "right") - places
        numbers = np.empty(len(keys), np.int64)
        numbers[order] = in_earlier_batches + np.arange(len(keys)) - ordered.searchsorted(ordered)
        self._seen = np.insert(self._seen, places, ordered)
        if self._added:
            self._added.append(ordered)
        ids = digests.copy()
        for repeat in numbers.nonzero()[0].tolist():
            ids[repeat] = derived_id(digests[repeat], numbers[repeat])
        return ids


def store_in_batches(
    store: Store, events: Iterator[tuple[int, EventRow]], occurrences: Occurrences, default_user: str
) -> Iterator[tuple[Lines, InsertPlan]]:
    """Yields each batch and its plan once it is stored."""
    writing: deque[tuple[Units, Future[tuple[Lines, InsertPlan]]]] = deque()
    with ThreadPoolExecutor(_WRITERS) as writers:
        for batch in _batches(events):
            unnamed = [event for _, event in batch if not event.event_id]
            digests = [event.digest() for event in unnamed]
            for event, event_id in zip(unnamed, occurrences.ids(digests), strict=True):
                event.event_id = event_id
            units = by_unit([event for _, event in batch])
            # A batch must see what earlier ones store of its own conversations.
            while len(writing) == _WRITERS or any(not units.keys().isdisjoint(other) for other, _ in writing):
                yield writing.popleft()[1].result()
            writing.append((units, writers.submit(_write, store, batch, units, default_user)))
        while writing:
            yield writing.popleft()[1].result()


def _batches(events: Iterator[tuple[int, EventRow]]) -> Iterator[Lines]:
    """A batch ends between two conversations where it can, so that one listed newest first still gets its turns."""
    batch: Lines = []
    size = 0
    for entry in events:
        event = entry[1]
        if size > BATCH_CHARACTERS or (
            len(batch) >= BATCH_ROWS and (event.trace_id != batch[-1][1].trace_id or len(batch) >= 2 * BATCH_ROWS)
        ):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(event.content) + len(event.metadata)
    if batch:
        yield batch


def _write(store: Store, batch: Lines, units: Units, default_user: str) -> tuple[Lines, InsertPlan]:
    now = store.now()
    plan = plan_insert(units, StoredUnits.read_related(store, units, now), now, default_user)
    store.insert("events", plan.new)
    return batch, plan
