"""Text as search terms. Indexes are saved, so a change here needs a new `TERMS_VERSION`."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import Stemmer

TERMS_VERSION = "1"

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_UNSPACED = _HAN + "\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0e4e"  # with kana, Hangul and Thai
_WORD = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])+"  # \w leaves out Indic vowel signs
_TOKEN = re.compile(rf"(?P<unspaced>[{_UNSPACED}]+)|{_WORD}(?:(?:_+|[-./:']){_WORD})*(?:\+\+|#(?!\w))?")
_PART = re.compile(_WORD)
_IS_HAN = re.compile(f"[{_HAN}]").match
_CLITIC = re.compile(r"(?:n't|'(?:s|d|m|ll|re|ve))$")
_LONGEST = 64  # of a term, in characters: the start of a longer token stands for it
_STOP_WORDS = frozenset(
    """a about am an and any are as at be been being but by ca can could did do does for from had has have he her him
    his how i if in into is it its me my of on or our please she should so some such than that the their them then
    there these they this those to was we were what when where which who whom why will with wo would you your
    """.split()  # noqa: SIM905
)

_STOP_PHRASES = re.compile(
    "でしょうか|ですか|ますか|ください|下さい|について|における|ました|でした|ません|という|として|ている|ていた|される|された|"
    "です|ます|とは|には|では|のは|する|した|ある|どこ|どの|いつ|だれ|なに|なん|何|誰"
)
_IDENTIFIER = re.compile(
    r"""(?=.{5})(?:
        .*\w_.* | (?=.*\d)[A-Za-z].* | .*\d.*[A-Za-z].*\d.*  # get_user, v2.3.1 and E1234, 0x1F and 4WQ150
        | \d+(?:\.\d+){2,} | \d{6,}                          # 2.3.1, 20481177
        | [A-Z]{6,} | [A-Za-z][a-z]{2,}(?:[A-Z][a-z]{2,})+   # ECONNREFUSED, getUser
    )""",
    re.VERBOSE,
)

_stemmer, _stemming = Stemmer.Stemmer("english", 0), threading.Lock()


def terms(text: str) -> list[str]:
    """The terms of a text, in order and with repeats.

    Width and case are folded. Words give their English stem. An identifier such as `get_user_details` or `v2.3.1`
    gives itself and its parts. Scripts without spaces give character pairs, and a Han character also counts alone.
    The commonest English words and Japanese endings give nothing.
    """
    found: list[str] = []
    for token in _TOKEN.finditer(_fold(text).casefold()):
        found.extend(_pairs(token[0]) if token["unspaced"] else _words(token[0]))
    return found


def identifiers(text: str) -> set[str]:
    """The terms that name one thing exactly: codes, versions, and names from source code."""
    tokens = [token[0] for token in _TOKEN.finditer(_fold(text)) if len(token[0]) <= _LONGEST]
    if sum(token.isalpha() and token.isupper() for token in tokens) > max(2, len(tokens) / 2):  # shouting
        tokens = [token.lower() for token in tokens]
    return {term for token in tokens if _IDENTIFIER.fullmatch(token) for term in _words(token.casefold())[:1]}


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def _pairs(token: str) -> Iterator[str]:
    for run in _STOP_PHRASES.split(token):
        for index, character in enumerate(run):
            if _IS_HAN(character) or len(token) == 1:
                yield character
            if index + 1 < len(run):
                yield run[index : index + 2]


@lru_cache(maxsize=100_000)
def _words(token: str) -> tuple[str, ...]:
    token = _CLITIC.sub("", token)
    parts = _PART.findall(token)
    with _stemming:  # a stemmer has state
        stems = _stemmer.stemWords([part[:_LONGEST] for part in parts if part not in _STOP_WORDS])
    return tuple(stems) if parts in ([], [token]) else (token[:_LONGEST], *stems)
