"""A stage that other processes can build. What a unit is called says what its batch does."""

import os
import signal
from collections import Counter

from loop_pipeline.engine import workers
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Report, Stage
from loop_pipeline.runs.stored import EVENTS
from loop_pipeline.store import open_store
from loop_pipeline.store.fence import raise_fence


def stages(store, settings):
    def work(batch):
        if "bad" in batch.unit_ids:
            raise ValueError("unreadable")
        if "fatal" in batch.unit_ids:
            os.kill(os.getpid(), signal.SIGKILL)
        if "overtaken" in batch.unit_ids and not store.value("SELECT count() FROM forgotten"):
            store.execute("DELETE FROM events WHERE unit_id = 'overtaken'")
            raise_fence(store)
        return Report(Counter({f"pid {os.getpid()}": len(batch.unit_ids)}))

    return [Stage("notes", EVENTS, work, batch_size=3, rebuild=stages)]


def run(settings):
    workers._IDLE_SECONDS = 600
    run_stage(store := open_store(settings), *stages(store, settings))
