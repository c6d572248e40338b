"""Groups texts that are no entries, such as unanswered questions, as topics are grouped. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loop_pipeline.knowledge.topics.background import without_background
from loop_pipeline.knowledge.topics.clustering import Centring, place
from loop_pipeline.knowledge.topics.naming import Namer
from loop_pipeline.models.embedding.embedder import Embedder


@dataclass(frozen=True)
class Group:
    name: str
    members: list[int]
    """The indexes of its texts, the most typical first."""


def group_texts(
    texts: Sequence[str], vectors: np.ndarray, embedder: Embedder, weights: Sequence[float] | None = None
) -> list[Group]:
    """The heaviest group first. Memory grows with the square of the texts: 5,000 take about 400 MB."""
    if not texts:
        return []
    vectors = without_background(texts, vectors, embedder)
    space = Centring.of(vectors, np.ones(len(texts)))
    points, namer = space.directions(vectors), Namer(texts)
    placed, groups = place(points, points[:0], space.least_likeness), []
    for number in np.argsort(-np.bincount(placed, weights), kind="stable"):
        (members,) = np.nonzero(placed == number)
        members = members[np.argsort(-points[members] @ points[members].mean(axis=0), kind="stable")]
        groups.append(Group(namer.name([texts[index] for index in members.tolist()]), members.tolist()))
    return groups
