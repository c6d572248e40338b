"""The ledger of finished units, which decides what is pending, and the checkpoints, which only narrow the search.

Input is compared with the ledger one range of unit ids at a time. So memory stays flat whatever is pending, and the
units of a batch lie side by side on disk.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any

from loop_pipeline.engine.stage import Scope, Stage
from loop_pipeline.store.client import Store
from loop_pipeline.store.sql import compose, with_literals

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
RANGE_ROWS = 50_000
FEW_LOOKUPS = 100
"""Ids are random, so each that is looked up costs a granule of every table."""
KEPT_WITHOUT_INPUT = timedelta(days=30)

_CANDIDATES = "SELECT unit_id FROM ($source) WHERE unit_id >= unhex({start:String}) AND ($wanted)"
_ARRIVED = "stored_at >= {since:DateTime64(6, 'UTC')}"
_IN_DAYS = (
    "day BETWEEN {first:Date} AND {last:Date} OR ({derived:Bool} AND stored_at >= {started:DateTime64(6, 'UTC')})"
)
_RANGE = """
SELECT groupUniqArray(hex(unit_id)) AS ids, count() AS rows
FROM (SELECT unit_id FROM ($ids) ORDER BY unit_id LIMIT {limit:UInt32})
"""

_PENDING = """
WITH candidates AS (SELECT unhex(value) FROM given)
SELECT unit_id, fingerprint, days, waiting_since
FROM (
    SELECT
        unit_id,
        sumDistinct(item) AS fingerprint,
        groupUniqArrayIf(day, stored_at >= {since:DateTime64(6, 'UTC')}) AS days,
        toDateTime64(minIf(stored_at, stored_at >= {since:DateTime64(6, 'UTC')}), 6, 'UTC') AS waiting_since
    FROM ($source) WHERE unit_id IN candidates GROUP BY unit_id
) AS input
LEFT JOIN (
    SELECT unit_id, fingerprint AS finished, recipe, error, revision FROM ledger FINAL
    WHERE stage = {stage:String} AND unit_id IN candidates
) AS done USING unit_id
WHERE finished != fingerprint OR recipe = ''
    OR ({retry:Bool} AND error != '')
    OR ({stale:Bool} AND {recipe:String} NOT IN (recipe, '*'))
    OR revision < {redo_before:DateTime64(6, 'UTC')}
"""
# Most units begin and are finished within the time that is scanned. This clears those, and reads no older rows.
_NOT_CLEARED = """
WITH candidates AS (SELECT unhex(value) FROM given)
SELECT hex(unit_id) FROM ($source) WHERE stored_at >= {since:DateTime64(6, 'UTC')} AND unit_id IN candidates
GROUP BY unit_id HAVING (unit_id, sumDistinct(item)) NOT IN (
    SELECT unit_id, argMax(fingerprint, revision) FROM ledger PREWHERE revision >= {since:DateTime64(6, 'UTC')}
    WHERE stage = {stage:String} AND unit_id IN candidates GROUP BY unit_id
)
"""
_UNITS = """
SELECT unit_id, fingerprint FROM ($pending)
WHERE {derived:Bool} OR arrayExists(day -> day BETWEEN {first:Date} AND {last:Date}, days) ORDER BY unit_id
"""
_WAITING = """
WITH given AS (SELECT DISTINCT hex(unit_id) AS value FROM ($ids))
SELECT {stage:String} AS stage, unit_id, waiting_since FROM ($pending)
"""
_BY_DAY = """
SELECT day, min(waiting_since) AS waiting, countIf(day = arrayMin(days)) AS units
FROM ($pending) ARRAY JOIN days AS day GROUP BY day
"""

# Each half has an index of its own.
_SUSPECTS = """
SELECT unit_id FROM ledger WHERE stage = {stage:String} AND length(error) > 0
UNION ALL
SELECT unit_id FROM ledger WHERE stage = {stage:String} AND recipe != {recipe:String} AND {recipe:String} != '*'
"""
_UNFINISHED_COUNTS = """
SELECT countIf(error = '') AS stale, countIf(error != '') AS set_aside,
    mapFromArrays(groupArrayIf(10)(unit_id, error != ''), groupArrayIf(10)(error, error != '')) AS reasons
FROM ($rows)
"""
_UNFINISHED = """
WITH suspects AS ($suspects)
SELECT stage, unit_id, recipe, error FROM ledger FINAL
WHERE stage = {stage:String} AND (error != '' OR {recipe:String} NOT IN (recipe, '*'))
    AND unit_id IN (SELECT unit_id FROM ($source) WHERE unit_id IN suspects)
"""
_LAST_CHANGE = """
SELECT maxOrNull(revision) FROM ledger
WHERE stage IN {stages:Array(String)} AND revision > now64(6) - toIntervalMinute({minutes:UInt32})
"""

_IS_OLD = "stage = {stage:String} AND revision < {before:DateTime64(6, 'UTC')}"
_OLD = f"SELECT unit_id FROM ledger WHERE {_IS_OLD} AND unit_id >= unhex({{start:String}})"
_WITHOUT_INPUT = """
SELECT sipHash64(unhex(value)) FROM given
WHERE unhex(value) NOT IN (SELECT unit_id FROM ($source) WHERE unit_id IN (SELECT unhex(value) FROM given))
"""
_DROP = f"DELETE FROM ledger WHERE {_IS_OLD} AND sipHash64(unit_id) IN {{hashes:Array(UInt64)}}"
_DROPS_AT_ONCE = 10_000  # a statement has at most 256 KiB


@dataclass(frozen=True, slots=True)
class Unit:
    unit_id: str
    fingerprint: int


@dataclass(frozen=True)
class Backlog:
    units: int = 0
    days: dict[date, datetime] = field(default_factory=dict)
    """The days that have pending work, each with the time since when it has waited."""

    @property
    def waiting_since(self) -> datetime | None:
        return min(self.days.values(), default=None)

    def __add__(self, other: "Backlog") -> "Backlog":
        latest_first = sorted([*self.days.items(), *other.days.items()], reverse=True)
        return Backlog(self.units + other.units, dict(latest_first))


class Scan:
    """Compares a stage's input with the ledger: that of a backfill's days, or else what was stored from `since` on."""

    def __init__(self, store: Store, stage: Stage, scope: Scope, since: datetime) -> None:
        started = scope.backfill_started_at
        self._store, self._order, self._pending = store, stage.order, compose(_PENDING, source=stage.source)
        # FINAL would merge all that new rows may replace, and a candidate too many does no harm.
        all_versions = re.sub(r"\bFINAL\b", "", stage.source)
        self._candidates = compose(_CANDIDATES, source=all_versions, wanted=_IN_DAYS if started else _ARRIVED)
        is_recheck = scope.since not in (None, EPOCH) and not scope.retry
        self._not_cleared = compose(_NOT_CLEARED, source=all_versions) if is_recheck else ""
        self._params = {
            **stage.params,
            "stage": stage.name,
            "recipe": stage.recipe,
            "derived": stage.derived,
            "since": since,
            "first": scope.days.first,
            "last": scope.days.last,
            "started": started or EPOCH,
            "retry": bool(scope.retry or started),
            "stale": bool(started),
            "redo_before": started if started and scope.force else EPOCH,
        }

    def has_input(self, rows: int = 1) -> bool:
        """Whether there are so many rows to compare. It costs no more than reading these."""
        sql = compose("SELECT count() FROM (SELECT 1 FROM ($ids) LIMIT {limit:UInt32})", ids=self._candidates)
        return self._store.value(sql, **self._params, start="", limit=rows) == rows

    def backlog(self) -> Backlog:
        """How much is pending, whatever its day."""
        backlog = Backlog()
        for rows in self._by_range(_BY_DAY):
            backlog += Backlog(sum(row["units"] for row in rows), {row["day"]: row["waiting"] for row in rows})
        return backlog

    def backlog_query(self) -> str:
        """Lists the units that `backlog` counts."""
        return with_literals(compose(_WAITING, ids=self._candidates, pending=self._pending), **self._params, start="")

    def pending(self) -> Iterator[list[Unit]]:
        """The scope's units that have work to do, range by range."""
        return (self._in_order(rows) for rows in self._by_range(_UNITS) if rows)

    def still_pending(self, units: list[Unit]) -> list[Unit]:
        given = {unit.unit_id.encode().hex() for unit in units}
        params = self._params | {"since": EPOCH, "given": given}
        return self._in_order(self._store.query(compose(_UNITS, pending=self._pending), **params)) if units else []

    def _in_order(self, rows: list[dict[str, Any]]) -> list[Unit]:
        units = {row["unit_id"]: Unit(**row) for row in rows}
        return [units[unit_id] for unit_id in (self._order(set(units)) if self._order and units else units)]

    def _by_range(self, sql: str) -> Iterator[list[dict[str, Any]]]:
        for ids in _ranges(self._store, self._candidates, self._params):
            if self._not_cleared and len(ids) > FEW_LOOKUPS:
                ids = set(self._store.column(self._not_cleared, **self._params, given=ids))
            if ids:
                yield self._store.query(compose(sql, pending=self._pending), **self._params, given=ids)


def _ranges(store: Store, ids: str, params: dict[str, Any]) -> Iterator[set[str]]:
    """A query's ids, range by range. In hex, since a direct insert may give an id any bytes."""
    start = ""
    while (found := store.query(compose(_RANGE, ids=ids), **params, start=start, limit=RANGE_ROWS)[0])["rows"]:
        yield set(found["ids"])
        if found["rows"] < RANGE_ROWS:
            return
        start = max(found["ids"]) + "00"


def input_days(store: Store, stage: Stage) -> list[date]:
    return store.column(compose("SELECT DISTINCT day FROM ($source)", source=stage.source), **stage.params)


def record(store: Store, stage: Stage, units: Iterable[Unit], revision: datetime, error: str = "") -> None:
    """Mark units as finished or, with an error, as set aside."""
    common = {"stage": stage.name, "recipe": stage.recipe, "revision": revision, "error": error}
    store.insert("ledger", ({"unit_id": unit.unit_id, "fingerprint": unit.fingerprint, **common} for unit in units))


def prune(store: Store, stage: Stage) -> int:
    """Drop the rows of units whose input has expired. A TTL could not tell them: some input is kept for ever."""
    old = {**stage.params, "stage": stage.name, "before": store.now() - KEPT_WITHOUT_INPUT}
    sql, dropped = compose(_WITHOUT_INPUT, source=stage.source), 0
    for ids in _ranges(store, _OLD, old):
        hashes = store.column(sql, **stage.params, given=ids)
        for first in range(0, len(hashes), _DROPS_AT_ONCE):
            store.execute(_DROP, stage=stage.name, before=old["before"], hashes=hashes[first : first + _DROPS_AT_ONCE])
        dropped += len(hashes)
    return dropped


@dataclass(frozen=True)
class Unfinished:
    stale: int = 0
    set_aside: int = 0
    reasons: dict[str, str] = field(default_factory=dict)
    """Why, for the first few units that are set aside."""


def unfinished(store: Store, stage: Stage) -> Unfinished:
    """Units that live runs leave alone. Those whose input has expired are past redoing, and don't count."""
    params = {**stage.params, "stage": stage.name, "recipe": stage.recipe}
    if not store.value(compose("SELECT 1 FROM ($suspects) LIMIT 1", suspects=_SUSPECTS), **params):
        return Unfinished()
    rows = compose(_UNFINISHED, source=stage.source, suspects=_SUSPECTS)
    return store.rows(Unfinished, compose(_UNFINISHED_COUNTS, rows=rows), **params)[0]


def unfinished_query(stage: Stage) -> str:
    """Lists the units that `unfinished` counts. Those that were set aside have an `error`."""
    params = {**stage.params, "stage": stage.name, "recipe": stage.recipe}
    return with_literals(compose(_UNFINISHED, source=stage.source, suspects=_SUSPECTS), **params)


def last_change(store: Store, stages: list[str]) -> datetime:
    """Looks further and further back, so that the index spares it the older rows."""
    found = (store.value(_LAST_CHANGE, stages=stages, minutes=minutes) for minutes in (60, 3_000, 25_000_000))
    return next(filter(None, found), EPOCH)


def checkpoints(store: Store) -> dict[str, datetime]:
    """For each stage: all input that was stored before this time has been dealt with."""
    rows = store.query("SELECT stage, max(position) AS at FROM checkpoints GROUP BY stage ORDER BY stage")
    return {row["stage"]: row["at"] for row in rows}


def read_checkpoint(store: Store, name: str) -> datetime:
    return checkpoints(store).get(name, EPOCH)


def write_checkpoint(store: Store, name: str, position: datetime) -> None:
    # Rows are stamped in whole seconds, so a finer position could pass rows that are stored after it.
    store.insert("checkpoints", [{"stage": name, "position": position.replace(microsecond=0)}])
