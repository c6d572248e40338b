"""Applies the migrations, which are written for one server, to a cluster.

Each statement goes to the servers directly, and not through ON CLUSTER, so a server that is down fails the migration
at once, and it is simply run again.
"""

import re

from clickhouse_connect.driver.binding import quote_identifier

from loop_pipeline.store.client import Store
from loop_pipeline.store.cluster import Cluster, with_global_subqueries
from loop_pipeline.store.tables import TABLES

_SUBJECT = re.compile(
    r"\s*(?P<verb>CREATE|ALTER|DROP)(?: OR REPLACE)? (?:TABLE|VIEW)(?: IF(?: NOT)? EXISTS)?\s+(?P<table>\w+)"
)
_ENGINE = re.compile(r"\bENGINE = (?P<engine>\w*MergeTree)(?:\((?P<arguments>[^)]*)\))?")
_COLUMNS = """
SELECT name, type, default_kind, default_expression FROM system.columns
WHERE database = currentDatabase() AND table = {table:String} ORDER BY position
"""
# The two fsync settings serve those who INSERT by themselves, whose rows wait in files to be passed on.
_DISTRIBUTED = """
CREATE OR REPLACE TABLE {table} AS {rows}.{table}
ENGINE = Distributed({cluster}, {rows}, {table}, cityHash64({column}))
SETTINGS fsync_after_insert = 1, fsync_directories = 1
COMMENT '{weights}'
"""


def replicated(statement: str, path: str = "") -> str:
    """With the Replicated form of its engine. A Replicated database chooses the path in Keeper itself."""

    def engine(found: re.Match[str]) -> str:
        arguments = [*([f"'{path}'", "'{replica}'"] if path else []), *filter(None, [found["arguments"]])]
        return f"ENGINE = Replicated{found['engine']}" + (f"({', '.join(arguments)})" if arguments else "")

    return _ENGINE.sub(engine, statement)


def weights_note(cluster: Cluster) -> str:
    """Kept with each Distributed table, since other weights would look for a trace on another shard."""
    return f"shards of weights {cluster.weights}"


def apply_to_cluster(store: Store, cluster: Cluster, statement: str) -> None:
    subject = _SUBJECT.match(statement)
    if not subject:
        return store.execute(statement)
    statement = with_global_subqueries(statement)  # views serve other clients too
    verb, table = subject["verb"], subject["table"]
    column = next((declared.sharded_by for declared in TABLES if declared.name == table), "")
    sharded = cluster.is_sharded(table) or bool(column and not store.value(f"EXISTS TABLE {table}"))

    for number, holder in enumerate(cluster.shards if sharded else [cluster.first], 1):
        path = f"/clickhouse/loop/{{database}}/{number}/{table}"
        # Replicas pass an ALTER on, but each has to be given its tables.
        for node in [holder] if verb == "ALTER" else holder.replicas:
            cluster.confirm(node, number)
            node.change_schema(replicated(statement, path) if cluster.replicated else statement)
    for node in cluster.first.replicas if sharded else []:
        if verb == "DROP":
            node.change_schema(statement)
        elif node.query(_COLUMNS, table=table) != cluster.shards[0].query(_COLUMNS, table=table):
            names = {"cluster": quote_identifier(cluster.name), "rows": quote_identifier(cluster.shard_database)}
            node.change_schema(_DISTRIBUTED.format(**names, table=table, column=column, weights=weights_note(cluster)))
    return None
