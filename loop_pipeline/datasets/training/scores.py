"""Compares two models on the same examples. Examples of one task rise and fall together, so a task counts once."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev

Results = Mapping[str, Sequence[tuple[str, bool]]]
"""By measure: for each example that it applies to, the task and whether the model was right."""


@dataclass(frozen=True)
class RateEstimate:
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Score:
    tasks: int
    examples: int
    base: RateEstimate
    tuned: RateEstimate
    gain: RateEstimate


def compare(base: Results, tuned: Results) -> dict[str, Score]:
    """The intervals of the gains hold all together 95 times in 100, so that more measures give no more luck."""
    measures, scores = [name for name in base if base[name]], {}
    for name in measures:
        before, after = by_task(base[name]), by_task(tuned[name])
        gains = [late - early for early, late in zip(before, after, strict=True)]
        scores[name] = Score(
            len(before), len(base[name]), rate(before), rate(after), _gain(gains, 0.05 / len(measures))
        )
    return scores


def is_better(scores: Mapping[str, Score]) -> bool:
    """Surely better in some measure, and surely worse in none."""
    gains = [score.gain for score in scores.values()]
    return any(gain.low > 0 for gain in gains) and not any(gain.high < 0 for gain in gains)


def by_task(results: Sequence[tuple[str, bool]]) -> list[float]:
    tasks = defaultdict(list)
    for task, right in results:
        tasks[task].append(right)
    return [fmean(rights) for rights in tasks.values()]


def rate(shares: list[float]) -> RateEstimate:
    """With Wilson's 95% interval."""
    share, weight = fmean(shares), NormalDist().inv_cdf(0.975) ** 2 / len(shares)
    middle, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return RateEstimate(share, max((middle - reach) / (1 + weight), 0), min((middle + reach) / (1 + weight), 1))


def _gain(gains: list[float], risk: float) -> RateEstimate:
    """A paired t interval. One made-up win and one loss keep a few tasks that agree from looking certain."""
    from scipy.stats import t

    padded = [*gains, 1, -1]
    reach = float(t.ppf(1 - risk / 2, len(padded) - 1)) * stdev(padded) / math.sqrt(len(padded))
    return RateEstimate(fmean(gains), max(fmean(padded) - reach, -1), min(fmean(padded) + reach, 1))
