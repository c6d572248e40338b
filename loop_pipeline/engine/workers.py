"""Does the batches of a large backlog side by side, each in a process of its own."""

import gc
import multiprocessing
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from functools import cache
from math import ceil
from multiprocessing.util import Finalize

from loop_pipeline.engine.ledger import Unit
from loop_pipeline.engine.stage import Report, Stage
from loop_pipeline.errors import Outage
from loop_pipeline.store import Store, open_store
from loop_pipeline.store.fence import fenced_since, fences_seen

Attempt = Callable[[Store, Stage, list[Unit]], Report]

FEWEST_UNITS = 500
"""Fewer than these for each process are done sooner than a process starts."""
_MOST_BY_DEFAULT = 4  # each may load the models
_IDLE_SECONDS = 20


def count(store: Store, stage: Stage) -> int:
    """How many batches of the stage may be done at once."""
    if not stage.rebuild or multiprocessing.current_process().daemon:  # which may have no children
        return 1
    from joblib import cpu_count  # heeds a container's limit

    return store.settings.stage_workers or min(cpu_count(), _MOST_BY_DEFAULT)


def divide(store: Store, stage: Stage, units: list[Unit], processes: int, attempt: Attempt) -> list[Report]:
    """`attempt` each share of the units, of which none is larger than a batch."""
    shares = max(min(len(units) // FEWEST_UNITS, processes), ceil(len(units) / stage.batch_size))
    if shares == 1 or not stage.rebuild:
        return [attempt(store, stage, units)]
    from joblib.externals.loky import get_reusable_executor  # its processes do not run the user's script again

    settings, log_comment, fences, threshold = store.settings, store.log_comment, fences_seen(store), gc.get_threshold()
    name, rebuild, size = stage.name, stage.rebuild, ceil(len(units) / shares)

    def work(share: list[Unit]) -> Report:
        """It is pickled with the values that it names, so it may name neither the store nor the stage."""
        gc.set_threshold(*threshold)
        own = open_store(settings)
        own.log_comment = log_comment
        with fenced_since(own, fences):
            return attempt(own, next(each for each in rebuild(own, settings) if each.name == name), share)

    _shut_down_at_exit(pool := get_reusable_executor(processes, timeout=_IDLE_SECONDS))
    try:
        return list(pool.map(work, (units[first : first + size] for first in range(0, len(units), size))))
    except BrokenExecutor:
        raise Outage("A process of the run was killed. If memory ran out, lower LOOP_STAGE_WORKERS.") from None


@cache
def _shut_down_at_exit(pool: Executor) -> None:
    """Dagster's runs are children of `multiprocessing`, which skip `atexit` and wait for their own children."""
    Finalize(None, pool.shutdown, exitpriority=20)  # before the pool's queues close, at 10
