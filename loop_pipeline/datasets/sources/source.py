"""What a source of examples provides, and how its parts are stored."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from loop_pipeline.datasets.fingerprints import fingerprints
from loop_pipeline.datasets.parts import Part, RunAttributes
from loop_pipeline.engine.stage import Batch, Report
from loop_pipeline.runs.corrections import Correction
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import load_runs
from loop_pipeline.store import Store
from loop_pipeline.store.tables.declaration import Table
from loop_pipeline.store.tables.training import LOGGED_PARTS

_KEPT_FACTS = """
SELECT trace_id, task, opening, segments, tags, tools, began FROM dataset_parts
WHERE trace_id IN traces AND task != 0 ORDER BY revision DESC LIMIT 1 BY trace_id
"""


@dataclass(frozen=True)
class PartRow:
    part: Part
    """An empty one withdraws what the trace gave before."""
    attributes: RunAttributes
    columns: dict[str, Any]
    """Those that only its table has."""

    @classmethod
    def of(cls, run: Run, part: Part) -> "PartRow":
        """For `logged_parts`."""
        return cls(part, RunAttributes.of(run), {"ingested_at": run.arrived_at, "succeeded": run.outcome.succeeded})


def corrections_with_attributes(store: Store, trace_ids: set[str]) -> Iterator[tuple[Correction, RunAttributes]]:
    """Each annotator's newest. A correction outlives its run, and so do the attributes that were read from that."""
    runs = load_runs(store, trace_ids, imported=True, snapshots=True)
    expired = {run.unit_id for run in runs if run.imported and run.imported.source == "events"}
    kept = {row.pop("trace_id"): RunAttributes(**row) for row in store.query(_KEPT_FACTS, traces=expired)}
    for run in runs:
        attributes = kept.get(run.unit_id) or RunAttributes.of(run)
        for correction in (saved.correction for saved in run.corrections):
            tools = {*attributes.tools, *(call.name for call in correction.corrected.calls)}
            yield correction, replace(attributes, tools=sorted(tools))


@dataclass(frozen=True)
class Source:
    name: str
    """In `LOOP_DATASETS_SOURCES`."""
    origin: str
    """Names its stage and its stored parts. Of two equal examples, the one whose origin sorts first is kept."""
    kinds: tuple[str, ...]
    input: str
    """The SELECT of its stage."""
    find: Callable[[Store, set[str]], Iterable[PartRow]]
    """The parts of some units."""
    table: Table = LOGGED_PARTS
    """`DATASET_PARTS` keeps its parts for ever, and drops none as a near-duplicate."""
    needs: str = ""
    """The name of a source whose parts it reads."""

    def write(self, store: Store, batch: Batch) -> Report:
        rows, counts = [], Counter[str]()
        for row in self.find(store, batch.unit_ids):
            part = row.part
            key = {"origin": self.origin, "trace_id": part.lineage["trace_id"], "annotator": part.lineage["annotator"]}
            prints = [fingerprints(line, near=self.table is LOGGED_PARTS) for _, line in part.lines]
            content = {"part": part.dumps(), "fingerprints": prints, "revision": batch.revision}
            rows.append(key | content | vars(row.attributes) | row.columns)
            counts.update(f"{self.name}_{kind}" for kind, _ in part.lines)
        store.insert(self.table.name, rows)
        if rows:  # timed after the insert, so that a build that has seen this time has seen the rows
            store.insert("dataset_changes", [{"origin": self.origin, "changed_at": store.now()}])
        return Report(counts)
