"""The effect of advice: the runs that were given it against those that were held out at random."""

from collections import defaultdict
from collections.abc import Mapping

from loop_client.results.outcomes import OutcomeComparison
from loop_pipeline.outcomes.differences import kind_differences, outcome_difference
from loop_pipeline.outcomes.rates import kind_names
from loop_pipeline.outcomes.totals import Moments, RunSelection, read_totals
from loop_pipeline.store import Store

_ARMS = "held_out", "advised"


def lift(store: Store, selection: RunSelection) -> OutcomeComparison:
    """A is the held-out runs and B the advised ones. The intervals hold however often they are looked at.

    The arms are random, so they have the same mix of tasks. The overall figure does not adjust for kinds, because a
    run's kind depends on its calls, which advice changes.
    """
    overall = _no_runs()
    kinds: dict[str, tuple[dict[str, Moments], dict[str, Moments]]] = defaultdict(_no_runs)
    for totals in read_totals(store, selection, "task", "arm"):
        kind, arm = totals.key
        for sides in (overall, kinds[kind]) if arm else ():
            _add(sides[_ARMS.index(arm)], totals.moments)
    found = outcome_difference([overall], sequential=True)
    found.runs_a, found.runs_b = (side["success"].count for side in overall)
    return OutcomeComparison(**dict(found), kinds=kind_differences(kinds, kind_names(store), sequential=True))


def _no_runs() -> tuple[dict[str, Moments], dict[str, Moments]]:
    return defaultdict(Moments), defaultdict(Moments)


def _add(side: dict[str, Moments], moments: Mapping[str, Moments]) -> None:
    for name, each in moments.items():
        side[name] += each
