"""Which of the things that a user said of themselves a later statement contradicts. In doubt both are kept."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import is_negated, numbers, stem, subjects, tokens
from loop_pipeline.text.dates import WRITTEN_DATE

_FRAME = subjects("live 私 僕 弊社 当社 住 引 越") | wording.LIGHT_WORDS
_ANY_NUMBER_OF = {"tool": wording.USES, "preference": wording.PREFERS}
_LATEST = 20  # statements with a word or an attribute in common that a new one is compared with


@dataclass(frozen=True)
class _Fact:
    claim: Claim
    words: frozenset[str]
    """What it says holds, without the words of change and of time."""
    ended: frozenset[str]
    """What it says holds no more."""
    attributes: frozenset[str]
    negated: bool
    announces_change: bool
    one_of_many: bool

    @classmethod
    def of(cls, claim: Claim, similarity: Similarity) -> "_Fact":
        text = WRITTEN_DATE.sub("", claim.text).strip()
        text = wording.DISLIKES.sub(" not like ", wording.LIKES.sub(" like ", text))
        ended = frozenset(word for match in wording.ENDED.finditer(text) for word in _words(wording.captured(match)))
        words, negated = _words(text) - ended, is_negated(wording.ENDED.sub("", text))
        attributes = {name for name, pattern in wording.ATTRIBUTES.items() if pattern.search(text)}
        if thing := wording.MY_THING.search(text):
            attributes.add(" ".join(["my", *sorted(_words(wording.captured(thing)))]))
        if moved := wording.MOVED.search(text):
            attributes.add("home" if similarity.is_place(wording.captured(moved)) else "tool")
        attributes |= {name for name, pattern in _ANY_NUMBER_OF.items() if pattern.search(text)}
        change, many = wording.CHANGE.search(text), wording.ONE_OF_MANY.search(text)
        return cls(claim, words, ended, frozenset(attributes), negated, bool(change), bool(many))


def contradicted(claims: list[Claim], similarity: Similarity) -> Iterator[tuple[Claim, Claim]]:
    """Each outdated statement of one user, with the first that contradicted it."""
    facts = [_Fact.of(claim, similarity) for claim in claims] if len(claims) > 1 else []
    standing: dict[str, deque[_Fact]] = defaultdict(lambda: deque(maxlen=_LATEST))
    gone: set[str] = set()
    for new in sorted(facts, key=lambda fact: (fact.claim.updated_at, fact.announces_change, fact.claim.knowledge_id)):
        keys = sorted(new.words | new.ended | {f"={name}" for name in new.attributes})
        earlier = {old.claim.knowledge_id: old for key in keys for old in standing[key] if _is_later(new, old)}
        for old in earlier.values():
            if old.claim.knowledge_id not in gone and _contradicts(new, old, similarity):
                gone.add(old.claim.knowledge_id)
                yield old.claim, new.claim
        for key in keys:
            standing[key].append(new)


def _is_later(new: _Fact, old: _Fact) -> bool:
    """Where the log gives two conversations one time, "now" and "no longer" tell."""
    if new.claim.updated_at > old.claim.updated_at:
        return True
    elsewhere = new.claim.source_event_ids != old.claim.source_event_ids
    return elsewhere and new.announces_change and not old.announces_change


def _contradicts(new: _Fact, old: _Fact, similarity: Similarity) -> bool:
    if _covers(new.ended, old.words) and not old.negated:  # "I moved from Oslo", "I gave up coffee"
        return True
    if old.ended and not old.words:
        return _covers(old.ended, new.words) and not new.negated
    if new.negated != old.negated:
        denied, said = (new, old) if new.negated else (old, new)
        return _covers(denied.words, said.words) and ("like" in denied.words) == ("like" in said.words)
    if new.negated:
        return False
    if (new.attributes & old.attributes) - _ANY_NUMBER_OF.keys():
        return True
    added, dropped = new.words - old.words, old.words - new.words
    if not added and not dropped:  # it is said again
        return bool(new.words)
    if new.one_of_many or old.one_of_many or not added or not dropped:
        return False
    if _counts(new) & _counts(old) and numbers(" ".join(added)) and numbers(" ".join(dropped)):
        return True
    chooses = new.announces_change or "preference" in new.attributes & old.attributes
    if not chooses or max(len(added - numbers(" ".join(added))), len(dropped - numbers(" ".join(dropped)))) > 1:
        return False
    in_the_same_role = new.words & old.words and (new.announces_change or _same_last_word(new, old))
    return bool(in_the_same_role) or similarity.of_a_kind(_spelt(added, new), _spelt(dropped, old))


def _same_last_word(new: _Fact, old: _Fact) -> bool:
    """As in "aisle seats" and "window seats". Replies can be wanted in several ways at once."""
    last = tokens(new.claim.text)[-1]
    return last == tokens(old.claim.text)[-1] and last.isascii() and not wording.OF_REPLIES.search(new.claim.text)


def _words(text: str) -> frozenset[str]:
    """With "like", which elsewhere is noise."""
    said = subjects(wording.PREFERS.sub(" ", wording.CHANGE.sub(" ", text))) - _FRAME
    return said | {"like"} if "like" in tokens(text) else said


def _covers(words: frozenset[str], others: frozenset[str]) -> bool:
    """Whether the words are what the others are about: "meat" is not all that "I eat no red meat" denies."""
    return bool(words) and words <= others


def _counts(fact: _Fact) -> set[str]:
    """What its numbers are numbers of: "Postgres 16", "2 children"."""
    said = [stem(token.casefold()) for token in tokens(WRITTEN_DATE.sub("", fact.claim.text))]
    said = [word for word in said if word in fact.words]
    beside = (pair for pair in pairwise(said) if any(re.search(r"\d", word) for word in pair))
    return {word for pair in beside for word in pair if word.isalpha()}


def _spelt(words: frozenset[str], fact: _Fact) -> str:
    return " ".join(token for token in tokens(fact.claim.text) if token.isalpha() and stem(token.casefold()) in words)
