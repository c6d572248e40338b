"""The current entries at one moment. It never changes, so searches need no lock."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loop_pipeline.search.audience import Audience
from loop_pipeline.search.indexes.arrays import common, id_array, largest, rows_of
from loop_pipeline.search.indexes.keywords import idf, term_codes
from loop_pipeline.search.indexes.live import GroupStatistics, LiveSegment, Scored
from loop_pipeline.search.indexes.segment import Segment


class IndexedPassage(NamedTuple):
    segment: Segment
    number: int


@dataclass(frozen=True)
class QueryTerms:
    """The distinct terms of a query, as parallel arrays in the order of their codes."""

    terms: list[str]
    codes: np.ndarray
    holding: np.ndarray
    """How many passages of the view hold each."""
    posted: list[np.ndarray]
    """How many passages of each segment hold each, as Tantivy counts them: current or not, whoever owns them."""


@dataclass(frozen=True, eq=False)
class Index:
    parts: tuple[LiveSegment, ...] = ()

    @property
    def has_vectors(self) -> bool:
        return any(len(part.segment.vectors.matrix) for part in self.parts)

    def seen_by(self, audience: Audience) -> "IndexView":
        present = [(part, group) for part in self.parts for group in audience.groups if part.segment.size_of([group])]
        parts = tuple(dict.fromkeys(part for part, _ in present))
        return IndexView(parts, audience, [part.statistics(group) for part, group in present])


@dataclass(frozen=True, eq=False)
class IndexView:
    """The index as if it held only an audience's groups. All statistics are of those alone."""

    parts: tuple[LiveSegment, ...]
    audience: Audience
    statistics: list[GroupStatistics]

    def filtered(self, tags: Sequence[str], among: Set[str] | None = None) -> "IndexView":
        """With the same statistics, and fewer entries to return."""
        return replace(self, audience=replace(self.audience, tags=tags, among=among))

    @cached_property
    def _allowed(self) -> list[np.ndarray]:
        return [part.allowed(self.audience) for part in self.parts]

    @cached_property
    def _totals(self) -> list[int]:
        return sum((each.totals for each in self.statistics), np.zeros(3, np.int64)).tolist()

    @property
    def passages(self) -> int:
        return self._totals[0]

    @property
    def mean_length(self) -> float:
        """Of a passage, in terms."""
        return max(self._totals[1], 1) / max(self.passages, 1)

    @property
    def chunks(self) -> int:
        return self._totals[2]

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean of all chunks' vectors."""
        sums = [each.vector_sum for each in self.statistics if each.totals[2]]
        return (np.sum(sums, axis=0) / self.chunks if sums else np.zeros(0)).astype(np.float32)

    def vectors_of(self, ids: Sequence[str]) -> np.ndarray:
        """A unit vector for each entry, and zeros for one that the view lacks or that is not yet embedded."""
        distinct, places = np.unique(id_array(ids), return_inverse=True)
        sums = np.zeros((len(distinct), len(self.centre)), np.float32)
        for segment, chunks, owners in self._chunks_of(distinct):
            np.add.at(sums, owners, segment.vectors.matrix[chunks])
        return (sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9))[places]

    def has_vectors_of(self, ids: Sequence[str]) -> np.ndarray:
        """For each entry, whether `vectors_of` has one."""
        distinct, places = np.unique(id_array(ids), return_inverse=True)
        has = np.zeros(len(distinct), bool)
        for _, _, owners in self._chunks_of(distinct):
            has[owners] = True
        return has[places]

    def nearest(self, queries: np.ndarray, k: int) -> set[str]:
        """The entries of each query's `k` nearest chunks."""
        found = [part.nearest(queries, members, k) for part, members in self._embedded_members()]
        if not found:
            return set()
        ids, cosines = (np.hstack(each) for each in zip(*found, strict=True))
        best = np.argsort(-cosines, axis=1)[:, :k]
        is_member = np.isfinite(np.take_along_axis(cosines, best, axis=1))
        return {each.decode() for each in np.unique(np.take_along_axis(ids, best, axis=1)[is_member])}

    def look_up(self, terms: list[str]) -> QueryTerms:
        codes, firsts = np.unique(term_codes(terms), return_index=True)
        distinct = [terms[first] for first in firsts]
        posted, holding = [], np.zeros(len(codes), np.int64)
        for segment in (part.segment for part in self.parts):
            posted.append(segment.postings.frequencies(distinct))
            groups = segment.narrowing(self.audience.groups)
            holding += posted[-1] if groups is None else segment.postings.frequencies(distinct, groups)
        for removed in (each.removed_terms for each in self.statistics):
            holding -= np.searchsorted(removed, codes, side="right") - np.searchsorted(removed, codes)
        return QueryTerms(distinct, codes, holding, posted)

    def by_keywords(self, query: QueryTerms, limit: int) -> list[IndexedPassage]:
        found = {}
        for (part, allowed), posted in zip(self._parts(), query.posted, strict=True):
            # Tantivy weighs a term by its rarity in the segment. The boost turns that into its rarity in the view.
            ratios = idf(self.passages, query.holding) / idf(len(part.segment.starts), posted)
            boosts = {query.terms[n]: ratios.item(n) for n in np.flatnonzero(posted * query.holding > 0)}
            if boosts and allowed.any():
                found[part.segment] = part.by_keywords(boosts, self.audience.groups, allowed, limit)
        return _best(found, limit)

    def by_vector(self, query: np.ndarray, limit: int) -> list[IndexedPassage]:
        parts = (
            (part, allowed) for part, allowed in self._parts() if len(part.segment.vectors.matrix) and allowed.any()
        )
        return _best({part.segment: part.by_vector(query, allowed, limit) for part, allowed in parts}, limit)

    def by_ids(self, ids: list[str], query: np.ndarray) -> Iterator[IndexedPassage]:
        """Each entry's passage that is nearest to the query, or its first if it has no vectors yet."""
        wanted = np.unique(id_array(ids))
        for part, allowed in self._parts() if ids else ():
            segment, rows = part.segment, common(part.segment.ids, wanted)[0]
            for row in rows[allowed[rows]].tolist():
                first, end = segment.passage_bounds[row : row + 2].tolist()
                chunks = segment.chunk_bounds[first : end + 1]
                if end - first > 1 and chunks[0] < chunks[-1]:
                    nearest = chunks[0] + np.argmax(segment.vectors.matrix[chunks[0] : chunks[-1]] @ query)
                    first += int(np.searchsorted(chunks, nearest, side="right")) - 1
                if first < end:
                    yield IndexedPassage(segment, first)

    def _chunks_of(self, ids: np.ndarray) -> Iterator[tuple[Segment, np.ndarray, np.ndarray]]:
        """Each segment with its chunks of these sorted ids, and for each chunk the place of its entry in `ids`."""
        for part, members in self._embedded_members():
            rows, found = common(part.segment.ids, ids)
            bounds, rows, found = part.segment.entry_chunk_bounds, rows[members[rows]], found[members[rows]]
            yield part.segment, rows_of(bounds, rows), np.repeat(found, bounds[rows + 1] - bounds[rows])

    def _embedded_members(self) -> Iterator[tuple[LiveSegment, np.ndarray]]:
        """The segments that have vectors for the view, each with a mask of its current entries in the view's groups."""
        for part in self.parts:
            members = part.live & part.segment.mask(self.audience.groups)
            if np.diff(part.segment.entry_chunk_bounds)[members].any():
                yield part, members

    def _parts(self) -> Iterator[tuple[LiveSegment, np.ndarray]]:
        return zip(self.parts, self._allowed, strict=True)


def _best(found: dict[Segment, Scored], limit: int) -> list[IndexedPassage]:
    passages = [
        IndexedPassage(segment, number) for segment, (numbers, _) in found.items() for number in numbers.tolist()
    ]
    scores = np.concatenate([np.zeros(0), *(scores for _, scores in found.values())])
    return [passages[place] for place in largest(scores, limit).tolist()]
