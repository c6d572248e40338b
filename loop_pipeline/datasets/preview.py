"""What each edit of a correction will become, so that the annotator can be told before saving it."""

from dataclasses import dataclass

from loop_pipeline.datasets.examples import ExampleRows, Row, TrainingExample
from loop_pipeline.datasets.sources.corrections import CONTEXT_FIELDS, matters, rows_of
from loop_pipeline.datasets.writers import WRITERS
from loop_pipeline.datasets.writers.length import is_too_long
from loop_pipeline.datasets.writers.options import DatasetOptions
from loop_pipeline.runs.corrections import Correction, Edit
from loop_pipeline.settings import Settings

_TOLD = {
    "white_space_only": "it changes only white space.",
    "no_change_in_format": "the message comes out the same once calls are parsed and personal data is masked.",
    "broken_call": "a call in this message does not parse.",
    "empty_message": "the message would be empty.",
    "no_user_message": "no user message comes before it.",
    "after_changed_call": "it follows a changed call, whose true result is not known.",
    "behind_a_reply": "only the text of a reply is taught, and not the thought or the fields behind it.",
    "unused_context": "a result is not taught. It shows only in the prompt of a later message that you change.",
    "too_long": "the example has more tokens than the limit for datasets.",
    "source_is_off": "this project's datasets do not take corrections.",
}


@dataclass(frozen=True)
class EditPreview:
    step_index: int | None
    field: str
    files: list[str]
    """The trainers' files that it reaches, less the split: `trl/sft`, `openai/dpo`. Potato's files keep every edit."""
    reason: str = ""
    """Why it reaches none."""
    why: str = ""
    """The same, as a sentence for the annotator."""


def preview_edits(correction: Correction, settings: Settings) -> list[EditPreview]:
    """One for each edit, in order. It reads no store, so it does not know of the filters, or of an equal example."""
    lines, previews = rows_of(correction), []
    by_kind = [{"sft": line} for line in lines.supervised()]
    for pair in lines.pairs(limit=1):
        by_kind[0]["dpo"] = pair
    taught = list(zip(lines.examples, (_files(each, settings) for each in by_kind), strict=True))
    is_on = any(source.name == "corrections" for source in DatasetOptions.of(settings).sources)
    for edit in correction.edits:
        files, reason = _reach(correction, edit, lines, taught) if is_on else ([], "source_is_off")
        why = reason and f"Reaches no trainer's file: {_TOLD[reason]}"
        previews.append(EditPreview(edit.step_index, edit.field, files, reason, why))
    return previews


def _files(examples: dict[str, Row], settings: Settings) -> list[str]:
    return [
        f"{folder}/{kind}"
        for kind, line in examples.items()
        if not is_too_long(line, settings.datasets_max_tokens, settings.datasets_tokenizer)
        for folder, formats in WRITERS.items()
        if kind in formats and formats[kind](line)
    ]


def _reach(
    correction: Correction, edit: Edit, lines: ExampleRows, taught: list[tuple[TrainingExample, list[str]]]
) -> tuple[list[str], str]:
    trajectory = correction.trajectory
    step = trajectory.number(edit.step_index)
    if not matters(trajectory, edit):
        return [], "white_space_only"
    if edit.step_index is not None and edit.field in CONTEXT_FIELDS:
        reached, otherwise = [files for example, files in taught if example.group[0] > step], "unused_context"
    elif edit.step_index is not None and trajectory.is_reply(step) and edit.field != trajectory.action_key(step):
        return [], "behind_a_reply"
    else:
        reached, otherwise = [files for example, files in taught if step in example.group], "no_change_in_format"
    if not reached:
        return [], next((skip.reason for skip in lines.skips if step in skip.steps), otherwise)
    names = list(dict.fromkeys(name for files in reached for name in files))
    return names, "" if names else "too_long"
