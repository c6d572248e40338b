"""Asset checks. They only look, and none asks when an asset last ran, so an idle pipeline is healthy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import dagster as dg

from loop_pipeline.defs.incremental import AssetNode
from loop_pipeline.defs.resources import LoopResource
from loop_pipeline.engine.health import StageHealth, health, live_scans
from loop_pipeline.engine.ledger import unfinished_query
from loop_pipeline.store import Store

WARN = dg.AssetCheckSeverity.WARN


@dataclass
class AssetState:
    """What a check is given: an asset, the store and Dagster's instance."""

    node: AssetNode
    store: Store
    instance: dg.DagsterInstance

    @cached_property
    def health(self) -> StageHealth:
        return health(self.store, self.node.stages_on(self.store))

    def last_reported(self, check: str, name: str) -> Any:
        """A value from the metadata of the check's latest verdict."""
        key = dg.AssetCheckKey(self.node.key, check)
        summary = self.instance.event_log_storage.get_asset_check_summary_records([key])[key]
        evaluation = summary.last_completed_check_execution_record and (
            summary.last_completed_check_execution_record.evaluation
        )
        return evaluation.metadata[name].value if evaluation and name in evaluation.metadata else None


Check = Callable[[AssetState], dg.AssetCheckResult]
"""Its name and docstring are the check's name and description."""


def verdict(
    passed: bool, query: str, severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR, **metadata: Any
) -> dg.AssetCheckResult:
    """A failure comes with the query that lists its rows, since they may not be kept in Dagster's history."""
    shown = {} if passed else {"query": dg.MetadataValue.md(f"```sql\n{query}\n```")}
    return dg.AssetCheckResult(passed=passed, severity=severity, metadata=metadata | shown)


def backlog_is_recent(asset: AssetState) -> dg.AssetCheckResult:
    """No work has waited longer than LOOP_MAX_BACKLOG_MINUTES."""
    since = asset.health.waiting_since
    minutes = (asset.store.now() - since) / timedelta(minutes=1) if since else 0.0
    passed = minutes <= asset.store.settings.max_backlog_minutes
    scans = [] if passed else live_scans(asset.store, asset.node.stages_on(asset.store))
    query = f"SELECT * FROM {_union(scan.backlog_query() for scan in scans)} ORDER BY waiting_since"
    return verdict(passed, query, pending=asset.health.pending, oldest_minutes=round(minutes, 1))


def nothing_set_aside(asset: AssetState) -> dg.AssetCheckResult:
    """No unit kept failing. `loop status` says which did, and why. Cure the cause, then `loop run --retry`."""
    return verdict(not asset.health.set_aside, _unfinished(asset, "error != ''"), set_aside=asset.health.set_aside)


def nothing_stale(asset: AssetState) -> dg.AssetCheckResult:
    """Nothing was made by other rules, another prompt or model, or over the LLM's budget. A backfill redoes it."""
    return verdict(not asset.health.stale, _unfinished(asset, "error = ''"), WARN, stale=asset.health.stale)


def _unfinished(asset: AssetState, condition: str) -> str:
    return f"SELECT * FROM {_union(map(unfinished_query, asset.node.stages_on(asset.store)))} WHERE {condition}"


def _union(queries: Iterable[str]) -> str:
    return "(\n" + "\nUNION ALL\n".join(f"({query})" for query in queries) + "\n)"


WORK_CHECKS: list[Check] = [backlog_is_recent, nothing_set_aside]


def checks_step(node: AssetNode, checks: list[Check]) -> dg.AssetChecksDefinition:
    """One step for all of an asset's checks. It follows the asset in every run."""
    specs = [dg.AssetCheckSpec(check.__name__, asset=node.key, description=check.__doc__) for check in checks]

    @dg.multi_asset_check(name=f"{node.key.to_python_identifier()}_checks", specs=specs, can_subset=True)
    def run_checks(context: dg.AssetCheckExecutionContext, loop: LoopResource) -> Iterator[dg.AssetCheckResult]:
        selected = {key.name for key in context.selected_asset_check_keys}
        with loop.open(context) as store:
            state = AssetState(node, store, context.instance)
            for check in checks:
                if check.__name__ in selected:
                    yield check(state)._replace(asset_key=node.key, check_name=check.__name__)

    return run_checks
