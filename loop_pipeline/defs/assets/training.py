"""From conversations and their corrections to training data."""

from collections.abc import Iterator

import dagster as dg

from loop_pipeline.annotation.stages import correction_stages, trajectory_stages
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.datasets.training.tuned_model import tune_model
from loop_pipeline.datasets.versions import LATEST, Destination
from loop_pipeline.defs.assets.logs import correction_log, events
from loop_pipeline.defs.assets.runs import judged_outcomes, runs
from loop_pipeline.defs.checks import WORK_CHECKS
from loop_pipeline.defs.incremental import DAILY, Result, Work, run_stages
from loop_pipeline.defs.metadata import ROW_COUNT, OutputTable, as_table
from loop_pipeline.defs.resources import LoopResource

_CONVERSATION_DAYS = """
SELECT DISTINCT toDate(timestamp) AS day, unit_id FROM events WHERE unit_id IN (SELECT trace_id FROM trajectory_rows)
"""
_DATASETS = {
    "sft": "One example per trace worth imitating, in Potato's, TRL's and OpenAI's formats.",
    "dpo": "One preference pair per correction, the corrected step against the original, in the same formats.",
    "kto": "One answer per thumb, labelled good or bad. Made when LOOP_DATASETS_SOURCES lists `feedback`.",
}
WORK = {
    "trajectories": Work(trajectory_stages, OutputTable("trajectories", _CONVERSATION_DAYS)),
    "corrected_trajectories": Work(correction_stages, OutputTable("corrected_trajectories")),
    **{f"{kind}_dataset": Work(dataset_stages) for kind in _DATASETS},
}


@dg.asset(group_name="training", deps=[runs, events], partitions_def=DAILY, kinds={"clickhouse"})
def trajectories(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per conversation, as a task, its steps and the final answer."""
    return WORK["trajectories"].materialize(context, loop)


@dg.asset(group_name="training", deps=[trajectories, correction_log], kinds={"clickhouse"})
def corrected_trajectories(context: dg.AssetExecutionContext, loop: LoopResource) -> Result:
    """One row per trace and annotator: the original, the corrected trace and the edits between them."""
    return WORK["corrected_trajectories"].materialize(context, loop)


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            f"{kind}_dataset",
            description=description,
            deps=[corrected_trajectories, correction_log, runs, judged_outcomes, events],
            kinds={"json"},
            skippable=True,
        )
        for kind, description in _DATASETS.items()
    ],
    group_name="training",
    can_subset=True,
)
def loop_datasets(context: dg.AssetExecutionContext, loop: LoopResource) -> Iterator[Result]:
    """Builds one version, which holds every kind. A kind without files is not materialized."""
    with loop.open(context) as store:
        run_stages(context, store, dataset_stages(store, store.settings), loop.force)
        manifest = Destination(store.settings).manifest(LATEST)
    if not manifest:
        return
    for key in sorted(context.selected_asset_keys):
        kind = key.path[-1].removesuffix("_dataset")
        files = [{"file": name, **facts} for name, facts in manifest["files"].items() if kind in name]
        examples = sum(file["records"] for file in files if file["file"].startswith("trl/"))
        metadata = {ROW_COUNT: examples, "version": manifest["version"], "files": as_table(files)}
        if files:
            yield Result(asset_key=key, metadata=metadata, data_version=dg.DataVersion(manifest["version"]))


@dg.asset(group_name="training", deps=["sft_dataset", "dpo_dataset"], kinds={"pytorch"}, output_required=False)
def tuned_model(context: dg.AssetExecutionContext, loop: LoopResource) -> Iterator[Result]:
    """LOOP_TRAINING_BASE_MODEL, tuned on the latest version. It can take hours, so nothing starts it but you."""
    with loop.open(context) as store:
        if not store.settings.training_base_model:
            context.log.warning("Training is off. Set LOOP_TRAINING_BASE_MODEL to turn it on.")
            return
        tuned = tune_model(store, store.settings, progress=context.log.info)
    yield Result(metadata=tuned.as_metadata(), data_version=dg.DataVersion(tuned.model_id))


CHECKS = {"sft_dataset": WORK_CHECKS}  # the three datasets share their stages
