"""From conversations and their corrections to training data."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from loop_pipeline.annotation.stages import trajectory_stages
from loop_pipeline.datasets.stages import correction_stages, dataset_stages
from loop_pipeline.datasets.training.tuned_model import tune_model
from loop_pipeline.datasets.versions import LATEST, Destination
from loop_pipeline.defs.checks import WORK_CHECKS
from loop_pipeline.defs.graph import Context, Graph, Result
from loop_pipeline.defs.metadata import ROW_COUNT, Output, as_table
from loop_pipeline.defs.resources import LoopResource

_CONVERSATION_DAYS = """
SELECT DISTINCT toDate(timestamp) AS day, unit_id FROM events WHERE unit_id IN (SELECT trace_id FROM trajectory_rows)
"""
_DATASETS = {
    "sft": "One example per trace worth imitating, in Potato's, TRL's and OpenAI's formats.",
    "dpo": "One preference pair per correction, the corrected step against the original, in the same formats.",
    "kto": "One answer per thumb, labelled good or bad. Made when LOOP_DATASETS_SOURCES lists `feedback`.",
}


def define(graph: Graph) -> None:
    conversations, corrected = Output("trajectories", _CONVERSATION_DAYS), Output("corrected_trajectories")

    @graph.asset("training", deps=["events"], stages=trajectory_stages, output=conversations)
    def trajectories(context: Context, loop: LoopResource) -> Result:
        """One row per conversation, as a task, its steps and the final answer."""
        with loop.open(context) as store:
            loop.run(context, store, trajectory_stages(store, store.settings))
            return graph.result(context, store)

    @graph.asset("training", deps=["trajectories", "correction_log"], stages=correction_stages, output=corrected)
    def corrected_trajectories(context: Context, loop: LoopResource) -> Result:
        """One row per trace and annotator: the original, the corrected trace and the edits between them."""
        with loop.open(context) as store:
            loop.run(context, store, correction_stages(store, store.settings))
            return graph.result(context, store)

    kinds = {graph.key(f"{kind}_dataset"): kind for kind in _DATASETS}
    inputs = [corrected_trajectories, graph.key("correction_log"), graph.key("events")]
    shared: dict[str, Any] = {"deps": inputs, "kinds": {"json"}, **graph.describe(dataset_stages)}

    @dg.multi_asset(
        name=graph.key("loop_datasets").to_python_identifier(),
        specs=[dg.AssetSpec(key, description=_DATASETS[kind], skippable=True, **shared) for key, kind in kinds.items()],
        group_name="training",
        can_subset=True,
    )
    def datasets(context: Context, loop: LoopResource) -> Iterator[Result]:
        """Builds one version, which holds every kind. A kind without files is not materialized."""
        with loop.open(context) as store:
            loop.run(context, store, dataset_stages(store, store.settings))
            manifest = Destination(store.settings).manifest(LATEST)
        if not manifest:
            return
        for key in sorted(context.selected_asset_keys):
            files = [{"file": name, **facts} for name, facts in manifest["files"].items() if kinds[key] in name]
            examples = sum(file["records"] for file in files if file["file"].startswith("trl/"))
            metadata = {ROW_COUNT: examples, "version": manifest["version"], "files": as_table(files)}
            if files:
                yield Result(asset_key=key, metadata=metadata, data_version=dg.DataVersion(manifest["version"]))

    graph.add(datasets, dataset_stages)
    graph.check("sft_dataset", *WORK_CHECKS)

    @graph.asset("training", deps=["sft_dataset", "dpo_dataset"], kinds={"pytorch"}, output_required=False)
    def tuned_model(context: Context, loop: LoopResource) -> Iterator[Result]:
        """LOOP_TRAINING_BASE_MODEL, tuned on the latest version. It can take hours, so nothing starts it but you."""
        with loop.open(context) as store:
            if not store.settings.training_base_model:
                context.log.warning("Training is off. Set LOOP_TRAINING_BASE_MODEL to turn it on.")
                return
            tuned = tune_model(store, store.settings, progress=context.log.info)
        yield Result(metadata=tuned.as_metadata(), data_version=dg.DataVersion(tuned.model_id))
