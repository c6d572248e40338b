"""What one trace adds to a dataset. It is worked out and masked once and stored, so that a build only writes it."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any

import orjson

from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.fingerprints import folded, number_of
from loop_pipeline.runs.call_text import as_text
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.text.masking import mask

TASK_BITS = 48
_GREETING_BYTES = 20  # an opening shorter than this, such as "Hello there", says nothing of the task


@dataclass(frozen=True)
class RunAttributes:
    """What the filters and the split go by. A pair of runs has the segment and the start of each."""

    task: int
    """A hash of the logged `task_id`, or else of the opening request."""
    opening: int
    """A hash of that request. 0 where a task with an id opens with a mere greeting."""
    segments: list[str]
    tags: list[str]
    tools: list[str]
    began: list[datetime]

    @classmethod
    def of(cls, run: Run) -> "RunAttributes":
        request = folded(mask(run.trajectory.task_description))
        tools = {call.name for call in run.trajectory.calls} | {event.tool_name for event in run.events}
        return cls(
            task=number_of(["id", run.task_id] if run.task_id else request, bits=TASK_BITS),
            opening=0 if run.task_id and len(request.encode()) < _GREETING_BYTES else number_of(request),
            segments=[run.segment],
            tags=sorted({str(tag) for event in run.events for tag in event.metadata.get("tags") or ()}),
            tools=sorted(tools - {""}),
            began=[run.started_at],
        )


@dataclass
class Part:
    lineage: dict[str, Any]
    task_point: float
    """Where the task's text falls between 0 and 1. The split of a dataset of corrections alone cuts this line."""
    record: Row | None = None
    """For Potato's files."""
    examples: dict[str, list[Row]] = field(default_factory=dict)
    """By kind: `sft`, `dpo`, `kto` or `stepwise`."""
    skipped: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, trajectory: Trajectory, origin: str, annotator: str = "") -> "Part":
        task = " ".join(unicodedata.normalize("NFKC", mask(trajectory.task_description)).casefold().split())
        lineage = {
            "origin": origin,
            "trace_id": trajectory.id,
            "annotator": annotator,
            "source": trajectory.source,
            "trajectory_version": trajectory.version,
        }
        return cls(lineage, number_of(task, bits=TASK_BITS) / 2**TASK_BITS)

    @property
    def lines(self) -> list[tuple[str, Row]]:
        """All examples, each with its kind."""
        return [(kind, line) for kind, lines in self.examples.items() for line in lines]

    def dumps(self) -> str:
        """Empty for a part that says nothing. A prompt is stored less what it shares with the one before."""
        if not (self.record or self.lines or self.skipped):
            return ""
        return as_text(vars(self) | {"examples": {kind: _packed(lines) for kind, lines in self.examples.items()}})

    @classmethod
    def loads(cls, text: str) -> "Part":
        part = cls(**orjson.loads(text))
        for lines in part.examples.values():
            for before, line in pairwise(lines):
                if shared := line.pop("shared", 0):
                    line["prompt"] = before["prompt"][:shared] + line["prompt"]
        return part


def _packed(lines: list[Row]) -> list[Row]:
    packed = lines[:1]
    for before, line in pairwise(lines):
        shared = len(before["prompt"]) if line["prompt"][: len(before["prompt"])] == before["prompt"] else 0
        packed.append(line | {"prompt": line["prompt"][shared:], "shared": shared})
    return packed
