"""What users asked for: as it is kept, as a vector of its terms, and in the sentences that are typical of a task."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import log, sqrt

import numpy as np
from scipy import sparse

from loop_pipeline.text.comparison import sentences, subjects
from loop_pipeline.text.masking import PLACEHOLDER, Masker
from loop_pipeline.text.terms import terms

_LONGEST_MESSAGE = 1_000
_WORD = re.compile(r"[\w#@./:-]+", re.ASCII)
_NAME = re.compile(r"(?<=[\w,] )(?!I\b)[A-Z]|[\d@\[<\"“「]|(?:様|さん|と申します)")


def plain_request(masked: str) -> str:
    """Without placeholders, numbers and codes. They say who asked, and not what for."""
    text = _WORD.sub(_unless_a_value, PLACEHOLDER.sub("", masked))
    return "\n".join(" ".join(line.split()) for line in text.splitlines() if line.strip())[:_LONGEST_MESSAGE]


def quotable(said: str, masker: Masker, values: set[str]) -> list[str]:
    """The first sentences that hold no name or number, and none of the folded `values` that went to a tool."""
    found = []
    for sentence in sentences_in(said[:_LONGEST_MESSAGE])[:4]:
        folded = sentence.casefold()
        if len(sentence) > 160 or _NAME.search(sentence) or len(subjects(sentence)) < 2:
            continue
        parts = {folded[start:end].strip(" .,!?") for start, end in _spans(folded)}
        if values.isdisjoint(part for part in parts if len(part) > 1) and masker.mask(sentence) == sentence:
            found.append(sentence)
    return found


def sentences_in(text: str) -> list[str]:
    return [sentence.strip() for line in text.splitlines() for sentence in sentences(line)]


@lru_cache(maxsize=8192)
def term_counts(text: str) -> Counter[str]:
    return Counter(terms(text))


@lru_cache(maxsize=8192)
def pair_counts(text: str) -> Counter[str]:
    """Of the terms that follow each other in a sentence."""
    return Counter(" ".join(pair) for sentence in sentences_in(text) for pair in pairwise(terms(sentence)))


class TermSpace:
    """TF-IDF over some requests."""

    def __init__(self, texts: Sequence[str], count: Callable[[str], Counter[str]] = term_counts) -> None:
        self._count = count
        counts = self._counts = Counter(term for text in texts for term in count(text))
        self._size = len(texts)
        self._columns = {term: column for column, term in enumerate(sorted(counts))}
        self.weights = {term: 1 + log((1 + len(texts)) / (1 + n)) for term, n in counts.items()}

    def vectors(self, texts: Iterable[str]) -> sparse.csr_array:
        """A unit row for each text. Terms that no request had are left out."""
        data, columns, ends = [], [], [0]
        for text in texts:
            row = {t: (1 + log(n)) * self.weights[t] for t, n in self._count(text).items() if t in self.weights}
            length = sqrt(sum(weight**2 for weight in row.values()))
            data += [weight / length for weight in row.values()]
            columns += [self._columns[term] for term in row]
            ends.append(len(data))
        return sparse.csr_array((np.array(data), columns, ends), shape=(len(ends) - 1, len(self._columns) or 1))

    def dense(self, profile: dict[str, float]) -> np.ndarray:
        """A profile as a unit vector in this space."""
        vector = np.zeros(len(self._columns) or 1)
        for term in sorted(profile.keys() & self._columns.keys()):
            vector[self._columns[term]] = profile[term] * self.weights[term]
        return vector / (np.linalg.norm(vector) or 1)

    def profile(self, requests: Sequence[str], name: str) -> dict[str, float]:
        """The terms that mark one task: common in its requests and rare in others, or part of its name."""
        counts = Counter(term for text in requests for term in term_counts(text))
        others = self._size - len(requests) + 1
        leads = {term: count / len(requests) - (self._counts[term] - count) / others for term, count in counts.items()}
        profile = {term: lead for term, lead in leads.items() if lead > 0}
        top = max(profile.values(), default=1)
        return {term: weight / top for term, weight in profile.items()} | dict.fromkeys(terms(name), 1.0)


def most_typical(candidates: Iterable[str], profile: dict[str, float]) -> list[str]:
    def fit(sentence: str) -> float:
        found = term_counts(sentence)
        return sum(profile.get(term, 0) ** 2 for term in found) / sqrt(len(found) + 3)

    return sorted(set(candidates), key=lambda sentence: (-fit(sentence), sentence))


def _unless_a_value(word: re.Match[str]) -> str:
    return word[0][len(word[0].rstrip(".")) :] if re.search(r"[\d@]", word[0]) else word[0]


def _spans(text: str) -> Iterable[tuple[int, int]]:
    """Runs of up to four words, and of up to twelve characters where there are no spaces."""
    if not text.isascii():
        return ((start, start + size) for start in range(len(text)) for size in range(2, 13))
    words = [word.span() for word in re.finditer(r"\S+", text)]
    return ((first[0], last[1]) for index, first in enumerate(words) for last in words[index : index + 4])
