"""Which entries a set of claims and decisions makes, and the status of each. The order of work never shows in it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.knowledge.claims import STANCES, UNCONFIRMED, Claim, combined
from loop_pipeline.knowledge.curation.decisions import Ruling
from loop_pipeline.knowledge.relations.agreement import group_agreeing
from loop_pipeline.knowledge.relations.rewordings import gist, group_rewordings
from loop_pipeline.knowledge.relations.succession import successors
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.text.instructions import instructs_the_agent

Objection = tuple[datetime, str]
"""When a correction was made, and its id."""
_NONE: Objection = (EPOCH, "")


@dataclass
class Entry:
    knowledge_id: str
    renewed_at: datetime
    text: str = ""
    tags: list[str] = field(default_factory=list)
    source_event_ids: list[str] = field(default_factory=list)
    source_trace_ids: list[str] = field(default_factory=list)
    conversations: int = 0
    source_type: str = ""
    owner: str = ""
    status: str = "withdrawn"
    replaced_by: str = ""
    created_at: datetime = EPOCH
    updated_at: datetime = EPOCH
    model: str = ""
    prompt_hash: str = ""
    held_as: str = ""
    witnesses: list[str] = field(default_factory=list)
    """Of a held entry, the hashes of the users who have said it."""
    hidden_from: list[str] = field(default_factory=list)
    """The hashes of users who have corrected it, while that holds for them alone."""
    tally: str = ""

    @classmethod
    def of(cls, claim: Claim, status: str, replaced_by: str = "") -> "Entry":
        shared = {name: getattr(claim, name) for name in _FROM_THE_CLAIM}
        count = len(claim.source_trace_ids) + claim.unlisted
        return cls(**shared, conversations=count, status=status, replaced_by=replaced_by)


_FROM_THE_CLAIM = (Entry.__annotations__.keys() & Claim.__annotations__.keys()) - {"replaced_by", "witnesses"}


@dataclass
class _Fact:
    """One thing that was said, in all its wordings."""

    claim: Claim
    rewordings: list[Claim]
    ruling: Ruling
    first_said: datetime
    held_as: str = ""

    @property
    def is_supported(self) -> bool:
        """An operator's word outlasts feedback, but not a new version of a document."""
        outdated = self.claim.source_type == "document" and self.claim.stance == "superseded"
        return self.claim.stance == "supports" or bool(self.ruling.vouched and (self.ruling.revived or not outdated))

    @property
    def counts(self) -> bool:
        return self.is_supported and not self.held_as and not self.ruling.retired

    @property
    def names(self) -> list[str]:
        """By which a correction may have meant it."""
        return [self.claim.knowledge_id, *self.claim.questions, *(each.knowledge_id for each in self.rewordings)]

    def yields_to(self, objection: Objection) -> bool:
        """At the same instant a correction beats an answer, and of two corrections the greater id stands."""
        claim, since = self.claim, max(self.first_said, self.claim.confirmed_at, self.ruling.vouched_at)
        standing = since, claim.knowledge_id * (claim.source_type == "user_feedback")
        return not self.ruling.pin and objection > max(standing, _NONE) and objection[1] != claim.knowledge_id


def entries_from(
    claims: dict[str, list[Claim]], rulings: dict[str, Ruling], crowded: set[str], similarity: Similarity
) -> dict[str, Entry]:
    """Rewordings become one entry. Then corrections replace what they correct, and newer answers the older."""
    facts = _facts(claims, rulings, crowded, similarity)
    objections, entries = _objections(facts, claims, rulings), dict[str, Entry]()
    for fact in facts:
        entries[fact.claim.knowledge_id] = _entry(fact, max(objections.get(name, _NONE) for name in fact.names))
        for other in fact.rewordings:
            # A wording that was never cleared for sharing is not kept in the history either.
            shown = replace(other, text=fact.claim.text) if other.hold else other
            status = ("merged", fact.claim.knowledge_id) if other.stance == "supports" else _given_up(other)
            entries[other.knowledge_id] = Entry.of(shown, *status)

    current = {fact.claim.knowledge_id: fact for fact in facts if entries[fact.claim.knowledge_id].status == "current"}
    for old, new in successors([fact.claim for fact in current.values()], similarity).items():
        ruling = current[old].ruling
        if not ruling.pin and (not ruling.vouched or current[new].claim.confirmed_at > ruling.vouched_at):
            entries[old].status, entries[old].replaced_by = "replaced", new
    _apply_for_their_users(facts, entries)
    return entries


def _facts(
    claims: dict[str, list[Claim]], rulings: dict[str, Ruling], crowded: set[str], similarity: Similarity
) -> list[_Fact]:
    made = {claim.knowledge_id: claim for claim in map(combined, claims.values()) if claim.stance}
    for known, ruling in rulings.items():
        if known not in made and (kept := ruling.kept):
            times = dict.fromkeys(("created_at", "updated_at"), kept.decided_at)
            made[known] = Claim(known, "supports", owner=kept.user_id, model="operator", **times)  # type: ignore[arg-type]
    ordered = sorted(made.values(), key=lambda c: (STANCES.index(c.stance), c.waits, c.created_at, c.knowledge_id))
    corrections = {c.knowledge_id: c for c in ordered if c.corrects and c.hold and c.stance == "supports"}
    groups = group_rewordings([c for c in ordered if c.knowledge_id not in corrections], crowded, similarity)

    facts = []
    for group in groups + group_agreeing(list(corrections.values())):
        # An entry that was decided on keeps its id, and takes in the others.
        ruled = [claim for claim in group if claim.knowledge_id in rulings]
        parts = [[claim] for claim in ruled[1:]] + [[claim for claim in group if claim not in ruled[1:]]]
        for part, named in zip(parts, [*ruled[1:], (ruled or group)[0]], strict=True):
            said = (claim.created_at for each in part for claim in claims.get(each.knowledge_id, ()) if claim.stance)
            facts.append(_fact(part, named.knowledge_id, rulings.get(named.knowledge_id), min(said, default=EPOCH)))
    return [fact for fact in facts if fact.ruling.decided_at > EPOCH or not fact.claim.lacks_a_second_witness]


def _fact(group: list[Claim], known: str, ruling: Ruling | None, first_said: datetime) -> _Fact:
    claim, ruling = replace(_merged(group), knowledge_id=known), ruling or Ruling()
    fact = _Fact(claim, [each for each in group if each.knowledge_id != known], ruling, first_said)
    if kept := ruling.kept:
        claim.text, claim.tags, claim.source_type = kept.text, kept.tags, claim.source_type or kept.source_type
    if claim.hold == UNCONFIRMED and not ruling.vouched:
        latest = sorted(claim.witnesses.values(), reverse=True)[claim.quorum - 1 :]
        if latest:  # it is as new as the agreement, or one of its users could bring it back alone
            claim.updated_at = claim.confirmed_at = min(claim.updated_at, _time(latest[0]))
        else:
            fact.held_as = "correction"
    is_cleared = claim.owner or kept or (ruling.vouched and ruling.vouched.text == claim.text)
    if not is_cleared and instructs_the_agent(claim.text, from_an_operator=claim.source_type == "document"):
        fact.held_as = "instruction"
    return fact


def _merged(group: list[Claim]) -> Claim:
    """In the fullest wording. Where each is one user's word, in the barest."""
    first = group[0]
    if len(group) == 1:
        return first
    alike = [each for each in group if (each.stance, each.waits) == (first.stance, first.waits)]
    worded = first if first.corrects else (min if first.waits else max)(alike, key=lambda c: len(gist(c.text).words))
    chosen = {name: getattr(worded, name) for name in ("text", "source_type", "model", "prompt_hash")}
    return replace(combined(group), **chosen)


def _objections(facts: list[_Fact], claims: dict[str, list[Claim]], rulings: dict[str, Ruling]) -> dict[str, Objection]:
    """The latest correction in force against each entry and each question. A retired one replaces nothing."""
    made = [
        (known, (claim.replaced_at, claim.replaced_by))
        for known, own in claims.items()
        for claim in own
        if claim.replaced_at > EPOCH and not rulings.get(claim.replaced_by, Ruling()).retired
    ]
    for fact in (fact for fact in facts if fact.counts):
        objection = max(fact.claim.updated_at, fact.ruling.approved_at), fact.claim.knowledge_id
        made += [(target, objection) for target in fact.claim.corrects]
    return dict(sorted(made))


def _entry(fact: _Fact, objection: Objection) -> Entry:
    claim, ruling = fact.claim, fact.ruling
    if ruling.retired:
        entry = Entry.of(claim, "retired")
    elif fact.yields_to(objection):
        entry = Entry.of(claim, "replaced", objection[1])
    elif not fact.is_supported and not ruling.pin:
        entry = Entry.of(claim, *_given_up(claim))
    elif fact.held_as:
        entry = replace(Entry.of(claim, "held"), held_as=fact.held_as, witnesses=sorted(claim.witnesses))
    else:
        entry = Entry.of(claim, "current")
    entry.renewed_at = max(entry.renewed_at, ruling.decided_at)
    if worded := ruling.worded:
        entry.source_type, entry.updated_at = worded.source_type, max(entry.updated_at, worded.decided_at)
    return entry


def _given_up(claim: Claim) -> tuple[str, str]:
    return ("replaced", claim.replaced_by) if claim.stance == "superseded" else ("withdrawn", "")


def _apply_for_their_users(facts: list[_Fact], entries: dict[str, Entry]) -> None:
    """Until a correction holds for all, its users have a copy of their own, and do not find what it corrects."""
    by_name = defaultdict(list)
    for fact in facts:
        for name in fact.names:
            by_name[name].append(fact)
    for correction in (fact.claim for fact in facts if fact.claim.stance == "supports"):
        shared = entries[correction.knowledge_id]
        for fact in (fact for target in correction.corrects for fact in by_name[target]):
            entry = entries[fact.claim.knowledge_id]
            if entry.status != "current" or entry is shared or fact.ruling.pin:
                continue
            if not entry.owner:
                times = correction.witnesses.items()
                users = {user for user, at in times if fact.yields_to((_time(at), shared.knowledge_id))}
                entry.hidden_from = sorted(users.union(entry.hidden_from))
            elif heir := _heir(shared, entry, entries):
                entry.status, entry.replaced_by = "replaced", heir


def _heir(shared: Entry, own_copy: Entry, entries: dict[str, Entry]) -> str:
    """A user's own copy gives way once the correction holds for all, or something newer than the copy does."""
    if shared.status == "current":
        return shared.knowledge_id
    newer = entries.get(shared.replaced_by)
    return newer.knowledge_id if newer and newer.updated_at > own_copy.updated_at else ""


def _time(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, UTC)
