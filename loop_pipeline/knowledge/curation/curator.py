"""An operator's changes. Each is logged, and then applied like any other evidence, so no backfill undoes it."""

import logging
from collections.abc import Callable
from datetime import timedelta

from loop_client.curation import Change, Curation
from loop_client.results.curation import Action, Decision, Entry, ReviewQueue
from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.curation.decisions import latest_decisions, record
from loop_pipeline.knowledge.curation.entries import read_entries
from loop_pipeline.knowledge.curation.review import review_queue
from loop_pipeline.knowledge.entries.update import write_entries
from loop_pipeline.knowledge.statements import entry_id, split_entry
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

logger = logging.getLogger(__name__)

_RESTORE_FIRST = "Restore it first."
_REFUSED: dict[Action, dict[str, str]] = {
    "edit": {"replaced": _RESTORE_FIRST, "withdrawn": _RESTORE_FIRST},
    "pin": dict.fromkeys(["replaced", "withdrawn", "retired"], _RESTORE_FIRST) | {"held": "Approve it first."},
    "approve": dict.fromkeys(["replaced", "withdrawn", "retired"], "To have it found again, restore it."),
}


class Curator(Curation):
    def __init__(self, store: Store, embed: Callable[[set[str]], None]) -> None:
        self._store, self._embed = store, embed

    def _get(self, knowledge_id: str) -> Entry:
        return _known(read_entries(self._store, {knowledge_id}), knowledge_id)

    def _decisions(self, knowledge_id: str, limit: int) -> list[Decision]:
        return latest_decisions(self._store, knowledge_id, limit)

    def _review(self, limit: int, offset: int) -> ReviewQueue:
        return review_queue(self._store, limit, offset)

    def _decide(self, changes: list[Change], by: str, reason: str) -> list[Entry]:
        """Make all of the changes in order or, if one is bad, none."""
        store, now = self._store, self._store.now()
        signed = {"by": by, "reason": reason}
        added = self._new_ids([change for change in changes if change.action == "add"])
        entries = read_entries(store, {change.knowledge_id for change in changes} | set(added))
        decisions: list[Decision] = []
        for number, change in enumerate(changes):
            known = added.pop(0) if change.action == "add" else change.knowledge_id or decisions[-1].knowledge_id
            fields = _decided(change, known, entries) | signed
            decisions.append(Decision.model_validate(fields | {"decided_at": now + timedelta(microseconds=number)}))
            entries[known] = _after(decisions[-1])
        record(store, decisions)
        changed = write_entries(store, ids := {decision.knowledge_id for decision in decisions})
        if current := {entry.knowledge_id for entry in changed if entry.status == "current"}:
            try:
                self._embed(current)
            except Outage as error:  # the decision stands, and the next run embeds it
                logger.warning("For now the entry is found by its words only. %s", error)
        entries = read_entries(store, ids)
        return [_known(entries, decision.knowledge_id) for decision in decisions]

    def _new_ids(self, additions: list[Change]) -> list[str]:
        """Each text's own id, unless that entry has since been erased, reworded or merged."""
        own = [_own_id(each.user_id, each.text) for each in additions]
        ids, unchecked = list(own), set(own)
        while unchecked:
            found, erased = read_entries(self._store, unchecked), forgotten_among(self._store, unchecked, "knowledge")
            taken = [
                place
                for place, known in enumerate(ids)
                if known in erased or (known in found and _says_otherwise(found[known], own[place]))
            ]
            for place in taken:
                ids[place] = content_id(ids[place])
            unchecked = {ids[place] for place in taken}
        return ids


def _decided(change: Change, known: str, entries: dict[str, Entry]) -> dict[str, object]:
    before = entries.get(known) if change.action == "add" else _known(entries, known)
    if before and before.status == "merged" and not (change.action == "add" and before.user_id):
        raise InvalidInput(f"The entry {known} is merged into {before.replaced_by}. Use that id.")
    if before and (cure := _REFUSED.get(change.action, {}).get(before.status)):
        raise InvalidInput(f"The entry {known} is {before.status}. {cure}")
    text = change.text or (before.text if before else "")
    source_type = before.source_type if before and (before.source_type == "procedure" or not change.text) else "curated"
    return {
        "knowledge_id": known,
        "action": change.action,
        "text": text,
        "tags": before.tags if before and change.tags is None else change.tags or [],
        "source_type": source_type,
        "user_id": "" if change.action == "approve" else before.user_id if before else change.user_id,
        "previous_text": before.text if before and before.text != text else "",
        "previous_status": before.status if before else "",
    }


def _after(decision: Decision) -> Entry:
    """Enough of the entry for the next change in the same call."""
    stays_out = decision.action in ("edit", "unpin") and decision.previous_status == "retired"
    status = "retired" if stays_out or decision.action in ("retire", "reject") else "current"
    return Entry.model_construct(**dict(decision), status=status)


def _own_id(user_id: str, text: str) -> str:
    question, rest = split_entry(text)
    return entry_id(user_id, rest, question)


def _says_otherwise(entry: Entry, own_id: str) -> bool:
    return entry.status == "merged" or _own_id(entry.user_id, entry.text) != own_id


def _known(entries: dict[str, Entry], knowledge_id: str) -> Entry:
    if knowledge_id not in entries:
        raise InvalidInput(f"No entry has the id {knowledge_id[:64]}. A search gives each hit's knowledge_id.")
    return entries[knowledge_id]
