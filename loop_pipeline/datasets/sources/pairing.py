"""What the sources share that compare the successful and the failed runs of a task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from loop_pipeline.datasets.examples import ExampleRows, TrainingExample
from loop_pipeline.datasets.parts import Part, RunAttributes
from loop_pipeline.datasets.sources.source import PartRow, Source
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store

RUNS_COMPARED = 100
"""Of one task, this many successes and as many failures, so that one more run of a common task costs no more."""

# The unit is the task, and the input is what the source of supervised examples noted of each run.
_INPUT = """
SELECT toString(task) AS unit_id, cityHash64(trace_id, revision) AS item, toDate(ingested_at) AS day, stored_at
FROM logged_parts FINAL WHERE origin = 'outcomes'
"""
_TASKS = """
SELECT arrayConcat(arraySlice(good, 1, {limit:UInt32}), arraySlice(bad, 1, {limit:UInt32})) AS runs, paired
FROM (
    SELECT
        arraySort(id -> cityHash64(id), groupArrayIf(trace_id, origin = 'outcomes' AND succeeded)) AS good,
        arraySort(id -> cityHash64(id), groupArrayIf(trace_id, origin = 'outcomes' AND NOT succeeded)) AS bad,
        groupArrayIf(trace_id, origin = {origin:String} AND digest != 0) AS paired
    FROM logged_parts FINAL WHERE (origin = 'outcomes' OR origin = {origin:String}) AND toString(task) IN tasks
    GROUP BY task
)
WHERE (notEmpty(good) AND notEmpty(bad)) OR notEmpty(paired)
"""


@dataclass(frozen=True)
class Pair:
    example: TrainingExample
    success: Run
    failure: Run
    skipped: str = ""


def pair_source(name: str, origin: str, pairs_of: Callable[[list[Run], list[Run]], Iterator[Pair]]) -> Source:
    """`pairs_of` takes a task's successes and failures, and gives at most one pair for each failure."""

    def find(store: Store, tasks: set[str]) -> Iterator[PartRow]:
        for task in store.query(_TASKS, tasks=tasks, origin=origin, limit=RUNS_COMPARED):
            runs = {run.trajectory.id: run for run in load_runs(store, {*task["runs"], *task["paired"]}, imported=True)}
            compared = [runs[trace_id] for trace_id in sorted(runs.keys() & task["runs"])]
            successes, failures = ([run for run in compared if run.outcome.succeeded is each] for each in (True, False))
            pairs = {pair.failure.trajectory.id: pair for pair in pairs_of(successes, failures)}
            yield from (_row(pair, name) for pair in pairs.values())
            for withdrawn in (runs.keys() & task["paired"]) - pairs.keys():
                yield PartRow.of(runs[withdrawn], Part.of(runs[withdrawn].trajectory, name))

    return Source(name, origin, ("dpo",), _INPUT, find, needs="outcomes")


def _row(pair: Pair, name: str) -> PartRow:
    success, failure = pair.success, pair.failure
    part = Part.of(failure.trajectory, name)
    part.lineage["paired_trace_id"] = success.trajectory.id
    lines = ExampleRows([] if pair.skipped else [pair.example], failure.trajectory, success.trajectory)
    part.examples = {"dpo": lines.pairs()}
    part.skipped = [pair.skipped] if pair.skipped else [skip.reason for skip in lines.skips]
    one, other = RunAttributes.of(failure), RunAttributes.of(success)
    attributes = replace(
        one,
        segments=one.segments + other.segments,
        tags=sorted(set(one.tags) & set(other.tags)),
        tools=sorted({*one.tools, *other.tools}),
        began=one.began + other.began,
    )
    columns = {"ingested_at": min(failure.arrived_at, success.arrived_at), "paired_trace_id": success.trajectory.id}
    return PartRow(part, attributes, columns)
