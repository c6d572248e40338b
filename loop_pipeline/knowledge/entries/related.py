"""Finds the entries that have to be updated together, because the status of each may depend on the others."""

from collections import defaultdict
from dataclasses import dataclass, field

from loop_pipeline.knowledge.claims import COPY, Claim
from loop_pipeline.knowledge.entries import tallies
from loop_pipeline.knowledge.sharing.facts import PER_KEY
from loop_pipeline.knowledge.sharing.wordings import Wording, are_alike
from loop_pipeline.knowledge.sources.forget_requests import FORGET_REQUEST, requests_key
from loop_pipeline.store import Store

# Of every revision, and of forgotten units too: what an entry no longer bears on has to be updated as well.
_LINKS = """
SELECT knowledge_id, groupUniqArrayArray(c.questions) AS questions, groupUniqArrayArray(c.wording_keys) AS wording_keys,
    groupUniqArrayArray(c.corrects) AS corrects, groupUniqArrayArray(c.copy_of) AS copy_of,
    argMin(c.text, (created_at, c.text)) AS text, max(c.owner) AS owner, max(c.source_type) AS source_type
FROM knowledge_claims AS c
WHERE knowledge_id IN ids AND stored_at >= {since:DateTime64(6, 'UTC')} AND stance != ''
GROUP BY knowledge_id
"""
# A correction is filed under the entries that it corrects, as an answer is under its question.
_FILED = "SELECT DISTINCT knowledge_id FROM knowledge_questions WHERE question IN keys"
_MERGED = """
SELECT DISTINCT arrayJoin([knowledge_id, replaced_by]) FROM knowledge_entries FINAL
WHERE status = 'merged' AND owner = '' AND knowledge_id IN (
    SELECT value FROM ids UNION ALL SELECT knowledge_id FROM knowledge_entries WHERE replaced_by IN ids AND owner = ''
) AND (knowledge_id IN ids OR replaced_by IN ids)
"""
_SHARING_A_KEY = """
SELECT wording_key, knowledge_id FROM knowledge_wordings WHERE wording_key IN keys
GROUP BY wording_key, knowledge_id ORDER BY max(kept_from) DESC, knowledge_id LIMIT {most:UInt32} BY wording_key
"""
_OWNED = "SELECT DISTINCT knowledge_id FROM knowledge_claims WHERE owner IN owners"
_COPIES = "SELECT DISTINCT knowledge_id FROM knowledge_wordings WHERE wording_key IN keys"
_GAVE_WAY = "SELECT DISTINCT knowledge_id FROM knowledge_entries WHERE replaced_by IN ids"


@dataclass
class Related:
    ids: set[str] = field(default_factory=set)
    """Of entries, and of the questions that they answer."""
    kept: dict[str, tallies.Tally] = field(default_factory=dict, compare=False)


def related_entries(store: Store, ids: set[str]) -> Related:
    """The entries, the answers to their questions, their other wordings and their corrections, and so on from those.

    It leads from a private copy to what is shared, but not back: one more user costs the same however many went before.
    """
    search = _Search(store)
    requests = [each for each in search.links(ids) if each.source_type == FORGET_REQUEST]
    latest = ids.union(store.column(_OWNED, owners={each.owner for each in requests}) if requests else ())
    owners: set[str] = set()
    while latest:
        search.found.ids |= latest
        links = [each for each in search.links(latest) if each.source_type != FORGET_REQUEST]
        owners |= {each.owner for each in links}
        keys = {key for each in links for key in (*each.questions, *each.corrects, *each.copy_of)}
        reached = keys.union(store.column(_FILED, keys=keys | latest), search.rewordings(links))
        if held := {each.knowledge_id for each in links if not each.owner} | (latest & ids):
            reached.update(store.column(_MERGED, ids=held))
        latest = reached - search.found.ids
    if owners := owners - {""}:
        search.found.ids.update(store.column(_FILED, keys=set(map(requests_key, owners))))
    return search.found


def followers(store: Store, ids: set[str]) -> set[str]:
    """The private copies of these entries, and the entries that gave way to them."""
    return private_copies(store, ids).union(store.column(_GAVE_WAY, ids=ids)) if ids else set()


def private_copies(store: Store, ids: set[str]) -> set[str]:
    return set(store.column(_COPIES, keys={COPY + known for known in ids}))


class _Search:
    def __init__(self, store: Store) -> None:
        self.found = Related()
        self._store = store
        self._links = defaultdict[str, list[Claim]](list)
        self._holders: dict[str, set[str]] = {}

    def links(self, ids: set[str]) -> list[Claim]:
        """Claims that have only their text, owner and keys."""
        if missing := ids - self._links.keys():
            self.found.kept |= (kept := tallies.kept(self._store, missing))
            for known, tally in kept.items():
                self._links[known] += [each.claim for each in tally.sums.values()]
            for since, group in tallies.by_start(missing, kept):
                for claim in self._store.rows(Claim, _LINKS, ids=group, since=since):
                    self._links[claim.knowledge_id].append(claim)
        return [claim for known in ids for claim in self._links[known]]

    def rewordings(self, claims: list[Claim]) -> set[str]:
        """Among the latest claims that share a key with one of these, those that may say the same."""
        if keys := {key for claim in claims for key in claim.wording_keys} - self._holders.keys():
            self._holders |= {key: set() for key in keys}
            for row in self._store.query(_SHARING_A_KEY, keys=keys, most=2 * PER_KEY):
                self._holders[row["wording_key"]].add(row["knowledge_id"])
            self.links({known for key in keys for known in self._holders[key]})
        found: set[str] = set()
        for claim in claims:
            for known in set().union(*(self._holders[key] for key in claim.wording_keys)) - self.found.ids - found:
                if any(are_alike(Wording.of(claim.text), Wording.of(other.text)) for other in self._links[known][:1]):
                    found.add(known)
        return found
