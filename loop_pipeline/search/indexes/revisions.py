"""Which revision of each entry a table holds, followed part by part.

ClickHouse never changes a part. An insert, a merge, an expiry or an erasure makes new parts, and may drop old ones. So
only the entries in those can have changed, however late an insert shows, and no clock is needed.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from loop_pipeline.search.indexes.arrays import common, firsts_of, id_array, union
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose

_PARTS = "SELECT DISTINCT _part FROM $table"
_ROWS = """
SELECT _part AS part, groupArrayIf(knowledge_id, $condition) AS ids, groupArrayIf($stamp, $condition) AS stamps
FROM $table WHERE _part IN parts GROUP BY part
"""
ENTRY_STAMP = "toUnixTimestamp64Micro(revision) * 2 + (status = 'current')"
"""A revision as a number, which is odd if the entry is current."""
VECTOR_STAMP = "toUnixTimestamp64Micro(revision)"


@dataclass(frozen=True)
class Revisions:
    table: str
    stamp: str
    condition: str = "true"
    space: str = ""
    parts: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """Each part's sorted ids, and their stamps."""

    @classmethod
    def of_entries(cls) -> "Revisions":
        return cls("knowledge_entries", ENTRY_STAMP)

    @classmethod
    def of_vectors(cls, space: str) -> "Revisions":
        return cls("entry_vectors", VECTOR_STAMP, "model = {space:String}", space)

    def advanced(self, store: Store, *, anew: bool = False) -> tuple["Revisions", np.ndarray]:
        """The revisions as of now, and the ids whose latest differs from before.

        Read `anew` after an erasure, which hides the rows of a large part long before it replaces the part.
        """
        parts, names = {} if anew else dict(self.parts), set()
        while True:  # a part can be merged away between being listed and being read
            names = set(store.column(compose(_PARTS, table=self.table)))
            parts |= self._read(store, names - parts.keys())
            if names <= parts.keys():
                break
        now = replace(self, parts={name: parts[name] for name in names})
        kept = set() if anew else names & self.parts.keys()
        changed = (ids for each in (self, now) for name, (ids, _) in each.parts.items() if name not in kept)
        touched = union(changed)
        return now, touched[now.latest(touched) != self.latest(touched)]

    def _read(self, store: Store, names: set[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        sql = compose(_ROWS, table=self.table, stamp=self.stamp, condition=self.condition)
        parts = {}
        for row in store.query(sql, parts=names, space=self.space) if names else []:
            ids = id_array(row["ids"])
            order = np.argsort(ids, kind="stable")
            firsts = firsts_of(ids := ids[order])
            parts[row["part"]] = ids[firsts], np.maximum.reduceat(np.array(row["stamps"], np.int64)[order], firsts)
        return parts

    def latest(self, ids: np.ndarray) -> np.ndarray:
        """The stamp of each of these sorted ids, or 0 where the table has no row."""
        latest = np.zeros(len(ids), np.int64)
        for held, stamps in self.parts.values():
            here, there = common(ids, held)
            latest[here] = np.maximum(latest[here], stamps[there])
        return latest
