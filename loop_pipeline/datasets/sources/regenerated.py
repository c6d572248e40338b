"""Pairs of a regenerated answer and the accepted one that took its place."""

from collections.abc import Iterator

from loop_pipeline.datasets.examples import ExampleRows, TrainingExample
from loop_pipeline.datasets.messages import replay, says, step_groups
from loop_pipeline.datasets.parts import Part, RunAttributes
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import DATASET_PARTS

_INPUT = """
SELECT trace_id AS unit_id, cityHash64(version, regenerations) AS item, toDate(ingested_at) AS day, stored_at
FROM trajectory_rows FINAL WHERE has(signals, 'regenerated')
"""


def _examples(trajectory: Trajectory) -> Iterator[TrainingExample]:
    for history, group in replay(trajectory):
        for rejected, accepted in trajectory.regenerations:
            if accepted in group:
                discarded = next(earlier for earlier in step_groups(trajectory) if rejected in earlier)
                yield TrainingExample(group, history, says(trajectory, group), says(trajectory, discarded))


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for run in load_runs(store, trace_ids, imported=True):
        part, lines = Part.of(run.trajectory, "regenerated"), ExampleRows(_examples(run.trajectory), run.trajectory)
        part.examples = {"dpo": lines.pairs()}
        part.skipped = [skip.reason for skip in lines.skips]
        yield PartRow(part, RunAttributes.of(run), {"user_id": run.trajectory.user_id})


SOURCE = Source("regenerated", "regenerated", ("dpo",), _INPUT, _find, DATASET_PARTS)
