"""Puts every model's cosines on one scale, on which 0 is chance and 1 the same text.

Unrelated texts score about 0 with one model and 0.75 with another, and the level moves with a store's language and
style. So it is measured: as the mean cosine between the store's own entries and queries that mean nothing.
"""

import random
from functools import lru_cache
from string import ascii_lowercase

import numpy as np

from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding.embedder import Embedder


@lru_cache(maxsize=8)
def nonsense_vector(embedder: Embedder) -> np.ndarray:
    """The mean of some queries of random letters."""
    letters = random.Random(0)
    texts = [" ".join("".join(letters.choices(ascii_lowercase, k=size)) for size in (4, 7, 3, 5, 6)) for _ in range(16)]
    return embedder.embed_queries(texts).mean(axis=0)


def chance_level(nonsense: np.ndarray, centre: np.ndarray) -> float:
    if (chance := float(nonsense @ centre)) > 0.99:
        raise Outage("The embedding model cannot tell the entries from nonsense. Set another LOOP_EMBEDDING_MODEL.")
    return chance


def similarity(cosines: np.ndarray, chance: float) -> np.ndarray:
    return (cosines - chance) / (1 - chance)
