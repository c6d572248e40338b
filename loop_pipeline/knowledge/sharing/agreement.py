"""Which users' corrections say the same."""

from collections import defaultdict

from loop_pipeline.knowledge.claims import ANNOTATOR, Claim
from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.text import wording
from loop_pipeline.text.overlap import LIGHT_TERMS, NOT, keep_only, terms_of

_MOST_ADDED = 3  # words


def group_agreeing(corrections: list[Claim]) -> list[list[Claim]]:
    """Each group's first is its barest, and all the others say at least that much. So nobody can add a rider."""
    groups: list[list[Claim]] = []
    by_target = defaultdict[str, list[list[Claim]]](list)
    for claim in sorted(corrections, key=lambda claim: (len(_said(claim)), claim.created_at, claim.knowledge_id)):
        targets = claim.corrects if claim.stance == "supports" and claim.model != ANNOTATOR else []
        rivals = (group for target in targets for group in by_target[target])
        if group := next((group for group in rivals if _agrees(claim, group[0])), None):
            group.append(claim)
            continue
        groups.append([claim])
        for target in targets:
            by_target[target].append(groups[-1])
    return groups


def agreed_text(group: list[Claim]) -> str:
    """The barest correction, under those words of its question that the others have too."""
    barest, *others = (Wording.of(claim.text) for claim in group)
    if not others:
        return barest.text
    common = frozenset.intersection(*(each.asked.vocabulary | each.told.vocabulary for each in others))
    function_words = {word for word in barest.told.vocabulary - barest.told.content if word.isascii()}
    return Wording(keep_only(barest.question, common), keep_only(barest.answer, common | function_words)).text


def _agrees(claim: Claim, barest: Claim) -> bool:
    said = _said(barest)
    added = _said(claim) - said
    is_plain = all(word.isalpha() and word != NOT for word in added)
    return (
        bool(said)
        and said <= _said(claim)
        and len(added) <= _MOST_ADDED
        and is_plain
        and claim.segments == barest.segments
    )


def _said(claim: Claim) -> frozenset[str]:
    """What it adds to the question, without the wrong value that it may name: "6432, not 5432"."""
    told = Wording.of(claim.text)
    said = terms_of(wording.DENIED_VALUE.sub("", told.answer))
    return (said.content - told.asked.content - LIGHT_TERMS) | ({NOT} if said.negated else set())
