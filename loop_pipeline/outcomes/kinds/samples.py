"""Reads stored tasks with their kinds. Learning takes the latest of each kind, which bounds its cost."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from loop_pipeline.outcomes.daily import TASK_SUMS
from loop_pipeline.outcomes.kinds.model import Task
from loop_pipeline.outcomes.kinds.words import Vocabulary
from loop_pipeline.runs.verdicts import counted_verdicts
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import KIND_MEMBERS, RUN_TASKS

MEMBERS = f"kind_members FINAL WHERE is_member AND {KIND_MEMBERS.remembered}"
"""Follows FROM: the tasks of each kind."""
_PER_OUTCOME = 50

# By the sums, these days hold the latest tasks of each kind and outcome. The others have changed since the sums.
_DAYS = f"""
SELECT day, toString(kind_id) FROM (
    SELECT day, kind_id, sum(task_count) AS tasks,
        sum(tasks) OVER (PARTITION BY kind_id, outcome ORDER BY day DESC) - tasks AS later
    FROM {TASK_SUMS} AND task_count > 0 AND $condition GROUP BY day, kind_id, outcome
)
WHERE later < {{each:UInt32}}
UNION ALL SELECT DISTINCT day, toString(kind_id) FROM kind_members
WHERE stored_at >= (SELECT toDateTime(max(revision)) FROM daily_tasks)
"""
# Kinds take turns, so a common one leaves room for the rare. Its second task goes before a rare one's first.
_LATEST = """
SELECT unit_id, number, kind_id FROM (
    SELECT *, row_number() OVER (PARTITION BY kind_id, outcome ORDER BY occurred_at DESC, unit_id, number) AS place,
        count() OVER (PARTITION BY kind_id) AS tasks
    FROM (
        SELECT unit_id, number, kind_id, outcome, occurred_at FROM $members AND $condition AND (day, kind_id) IN ($days)
        ORDER BY occurred_at DESC, unit_id, number LIMIT {each:UInt32} BY kind_id, outcome
    )
)
ORDER BY place / sqrt(tasks), occurred_at DESC, unit_id, number LIMIT {most:UInt32}
"""
_TASKS = f"""
SELECT unit_id, owner, witness, tasks, occurred_at, renewed_at FROM run_tasks FINAL
WHERE unit_id IN units AND {RUN_TASKS.remembered} ORDER BY occurred_at DESC, unit_id
"""

Key = tuple[str, int]
"""A run's id, and the number of a task in it."""


@dataclass(eq=False)
class Sample:
    """A stored task."""

    task: Task
    unit_id: str
    number: int
    kind_id: str
    owner: str
    witness: str
    occurred_at: datetime
    renewed_at: datetime

    @property
    def key(self) -> Key:
        return self.unit_id, self.number

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.of(self.task)


def samples_of(store: Store, kind_ids: set[str]) -> dict[str, list[Sample]]:
    """By kind, newest first."""
    found: dict[str, list[Sample]] = {kind_id: [] for kind_id in sorted(kind_ids)}
    for sample in _latest(store, "kind_id IN kinds", 3 * _PER_OUTCOME * len(kind_ids), kinds=kind_ids):
        found[sample.kind_id].append(sample)
    return found


def latest_samples(store: Store, most: int, *, with_calls: bool = False) -> list[Sample]:
    """Of all kinds, newest first."""
    return _latest(store, "has_calls" if with_calls else "true", most)


def read_samples(store: Store, unit_ids: set[str], kinds: dict[Key, str]) -> list[Sample]:
    """All tasks of these runs. One that is not in `kinds` has no kind yet. Verdicts fill in unknown outcomes."""
    samples = [
        Sample(Task.model_validate_json(task), number=number, kind_id=kinds.get((row["unit_id"], number), ""), **row)
        for row in (store.query(_TASKS, units=unit_ids) if unit_ids else [])
        for number, task in enumerate(row.pop("tasks"))
    ]
    unknown = [sample for sample in samples if sample.task.outcome == "unknown"]
    verdicts = counted_verdicts(store, {sample.unit_id for sample in unknown})
    for sample in (each for each in unknown if each.unit_id in verdicts):
        sample.task.outcome = "success" if verdicts[sample.unit_id] else "failure"
        sample.task.outcome_source = "judge"
    return samples


def _latest(store: Store, condition: str, most: int, **params: object) -> list[Sample]:
    sql = compose(_LATEST, members=MEMBERS, condition=condition, days=compose(_DAYS, condition=condition))
    rows = store.query(sql, each=_PER_OUTCOME, most=most, **params)
    kinds = {(row["unit_id"], row["number"]): row["kind_id"] for row in rows}
    return [sample for sample in read_samples(store, {unit_id for unit_id, _ in kinds}, kinds) if sample.kind_id]
