"""Finds shared entries that say different things of one subject, where neither has replaced the other."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.entries.status import EntryRow
from loop_pipeline.knowledge.statements import split_entry
from loop_pipeline.store import Store
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences, stem
from loop_pipeline.text.overlap import LIGHT_TERMS, terms_of

_LONGEST = 1_000  # characters. Longer texts are not compared.
_MOST_WORDS, _MOST_RIVALS = 12, 20
_SYNONYMS = {stem(word): stem(group[0]) for group in wording.SYNONYMS for word in group}

_RIVALS = """
SELECT DISTINCT subject_key, knowledge_id FROM knowledge_subjects WHERE subject_key IN keys
ORDER BY kept_from DESC, knowledge_id LIMIT {most:UInt32} BY subject_key
"""
_TEXTS = "SELECT (knowledge_id, text) FROM knowledge WHERE knowledge_id IN ids AND owner = ''"
_PAIRS = "SELECT DISTINCT arraySort([knowledge_id, other_id]) FROM knowledge_conflicts"
_WORDED = """
SELECT knowledge_id, text, greatest(created_at, edited_at) AS worded_at, approved_at, is_limited
FROM (
    SELECT knowledge_id, text, created_at, notEmpty(hidden_from) AS is_limited FROM knowledge_entries FINAL
    WHERE knowledge_id IN ids AND status = 'current'
) AS entries
LEFT JOIN (
    SELECT knowledge_id, maxIf(decided_at, action IN ('add', 'edit')) AS edited_at,
        maxIf(decided_at, action = 'approve' AND previous_status = 'current') AS approved_at
    FROM knowledge_decisions WHERE knowledge_id IN ids GROUP BY knowledge_id
) AS decided USING knowledge_id
"""


@dataclass(frozen=True)
class _Assertion:
    """A sentence as a subject and what is said of it: "staging port" and "5432"."""

    subject: frozenset[str]
    value: str
    """Its last number, else a name that ends it, else nothing."""
    negated: bool

    def keys(self, whole: str, in_part: str) -> set[str]:
        """One subject may have a word more than the other. Only a whole subject is matched with a part of one."""
        parts = [self.subject - {word} for word in self.subject] if len(self.subject) > 2 else []
        return {whole + _key(self.subject), *(in_part + _key(part) for part in parts)}

    def contradicts(self, other: "_Assertion") -> bool:
        if self.negated != other.negated:
            return (self.subject, self.value) == (other.subject, other.value)
        comparable = self.value and other.value and self.value.isalpha() == other.value.isalpha()
        return bool(comparable) and self.value != other.value and len(self.subject ^ other.subject) < 2


def _key(words: frozenset[str]) -> str:
    return content_id(sorted(words))[:16]


@lru_cache(maxsize=10_000)
def _assertions(text: str) -> tuple[_Assertion, ...]:
    question, answer = split_entry(text)
    sentences, found = all_sentences(answer) if len(text) <= _LONGEST else [], []
    for number, said in enumerate(map(terms_of, sentences)):
        asked = terms_of("" if number else question).content
        told = [word for word in said.order if word in said.content - asked]
        value = (
            [word for word in told if word in said.numbers] or [word for word in told[-1:] if word in said.values]
        )[-1:]
        subject = frozenset(_SYNONYMS.get(word, word) for word in (said.content | asked) - LIGHT_TERMS - set(value))
        if 2 <= len(subject) <= _MOST_WORDS:
            found.append(_Assertion(subject, "".join(value), said.negated))
    return tuple(found)


def contradict(first: str, second: str) -> bool:
    return any(one.contradicts(other) for one in _assertions(first) for other in _assertions(second))


def note_conflicts(store: Store, entries: Iterable[EntryRow]) -> None:
    """Each entry is filed before it is looked up, so of two that are written at once at least one finds the other."""
    compared = [entry for entry in entries if _is_compared(entry) and _assertions(entry.text)]
    if not compared:
        return
    filed, sought = [], {}
    for entry in compared:
        said = _assertions(entry.text)
        row = {"knowledge_id": entry.knowledge_id, "kept_from": entry.renewed_at}
        filed += [row | {"subject_key": key} for each in said for key in each.keys("=", "<")]
        sought[entry.knowledge_id] = {key for each in said for key in each.keys("=", "=") | {"<" + _key(each.subject)}}
    store.insert("knowledge_subjects", filed)

    rivals = defaultdict(set)
    for row in store.query(_RIVALS, keys=set().union(*sought.values()), most=_MOST_RIVALS):
        rivals[row["subject_key"]].add(row["knowledge_id"])
    near = {known: set().union(*(rivals[key] for key in keys)) - {known} for known, keys in sought.items()}
    texts = dict(store.column(_TEXTS, ids=ids)) if (ids := set().union(*near.values())) else {}
    pairs = (
        {"knowledge_id": entry.knowledge_id, "other_id": other, "kept_from": entry.renewed_at}
        for entry in compared
        for other in near[entry.knowledge_id] & texts.keys()
        if contradict(entry.text, texts[other])
    )
    store.insert("knowledge_conflicts", pairs)


def _is_compared(entry: EntryRow) -> bool:
    """What a tool returned for other arguments, and the steps of another task, differ by nature."""
    is_shared = entry.status == "current" and not entry.owner
    return is_shared and entry.source_type not in ("tool_output", "procedure")


def open_conflicts(store: Store) -> dict[str, list[str]]:
    """The older entries that each entry contradicts, unless one of the two was approved since both were worded."""
    pairs = store.column(_PAIRS)
    entries = {row["knowledge_id"]: row for row in store.query(_WORDED, ids={each for p in pairs for each in p})}
    found = defaultdict(set)
    for pair in pairs:
        if entries.keys() >= set(pair):
            old, new = sorted((entries[each] for each in pair), key=itemgetter("worded_at", "knowledge_id"))
            is_settled = max(old["approved_at"], new["approved_at"]) > new["worded_at"]
            are_apart = old["is_limited"] and new["is_limited"]  # each segment has its own answer
            if not is_settled and not are_apart and contradict(old["text"], new["text"]):
                found[new["knowledge_id"]].add(old["knowledge_id"])
    return {known: sorted(found[known]) for known in sorted(found)}
