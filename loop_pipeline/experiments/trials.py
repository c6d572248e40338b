"""The sequential test that compares a version on trial with the active one.

A version's score is the share of turns that found something, times the accept rate among the rated ones of those. So
a search that returns nothing is a failure, whether or not anyone rates it, and other unrated turns count for neither
side. Each unit of assignment weighs the same, and the variance is taken between units.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from loop_pipeline.experiments.evidence import TurnCounts
from loop_pipeline.outcomes.intervals import MIN_UNITS, sequential_radius


@dataclass(frozen=True)
class TrialResult:
    active_score: float
    candidate_score: float
    low: float
    """With `high`, the interval of the candidate's score minus the active version's."""
    high: float
    active_units: int
    candidate_units: int

    @property
    def has_interval(self) -> bool:
        return min(self.active_units, self.candidate_units) >= MIN_UNITS

    @property
    def outcome(self) -> Literal["promote", "drop"] | None:
        return "promote" if self.low > 0 else "drop" if self.high < 0 else None

    def __str__(self) -> str:
        return (
            f"score {self.candidate_score:.2f} against {self.active_score:.2f}, difference {self.low:+.2f} to "
            f"{self.high:+.2f}, from {self.candidate_units + self.active_units:,} users or conversations"
        )


def compare(active: TurnCounts, candidate: TurnCounts, alpha: float, cost: float = 0) -> TrialResult:
    """With a `cost`, a rejected answer is that much worse than none."""
    (old, old_variance), (new, new_variance) = _score(active, cost), _score(candidate, cost)
    units = _units_with_verdict(active), _units_with_verdict(candidate)
    if min(units) < MIN_UNITS:
        return TrialResult(old, new, -1, 1, *units)
    radius = sequential_radius(old_variance + new_variance, alpha)
    return TrialResult(old, new, max(new - old - radius, -1 - cost), min(new - old + radius, 1 + cost), *units)


def _units_with_verdict(sample: TurnCounts) -> int:
    return int(np.count_nonzero((sample.found_rated > 0) | (sample.found < sample.turns)))


def _score(sample: TurnCounts, cost: float) -> tuple[float, float]:
    """The score, and its variance by the delta method."""
    # Three made-up units (accepted, rejected, empty) keep the variance above zero while all real ones agree.
    found = np.append(sample.found / sample.turns, [1, 1, 0])
    rated = np.append(sample.found_rated / sample.turns, [1, 1, 0])
    accepted = np.append(sample.found_accepted / sample.turns, [1, 0, 0])
    rate = accepted.sum() / rated.sum()
    influence = rate * found + found.mean() * (accepted - rate * rated) / rated.mean()
    influence = (1 + cost) * influence - cost * found
    return float(found.mean() * (rate - cost * (1 - rate))), float(influence.var(ddof=1) / len(found))
