"""The stage that turns conversations into trajectories."""

from functools import partial

from loop_pipeline.annotation.catalog import TRAJECTORY_INPUT, write_trajectories
from loop_pipeline.engine.stage import Stage
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


def trajectory_stages(store: Store, settings: Settings) -> list[Stage]:
    return [Stage("trajectories", TRAJECTORY_INPUT, partial(write_trajectories, store), recipe="2", batch_size=2_000)]
