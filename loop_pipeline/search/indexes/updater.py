"""Keeps the index of one vector space in line with the store, at a cost that follows the change."""

import heapq
import logging
import threading
from collections.abc import Iterable

import numpy as np

from loop_pipeline.errors import Outage
from loop_pipeline.search.indexes.arrays import common, union
from loop_pipeline.search.indexes.index import Index
from loop_pipeline.search.indexes.live import LiveSegment
from loop_pipeline.search.indexes.records import read_records
from loop_pipeline.search.indexes.revisions import Revisions
from loop_pipeline.search.indexes.saved import SavedSegments, SegmentErased, remove, remove_outdated
from loop_pipeline.search.indexes.segment import Segment
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import count_erasures

logger = logging.getLogger(__name__)

_FULL = 250_000  # entries in a segment, which bounds the memory and time that writing one takes
_MERGE_AT = 4  # segments of a similar size


class IndexUpdater:
    """One thread at a time may call `update`. Merging goes on beside it."""

    def __init__(self, store: Store, settings: Settings, space: str) -> None:
        self.index = Index()
        self._store, self._settings, self._space = store, settings, space
        self._saved = SavedSegments(settings, space)
        self._entries, self._vectors = Revisions.of_entries(), Revisions.of_vectors(space)
        self._erasures: int | None = None
        self._lock = threading.Lock()
        self._is_merging = False

    def update(self, erasures: int) -> None:
        """Take in all that was written before this call."""
        with self._lock:
            try:
                self._update(erasures)
            except SegmentErased:
                self._update(erasures)
            if not self._is_merging and _due_for_merging(self.index):
                # No daemon: a process that ends finishes the segment first.
                threading.Thread(target=self._merge_all, name="loop-index-merge", daemon=False).start()
                self._is_merging = True

    def _update(self, erasures: int) -> None:
        entries, changed = self._entries.advanced(self._store, anew=erasures != self._erasures)
        vectors, embedded = self._vectors.advanced(self._store)
        ids = union([changed, embedded])
        stamps = np.column_stack([entries.latest(ids), vectors.latest(ids)])
        if erasures != self._erasures or not stamps[:, 0].all():
            remove_outdated(self._settings, entries, erasures)
        if len(ids):
            missing = stamps[:, 0] % 2 == 1
            parts = [_claim(part, ids, stamps, missing) for part in self.index.parts]
            offered = [_claim(_empty(segment), ids, stamps, missing) for segment in self._saved.unseen()]
            # A process that has just started has seen all that is saved, so what it has no use for is a duplicate.
            _remove_unused(parts if self.index.parts else offered)
            new = ids[missing]
            for first in range(0, len(new), _FULL):
                segment = self._saved.save(read_records(self._store, self._space, new[first : first + _FULL]), erasures)
                parts.append(LiveSegment(segment, np.ones(len(segment.ids), bool)))
            self.index = Index(tuple(part for part in parts + offered if part.entries))
        self._entries, self._vectors, self._erasures = entries, vectors, erasures

    def _merge_all(self) -> None:
        try:
            while self._merge_some():
                pass
        except SegmentErased:
            self._is_merging = False  # the next change starts it again
        except Outage as error:
            logger.warning("Segments were left unmerged. %s", error)
            self._is_merging = False

    def _merge_some(self) -> bool:
        with self._lock:
            sources, erasures = _due_for_merging(self.index), self._erasures or 0
            if not sources:
                self._is_merging = False
                return False
        records = (part.segment.records(np.flatnonzero(part.live)) for part in sources)
        merged = self._saved.save(heapq.merge(*records, key=lambda record: record.entry.knowledge_id), erasures)
        if count_erasures(self._store) != erasures:  # its sources may hold what `forget` has just cleared from the disk
            remove(merged.folder)
        with self._lock:  # entries may have changed meanwhile
            replaced, kept, live = {part.segment for part in sources}, [], np.zeros(len(merged.ids), bool)
            for part in self.index.parts:
                if part.segment in replaced:
                    live[common(merged.ids, part.segment.ids[part.live])[0]] = True
                else:
                    kept.append(part)
            self.index = Index(tuple(part for part in [*kept, LiveSegment(merged, live)] if part.entries))
            for folder in {segment.folder for segment in replaced} - {merged.folder}:
                remove(folder)
            if not live.all():
                remove_outdated(self._settings, self._entries, self._erasures)
        return True


def _empty(segment: Segment) -> LiveSegment:
    return LiveSegment(segment, np.zeros(len(segment.ids), bool))


def _claim(part: LiveSegment, ids: np.ndarray, stamps: np.ndarray, missing: np.ndarray) -> LiveSegment:
    """Marks as live the `missing` ids that the part has at these stamps, and clears them from `missing`."""
    rows, places = common(part.segment.ids, ids)
    is_live = missing[places] & (part.segment.stamps[rows] == stamps[places]).all(axis=1)
    missing[places[is_live]] = False
    if (part.live[rows] == is_live).all():
        return part
    live = part.live.copy()
    live[rows] = is_live
    return LiveSegment(part.segment, live)


def _remove_unused(parts: Iterable[LiveSegment]) -> None:
    for part in parts:
        if not part.entries:
            remove(part.segment.folder)


def _due_for_merging(index: Index) -> list[LiveSegment]:
    """A segment that an erasure removed or that is much worn, else several small ones. So there are always few."""
    parts = sorted(index.parts, key=lambda part: part.entries)
    for part in parts:
        worn = len(part.live) - part.entries
        if worn > max(part.entries // 4, 1000) or (worn and not part.segment.folder.exists()):
            return [part]
    sizes = np.array([part.entries for part in parts])
    totals = sizes.cumsum()
    ends = np.flatnonzero((3 * sizes <= 2 * totals) & (totals <= _FULL)) + 1
    return parts[: ends[-1]] if len(ends) and ends[-1] >= _MERGE_AT else []
