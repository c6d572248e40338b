"""Writes each entry's row from the claims and decisions that bear on it."""

from collections import Counter
from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from loop_pipeline.engine.stage import Report
from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.curation.decisions import Ruling, read_rulings
from loop_pipeline.knowledge.entries import tallies
from loop_pipeline.knowledge.entries.conflicts import note_conflicts
from loop_pipeline.knowledge.entries.groups import group_claims
from loop_pipeline.knowledge.entries.related import Related, followers, private_copies, related_entries
from loop_pipeline.knowledge.entries.status import EntryRow, Rows, entry_rows
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_COLUMNS = ", ".join(column.name for column in fields(EntryRow))
_STORED = f"SELECT {_COLUMNS} FROM knowledge_entries FINAL WHERE knowledge_id IN ids"
_LATELY_WRITTEN = """
WITH {revision:DateTime64(6, 'UTC')} - toIntervalMinute(2) AS since
SELECT (
    (SELECT sum(cityHash64(knowledge_id, unit_id, revision)) FROM knowledge_claims WHERE stored_at >= since),
    (SELECT count() FROM knowledge_decisions WHERE stored_at >= since),
    (SELECT count() FROM forgotten)
)
"""


@dataclass(frozen=True)
class _Input:
    related: Related
    claims: dict[str, list[Claim]]
    rulings: dict[str, Ruling]

    @classmethod
    def read(cls, store: Store, ids: set[str]) -> "_Input":
        related = related_entries(store, ids)
        return cls(related, tallies.summed_claims(store, related.ids, related.kept), read_rulings(store, related.ids))


def update_entries(store: Store, ids: set[str], settings: Settings | None = None) -> Report:
    """Bring these entries, and all that they bear on, into line with their claims and decisions."""
    counts: Counter[str] = Counter()
    write_entries(store, ids, settings, counts)
    return Report(counts)


def write_entries(
    store: Store, ids: set[str], settings: Settings | None = None, counts: Counter[str] | None = None
) -> list[EntryRow]:
    """The same, which gives the rows that it wrote. They go in one insert, so no copy is left behind by a crash."""
    written: list[EntryRow] = []
    while ids:
        revision = store.now()
        lately, read = store.value(_LATELY_WRITTEN, revision=revision), _Input.read(store, ids)
        stored = {row.knowledge_id: row for row in store.rows(EntryRow, _STORED, ids=read.related.ids)}
        groups = group_claims(read.claims, read.rulings, settings or store.settings)
        rows = entry_rows(groups)
        evidence = [rows.pop(group.id) for group in groups if not group.has_a_row]
        rows = {known: EntryRow(known, row.renewed_at) for known, row in stored.items()} | rows
        if more := followers(store, _changed_for_all(rows, evidence, stored)) - read.related.ids:
            ids = ids | more
            continue
        _apply_retention(store, rows, read.rulings, stored, revision)
        for known, tally in tallies.to_store(store, read.claims, rows.keys(), revision).items():
            rows[known].tally = tally
        changed = [row for known, row in sorted(rows.items()) if row != stored.get(known)]
        store.insert("knowledge_entries", ({**vars(row), "revision": revision} for row in changed))
        note_conflicts(store, (row for known, row in rows.items() if known in ids or row != stored.get(known)))
        written += changed
        if counts is not None:
            counts.update(f"entries_{_outcome(row, stored)}" for row in changed)
        # A run that read later, and found nothing to change, has written nothing that would win over these rows.
        if not changed or lately == store.value(_LATELY_WRITTEN, revision=revision) or _Input.read(store, ids) == read:
            break
    return written


def wordings_of(store: Store, knowledge_id: str) -> set[str]:
    """The id and, of a shared entry, the ids of its other wordings and of their private copies."""
    related = {
        row.knowledge_id: row for row in store.rows(EntryRow, _STORED, ids=related_entries(store, {knowledge_id}).ids)
    }
    if not (row := related.get(knowledge_id)) or row.owner:
        return {knowledge_id}
    head = row.replaced_by if row.status == "merged" else knowledge_id
    ids = {head} | {known for known, each in related.items() if (each.status, each.replaced_by) == ("merged", head)}
    return ids | private_copies(store, ids)


def _changed_for_all(rows: Rows, evidence: list[EntryRow], stored: Rows) -> set[str]:
    """The ids of claims whose private copies may have to follow."""

    def state(row: EntryRow | None) -> tuple[str, ...]:
        return (row.status, row.replaced_by, row.text) if row and row.text else ()

    changed = {known for known, row in rows.items() if not row.owner and state(row) != state(stored.get(known))}
    others = (row for row in (*rows.values(), *evidence) if not row.owner and row.replaced_by in changed)
    return changed | {row.knowledge_id for row in others}


def _apply_retention(store: Store, rows: Rows, rulings: dict[str, Ruling], stored: Rows, now: datetime) -> None:
    """A pinned entry is renewed. Decisions are kept for good, but do not bring back another that has expired."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    for known in rulings.keys() & rows.keys():
        row = rows[known]
        if rulings[known].pin:
            row.renewed_at = max(row.renewed_at, today)
        elif known not in stored and row.renewed_at < now - timedelta(days=store.settings.knowledge_retention_days):
            del rows[known]


def _outcome(row: EntryRow, stored: Rows) -> str:
    return row.status if row.status != "current" else "updated" if row.knowledge_id in stored else "new"
