"""The examples that an annotator's edits give."""

from collections.abc import Iterator

from loop_pipeline.annotation import potato
from loop_pipeline.annotation.call_checks import syntax_fault, typed_call
from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import ExampleRows, Skip, TrainingExample
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.source import PartRow, Source, corrections_with_attributes
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import parse_call
from loop_pipeline.runs.corrections import Correction, Edit, apply_edits
from loop_pipeline.runs.stored import CORRECTIONS
from loop_pipeline.runs.trajectory import RESULT_KEYS, Trajectory
from loop_pipeline.store import Store
from loop_pipeline.store.tables.training import DATASET_PARTS

CONTEXT_FIELDS = (*RESULT_KEYS, "user_reply", "system")
"""What came in answer to a step. An edit of it shows in the prompts of later examples."""
_KNOWN_FIELDS = (*CONTEXT_FIELDS, "thought", "type", "parallel", "regenerated", "is_error")


def matters(trajectory: Trajectory, edit: Edit) -> bool:
    """Whether an edit changes more than layout. Inside an argument, every space counts."""
    if chat.wording(edit.original_text) != chat.wording(edit.edited_text):
        return True
    index = trajectory.number(edit.step_index)
    return not trajectory.is_reply(index) and parse_call(edit.original_text) != parse_call(edit.edited_text)


def rows_of(correction: Correction) -> ExampleRows:
    examples, skips = _examples(correction)
    lines = ExampleRows(examples, correction.trajectory, correction.corrected)
    lines.skips[:0] = skips
    return lines


def _examples(correction: Correction) -> tuple[list[TrainingExample], list[Skip]]:
    """One example for each assistant message that the edits change, and the reasons for any that are left out.

    Nothing that came in answer to an original message is ever shown after its correction. Where the user replied, the
    history goes on with the original. Where a tool did, the later edits presume a result that we lack, so we stop.
    """
    logged = correction.trajectory
    edits = [edit for edit in correction.edits if matters(logged, edit)]
    if not edits:
        return [], [Skip("white_space_only" if correction.edits else "unedited", [])]
    custom = [edit for edit in edits if _is_custom(logged, edit)]
    original = _with_fields_as_thoughts(logged, custom)
    corrected = _with_calls_for_replies(logged, _with_fields_as_thoughts(apply_edits(logged, edits), custom))
    last_edited = max(logged.number(edit.step_index) for edit in edits)
    history, examples, skips = chat.opening(original), [], []
    for group in chat.step_groups(original):
        if group[0] > last_edited:
            break
        worse, better = chat.says(original, group), chat.says(corrected, group)
        changed = better.digest != worse.digest
        broken = any(_is_broken(logged, corrected, index) for index in group)
        if broken:
            skips.append(Skip("broken_call", group))
        elif changed:
            examples.append(TrainingExample(group, list(history), better, worse))
        if broken or any(_result_is_stale(original, corrected, index, custom) for index in group):
            if later := list(range(group[-1] + 1, last_edited + 1)):
                skips.append(Skip("after_changed_call", later))
            break
        answered = changed and original.is_reply(group[-1]) and original.text(group[-1], "user_reply")
        chat.extend(history, original if answered else corrected, group)
    return examples, skips if examples or skips else [Skip("no_change_in_format", [])]


def _is_custom(trajectory: Trajectory, edit: Edit) -> bool:
    return edit.step_index is not None and edit.field not in (*_KNOWN_FIELDS, trajectory.action_key(edit.step_index))


def _with_fields_as_thoughts(trajectory: Trajectory, custom: list[Edit]) -> Trajectory:
    """Chat formats have no place for a scheme's own fields. One that was edited joins the thought, under its name."""
    steps = list(trajectory.steps)
    for edit in custom:
        index = trajectory.number(edit.step_index)
        if isinstance(step := steps[index], dict) and (text := trajectory.text(index, edit.field)):
            steps[index] = step | {"thought": f"{step.get('thought') or ''}\n{edit.field}: {text}".lstrip()}
    return trajectory.model_copy(update={"steps": steps})


def _with_calls_for_replies(original: Trajectory, corrected: Trajectory) -> Trajectory:
    """Where the agent spoke and should have acted, an annotator writes a call of one of its tools over the reply."""
    steps = list(corrected.steps)
    for number, index in enumerate([*range(len(original.steps)), None]):
        if original.is_reply(index) and typed_call(original, index, action := corrected.action(index)):
            steps[number : number + 1] = [{"type": "tool_call", "action": action}]
    return corrected.model_copy(update={"steps": steps})


def _is_broken(logged: Trajectory, corrected: Trajectory, number: int) -> bool:
    """A call that does not parse must never be taught as words."""
    index = number if number < len(logged.steps) else None
    return syntax_fault(logged, index, corrected.action(number)) is not None


def _result_is_stale(original: Trajectory, corrected: Trajectory, index: int, custom: list[Edit]) -> bool:
    result = original.observation(index)
    if result is None or result != corrected.observation(index):  # an annotator may supply the true one
        return False
    if not original.call(index) and any(edit.step_index == index for edit in custom):
        return True  # the field may hold the action's input
    before, after = (content_id(each.call(index) or each.action(index)) for each in (original, corrected))
    return before != after


def _find(store: Store, trace_ids: set[str]) -> Iterator[PartRow]:
    for correction, attributes in corrections_with_attributes(store, trace_ids):
        part, lines = Part.of(correction.trajectory, "correction", correction.annotator), rows_of(correction)
        part.lineage |= {"correction_id": correction.id, "labels": [label.model_dump() for label in correction.labels]}
        part.record = potato.record_of(correction)
        part.examples = {"sft": lines.supervised(), "dpo": lines.pairs(limit=1)}
        part.skipped = [skip.reason for skip in lines.skips]
        yield PartRow(part, attributes, {"user_id": correction.trajectory.user_id})


SOURCE = Source("corrections", "correction", ("sft", "dpo"), CORRECTIONS, _find, DATASET_PARTS)
