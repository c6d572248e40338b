"""Each trace, read once, the kinds of task that the traces fall into, and verdicts on how they ended."""

import dagster as dg

from loop_pipeline.defs.assets.logs import correction_log, events
from loop_pipeline.defs.checks import nothing_stale
from loop_pipeline.defs.incremental import DAILY, Result, Work
from loop_pipeline.defs.metadata import OutputTable
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.outcomes.judge.stages import judge_stages
from loop_pipeline.outcomes.kinds.stages import kind_stages
from loop_pipeline.runs.stored import run_stages

WORK = {
    "runs": Work(run_stages, OutputTable("runs", "SELECT toDate(started_at) AS day FROM run_rows FINAL")),
    "task_kinds": Work(kind_stages, OutputTable("task_kinds", "SELECT toDate(first_at) AS day FROM task_kinds")),
    "judged_outcomes": Work(
        judge_stages,
        OutputTable("judged_outcomes", "SELECT toDate(started_at) AS day FROM judged_outcomes"),
        uses_chat=True,
    ),
}
CHECKS = {"judged_outcomes": [nothing_stale]}


@dg.asset(group_name="runs", deps=[events], partitions_def=DAILY, kinds={"clickhouse"})
def runs(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per trace: its turns, steps and tool calls, its outcome, model, tokens, cost and time."""
    return WORK["runs"].materialize(context, loop)


@dg.asset(group_name="runs", deps=[runs, correction_log], partitions_def=DAILY, kinds={"clickhouse"})
def task_kinds(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per kind of task, grouped by what was asked and done, and named in words that its users share."""
    return WORK["task_kinds"].materialize(context, loop)


@dg.asset(group_name="runs", deps=[runs, task_kinds], partitions_def=DAILY, kinds={"clickhouse"})
def judged_outcomes(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per run that the judge has read: whether its task was done, why, and whether that counts."""
    return WORK["judged_outcomes"].materialize(context, loop)
