"""Whether searches went worse in one period than in an earlier one."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from math import log, sqrt
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from loop_pipeline.experiments.evidence import TurnCounts
from loop_pipeline.settings import Settings

Measure = Literal["accept_rate", "regeneration_rate", "mean_hits"]
Counts = tuple[NDArray[np.float64], NDArray[np.float64]]
"""Per unit: successes, and out of how many."""

WINDOWS = (timedelta(days=1), timedelta(hours=1))
BASELINE = timedelta(days=14)
_FALSE_ALARMS_A_DAY = 0.005
_LOOKS = 10  # watching a sliding window all the time errs about as often as this many separate looks at it
_MIN_TURNS = 10


@dataclass(frozen=True)
class Drop:
    measure: Measure
    before: float
    after: float
    turns: int
    z: float
    """How far from chance, in standard deviations."""

    def __str__(self) -> str:
        name, moved = self.measure.replace("_", " "), "rose" if self.after > self.before else "fell"
        return f"{name} {moved} from {self.before:.2f} to {self.after:.2f} over {self.turns:,} turns"


def alarms(before: TurnCounts, after: TurnCounts, window: timedelta, segments: int, settings: Settings) -> list[Drop]:
    """The drops that deserve an alert. One budget of false alarms is shared by all windows, measures and segments."""
    tests_a_day = _LOOKS * (timedelta(days=1) / window) * len(WINDOWS) * 3 * segments
    bar = NormalDist().inv_cdf(1 - _FALSE_ALARMS_A_DAY / tests_a_day)
    return [drop for drop in drops(before, after, settings) if drop.z > bar]


def drops(before: TurnCounts, after: TurnCounts, settings: Settings) -> Iterator[Drop]:
    """Each measure that got worse by enough to matter, whether or not by chance."""
    accepts = _compare("accept_rate", (before.accepted, before.rated), (after.accepted, after.rated))
    if accepts and accepts.before - accepts.after > settings.alert_min_change:
        yield accepts
    again = _compare("regeneration_rate", (before.regenerated, before.turns), (after.regenerated, after.turns))
    if again and again.after - again.before > settings.alert_min_change:
        yield again
    hits = _compare("mean_hits", (before.hits, before.searched), (after.hits, after.searched))
    if hits and hits.after < hits.before * (1 - settings.alert_min_hits_drop):
        yield hits


def _compare(measure: Measure, *periods: Counts) -> Drop | None:
    """A likelihood-ratio test of two proportions, on sizes reduced for how alike a unit's turns are."""
    if min(turns.sum() for _, turns in periods) < _MIN_TURNS:
        return None
    means = [float(total.sum() / turns.sum()) for total, turns in periods]
    # Hits become a share of the most seen. Nothing within 0 and 1 varies more than a coin, so the test stays valid.
    scale = max(1, *(float((total / np.maximum(turns, 1)).max()) for total, turns in periods))
    likeness = _intraclass_correlation([(total / scale, turns) for total, turns in periods])
    sizes = [turns.sum() / (1 + likeness * ((turns**2).sum() / turns.sum() - 1)) for _, turns in periods]
    pooled = float(np.average(means, weights=sizes)) / scale
    deviance = 2 * sum(size * _divergence(mean / scale, pooled) for size, mean in zip(sizes, means, strict=True))
    return Drop(measure, means[0], means[1], int(periods[1][1].sum()), sqrt(max(deviance, 0)))


def _intraclass_correlation(periods: list[Counts]) -> float:
    """From 0, where users don't differ, to 1, where each always says the same. A moment estimate."""
    excess = possible = 0.0
    for total, turns in periods:
        mean = total.sum() / turns.sum()
        excess += ((total - turns * mean) ** 2 - turns * mean * (1 - mean)).sum()
        possible += (turns * (turns - 1)).sum() * mean * (1 - mean)
    return min(max(excess / possible, 0), 1) if possible > 0 else 0


def _divergence(p: float, q: float) -> float:
    return sum(a * log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a > 0 and b > 0)
