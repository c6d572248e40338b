"""Confidence intervals, for rates and for differences between two groups."""

from math import log, sqrt
from statistics import NormalDist

ALPHA = 0.05
MIN_UNITS = 50
"""In each group, before a confidence sequence is given: enough for the normal approximation."""


def wilson(total: float, count: int) -> tuple[float, float]:
    """For a mean of values from 0 to 1. None of those varies more than a coin, so it holds for graded values too."""
    mean, z = total / count, NormalDist().inv_cdf(1 - ALPHA / 2)
    middle = (total + z**2 / 2) / (count + z**2)
    radius = z * sqrt(total * (1 - mean) + z**2 / 4) / (count + z**2)
    return max(min(middle - radius, mean), 0), min(max(middle + radius, mean), 1)


def fixed_radius(variance: float, alpha: float) -> float:
    """Half the width of an interval that is looked at once."""
    return NormalDist().inv_cdf(1 - alpha / 2) * sqrt(variance)


def sequential_radius(variance: float, alpha: float, effect: float = 0.1) -> float:
    """Half the width of a normal-mixture confidence sequence, which holds at all looks together.

    It is tightest at about the time when a difference of `effect` shows.
    """
    spread = 1 + variance / effect**2
    return sqrt(variance * spread * (log(spread * effect**2 / variance) - 2 * log(alpha)))
