"""What other values would have made of logged searches, and whether held-out searches favour one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

# A logged search is seldom a stray question, against which the model's starting threshold was set. So a hit below it
# must be accepted two times in three to pay, and one above it one time in three.
COST_BELOW_START, COST_ABOVE_START = 2, 0.5
_PRIOR_RATINGS, _FALL_PER_STEP = 4, 0.1  # how much the guess at a step of the score weighs, and how it is made
_HIT_COST = 0.02  # a rank pays if the answers use this share of its hits
_DRAWS, _SURE, _LEAST_GAIN, _MIN_UNITS = 200, 2.33, 0.002, 10

Worth = Callable[[np.ndarray], np.ndarray]
"""From rows of weights, one weight for each search, to rows of each option's worth per search."""


@dataclass(frozen=True)
class ChosenValue:
    value: float
    gain: float
    """Per held-out search, over the present value."""
    error: float


def choose(options: Sequence[float], present: float, worth: Worth, units: Sequence[str]) -> ChosenValue | None:
    """The best option for one half of the users, if the other half is 99% sure that it beats the present one.

    Each user or anonymous conversation weighs the same. The error is that of a Bayesian bootstrap over them.
    """
    names, index, sizes = np.unique(units, return_inverse=True, return_counts=True)
    held_out = np.array([crc32(name.encode()) % 2 for name in names], bool)
    if min(held_out.sum(), (~held_out).sum()) < _MIN_UNITS:
        return None
    first, now = worth((~held_out / sizes)[np.newaxis, index])[0], list(options).index(present)
    best = max(range(len(options)), key=lambda n: (round(first[n], 9), -abs(options[n] - present)))
    draws = np.random.default_rng(0).exponential(size=(_DRAWS, len(names)))
    worths = worth((draws * held_out / sizes)[:, index])
    gains = worths[:, best] - worths[:, now]
    choice = ChosenValue(options[best], float(gains.mean()), float(gains.std()))
    return choice if choice.gain > max(_SURE * choice.error, _LEAST_GAIN) else None


def threshold_worth(
    options: Sequence[float], start: float, scores: np.ndarray, verdicts: np.ndarray, recent: np.ndarray
) -> Worth:
    """Accepted searches less the cost of rejected ones. `options` ascend, and a verdict is 1, -1 or 0.

    The `recent` searches tell how often the best hit has each score, and the rated ones how often such a hit is
    accepted. Where nobody has seen one, that is taken to be half of the time or, below `start`, a little less often
    than in the step above.
    """
    steps = np.digitize(scores, options)[:, np.newaxis] == np.arange(1, len(options) + 1)
    costs = np.where(np.array(options) < start, COST_BELOW_START, COST_ABOVE_START)

    def worth(weights: np.ndarray) -> np.ndarray:
        liked, rated = (weights * (verdicts > 0)) @ steps, (weights * (verdicts != 0)) @ steps
        rates = np.full((len(weights), len(options) + 1), 0.5)
        for step in reversed(range(len(options))):
            guess = rates[:, step + 1] - _FALL_PER_STEP if options[step] < start else 0.5
            rates[:, step] = (liked[:, step] + _PRIOR_RATINGS * guess) / (rated[:, step] + _PRIOR_RATINGS)
        by_step = _mean(weights * recent, steps) * (rates[:, :-1] - costs * (1 - rates[:, :-1]))
        return by_step[:, ::-1].cumsum(1)[:, ::-1]

    return worth


def top_k_worth(options: Sequence[int], used: np.ndarray, shown: np.ndarray, found: np.ndarray) -> Worth:
    """Hits that answers use, less a little for each hit. The arrays are by search and rank.

    A hit that was `found` but never `shown` is taken to be used half as often as the one above it.
    """

    def worth(weights: np.ndarray) -> np.ndarray:
        seen = weights @ shown
        rates = (weights @ used) / np.maximum(seen, 1e-9)
        for rank in range(1, rates.shape[1]):
            rates[:, rank] = np.where(seen[:, rank] > 0, rates[:, rank], rates[:, rank - 1] / 2)
        return (_mean(weights, found) * (rates - _HIT_COST)).cumsum(1)[:, np.array(options) - 1]

    return worth


def mean_worth(values: np.ndarray) -> Worth:
    """`values` are by search and option."""
    return lambda weights: _mean(weights, values)


def _mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return weights @ values / np.maximum(weights.sum(1, keepdims=True), 1e-9)
