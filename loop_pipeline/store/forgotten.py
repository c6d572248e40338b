"""The record of what `loop forget` erased, so that no file or backfill brings it back. It holds only hashes."""

from typing import Literal

from loop_pipeline.store.database import Database

Kind = Literal["unit", "event", "memory", "knowledge", "orphan", "row"]
"""A trace or document; one event, as its trace id, a space and its id; a user, a space and such an event, which
teaches them nothing any more; an entry; an entry that went with its last source, which another may teach again; or the
text of a rejected row. The table also holds the fences of `fence.py`."""
PLACEHOLDER = "forgotten"
"""Stands where the id of an erased entry stood."""


def is_forgotten(column: str, *kinds: Kind) -> str:
    """A condition in SQL: the id in this column was erased."""
    return f"sipHash64({column}) IN (SELECT id_hash FROM forgotten WHERE kind IN {list(kinds)})"


def forgotten_among(store: Database, ids: set[str], *kinds: Kind) -> set[str]:
    return set(store.column(f"SELECT value FROM ids WHERE {is_forgotten('value', *kinds)}", ids=ids))


def count_erasures(store: Database) -> int:
    """A number that has grown by the end of each `forget`."""
    return store.value("SELECT count() FROM forgotten FINAL")


def record_forgotten(store: Database, ids: set[str], kind: Kind) -> None:
    if ids:
        new = store.column(f"SELECT sipHash64(value) FROM ids WHERE NOT {is_forgotten('value', kind)}", ids=ids)
        store.insert("forgotten", ({"kind": kind, "id_hash": id_hash} for id_hash in new))


def erase_rows(
    store: Database,
    table: str,
    key: str,
    values: set[str],
    *,
    array: bool = False,
    hide: bool = False,
    wait: bool = True,
) -> None:
    """Delete the rows where `key`, which is SQL, is one of the values or, as an `array` column, holds one.

    With `hide`, the rows stay and the values in that column give way to the placeholder. A mutation rewrites the files,
    where a lightweight DELETE only hides rows. Without `wait`, queries apply it on the fly until it is done.
    """
    hashes = store.column("SELECT sipHash64(value) FROM given", given=values)  # the server keeps a mutation's text
    erased = f"sipHash64({key}) IN {{hashes:Array(UInt64)}}"
    hidden = f"if({erased}, '{PLACEHOLDER}', {key})"
    if array:  # on the fly, ClickHouse takes each name for a column, so the lambda's is that of one
        erased, hidden = f"arrayExists({key} -> {erased}, {key})", f"arrayMap({key} -> {hidden}, {key})"
    change, settings = f"UPDATE {key} = {hidden}" if hide else "DELETE", "" if wait else " SETTINGS mutations_sync = 0"
    store.execute(f"ALTER TABLE {table} {change} WHERE {erased}{settings}", hashes=hashes)
