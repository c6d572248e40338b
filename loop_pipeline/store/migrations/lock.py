"""Lets one process at a time migrate a store, on whichever machine it runs.

The lock is a view, since only one process can create a view of a given name. Whoever takes it over from a dead holder
creates the next number.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clickhouse_connect.driver.binding import format_query_value

from loop_pipeline.errors import Outage
from loop_pipeline.processes import has_ended, repeating
from loop_pipeline.store.connection import AlreadyExists
from loop_pipeline.store.database import Database

_LAPSE_SECONDS = 60
_LOCKS = """
SELECT name, comment AS holder, now() - metadata_modification_time AS age FROM system.tables
WHERE database = currentDatabase() AND startsWith(name, 'migration_lock_') ORDER BY length(name), name
"""


@contextmanager
def migration_lock(store: Database) -> Iterator[None]:
    while not (name := _take(store)):
        time.sleep(0.1)

    def renew() -> None:
        with suppress(Outage):
            store.execute(f"CREATE OR REPLACE {_view(name)}")

    try:
        with repeating(renew, _LAPSE_SECONDS / 6):
            yield
    finally:
        for lock in store.query(_LOCKS):
            store.execute("DROP VIEW IF EXISTS {name:Identifier}", name=lock["name"])


def _take(store: Database) -> str | None:
    last = next(reversed(store.query(_LOCKS)), None)
    if last and last["age"] < _LAPSE_SECONDS and not has_ended(*last["holder"].split()):
        return None
    name = f"migration_lock_{int(last['name'].rpartition('_')[2]) + 1 if last else 0}"
    with suppress(AlreadyExists):
        store.execute(f"CREATE {_view(name)}")
        return name
    return None


def _view(name: str) -> str:
    return f"VIEW {name} AS (SELECT 1) COMMENT {format_query_value(f'{socket.gethostname()} {os.getpid()}')}"
