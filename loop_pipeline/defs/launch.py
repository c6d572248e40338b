"""Runs launched from the command line. They execute in this process, and show in the UI like any other."""

import gc
import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import cast
from uuid import uuid4

import dagster as dg
import yaml
from filelock import FileLock

from loop_pipeline.defs import dagster_runs
from loop_pipeline.defs.location import build_definitions, build_graph, stages_by_asset
from loop_pipeline.defs.resources import StoreResource
from loop_pipeline.engine.days import MIN_GAP_DAYS, days_of, partition_of, ranges, today
from loop_pipeline.engine.health import backlog, llm_tokens
from loop_pipeline.engine.ledger import input_days
from loop_pipeline.engine.stage import Days, Scope
from loop_pipeline.errors import InvalidInput, LoopError
from loop_pipeline.ingest.live.intake import flush_outbox
from loop_pipeline.settings import Settings
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT
from loop_pipeline.store import Store, open_store

WORKSPACE = Path(__file__).with_name("workspace.yaml")


@dataclass(frozen=True)
class LaunchedRun:
    run_id: str
    job: str
    days: Days | None
    assets: dict[str, dict[str, int | float]]
    failed_checks: list[str]


def open_instance(settings: Settings) -> dg.DagsterInstance:
    """The deployment that DAGSTER_HOME names, or else one of our own under LOOP_HOME."""
    home = Path(os.environ.get("DAGSTER_HOME") or settings.home / "dagster").expanduser().resolve()
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "setup.lock"):  # Dagster cannot create its SQLite files from two processes at once
        _complete_config(home / "dagster.yaml", ours=home == settings.home / "dagster")
        instance = dg.DagsterInstance.from_config(str(home))
        dagster_runs.fail_dead_runs(instance)
    return instance


def _complete_config(path: Path, ours: bool) -> None:
    """Give a new instance our config, and our own instance the sections that it lacks. Edits stay."""
    template = WORKSPACE.with_name("dagster.yaml").read_text("utf-8")
    if not path.exists():
        path.write_text(template, "utf-8")
    elif ours:
        config = path.read_text("utf-8")
        present = yaml.safe_load(config) or {}
        if lacking := [part for part in template.split("\n\n") if not yaml.safe_load(part).keys() & present.keys()]:
            path.write_text("\n\n".join([config.rstrip(), *lacking]), "utf-8")


def run_pending(
    settings: Settings, mode: dagster_runs.Mode = "live", checks: bool = True, scheduled: bool = True
) -> list[LaunchedRun]:
    """Materialize all that is pending and, with `scheduled`, the assets that have schedules."""
    flush_outbox(store := open_store(settings))

    def pending_ranges() -> list[Days]:
        daily = [stage for name, stages in stages_by_asset(store).items() if name in derived for stage in stages]
        return ranges(partition_of(settings, day) for day in backlog(store, daily).days)

    with open_instance(settings) as instance:
        launch = _Launcher(instance, settings, {dagster_runs.MODE: mode}, checks=checks)
        derived = {key.path[-1] for key in launch.job("process_events").asset_layer.executable_asset_keys}
        if (
            any(path.is_file() for path in settings.inbox.rglob("*")) or settings.project != DEFAULT_PROJECT
        ):  # their days are known only once they are read
            launch("read_inbox")
        *earlier, last = pending_ranges() or [Days(today(), today())]
        for days in earlier:
            launch("process_events", days)
        launch("run_loop" if scheduled else "process_events", last)
        if not scheduled:
            launch("build_datasets")
        for days in pending_ranges():  # what arrived meanwhile, or was made by a later step
            launch("process_events", days)
    return launch.outcomes


def estimate_backfill(settings: Settings, first: date, last: date, force: bool = False) -> dict[str, int]:
    """By asset that uses the LLM: a high estimate of the tokens that its prompts would take."""
    _check_range(settings, first, last)
    store = open_store(settings)
    scope = Scope(days_of(settings, Days(first, last)), backfill_started_at=store.now(), force=force)
    assets = {name: stages for name, stages in stages_by_asset(store).items() if any(s.llm_tokens for s in stages)}
    return {name: sum(llm_tokens(store, stage, scope) for stage in stages) for name, stages in assets.items()}


def _check_range(settings: Settings, first: date, last: date) -> None:
    if first > last:
        raise InvalidInput(f"--from {first} is after --to {last}.")
    if first < settings.partitions_start:
        raise InvalidInput(
            f"The partitions start on {settings.partitions_start}. To go further back, set LOOP_PARTITIONS_START."
        )
    if last > today():
        raise InvalidInput(f"--to {last} is in the future. The last partition is {today()} (UTC).")


def backfill(settings: Settings, first: date, last: date, force: bool = False, workers: int = 1) -> list[LaunchedRun]:
    """Each worker goes through the whole range, in a process of its own. They divide the work batch by batch."""
    _check_range(settings, first, last)
    flush_outbox(store := open_store(settings))
    tags = {dagster_runs.BACKFILL: uuid4().hex[:8], dagster_runs.BACKFILL_DAYS: f"{settings.project}/{first}/{last}"}
    work = partial(_backfill_runs, settings, _with_input(store, Days(first, last)), force, tags)
    if workers == 1:
        return work()
    collect_as_seldom = partial(gc.set_threshold, *gc.get_threshold())  # a spawned process has Python's default
    with ProcessPoolExecutor(workers - 1, multiprocessing.get_context("spawn"), collect_as_seldom) as pool:
        others = [pool.submit(work) for _ in range(workers - 1)]
        outcomes = work()
        for other in others:
            with suppress(BrokenExecutor):  # a worker that was killed has left its part to the rest
                outcomes += other.result()
    return outcomes


def _with_input(store: Store, days: Days) -> list[Days]:
    """Leaves out the empty months of a long range, since Dagster takes a minute or more to record a year."""
    if (days.last - days.first).days <= MIN_GAP_DAYS:
        return [days]
    stages = [stage for node in build_graph().nodes.values() if node.daily for stage in node.stages_on(store)]
    used = (partition_of(store.settings, day) for stage in stages for day in input_days(store, stage))
    return ranges(day for day in used if day in days) or [Days(days.last, days.last)]


def _backfill_runs(settings: Settings, spans: list[Days], force: bool, tags: dict[str, str]) -> list[LaunchedRun]:
    with open_instance(settings) as instance:
        launch = _Launcher(instance, settings, tags, force)
        for days in spans:
            launch("process_events", days)
    return launch.outcomes


class _Launcher:
    """Another project's assets have the key prefix `projects/NAME`, and its runs a tag with its name."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        settings: Settings,
        tags: dict[str, str],
        force: bool = False,
        checks: bool = True,
    ):
        self.instance, self.tags, self.force, self.checks = instance, tags | dagster_runs.NO_RETRY, force, checks
        self.project = settings.project
        prefix = [] if self.project == DEFAULT_PROJECT else ["projects", self.project]
        self.tags |= {dagster_runs.PROJECT: self.project} if prefix else {}
        self.job = build_definitions(key_prefix=prefix, store=StoreResource(project=self.project)).resolve_job_def
        self.outcomes: list[LaunchedRun] = []

    def __call__(self, name: str, days: Days | None = None) -> None:
        job = self.job(name)
        assets = job.asset_layer.executable_asset_keys
        if not self.checks:
            job = job.get_subset(asset_selection=set(assets), asset_check_selection=set())
        result = job.execute_in_process(
            instance=self.instance,
            tags=self.tags | (dagster_runs.range_tags(days) if days else {}),
            run_config={
                "resources": {"loop": {"config": {"force": self.force}}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            raise_on_error=False,
        )
        if not result.success:
            raise LoopError(f"Run {result.run_id[:8]} failed: {_cause(result)}")
        made = [event.step_materialization_data.materialization for event in result.get_asset_materialization_events()]
        observed = [event.asset_observation_data.asset_observation for event in result.get_asset_observation_events()]
        work: dict[str, dict[str, int | float]] = {each.asset_key.path[-1]: {} for each in made}
        for each in observed:
            work[each.asset_key.path[-1]] = {name: cast(int, n.value) for name, n in each.metadata.items()}
        verdicts = {each.asset_check_key.to_user_string(): each.passed for each in result.get_asset_check_evaluations()}
        for earlier in self.outcomes:  # a later verdict replaces theirs
            earlier.failed_checks[:] = [check for check in earlier.failed_checks if check not in verdicts]
        failed = [check for check, passed in verdicts.items() if not passed]
        self.outcomes.append(LaunchedRun(result.run_id, name, days, work, failed))


def _cause(result: dg.ExecuteInProcessResult) -> str:
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return f"{event.step_key}: {failure.user_failure_data.description}"
        if error := failure.error and (failure.error.cause or failure.error):
            return f"{event.step_key}: {' '.join(error.message.split())}"
    return "see its log in the Dagster UI (`loop up`)."
