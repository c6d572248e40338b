"""Stepwise rows from the editor's marks, for a process reward model. That format is plain text."""

from collections.abc import Iterator

from loop_pipeline.annotation.masked import ExampleMasker
from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.source import PartRow, Source, corrections_with_attributes
from loop_pipeline.runs.corrections import Correction
from loop_pipeline.runs.stored import CORRECTIONS
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import DATASET_PARTS


def _line(correction: Correction) -> Row:
    """The marks are for the steps as they were logged.

    Each completion needs a label, so all that lies between two marked steps goes in front of the second.
    """
    trajectory = correction.trajectory
    marks = {trajectory.number(label.step_index): label.verdict == "right" for label in correction.labels}
    masked = ExampleMasker(trajectory).text

    def add(texts: list[str], heading: str, text: str | None) -> None:
        if text and text.strip():
            texts.append(heading + masked(text))

    prompt: list[str] = []
    for message in trajectory.opening:
        add(prompt, "", message["content"])
    completions, waiting = [], list[str]()
    for index in range(max(marks) + 1):
        if not trajectory.is_reply(index):
            add(waiting, "", trajectory.text(index, "thought"))
        add(waiting, "", trajectory.action(index))
        if index in marks:
            completions.append("\n".join(waiting))
            waiting = []
        add(waiting, "Observation: ", trajectory.observation(index))
        add(waiting, "User: ", trajectory.text(index, "user_reply"))
    return {"prompt": "\n\n".join(prompt), "completions": completions, "labels": [marks[n] for n in sorted(marks)]}


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for correction, attributes in corrections_with_attributes(store, trace_ids):
        part = Part.of(correction.trajectory, "step_labels", correction.annotator)
        part.lineage["correction_id"] = correction.id
        part.examples = {"stepwise": [_line(correction)] if correction.labels else []}
        yield PartRow(part, attributes, {"user_id": correction.trajectory.user_id})


SOURCE = Source("step_labels", "step_labels", ("stepwise",), CORRECTIONS, _find, DATASET_PARTS)
