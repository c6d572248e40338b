"""How close words are in meaning, on a scale that is much the same for every embedding model."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.text.terms import terms

_WORD = re.compile(r"[々一-鿿]{1,12}|[ァ-ヺー]{2,20}|[^\W\d_々一-鿿ぁ-ヿ]{3,30}")
_MOST_KEPT = 50_000
# Model-written, and about nothing in common. Their mean is what a model gives to any text, and is taken off.
_ANYTHING = """Help something like know river name water plants balcony choir rehearses old library bread rise warm
kitchen need paint fence before winter tell story lighthouse keeper neighbour collects stamps fossils explain
volcanoes form want teach puppy new trick draw map museum garden chess harder learn violin
庭 桜 咲 写真 撮 冷蔵庫 野菜 作 図書館 歴史 本 探 ピアノ 練習方法 教"""


@lru_cache(maxsize=8192)
def words_in(text: str) -> list[str]:
    """The distinct words that carry meaning."""
    return [word for word in dict.fromkeys(_WORD.findall(text.casefold())) if terms(word)]


class CentredVectors:
    """Keeps the vectors that it has made, since the same words come back at each refresh."""

    def __init__(self, embedder: Embedder) -> None:
        self.model, self._embedder = embedder.model, embedder
        self._kept: dict[str, np.ndarray] = {}

    def of_words(self, words: Sequence[str]) -> np.ndarray:
        if not words:
            return np.zeros((0, len(self._any_word)), np.float32)
        vectors = self._vectors(words) - self._any_word
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    @cached_property
    def _any_word(self) -> np.ndarray:
        return self._vectors(words_in(_ANYTHING)).mean(axis=0)

    def _vectors(self, texts: Sequence[str]) -> np.ndarray:
        kept = self._kept = self._kept if len(self._kept) < _MOST_KEPT else {}
        if new := [text for text in dict.fromkeys(texts) if text not in kept]:
            kept.update(zip(new, self._embedder.embed_passages(new), strict=True))
        return np.array([kept[text] for text in texts])
