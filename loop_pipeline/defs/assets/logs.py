"""What was logged."""

from pathlib import Path

import dagster as dg

from loop_pipeline.defs.checks import WARN, AssetState, verdict
from loop_pipeline.defs.incremental import Result, Work, row_counts, run_stages
from loop_pipeline.defs.metadata import OutputTable
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.ingest import inbox

_REJECTED = "SELECT * FROM rejected_input WHERE rejected_at > now() - INTERVAL 7 DAY"
WORK = {
    "events": Work(inbox.stages, OutputTable("events")),
    "correction_log": Work(output=OutputTable("correction_log")),
}


@dg.asset(group_name="logs", kinds={"clickhouse"})
def events(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per logged event. Materializing reads `inbox/`; `loop ingest` and the API write here directly."""
    with loop.open(context) as store:
        stages = inbox.stages(store, store.settings, wait=True)
        run_stages(context, store, stages, loop.force)
        return row_counts(context, store, stages, WORK["events"].output)


@dg.asset(group_name="logs", kinds={"clickhouse"})
def correction_log(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per saved correction. The editor, the API and imported files write it: materializing only counts."""
    return WORK["correction_log"].materialize(context, loop)


def no_rejected_input(events: AssetState) -> dg.AssetCheckResult:
    """No input of the last week has rejected rows. `loop status` names the files. Mend the file, or delete it."""
    rejected = events.store.query(f"SELECT file, count() AS rows FROM ({_REJECTED}) GROUP BY file")
    # What came from the API has a name, and no path.
    waiting = [row for row in rejected if not Path(row["file"]).is_absolute() or Path(row["file"]).exists()]
    return verdict(not waiting, _REJECTED, WARN, rejected=sum(row["rows"] for row in waiting), files=len(waiting))


CHECKS = {"events": [no_rejected_input]}
