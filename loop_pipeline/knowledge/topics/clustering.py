"""Places vectors in the groups that exist, and founds groups for the rest. Nothing that was placed before moves.

The number of groups is not given. It follows from how alike the members of one must be.
"""

from dataclasses import dataclass
from math import log10

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

NOWHERE = -1
_PARENT_LIKENESS = 0.1
_FEWEST = 3  # members of a group that can draw others to it
_LEFTOVER = 0.6  # of the usual likeness: enough among those that fit no group
_DOUBT = 20  # the mean of a few vectors says little of what a store is about, so it counts as if with this many zeros


@dataclass(frozen=True)
class Centring:
    """What all of a store's texts share tells none of them apart, so likeness is measured from their mean."""

    centre: np.ndarray
    size: float

    @classmethod
    def of(cls, vectors: np.ndarray, weights: np.ndarray) -> "Centring":
        return cls((weights @ vectors / (weights.sum() + _DOUBT)).astype(np.float32), weights.sum())

    @property
    def least_likeness(self) -> float:
        """The more texts there are, the finer their groups."""
        return min(0.17 + 0.05 * log10(max(self.size, 1)), 0.4)

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self.centre)


def place(points: np.ndarray, known: np.ndarray, least: float) -> np.ndarray:
    """A group for each point: a row of `known`, or a new one with a higher number. Both hold unit vectors."""
    linked = _link(points, least)
    founded = unit(means(points, linked))[np.bincount(linked) >= _FEWEST]
    founded = founded[nearest(founded, known, (1 + least) / 2) == NOWHERE]  # or it is more of a known group
    for _ in range(3):
        groups = nearest(points, np.vstack([known, founded]), least)
        if (new := groups >= len(known)).any():
            founded = unit(means(points[new], groups[new]))
    return _with_the_rest(groups, points, len(known), _LEFTOVER * least)


def place_under(groups: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A parent for each group's direction. A row of `known` is the mean of the directions of a parent's groups."""
    return _with_the_rest(nearest(groups, known, _PARENT_LIKENESS), groups, len(known), _PARENT_LIKENESS)


def nearest(points: np.ndarray, centres: np.ndarray, least: float) -> np.ndarray:
    if not len(centres):
        return np.full(len(points), NOWHERE)
    likeness = points @ centres.T
    return np.where(likeness.max(axis=1) >= least, likeness.argmax(axis=1), NOWHERE)


def means(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A row for each group, in the order of their numbers."""
    _, rows, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), points.shape[1]), np.float32)
    np.add.at(sums, rows, points)
    return sums / sizes[:, None].astype(np.float32)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def _with_the_rest(groups: np.ndarray, points: np.ndarray, known: int, least: float) -> np.ndarray:
    """The points that fit nowhere form groups among themselves. New groups are numbered without gaps."""
    rest = groups == NOWHERE
    groups[rest] = groups.max(initial=known) + 1 + _link(points[rest], least)
    new = groups >= known
    groups[new] = known + np.unique(groups[new], return_inverse=True)[1]
    return groups


def _link(points: np.ndarray, least: float) -> np.ndarray:
    """Average linkage: two groups merge while their members are, on average, at least this alike."""
    if len(points) < 2:
        return np.zeros(len(points), int)
    distances = squareform(1 - points @ points.T, checks=False).clip(0)
    return fcluster(linkage(distances, "average"), 1 - least, "distance") - 1
