"""`loop run` and any training, in a process that kills itself or the engine with SIGKILL at a chosen write."""

import os
import signal
import sys
import threading
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from loop_pipeline.datasets.training.tuned_model import tune_model
from loop_pipeline.defs.launch import run_pending
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.embedded.engine import Engine


@dataclass
class Doom:
    """The kill comes `delay` seconds into the `write`-th write to the store, a dataset or a model, or sooner, at
    the first write of a step that is missing from `steps_hit`. The victim and the step are appended to `log`."""

    victim: str
    write: int
    delay: float
    steps_hit: set[str] | None
    log: Path


def doomed_run(doom):
    settings, writes, step, armed = Settings(), count(1), "", True

    def kill(step):
        with doom.log.open("a") as log:
            print(doom.victim, step, file=log)
        if doom.victim != "run":
            Engine(settings.home).process().kill()
        if doom.victim != "engine":
            os.kill(os.getpid(), signal.SIGKILL)

    def about_to_write():
        nonlocal armed
        spared_so_far = doom.steps_hit is not None and step not in doom.steps_hit
        if armed and step and (next(writes) >= doom.write or spared_so_far):
            armed = False
            threading.Timer(doom.delay, kill, [step]).start()

    def insert(store, table, rows, real=Store.insert, **options):
        nonlocal step
        step = store.log_comment.partition("step=")[2] or step
        if rows := list(rows):
            about_to_write()
        real(store, table, rows, **options)

    def audit(event, args):
        writing = event in ("os.rename", "os.symlink", "shutil.rmtree") or (event == "open" and args[2] & os.O_WRONLY)
        if writing and any(str(settings.home / folder) in str(args[:2]) for folder in ("datasets", "tuned")):
            about_to_write()

    Store.insert = insert
    sys.addaudithook(audit)
    run_pending(settings, checks=False)
    if settings.training_base_model:
        step = "tuned_model"
        tune_model(open_store(settings), settings)
