"""Groups claims into what will each be one entry, and decides whether it is private, shared or held."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.knowledge.claims import (
    ANNOTATOR,
    PROPOSED,
    STANCES,
    UNCONFIRMED,
    UNREVIEWED,
    UNSHARED,
    Claim,
    combined,
)
from loop_pipeline.knowledge.curation.decisions import Ruling
from loop_pipeline.knowledge.sharing.agreement import agreed_text, group_agreeing
from loop_pipeline.knowledge.sharing.facts import Evidence, Fact, agreed_at, find_facts
from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.knowledge.visibility import count_users
from loop_pipeline.settings import Settings
from loop_pipeline.text.instructions import instructs_the_agent
from loop_pipeline.text.overlap import GAP, keep_only


@dataclass
class ClaimGroup:
    """One thing that was said, in all its wordings."""

    claim: Claim
    """As the entry reads."""
    ruling: Ruling
    other_wordings: list[Claim] = field(default_factory=list)
    held_as: str = ""
    fact: Fact | None = None

    @property
    def id(self) -> str:
        return self.claim.knowledge_id

    @property
    def ids(self) -> list[str]:
        return [self.id, *(each.knowledge_id for each in self.other_wordings)]

    @property
    def names(self) -> list[str]:
        """By which a correction may have meant it."""
        return [*self.ids, *self.claim.questions]

    @property
    def has_a_row(self) -> bool:
        """What too few users were told is only evidence, and no entry."""
        return bool(self.fact or self.ruling.latest or self.claim.hold != UNSHARED) and bool(self.claim.text)

    @property
    def is_supported(self) -> bool:
        """An operator's word outlasts feedback, but not a new version of a document."""
        outdated = self.claim.source_type == "document" and self.claim.stance == "superseded"
        return self.claim.stance == "supports" or bool(self.ruling.vouched and (self.ruling.revived or not outdated))

    @property
    def is_in_force(self) -> bool:
        return self.is_supported and not self.held_as and not self.ruling.retired

    @property
    def corrected_at(self) -> datetime:
        return max(self.claim.updated_at, self.ruling.approved_at)

    def yields_to(self, correction: "ClaimGroup") -> bool:
        """Whether it is older than the correction. An annotator's outranks all that the agent says, however late."""
        claim, theirs = self.claim, correction.claim
        is_apart = claim.segments and theirs.segments and claim.segments.isdisjoint(theirs.segments)
        if self is correction or self.ruling.pin or is_apart or not set(self.ids).isdisjoint(theirs.copy_of):
            return False
        since = max(claim.created_at, claim.confirmed_at)
        if theirs.model == ANNOTATOR and claim.source_type in ("conversation", "tool_output"):
            since = EPOCH
        # At the same instant a correction beats an answer, and of two corrections the greater id stands.
        tie = self.id * (claim.source_type == "user_feedback")
        return (correction.corrected_at, correction.id) > (max(since, self.ruling.vouched_at), tie)


def group_claims(claims: dict[str, list[Claim]], rulings: dict[str, Ruling], settings: Settings) -> list[ClaimGroup]:
    made = {
        known: replace(combined(own), created_at=min(each.created_at for each in own))
        for known, own in claims.items()
        if own
    }
    for known, ruling in rulings.items():
        if known not in made and (kept := ruling.kept):
            times = {"created_at": kept.decided_at, "updated_at": kept.decided_at}
            made[known] = Claim(known, "supports", owner=kept.user_id, model="operator", **times)  # type: ignore[arg-type]

    told = [Evidence(claims[known]) for known, claim in made.items() if claim.hold in (UNSHARED, UNREVIEWED)]
    groups = [_of_fact(fact, rulings) for fact in find_facts(told, settings.share_after_users)]
    corrections = [claim for claim in made.values() if claim.hold == UNCONFIRMED]
    groups += [_of_corrections(each, rulings, settings.agreeing_users) for each in group_agreeing(corrections)]
    grouped = {known for group in groups for known in group.ids}
    for known in sorted(made.keys() - grouped):
        held_as = {"": "", UNCONFIRMED: "correction", PROPOSED: "proposal"}.get(made[known].hold, "unshared")
        groups.append(ClaimGroup(made[known], rulings.get(known, Ruling()), held_as=held_as))
    for group in groups:
        _apply_ruling(group)
    _share_annotations(groups)
    for group in groups:
        _hold_instructions(group)
    return groups


def _merged(wordings: list[Claim], rulings: dict[str, Ruling]) -> ClaimGroup:
    """An entry that was decided on keeps its id and takes in the others, but for those with decisions of their own."""
    named, *others = sorted(wordings, key=lambda claim: claim.knowledge_id not in rulings)
    others = [claim for claim in others if claim.knowledge_id not in rulings]
    claim = replace(combined([named, *others]), knowledge_id=named.knowledge_id)
    return ClaimGroup(claim, rulings.get(named.knowledge_id, Ruling()), others)


def _of_fact(fact: Fact, rulings: dict[str, Ruling]) -> ClaimGroup:
    """Only what enough users' conversations had goes into it: its words, its tags and its times."""
    wordings = [each.claim for each in fact.members]
    group = _merged(
        sorted(wordings, key=lambda c: (STANCES.index(c.stance), c.created_at, c.hold, c.knowledge_id)), rulings
    )
    claim, group.fact = group.claim, fact
    claim.text, claim.tags, claim.questions = fact.wording.text, sorted(fact.tags), sorted(fact.questions)
    claim.source_type, claim.updated_at = fact.basis[0].claim.source_type, fact.told_at
    claim.confirmed_at = fact.told_at if all(each.claim.confirmed_at > EPOCH for each in fact.basis) else EPOCH
    claim.stance = "rejected" if fact.is_rejected else "supports"
    return group


def _of_corrections(agreeing: list[Claim], rulings: dict[str, Ruling], quorum: int | None) -> ClaimGroup:
    group = _merged(agreeing, rulings)
    claim, users = group.claim, count_users(group.claim.witnesses)
    claim.text, claim.tags = agreeing[0].text, sorted(set.intersection(*(set(each.tags) for each in agreeing)))
    if claim.model == ANNOTATOR or not quorum or (users < quorum and quorum > 1):
        group.held_as = "correction"
    elif quorum > 1:  # it is as new as the agreement, or one of its users could bring it back alone
        claim.updated_at = claim.confirmed_at = agreed_at(agreeing, quorum)
        claim.text = agreeing[0].text if count_users(agreeing[0].witnesses) >= quorum else agreed_text(agreeing)
    return group


def _apply_ruling(group: ClaimGroup) -> None:
    """What an operator shared reads as it did then, whatever becomes of its evidence."""
    claim, ruling = group.claim, group.ruling
    shares = ruling.vouched and not ruling.vouched.user_id
    if ruling.latest and (ruling.kept or (claim.hold and (shares or not group.fact))):
        shown = ruling.worded or ruling.latest
        claim.tags = [*shown.tags, *claim.segment_tags]
        claim.text, claim.source_type = shown.text, claim.source_type or shown.source_type
    if shares:
        claim.owner, group.held_as = "", ""


def _share_annotations(groups: list[ClaimGroup]) -> None:
    """An annotator's answer is shared in place of a shared entry, without what it quotes of the user's conversation."""
    shared = {name: each for each in groups if each.is_in_force and not each.claim.owner for name in each.names}
    shared |= {name: each for each in groups if each.fact and not each.ruling.retired for name in each.names}
    for group in (each for each in groups if each.claim.model == ANNOTATOR and each.held_as == "correction"):
        if target := next((shared[name] for name in group.claim.corrects if name in shared), None):
            old, new = Wording.of(target.claim.text), Wording.of(group.claim.text)
            public = old.asked.vocabulary | old.told.vocabulary
            answer = keep_only(new.answer, new.told.vocabulary.difference(group.claim.quoted_words) | public)
            corrected = Wording(old.question or keep_only(new.question, public), answer)
            if GAP not in answer or corrected.told.content - old.content:
                group.claim.text, group.held_as = corrected.text, ""
                group.claim.tags = ["correction", *target.claim.segment_tags]


def _hold_instructions(group: ClaimGroup) -> None:
    claim, vouched = group.claim, group.ruling.vouched
    is_cleared = claim.owner or group.ruling.kept or (vouched and vouched.text == claim.text) or not group.has_a_row
    if not is_cleared and instructs_the_agent(claim.text, from_an_operator=claim.source_type == "document"):
        group.held_as = "instruction"
