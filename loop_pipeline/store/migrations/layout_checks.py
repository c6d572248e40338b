"""Refuses the layouts in which results would be silently wrong, or rows silently unprotected."""

import logging
from contextlib import suppress

from loop_pipeline.errors import Outage
from loop_pipeline.store.client import Store
from loop_pipeline.store.connection import NotGranted, QueryFailed
from loop_pipeline.store.migrations.cluster_ddl import weights_note

logger = logging.getLogger(__name__)

_FACTS = """
SELECT
    (SELECT any(engine) FROM system.databases WHERE name = currentDatabase()) AS database_engine,
    anyIf(engine, name = 'schema_migrations') AS plain_engine,
    anyIf(engine, name = 'ledger') AS sharded_engine,
    anyIf(comment, name = 'ledger') AS note
FROM system.tables WHERE database = currentDatabase() AND name IN ('schema_migrations', 'ledger')
"""
_SHARDS_OF_DATABASE = "SELECT max(shard_num) FROM system.clusters WHERE cluster = currentDatabase()"
_HAS_PEERS = "SELECT 1 FROM system.clusters GROUP BY cluster HAVING max(is_local) AND NOT min(is_local)"
_MOVE = "To change the layout, `loop copy` the store into a new database."
_UNREPLICATED = (
    "This ClickHouse server is part of a cluster, but the store's tables would be on it alone. Name all servers in "
    "LOOP_CLICKHOUSE_URL and end it with ?cluster=NAME, or end it with ?cluster=none if one server is what you want."
)


def check_layout(store: Store) -> None:
    """The URL, the servers and the tables must agree."""
    if not store.url:
        return
    facts, cluster = store.query(_FACTS)[0], store.cluster
    sharded, database = facts["sharded_engine"] == "Distributed", facts["database_engine"]
    if not cluster:
        if sharded:
            raise Outage("This store is on a cluster. Name all its servers in LOOP_CLICKHOUSE_URL, with ?cluster=NAME.")
        with suppress(NotGranted):  # the grants for one server have never included this table
            if database == "Replicated" and store.value(_SHARDS_OF_DATABASE) > 1:
                raise Outage("A Replicated database can have one shard only. For several, use ?cluster=NAME.")
    elif database != "Atomic":
        raise Outage(f"With ?cluster= the database's engine must be Atomic, and it is {database}.")
    elif facts["sharded_engine"] and not sharded:
        raise Outage(f"This store was made for one server, so leave out ?cluster=. {_MOVE}")
    elif sharded and facts["note"] != weights_note(cluster):
        raise Outage(f"This store was made for {facts['note']}, and the cluster has {weights_note(cluster)}. {_MOVE}")
    elif cluster.replicated and facts["plain_engine"] == "ReplacingMergeTree":
        raise Outage(f"This store was made without replicas, and the cluster now has some. {_MOVE}")


def check_left_alone(store: Store, *, new: bool) -> None:
    """An Atomic database on a server that has peers is replicated by nobody. A store that is already there opens."""
    if not store.url or store.url.cluster or store.url.alone:
        return
    if store.query(_FACTS)[0]["database_engine"] == "Atomic" and _has_peers(store):
        if new:
            raise Outage(_UNREPLICATED)
        logger.warning("%s %s", _UNREPLICATED.replace("would be", "are"), _MOVE)


def _has_peers(store: Store) -> bool:
    with suppress(NotGranted):
        return bool(store.value(_HAS_PEERS))
    with suppress(QueryFailed):
        return bool(store.value("SELECT getMacro('replica')"))
    return False
