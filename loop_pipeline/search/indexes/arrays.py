"""Sorted ids and runs of rows as NumPy arrays, which cost no Python object for each entry."""

from collections.abc import Iterable, Sequence

import numpy as np


def id_array(ids: Iterable[str]) -> np.ndarray:
    return np.array([each.encode() for each in ids], dtype=bytes)


def union(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Of sorted ids. A stable sort merges them, many times faster than `np.unique` hashes them."""
    ids = np.sort(np.concatenate([id_array([]), *arrays]), kind="stable")
    return ids[firsts_of(ids)]


def firsts_of(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def common(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where two sorted arrays of distinct values hold the same, at a cost that follows the shorter."""
    if len(first) == len(second) and (first == second).all():
        return np.arange(len(first)), np.arange(len(first))
    if len(first) < len(second):
        return common(second, first)[::-1]
    places = np.minimum(np.searchsorted(first, second), len(first) - 1)
    found = np.flatnonzero(first[places] == second)
    return places[found], found


def bounds_of(sizes: Sequence[int]) -> np.ndarray:
    """For runs of these sizes laid end to end: run `n` goes from `bounds[n]` up to `bounds[n + 1]`."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def rows_of(bounds: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """The rows of these runs, end to end."""
    sizes = bounds[runs + 1] - bounds[runs]
    return np.repeat(bounds[runs + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())


def runs_of(bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The run that each row is in."""
    return np.searchsorted(bounds, rows, side="right") - 1


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, largest first."""
    places = np.argpartition(values, -count)[-count:] if count < len(values) else np.arange(len(values))
    return places[np.argsort(-values[places], kind="stable")]
