"""The stages of the asset `task_kinds`: cut each run into tasks, give each a kind, sum up each day, name the kinds."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.knowledge.visibility import UNNAMED, owner_of, witness_of
from loop_pipeline.outcomes.daily import TASK_SUMS, daily_stages
from loop_pipeline.outcomes.kinds.assignment import assign_kinds
from loop_pipeline.outcomes.kinds.names import write_names
from loop_pipeline.outcomes.kinds.tasks import tasks_in
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import CORRECTIONS, READER_VERSION, load_runs
from loop_pipeline.runs.verdicts import COUNTED
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

VERSION = "1"
"""Raise it when tasks are read or grouped in another way, so that earlier work shows as stale."""

_RUNS = f"""
SELECT trace_id AS unit_id, fingerprint + toUnixTimestamp(ingested_at) AS item, toDate(started_at) AS day, stored_at
FROM run_rows FINAL UNION ALL {CORRECTIONS}
"""
_TASKS = (
    f"SELECT unit_id, digest AS item, toDate(occurred_at) AS day, stored_at FROM run_tasks FINAL UNION ALL {COUNTED}"
)
_KINDS = f"SELECT kind_id AS unit_id, digest_sum AS item, day, stored_at FROM {TASK_SUMS} AND kind_id != ''"
_STATE = f"SELECT sum(digest_sum) FROM {TASK_SUMS} AND kind_id IN kinds"


def kind_stages(store: Store, settings: Settings) -> list[Stage]:
    def assign(batch: Batch) -> Report:
        return Report(assign_kinds(store, batch.unit_ids, batch.revision))

    def name(kind_ids: set[str], revision: datetime) -> Report:
        write_names(store, kind_ids, revision)
        return Report()

    reading = f"{VERSION}/{READER_VERSION}/{settings.success_reward}/{settings.default_user}"
    write_tasks = partial(_write_tasks, store)
    return [
        Stage("run_tasks", _RUNS, write_tasks, reading, batch_size=2_000, derived=True, rebuild=kind_stages),
        Stage("task_kinds", _TASKS, assign, VERSION, batch_size=1_200, derived=True),
        *daily_stages(store),
        stage_by_kind(store, settings, "kind_names", name, VERSION),
    ]


def stage_by_kind(
    store: Store, settings: Settings, name: str, work: Callable[[set[str], datetime], Report], version: str
) -> Stage:
    """A stage whose unit is a kind, and that is pending when the kind's tasks have changed.

    `work` may write only what differs. So a run that read later may write nothing that wins over this run's rows, and
    this one goes on until its input has stood still.
    """

    def settle(batch: Batch) -> Report:
        while True:
            revision, seen = store.now(), store.value(_STATE, kinds=batch.unit_ids)
            report = work(batch.unit_ids, revision)
            if seen == store.value(_STATE, kinds=batch.unit_ids):
                return report

    recipe = f"{version}/{settings.share_after_users}/{settings.default_user}"
    return Stage(name, _KINDS, settle, recipe, batch_size=2_000, derived=True)


def _write_tasks(store: Store, batch: Batch) -> Report:
    runs = load_runs(store, batch.unit_ids, imported=True, snapshots=True)
    store.insert("run_tasks", (_row(run, store.settings) | {"revision": batch.revision} for run in runs))
    return Report()


def _row(run: Run, settings: Settings) -> dict[str, Any]:
    return {
        "unit_id": run.unit_id,
        "user_ids": sorted({event.user_id for event in run.events if event.event_type != "feedback"} - {""}),
        "owner": owner_of(run) if _has_one_speaker(run) else UNNAMED + run.unit_id,
        "witness": witness_of(run, settings),
        "tasks": [task.model_dump_json(exclude_defaults=True) for task in tasks_in(run)],
        "occurred_at": run.started_at,
        "renewed_at": min(event.ingested_at for event in run.events),
    }


def _has_one_speaker(run: Run) -> bool:
    """A run in which several users speak is not shown whole to any of them."""
    return len({event.user_id for event in run.events if event.event_type == "user_input"} - {""}) < 2
