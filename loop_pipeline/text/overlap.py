"""Which words two texts have in common, in any script, and a text cut down to given words."""

import unicodedata
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import regex
import Stemmer
from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

from loop_pipeline.text import wording
from loop_pipeline.text.comparison import all_sentences, stem
from loop_pipeline.text.terms import terms

GAP, NOT = "…", "not"
LIGHT_TERMS = frozenset(term for word in wording.LIGHT_WORDS for term in terms(word))
"""They come and go without changing a fact."""

_SCRIPTS = (r"\p{Han}々", r"\p{Hiragana}", r"\p{Katakana}ー", r"\p{Hangul}", r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}")
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{''.join(_SCRIPTS)}]]"
_TOKEN = regex.compile(
    rf"""(?V1x)(?P<han>[{_SCRIPTS[0]}]+) | (?P<kana>[{_SCRIPTS[1]}]+) | (?P<loan>[{_SCRIPTS[2]}]+)
    | (?P<hangul>[{_SCRIPTS[3]}]+) | (?P<unspaced>[{_SCRIPTS[4]}]+)
    | (?P<flag>(?<![{_LETTER}\-])(?:--?[A-Za-z][\-A-Za-z0-9_]*|[\-−]\d+(?:[.,]\d+)*))
    | \d+(?:[\-.,:/：．，]\d+)*(?=[A-Za-z]{{0,3}}(?!{_LETTER}))
    | {_LETTER}+(?:[.:/_@'’]+{_LETTER}+)*(?:\+\+|\#(?!\d))?
    | (?P<sign>[[\p{{Sm}}\p{{Sc}}%％°]--[|~]]) | [\p{{So}}\p{{Co}}\p{{Cn}}]"""
)
_NUMBER = regex.compile(r"-?\d[\d.,:/-]*")
_IN_A_CODE, _BREAK = regex.compile(r"[\d.:/_@+#]"), regex.compile(r"[.!?:\n]")
_CLITIC = regex.compile(r"'(?:s|d|m|ll|re|ve)$|^\p{L}'")
_THOUSANDS = regex.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ENGLISH_NUMBERS = """two three four five six seven eight nine ten eleven twelve""".split()  # noqa: SIM905
_NUMERALS = {word: str(number) for number, word in enumerate(_ENGLISH_NUMBERS, 2)}
_CHINESE_PARTICLES = frozenset("的是了在吗呢吧啊和与或把被就都也很请您你我们这那个什么怎哪何")

_analyzer = TextAnalyzerBuilder(Tokenizer.raw())
for _language in ("french", "german", "italian", "portuguese", "russian", "spanish"):
    _analyzer = _analyzer.filter(Filter.stopword(_language))
_without_stop_words = _analyzer.build().analyze


@dataclass(slots=True)
class Token:
    """A word, a symbol, or one character of a script that has no spaces."""

    start: int
    end: int
    key: str
    """The same for all spellings, and for English and Russian inflections."""
    within: tuple[str, ...]
    """Another text has the token too if it has one of these: the key or, inside a run, a pair of characters."""
    term: str = ""
    """What it means to a comparison. Empty for a function word."""


@dataclass(frozen=True)
class Terms:
    """What a sentence is made of."""

    order: tuple[str, ...]
    """The keys of all tokens."""
    vocabulary: frozenset[str]
    """All that `keep_only` can look for."""
    content: frozenset[str]
    values: frozenset[str]
    """The content that is exact: numbers, codes, paths, flags, and names with a capital."""
    numbers: frozenset[str]
    signs: frozenset[str]
    """Operators, currencies, flags and negative numbers."""
    units: dict[str, str]
    """For each number, the currency before it or the word after it."""
    negated: bool


@lru_cache(maxsize=20_000)
def terms_of(text: str) -> Terms:
    found = list(_tokens(text))
    content = frozenset(token.term for token in found) - {""}
    numbers = frozenset(filter(_NUMBER.fullmatch, content))
    signs = frozenset(term for term in content if term[0] == "-" or _is_sign(term))
    codes = {term for term in content if len(term) > 1 and _IN_A_CODE.search(term)}
    names = {token.term for before, token in pairwise(found) if token.term and _is_name(text, before, token)}
    units: dict[str, str] = {}
    for first, second in pairwise(found):
        if first.term in numbers and second.term and not text[first.end : second.start].strip(" -"):
            units.setdefault(first.term, second.term)
        elif second.term in numbers and first.term in signs:
            units[second.term] = first.term
    return Terms(
        tuple(token.key for token in found),
        frozenset(key for token in found for key in (token.key, *token.within)),
        content,
        frozenset(numbers | codes | names | {sign for sign in signs if len(sign) > 1}),
        numbers,
        signs,
        units,
        any(token.key == NOT for token in found),
    )


def keep_only(text: str, vocabulary: Set[str]) -> str:
    """The text with a gap in place of each stretch of other words."""
    pieces, position, in_gap = [], 0, False
    for token in _tokens(text):
        if is_kept := not vocabulary.isdisjoint(token.within):
            pieces.append(text[position : token.end])
        elif not in_gap:
            pieces.append(text[position : token.start] + GAP)
        position, in_gap = token.end, not is_kept
    return "".join(pieces) + text[position:]


def repeats(text: str, known: Iterable[str], question: str = "") -> bool:
    """Whether each sentence of `text` only rewords what is `known`: no new value or negation, and few new words."""
    sources = [terms_of(sentence) for each in known for sentence in all_sentences(each)]
    for said in map(terms_of, all_sentences(text)):
        related = [each for each in sources if each.content & said.content]
        new = said.content.difference(terms_of(question).content, LIGHT_TERMS, *(each.content for each in related))
        closest = max((len(each.content & said.content) for each in related), default=0)
        agrees = any(
            said.negated == each.negated for each in related if len(each.content & said.content) >= closest - 1
        )
        if said.content and (not agrees or new & said.values or len(new) > 0.4 * len(said.content)):
            return False
    return True


def are_swapped(first: Terms, second: Terms) -> bool:
    """Whether two words have changed places and nothing else has: "from Oslo to Rome" and "from Rome to Oslo"."""
    if len(first.order) != len(second.order) or first.content != second.content:
        return False
    changed = [(one, other) for one, other in zip(first.order, second.order, strict=True) if one != other]
    return len(changed) == 2 and changed[0] == changed[1][::-1] and first.content.issuperset(changed[0])


def _tokens(text: str) -> Iterator[Token]:
    negated = {place for match in wording.NEGATION.finditer(text) for place in range(*match.span())}
    for match in _TOKEN.finditer(text):
        kind = match.lastgroup
        tokens = [_word(match)] if kind in (None, "flag", "sign") else _characters(match)
        for token in tokens:
            yield Token(token.start, token.end, NOT, (NOT,)) if token.end - 1 in negated else token


def _word(match: regex.Match[str]) -> Token:
    key, term = _key_and_term(match[0], bool(match.lastgroup))
    return Token(match.start(), match.end(), key, (key,), term)


@lru_cache(maxsize=100_000)
def _key_and_term(written: str, is_exact: bool) -> tuple[str, str]:
    word = unicodedata.normalize("NFKC", written).replace("’", "'").replace("−", "-")
    if is_exact:
        return word, word
    word = _CLITIC.sub("", _THOUSANDS.sub("", word.casefold()))
    word = _NUMERALS.get(word, word)
    if not word.isalpha():
        return word, word
    key = next(iter(terms(word)), word) if word.isascii() else _stem_russian(word)
    is_label = len(written) <= 2 and written.isupper() and written not in ("A", "I")
    return key, key if is_label or (len(word) > 2 and stem(word) and terms(word) and _without_stop_words(word)) else ""


def _stem_russian(word: str) -> str:
    """It leaves other scripts alone. A stemmer has state, so each call makes its own."""
    return Stemmer.Stemmer("russian", 0).stemWord(word)


def _characters(match: regex.Match[str]) -> Iterator[Token]:
    """A character counts as common within a common pair, so no word is put together from stray characters."""
    run, kind = match[0], match.lastgroup
    counts = match.string[match.start() - 1 : match.start()].isdigit()
    for index, character in enumerate(run):
        within = [run[first : first + 2] for first in (index - 1, index) if 0 <= first < len(run) - 1]
        if len(run) == 1 or (counts and not index):
            within.append(character)
        term = {
            "han": character * (character not in _CHINESE_PARTICLES),
            "loan": unicodedata.normalize("NFKC", run).rstrip("ー") * (not index),
            "hangul": run[: 1 if counts else 2] * (not index),  # the rest is mostly particles and endings
            "unspaced": run[index : index + 3] * (index + 3 <= len(run)),
        }.get(kind or "", "")
        yield Token(match.start() + index, match.start() + index + 1, character, tuple(within), term)


def _is_sign(term: str) -> bool:
    return len(term) == 1 and (unicodedata.category(term) in ("Sm", "Sc") or term in "%°")


def _is_name(text: str, before: Token, token: Token) -> bool:
    """It has a capital, and does not open a sentence or a line."""
    return text[token.start].isupper() and not _BREAK.search(text, before.end, token.start)
