"""The postings of one segment's passages, in Tantivy."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tantivy

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_text_field("terms", tokenizer_name="whitespace", index_option="freq")
    .add_integer_field("groups", indexed=True)
    .add_integer_field("passage", fast=True)
    .build()
)


def term_codes(terms: Iterable[str]) -> np.ndarray:
    """Terms as numbers, so that a query can be compared with the words of its candidates in NumPy."""
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.uint32)


def idf(passages: int, holding: np.ndarray | int) -> np.ndarray:
    """Lucene's, which is Tantivy's too."""
    return np.log((passages + 1) / (holding + 0.5))


@contextmanager
def writing_postings(folder: Path) -> Iterator[Callable[[int, list[str], list[int]], None]]:
    """Gives a function that takes a passage's number, its terms, and the numbers of its entry's groups."""
    folder.mkdir()
    index = tantivy.Index(_SCHEMA, str(folder))
    index.config_reader("manual")
    with index.writer(num_threads=1) as writer:

        def post(passage: int, terms: list[str], groups: list[int]) -> None:
            writer.add_document(tantivy.Document(passage=passage, terms=" ".join(terms), groups=groups))

        yield post


class Postings:
    """`groups` narrows a look-up to the passages of those groups. None is all passages."""

    def __init__(self, folder: Path) -> None:
        index = tantivy.Index.open(str(folder))
        index.config_reader("manual")  # or a thread would watch the folder
        self._searcher = index.searcher()

    def frequencies(self, terms: list[str], groups: list[int] | None = None) -> np.ndarray:
        """How many passages hold each term."""
        counts = np.array([self._searcher.doc_freq("terms", term) for term in terms], np.int64)
        for n in () if groups is None else np.flatnonzero(counts):
            counts[n] = self._searcher.search(_within(_term(terms[n]), groups), 1).count  # type: ignore[attr-defined]
        return counts

    def best(self, boosts: dict[str, float], groups: list[int] | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The passages with the highest BM25, best first, and their scores."""
        query = _any(tantivy.Query.boost_query(_term(term), boost) for term, boost in boosts.items())
        hits = self._searcher.search(_within(query, groups), count, count=False).hits
        passages = self._searcher.fast_field_values("passage", [address for _, address in hits])
        return np.array(passages, np.int64), np.array([score for score, _ in hits])


def _any(queries: Iterable[tantivy.Query]) -> tantivy.Query:
    return tantivy.Query.boolean_query([(tantivy.Occur.Should, query) for query in queries])


def _within(query: tantivy.Query, groups: list[int] | None) -> tantivy.Query:
    if groups is None:
        return query
    member = tantivy.Query.const_score_query(_any(tantivy.Query.term_query(_SCHEMA, "groups", n) for n in groups), 0)
    return tantivy.Query.boolean_query([(tantivy.Occur.Must, query), (tantivy.Occur.Must, member)])


def _term(term: str) -> tantivy.Query:
    return tantivy.Query.term_query(_SCHEMA, "terms", term, index_option="freq")
