"""What incremental assets share: running their stages over a run's partitions, and reporting the rows that result."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from loop_pipeline.defs import dagster_runs
from loop_pipeline.defs.metadata import ROW_COUNT, OutputTable, log_work
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.engine import ledger
from loop_pipeline.engine.days import today
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Report, Stage
from loop_pipeline.store import Store
from loop_pipeline.store.retention import apply_retention

Result = dg.MaterializeResult[None]
DAILY = dg.DailyPartitionsDefinition(start_date="2023-01-01", end_offset=1)
"""UTC days of event time. `build_definitions` moves the start to LOOP_PARTITIONS_START."""
COUNTED_LIVE_ROWS = 50_000
"""Counting reads whole tables. Past this size live runs repeat the last counts, and the reconciliation renews them."""
UNCHANGING = dg.DataVersion("INITIAL")
"""The data version of the logs: what Dagster assumes of an input that it has not seen yet. They are not partitioned,
so any other would mark every day downstream as unsynced after each load. The ledger knows which days a load touched."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Work:
    """An asset's stages, and the table that they fill."""

    build_stages: Callable[..., list[Stage]] | None = None
    """Takes the store and the settings and, with `uses_chat`, the chat resource's own model or None."""
    output: OutputTable | None = None
    uses_chat: bool = False

    def stages(self, store: Store, loop: LoopResource) -> list[Stage]:
        chat = [loop.chat.own_chat(store.settings)] if self.uses_chat else []
        return self.build_stages(store, store.settings, *chat) if self.build_stages else []

    def materialize(self, context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
        """Does what is pending in the run's partitions, and returns the table's row counts."""
        with loop.open(context) as store:
            stages = self.stages(store, loop)
            if stages:
                run_stages(context, store, stages, loop.force)
            return row_counts(context, store, stages, self.output)


@dataclass(frozen=True)
class AssetNode:
    """An asset's spec and its work."""

    spec: dg.AssetSpec
    work: Work
    loop: LoopResource

    @property
    def key(self) -> dg.AssetKey:
        return self.spec.key

    @property
    def parents(self) -> list[dg.AssetKey]:
        return [dep.asset_key for dep in self.spec.deps]

    @property
    def daily(self) -> bool:
        return self.spec.partitions_def is not None

    def stages_on(self, store: Store) -> list[Stage]:
        return self.work.stages(store, self.loop)


def run_stages(context: dg.AssetExecutionContext, store: Store, stages: list[Stage], force: bool) -> None:
    def progress(message: str) -> None:
        context.log.info(message)
        logger.info(message)

    apply_retention(store, store.settings)
    scope, report = dagster_runs.scope_of(context, store, force), Report()
    for stage in stages:
        report.add(run_stage(store, stage, scope, progress))
        if scope.since == ledger.EPOCH:
            report.counts["ledger_rows_dropped"] += ledger.prune(store, stage)
    log_work(context, +report.counts)


def row_counts(
    context: dg.AssetExecutionContext, store: Store, stages: list[Stage], output: OutputTable | None
) -> Result:
    assert output
    version = data_version(context.assets_def.get_asset_spec(), store, stages)
    is_live = context.run.tags.get(dagster_runs.MODE) == "live"
    if is_live and has_large_input(store, stages) and (counts := _last_counts(context)):
        return Result(metadata=counts, data_version=version)
    if not context.assets_def.partitions_def:
        return Result(metadata=output.whole(store), data_version=version)
    for day, metadata in output.by_day(store, context.partition_keys).items():
        context.add_asset_metadata(metadata, partition_key=day)
    return Result(data_version=version)


def has_large_input(store: Store, stages: list[Stage]) -> bool:
    sizes = store.sizes({table for stage in stages for table in stage.tables})
    return any(rows > COUNTED_LIVE_ROWS for rows, *_ in sizes.values())


def data_version(spec: dg.AssetSpec, store: Store, stages: list[Stage]) -> dg.DataVersion:
    """The time of the stages' last change, after the code version, which Dagster cannot list day by day."""
    if not spec.deps:
        return UNCHANGING
    changed = ledger.last_change(store, [stage.name for stage in stages])
    return dg.DataVersion(f"{spec.code_version}@{changed.isoformat()}")


def _last_counts(context: dg.AssetExecutionContext) -> dict[str, Any]:
    """The counts of the latest materialization. Only for today: the reconciliation does not recount older days."""
    day = [str(today())] if context.assets_def.partitions_def else None
    if day and context.partition_keys != day:
        return {}
    for record in context.instance.fetch_materializations(dg.AssetRecordsFilter(context.asset_key, day), 1).records:
        if record.asset_materialization and ROW_COUNT in (last := record.asset_materialization.metadata):
            return {"counted_at": dg.MetadataValue.timestamp(record.timestamp), **last}
    return {}
