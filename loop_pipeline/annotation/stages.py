"""The stage that turns conversations into trajectories."""

from functools import partial

from loop_pipeline.annotation.catalog import write_trajectories
from loop_pipeline.engine.stage import Stage
from loop_pipeline.runs.stored import READER_VERSION, TRACES
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def trajectory_stages(store: Store, settings: Settings) -> list[Stage]:
    recipe = f"3/{READER_VERSION}/{settings.success_reward}"
    return [Stage("trajectories", TRACES, partial(write_trajectories, store), recipe, batch_size=2_000)]
