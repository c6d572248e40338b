"""Erases traces, users or entries, with all that was derived from them: in the store, and in this home's files."""

from collections import Counter
from contextvars import Context
from dataclasses import dataclass

from loop_pipeline.datasets.history import remove_versions_holding
from loop_pipeline.datasets.versions import Destination, versions_holding
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.scheduled import erase_questions
from loop_pipeline.forget.disk import wait_until_deleted
from loop_pipeline.forget.erasure import Erasure, Kind
from loop_pipeline.forget.mentions import inbox_files_with
from loop_pipeline.knowledge.visibility import Viewer
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

__all__ = ["Erased", "Kind", "forget", "forget_memory"]

_TUNED_ON = "SELECT model_id FROM tuned_models WHERE dataset_version IN {versions:Array(String)} ORDER BY model_id"
_OWNER = "SELECT owner FROM knowledge_entries FINAL WHERE knowledge_id = {id:String}"
_OWNED = "SELECT DISTINCT knowledge_id FROM knowledge_entries WHERE owner IN owners"


@dataclass
class Erased:
    rows: Counter[str]
    """How many were deleted, by table."""
    not_found: list[str]
    """The given ids of which the store held nothing."""
    traces: list[str]
    """The traces and documents that were erased or, for an entry, those that it came from, which stay."""
    partly_erased: list[str]
    """Other users' traces, from which only these users' events were erased."""
    dataset_versions: list[str]
    """The versions that hold any of these traces. A version never changes: it stays, or is deleted whole."""
    tuned_models: list[str]
    """Those that were trained on these versions. They stay."""
    inbox_files: list[str]
    """Those that still hold these traces or users. Like the next, they are the operator's own, and stay."""
    question_sets: list[str]
    rewriting: list[str]
    """Large tables, whose erased rows are hidden while the server rewrites their files."""


def forget(
    store: Store, settings: Settings, kind: Kind, *targets: str, delete_datasets: bool = False, wait: bool = False
) -> Erased:
    """One call is enough, whatever runs beside it. One that was cut short is finished by making it again."""
    if not targets or not all(target.strip() for target in targets):
        raise InvalidInput(f"The {kind} id is empty. Give the id of what to forget.")
    if delete_datasets and kind == "knowledge":
        raise InvalidInput("Datasets hold traces, not entries. Use --delete-datasets with --trace or --user.")
    erasure = Erasure(store, settings, kind, set(targets), wait=wait)
    erased = Context().run(_erase, erasure, settings, delete_datasets)  # outside any fenced work of the caller's
    if wait:
        wait_until_deleted(store)
    return erased


def forget_memory(store: Store, settings: Settings, viewer: Viewer, knowledge_id: str) -> list[str]:
    """Erase one of a user's own entries, and their others from the same turn. Returns the ids of those erased."""
    owner = store.value(_OWNER, id=knowledge_id)
    erasure = Erasure(store, settings, "memory", {knowledge_id}, user_id=viewer.owner)
    if owner and viewer.may_see(owner):
        erasure.note("owner", {owner})
    elif not erasure.is_resumed:
        if forgotten_among(store, {knowledge_id}, "knowledge"):
            return []
        raise InvalidInput("This user has no entry of that id. Give a knowledge_id from their memories or hits.")
    before = set(store.column(_OWNED, owners=erasure.ids["owner"]))
    Context().run(erasure.run)
    erasure.finish()
    gone = before - set(store.column(_OWNED, owners=erasure.ids["owner"]))
    return [knowledge_id, *sorted(gone - {knowledge_id})]


def _erase(erasure: Erasure, settings: Settings, delete_datasets: bool) -> Erased:
    not_found = erasure.targets - erasure.stored_targets()
    erasure.run()
    store, ids, users = erasure.store, erasure.ids, erasure.targets if erasure.kind == "user" else set()
    units, traces = ids["unit"] | ids["spoken_in"], ids["unit"] | ids["source"]
    cache = Destination(settings).cache
    cache.remove(versions_holding(settings, traces if users else units, cache))
    versions = versions_holding(settings, traces)
    question_sets = [erase_questions(settings, units, user_id) for user_id in users or ([""] if units else [])]
    erased = Erased(
        rows=+erasure.rows.deleted,
        not_found=sorted(not_found),
        traces=sorted(ids["unit"] if users else traces),
        partly_erased=sorted(ids["source"] if users else ()),
        dataset_versions=versions,
        tuned_models=store.column(_TUNED_ON, versions=versions),
        inbox_files=inbox_files_with(settings, users | (ids["unit"] if users else traces)),
        question_sets=sorted({name for names in question_sets for name in names}),
        rewriting=sorted(erasure.rows.in_background),
    )
    if delete_datasets:
        remove_versions_holding(store, settings, traces)
    erasure.finish()
    return erased
