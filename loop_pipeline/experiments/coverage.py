"""Which of the retrieved entries an answer used: those it cites, and those whose words it takes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from loop_pipeline.text.terms import terms

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_CITATION = re.compile(
    r"(?:\[|【)(?:\^|(?:source|note|doc|ref|出典|資料|参考) ?:? ?)?"
    r"(\d{1,3}(?: ?[,、;–-] ?\d{1,3})*)(?:†[^】]{0,80})?(?:\]|】)",
    re.IGNORECASE,
)
_RANGE = re.compile(r"(\d+)(?: ?[–-] ?(\d+))?")
_SENTENCE_END = re.compile(r"[.!?]\s|[。\n]")
_GRAMMAR = re.compile(r"[\u3041-\u3096]")  # pairs with hiragana are mostly particles and endings
_SHORTEST_CITED_ID = 8
_ENOUGH = 0.5


def used_entries(question: str, answer: str, retrieved: Sequence[str], texts: Mapping[str, str]) -> list[str]:
    """The ids in `retrieved` that the answer drew on, in their order. `[2]` cites the second."""
    answer = unicodedata.normalize("NFKC", answer)
    ranks = _cited_ranks(answer)
    used = {
        entry
        for rank, entry in enumerate(retrieved, 1)
        if rank in ranks or f"[{entry}]" in answer or (len(entry) >= _SHORTEST_CITED_ID and entry in answer)
    }
    asked = _content(question)
    entries = {entry: _content(texts[entry]) for entry in retrieved if entry in texts}
    for sentence in _SENTENCE_END.split(_CITATION.sub("", answer)):
        used |= _sources(_content(sentence), asked, entries, used)
    return [entry for entry in dict.fromkeys(retrieved) if entry in used]


def _cited_ranks(answer: str) -> set[int]:
    ranges = (found for citation in _CITATION.findall(_CODE.sub("", answer)) for found in _RANGE.findall(citation))
    return {rank for first, last in ranges for rank in range(int(first), int(last or first) + 1)}


def _sources(
    sentence: frozenset[str], asked: frozenset[str], entries: Mapping[str, frozenset[str]], used: set[str]
) -> set[str]:
    """The entries that explain a sentence, best first, so that one which only resembles the true source is left out.

    Words of the question don't count: every hit has them, and so has "I don't know which port staging uses".
    """
    sources: set[str] = set()
    known, new = asked, sentence - asked
    while new - known and entries:
        left = new - known
        best = max(entries, key=lambda e: (len(entries[e] & left), e in used, len(entries[e] & sentence)))
        shared = entries[best] & left
        if not shared or len(entries[best] & sentence) < min(2, len(sentence)):
            break
        if len(shared) < _ENOUGH * min(len(new), len(entries[best] - known)):
            break
        sources.add(best)
        known |= entries[best]
    return sources


@lru_cache(maxsize=1024)
def _content(text: str) -> frozenset[str]:
    found = terms(text)
    return frozenset([term for term in found if not _GRAMMAR.search(term)] or found)
