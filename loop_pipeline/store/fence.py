"""Keeps work that read something before it was erased from writing it back, on any machine and with no lock.

Work notes how many fences `forget` has raised, and the server refuses its inserts once there is one more. So after
raising a fence, `forget` has only the writers that began later to reckon with.
"""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields
from typing import Any, TypeVar

from loop_pipeline.store.connection import FENCE_REFUSAL, ErasedDuringWork
from loop_pipeline.store.database import Database
from loop_pipeline.store.forgotten import erase_rows, forgotten_among
from loop_pipeline.store.tables import TABLES

T = TypeVar("T")

_FENCES = "SELECT uniqExact(id_hash) FROM forgotten WHERE kind = 'fence'"
_LET_THROUGH = f"""
SELECT query_id FROM system.processes
WHERE current_database = currentDatabase() AND query_kind = 'Insert' AND position(query, '{FENCE_REFUSAL}') > 0
"""
_UNITS = {table.name: table.units for table in TABLES}
_BOOKKEEPING = {table.name for table in TABLES if not table.copied}  # overtaken work must still give up its lease
_seen: ContextVar[tuple[Database, int | None] | None] = ContextVar("fences_seen", default=None)


def fenced(store: Database, work: Callable[[], T]) -> T:
    """Do the work, and do it again from its start if an erasure overtakes it. Only its own thread is fenced."""
    if fences_seen(store) is not None:  # it may have been given what the outer work read
        return work()
    while True:
        with suppress(ErasedDuringWork), fenced_since(store, store.value(_FENCES)):
            return work()


@contextmanager
def fenced_since(store: Database, fences: int | None) -> Iterator[None]:
    """Go on with work that began when `fences_seen` was this, perhaps in another process."""
    token = _seen.set((store, fences))
    try:
        yield
    finally:
        _seen.reset(token)


def raise_fence(store: Database) -> None:
    """Returns when no fenced work that began earlier can write any more."""
    store.insert("forgotten", [{"kind": "fence", "id_hash": secrets.randbits(63)}])
    running = _let_through(store)
    while running:
        time.sleep(0.02)
        running &= _let_through(store)


def fenced_insert(store: Database, table: str, rows: list[Any]) -> str:
    """Within fenced work, the statement that inserts these rows. A column that only some give gets no DEFAULT."""
    if (seen := fences_seen(store)) is None or table in _BOOKKEEPING:
        return ""
    shapes = {tuple(row) if isinstance(row, dict) else type(row) for row in rows}
    columns = ", ".join(sorted({f"`{name}`" for shape in shapes for name in _names(shape)}))
    guard = f"NOT throwIf(({_FENCES}) != {seen}, '{FENCE_REFUSAL}')"
    return f"INSERT INTO {table} ({columns}) SELECT * FROM input() WHERE {guard}"


def drop_forgotten(store: Database, table: str, rows: list[Any]) -> None:
    """After an insert that was not fenced. Either `forget` sees the rows, or this sees its record."""
    if columns := _UNITS.get(table):
        units = {_value(row, column) for column in columns for row in rows}
        if erased := forgotten_among(store, units, "unit"):
            for column in columns:
                erase_rows(store, table, column, erased)


def _let_through(store: Database) -> set[str]:
    return {row["query_id"] for row in store.on_all_nodes(_LET_THROUGH)}


def fences_seen(store: Database) -> int | None:
    return seen[1] if (seen := _seen.get()) and seen[0].settings == store.settings else None


def _names(shape: Any) -> Iterable[str]:
    return shape if isinstance(shape, tuple) else (field.name for field in fields(shape) if field.name[0] != "_")


def _value(row: Any, column: str) -> str:
    return row.get(column, "") if isinstance(row, dict) else getattr(row, column, "")
