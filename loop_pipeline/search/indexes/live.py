"""A segment, less the entries that have changed or gone since it was written."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from loop_pipeline.search.audience import ON_REQUEST, Audience, tag_label
from loop_pipeline.search.indexes.arrays import common, id_array, rows_of, runs_of
from loop_pipeline.search.indexes.segment import LARGE_GROUP, Segment

Scored = tuple[np.ndarray, np.ndarray]
"""Passages or chunks, best first, and their scores."""


@dataclass(frozen=True)
class GroupStatistics:
    """Of the current entries that one segment has of one group."""

    totals: np.ndarray
    """How many passages, terms and chunks they have."""
    vector_sum: np.ndarray
    removed_terms: np.ndarray
    """Those of the group's entries that are no longer current: sorted, and once for each passage that held one."""


@dataclass(frozen=True, eq=False)
class LiveSegment:
    segment: Segment
    live: np.ndarray
    """By row: whether the entry is current."""
    _statistics: dict[str, GroupStatistics] = field(default_factory=dict)

    @cached_property
    def entries(self) -> int:
        return int(np.count_nonzero(self.live))

    def statistics(self, group: str) -> GroupStatistics:
        if known := self._statistics.get(group):
            return known
        segment, rows = self.segment, self.segment.labelled(group)
        current, removed = rows[self.live[rows]], rows[~self.live[rows]]
        first, end = segment.passage_bounds[current], segment.passage_bounds[current + 1]
        totals = [end - first, *(bounds[end] - bounds[first] for bounds in (segment.term_bounds, segment.chunk_bounds))]
        places = rows_of(segment.term_bounds, rows_of(segment.passage_bounds, removed))
        pairs = segment.terms[places].astype(np.uint64) << 32 | runs_of(segment.term_bounds, places).astype(np.uint64)
        vector_sum = segment.group_sum(group) - segment.vectors.sum(rows_of(segment.entry_chunk_bounds, removed))
        statistics = GroupStatistics(np.sum(totals, axis=1), vector_sum, (np.unique(pairs) >> 32).astype(np.uint32))
        if len(rows) >= LARGE_GROUP:
            self._statistics[group] = statistics
        return statistics

    def allowed(self, audience: Audience) -> np.ndarray:
        """By row: whether a search for this audience may return the entry."""
        segment = self.segment
        allowed = self.live & segment.mask(audience.groups)
        for label in (*audience.hidden, *(() if audience.tags else [ON_REQUEST])):
            allowed[segment.labelled(label)] = False
        if audience.tags:
            allowed &= segment.mask(map(tag_label, audience.tags))
        if audience.among is not None:
            among = np.zeros_like(allowed)
            among[common(segment.ids, np.sort(id_array(audience.among)))[0]] = True
            allowed &= among
        return allowed

    def by_keywords(self, boosts: dict[str, float], groups: tuple[str, ...], allowed: np.ndarray, limit: int) -> Scored:
        """The best passage of each of the best `limit` entries."""
        best = partial(self.segment.postings.best, boosts, self.segment.narrowing(groups))
        return _widening(best, self.segment.passage_bounds, allowed, limit, self.segment.size_of(groups))

    def by_vector(self, query: np.ndarray, allowed: np.ndarray, limit: int) -> Scored:
        """The nearest passage of each of the nearest `limit` entries."""

        def nearest(count: int) -> Scored:
            (chunks,), (cosines,) = self._nearest_chunks(query[np.newaxis], allowed, count)
            return chunks, cosines

        chunks, cosines = _widening(nearest, self.segment.entry_chunk_bounds, allowed, limit, len(allowed))
        return runs_of(self.segment.chunk_bounds, chunks), cosines

    def nearest(self, queries: np.ndarray, allowed: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """A row for each query: the ids of its nearest chunks' entries, and the cosines, or -inf if not allowed."""
        chunks, cosines = self._nearest_chunks(queries, allowed, int(2 * k / allowed.mean()))
        rows = runs_of(self.segment.entry_chunk_bounds, chunks)
        return self.segment.ids[rows], np.where(allowed[rows], cosines, -np.inf)

    def _nearest_chunks(self, queries: np.ndarray, allowed: np.ndarray, count: int) -> Scored:
        """Sifting may give chunks that are not allowed."""
        if self.segment.vectors.can_sift(count, np.count_nonzero(allowed) / len(allowed)):
            return self.segment.vectors.sift(queries, count)
        return self.segment.vectors.scan(
            queries, rows_of(self.segment.entry_chunk_bounds, np.flatnonzero(allowed)), count
        )


def _widening(best: Callable[[int], Scored], bounds: np.ndarray, allowed: np.ndarray, limit: int, among: int) -> Scored:
    """Ask for more and more of `among` entries, until `limit` allowed ones are in the results. Each keeps its best."""
    results_per_allowed = bounds[-1] / len(allowed) * among / max(np.count_nonzero(allowed), 1)
    count = int(limit * max(results_per_allowed, 1) ** 0.5 * 1.25)
    while True:
        found, scores = best(count)
        rows = runs_of(bounds, found)
        firsts = np.sort(np.unique(rows, return_index=True)[1])
        kept = firsts[allowed[rows[firsts]]][:limit]
        if len(kept) == limit or len(found) < count:
            return found[kept], scores[kept]
        count *= 8
