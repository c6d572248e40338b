"""Clusters tasks by the terms of their requests and the calls that were made, with no labels and no model.

A term counts as far as the requests that hold it led to the same calls, so names and politeness count for little.
The constants were chosen on WorkBench: see docs/benchmarks/advice.md.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.outcomes.kinds.origins import fold
from loop_pipeline.text.terms import terms

_LEAST_SIMILARITY = 0.45, 0.4
_LEAST_WORDINGS, _SAME_CALLS = 3, 0.75  # groups of fewer requests tell little by their terms, and join by their calls
_CALL_WEIGHT = 0.3
_COMMAND_WEIGHT = 0.7  # each request to a coding agent is worded anew, so its commands say more
_OTHER_CHANGES = np.float32(0.5)  # what is left of the similarity of two requests that led to quite different changes
_LEAST_TERM_WEIGHT = 0.01
_MOST_TERMS, _TERMS_AT_ONCE = 100, 2_000
_COMMAND = "$"


def request_features(request: str) -> list[str]:
    """The first terms, and the pairs of neighbours among them. All numbers and codes are one term."""
    found = [term for term, _ in groupby("#" if re.search(r"\d", term) else term for term in terms(request))]
    found = found[:_MOST_TERMS]
    return sorted({*found, *map(" ".join, pairwise(found))})


def _call_features(task: Task) -> list[str]:
    """The tools, the names of their arguments, and the words that the agent chose for a change, such as a field."""
    found = set()
    for call in task.calls:
        if call.command:
            found |= {_COMMAND + word.rpartition("/")[2] for word in call.action.split()}
            continue
        found.add(call.tool)
        for name, value in call.arguments.items():
            found |= {f"{call.tool} {name}"} if value not in ("", None) else set()
            is_word = isinstance(value, str) and re.fullmatch(r"[^\d@]{1,40}", value)
            if call.changes and is_word and call.origins[name].kind == "agent":
                found.add(f"{call.tool} {name} {fold(value)}")
    return sorted(found)


def cluster(tasks: Sequence[Task]) -> list[int]:
    """A label for each task. Runs of the same request are one point, with all their calls."""
    requests = [tuple(request_features(task.request)) for task in tasks]
    points: dict[tuple[str, ...], list[str]] = {request: [] for request in sorted(requests)}
    changes: dict[tuple[str, ...], list[str]] = {request: [] for request in points}
    for request, task in zip(requests, tasks, strict=True):
        points[request] += _call_features(task)
        changes[request] += task.changes if task.outcome != "failure" else ()
    if len(points) < 2:
        return [0] * len(requests)
    asked, (done, columns) = count_matrix(list(points))[0], count_matrix(list(points.values()))
    is_command = np.array([feature[0] == _COMMAND for feature in columns] or [False])
    same_calls = _cosines(done * np.where(is_command, 1, idf(done)))  # the commonest commands are the routine
    shares = np.array([_call_weight(made) for made in points.values()], np.float32)
    changed = np.array([bool(each) for each in changes.values()])
    discount = np.where(
        np.outer(changed, changed) & (_cosines(count_matrix(list(changes.values()))[0]) == 0), _OTHER_CHANGES, 1
    )
    share, alike = np.minimum.outer(shares, shares), same_calls
    for least in _LEAST_SIMILARITY:  # the second pass also weighs terms by the groups of the first
        same_terms = _cosines(asked * term_weights(asked, alike, _LEAST_TERM_WEIGHT))
        labels = _link(discount * ((1 - share) * same_terms + share * same_calls), least)
        alike = (same_calls + (labels[:, None] == labels)) / 2
    if len(few := np.flatnonzero(np.bincount(labels)[labels] < _LEAST_WORDINGS)) > 1:
        together = np.maximum((discount * same_calls)[np.ix_(few, few)], labels[few, None] == labels[few])
        labels[few] = labels.max() + _link(together, _SAME_CALLS)
    label_of = dict(zip(points, labels.tolist(), strict=True))
    return [label_of[request] for request in requests]


def count_matrix(rows: Sequence[Sequence[str]]) -> tuple[sparse.csr_array, dict[str, int]]:
    """How often each row holds each feature, and the column of each feature."""
    columns = {feature: column for column, feature in enumerate(sorted({each for row in rows for each in row}))}
    counted = [Counter(row) for row in rows]
    counts = np.array([count for row in counted for count in row.values()], np.float32)
    indices = np.array([columns[each] for row in counted for each in row], np.int32)
    ends = np.cumsum([0, *map(len, counted)])
    return sparse.csr_array((counts, indices, ends), shape=(len(rows), len(columns) or 1)), columns


def idf(counts: sparse.csr_array) -> np.ndarray:
    return (1 + np.log((1 + counts.shape[0]) / (1 + (counts > 0).sum(axis=0)))).astype(np.float32)


def unit_rows(vectors: sparse.sparray) -> sparse.csr_array:
    return sparse.csr_array(vectors / np.sqrt((vectors * vectors).sum(axis=1)).clip(1e-9)[:, None])


def _call_weight(features: list[str]) -> float:
    return _COMMAND_WEIGHT if any(each[0] == _COMMAND for each in features) else _CALL_WEIGHT * bool(features)


def _link(similarity: np.ndarray, least: float) -> np.ndarray:
    return fcluster(linkage(squareform((1 - similarity).clip(0), checks=False), "average"), 1 - least, "distance")


def _cosines(vectors: sparse.sparray) -> np.ndarray:
    rows = unit_rows(vectors)
    return (rows @ rows.T).toarray()


def term_weights(asked: sparse.csr_array, alike: np.ndarray, least: float) -> np.ndarray:
    """IDF, times how much more alike the requests with the term are than any two. A rare term is trusted less."""
    alike = alike - np.diag(alike.diagonal())
    usual, holders, by_term = alike.mean(), asked.sum(axis=0), asked.T.tocsr()
    sums = np.zeros(len(holders), np.float32)
    repeated = np.flatnonzero(holders > 1)
    for start in range(0, len(repeated), _TERMS_AT_ONCE):
        rows = by_term[chosen := repeated[start : start + _TERMS_AT_ONCE]]
        sums[chosen] = (rows * (rows @ alike)).sum(axis=1)
    lift = ((sums + usual) / (holders * (holders - 1) + 1) - usual) / (1 - usual)
    return idf(asked) * lift.clip(least) * holders / (holders + 2)
