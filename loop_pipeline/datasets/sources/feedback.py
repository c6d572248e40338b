"""KTO rows from thumbs: the message that was rated, and whether it was liked."""

from collections.abc import Iterator

from loop_pipeline.datasets.examples import ExampleRows, TrainingExample
from loop_pipeline.datasets.messages import replay, says
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.runs.stored import CONVERSATIONS, load_runs
from loop_pipeline.store import Store

_RATED = "SELECT DISTINCT unit_id FROM events WHERE unit_id IN traces AND event_type = 'feedback'"


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for run in load_runs(store, set(store.column(_RATED, traces=trace_ids)), imported=True):
        trajectory, thumbs = run.trajectory, {step.number: step.thumb for step in run.steps if step.thumb is not None}
        examples = []
        for history, group in replay(trajectory):
            for index in sorted(thumbs.keys() & group):
                rated = group[: group.index(index) + 1]
                examples.append(TrainingExample(rated, history, says(trajectory, rated)))
        part, lines = Part.of(trajectory, "feedback"), ExampleRows(examples, trajectory)
        labels = [{"label": thumbs[example.group[-1]]} for example in lines.examples]
        part.examples = {"kto": [line | label for line, label in zip(lines.supervised(), labels, strict=True)]}
        part.skipped = [skip.reason for skip in lines.skips]
        yield PartRow.of(run, part)


SOURCE = Source("feedback", "feedback", ("kto",), CONVERSATIONS, _find)
