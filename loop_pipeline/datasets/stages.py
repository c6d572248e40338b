"""The stages from corrections and logs to dataset versions."""

from functools import partial

from loop_pipeline.datasets.build import DATASET_INPUT, build_dataset, input_params
from loop_pipeline.datasets.history import prunable
from loop_pipeline.datasets.versions import Destination, remove_versions
from loop_pipeline.datasets.writers.options import DatasetOptions
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.runs.stored import READER_VERSION
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def dataset_stages(store: Store, settings: Settings, destination: Destination | None = None) -> list[Stage]:
    """One for each source, and then the build."""
    options, place = DatasetOptions.of(settings), destination or Destination(settings)

    def build(_: Batch) -> Report:
        report = build_dataset(store, settings, place)
        if (keep := settings.datasets_keep_versions) and (old := prunable(store, place, keep)):
            remove_versions(place, old)
            report.counts["pruned_versions"] = len(old)
        return report

    recipe = f"{READER_VERSION}/{settings.success_reward}"
    sources = [
        Stage(f"{source.origin}_rows", source.input, partial(source.write, store), recipe, batch_size=200, derived=True)
        for source in options.sources
    ]
    return [*sources, Stage("datasets", DATASET_INPUT, build, derived=True, params=input_params(options, place))]
