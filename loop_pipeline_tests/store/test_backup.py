import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

from loop_pipeline.cli import app
from loop_pipeline.errors import InvalidInput, LoopError, Outage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.backup import transfer
from loop_pipeline.store.backup.archive import back_up, restore
from loop_pipeline.store.forgotten import record_forgotten
from loop_pipeline.store.migrations import applied_migrations
from loop_pipeline_tests.store.conftest import fill, steps
from loop_pipeline_tests.support.release import RELEASED, contents
from loop_pipeline_tests.support.snapshots import snapshot


def loop(*args):
    with patch("loop_pipeline.cli.store.show_progress"):  # its handler would outlive the test
        return json.loads(CliRunner().invoke(app, [*map(str, args), "--json"], catch_exceptions=False).stdout)


def log(store, *trace_ids, **columns):
    store.insert("events", [{"trace_id": name, "event_type": "system", **columns} for name in trace_ids])


def between_tables(monkeypatch, action, real=transfer.read_table):
    monkeypatch.setattr(transfer, "read_table", lambda store, table: (action(table.name), real(store, table))[1])


def rewritten(path, change):
    with ZipFile(path) as old, ZipFile(path.with_suffix(".changed"), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return Path(new.filename)


def test_a_released_store_is_backed_up_as_it_is_and_comes_back_whole_on_a_server(
    own_home, new_home, tmp_path, monkeypatch
):
    with tarfile.open(RELEASED / "1.tar.gz") as archive:
        archive.extractall(own_home, filter="data")
    record, file = json.loads((RELEASED / "1.json").read_text()), tmp_path / "backup.zip"
    saved = loop("backup", file)
    assert max(applied_migrations(Store(Settings()))) == 8
    assert file.stat().st_mode & 0o777 == 0o600
    upgraded_in_place = contents(open_store(Settings()), record["surface"])

    server = new_home()
    monkeypatch.setenv("LOOP_HOME", str(server.home))
    monkeypatch.setenv("LOOP_CLICKHOUSE_URL", server.clickhouse_url.get_secret_value())
    restored = loop("restore", file)
    assert (restored["rows"], restored["expired"]) == (saved["rows"], {})
    assert contents(open_store(server), record["surface"]) == upgraded_in_place
    assert len((server.home / "datasets/latest/trajectory_sft.jsonl").read_text().splitlines()) == 3

    sharded = new_home(sharded=True)
    assert loop("copy", "--to", sharded.clickhouse_url.get_secret_value())["rows"]["events"] == saved["rows"]["events"]
    assert contents(open_store(sharded), record["surface"]) == upgraded_in_place
    for again in (["restore", file], ["copy", "--to", sharded.clickhouse_url.get_secret_value()]):
        with pytest.raises(InvalidInput, match=r"already has rows in .*events"):
            loop(*again)


def test_a_backup_taken_during_a_run_leads_to_the_same_tables(store, new_home, tmp_path, monkeypatch):
    source = open_store(new_home())
    fill(source.settings)
    run = steps(source)
    next(run)
    between_tables(monkeypatch, lambda _: next(run, None))
    saved = back_up(source.settings, tmp_path / "backup.zip")
    list(run)
    expected = snapshot(source)

    shutil.rmtree(source.settings.home)
    target = open_store(source.settings.model_copy(update={"clickhouse_url": store.settings.clickhouse_url}))
    restored = restore(target.settings, saved.file)
    assert 0 < restored.rows["ledger"] < source.value("SELECT count() FROM ledger FINAL")
    list(steps(target))
    assert snapshot(target) == expected
    assert expected["embeddings"]
    assert expected["datasets"]


def test_the_files_of_a_home_come_back_and_none_is_overwritten(store, new_home, tmp_path):
    home, target = store.settings.home, new_home()
    kept = {"inbox/会話 1%.jsonl": "{}", os.fsdecode(b"evaluations/\xff.csv"): "query", "outbox/1.json": "{}"}
    toml = "clickhouse_url = 'http://127.0.0.1:1/old'"
    for name, text in (kept | {"loop.toml": toml, "indexes/a": "", "dagster/setup.lock": ""}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "tuned").symlink_to(tmp_path)
    with closing(sqlite3.connect(home / "dagster/runs.db")) as runs:
        runs.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs AS SELECT 7 AS id")
        saved = back_up(store.settings, tmp_path / "backup.zip")
    (home / "outbox/1.json").unlink()
    assert "tuned is a link out of the home" in saved.notes[0]

    (target.home / "outbox").mkdir(parents=True)
    (target.home / "outbox/1.json").write_text("[]")
    with pytest.raises(InvalidInput, match=r"would be overwritten.*1\.json"):
        restore(target, saved.file)
    assert not applied_migrations(Store(target))

    (target.home / "outbox/1.json").unlink()
    assert "loop.toml is not in force" in restore(target, saved.file).notes[0]
    back = {str(path.relative_to(target.home)) for path in target.home.rglob("*") if not path.is_dir()}
    assert back == {*kept, "loop.restored.toml", "dagster/runs.db"}
    assert {name: (target.home / name).read_text() for name in kept} == kept
    name = "inbox/会話 1%.jsonl"
    assert (target.home / name).stat().st_mtime_ns == (home / name).stat().st_mtime_ns
    with closing(sqlite3.connect(target.home / "dagster/runs.db")) as runs:
        assert runs.execute("SELECT id FROM runs").fetchall() == [(7,)]


def test_a_restore_that_was_cut_short_blocks_the_store_until_it_is_run_again(store, new_home, tmp_path):
    log(store, "new")
    log(store, "old", ingested_at=store.value("SELECT now64(6, 'UTC') - INTERVAL 30 DAY"))
    store.insert("model_weights", [{"model": "m", "fingerprint": "f"}])  # its table keeps a row that comes twice
    file, other = (back_up(store.settings, tmp_path / name).file for name in ("a.zip", "b.zip"))
    target = new_home(events_retention_days=10)
    open_store(target).insert("checkpoints", [{"stage": "knowledge", "position": store.now()}])

    def load(self, table, *args, real=Store.load):
        if table == "events":
            raise Outage("gone")
        real(self, table, *args)

    with patch.object(Store, "load", load), pytest.raises(Outage, match="gone"):
        restore(target, file)
    with pytest.raises(Outage, match="has not finished"):
        open_store(target)
    with pytest.raises(InvalidInput, match="part of another backup"):
        restore(target, other)

    restored = restore(target, file)
    assert (restored.rows["model_weights"], restored.expired) == (1, {"events": 1})
    stamp = "SELECT stored_at FROM events WHERE trace_id = 'new'"
    assert open_store(target).value(stamp) == store.value(stamp)
    assert open_store(target).value("SELECT count() FROM checkpoints") == 0


KILLED_AFTER_EVENTS = """
import os, sys
from loop_pipeline.cli import app
from loop_pipeline.store import Store
real = getattr(Store, sys.argv[1])
def doomed(self, table, *args):
    result = real(self, table, *args)
    return os.kill(os.getpid(), 9) if table.split()[0] == "events" else result
setattr(Store, sys.argv[1], doomed)
app(sys.argv[2:])
"""


def test_a_killed_backup_leaves_no_file_and_a_killed_restore_doubles_no_row(store, new_home, tmp_path, monkeypatch):
    def killed_in(method, *command):
        assert subprocess.run([sys.executable, "-c", KILLED_AFTER_EVENTS, method, *command]).returncode == -9

    log(store, "a", "b")
    killed_in("export", "backup", file := tmp_path / "backups" / "a.zip")
    assert list(file.parent.iterdir()) == []

    back_up(store.settings, file)
    monkeypatch.setenv("LOOP_CLICKHOUSE_URL", (target := new_home()).clickhouse_url.get_secret_value())
    killed_in("load", "restore", file)
    restore(target, file)
    assert open_store(target).value("SELECT count() FROM events") == 2


def test_a_backup_starts_again_when_something_is_forgotten_meanwhile(store, tmp_path, monkeypatch):
    def forget(table):
        if table == "forgotten" and store.value("SELECT count() FROM events WHERE trace_id = 'zebrafish'"):
            record_forgotten(store, {"zebrafish"}, "unit")
            store.execute("ALTER TABLE events DELETE WHERE trace_id = 'zebrafish'")

    log(store, "zebrafish", "guppy")
    between_tables(monkeypatch, forget)
    with ZipFile(back_up(store.settings, tmp_path / "backup.zip").file) as archive:
        events = archive.read("tables/events.native")
    assert (b"guppy" in events, b"zebrafish" in events) == (True, False)


def test_a_table_that_breaks_off_leaves_no_backup(store, tmp_path, monkeypatch):
    broken = "(SELECT number, throwIf(number = 3e6) AS failed FROM numbers(4e6))"
    monkeypatch.setattr(transfer, "read_table", lambda store, _: store.export(broken, ["number", "failed"]))
    with pytest.raises(LoopError, match="ClickHouse"):
        back_up(store.settings, tmp_path / "out" / "backup.zip")
    assert not list((tmp_path / "out").iterdir())


def test_what_cannot_be_saved_or_restored_is_refused_with_its_cause(store, tmp_path):
    settings = store.settings
    settings.inbox.mkdir(parents=True)
    (settings.inbox / "a.txt").write_text("text")
    file = back_up(settings, tmp_path / "backup.zip").file
    for where, path, message in [
        (settings, file, "replaces nothing"),
        (settings, settings.home / "backup.zip", "inside the home"),
        (Settings(home=tmp_path / "typo", clickhouse_url=None), tmp_path / "new.zip", "no store in"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            back_up(where, path)

    def edited(old, new):
        return rewritten(file, lambda name, data: data.replace(old, new) if name == "manifest.json" else data)

    with pytest.raises(InvalidInput, match="later release"):
        restore(settings, edited(b'"8": ', b'"999": '))
    with pytest.raises(InvalidInput, match="damaged"):
        restore(settings, edited(b'"inbox/a.txt"', b'"../a.txt"'))
    whole = rewritten(file, lambda _, data: data).read_bytes()
    for damaged in (whole[:-50], whole.replace(b"text", b"test"), b""):
        file.write_bytes(damaged)
        with pytest.raises(InvalidInput, match="damaged"):
            restore(settings, file)
