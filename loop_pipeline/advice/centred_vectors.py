"""How close words and sentences are in meaning, on a scale that is much the same for every embedding model."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from loop_pipeline.models.embedding.embedder import Embedder
from loop_pipeline.text.terms import terms

_WORD = re.compile(r"[々一-鿿]{1,12}|[ァ-ヺー]{2,20}|[^\W\d_々一-鿿ぁ-ヿ]{3,30}")
_MOST_KEPT = 50_000
# Model-written, and about nothing in common. Their mean is what a model gives to any text, and is taken off.
_ANYTHING = """Could you help me with something?
I would like to know how the river got its name.
Please water the plants on the balcony.
The choir rehearses in the old library.
Why does bread rise in a warm kitchen?
I need to paint the fence before winter.
Tell me a story about a lighthouse keeper.
My neighbour collects stamps and fossils.
Can you explain how volcanoes form?
We want to teach the puppy a new trick.
Draw a map of the museum garden.
Is chess harder to learn than the violin?
庭の桜が咲いたので写真を撮りたいです。
冷蔵庫の野菜で何を作れますか。
図書館で歴史の本を探してください。
ピアノの練習方法を教えてください。""".splitlines()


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
        return self._centred(words, self._any_word)

    def of_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        return self._centred(sentences, self._any_sentence)

    @cached_property
    def _any_word(self) -> np.ndarray:
        return self._vectors(words_in(" ".join(_ANYTHING))).mean(axis=0)

    @cached_property
    def _any_sentence(self) -> np.ndarray:
        return self._vectors(_ANYTHING).mean(axis=0)

    def _centred(self, texts: Sequence[str], centre: np.ndarray) -> np.ndarray:
        if not texts:
            return np.zeros((0, len(centre)), np.float32)
        vectors = self._vectors(texts) - centre
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

    def _vectors(self, texts: Sequence[str]) -> np.ndarray:
        kept = self._kept = self._kept if len(self._kept) < _MOST_KEPT else {}
        if new := [text for text in dict.fromkeys(texts) if text not in kept]:
            kept.update(zip(new, self._embedder.embed_passages(new), strict=True))
        return np.array([kept[text] for text in texts])
