"""Brings Dagster's record of the assets in line with the ledger.

Dagster knows only what its runs did. To it, a day without events is missing, a day whose work another run finished
stays failed, and rows from the API do not exist. Runs over all such days would take minutes, so they are noted without.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from loop_pipeline.defs.checks import WARN, AssetState, Check
from loop_pipeline.defs.graph import AssetGraph
from loop_pipeline.defs.incremental import UNCHANGING, AssetNode, data_version, has_large_input
from loop_pipeline.defs.metadata import DAY_ROW_COUNT, ROW_COUNT
from loop_pipeline.engine.days import partition_of, today
from loop_pipeline.engine.health import backlog
from loop_pipeline.hashing import content_id
from loop_pipeline.store import Store
from loop_pipeline.store.tables.logs import EVENTS
from loop_pipeline.store.tables.progress import LEDGER
from loop_pipeline.store.tables.training import CORRECTION_LOG

SECONDS_PER_TICK = 10
_RECENT_DAYS = 31
_DAYS_WITH_RUNS = "SELECT DISTINCT day FROM daily_outcomes"
MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION
CODE_VERSION, DATA_VERSION = "dagster/code_version", "dagster/data_version"
INPUT_VERSION = "dagster/input_data_version/{}"
_UNFINISHED = [status for status in dg.DagsterRunStatus if status.name not in ("SUCCESS", "FAILURE", "CANCELED")]


def catalog_state(graph: AssetGraph, store: Store, instance: dg.DagsterInstance) -> str:
    """While this stays the same there is nothing to note, and looking would read Dagster's whole history."""
    written = sorted(store.sizes([LEDGER.name, EVENTS.name, CORRECTION_LOG.name]).items())
    latest = instance.get_asset_records(list(graph.nodes))
    ends = [(run.run_id, run.status.name) for run in instance.get_runs(limit=10)]
    versions = [node.spec.code_version for node in graph.nodes.values()]
    noted = sorted(record.asset_entry.last_materialization_storage_id or 0 for record in latest)
    return content_id(str(today()), written, noted, ends, versions)


def update_catalog(graph: AssetGraph, store: Store, instance: dg.DagsterInstance, changed: bool, recount: bool) -> int:
    """Returns how many days and assets it noted. The next call goes on with what this one had no time for.

    `recount` compares every count with the store's, since an erasure removes rows without a run.
    """
    deadline, noted = 0.0, 0
    assets = [AssetState(node, store, instance) for node in graph.nodes.values()]
    for noted, event in enumerate(_to_note(graph, assets, recount) if changed or recount else (), 1):  # noqa: B007
        deadline = deadline or time.monotonic() + SECONDS_PER_TICK  # counting a large table may take longer than that
        instance.report_runless_asset_event(event)
        if time.monotonic() > deadline:
            break
    for asset in assets:
        _renew_checks(asset, graph.checks[asset.node.key])
    return noted


def _to_note(graph: AssetGraph, assets: list[AssetState], recount: bool) -> Iterator[dg.AssetMaterialization]:
    """All assets get the days that hold runs, and the last month, before any gets the other days."""
    store, days = assets[0].store, graph.days.get_partition_keys()
    first = {*days[-_RECENT_DAYS:], *(str(partition_of(store.settings, day)) for day in store.column(_DAYS_WITH_RUNS))}
    for asset in assets:
        yield from (
            _days_to_note(graph, asset, first, recount) if asset.node.daily else _table_to_note(graph, asset, recount)
        )
    for asset in (each for each in assets if each.node.daily and set(days) - first):
        yield from _days_to_note(graph, asset, set(days) - first, recount)


def reason_to_run(graph: AssetGraph, node: AssetNode, job: str, instance: dg.DagsterInstance) -> str | None:
    """For an asset without a ledger: why Dagster shows it as missing or unsynced. It is the key of the run."""
    inputs = [key for key in node.parents if not graph.nodes[key].daily]  # it compares no others
    events = instance.get_latest_materialization_events([node.key, *inputs])
    wanted = {CODE_VERSION: node.spec.code_version}
    for key in inputs:
        if not (event := events.get(key)):
            return None
        wanted[INPUT_VERSION.format(key.to_user_string())] = (event.tags or {}).get(DATA_VERSION)
    last = events.get(node.key)
    if last and wanted.items() <= (last.tags or {}).items():
        return None
    cancelled = instance.get_run_ids(dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus.CANCELED]), limit=1)
    return f"{node.key.to_user_string()} after {[last and last.run_id, *cancelled]} for {list(wanted.values())}"


def _days_to_note(
    graph: AssetGraph, asset: AssetState, all_days: set[str], recount: bool
) -> Iterator[dg.AssetMaterialization]:
    node, store, log = asset.node, asset.store, asset.instance.event_log_storage
    assert node.work.output
    versions = log.get_latest_tags_by_partition(node.key, MATERIALIZED, [DATA_VERSION])
    attempts = log.get_latest_asset_partition_materialization_attempts_without_materializations(node.key)
    order = log.get_latest_storage_id_by_partition(node.key, MATERIALIZED)
    parents = [graph.nodes[key] for key in node.parents if graph.nodes[key].daily]

    code = f"{node.spec.code_version}@"
    current = {day for day, tagged in versions.items() if tagged[DATA_VERSION].startswith(code)}
    behind = all_days - (current - attempts.keys())
    behind |= _miscounted_days(asset, order) & all_days if recount and order else set()
    for parent in parents:
        upstream = log.get_latest_storage_id_by_partition(parent.key, MATERIALIZED)
        behind |= {day for day in all_days if upstream.get(day, 0) > order.get(day, 0)}
    if behind and asset.health.stale:  # the ledger does not keep the days of stale work, so all wait for the backfill
        behind -= order.keys() | attempts.keys()
    if not behind:
        return
    going = _unfinished_runs(asset.instance)
    behind -= {day for day, (run_id, _) in attempts.items() if run_id in going}
    pending = backlog(store, [stage for each in (*parents, node) for stage in each.stages_on(store)])
    if days := sorted(behind - {str(partition_of(store.settings, day)) for day in pending.days}):
        provenance, described = _provenance(graph, asset), node.work.output.by_day(store, days)
        yield from (_note(node, metadata, provenance, day) for day, metadata in described.items())


def _miscounted_days(asset: AssetState, latest: Mapping[str, int]) -> set[str]:
    assert asset.node.work.output
    wanted = dg.AssetRecordsFilter(asset.node.key, storage_ids=list(latest.values()))
    records = asset.instance.fetch_materializations(wanted, len(latest)).records
    shown = {made.partition: made.metadata for each in records if (made := each.asset_materialization)}
    return {
        day
        for day, metadata in asset.node.work.output.by_day(asset.store, sorted(latest)).items()
        if DAY_ROW_COUNT in shown[day] and shown[day][DAY_ROW_COUNT].value != metadata[DAY_ROW_COUNT]
    }


def _table_to_note(graph: AssetGraph, asset: AssetState, recount: bool) -> Iterator[dg.AssetMaterialization]:
    node, instance = asset.node, asset.instance
    if not node.work.output:
        return
    event = instance.get_latest_materialization_event(node.key)
    if (last := event and event.asset_materialization) and ROW_COUNT in last.metadata:
        same_code = (last.tags or {}).get(CODE_VERSION) == node.spec.code_version
        if same_code and (
            (not recount and has_large_input(asset.store, node.stages_on(asset.store)))
            or last.metadata[ROW_COUNT].value == node.work.output.count(asset.store)
        ):
            return
    planned = instance.get_latest_planned_materialization_info(node.key)
    if not (asset.health.pending or asset.health.stale or (planned and planned.run_id in _unfinished_runs(instance))):
        yield _note(node, node.work.output.whole(asset.store), _provenance(graph, asset))


def _note(
    node: AssetNode, metadata: Mapping[str, Any], provenance: dict[str, str], day: str | None = None
) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(node.key, "Nothing is pending.", metadata, partition=day, tags=provenance)


def _provenance(graph: AssetGraph, asset: AssetState) -> dict[str, str]:
    """The tags that a run would leave, from which Dagster tells what is unsynced."""
    provenance = {
        CODE_VERSION: str(asset.node.spec.code_version),
        DATA_VERSION: data_version(asset.node.spec, asset.store, asset.node.stages_on(asset.store)).value,
        "dagster/data_version_is_user_provided": "true",
    }
    for key in asset.node.parents:
        event = asset.instance.get_latest_materialization_event(key)
        version = (event.tags or {}).get(DATA_VERSION) if event and graph.nodes[key].parents else None
        provenance[INPUT_VERSION.format(key.to_user_string())] = version or UNCHANGING.value
        provenance[f"dagster/input_event_pointer/{key.to_user_string()}"] = "NULL"
    return provenance


def _renew_checks(asset: AssetState, checks: list[Check]) -> None:
    """The UI blanks a verdict that is older than its asset. And a warning may be cured with no run."""
    node, instance = asset.node, asset.instance
    if not (checks and (materialized := instance.get_latest_materialization_event(node.key))):
        return
    keys = [dg.AssetCheckKey(node.key, check.__name__) for check in checks]
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    going = _unfinished_runs(instance)
    for key, check in zip(keys, checks, strict=True):
        record = records.get(key)
        if materialized.run_id in going or (record and record.run_id in going):
            continue
        judged = record and record.status.value != "PLANNED" and record.event
        last = record.evaluation if record and judged and judged.timestamp >= materialized.timestamp else None
        if not last or (not last.passed and last.severity == WARN):
            verdict = check(asset)
            if not last or verdict.passed:
                facts = node.key, key.name, verdict.passed, verdict.metadata
                instance.report_runless_asset_event(dg.AssetCheckEvaluation(*facts, severity=verdict.severity))


def _unfinished_runs(instance: dg.DagsterInstance) -> set[str]:
    return {run.run_id for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))}
