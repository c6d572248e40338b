import random
from contextlib import suppress
from itertools import chain, count

import pytest

from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.store import Store
from loop_pipeline_tests.support import forks
from loop_pipeline_tests.support.crashes import Trial
from loop_pipeline_tests.support.langfuse import langfuse_server
from loop_pipeline_tests.support.server import team_server

STEPS = {
    "events",
    "runs",
    "task_kinds",
    "judged_outcomes",
    "procedures",
    "playbook",
    "knowledge",
    "embeddings",
    "topics",
    "retrieval_metrics",
    "learned_queries",
    "rag_config",
    "evaluations",
    "trajectories",
    "corrected_trajectories",
    "loop_datasets",
}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    with langfuse_server() as langfuse:
        trial = Trial(tmp_path_factory.mktemp("crashes"), langfuse)
        assert [table for table, rows in trial.expected.items() if not rows] == []
        assert len(trial.expected["rag_config"]) == 2
        yield trial


def test_killing_the_run_and_the_engine_in_every_stage_loses_nothing(trial):
    with trial.home("embedded") as home:
        kills = home.crash_until_done(random.Random(1), ["run", "both"], stride=120)

        assert home.snapshot() == trial.expected
    assert {step for _, step in kills} >= STEPS


def test_stopping_each_stage_before_its_first_write_then_its_second_and_so_on_loses_nothing(trial, monkeypatch):
    def insert(store, table, rows, real=Store.insert, **options):
        if (rows := list(rows)) and next(writes) == fatal:
            raise KeyboardInterrupt
        real(store, table, rows, **options)

    with trial.home("stopped") as home:
        store, without_work = home.service.store, []
        with monkeypatch.context() as patch:
            patch.setattr(Store, "insert", insert)
            for stage in {stage.name: stage for stage in chain(*stages_by_asset(store).values())}.values():
                for fatal in count(1):
                    writes = count(1)
                    with suppress(KeyboardInterrupt):
                        run_stage(store, stage)
                        if fatal == 1:
                            without_work.append(stage.name)
                        break
        home.run()
        assert home.snapshot() == trial.expected
    assert without_work == []


def test_a_run_rides_out_the_death_of_the_engine(trial):
    with trial.home("engine") as home:
        assert home.crash_until_done(random.Random(2), ["engine"], stride=40, in_every_step=False)
        assert home.snapshot() == trial.expected


def test_killing_runs_on_a_teams_own_server_loses_nothing(trial, tmp_path):
    with team_server(tmp_path / "server") as url, trial.home("remote", url) as home:
        kills = home.crash_until_done(random.Random(3), ["run"], stride=80, in_every_step=False)

        assert home.snapshot() == trial.expected
        assert not (home.path / "clickhouse").exists()
    assert len(kills) >= 2


def test_two_runs_at_once_give_the_tables_of_one(trial):
    with trial.home("twice") as home:
        runs = [forks.start_loop(home.env, "run") for _ in range(2)]

        assert list(map(forks.exit_code, runs)) == [0, 0]
        assert home.snapshot() == trial.expected
