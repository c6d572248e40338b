"""Decides what a version holds, inside ClickHouse and on hashes alone: the filters, the repeats, and the shards.

A shard is a range of stored parts. It ends where a trace's id hashes to zero, so a new part changes one shard and moves
no boundary but its own.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from loop_pipeline.datasets.parts import TASK_BITS, Part
from loop_pipeline.datasets.writers.files import PlannedPart
from loop_pipeline.datasets.writers.options import DatasetOptions
from loop_pipeline.hashing import content_id
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import is_forgotten
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.training import DATASET_PARTS, LOGGED_PARTS

SHARD_TRACES = 512
"""On average."""
_FORMAT = 1  # raise it when a writer's bytes change, so that no older shard is used again

_WANTED = """
SELECT origin, trace_id, annotator, part, task, opening, fingerprints, stored_at, cityHash64(digest, task) AS item
FROM $table FINAL
WHERE digest != 0 AND origin IN {origins:Array(String)} AND $remembered
    AND (empty({segments:Array(String)}) OR (notEmpty(segments) AND hasAll({segments:Array(String)}, segments)))
    AND (empty({tags:Array(String)}) OR hasAny(tags, {tags:Array(String)}))
    AND (empty({tools:Array(String)}) OR hasAny(tools, {tools:Array(String)}))
    AND arrayAll(t -> t >= {began_from:DateTime64(6, 'UTC')} AND t < {began_before:DateTime64(6, 'UTC')}, began)
"""
_BOTH_REMEMBERED = f"{LOGGED_PARTS.remembered} AND NOT {is_forgotten('paired_trace_id', 'unit')}"
_PARTS = " UNION ALL ".join(
    compose(_WANTED, table=table.name, remembered=remembered)
    for table, remembered in ((DATASET_PARTS, DATASET_PARTS.remembered), (LOGGED_PARTS, _BOTH_REMEMBERED))
)
_SHARDS = f"""
SELECT origin, min(trace_id) AS first, max(trace_id) AS last, count() AS size, sum(item) AS digest
FROM (
    SELECT origin, trace_id, item,
        sum(cityHash64(trace_id) % {{size:UInt32}} = 0) OVER (PARTITION BY origin ORDER BY trace_id) AS shard
    FROM ({_PARTS})
)
GROUP BY origin, shard ORDER BY origin, shard
"""
# Two tasks with ids of their own may open with one request. The first fingerprint of an example is its exact one.
_DROPPED = f"""
WITH parts AS ({_PARTS}),
prints AS (
    SELECT (origin, trace_id, annotator, number - 1) AS place, print, band > 1 AS near, leaks
    FROM (
        SELECT origin, trace_id, annotator, fingerprints, task < {{cut:Float64}} AND opening IN (
            SELECT opening FROM parts WHERE {{cut:Float64}} > 0 AND task >= {{cut:Float64}} AND opening != 0
        ) AS leaks
        FROM parts
    )
    ARRAY JOIN fingerprints AS bands, arrayEnumerate(fingerprints) AS number
    ARRAY JOIN bands AS print, arrayEnumerate(bands) AS band
)
SELECT example, min(reason) AS why FROM (
    SELECT arrayJoin(arrayPopFront(arraySort(groupArray(place)))) AS example,
        if(near, 'near_duplicate', 'duplicate') AS reason
    FROM prints WHERE NOT leaks AND print IN (SELECT print FROM prints GROUP BY print HAVING count() > 1)
    GROUP BY print, near
    UNION ALL
    SELECT place, 'task_in_both_splits' FROM prints WHERE leaks AND NOT near
)
GROUP BY example ORDER BY example
"""
_READ = f"""
SELECT trace_id, annotator, part, task, item FROM ({_PARTS})
WHERE origin = {{origin:String}} AND trace_id BETWEEN {{first:String}} AND {{last:String}}
ORDER BY trace_id, annotator SETTINGS max_block_size = 256, max_threads = 1
"""


def _filters(options: DatasetOptions) -> dict[str, Any]:
    """The parameters of `_PARTS`."""
    settings = options.settings
    return {
        "origins": [source.origin for source in options.sources],
        "segments": list(settings.datasets_segments),
        "tags": list(settings.datasets_tags),
        "tools": list(settings.datasets_tools),
        "began_from": settings.datasets_since or datetime(1900, 1, 1, tzinfo=UTC),
        "began_before": settings.datasets_until or datetime(2299, 1, 1, tzinfo=UTC),
    }


@dataclass
class Shard:
    origin: str
    first: str
    last: str
    size: int
    digest: int
    dropped: dict[tuple[str, str], dict[int, str]] = field(default_factory=dict)
    """By trace and annotator."""

    def name(self, options: DatasetOptions) -> str:
        """A hash of all that decides its bytes."""
        dropped = [(key, list(reasons.items())) for key, reasons in self.dropped.items()]
        return content_id(_FORMAT, options.describe(), options.files, self.digest, dropped)[:16]

    def read(self, store: Store, options: DatasetOptions) -> Iterator[PlannedPart]:
        """Parts may have changed since the plan, so this sets `digest` to that of what was read."""
        self.digest = 0
        for row in store.stream(_READ, **_filters(options), origin=self.origin, first=self.first, last=self.last):
            self.digest = (self.digest + row["item"]) % 2**64
            yield PlannedPart(
                Part.loads(row["part"]), row["task"], self.dropped.get((row["trace_id"], row["annotator"]), {})
            )


def plan(store: Store, options: DatasetOptions) -> list[Shard]:
    shards = store.rows(Shard, _SHARDS, **_filters(options), size=SHARD_TRACES)
    cut = options.settings.datasets_validation_share * 2**TASK_BITS if options.splits_by_task else 0
    starts = [(shard.origin, shard.first) for shard in shards]
    for row in store.stream(_DROPPED, **_filters(options), cut=cut) if shards else ():
        origin, trace_id, annotator, number = row["example"]
        shard = shards[bisect_right(starts, (origin, trace_id)) - 1]
        shard.dropped.setdefault((trace_id, annotator), {})[number] = row["why"]
    return shards
