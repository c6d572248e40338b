"""Reads all tables out of a store that is in use, and loads them into an empty one.

ClickHouse has no snapshot of several tables, so the order of reading keeps them consistent. What says that work is
done comes first, and then each table before those that were written ahead of it. All that the ledger calls finished is
therefore there, with its input, and work that went on meanwhile is done again, as after a crash.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from uuid import uuid4

from pydantic import BaseModel, Field

from loop_pipeline.errors import InvalidInput, LoopError
from loop_pipeline.store.client import Store
from loop_pipeline.store.migrations import RESTORING, applied_migrations, apply_migrations, migrate, read_migrations
from loop_pipeline.store.migrations.layout_checks import check_layout
from loop_pipeline.store.retention import days_kept, definitions, keep_for
from loop_pipeline.store.tables import TABLES

logger = logging.getLogger(__name__)

_DECLARED = {table.name: table for table in TABLES}
_ORDER = [table.name for table in TABLES if table.progress] + [t.name for t in reversed(TABLES) if not t.progress]
_NOT_COPIED = {table.name for table in TABLES if not table.copied}
_COLUMNS = """
SELECT name FROM system.columns
WHERE database = currentDatabase() AND table = {table:String} AND default_kind NOT IN ('ALIAS', 'EPHEMERAL')
ORDER BY position
"""
_INSERTING = "SELECT 1 FROM system.processes WHERE current_database = currentDatabase() AND query_kind = 'Insert'"
_ERASURES = "SELECT uniqExact(kind, id_hash) FROM forgotten"


class TableContents(BaseModel):
    name: str = Field(pattern=r"^\w+$")
    replacing: bool
    columns: list[str]
    days_kept: int | None
    """None where the table has no TTL, or one in an administrator's own form."""
    rows_by_day: dict[date, int]
    """By the day from which their retention counts. It is counted apart from the reading, so writes can outdate it."""

    @property
    def source(self) -> str:
        """With FINAL, since which of two equal keys wins can depend on an order that a copy loses."""
        return f"{self.name} FINAL" if self.replacing else self.name


class Contents(BaseModel):
    id: str
    taken_at: datetime
    """All that was acknowledged before this time is included."""
    migrations: dict[int, str]
    erasures: int
    tables: list[TableContents]
    """In the order in which to read them."""

    @property
    def rows(self) -> dict[str, int]:
        return dict(sorted((table.name, sum(table.rows_by_day.values())) for table in self.tables))


@dataclass
class Loaded:
    rows: dict[str, int] = field(default_factory=dict)
    expired: dict[str, int] = field(default_factory=dict)
    """Rows that are past their retention by now, which ClickHouse drops."""
    notes: list[str] = field(default_factory=list)


class ErasedMeanwhile(LoopError):
    """A table that was read earlier may hold what has been forgotten since."""


def describe(store: Store) -> Contents:
    """The store as it stands. It is not migrated, so a new release can back up an old store before it upgrades it."""
    check_layout(store)
    taken_at, migrations = store.now(), applied_migrations(store)
    if not migrations or RESTORING in migrations:
        raise InvalidInput("There is no store here, or only part of one. Check LOOP_HOME and LOOP_CLICKHOUSE_URL.")
    if migrations.keys() - {migration.version for migration in read_migrations()}:
        raise InvalidInput("The store is newer than this code. Upgrade loop-pipeline.")
    erasures, stored = store.value(_ERASURES), dict(definitions(store))
    ours = _DECLARED.keys() | {name for migration in read_migrations() for name in migration.tables}
    if strangers := stored.keys() - ours:
        logger.warning("Left out, since no migration made them: %s.", ", ".join(sorted(strangers)))
    retired = sorted(stored.keys() & ours - _DECLARED.keys())
    names = [name for name in _ORDER if name in stored and name not in _NOT_COPIED] + retired
    tables = [_describe_table(store, name, stored[name]) for name in names]
    return Contents(id=uuid4().hex, taken_at=taken_at, migrations=migrations, erasures=erasures, tables=tables)


def _describe_table(store: Store, name: str, definition: str) -> TableContents:
    column, days = days_kept(definition) or ("now()", None)
    columns, replacing = store.column(_COLUMNS, table=name), "Replacing" in definition
    table = TableContents(name=name, replacing=replacing, columns=columns, days_kept=days, rows_by_day={})
    by_day = f"SELECT (toDate({column}, 'UTC') AS day, count()) FROM {table.source} GROUP BY day"
    return table.model_copy(update={"rows_by_day": dict(store.column(by_day))})


def read_table(store: Store, table: TableContents) -> Iterator[bytes]:
    logger.info("Reading %s", table.name)
    return store.export(table.source, table.columns)


def confirm_nothing_erased(store: Store, contents: Contents) -> None:
    if store.value(_ERASURES) != contents.erasures:
        raise ErasedMeanwhile("Something was forgotten while the store was being read.")


@contextmanager
def loading(target: Store, contents: Contents, rows_of: Callable[[TableContents], Iterable[bytes]]) -> Iterator[Loaded]:
    """Load the tables under the schema that they had. The store refuses all other use until the block has ended."""
    resumed = _prepare(target, contents)
    loaded, stored = Loaded(), dict(definitions(target))
    while resumed and target.on_all_nodes(_INSERTING):  # the server goes on with what a killed restore had sent
        time.sleep(0.1)
    for table in contents.tables:
        if resumed:
            _clear(target, table.name)
        _carry_retention(target, table, stored[table.name], loaded)  # first, or the default would expire rows
        target.load(table.name, table.columns, rows_of(table))
    for table in sorted(contents.tables, key=lambda table: table.name):
        loaded.rows[table.name] = target.value(f"SELECT count() FROM {table.source}")
    yield loaded
    for name in _NOT_COPIED & stored.keys() - {"schema_migrations"}:  # a checkpoint would hide the older rows
        _clear(target, name)
    target.execute("ALTER TABLE schema_migrations DELETE WHERE version = {mark:UInt32}", mark=RESTORING)
    migrate(target)


def _prepare(target: Store, contents: Contents) -> bool:
    """Make the tables, and mark the store as unfinished. Says whether an earlier try at these contents already had."""
    migrations = [migration for migration in read_migrations() if migration.version in contents.migrations]
    if {migration.version: migration.checksum for migration in migrations} != contents.migrations:
        raise InvalidInput("The backup was made by a later release, or by changed migrations. Upgrade loop-pipeline.")
    check_layout(target)
    applied = applied_migrations(target)
    if applied.get(RESTORING) == contents.id:
        return True
    cure = "Use a new LOOP_HOME, or an empty database."
    if RESTORING in applied:
        raise InvalidInput(f"The target holds part of another backup or copy. {cure}")
    ours = dict(definitions(target)).keys() & (_DECLARED.keys() | contents.rows.keys()) - _NOT_COPIED
    if used := [name for name in sorted(ours) if target.column(f"SELECT 1 FROM {name} LIMIT 1")]:
        raise InvalidInput(f"The target already has rows in {', '.join(used)}. {cure}")
    if applied.keys() - contents.migrations.keys():
        raise InvalidInput(f"The target already has tables of a later release than the backup's. {cure}")
    apply_migrations(target, migrations, applied)
    target.insert("schema_migrations", [{"version": RESTORING, "name": "restoring", "checksum": contents.id}])
    return False


def _carry_retention(target: Store, table: TableContents, definition: str, loaded: Loaded) -> None:
    if not (default := days_kept(definition)):
        return
    column, days = default[0], table.days_kept
    retention = _DECLARED[table.name].retention if table.name in _DECLARED else None
    if retention and retention.setting in target.settings.model_fields_set:
        days = getattr(target.settings, retention.setting)
    if days is None:
        target.execute(f"ALTER TABLE {table.name} REMOVE TTL")
        loaded.notes.append(f"{table.name} had a TTL of your own, or none. It now has none.")
        return
    if days != default[1]:
        keep_for(target, table.name, column, days)
    oldest = target.now().date() - timedelta(days)
    if expired := sum(rows for day, rows in table.rows_by_day.items() if day < oldest):
        loaded.expired[table.name] = expired


def _clear(store: Store, table: str) -> None:
    if store.column(f"SELECT 1 FROM {table} LIMIT 1"):
        store.execute(f"ALTER TABLE {table} DELETE WHERE true")  # TRUNCATE needs a grant of its own


def copy_store(source: Store, target: Store) -> Loaded:
    """As when a team moves from the embedded engine to a server, or from a server to a cluster."""
    contents = describe(source)
    check_layout(target)  # so that a wrong URL is not taken for a copy that broke off
    try:
        with loading(target, contents, lambda table: read_table(source, table)) as loaded:
            confirm_nothing_erased(source, contents)
    except InvalidInput:
        raise
    except LoopError as error:
        raise LoopError(f"{error} The copy is incomplete: create the target database anew, and copy again.") from None
    return loaded
