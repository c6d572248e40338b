"""A store on several servers: which hold what, and which of them a statement has to reach.

The first shard holds the database as one server would, except that its tables of traces are Distributed. Their rows
are on all shards, in tables of the same names in a second database. Every query goes to the first shard, and is
written as for one server.
"""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from loop_pipeline.errors import Outage
from loop_pipeline.settings import Settings
from loop_pipeline.store.connection import Server, Unreachable, Url
from loop_pipeline.store.database import Database

_NODES = """
SELECT shard_num AS shard, shard_weight AS weight, internal_replication, is_local FROM system.clusters
WHERE cluster = {name:String} ORDER BY shard_num, replica_num
"""
_CHANGE = re.compile(
    r"\s*(?:ALTER TABLE|DELETE FROM|OPTIMIZE TABLE|TRUNCATE TABLE|UPDATE)\s+(?:\{(?P<bound>\w+):|(?P<name>\w+))", re.I
)
_QUOTED_OR_IN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`|--.*"""
    r"|\b(?:GLOBAL\s+)?(?P<operator>(?:NOT\s+)?IN)(?=\s*\(\s*(?:SELECT|WITH)\b|\s+(?P<name>\w+))",
    re.I,
)
_IS_SHARDED = """
SELECT count() FROM system.tables WHERE database = currentDatabase() AND name = {name:String} AND engine = 'Distributed'
"""


def with_global_subqueries(sql: str) -> str:
    """Write GLOBAL before each IN that takes a subquery, so that the shards get its result and not its text.

    `prefer_global_in_and_join` misses a condition that ClickHouse moves into a view or an inner query.
    """

    def rewritten(found: re.Match[str]) -> str:
        is_subquery = not found["name"] or re.search(rf"\b{found['name']}\s+AS\s*\(", sql, re.I)
        return f"GLOBAL {found['operator']}" if found["operator"] and is_subquery else found[0]

    return sql if _CHANGE.match(sql) else _QUOTED_OR_IN.sub(rewritten, sql)


@dataclass(frozen=True)
class Cluster:
    name: str
    weights: list[int]
    servers: list[list[Server]]
    """The replicas of each shard."""
    first: Database
    """The store's own database, on the first shard."""
    shards: list[Database]
    """The database that holds each shard's rows."""
    shard_database: str

    @classmethod
    def read(cls, settings: Settings, url: Url) -> "Cluster":
        on = partial(Database, settings)
        nodes = on(url.servers).query(_NODES, name=url.cluster)
        if len(nodes) != len(url.servers):
            raise Outage(
                f"ClickHouse has {len(nodes)} servers in the cluster {url.cluster!r}, and LOOP_CLICKHOUSE_URL names "
                f"{len(url.servers)}. Check the name, and list them all, in the order of system.clusters."
            )
        weights = {node["shard"]: node["weight"] for node in nodes}
        placed = list(zip(url.servers, nodes, strict=True))
        servers = [[server for server, node in placed if node["shard"] == shard] for shard in weights]
        if any(len(servers[node["shard"] - 1]) > 1 and not node["internal_replication"] for node in nodes):
            raise Outage(f"The replicas of {url.cluster!r} would drift apart. Set its internal_replication to true.")
        database = f"{url.servers[0].database}_shard"
        shards = [on([replace(one, database=database) for one in replicas]) for replicas in servers]
        return cls(url.cluster, list(weights.values()), servers, on(servers[0]), shards, database)

    @property
    def replicated(self) -> bool:
        return any(len(replicas) > 1 for replicas in self.servers)

    def is_sharded(self, table: str) -> bool:
        return bool(self.first.value(_IS_SHARDED, name=table))

    def changes_shards(self, sql: str, params: Mapping[str, Any]) -> bool:
        """A Distributed table passes on queries and inserts, and nothing else."""
        change = _CHANGE.match(sql)
        return bool(change and self.is_sharded(change["name"] or params[change["bound"]]))

    def execute_on_shards(self, sql: str, params: Mapping[str, Any]) -> None:
        """On one replica of each, which passes it on."""
        for number, shard in enumerate(self.shards, 1):
            self.confirm(shard, number)
        with ThreadPoolExecutor(len(self.shards)) as pool:
            list(pool.map(lambda shard: shard.execute(sql, **params), self.shards))

    def query_all_nodes(self, sql: str, params: Mapping[str, Any]) -> list[dict[str, Any]]:
        rows = []
        for holder in [self.first, *self.shards]:
            answers = []
            for node in holder.replicas:
                with suppress(Unreachable):
                    answers.append(node.query(sql, **params))
            rows += [row for answer in answers or [holder.query(sql, **params)] for row in answer]  # or it raises
        return rows

    def sizes(self, tables: list[str]) -> dict[str, tuple[int, ...]]:
        shards = [shard.sizes(tables) for shard in self.shards]
        return {table: tuple(map(sum, zip(*(sizes[table] for sizes in shards), strict=True))) for table in tables}

    def confirm(self, node: Database, shard: int) -> None:
        """The URL's order says which shard a server belongs to. A mutation that trusted a wrong one would miss rows."""
        if not any(row["is_local"] and row["shard"] == shard for row in node.query(_NODES, name=self.name)):
            raise Outage(
                f"LOOP_CLICKHOUSE_URL has a server in the place of shard {shard} that belongs elsewhere. "
                f"List the servers of {self.name!r} in the order of system.clusters."
            )
