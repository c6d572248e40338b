"""Waits until erased rows have left ClickHouse's disks."""

import time
from contextlib import suppress

from loop_pipeline.errors import Outage
from loop_pipeline.store import Store
from loop_pipeline.store.connection import NotGranted
from loop_pipeline.store.tables import TABLES

_POLL_SECONDS = 0.5
_OURS = "database = currentDatabase() AND table IN {tables:Array(String)}"
_MUTATIONS = f"SELECT table, mutation_id, latest_fail_reason FROM system.mutations WHERE {_OURS} AND NOT is_done"
# Only a query that names `_state` is shown the parts that are being deleted.
_REPLACED_PARTS = f"SELECT table, path FROM system.parts WHERE {_OURS} AND _state NOT IN ('Active', 'PreActive')"


def wait_until_deleted(store: Store) -> None:
    """Return when the mutations under way are done, and the parts that they or any merge replaced are deleted."""
    tables = [table.name for table in TABLES]

    def mutations() -> set[tuple[str, str]]:
        rows = store.on_all_nodes(_MUTATIONS, tables=tables)
        if failed := next((row for row in rows if row["latest_fail_reason"]), None):
            raise Outage(f"ClickHouse cannot rewrite {failed['table']}. Read system.mutations, and forget again.")
        return {(row["table"], row["mutation_id"]) for row in rows}

    def replaced_parts() -> set[tuple[str, str]]:
        return {(row["table"], row["path"]) for row in store.on_all_nodes(_REPLACED_PARTS, tables=tables)}

    running = mutations()
    while running:
        time.sleep(_POLL_SECONDS)
        running &= mutations()
    parts = replaced_parts()
    while parts:
        for table in {table for table, _ in parts}:
            with suppress(NotGranted):  # without the grant, the cleanup thread wakes by itself within minutes
                store.on_all_nodes(f"SYSTEM START CLEANUP {table}")
        time.sleep(_POLL_SECONDS)
        parts &= replaced_parts()
