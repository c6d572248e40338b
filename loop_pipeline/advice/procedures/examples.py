"""Reads stored runs: all of them for the counts, and the latest of each procedure for everything else."""

from collections import defaultdict
from dataclasses import dataclass

from loop_pipeline.advice.procedures.model import Example, TaskRun
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import PLACEHOLDER, is_forgotten
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import TASK_RUNS

RUNS_OF_EACH, RUNS_IN_ALL = 100, 3_000
"""These bound the cost of learning and of advice, however many conversations there are."""

_RUNS = compose(
    """
task_runs FINAL ARRAY JOIN knowledge_ids AS knowledge_id, outcomes AS outcome, arrayEnumerate(outcomes) AS number
WHERE $remembered AND knowledge_id != {placeholder:String} AND NOT $erased
""",
    remembered=TASK_RUNS.remembered,
    erased=is_forgotten("knowledge_id", "knowledge"),
)
_COUNTS = f"""
SELECT knowledge_id, countIf(outcome = 'success') AS successes, countIf(outcome = 'failure') AS failures,
    countIf(outcome = 'unknown') AS unknown
FROM {_RUNS} GROUP BY knowledge_id
"""
# Procedures take turns, so a common one leaves room for the rare. Its second run goes before a rare one's first.
_LATEST = f"""
SELECT unit_id, number FROM (
    SELECT unit_id, number, knowledge_id, occurred_at,
        row_number() OVER (PARTITION BY knowledge_id ORDER BY occurred_at DESC, unit_id, number) AS place,
        count() OVER (PARTITION BY knowledge_id) AS runs
    FROM (
        SELECT unit_id, number, knowledge_id, occurred_at FROM {_RUNS}
        ORDER BY occurred_at DESC, unit_id, number LIMIT {{each:UInt32}} BY knowledge_id
    )
)
ORDER BY place / sqrt(runs), occurred_at DESC, unit_id, number LIMIT {{all:UInt32}}
"""
_READ = """
SELECT unit_id, user_ids, knowledge_ids, outcomes, runs, occurred_at, renewed_at FROM task_runs FINAL
WHERE unit_id IN units ORDER BY occurred_at DESC, unit_id
"""


@dataclass(frozen=True)
class Counts:
    knowledge_id: str
    successes: int = 0
    failures: int = 0
    unknown: int = 0


def count_runs(store: Store) -> dict[str, Counts]:
    return {each.knowledge_id: each for each in store.rows(Counts, _COUNTS, placeholder=PLACEHOLDER)}


def latest_examples(store: Store) -> list[Example]:
    """Newest first."""
    rows = store.query(_LATEST, placeholder=PLACEHOLDER, each=RUNS_OF_EACH, all=RUNS_IN_ALL)
    chosen = {(row["unit_id"], row["number"]) for row in rows}
    return [
        Example(
            knowledge_id=knowledge_id,
            run=TaskRun.model_validate_json(run),
            outcome=outcome,
            user_id=min(row["user_ids"], default=""),
            **{name: row[name] for name in ("unit_id", "occurred_at", "renewed_at")},
        )
        for row in store.query(_READ, units={unit_id for unit_id, _ in chosen})
        for number, (knowledge_id, outcome, run) in enumerate(
            zip(row["knowledge_ids"], row["outcomes"], row["runs"], strict=True), 1
        )
        if (row["unit_id"], number) in chosen
    ]


def by_procedure(examples: list[Example]) -> dict[str, list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.knowledge_id].append(example)
    return dict(sorted(groups.items()))
