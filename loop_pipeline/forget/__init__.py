"""Erases a trace, a user or an entry, with all that was derived from it: in the store, and in this home's files."""

from collections import Counter
from contextvars import Context
from dataclasses import dataclass, field

from loop_pipeline.datasets.history import remove_versions_holding
from loop_pipeline.datasets.versions import Destination, versions_holding
from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.evaluation.scheduled import erase_questions
from loop_pipeline.forget.erasure import Erasure, Kind
from loop_pipeline.forget.mentions import inbox_files_with
from loop_pipeline.search.indexes.saved import erase_saved
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

__all__ = ["Erased", "Kind", "erase_forgotten", "forget"]

_TUNED_ON = "SELECT model_id FROM tuned_models WHERE dataset_version IN {versions:Array(String)} ORDER BY model_id"


@dataclass
class Erased:
    rows: Counter[str] = field(default_factory=Counter)
    """How many were deleted, by table."""
    traces: list[str] = field(default_factory=list)
    """The traces and documents that were erased or, for an entry, those that it came from, which stay."""
    dataset_versions: list[str] = field(default_factory=list)
    """The versions that hold any of these traces. A version never changes: it stays, or is deleted whole."""
    tuned_models: list[str] = field(default_factory=list)
    """Those that were trained on these versions. They stay."""
    inbox_files: list[str] = field(default_factory=list)
    """Those that still hold these traces or the user. Like the next, they are the operator's own, and stay."""
    question_sets: list[str] = field(default_factory=list)
    rewriting: list[str] = field(default_factory=list)
    """Large tables, whose erased rows are hidden while the server rewrites their files."""


def forget(
    store: Store, settings: Settings, kind: Kind, target: str, *, delete_datasets: bool = False, wait: bool = False
) -> Erased:
    """One call is enough, whatever runs beside it. One that was cut short is finished by making it again."""
    if not target.strip():
        raise InvalidInput(f"The {kind} id is empty. Give the id of what to forget.")
    if delete_datasets and kind == "knowledge":
        raise InvalidInput("Datasets hold traces, not entries. Use --delete-datasets with --trace or --user.")
    erasure = Erasure(store, kind, target, wait=wait)
    return Context().run(_carry_out, erasure, settings, delete_datasets)  # outside any fenced work of the caller's


def erase_forgotten(store: Store, settings: Settings) -> None:
    """Erase whatever the store holds of all that it records as forgotten, as after a restore. It scans every table."""
    erasure = Erasure(store, "trace", "", wait=True)
    erasure.note("unit", erasure.rows.forgotten_units())
    erasure.note("knowledge", erasure.rows.forgotten_entries())
    _carry_out(erasure, settings, delete_datasets=False)


def _carry_out(erasure: Erasure, settings: Settings, delete_datasets: bool) -> Erased:
    erasure.run()
    store, ids, user_id = erasure.store, erasure.ids, erasure.target if erasure.kind == "user" else ""
    units, traces = ids["unit"], ids["unit"] | ids["source"]
    erase_saved(settings, ids["knowledge"] | ids["changed"])
    cache = Destination(settings).cache
    cache.remove(versions_holding(settings, units, cache))
    versions = versions_holding(settings, traces)
    erased = Erased(
        rows=+erasure.rows.deleted,
        traces=sorted(traces),
        dataset_versions=versions,
        tuned_models=store.column(_TUNED_ON, versions=versions),
        inbox_files=inbox_files_with(settings, {user_id, *traces} - {""}),
        question_sets=erase_questions(settings, units, user_id) if units or user_id else [],
        rewriting=sorted(erasure.rows.in_background),
    )
    if delete_datasets:
        remove_versions_holding(store, settings, traces)
    erasure.finish()
    return erased
