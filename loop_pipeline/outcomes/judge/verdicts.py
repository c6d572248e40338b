"""A verdict, how often verdicts agree with known outcomes, and the success rate that allows for their errors."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

from loop_pipeline.outcomes.intervals import wilson

BANDS = 1, 2, 3, 4
"""Surely failed, likely failed, likely succeeded, surely succeeded. Each band is checked by itself."""
_EDGES, _MIDDLES = (0.15, 0.5, 0.85), (0.07, 0.33, 0.67, 0.93)
_FEWEST_CHECKED = 10


@dataclass(frozen=True)
class JudgeVerdict:
    score: float
    """The chance that the task was done."""
    reason: str

    @property
    def band(self) -> int:
        return BANDS[bisect(_EDGES, self.score)]


@dataclass(frozen=True)
class Confusion:
    """For each band, how many of its runs are known to have succeeded, and to have failed."""

    successes: Sequence[int]
    failures: Sequence[int]

    @property
    def checked(self) -> int:
        return sum(self.successes) + sum(self.failures)

    @property
    def agreed(self) -> int:
        return sum(self.failures[:2]) + sum(self.successes[2:])

    @property
    def commoner(self) -> int:
        """How often a judge that always gave the commoner outcome would agree."""
        return max(sum(self.successes), sum(self.failures))

    def trusted_bands(self, agreement: float) -> list[int]:
        """Those that are right at least so often, by the lower end of the interval."""
        return [
            band
            for band, good, bad in zip(BANDS, self.successes, self.failures, strict=True)
            if good + bad and wilson(good if band > 2 else bad, good + bad)[0] >= agreement
        ]

    def corrected_rate(self, unknown: Sequence[int]) -> tuple[float, tuple[float, float]] | None:
        """The success rate of the checked runs together with those of unknown outcome, of which each band has so many.

        Each band's runs are taken to succeed as often as its checked ones did, so labels may be chosen by the score.
        The interval joins those of the bands and of the runs themselves, by the square root of their squares (MOVER).
        """
        if self.checked < _FEWEST_CHECKED or not sum(unknown):
            return None
        runs, rate, below, above = self.checked + sum(unknown), 0.0, [], []
        for good, bad, others, middle in zip(self.successes, self.failures, unknown, _MIDDLES, strict=True):
            share, (low, high) = (good / (good + bad), wilson(good, good + bad)) if good + bad else (middle, (0, 1))
            weight = (good + bad + others) / runs
            rate += weight * share
            below.append(weight * (share - low))
            above.append(weight * (high - share))
        low, high = wilson(min(rate, 1) * runs, runs)
        return rate, (max(rate - hypot(rate - low, *below), 0), min(rate + hypot(high - rate, *above), 1))
