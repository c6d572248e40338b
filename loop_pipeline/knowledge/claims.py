"""What each conversation or document claims of entries, and how a new revision of it replaces the old."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Literal

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import PLACEHOLDER, forgotten_among

Stance = Literal["supports", "superseded", "rejected", ""]
STANCES: tuple[Stance, ...] = ("supports", "superseded", "rejected", "")
"""Strongest first. One unit's support keeps an entry current, whatever became of it in other units."""

UNSHARED = "unshared"
"""The hold on what the agent told a user. It is evidence, and makes an entry once enough users were told the same."""
UNCONFIRMED = "unconfirmed"
"""The hold on a correction, until an operator approves it for all users."""
UNREVIEWED = "unreviewed"
"""The hold on what was stored as shared with too little evidence. It is `UNSHARED`, and waits in the review queue."""
PROPOSED = "proposed"
"""The hold on what an LLM takes to be true for all users. It is no evidence, and waits in the review queue."""
SEGMENT = "segment:"
"""Starts the tag that names a claim's segment. No entry shows it."""
ANNOTATOR = "annotator"
"""The `model` of an answer that an annotator corrected."""
COPY = "copy:"
"""Before an id, the key in `knowledge_wordings` of the private copies of that claim."""
_MOST_WITNESSES = 1_000


@dataclass(slots=True)
class Claim:
    """What one conversation or document says of one entry."""

    knowledge_id: str
    stance: Stance = ""
    """Empty in the row that retracts a claim."""
    text: str = ""
    tags: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    """Keys of what it answers. A newer answer with the same key may replace it."""
    source_event_ids: list[str] = field(default_factory=list)
    source_trace_ids: list[str] = field(default_factory=list)
    source_type: str = ""
    owner: str = ""
    model: str = ""
    prompt_hash: str = ""
    created_at: datetime = EPOCH
    updated_at: datetime = EPOCH
    confirmed_at: datetime = EPOCH
    """When a tool, a user or a document last vouched for it. The agent's word alone does not undo a correction."""
    renewed_at: datetime = EPOCH
    replaced_by: str = ""
    wording_keys: list[str] = field(default_factory=list)
    """Lead to the claims that may say the same in other words."""
    corrects: list[str] = field(default_factory=list)
    """Of a correction, the entries and questions whose place it takes. Of a request to forget, hashes of its terms."""
    copy_of: list[str] = field(default_factory=list)
    """Of a private claim, the held claims that offer the same text to all users."""
    quoted_words: list[str] = field(default_factory=list)
    """Of an annotator's answer, the words that it has from the user's conversation."""
    hold: str = ""
    witnesses: dict[str, int] = field(default_factory=dict)
    """Of a held claim: who met it, as `witness_of` names them, and when they last did, in microseconds."""
    unlisted: int = 0
    """Not stored: how many conversations support it besides those listed."""
    other_ids: list[str] = field(default_factory=list)
    """Not stored: other entries with this text. If one of them was erased, the claim is not written."""

    @property
    def segment_tags(self) -> list[str]:
        return [tag for tag in self.tags if tag.startswith(SEGMENT)]

    @property
    def segments(self) -> set[str]:
        return {tag.removeprefix(SEGMENT) for tag in self.segment_tags}

    def with_few_witnesses(self) -> "Claim":
        latest = sorted(self.witnesses.items(), key=lambda pair: pair[::-1])[-_MOST_WITNESSES:]
        return replace(self, witnesses=dict(sorted(latest)))


@dataclass(frozen=True)
class UnitClaims:
    unit_id: str
    claims: list[Claim]
    user_ids: list[str]
    kept_from: datetime
    sealed_at: datetime = EPOCH
    """Events that had arrived by then teach nothing new, since an operator erased or changed what they had taught."""


_COLUMNS = [column.name for column in fields(Claim) if column.name not in ("other_ids", "unlisted")]
_LISTS = [column.name for column in fields(Claim) if column.type == list[str]]
_LATEST = ("updated_at", "confirmed_at", "renewed_at", "replaced_by")
_REVISIONS = """
SELECT unit_id, max(revision) AS newest, argMax(knowledge_ids, revision) AS live,
    groupUniqArrayArray(knowledge_ids) AS ever, max(kept_from) AS kept,
    arraySort(groupUniqArrayArray(user_ids)) AS users, max(sealed_at) AS sealed
FROM knowledge_units WHERE unit_id IN units GROUP BY unit_id HAVING notEmpty(ever)
"""
_CLAIMS = f"""
SELECT unit_id, {", ".join(_COLUMNS)} FROM knowledge_claims
WHERE knowledge_id IN ids AND unit_id IN units
ORDER BY revision DESC LIMIT 1 BY knowledge_id, unit_id
"""


def merge(claims: list[Claim]) -> list[Claim]:
    """One claim for each entry: the earliest wording of the strongest stance, with all its sources."""
    groups = defaultdict(list)
    for claim in claims:
        groups[claim.knowledge_id].append(claim)
    return [combined(group) for group in groups.values()]


def combined(claims: list[Claim]) -> Claim:
    first = min(claims, key=lambda c: (STANCES.index(c.stance), c.created_at, c.text))
    if len(claims) == 1:
        return first
    alike = [claim for claim in claims if claim.stance == first.stance]
    changes: dict[str, Any] = {name: sorted({each for c in alike for each in getattr(c, name)}) for name in _LISTS}
    changes |= {name: max(getattr(c, name) for c in alike) for name in _LATEST}
    changes |= {"unlisted": sum(c.unlisted for c in alike), "hold": min(c.hold for c in alike)}
    witnesses = dict(sorted(pair for claim in alike for pair in claim.witnesses.items()))
    return replace(first, **changes, witnesses=witnesses).with_few_witnesses()


def read_claims(store: Store, unit_ids: set[str]) -> dict[str, UnitClaims]:
    """Of the units that have ever made any."""
    known = store.query(_REVISIONS, units=unit_ids)
    units = {row["unit_id"]: UnitClaims(row["unit_id"], [], row["users"], row["kept"], row["sealed"]) for row in known}
    ids = {each for row in known for each in row["ever"]}
    for row in store.query(_CLAIMS, ids=ids, units=set(units)) if ids else ():
        claim = Claim(**{name: row[name] for name in _COLUMNS})
        if claim.stance:
            units[row["unit_id"]].claims.append(claim)
    return units


def write_claims(store: Store, units: list[UnitClaims], revision: datetime) -> set[str]:
    """Store a revision of each unit's claims, and retract those that its newest no longer makes. Gives the ids.

    The list of ids is stored before the claims, and read back. So of two overlapping runs at least one sees the
    other's list, and retracts what is outdated, even if that has yet to be written.
    """
    if not units:
        return set()
    made = [claim for unit in units for claim in unit.claims]
    named = {name for claim in made for name in (claim.knowledge_id, claim.replaced_by, *claim.other_ids)}
    forgotten = forgotten_among(store, named, "knowledge")
    lists, questions, wordings, rows = [], [], [], []
    for unit in _without_forgotten_memories(store, units):
        claims = [claim for claim in unit.claims if forgotten.isdisjoint([claim.knowledge_id, *claim.other_ids])]
        common = {"unit_id": unit.unit_id, "kept_from": unit.kept_from}
        ids = sorted(claim.knowledge_id for claim in claims)
        users = {"user_ids": unit.user_ids, "sealed_at": unit.sealed_at}
        lists.append({**common, **users, "revision": revision, "knowledge_ids": ids})
        for claim in claims:
            claim.replaced_by = PLACEHOLDER if claim.replaced_by in forgotten else claim.replaced_by
            entry = {"knowledge_id": claim.knowledge_id, "kept_from": unit.kept_from}
            questions += [{**entry, "question": key} for key in {*claim.questions, *claim.corrects}]
            wordings += [{**entry, "wording_key": COPY + known} for known in claim.copy_of]
            wordings += [{**entry, "wording_key": key} for key in claim.wording_keys]
            rows.append({**common, "revision": revision, **{name: getattr(claim, name) for name in _COLUMNS}})
    store.insert("knowledge_units", lists)
    store.insert("knowledge_questions", questions)
    store.insert("knowledge_wordings", wordings)
    for known in store.query(_REVISIONS, units={unit.unit_id for unit in units}):
        retraction = {"unit_id": known["unit_id"], "revision": known["newest"], "kept_from": known["kept"]}
        rows += [{**retraction, "knowledge_id": gone} for gone in set(known["ever"]) - {*known["live"], PLACEHOLDER}]
    store.insert("knowledge_claims", rows)
    return {row["knowledge_id"] for row in rows}


def _without_forgotten_memories(store: Store, units: list[UnitClaims]) -> Iterator[UnitClaims]:
    """Without a user's claims from the turns that `forget_memory` took, and the held copies of those."""

    def keys(unit: UnitClaims, claim: Claim) -> list[str]:
        return [f"{claim.owner} {unit.unit_id} {event_id}" for event_id in claim.source_event_ids if claim.owner]

    cited = {key for unit in units for claim in unit.claims for key in keys(unit, claim)}
    forgotten = forgotten_among(store, cited, "memory")
    for unit in units:
        taken = [claim for claim in unit.claims if forgotten.intersection(keys(unit, claim))]
        ids = {known for claim in taken for known in (claim.knowledge_id, *claim.copy_of)}
        yield replace(unit, claims=[claim for claim in unit.claims if claim.knowledge_id not in ids])
