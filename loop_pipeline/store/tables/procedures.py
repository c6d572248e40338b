"""The tables of kinds of task, of how they were done, and of how they ended."""

from loop_pipeline.store.tables.declaration import Retention, Table
from loop_pipeline.store.tables.knowledge import WITH_ENTRY

_WITH_EVENTS = Retention("events_retention_days", "renewed_at")

RUN_TASKS = Table("run_tasks", "unit_id", _WITH_EVENTS, units=("unit_id",), users=("user_ids", "owner"))
KIND_MEMBERS = Table("kind_members", "day, kind_id, unit_id, number", _WITH_EVENTS, units=("unit_id",))
KIND_NAMES = Table("kind_names", "kind_id", _WITH_EVENTS, sources=("unit_ids",))
KIND_DECISIONS = Table("kind_decisions", "kind_id, decided_at")
VERDICT_ROWS = Table("verdict_rows", "trace_id", _WITH_EVENTS, units=("trace_id",))
LESSON_WORDINGS = Table("lesson_wordings", "knowledge_id", _WITH_EVENTS, sources=("unit_ids",), entry="knowledge_id")
LESSON_ROWS = Table("lesson_rows", "knowledge_id", _WITH_EVENTS, entry="knowledge_id")
PROCEDURE_ROWS = Table(
    "procedure_rows", "knowledge_id", WITH_ENTRY, entry="knowledge_id", mentions=("rule_ids", "pitfall_ids")
)
RUN_OUTCOMES = Table(
    "run_outcomes", "day, trace_id", Retention("events_retention_days", "ingested_at"), units=("trace_id",)
)
DAILY_OUTCOMES = Table(
    "daily_outcomes", "day, task_kind, model, agent_version, segment, advice_arm, outcome, ingested_on", _WITH_EVENTS
)
DAILY_TASKS = Table("daily_tasks", "day, kind_id, goal_id, outcome, has_calls, renewed_on", _WITH_EVENTS)
PLAYBOOK_ITEMS = Table("playbook_items", "item_id", _WITH_EVENTS, sources=("unit_ids",), entry="knowledge_id")
PLAYBOOK_VERSIONS = Table("playbook_versions", "number")
PLAYBOOK_HOLDS = Table("playbook_holds", "decided_at")

IS_LATEST_SUM = "(day, revision) IN (SELECT day, max(revision) FROM daily_outcomes GROUP BY day)"
"""Of a row of `daily_outcomes`. Each summing of a day takes the place of all its earlier rows."""
FAILURES_BY_KIND = f"""
SELECT toString(task_kind) AS task_kind, sum(run_count) AS failures FROM daily_outcomes FINAL
WHERE {IS_LATEST_SUM} AND outcome = 'failure' AND task_kind != '' GROUP BY task_kind
"""
