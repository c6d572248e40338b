"""Logged and corrected runs, as the sources read them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from loop_pipeline.annotation.catalog import current_trajectories
from loop_pipeline.annotation.corrections import newest_corrections
from loop_pipeline.annotation.from_events import step_events, trajectory_of
from loop_pipeline.annotation.model import Correction, Trajectory
from loop_pipeline.datasets.messages import step_number
from loop_pipeline.datasets.parts import Part, RunFacts
from loop_pipeline.datasets.sources.source import PartRow
from loop_pipeline.runs.outcomes import outcome
from loop_pipeline.runs.run import Run, load_runs
from loop_pipeline.store import Store

_IMPORTED = "SELECT DISTINCT trace_id FROM imported_trajectories WHERE trace_id IN traces"
_KEPT_FACTS = """
SELECT trace_id, task, opening, segments, tags, tools, began FROM dataset_parts
WHERE trace_id IN traces AND task != 0 ORDER BY revision DESC LIMIT 1 BY trace_id
"""


@dataclass(frozen=True)
class SourceRun:
    trajectory: Trajectory
    trace: Run | None
    """None for a trajectory from a file."""
    arrived: datetime
    faulted: set[int] = field(default_factory=set)
    """The steps that an annotator edited or marked wrong."""

    @property
    def facts(self) -> RunFacts:
        return RunFacts.of(self.trajectory, self.trace, self.arrived)

    @property
    def succeeded(self) -> bool | None:
        if self.trace:
            return outcome(self.trace).succeeded
        return None if self.trajectory.reward is None else self.trajectory.reward > 0

    def thumbs(self) -> dict[int, bool]:
        """By step. A thumb is for the last step of its turn before it, and the latest thumb for a step counts."""
        if not self.trace:
            return {}
        numbers = {event.event_id: number for number, event in enumerate(step_events(self.trace))}
        thumbs = {}
        for turn in self.trace.turns:
            steps = [numbers[event.event_id] for event in turn.events if event.event_id in numbers]
            rated = steps[-1] if steps else None  # for a thumb whose clock ran behind
            for event in turn.events:
                rated, word = numbers.get(event.event_id, rated), event.content.strip().lower()
                if event.event_type == "feedback" and rated is not None and word in ("positive", "negative"):
                    thumbs[rated] = word == "positive"
        return thumbs

    def row(self, part: Part) -> PartRow:
        return PartRow(part, self.facts, {"ingested_at": self.arrived, "succeeded": self.succeeded})


def load_source_runs(store: Store, trace_ids: set[str]) -> list[SourceRun]:
    """A file wins over events with the same id."""
    imported = set(store.column(_IMPORTED, traces=trace_ids))
    runs = [SourceRun(trajectory, None, arrived) for trajectory, arrived, _ in current_trajectories(store, imported)]
    for trace in load_runs(store, trace_ids - imported):
        runs.append(SourceRun(trajectory_of(trace), trace, max(event.ingested_at for event in trace.events)))
    by_id = {run.trajectory.id: run for run in runs}
    for (trace_id, _), saved in newest_corrections(store, set(by_id)).items():
        correction = saved.correction
        steps = [edit.step_index for edit in correction.edits]
        steps += [label.step_index for label in correction.labels if label.verdict == "wrong"]
        by_id[trace_id].faulted.update(step_number(correction.trajectory, index) for index in steps)
    return runs


def load_corrections(store: Store, trace_ids: set[str]) -> Iterator[tuple[Correction, RunFacts]]:
    """Each annotator's newest. A correction outlives its events, and so do the facts that were read from them."""
    traces = {trace.unit_id: trace for trace in load_runs(store, trace_ids)}
    kept = {row.pop("trace_id"): RunFacts(**row) for row in store.query(_KEPT_FACTS, traces=trace_ids - traces.keys())}
    for (trace_id, _), saved in newest_corrections(store, trace_ids).items():
        correction = saved.correction
        facts = RunFacts.of(correction.trajectory, traces.get(trace_id), saved.corrected_at)
        tools = sorted({*facts.tools, *(call.name for call in correction.corrected.calls)})
        logged = kept.get(trace_id) if correction.trajectory.source == "events" else None
        yield correction, replace(logged or facts, tools=tools)
