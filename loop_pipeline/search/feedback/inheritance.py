"""Which votes pass from a replaced entry to the one that replaced it."""

from dataclasses import dataclass

from loop_pipeline.search.feedback.votes import Vote, term_hashes
from loop_pipeline.store import Store

_ENTRIES = "SELECT knowledge_id, text, status, replaced_by FROM knowledge_history WHERE knowledge_id IN ids"


@dataclass(frozen=True)
class Successor:
    knowledge_id: str
    kept: set[int]
    """The terms of the old text that the new one still has."""
    lost: set[int]

    def still_answers(self, terms: list[int]) -> bool:
        """Whether it kept most of what the query shared with the old text or, failing a sign there, most of that."""
        balance = len(self.kept.intersection(terms)) - len(self.lost.intersection(terms))
        return balance > 0 if balance else len(self.kept) >= len(self.lost)


def read_successors(store: Store, ids: set[str]) -> dict[str, Successor]:
    """The current entry at the end of each one's chain of replacements, where there is one."""
    rows: dict[str, dict[str, str]] = {}
    wanted = ids
    while wanted and (found := store.query(_ENTRIES, ids=wanted)):
        rows.update((row["knowledge_id"], row) for row in found)
        wanted = {row["replaced_by"] for row in found if row["replaced_by"]} - rows.keys()
    successors = {}
    for old in ids & rows.keys():
        new, passed = old, set()
        while rows[new]["replaced_by"] in rows and new not in passed:
            passed.add(new)
            new = rows[new]["replaced_by"]
        if new != old and rows[new]["status"] == "current":
            had, has = (set(term_hashes(rows[entry]["text"])) for entry in (old, new))
            successors[old] = Successor(new, had & has, had - has)
    return successors


def inherit(vote: Vote, gone: set[str], successors: dict[str, Successor]) -> list[str]:
    """The current entries that the vote is about. A rejection stays behind, since the new version may be the cure."""
    heirs = [successors[entry] for entry in vote.knowledge_ids if entry in successors and vote.vote > 0]
    current = [entry for entry in vote.knowledge_ids if entry not in gone]
    return current + [heir.knowledge_id for heir in heirs if heir.still_answers(vote.terms)]
