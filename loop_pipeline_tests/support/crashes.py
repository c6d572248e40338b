"""Kills runs at seeded points, and compares what one more run leaves with an undisturbed run.

The suite does a few rounds. For more, and with training:
python -m loop_pipeline_tests.support.crashes [KILLS] [SEED]
"""

import os
import random
import shutil
import signal
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from loop_pipeline.defs.launch import open_instance
from loop_pipeline.defs.location import stages_by_asset
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.knowledge.curation.decisions import record
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.store.embedded.engine import Engine
from loop_pipeline_tests.support import forks, workload
from loop_pipeline_tests.support.doomed_run import Doom, doomed_run
from loop_pipeline_tests.support.langfuse import langfuse_server
from loop_pipeline_tests.support.snapshots import snapshot, tuned_models
from loop_pipeline_tests.support.tiny_model import save_tiny_model

START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=9)


class Trial:
    """The same workload, loaded into any number of homes that all have these `settings`."""

    def __init__(self, folder, langfuse, **settings):
        self.folder, self.found, self.decisions = folder, [], []
        self.searched_at = datetime.now(UTC)
        workload.fill_langfuse(langfuse, self.searched_at)
        self.settings = {
            "inbox_quiet_seconds": 0,
            "default_user": "team",
            "partitions_start": START.date() - timedelta(days=20),
            "datasets_sources": "corrections,outcomes,feedback,step_labels",
            "events_retention_days": 20,  # how far back the first pull goes
            "langfuse_interval_minutes": 10**6,
            **langfuse.settings,
            **settings,
        }
        open_instance(Settings(home=folder / "template")).dispose()  # copying one is quicker than making its tables
        with self.home("first") as first:  # the logged searches need a real entry to have found
            for asset in ("events", "knowledge"):
                for stage in stages_by_asset(first.service.store)[asset]:
                    run_stage(first.service.store, stage)
            self.found = [first.service.search("rotate an API key", mode="keyword").hits[0].knowledge_id]
            first.service.knowledge.add("The office closes at six.", by="ops")
            self.decisions = first.service.knowledge.decisions()
        with self.home("undisturbed") as undisturbed:
            undisturbed.run()
            self.expected = undisturbed.snapshot()

    def home(self, name, url=None):
        home = Home(self.folder / name, self.settings | {"clickhouse_url": url})
        shutil.copytree(self.folder / "template/dagster", home.path / "dagster")
        workload.fill_inbox(home.service.settings, START, self.searched_at, self.found)
        workload.leave_spans_half_done(home.service.store, START)
        workload.correct_ahead_of_the_trace(home.service.store)
        workload.write_question_set(home.service.settings, self.found)
        record(home.service.store, self.decisions)  # as if the call had been cut short before it changed the entry
        return home


class Home:
    def __init__(self, path, settings):
        self.path, self.log = path, path.with_suffix(".kills")
        self.service = Service(Settings(home=path, **settings))
        self.trains = bool(self.service.settings.training_base_model)
        self.env = os.environ | {
            f"LOOP_{name.upper()}": "" if value is None else str(value)
            for name, value in (settings | {"home": path}).items()
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        Engine(self.path).stop()

    def run(self):
        forks.run_loop("run", environment=self.env)
        if self.trains:
            forks.run_loop("datasets", "train", environment=self.env)

    def crash_until_done(self, rng, victims, stride=12, in_every_step=True):
        """Each run takes up where the last was killed, within `stride` writes, so the kills move through all stages.

        The stride grows with each kill in a step, which may need more writes than that to get anywhere. Returns them.
        """
        self.log.touch()
        while True:
            steps = [step for _, step in self.kills()]
            repeats = steps.count(steps[-1]) - 1 if steps else 0
            victim, write = rng.choice(victims), rng.randint(stride // 4, stride) + 3 * repeats
            doom = Doom(victim, write, rng.uniform(0, 0.02), set(steps) if in_every_step else None, self.log)
            code = forks.exit_code(forks.start(self.env, doomed_run, doom))
            assert code in (0, -signal.SIGKILL)
            if code == 0:
                return self.kills()

    def kills(self):
        return [tuple(line.split()) for line in self.log.read_text().splitlines()]

    def snapshot(self):
        hits = self.service.search("How do I rotate an API key without downtime?").hits
        found = snapshot(self.service.store) | {"search": [(hit.knowledge_id, round(hit.score, 4)) for hit in hits]}
        return found | (tuned_models(self.service.store) if self.trains else {})


def main(wanted=200, seed=0):
    rng, kills = random.Random(seed), []
    forks.PROCESSES.set_forkserver_preload([*forks.PRELOADED, "loop_pipeline.datasets.training.lora"])
    with tempfile.TemporaryDirectory() as folder, langfuse_server() as langfuse:
        model = save_tiny_model(Path(folder, "model"), limit=2048)
        recipe = {"base_model": model, "epochs": 1, "batch_size": 4, "checkpoint_steps": 2}
        trial = Trial(Path(folder), langfuse, **{f"training_{name}": str(value) for name, value in recipe.items()})
        while len(kills) < wanted:
            with trial.home(f"after-{len(kills)}") as home:
                kills += home.crash_until_done(rng, rng.choice([["run", "both"], ["run", "both"] * 4 + ["engine"]]))
                found = home.snapshot()
                differing = {name: (rows, found[name]) for name, rows in trial.expected.items() if rows != found[name]}
                assert not differing, (home.kills(), differing)
            print(f"{len(kills)} kills, tables equal:", *map(dict, map(Counter, zip(*kills, strict=True))), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
