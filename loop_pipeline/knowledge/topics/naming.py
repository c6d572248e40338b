"""Names a group by the phrases that are common in its texts and rare in others."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import log

from loop_pipeline.text.comparison import subjects
from loop_pipeline.text.masking import PLACEHOLDER
from loop_pipeline.text.terms import terms

PHRASES_IN_A_NAME = 3
UNNAMED = "untitled"
_READ = 600  # characters of each text
_JAPANESE = "々一-鿿ぁ-ヿ"
_WORD = re.compile(rf"[々一-鿿]{{2,8}}|[ァ-ヺー]{{2,20}}|(?<![\d'’])[^\W\d_{_JAPANESE}]{{3,24}}(?![\da-z]|['’]t)")
_PAIR_WEIGHT = 1.5  # two words that keep coming together say more than either
_Key = tuple[str, ...]


@dataclass(frozen=True)
class Phrase:
    text: str
    places: list[tuple[int, int]]
    """The texts that have it, by their index, and where it starts in each."""


class Namer:
    def __init__(self, others: Sequence[str]) -> None:
        """`others` is a sample of all the texts."""
        counts = Counter(key for text in others for key in _phrases_in(text[:_READ]))
        self._usual = {key: count / (len(others) + 10) for key, count in counts.items()}

    def phrases(self, texts: Sequence[str], most: int = PHRASES_IN_A_NAME) -> list[Phrase]:
        """Best first, and with no word twice. Of equals, the one that comes first in the texts wins."""
        found = defaultdict(list)
        for index, text in enumerate(texts):
            for key, (start, written) in _phrases_in(text[:_READ]).items():
                found[key].append((written, index, start))

        def score(key: _Key) -> float:
            share = len(found[key]) / len(texts)
            pair = 1 if len(key) == 1 else _PAIR_WEIGHT if len(found[key]) > 1 else 0.5
            return pair * share * log(1 + share / (self._usual.get(key, 0) + 0.02))

        chosen: list[Phrase] = []
        used: set[str] = set()
        for key in sorted(found, key=score, reverse=True):
            if len(chosen) < most and used.isdisjoint(key):
                used.update(key)
                usual = Counter(written for written, _, _ in found[key]).most_common(1)[0][0]
                chosen.append(Phrase(usual, [(index, start) for each, index, start in found[key] if each == usual]))
        return chosen

    def name(self, texts: Sequence[str]) -> str:
        return ", ".join(phrase.text for phrase in self.phrases(texts)) or UNNAMED


@lru_cache(maxsize=8192)
def _phrases_in(text: str) -> dict[_Key, tuple[int, str]]:
    """Words and pairs of words by their stems, each with where it first stands and how it is written there."""
    words = list(_words(PLACEHOLDER.sub(lambda masked: "." * len(masked[0]), text)))
    pairs = [
        (first + second, start, end)
        for (first, start, middle), (second, after, end) in pairwise(words)
        if text[middle:after] in ("", " ", "の")
    ]
    found: dict[_Key, tuple[int, str]] = {}
    for key, start, end in words + pairs:
        found.setdefault(key, (start, text[start:end]))
    return found


def _words(text: str) -> Iterator[tuple[_Key, int, int]]:
    for word in _WORD.finditer(text):
        if subjects(word[0]) and (stems := terms(word[0])):
            yield (stems[0] if word[0].isascii() else word[0].casefold(),), *word.span()
