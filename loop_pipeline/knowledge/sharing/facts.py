"""Groups wordings into the facts that enough different users were told, and finds which fact replaces which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from loop_pipeline.knowledge.claims import Claim, combined
from loop_pipeline.knowledge.sharing.wordings import FRAME, Wording, are_alike, confirms, have_other_subjects, in_common
from loop_pipeline.knowledge.visibility import count_users, distinct_users
from loop_pipeline.text.overlap import GAP, terms_of

PER_KEY = 16
"""A wording is compared with so many of the oldest, and of the newest, that share a key with it."""


@dataclass(eq=False)
class Evidence:
    """All claims that one wording was told, one for each stance."""

    claims: list[Claim]

    @cached_property
    def claim(self) -> Claim:
        return combined(self.claims)

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.claim.text)

    @cached_property
    def witnesses(self) -> set[str]:
        """Also those who turned it down: they have met its words."""
        return {witness for claim in self.claims for witness in claim.witnesses}


@dataclass(eq=False)
class Fact:
    """What at least `quorum` users were told."""

    wording: Wording
    """In the words that `basis` has in common."""
    basis: list[Evidence]
    quorum: int
    members: list[Evidence] = field(default_factory=list)

    @cached_property
    def tags(self) -> set[str]:
        """Those that enough users' conversations had, segments among them."""
        witnesses = defaultdict[str, set[str]](set)
        for member in self.members:
            for tag in member.claim.tags:
                witnesses[tag] |= member.witnesses
        return {tag for tag in witnesses if count_users(witnesses[tag]) >= self.quorum}

    @cached_property
    def questions(self) -> set[str]:
        return {key for each in self.members for key in each.claim.questions}

    @cached_property
    def told_at(self) -> datetime:
        """When enough users had last been told it. So no one user's timestamp makes it newer."""
        return agreed_at([claim for member in self.members for claim in member.claims], self.quorum)

    @property
    def is_rejected(self) -> bool:
        """By all who were told it, or by enough users to have shared it and no fewer than accept it."""
        supporters, critics = (
            count_users(w for each in self.members for c in each.claims if c.stance == stance for w in c.witnesses)
            for stance in ("supports", "rejected")
        )
        return not supporters or critics >= max(self.quorum, supporters)

    def takes_in(self, member: Evidence, own: "Fact | None") -> bool:
        """`own` is what the member could found. One that is whole, and says something else, stays apart."""
        if not are_alike(member.wording, self.basis[0].wording):
            return False
        if own is None or own.lost or self.wording.content <= member.wording.content:
            return True
        names_its_subject = own.wording.asked.content <= own.wording.told.content
        return (own.wording.told.content if names_its_subject else own.wording.content) <= self.wording.content

    @property
    def lost(self) -> int:
        """How many terms of the main sentence are not shared."""
        return len(terms_of(self.basis[0].wording.main).content - self.wording.told.content)


def agreed_at(claims: Iterable[Claim], quorum: int) -> datetime:
    """The latest time by which `quorum` different users had each made one of these claims."""
    times = sorted((at, witness) for claim in claims for witness, at in claim.witnesses.items())
    users = distinct_users(witness for _, witness in times)
    latest = sorted({users[witness]: at for at, witness in times}.values())
    return datetime.fromtimestamp(min(latest[-quorum:], default=0) / 1e6, UTC)


def find_facts(told: list[Evidence], quorum: int) -> list[Fact]:
    """The wording that loses least founds a fact, which the others join. The order of `told` does not matter."""
    told = sorted(told, key=lambda each: (each.claim.created_at, each.claim.knowledge_id))
    holders = defaultdict(list)
    for each in told:
        for key in each.claim.wording_keys:
            holders[key].append(each)
    sampled = {key: [*found[:PER_KEY], *found[-PER_KEY:]] for key, found in holders.items()}

    def near(each: Evidence) -> Iterable[Evidence]:
        return dict.fromkeys(other for key in each.claim.wording_keys for other in sampled[key])

    # Of the many wordings of a popular fact, only the oldest and the newest are tried as its founder.
    crowd = {each: max(each.claim.wording_keys, key=lambda key: len(holders[key]), default="") for each in told}
    tried = [each for each in told if not crowd[each] or each in sampled[crowd[each]]]
    founded = {each: shared_form(each, near(each), quorum) for each in tried}

    def worth(each: Evidence) -> tuple[bool, float]:
        fact = founded.get(each)
        return (bool(fact.lost), fact.wording.text.count(GAP) / 2 - len(fact.wording.content)) if fact else (True, 1e9)

    facts, by_key = list[Fact](), defaultdict[str, list[Fact]](list)
    for each in sorted(told, key=worth):
        rivals = dict.fromkeys(fact for key in each.claim.wording_keys for fact in by_key[key])
        fact = next((fact for fact in rivals if fact.takes_in(each, founded.get(each))), None)
        if not fact and (fact := founded[each] if each in founded else shared_form(each, near(each), quorum)):
            facts.append(fact)
        if fact:
            fact.members.append(each)
            for key in each.claim.wording_keys:
                by_key[key] += [] if fact in by_key[key] else [fact]
    return [fact for fact in facts if count_users(w for each in fact.members for w in each.witnesses) >= quorum]


def shared_form(base: Evidence, others: Iterable[Evidence], quorum: int) -> Fact | None:
    """`base` with the closest wordings that confirm it, until enough users are behind them."""
    basis, witnesses = [base], set(base.witnesses)
    users = count_users(witnesses)
    candidates = [each for each in others if each is not base] if users < quorum else []
    for each in sorted(candidates, key=lambda each: -len(each.wording.content & base.wording.content)):
        if users >= quorum:
            break
        if not confirms(each.wording, base.wording) or any(have_other_subjects(each.wording, b.wording) for b in basis):
            continue
        if (more := count_users(witnesses | each.witnesses)) > users:
            basis, witnesses, users = [*basis, each], witnesses | each.witnesses, more
    if users < quorum:
        return None
    shared = in_common(base.wording, [each.wording for each in basis[1:]])
    tells_something = shared.main and base.wording.news(base.wording.main) & shared.news(shared.main)
    is_readable = shared.question or base.wording.question or _is_mostly_whole(shared.answer, base.wording.answer)
    return (
        Fact(shared, basis, quorum)
        if tells_something and is_readable and base.wording.subject & shared.content
        else None
    )


def _is_mostly_whole(shared: str, statement: str) -> bool:
    """Each line of it, so that an error is never shared without its fix."""
    lines = zip(shared.splitlines(), statement.splitlines(), strict=False)
    return shared.count("\n") == statement.count("\n") and all(
        3 * len(terms_of(kept).content) >= 2 * len(terms_of(line).content)
        and not kept.rstrip("`").endswith((f": {GAP}", f"`{GAP}"))
        for kept, line in lines
    )


def are_rivals(first: Fact, second: Fact) -> bool:
    """Whether they answer one question, so that both cannot be current for the same users."""
    one, other = first.wording, second.wording
    ours, theirs = ({key for each in fact.basis for key in each.claim.questions} for fact in (first, second))
    if ours.isdisjoint(theirs) or one.asked.signs != other.asked.signs or one.asked.numbers != other.asked.numbers:
        return False
    is_one_question = any(not key.startswith(FRAME) for key in ours & theirs)
    if is_one_question and (one.asked.content <= other.content or other.asked.content <= one.content):
        return True
    return bool(one.frame) and one.frame == other.frame


def rival_pairs(facts: list[Fact]) -> Iterator[tuple[Fact, Fact]]:
    """Each as the older and the newer. The pairs with the newest come last."""
    earlier = defaultdict[str, list[Fact]](list)
    for new in sorted(facts, key=lambda fact: (fact.told_at, fact.wording.text)):
        keys = sorted({key for each in new.basis for key in each.claim.questions})
        for old in dict.fromkeys(old for key in keys for old in earlier[key]):
            if are_rivals(old, new):
                yield old, new
        for key in keys:
            earlier[key].append(new)
