"""The incremental runner that all stages share: output and then the ledger, batch by batch, and last the checkpoint."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from traceback import format_tb

from loop_pipeline.engine import ledger, workers
from loop_pipeline.engine.leases import Lease, leased
from loop_pipeline.engine.ledger import EPOCH, Backlog, Scan, Unit
from loop_pipeline.engine.stage import Batch, Days, Report, Scope, Stage
from loop_pipeline.errors import Outage
from loop_pipeline.store.client import Store
from loop_pipeline.store.fence import fenced

LIVE = Scope()
WAIT_SECONDS = 0.5
OVER_BUDGET = "over budget"
"""The recipe of a unit that the LLM's budget had no room for."""
logger = logging.getLogger(__name__)


def run_stage(
    store: Store, stage: Stage, scope: Scope = LIVE, progress: Callable[[str], object] = logger.info
) -> Report:
    """Do the stage's pending work, once. With none, nothing is written."""
    return fenced(store, lambda: _run(store, stage, scope, progress))


def _run(store: Store, stage: Stage, scope: Scope, progress: Callable[[str], object]) -> Report:
    follows_checkpoint = not (scope.backfill_started_at or scope.retry or scope.since)
    since = ledger.read_checkpoint(store, stage.name) if follows_checkpoint else scope.since or EPOCH
    scan, horizon = Scan(store, stage, scope, since), _horizon(store)
    processes = workers.count(store, stage)
    report, done, total, size = Report(), 0, 0, stage.batch_size * processes
    with leased(store, stage.name) if scope.shared else nullcontext() as lease:
        for units in _batches(scan, size, lease):
            if not total and len(units) == size:
                total = done + scan.backlog().units
            for share in workers.divide(store, stage, units, processes, partial(_attempt, scope=scope)):
                report.add(share)
            done += len(units)
            progress(f"{stage.name}: {done:,} of {max(done, total):,}")
    if done and follows_checkpoint and horizon - since > _step(store):
        if stage.derived or scope.days == Days():
            ledger.write_checkpoint(store, stage.name, horizon)
        else:  # other days may be waiting
            _move_checkpoint(store, stage, since, horizon)
    return report


def _batches(scan: Scan, size: int, lease: Lease | None) -> Iterator[list[Unit]]:
    """What another worker holds is put off, and at the end waited for: the next stage needs its output."""
    ranges, put_off = scan.pending(), list[Unit]()
    while (fresh := next(ranges, [])) or put_off:
        todo, put_off, is_first = scan.still_pending(put_off) + fresh, [], True
        while todo:
            wanted, todo, theirs = lease.take(todo, size) if lease else (todo[:size], todo[size:], [])
            put_off += theirs
            units = wanted if (lease.alone if lease else is_first) else scan.still_pending(wanted)
            if len(units) < len(wanted):  # another run has been here, and may have gone further
                todo = scan.still_pending(todo)
            if units:
                yield units
            is_first = False
        if lease and put_off and not fresh:
            lease.hold([])
            time.sleep(WAIT_SECONDS)


def catch_up(store: Store, stages: list[Stage]) -> dict[str, Backlog]:
    """Measure each stage's live backlog, and move its checkpoint up to it. An idle stage costs one small query."""
    horizon, positions = _horizon(store), ledger.checkpoints(store)
    return {stage.name: _move_checkpoint(store, stage, positions.get(stage.name, EPOCH), horizon) for stage in stages}


def _move_checkpoint(store: Store, stage: Stage, since: datetime, horizon: datetime) -> Backlog:
    scan = Scan(store, stage, LIVE, since)
    if not scan.has_input():
        return Backlog()
    backlog = scan.backlog()
    if (position := min(horizon, backlog.waiting_since or horizon)) - since > _step(store):
        ledger.write_checkpoint(store, stage.name, position)
    return backlog


def _horizon(store: Store) -> datetime:
    """A checkpoint stays an overlap behind the clock, because a slow insert shows up after its rows were stamped."""
    return store.now() - timedelta(seconds=store.settings.checkpoint_overlap_seconds)


def _step(store: Store) -> timedelta:
    """Smaller ones aren't worth a write."""
    return timedelta(seconds=max(store.settings.checkpoint_overlap_seconds / 2, 1))


def _attempt(store: Store, stage: Stage, units: list[Unit], scope: Scope, tries: int = 1) -> Report:
    """Do a batch. If it fails, halve it until the units at fault stand alone, and set those aside."""
    if not units:
        return Report()
    unit_ids, revision = {unit.unit_id for unit in units}, store.now()
    try:
        report = stage.work(Batch(unit_ids, revision, scope.force, backfill=bool(scope.backfill_started_at)))
    except (Outage, OSError, ImportError):
        raise
    except Exception as error:
        if len(units) > 1:
            report = _attempt(store, stage, units[: len(units) // 2], scope)
            report.add(_attempt(store, stage, units[len(units) // 2 :], scope))
            return report
        if tries < store.settings.max_attempts:
            return _attempt(store, stage, units, scope, tries + 1)
        # Logs are beyond the reach of `loop forget`, so the unit's id and the error's text go to the ledger alone.
        frames = "".join(format_tb(error.__traceback__))
        logger.warning("%s: set a unit aside (%s). See `loop status`.\n%s", stage.name, type(error).__name__, frames)
        ledger.record(store, stage, units, revision, f"{type(error).__name__}: {error}")
        return Report(Counter(set_aside=1))
    over = [unit for unit in units if unit.unit_id in report.over_budget]
    ledger.record(store, replace(stage, recipe=OVER_BUDGET), over, revision)
    ledger.record(store, stage, (unit for unit in units if unit.unit_id not in report.over_budget), revision)
    report.counts.update({"llm_over_budget": len(over)} if over else {})
    return replace(report, counts=Counter({f"{stage.name}_units": len(units), **report.counts}))
