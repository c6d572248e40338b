"""Numbered SQL files, each applied once and recorded in a ledger inside ClickHouse.

DDL has no transactions. So every statement is safe to repeat, and a file is recorded only after its last statement: an
interrupted migration runs again from its top.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from loop_pipeline.errors import Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.store.client import Store
from loop_pipeline.store.migrations.cluster_ddl import apply_to_cluster, replicated
from loop_pipeline.store.migrations.layout_checks import check_layout, check_left_alone
from loop_pipeline.store.migrations.lock import migration_lock

MIGRATIONS = Path(__file__).parents[2] / "sql" / "migrations"
RESTORING = 0
"""A version in the ledger that marks the store as half loaded."""

_DATABASE_ENGINE = "SELECT engine FROM system.databases WHERE name = currentDatabase()"
_LEDGER = """
CREATE TABLE IF NOT EXISTS schema_migrations (
    version UInt32, name String, checksum String, applied_at DateTime('UTC') DEFAULT now()
) ENGINE = ReplacingMergeTree ORDER BY version
"""


@dataclass(frozen=True)
class Migration:
    version: int
    name: str
    sql: str

    @property
    def checksum(self) -> str:
        return content_id(self.sql)

    @property
    def statements(self) -> list[str]:
        """A statement ends with a semicolon at the end of a line."""
        code = re.sub(r"(?m)(^|\s)-- .*$", "", self.sql)
        return [statement for statement in re.split(r"(?m);\s*$", code) if statement.strip()]

    @property
    def tables(self) -> list[str]:
        """Those that it creates."""
        return re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", self.sql)


def read_migrations(folder: Path = MIGRATIONS) -> list[Migration]:
    paths = sorted(folder.glob("*.sql"))
    return [Migration(int(path.name.partition("_")[0]), path.stem, path.read_text("utf-8")) for path in paths]


def applied_migrations(store: Store) -> dict[int, str]:
    """The checksum of each, by its version."""
    exists = store.value("EXISTS TABLE schema_migrations")
    return dict(store.column("SELECT (version, checksum) FROM schema_migrations")) if exists else {}


def migrate(store: Store, folder: Path = MIGRATIONS) -> None:
    check_layout(store)
    applied, migrations = applied_migrations(store), read_migrations(folder)
    if RESTORING in applied:
        raise Outage("A restore or copy into this store has not finished. Wait for it, or run `loop restore` again.")
    if unknown := applied.keys() - {migration.version for migration in migrations}:
        raise Outage(
            f"The store is newer than this code: it has migration {max(unknown)}, and this release ends at "
            f"{migrations[-1].version}. Upgrade loop-pipeline."
        )
    apply_migrations(store, migrations, applied)


def apply_migrations(store: Store, migrations: list[Migration], applied: dict[int, str]) -> None:
    if changed := [each for each in migrations if applied.get(each.version, each.checksum) != each.checksum]:
        raise Outage(f"Migration {changed[0].name} changed after this store applied it. Restore the released file.")
    if len(applied) == len(migrations):
        return
    check_left_alone(store, new=not applied)
    with migration_lock(store):
        _apply(store, _LEDGER)
        applied = applied_migrations(store)
        for migration in (each for each in migrations if each.version not in applied):
            for statement in migration.statements:
                _apply(store, statement)
            record = {"version": migration.version, "name": migration.name, "checksum": migration.checksum}
            store.insert("schema_migrations", [record])


def _apply(store: Store, statement: str) -> None:
    if store.cluster:
        apply_to_cluster(store, store.cluster, statement)
    elif store.url and store.value(_DATABASE_ENGINE) == "Replicated":
        store.change_schema(replicated(statement))  # it shares definitions by itself, but rows only for these engines
    else:
        store.change_schema(statement)
