"""What a playbook says now: for each kind of task its proven procedures, its lessons and its pitfalls."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.advice.entries import KIND_TAG, LESSON
from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.texts import procedure_text, step_lines, templates_for
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.visibility import VISIBLE, Viewer
from loop_pipeline.outcomes.kinds.names import list_kinds
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask

_ENTRIES = f"""
SELECT knowledge_id, text, tags, source_trace_ids FROM knowledge_entries FINAL
WHERE status = 'current' AND {VISIBLE} AND knowledge_id IN (
    SELECT knowledge_id FROM knowledge_entries WHERE hasAny(tags, ['procedure', 'pitfall', '{LESSON}'])
) AND ({{with_learned:Bool}} OR source_type != 'procedure' OR NOT has(tags, '{LESSON}'))
ORDER BY conversations DESC, knowledge_id
"""


@dataclass(frozen=True)
class PlaybookItem:
    """One entry, as the playbook words it."""

    item_id: str
    knowledge_id: str
    kind_id: str
    kind_name: str
    tools: list[str]
    """Those that a procedure changes something with, or else all that it calls. A lesson or pitfall has none."""
    text: str
    unit_ids: list[str]
    renewed_at: datetime


def current_items(store: Store) -> Iterator[PlaybookItem]:
    """The commonest kind first. It holds only what an agent that names no user may see."""
    viewer = Viewer.of(store.settings)
    rows = store.query(_ENTRIES, **viewer.params, with_learned=store.settings.advice_lessons)
    if not (entries := {row["knowledge_id"]: row for row in rows}):
        return
    experience, now = Experience.load(store), store.now()
    for kind in list_kinds(store):
        said: dict[str, tuple[list[str], str]] = {}
        notes = [known for known, row in entries.items() if {LESSON, KIND_TAG + kind.kind_id} <= set(row["tags"])]
        for procedure in (each for each in experience.procedures if each.kind_id == kind.kind_id and each.is_proven):
            run = next((run for run in procedure.typical if experience.may_show(run, viewer)), None)
            if run and (entry := entries.get(procedure.knowledge_id)):
                example, say = experience.example(run, viewer), templates_for(run.sample.task.request)
                is_edited = entry["text"] != mask(procedure_text(example, say))
                lines = [say.when.format(example.request), *step_lines(procedure, run, example, say)]
                tools = list(procedure.changes) or example.tools
                said[procedure.knowledge_id] = tools, entry["text"] if is_edited else "\n".join(lines)
                notes += [known for known in experience.pitfalls(procedure, viewer) if known in entries]
        said |= {known: ([], entries[known]["text"]) for known in notes}
        samples = experience.by_kind.get(kind.kind_id, [])
        for known, (tools, text) in said.items():
            units = sorted({sample.unit_id for sample in samples}.union(entries[known]["source_trace_ids"]))
            renewed_at = max((sample.renewed_at for sample in samples), default=now)
            item_id = content_id(known, kind.kind_id, kind.name, text)
            yield PlaybookItem(item_id, known, kind.kind_id, kind.name, tools, text, units, renewed_at)
