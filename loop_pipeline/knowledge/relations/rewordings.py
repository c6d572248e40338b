"""Which entries say one thing in different words. In doubt they stay apart, since a wrong merge loses a fact."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, pairwise
from zlib import crc32

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.statements import split_entry
from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences, names_in, reverses, stem, subjects, tokens

SAME_WORDS = "="
"""Opens the key that only texts with the very same words share."""
_MOST_DIFFERENT = 2  # words that one text has and the other lacks
_EXACT = re.compile(r"`[^`]+`|(?<![\w-])--?[A-Za-z][\w-]*|(?<![\w-])-\d|[<>%$€£¥]|!=")
_CLAUSES = re.compile(r"(?i)[;、]|\b(?:but|while|whereas|then)\b|, and\b|\b(is|are|can|must)\b.{1,200}\b\1\b")
_KANJI_PAIRS = re.compile(r"[一-鿿]{2}(?:[一-鿿](?![一-鿿]))?|.")


def _root(word: str) -> str:
    return stem(word) or word


_SYNONYM = {_root(word): _root(group[0]) for group in wording.SYNONYMS for word in group}
_LIGHT, _DECISIVE = ({_root(word) for word in words} for words in (wording.LIGHT_WORDS, wording.DECISIVE_WORDS))


@dataclass(frozen=True)
class Gist:
    """An entry's text, less what a rewording may change."""

    words: dict[str, str]
    """Each stem that carries meaning, with one of its spellings."""
    fixed: tuple[object, ...]
    """The numbers, code, signs and negation, which a rewording keeps as they are."""
    names: set[str]
    modifiers: set[str]
    """Words that stand right beside another, as the "basic" of "basic plan"."""
    order: tuple[list[str], list[str]]
    """Of all words, in the question and in the answer."""
    has_clauses: bool


@lru_cache(maxsize=20_000)
def gist(entry: str) -> Gist:
    question, answer = split_entry(entry)
    asked, told = _read(question), _read(answer)
    words = {root: spelling for root, spelling in asked + told if spelling and root != "not"}
    modifiers = {
        root
        for part in (asked, told)
        for (one, spelt), (other, spelt_too) in pairwise(part)
        if spelt and spelt_too and "not" not in (one, other)
        for root in (one, other)
    }
    order = [root for root, _ in asked], [root for root, _ in told]
    numbers = sorted(root for root in words if not root.isalpha())
    fixed = numbers, sorted(set(_EXACT.findall(entry))), order[0].count("not"), order[1].count("not")
    names = {_root(name.casefold()) for name in names_in(question) + names_in(answer)}
    return Gist(words, fixed, names, modifiers, order, len(all_sentences(answer)) > 1 or bool(_CLAUSES.search(answer)))


def _read(text: str) -> list[tuple[str, str]]:
    """Each word's stem, and its spelling if it carries meaning."""
    read = []
    for token in tokens(re.sub(r"(?i)\bnon-", "non ", text)):
        is_compound = len(token) > 3 and "一" <= token[0] <= "鿿"
        for word in _KANJI_PAIRS.findall(token) if is_compound else [token if token == "A" else token.casefold()]:
            root = "not" if word in wording.NEGATING_WORDS else _SYNONYM.get(_root(word), _root(word))
            means = root in _DECISIVE or root in _SYNONYM or (subjects(word) and root not in _LIGHT)
            read.append((root, word if means else ""))
    return read


def wording_keys(owner: str, entry: str) -> list[str]:
    """Texts that may reword each other share a key: their first two common words are in the first four of each."""
    said = gist(entry)
    if len(said.words) < 2:
        return []
    first = sorted(said.words, key=lambda word: (crc32(word.encode()), word))[: _MOST_DIFFERENT + 2]
    keys = [content_id(owner, said.fixed, pair)[:16] for pair in combinations(first, 2)]
    return sorted([*keys, SAME_WORDS + content_id(owner, said.fixed, sorted(said.words))[:16]])


def may_reword(first: Gist, second: Gist) -> bool:
    """By the words alone, which is quick."""
    one, other = first.words.keys() - second.words.keys(), second.words.keys() - first.words.keys()
    if max(len(one), len(other)) > min(_MOST_DIFFERENT, len(first.words) - len(one) - 1):
        return False
    return first.fixed == second.fixed and (one | other).isdisjoint(_DECISIVE | first.names | second.names)


def rewords(first_text: str, second_text: str, similarity: Similarity) -> bool:
    """Each word that differs has a synonym in the other text, or one text adds a little to the same meaning."""
    first, second = gist(first_text), gist(second_text)
    if not may_reword(first, second) or not _in_the_same_order(first, second):
        return False
    one, other = sorted(first.words.keys() - second.words.keys()), sorted(second.words.keys() - first.words.keys())
    for word in list(one):
        if match := next((each for each in other if similarity.synonyms(first.words[word], second.words[each])), None):
            one.remove(word)
            other.remove(match)
    if one and other:
        return False
    added, longer = (one, first) if one else (other, second)
    if not added:
        return True
    # A number belongs to one thing, and "staging replica" is another thing than "staging".
    renames = not all(map(str.isalpha, longer.words)) and not longer.modifiers.isdisjoint(added)
    return len(longer.words) > 4 * len(added) and not renames and similarity.same_meaning(first_text, second_text)


def _in_the_same_order(first: Gist, second: Gist) -> bool:
    """Words may move within a clause, but names and numbers not past their like, and no two around a third."""
    shared = first.words.keys() & second.words.keys()
    groups = [shared & (first.names | second.names), {word for word in shared if not word.isalpha()}]
    groups += [shared | {"not"}] if first.has_clauses or second.has_clauses else []
    for one, other in zip(first.order, second.order, strict=True):
        common = set(one) & set(other)
        in_turn = [
            [[word for word in each if word in group and word in common] for each in (one, other)] for group in groups
        ]
        if reverses(one, other) or any(left != right for left, right in in_turn):
            return False
    return True


def group_rewordings(entries: list[Claim], crowded: set[str], similarity: Similarity) -> list[list[Claim]]:
    """Each entry joins the first group that it rewords all of, so no chain of small steps leads to another fact."""
    groups: list[list[Claim]] = []
    texts: list[dict[frozenset[str], str]] = []
    by_key: dict[str, set[int]] = defaultdict(set)
    for entry in entries:
        keys = set(entry.wording_keys) - crowded
        candidates = sorted({index for key in keys for index in by_key[key]})
        fits = (i for i in candidates if all(rewords(text, entry.text, similarity) for text in texts[i].values()))
        if (index := next(fits, len(groups))) == len(groups):
            groups.append([])
            texts.append({})
        groups[index].append(entry)
        if keys:
            texts[index].setdefault(frozenset(gist(entry.text).words), entry.text)
        for key in keys:
            by_key[key].add(index)
    return groups
