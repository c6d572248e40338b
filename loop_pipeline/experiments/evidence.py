"""What came of a set of searches, added up per user, or per conversation where the user is unknown or the default."""

from dataclasses import asdict, dataclass, field
from datetime import datetime
from math import inf

import numpy as np
from numpy.typing import NDArray

from loop_pipeline.store import Store

# A turn has one verdict, so it counts once however often the agent searched in it.
_SAMPLES = """
SELECT key,
    groupArray([turns, rated, accepted, regenerated, searched, hits, found, found_rated, found_accepted]) AS units
FROM (
    SELECT key, toFloat64(count()) AS turns, sum(is_rated) AS rated, sum(is_accepted) AS accepted,
        sum(is_regenerated) AS regenerated, sum(is_searched) AS searched, sum(mean_hits) AS hits,
        sum(is_found) AS found, sum(is_found * is_rated) AS found_rated, sum(is_found * is_accepted) AS found_accepted
    FROM (
        SELECT if({by_segment:Bool}, segment, '') AS key, max(if(rater = '', user_id, rater)) AS user, trace_id,
            toFloat64(count(accepted) > 0) AS is_rated, toFloat64(ifNull(max(accepted), 0)) AS is_accepted,
            toFloat64(max(regenerated)) AS is_regenerated, toFloat64(count(hits) > 0) AS is_searched,
            ifNull(avg(hits), 0) AS mean_hits, toFloat64(ifNull(max(hits), 1) > 0) AS is_found
        FROM metric_rows FINAL
        WHERE created_at >= {since:DateTime64(6, 'UTC')} AND created_at < {until:DateTime64(6, 'UTC')}
            AND (empty({only:Array(String)}) OR has({only:Array(String)}, segment))
            AND NOT (overridden AND ({version:String} != '' OR {other_than:String} != ''))
            AND arrayMax(retrieved_scores) >= {best_from:Float64} AND arrayMax(retrieved_scores) < {best_below:Float64}
            AND NOT has({without:Array(String)}, segment)
            AND ({version:String} = '' OR rag_config_version = {version:String})
            AND ({other_than:String} = '' OR rag_config_version NOT IN ('', {other_than:String}))
        GROUP BY key, trace_id, turn_id
    )
    GROUP BY key, user, if(user IN ('', {default_user:String}), trace_id, '')
)
GROUP BY key
"""


@dataclass(frozen=True)
class TurnCounts:
    """Counts of turns, with one element per unit. The turns of one unit are not independent."""

    turns: NDArray[np.float64]
    rated: NDArray[np.float64]
    accepted: NDArray[np.float64]
    regenerated: NDArray[np.float64]
    searched: NDArray[np.float64]
    """Turns whose hits are known."""
    hits: NDArray[np.float64]
    found: NDArray[np.float64]
    """Turns with at least one hit, of which `found_rated` were rated and `found_accepted` accepted."""
    found_rated: NDArray[np.float64]
    found_accepted: NDArray[np.float64]

    @classmethod
    def of(cls, units: list[list[float]]) -> "TurnCounts":
        return cls(*np.array(units, dtype=float).reshape(-1, 9).T)

    def bounded(self) -> "TurnCounts":
        """With no unit weighing more than the third heaviest does, so that one account cannot sway the totals."""
        shares = np.minimum(np.sort([1, 1, 1, *self.turns])[-3] / self.turns, 1)
        return TurnCounts(*(counts * shares for counts in vars(self).values()))

    def totals(self) -> "Totals":
        counts = (self.turns, self.rated, self.accepted, self.regenerated, self.searched)
        turns, rated, accepted, regenerated, searched = (round(count.sum()) for count in counts)
        return Totals(turns, rated, accepted, regenerated, searched, round(float(self.hits.sum()), 3))


@dataclass(frozen=True)
class Totals:
    turns: int
    rated: int
    accepted: int
    regenerated: int
    searched: int
    hits: float


@dataclass(frozen=True)
class SearchFilter:
    """Some of the logged searches, by event time. Times include their start and exclude their end."""

    since: datetime
    until: datetime
    only: list[str] = field(default_factory=list)
    """Segments to take. None named means all, but for those in `without`."""
    without: list[str] = field(default_factory=list)
    version: str = ""
    other_than: str = ""
    """Take the searches of any version but this. With either, those that overrode the config are left out."""
    best_from: float = -inf
    best_below: float = inf
    """Bounds on the score of the best hit, which is 0 where there is none."""


def read_sample(store: Store, searches: SearchFilter) -> TurnCounts:
    return _read(store, searches, by_segment=False).get("") or TurnCounts.of([])


def read_by_segment(store: Store, searches: SearchFilter) -> dict[str, TurnCounts]:
    return _read(store, searches, by_segment=True)


def _read(store: Store, searches: SearchFilter, by_segment: bool) -> dict[str, TurnCounts]:
    rows = store.query(_SAMPLES, by_segment=by_segment, default_user=store.settings.default_user, **asdict(searches))
    return {row["key"]: TurnCounts.of(row["units"]) for row in rows}
