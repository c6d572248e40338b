"""The measures of one question's hits, and intervals for their means."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2
from statistics import fmean

from loop_pipeline.outcomes.intervals import ALPHA, fixed_radius, wilson

RATES = ("score", "recall_at_k", "mrr", "ndcg_at_k", "no_hit_accuracy")


def measure(hits: Sequence[str], targets: Sequence[frozenset[str]], k: int) -> dict[str, float]:
    """The rates that apply to the question. Any one of a target's entries finds it, and a second adds nothing."""
    if not targets:
        return dict.fromkeys(("score", "no_hit_accuracy"), float(not hits))
    firsts = [next((rank for rank, hit in enumerate(hits[:k], 1) if hit in target), 0) for target in targets]
    ranks = sorted(set(firsts) - {0})
    ideal = sum(1 / log2(rank + 1) for rank in range(1, min(k, len(targets)) + 1))
    ndcg = sum(1 / log2(rank + 1) for rank in ranks) / ideal
    recall = fmean(rank > 0 for rank in firsts)
    return {"score": ndcg, "recall_at_k": recall, "mrr": 1 / ranks[0] if ranks else 0, "ndcg_at_k": ndcg}


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def mean_of(values: Sequence[float]) -> Estimate:
    return Estimate(fmean(values), *wilson(sum(values), len(values)))


def difference(new: Sequence[float], old: Sequence[float]) -> Estimate:
    """Paired, question by question. Two made-up questions, one won and one lost, keep a small set from seeming sure."""
    changes = [a - b for a, b in zip(new, old, strict=True)]
    padded = [*changes, 1, -1]
    middle = fmean(padded)
    radius = fixed_radius(fmean((change - middle) ** 2 for change in padded) / len(padded), ALPHA)
    return Estimate(fmean(changes), max(middle - radius, -1), min(middle + radius, 1))


def is_regression(change: Estimate, tolerance: float) -> bool:
    """A fall that is beyond the tolerance, or beyond chance."""
    return change.value < -tolerance - 1e-9 or change.high < 0
