"""Whether two sentences mean the same to the embedding model."""

from collections.abc import Callable
from functools import cached_property, lru_cache

from loop_pipeline.models.embedding.embedder import Embedder

# Cosines differ widely between models, so each is compared with the same model's cosines for these model-written pairs.
_REWORDED = (
    ("The museum is closed on Mondays.", "The museum does not open on Mondays."),
    ("Dogs must be kept on a lead.", "You have to keep your dog on a leash in the park."),
    ("The library lends books for three weeks.", "図書館の本は3週間借りられます。"),
    ("駐車場は建物の裏にあります。", "車は建物の裏側に停められます。"),
)


class Similarity:
    """Loads the model when it is first asked something."""

    def __init__(self, embedder: Callable[[], Embedder]) -> None:
        # One text at a time: a quantised model's vector can depend on the rest of its batch.
        self._vector = lru_cache(maxsize=20_000)(lambda text: embedder().embed_passages([text])[0])

    def same_meaning(self, first: str, second: str) -> bool:
        """It overlooks a changed number, name or negation: check those first."""
        return self._cosine(first, second) >= self._least

    def _cosine(self, first: str, second: str) -> float:
        return float(self._vector(first) @ self._vector(second))

    @cached_property
    def _least(self) -> float:
        return min(self._cosine(*pair) for pair in _REWORDED)
