"""What each edit of a correction will become, so that the annotator can be told before saving it."""

from dataclasses import dataclass

from loop_pipeline.datasets.examples import ExampleRows, Row, TrainingExample
from loop_pipeline.datasets.sources.corrections import CONTEXT_FIELDS, matters, rows_of
from loop_pipeline.datasets.writers import WRITERS
from loop_pipeline.datasets.writers.length import is_too_long
from loop_pipeline.datasets.writers.options import DatasetOptions
from loop_pipeline.runs.corrections import Correction, Edit, NewStep
from loop_pipeline.runs.trajectory import Trajectory
from loop_pipeline.settings import Settings

_TOLD = {
    "white_space_only": "it changes only white space.",
    "no_change_in_format": "the message comes out the same once calls are parsed and personal data is masked.",
    "broken_call": "a call in this message does not parse.",
    "empty_message": "the message would be empty.",
    "no_user_message": "no user message comes before it.",
    "after_changed_call": "it follows a changed call or an inserted one, whose true result is not known.",
    "behind_a_reply": "only the text of a reply is taught, and not the thought or the fields behind it.",
    "unused_context": "a result is not taught. It shows only in the prompt of a later message that you change.",
    "deleted": "its step is deleted.",
    "failed_call": "a call in this message failed.",
    "rejected": "a step in this message was turned down or marked wrong.",
    "too_long": "the example has more tokens than the limit for datasets.",
    "source_is_off": "this project's datasets do not take corrections.",
}


@dataclass(frozen=True)
class EditPreview:
    files: list[str]
    """The trainers' files that it reaches, less the split: `trl/sft`, `openai/dpo`. Potato's files keep every edit."""
    reason: str = ""
    """Why it reaches none."""
    why: str = ""
    """The same, as a sentence for the annotator."""


def preview_edits(correction: Correction, settings: Settings) -> list[EditPreview]:
    """One for each edit, then one for each inserted step. It knows nothing of the filters, or of equal examples."""
    lines, previews = rows_of(correction), []
    by_kind = [{"sft": line} for line in lines.supervised()]
    for pair in lines.pairs(limit=1):
        by_kind[0]["dpo"] = pair
    taught = list(zip(lines.examples, (_files(each, settings) for each in by_kind), strict=True))
    is_on = any(source.name == "corrections" for source in DatasetOptions.of(settings).sources)
    inserted = [(place, None) for place, item in enumerate(correction.order) if isinstance(item, NewStep)]
    places = {item: place for place, item in enumerate(correction.order) if isinstance(item, int)}
    edited = [
        (len(correction.order) if e.step_index is None else places.get(e.step_index), e) for e in correction.edits
    ]
    for place, edit in [*edited, *inserted]:
        files, reason = _reach(correction.trajectory, place, edit, lines, taught) if is_on else ([], "source_is_off")
        previews.append(EditPreview(files, reason, reason and f"Reaches no trainer's file: {_TOLD[reason]}"))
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
    logged: Trajectory,
    step: int | None,
    edit: Edit | None,
    lines: ExampleRows,
    taught: list[tuple[TrainingExample, list[str]]],
) -> tuple[list[str], str]:
    """`step` is the place in the corrected run, and None for a deleted step. An inserted step has no edit."""
    if step is None:
        return [], "deleted"
    if edit and not matters(logged, edit):
        return [], "white_space_only"
    index, field = (edit.step_index, edit.field) if edit else (None, "")
    if index is not None and field in CONTEXT_FIELDS:
        reached, otherwise = [files for example, files in taught if example.group[0] > step], "unused_context"
    elif index is not None and logged.is_reply(index) and field != logged.action_key(index):
        return [], "behind_a_reply"
    else:
        reached, otherwise = [files for example, files in taught if step in example.group], "no_change_in_format"
    if not reached:
        return [], next((skip.reason for skip in lines.skips if step in skip.steps), otherwise)
    names = list(dict.fromkeys(name for files in reached for name in files))
    return names, "" if names else "too_long"
