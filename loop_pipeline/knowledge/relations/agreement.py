"""Which users' corrections say the same, so that together they may change what everyone sees."""

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.relations.rewordings import gist
from loop_pipeline.knowledge.statements import split_entry
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import is_negated

_MOST_ADDED = 3  # words


def group_agreeing(corrections: list[Claim]) -> list[list[Claim]]:
    """Each group's first is its barest, and all the others say at least that much. So nobody can add a rider."""
    groups: list[list[Claim]] = []
    by_matter: dict[str, list[list[Claim]]] = {}
    for claim in sorted(corrections, key=lambda claim: (len(_said(claim)), claim.created_at, claim.knowledge_id)):
        matters = sorted({*claim.questions, *claim.corrects})
        rivals = (group for matter in matters for group in by_matter.get(matter, ()))
        if group := next((group for group in rivals if _agrees(claim, group[0])), None):
            group.append(claim)
            continue
        groups.append([claim])
        for matter in matters:
            by_matter.setdefault(matter, []).append(groups[-1])
    return groups


def _agrees(claim: Claim, barest: Claim) -> bool:
    added, said = _said(claim) - _said(barest), _said(barest)
    return bool(said) and said <= _said(claim) and len(added) <= _MOST_ADDED and all(map(_is_plain, added))


def _is_plain(word: str) -> bool:
    return word.isalpha() and word != "not"


def _said(claim: Claim) -> set[str]:
    """What it adds to the question, without the wrong value that it may name: "6432, not 5432"."""
    question, text = split_entry(claim.text)
    text = wording.DENIED_VALUE.sub("", text)
    return (gist(text).words.keys() - gist(question).words.keys()) | ({"not"} if is_negated(text) else set())
