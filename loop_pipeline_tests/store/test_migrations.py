import shutil
import subprocess
import sys

import pytest

from loop_pipeline.errors import Outage
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.migrations import MIGRATIONS, migrate, read_migrations
from loop_pipeline.store.retention import apply_retention

HOLDS_THE_LOCK_AND_DIES = """
import os
from loop_pipeline.store import Settings, Store, migrations
with migrations.migration_lock(Store(Settings())):
    os._exit(0)
"""
SCHEMA = "SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name"


def test_each_migration_is_recorded_once_and_is_safe_to_repeat(store):
    before = store.query(SCHEMA)
    migrate(store)
    for migration in read_migrations():
        for statement in migration.statements:
            store.execute(statement)

    assert store.query(SCHEMA) == before
    assert store.column("SELECT name FROM schema_migrations ORDER BY version") == sorted(
        p.stem for p in MIGRATIONS.iterdir()
    )


def test_a_migration_from_interrupted_to_newer_than_the_code(own_home, tmp_path):
    store = open_store(Settings())
    folder = shutil.copytree(MIGRATIONS, tmp_path / "next")
    first = "CREATE TABLE IF NOT EXISTS a (x UInt8) ENGINE = MergeTree ORDER BY x;\n"

    (folder / "900_next.sql").write_text(first + "SELECT throwIf(1);")
    with pytest.raises(Outage):
        migrate(store, folder)
    assert store.value("SELECT count() FROM schema_migrations WHERE version = 900") == 0

    (folder / "900_next.sql").write_text(first + "CREATE VIEW IF NOT EXISTS b AS SELECT x FROM a; -- the second\n")
    subprocess.run([sys.executable, "-c", HOLDS_THE_LOCK_AND_DIES], check=True)
    assert store.column("SHOW TABLES LIKE 'migration_lock%'")
    migrate(store, folder)
    assert store.query("SELECT * FROM b") == []

    assert store.column("SHOW TABLES LIKE 'migration_lock%'") == []
    with pytest.raises(Outage, match=r"newer than this code.*900.*Upgrade"):
        open_store(Settings())

    (folder / "900_next.sql").write_text(first)
    with pytest.raises(Outage, match="900_next changed"):
        migrate(store, folder)


def test_retention_counts_from_arrival_and_follows_only_a_given_setting(own_home):
    store = open_store(Settings())
    store.execute("""
        INSERT INTO events (event_id, trace_id, event_type, timestamp, ingested_at) VALUES
        ('old log', 't', 'system', now() - INTERVAL 400 DAY, now()),
        ('arrived 20 days ago', 't', 'system', now(), now() - INTERVAL 20 DAY)
    """)
    apply_retention(store, Settings())
    assert store.value("SELECT count() FROM events") == 2

    apply_retention(store, Settings(events_retention_days=10))
    assert store.column("SELECT event_id FROM events") == ["old log"]

    apply_retention(store, Settings())
    assert "toIntervalDay(10)" in store.value("SHOW CREATE TABLE events")
