"""The store that all code uses: a database that may span a cluster, and whose inserts respect `loop forget`."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from loop_pipeline.store import fence
from loop_pipeline.store.cluster import Cluster, with_global_subqueries
from loop_pipeline.store.connection import SESSION, DataRefused, QueryFailed, Server
from loop_pipeline.store.database import Database

__all__ = ["SESSION", "DataRefused", "QueryFailed", "Store"]


class Store(Database):
    @cached_property
    def cluster(self) -> Cluster | None:
        return Cluster.read(self.settings, self.url) if self.url and self.url.cluster else None

    def _send_rows(self, table: str, rows: list[Any], coalesce: bool, statement: str = "") -> None:
        statement = "" if coalesce else fence.fenced_insert(self, table, rows)
        super()._send_rows(table, rows, coalesce, statement)
        if not statement:
            fence.drop_forgotten(self, table, rows)

    def execute(self, sql: str, /, **params: Any) -> None:
        if self.cluster and self.cluster.changes_shards(sql, params):
            self.cluster.execute_on_shards(sql, params)
        else:
            super().execute(sql, **params)

    def on_all_nodes(self, sql: str, /, **params: Any) -> list[dict[str, Any]]:
        return self.cluster.query_all_nodes(sql, params) if self.cluster else self.query(sql, **params)

    def sizes(self, tables: Iterable[str]) -> dict[str, tuple[int, ...]]:
        sizes = super().sizes(tables)
        sharded = [name for name, figures in sizes.items() if None in figures]
        return sizes | self.cluster.sizes(sharded) if sharded and self.cluster else sizes

    def _for_layout(self, sql: str) -> str:
        return with_global_subqueries(sql) if self.cluster else sql

    @cached_property
    def _servers(self) -> Sequence[Server]:
        return self.cluster.servers[0] if self.cluster else super()._servers
