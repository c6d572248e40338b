"""Names kinds of task in words that their users share, and lets an operator rename and merge them."""

from collections import Counter
from datetime import datetime

from pydantic import BaseModel

from loop_pipeline.engine.runner import run_stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.outcomes.daily import daily_stages
from loop_pipeline.outcomes.kinds.assignment import move_kind
from loop_pipeline.outcomes.kinds.samples import Sample, samples_of
from loop_pipeline.outcomes.kinds.words import WORD, SharedWords
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask
from loop_pipeline.text.overlap import GAP
from loop_pipeline.text.terms import terms

_LONGEST_NAME, _LONGEST_GIVEN_NAME = 70, 200
_KINDS = "SELECT kind_id, name, tasks FROM task_kinds ORDER BY tasks DESC, kind_id"


class TaskKind(BaseModel):
    kind_id: str
    name: str
    tasks: int


def list_kinds(store: Store) -> list[TaskKind]:
    """The commonest first."""
    return [TaskKind(**row) for row in store.query(_KINDS)]


def rename_kind(store: Store, kind_id: str, name: str) -> TaskKind:
    if not 0 < len(name := " ".join(name.split())) <= _LONGEST_GIVEN_NAME:
        raise InvalidInput(f"A name needs 1 to {_LONGEST_GIVEN_NAME} characters.")
    _find(store, kind_id)
    store.insert("kind_decisions", [{"kind_id": kind_id, "name": name, "decided_at": store.now()}])
    return _find(store, kind_id)


def merge_kinds(store: Store, kind_id: str, into: str) -> TaskKind:
    """Moves all tasks of one kind to another. Later tasks like them go there too."""
    if _find(store, kind_id) == _find(store, into):
        raise InvalidInput("Give two different kinds.")
    store.insert("kind_decisions", [{"kind_id": into, "name": "", "decided_at": store.now()}])
    move_kind(store, kind_id, into)
    for stage in daily_stages(store):
        run_stage(store, stage)
    return _find(store, into)


def write_names(store: Store, kind_ids: set[str], revision: datetime) -> None:
    rows = [
        {
            "kind_id": kind_id,
            "name": name_of(samples, store.settings),
            "unit_ids": sorted({sample.unit_id for sample in samples}),
            "renewed_at": max(sample.renewed_at for sample in samples),
            "revision": revision,
        }
        for kind_id, samples in samples_of(store, kind_ids).items()
        if samples
    ]
    store.insert("kind_names", rows)


def name_of(samples: list[Sample], settings: Settings) -> str:
    """The most typical request, with gaps for what few users wrote. Else the tools that they share, or ''."""
    is_own = all(map(Viewer.of(settings).may_see, {sample.owner for sample in samples}))
    shared = SharedWords(((s.witness, s.vocabulary) for s in samples), 1 if is_own else settings.share_after_users)
    texts = sorted({shared.shared_text(sample.task.request[: 2 * _LONGEST_NAME]) for sample in samples})
    counts = Counter(word for text in texts for word in set(WORD.findall(text.casefold())))

    def typicality(text: str) -> float:
        return sum(counts[word] / len(texts) - 0.3 for word in set(WORD.findall(text.casefold()))) - text.count(GAP) / 4

    if worded := [text for text in texts if len(terms(text)) > 1]:
        name = mask(max(worded, key=typicality))
        return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME].rsplit(" ", 1)[0].rstrip(f"{GAP} ") + GAP
    goals = Counter(sample.task.goal for sample in samples if all(map(shared.has_action, sample.task.goal)))
    return ", ".join(max(sorted(goals), key=goals.__getitem__, default=()))


def _find(store: Store, kind_id: str) -> TaskKind:
    if rows := store.query("SELECT kind_id, name, tasks FROM task_kinds WHERE kind_id = {id:String}", id=kind_id):
        return TaskKind(**rows[0])
    raise InvalidInput(f"There is no kind of task with the id {kind_id!r}. `loop kinds list` shows them.")
