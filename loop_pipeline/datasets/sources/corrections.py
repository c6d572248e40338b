"""The examples that an annotator's edits give."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile

from loop_pipeline.annotation import potato
from loop_pipeline.annotation.call_checks import syntax_fault
from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import ExampleRows, Skip, TrainingExample
from loop_pipeline.datasets.parts import Part
from loop_pipeline.datasets.sources.source import PartRow, Source, corrections_with_attributes
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import parse_call
from loop_pipeline.runs.corrections import Correction, Edit, NewStep, apply_edits, with_calls_for_replies
from loop_pipeline.runs.run import Run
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
    """One for each message that the edits change, and for each from where the order of the steps first differs.

    Steps are numbered as in the corrected run. Nothing that came in answer to an original message is ever shown after
    its correction. Where the user replied, the history goes on with the original. Where a tool did, or a step was
    inserted with no result, the later steps presume a result that we lack, so the examples end.
    """
    logged, order = correction.trajectory, [*correction.order, len(correction.trajectory.steps)]
    edits = [edit for edit in correction.edits if matters(logged, edit) and logged.number(edit.step_index) in order]
    if not edits and correction.steps is None:
        return [], [Skip("white_space_only" if correction.edits else "unedited", [])]
    custom = [edit for edit in edits if _is_custom(logged, edit)]
    unedited = _with_fields_as_thoughts(logged, custom)
    edited = with_calls_for_replies(logged, _with_fields_as_thoughts(apply_edits(logged, edits), custom))
    original, corrected = correction.arranged(unedited), correction.arranged(edited)
    departs = next((place for place, item in enumerate(order) if item != place), len(order))
    last = len(order) - 1 if departs < len(order) else max(logged.number(edit.step_index) for edit in edits)
    as_logged = {group[0]: chat.says(unedited, group) for group in chat.step_groups(unedited)}
    unsound = _unsound_steps(correction, edits) if departs < len(order) else {}
    history, examples, skips = chat.opening(original), [], []
    for group in takewhile(lambda group: group[0] <= last, chat.step_groups(original)):
        items, before, better = [order[n] for n in group], chat.says(original, group), chat.says(corrected, group)
        changed, worse = better.digest != before.digest, as_logged.get(group[0]) if group[0] <= departs else None
        broken = any(_is_broken(logged, edited, item) for item in items)
        if (
            reason := "broken_call"
            if broken
            else next((unsound[i] for i in items if isinstance(i, int) and i in unsound), "")
        ):
            skips.append(Skip(reason, group))
        elif (changed or (group[-1] >= departs and better)) and not (worse and worse.digest == better.digest):
            examples.append(TrainingExample(group, list(history), better, worse))
        if broken or any(_lacks_result(unedited, edited, item, edits, custom) for item in items):
            if later := list(range(group[-1] + 1, last + 1)):
                skips.append(Skip("after_changed_call", later))
            break
        answered = changed and original.is_reply(group[-1]) and original.text(group[-1], "user_reply")
        chat.extend(history, original if answered else corrected, group)
    return examples, skips if examples or skips else [Skip("no_change_in_format", [])]


def _unsound_steps(correction: Correction, edits: list[Edit]) -> dict[int, str]:
    """The logged steps that are not taught though the annotator left them as they were, each with its reason."""
    logged, edited = correction.trajectory, {correction.trajectory.number(edit.step_index) for edit in edits}
    wrong = {logged.number(mark.step_index) for mark in correction.labels if mark.verdict == "wrong"}
    return {
        step.number: "failed_call" if step.failed else "rejected"
        for step in Run.from_trajectory(logged, datetime.now(UTC)).steps
        if step.number not in edited and (step.failed or step.turned_down or step.number in wrong)
    }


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


def _is_broken(logged: Trajectory, edited: Trajectory, item: int | NewStep) -> bool:
    """A call that does not parse must never be taught as words."""
    if isinstance(item, NewStep):
        return syntax_fault(logged.model_copy(update={"final_answer": ""}), None, item.action) is not None
    return syntax_fault(logged, item if item < len(logged.steps) else None, edited.action(item)) is not None


def _lacks_result(
    logged: Trajectory, edited: Trajectory, item: int | NewStep, edits: list[Edit], custom: list[Edit]
) -> bool:
    if isinstance(item, NewStep):
        return not item.observation and item.as_step(logged).get("type") != "message"
    result = logged.observation(item)
    if result is None or result != edited.observation(item):  # an annotator may supply the true one
        return False
    if any(edit.same_result for edit in edits if edit.step_index == item):
        return False
    if not logged.call(item) and any(edit.step_index == item for edit in custom):
        return True  # the field may hold the action's input
    before, after = (content_id(each.call(item) or each.action(item)) for each in (logged, edited))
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
