"""How one group of runs differs from another in success, steps and cost."""

from collections.abc import Mapping, Sequence
from math import sqrt

from loop_client.results.outcomes import KindDifference, MeanDifference, OutcomeDifference
from loop_pipeline.outcomes.intervals import ALPHA, MIN_UNITS, fixed_radius, sequential_radius
from loop_pipeline.outcomes.totals import Moments

Measured = Mapping[str, Moments]
"""`success`, `steps` and `cost` of one group's runs."""
_EFFECT_IN_DEVIATIONS = 0.2  # for success, a difference of 10 points at a rate of one half


def outcome_difference(
    strata: Sequence[tuple[Measured, Measured]], *, sequential: bool, alpha: float = ALPHA
) -> OutcomeDifference:
    """Each stratum is a pair of A and B. With `sequential`, the intervals hold however often they are looked at."""
    pairs = {
        name: [(a[name], b[name]) for a, b in strata if a[name].count and b[name].count]
        for name in ("success", "steps", "cost")
    }
    success = _difference(pairs["success"], sequential, alpha, is_rate=True)
    low, high = success.interval if success and success.interval else (-1, 1)
    unclear = "no clear difference" if success and success.interval else "too early to tell"
    return OutcomeDifference(
        difference=success.difference if success else None,
        interval=(max(low, -1), min(high, 1)),
        verdict="better" if low > 0 else "worse" if high < 0 else unclear,
        runs_a=sum(a.count for a, _ in pairs["success"]),
        runs_b=sum(b.count for _, b in pairs["success"]),
        steps=_difference(pairs["steps"], sequential, alpha),
        cost=_difference(pairs["cost"], sequential, alpha),
    )


def kind_differences(
    strata: Mapping[str, tuple[Measured, Measured]], names: Mapping[str, str], *, sequential: bool
) -> list[KindDifference]:
    """The kinds share one chance of error, or among twenty equal ones one would seem to differ."""
    found = [
        KindDifference(
            **dict(outcome_difference([pair], sequential=sequential, alpha=ALPHA / len(strata))),
            group=kind,
            name=names.get(kind, kind),
        )
        for kind, pair in strata.items()
    ]
    return sorted(found, key=lambda each: (each.verdict != "worse", each.difference or 0, each.group))


def _difference(
    pairs: list[tuple[Moments, Moments]], sequential: bool, alpha: float, is_rate: bool = False
) -> MeanDifference | None:
    """The Mantel-Haenszel difference: both sides get the same weight in each stratum, so the mix cancels out."""
    if not pairs:
        return None
    weighted = [(a.count * b.count / (a.count + b.count), a, b) for a, b in pairs]
    weight = sum(w for w, _, _ in weighted)
    difference = sum(w * (b.mean - a.mean) for w, a, b in weighted) / weight
    # The pooled variance holds in strata of two runs, and the separate ones where the sides vary unequally.
    pooled = sum(w * (a + b).variance for w, a, b in weighted)
    separate = sum(w**2 * (a.variance / a.count + b.variance / b.count) for w, a, b in weighted)
    variance = (max(pooled, separate) + 0.25 * is_rate) / weight**2  # one toss of a coin, in case all runs agree
    fewest = min(sum(a.count for a, _ in pairs), sum(b.count for _, b in pairs))
    if fewest < (MIN_UNITS if sequential else 1 if is_rate else 10):
        return MeanDifference(difference=difference, interval=None)
    if sequential and variance:
        radius = sequential_radius(variance, alpha, 0.1 if is_rate else _EFFECT_IN_DEVIATIONS * sqrt(variance * weight))
    else:
        radius = fixed_radius(variance, alpha)
    return MeanDifference(difference=difference, interval=(difference - radius, difference + radius))
