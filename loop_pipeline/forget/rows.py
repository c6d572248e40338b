"""Finds and erases rows by the ties that the tables declare, through their keys and indexes."""

from collections import Counter
from collections.abc import Iterable

from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import erase_rows
from loop_pipeline.store.tables import TABLES
from loop_pipeline.store.tables.declaration import Table

QUICK_TO_REWRITE = 8 * 2**20
"""Bytes in a table. From a larger one rows are hidden at once, and the server rewrites its files in the background."""

_ARRAYS = "SELECT (table, name) FROM system.columns WHERE database = currentDatabase() AND startsWith(type, 'Array')"


class Rows:
    """Tables, columns and keys are SQL from this package. Ids travel as data."""

    def __init__(self, store: Store, *, wait: bool) -> None:
        self.store = store
        self._wait = wait or bool(store.cluster)  # a replica hides rows only once it has heard of the mutation
        self.deleted: Counter[str] = Counter()
        self.changes = 0
        self.in_background: set[str] = set()
        self._arrays = set(store.column(_ARRAYS))

    def find(self, wanted: str, ties: Iterable[tuple[str, str]], ids: set[str]) -> set[str]:
        """The values of `wanted` in the rows where a table's column has one of the ids."""
        parts = [f"SELECT DISTINCT {wanted} FROM {table} WHERE {self.has(table, column)}" for table, column in ties]
        return set(self.store.column(" UNION ALL ".join(parts), ids=ids)) - {""} if ids else set()

    def present(self, ties: Iterable[tuple[str, str]], ids: set[str]) -> set[str]:
        """Those of the ids that one of the columns holds."""
        parts = [
            f"SELECT DISTINCT arrayJoin(flatten([{column}])) FROM {table} WHERE {self.has(table, column)}"
            for table, column in ties
        ]
        return ids.intersection(self.store.column(" UNION ALL ".join(parts), ids=ids))

    def units_of_users(self, user_ids: set[str]) -> set[str]:
        parts = [
            f"SELECT DISTINCT arrayJoin([{', '.join(each.units)}]) FROM {each.name} WHERE {self.has(each.name, user)}"
            for each in TABLES
            for user in (each.users if each.units else ())
        ]
        return set(self.store.column(" UNION ALL ".join(parts), ids=user_ids)) - {""}

    def erase_units(self, ids: set[str]) -> None:
        self.delete([(table.name, column) for table in TABLES for column in (*table.units, *table.sources)], ids)

    def erase_users(self, user_ids: set[str]) -> None:
        """Events and spans are left, since they lead to the users' units."""
        ties = [(t.name, column) for t in TABLES if t.name not in ("events", "spans") for column in t.users]
        self.delete([tie for tie in ties if tie not in self._arrays], user_ids)
        self.hide([tie for tie in ties if tie in self._arrays], user_ids)

    def erase_entries(self, ids: set[str], tables: list[Table]) -> None:
        self.delete([(table.name, table.entry) for table in tables if table.entry], ids)
        self.hide([(table.name, column) for table in tables for column in table.mentions], ids)

    def hide(self, ties: list[tuple[str, str]], ids: set[str]) -> None:
        """The rows stay, and each id gives way to a placeholder, so that ranks and scores still line up."""
        for table, column in self._holding(ties, ids):
            self.mutate(table, column, ids, hide=True)

    def delete(self, ties: list[tuple[str, str]], ids: set[str]) -> None:
        for table, column in self._holding(ties, ids):
            # Counted only now, since a row may have gone by another of its ties.
            if count := self.store.value(f"SELECT count() FROM {table} WHERE {self.has(table, column)}", ids=ids):
                self.deleted[table] += count
                self.mutate(table, column, ids)

    def delete_found(self, table: str, key: str, found: set[str]) -> None:
        """For rows that were just looked up, each by a value of `key`."""
        if found:
            self.deleted[table] += len(found)
            self.mutate(table, key, found)

    def has(self, table: str, column: str) -> str:
        is_array = (table, column) in self._arrays
        return f"hasAny({column}, (SELECT groupArray(value) FROM ids))" if is_array else f"{column} IN ids"

    def _holding(self, ties: list[tuple[str, str]], ids: set[str]) -> list[tuple[str, str]]:
        parts = [f"(SELECT {n} FROM {tie[0]} WHERE {self.has(*tie)} LIMIT 1)" for n, tie in enumerate(ties)]
        return [ties[n] for n in sorted(self.store.column(" UNION ALL ".join(parts), ids=ids))] if ids and ties else []

    def mutate(self, table: str, key: str, values: set[str], *, hide: bool = False) -> None:
        wait = self._wait or self.store.sizes([table])[table][1] <= QUICK_TO_REWRITE
        erase_rows(self.store, table, key, values, array=(table, key) in self._arrays, hide=hide, wait=wait)
        self.changes += 1
        self.in_background |= set() if wait else {table}
