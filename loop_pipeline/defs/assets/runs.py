"""Each trace, read once."""

import dagster as dg

from loop_pipeline.defs.assets.logs import events
from loop_pipeline.defs.checks import Check
from loop_pipeline.defs.incremental import DAILY, Result, Work
from loop_pipeline.defs.metadata import OutputTable
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.runs.stored import run_stages

WORK = {"runs": Work(run_stages, OutputTable("runs", "SELECT toDate(started_at) AS day FROM runs"))}
CHECKS: dict[str, list[Check]] = {}


@dg.asset(group_name="runs", deps=[events], partitions_def=DAILY, kinds={"clickhouse"})
def runs(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per trace: its turns, steps and tool calls, its outcome, model, tokens, cost and time."""
    return WORK["runs"].materialize(context, loop)
