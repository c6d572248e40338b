"""The stages that keep sums of each day's runs and tasks, which outcomes and advice read in place of all runs."""

from functools import partial

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.procedures import KIND_MEMBERS, RUN_OUTCOMES

SUMS = """
SELECT day, task_kind, model, agent_version, segment, advice_arm, outcome, toDate(ingested_at) AS ingested_on,
    sumForEach([band = 1, band = 2, band = 3, band = 4]) AS band_counts,
    count() AS run_count, sum(steps) AS step_sum, sum(pow(steps, 2)) AS step_squares, sum(errors) AS error_sum,
    count(seconds) AS timed_runs, sum(seconds) AS second_sum, sum(input_tokens) AS input_sum,
    sum(output_tokens) AS output_sum, count(cost) AS costed_runs, sum(ifNull(cost, 0)) AS cost_sum,
    sum(pow(ifNull(cost, 0), 2)) AS cost_squares, sum(is_metered) AS metered_runs, sumForEach(tokens) AS token_sums,
    sumForEach(arrayFlatten(arrayMap(a -> arrayMap(b -> a * b, tokens), tokens))) AS token_products,
    min(started_at) AS earliest, max(ingested_at) AS renewed_at
FROM (
    SELECT *, cost IS NULL AND input_tokens IS NOT NULL AND output_tokens IS NOT NULL AS is_metered,
        least(ifNull(cached_tokens, 0), ifNull(input_tokens, 0)) AS cached,
        CAST(if(is_metered, [toUInt64(input_tokens - cached), cached, output_tokens], [0, 0, 0]), 'Array(Float64)')
            AS tokens
    FROM run_outcomes FINAL WHERE is_current AND $conditions
)
GROUP BY day, task_kind, model, agent_version, segment, advice_arm, outcome, ingested_on
"""
"""Rows of `daily_outcomes`, worked out from the runs that meet some conditions."""
TASK_SUMS = "daily_tasks FINAL WHERE (day, revision) IN (SELECT day, max(revision) FROM daily_tasks GROUP BY day)"
"""Follows FROM: the number of tasks of each day, kind, goal and outcome."""

_RUN_INPUT = """
SELECT trace_id AS unit_id, cityHash64(revision) AS item, toDate(started_at) AS day, stored_at FROM run_rows FINAL
UNION ALL
SELECT unit_id, cityHash64(kind_id, is_member, revision), toDate(occurred_at), stored_at FROM kind_members FINAL
UNION ALL SELECT trace_id, cityHash64(band, score), toDate(started_at), stored_at FROM verdict_rows FINAL
"""
_RUNS = """
SELECT toDate(started_at) AS day, trace_id, true AS is_current, started_at, task_kind, model, agent_version, segment,
    advice_arm, outcome, band, doubt, steps, errors, input_tokens, output_tokens, cached_tokens, cost, seconds,
    ingested_at
FROM run_rows FINAL
LEFT JOIN (
    SELECT unit_id AS trace_id, toString(argMax(kind_id, revision)) AS task_kind FROM kind_members FINAL
    WHERE is_member AND number = 0 AND unit_id IN units GROUP BY unit_id
) AS kinds USING trace_id
LEFT JOIN (
    SELECT trace_id, band, toFloat32((known = 'unknown') * (1 - abs(2 * score - 1) * 0.99)) AS doubt
    FROM verdict_rows FINAL WHERE trace_id IN units
) AS verdicts USING trace_id
WHERE trace_id IN units
"""
_STORED = "SELECT day, trace_id, max(ingested_at) AS ingested_at FROM run_outcomes WHERE trace_id IN units GROUP BY ALL"
_DAY_INPUT = """
SELECT toString(day) AS unit_id, cityHash64(trace_id, revision) AS item, day, stored_at FROM run_outcomes FINAL
UNION ALL SELECT toString(day), cityHash64(kind_id, run, number, revision), day, stored_at
FROM (SELECT day, kind_id, unit_id AS run, number, revision, stored_at FROM kind_members FINAL)
"""
# A task that has moved away still gives its group a row, which tells the stages of its old kind.
_TASKS = """
SELECT day, kind_id, goal_id, outcome, has_calls, toDate(renewed) AS renewed_on, countIf(is_member) AS task_count,
    sum(cityHash64(unit_id, number, digest, is_member)) AS digest_sum, minIf(occurred_at, is_member) AS earliest,
    max(renewed) AS renewed_at
FROM (SELECT *, day, renewed_at AS renewed FROM kind_members FINAL WHERE $conditions)
GROUP BY day, kind_id, goal_id, outcome, has_calls, renewed_on
"""
SUMMED = {
    table: compose(sql, conditions=f"day IN {{days:Array(Date)}} AND {source.remembered}")
    for table, sql, source in [("daily_outcomes", SUMS, RUN_OUTCOMES), ("daily_tasks", _TASKS, KIND_MEMBERS)]
}
"""Each table of sums, with the query for the rows of some days."""


def daily_stages(store: Store) -> list[Stage]:
    return [
        Stage("run_outcomes", _RUN_INPUT, partial(_write_runs, store), batch_size=20_000, derived=True),
        Stage("daily_sums", _DAY_INPUT, lambda batch: sum_days(store, batch.unit_ids), batch_size=31, derived=True),
    ]


def sum_days(store: Store, days: set[str]) -> Report:
    """In one insert for each table, which takes the place of all that these days had."""
    revision = store.now()
    for table, sql in SUMMED.items():
        rows = [*store.query(sql, days=sorted(days)), *({"day": day, "renewed_at": revision} for day in days)]
        store.insert(table, (row | {"revision": revision} for row in rows))
    return Report()


def _write_runs(store: Store, batch: Batch) -> Report:
    stored, runs = store.query(_STORED, units=batch.unit_ids), store.query(_RUNS, units=batch.unit_ids)
    rows = {(row["day"], row["trace_id"]): row for row in (*stored, *runs)}
    store.insert("run_outcomes", (row | {"revision": batch.revision} for row in rows.values()))
    return Report()
