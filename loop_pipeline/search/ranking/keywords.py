"""How a query's terms occur in each candidate passage. The postings only nominate, so all segments score alike."""

from dataclasses import dataclass

import numpy as np

from loop_pipeline.search.indexes.index import IndexedPassage, IndexView
from loop_pipeline.search.indexes.keywords import idf, term_codes
from loop_pipeline.text.terms import identifiers, terms

_K1, _B = 1.2, 0.75
_WINDOW = 16  # terms: about a sentence
_SHORT_QUERY = 2  # rare terms' worth of doubt, so that matching all of a short query counts for less than of a long one
_OF_BM25, _OF_PAIRS, _OF_WINDOW = 0.45, 0.45, 0.15


@dataclass(frozen=True)
class KeywordMatches:
    """By passage."""

    bm25: np.ndarray
    share: np.ndarray
    """BM25 over that of an average passage which holds each term once."""
    held: np.ndarray
    """The weight of the query's terms that it holds."""
    evidence: np.ndarray
    """From BM25, from terms that are neighbours as in the query, and from the most terms found close together."""
    exact: np.ndarray
    """It holds an identifier of the query, or all of a query that is nothing but terms."""


class KeywordQuery:
    def __init__(self, text: str, view: IndexView) -> None:
        words = terms(text)
        self.terms = view.look_up(words)
        self._mean_length, self._rarest = view.mean_length, float(idf(max(view.passages, 1), 1))
        self._idf = idf(max(view.passages, 1), np.maximum(self.terms.holding, 1))
        order = np.searchsorted(self.terms.codes, term_codes(words))
        self._pairs = np.unique(order[:-1] * len(self._idf) + order[1:])
        self._identifiers = np.isin(self.terms.codes, term_codes(identifiers(text)))
        self._is_bare = len(text.split()) <= len(words)

    def match(self, passages: list[IndexedPassage]) -> KeywordMatches:
        size, distinct, nothing = len(passages), len(self._idf), np.zeros(len(passages))
        if not size or not distinct:
            return KeywordMatches(nothing, nothing, nothing, nothing, nothing > 0)
        texts = [each.terms[each.term_bounds[n] : each.term_bounds[n + 1]] for each, n in passages]
        lengths, codes = np.array(list(map(len, texts))), np.concatenate(texts)

        # Each occurrence of a query term: which term, in which passage, and where, with passages a window apart.
        term = np.minimum(np.searchsorted(self.terms.codes, codes), distinct - 1)
        place = np.flatnonzero(self.terms.codes[term] == codes)
        term, passage = term[place], np.searchsorted(lengths.cumsum(), place, side="right")
        place += (passage + 1) * _WINDOW

        held, counts = np.unique(passage * distinct + term, return_counts=True)
        holder, held = np.divmod(held, distinct)
        saturated = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * lengths[holder] / self._mean_length))
        bm25, whole = np.bincount(holder, self._idf[held] * saturated, size), self._idf.sum()
        evidence = (
            _OF_BM25 * bm25 / (whole + _SHORT_QUERY * self._rarest)
            + _OF_PAIRS * self._in_pairs(term, passage, place, size) / whole
            + _OF_WINDOW * self._in_best_window(term, place, lengths) / whole
        )
        has_all = self._is_bare & (np.bincount(holder, minlength=size) == distinct)
        exact = has_all | (np.bincount(holder, self._identifiers[held], size) > 0)
        return KeywordMatches(bm25, bm25 / whole, np.bincount(holder, self._idf[held], size), evidence, exact)

    def _in_pairs(self, term: np.ndarray, passage: np.ndarray, place: np.ndarray, size: int) -> np.ndarray:
        """The weight of the query's pairs of neighbours that the passage has too. A pair weighs as its commoner."""
        distinct = len(self._idf)
        pairs = term[:-1] * distinct + term[1:]
        found = (np.diff(place) == 1) & np.isin(pairs, self._pairs, kind="sort")
        holder, pairs = np.divmod(np.unique(passage[1:][found] * distinct**2 + pairs[found]), distinct**2)
        return np.bincount(holder, np.minimum(self._idf[pairs // distinct], self._idf[pairs % distinct]), size)

    def _in_best_window(self, term: np.ndarray, place: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The weight of the distinct terms in one window. An occurrence counts in the windows where it is the first."""
        order = np.argsort(term, kind="stable")
        term, place = term[order], place[order]
        opens = place - _WINDOW
        opens[1:] = np.maximum(opens[1:], np.where(term[1:] == term[:-1], place[:-1], 0))
        ends = (lengths + _WINDOW).cumsum()
        steps = np.bincount(opens, self._idf[term], ends[-1]) - np.bincount(place, self._idf[term], ends[-1])
        return np.maximum.reduceat(steps.cumsum(), ends - lengths - _WINDOW)
