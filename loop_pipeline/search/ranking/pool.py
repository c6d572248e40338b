"""The passages that one search considers, and what is measured of each before any config applies."""

from dataclasses import dataclass

import numpy as np

from loop_pipeline.search.feedback.model import FeedbackModel
from loop_pipeline.search.indexes.index import IndexedPassage, IndexView
from loop_pipeline.search.indexes.records import IndexedEntry
from loop_pipeline.search.ranking.keywords import KeywordMatches, KeywordQuery
from loop_pipeline.search.ranking.similarity import similarity

_AT_LEAST = 32  # entries from each source, since fusion and feedback reorder them
_SUGGESTED = 20  # entries that answered similar queries, whatever their text


@dataclass(frozen=True)
class QueryText:
    """The query, or the user's message before it. A mode leaves out what it does not use."""

    masked: str
    keywords: KeywordQuery | None
    vector: np.ndarray | None


@dataclass(frozen=True)
class Measures:
    """Of one text, by passage."""

    keywords: KeywordMatches | None
    similarity: np.ndarray
    """NaN where there is no vector to compare."""


@dataclass(frozen=True)
class Pool:
    query: QueryText
    passages: list[IndexedPassage]
    ids: list[str]
    """Of each one's entry, in order. A long entry can have several passages here."""
    rows: list[int]
    vectors: np.ndarray
    """Of each one's chunk that is nearest to the query. Zeros where it has none."""
    measures: list[Measures]
    chance: float
    store_size: int
    """In passages, of those that the audience has."""
    feedback: FeedbackModel | None

    def entry(self, place: int) -> IndexedEntry:
        return self.passages[place].segment.entry(self.rows[place])


def gather(view: IndexView, texts: list[QueryText], chance: float, feedback: FeedbackModel | None, top_k: int) -> Pool:
    """The query is the first of `texts`."""
    limit, found = max(top_k, _AT_LEAST), set[IndexedPassage]()
    for text in texts:
        found.update(view.by_keywords(text.keywords.terms, limit) if text.keywords else ())
        found.update(() if text.vector is None else view.by_vector(text.vector, limit))
    if feedback and (query := texts[0].vector) is not None:
        found.update(view.by_ids(feedback.suggest(query, _SUGGESTED), query))
    rows = {each: int(each.segment.passage_bounds.searchsorted(each.number, "right")) - 1 for each in found}
    ids = {each: each.segment.ids[row].decode() for each, row in rows.items()}
    passages = sorted(found, key=lambda each: (ids[each], each.number))

    nearest, measures = [], []
    for text in texts:
        vectors, cosines = _nearest_chunks(passages, text.vector)
        nearest.append(vectors)
        matches = text.keywords.match(passages) if text.keywords else None
        measures.append(Measures(matches, similarity(cosines, chance)))
    ordered_ids, ordered_rows = [ids[each] for each in passages], [rows[each] for each in passages]
    return Pool(texts[0], passages, ordered_ids, ordered_rows, nearest[0], measures, chance, view.passages, feedback)


def _nearest_chunks(passages: list[IndexedPassage], query: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if query is None:
        return np.zeros((len(passages), 0), np.float32), np.full(len(passages), np.nan)
    vectors = np.zeros((len(passages), len(query)), np.float32)
    for place, (segment, number) in enumerate(passages):
        chunks = segment.vectors.matrix[segment.chunk_bounds[number] : segment.chunk_bounds[number + 1]]
        if len(chunks):
            vectors[place] = chunks[np.argmax(chunks @ query) if len(chunks) > 1 else 0]
    return vectors, np.where(vectors.any(axis=1), vectors @ query, np.nan)
