"""Stores the events of one file in batches, in the background, while the next batch is read."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from loop_pipeline.ingest.writing.drafts import Draft, derived_id
from loop_pipeline.ingest.writing.known import Known
from loop_pipeline.ingest.writing.planning import Plan, by_unit, plan_batch
from loop_pipeline.store import Store

BATCH_ROWS = 30_000
BATCH_CHARACTERS = 10_000_000
_WRITERS = 2

Units = dict[str, list[Draft]]
Lines = list[tuple[int, Draft]]


class Occurrences:
    """Counts how often each digest came before, in eight bytes a row."""

    def __init__(self, earlier: Sequence[int] = ()) -> None:
        self._seen = np.sort(np.array(earlier, np.uint64))
        self._added: list[np.ndarray] | None = None

    @classmethod
    def resumed(cls, earlier: Sequence[int]) -> "Occurrences":
        """Goes on from what `added` gave for the lines before."""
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
    store: Store, drafts: Iterator[tuple[int, Draft]], occurrences: Occurrences, default_user: str
) -> Iterator[tuple[Lines, Plan]]:
    """Each batch, once it is stored, with what became of it."""
    writing: deque[tuple[Units, Future[tuple[Lines, Plan]]]] = deque()
    with ThreadPoolExecutor(_WRITERS) as writers:
        for batch in _batches(drafts):
            unnamed = [draft for _, draft in batch if not draft.event_id]
            digests = [draft.digest() for draft in unnamed]
            for draft, event_id in zip(unnamed, occurrences.ids(digests), strict=True):
                draft.event_id = event_id
            units = by_unit([draft for _, draft in batch])
            # A batch must see what earlier ones store of its own conversations.
            while len(writing) == _WRITERS or any(not units.keys().isdisjoint(other) for other, _ in writing):
                yield writing.popleft()[1].result()
            writing.append((units, writers.submit(_write, store, batch, units, default_user)))
        while writing:
            yield writing.popleft()[1].result()


def _batches(drafts: Iterator[tuple[int, Draft]]) -> Iterator[Lines]:
    """A batch ends between two conversations where it can, so that one listed newest first still gets its turns."""
    batch: Lines = []
    size = 0
    for entry in drafts:
        draft = entry[1]
        if size > BATCH_CHARACTERS or (
            len(batch) >= BATCH_ROWS and (draft.trace_id != batch[-1][1].trace_id or len(batch) >= 2 * BATCH_ROWS)
        ):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += len(draft.content) + len(draft.metadata)
    if batch:
        yield batch


def _write(store: Store, batch: Lines, units: Units, default_user: str) -> tuple[Lines, Plan]:
    now = store.now()
    plan = plan_batch(units, Known.around(store, units, now), now, default_user)
    store.insert("events", plan.new)
    return batch, plan
