"""Dagster as a team deploys it: on PostgreSQL, apart from `loop up`, with several workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import pytest

from benchmarks.harness.waiting import answers, wait_for, wait_until_equal
from loop_pipeline.defs.dagster_runs import HEARTBEAT
from loop_pipeline.defs.launch import open_instance
from loop_pipeline.engine import ledger
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline_tests.conftest import ROOT, unavailable
from loop_pipeline_tests.defs import ui
from loop_pipeline_tests.support.workload import dated_events

MAY_1 = datetime(2024, 5, 1, tzinfo=UTC)


@pytest.fixture
def postgres_url():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        unavailable("PostgreSQL is not installed")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *args):
            subprocess.run([Path(initdb).with_name(program), "-D", "data", *args], cwd=folder, user=user, check=True)

        run("initdb", "-U", "dagster", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -c timezone=America/Los_Angeles")
        yield f"postgresql://dagster@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


def test_workers_with_their_own_homes_share_a_backfill(store, postgres_url, tmp_path, monkeypatch):
    def start(home, workers):
        command = f"-m loop_pipeline.cli backfill --from 2024-05-01 --to 2024-05-04 --json --workers {workers}"
        env = os.environ | {"LOOP_HOME": str(tmp_path / home)}
        return subprocess.Popen([sys.executable, *command.split()], env=env, stdout=subprocess.PIPE)

    log_events(store, store.settings, dated_events(MAY_1))
    shutil.copy(ROOT / "deploy" / "dagster.yaml", tmp_path)
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", postgres_url)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    instance, done = open_instance(store.settings), Counter()
    for worker in [start("a", 1), start("b", 2)]:
        for run in json.loads(worker.communicate(timeout=600)[0])["runs"]:
            done.update({name: n for counts in run["assets"].values() for name, n in counts.items()})

    for stage in ("knowledge_claims", "embeddings", "trajectories"):
        units = store.value("SELECT count() FROM ledger FINAL WHERE stage = {stage:String}", stage=stage)
        assert done[f"{stage}_units"] == units > 10
    assert type(instance.run_storage).__name__ == "PostgresRunStorage"
    assert [run.is_success for run in instance.get_runs()] == [True] * 3
    assert len(instance.get_materialized_partitions(dg.AssetKey("embeddings"))) == 4


def test_dagster_deployed_apart_finishes_a_split_backfill_that_was_stopped(store, postgres_url, tmp_path, monkeypatch):
    def start(*command):
        common = ["--module-name", "loop_pipeline.definitions", "--log-level", "warning"]
        process = subprocess.Popen([sys.executable, "-m", *command, *common], start_new_session=True)
        cleanup.callback(process.wait)
        cleanup.callback(os.killpg, process.pid, signal.SIGKILL)

    def worker():
        runs = instance.get_runs(dg.RunsFilter(tags={"dagster/backfill": backfill}))
        return [pid for run in runs for pid in run.tags.get(HEARTBEAT, "").split()[2:3]]

    turn = {"trace_id": "t", "timestamp": f"{ui.DAYS[1]}T12:00:00Z"}
    log_events(store, store.settings, [turn | {"event_type": "document", "content": "Backups run nightly."}])
    shutil.copy(ROOT / "deploy" / "dagster.yaml", tmp_path)
    settings = {f"LOOP_{name.upper()}": str(value) for name, value in (ui.QUICK | {"backfill_days_per_run": 2}).items()}
    as_in_the_manual = {"DAGSTER_POSTGRES_URL": postgres_url, "DAGSTER_HOME": str(tmp_path)}
    for name, value in (as_in_the_manual | settings | {"FORK_DAGSTER_RUNS": "1"}).items():
        monkeypatch.setenv(name, value)
    instance, port, began = open_instance(store.settings), free_port(), datetime.now(UTC)
    url = f"http://127.0.0.1:{port}"
    with ExitStack() as cleanup:
        start("dagster._daemon", "run")
        start("dagster_webserver", "--host", "127.0.0.1", "--port", str(port))
        wait_for(lambda: answers(f"{url}/server_info") and store.value("SELECT count() FROM embeddings"))
        embedded_at = ledger.last_change(store, ["embeddings"])

        backfill = ui.force_backfill(url, "embeddings")
        os.kill(int(wait_for(worker)[0]), signal.SIGTERM)
        wait_for(lambda: instance.get_backfill(backfill).status.name == "COMPLETED_SUCCESS")
        unbuilt = {f"{kind}_dataset": "MISSING" for kind in ("sft", "dpo", "kto")} | {"tuned_model": "MISSING"}
        unbuilt |= {"sft_dataset:backlog_is_recent": None, "sft_dataset:nothing_set_aside": None}
        wait_until_equal(lambda: dict(ui.blemishes(url).items() - unbuilt.items()), {})

    assert ledger.last_change(store, ["embeddings"]) > embedded_at
    # No sound run was taken for dead, although the database's clock is hours behind UTC.
    assert min(record.create_timestamp for record in instance.get_run_records()) > began
    (failed,) = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
    assert failed.tags["dagster/backfill"] == backfill
    assert instance.get_runs_count(dg.RunsFilter(tags={"dagster/backfill": backfill})) == 3  # two ranges and a retry
