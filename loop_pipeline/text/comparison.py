"""When two texts say the same, and when two questions ask the same. Entry ids are made of these keys."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache

from loop_pipeline.text.terms import terms

_KANJI, _KATAKANA, _HIRAGANA = "々一-鿿", "ァ-ヺー", "ぁ-ゖ"
_LETTER = rf"[^\W{_KANJI}{_KATAKANA}{_HIRAGANA}]"
_WORD = re.compile(rf"[{_KANJI}]+|[{_KATAKANA}]+|[{_HIRAGANA}]+|{_LETTER}+(?:[-./:]{_LETTER}+)*[+#]*")
_KANA = re.compile(f"[{_KATAKANA}{_HIRAGANA}]")
# Punctuation counts only where it is part of a number, a name or a command.
_TOKEN = re.compile(rf"(?<![\w-])[-.]{{1,2}}{_LETTER}+|{_LETTER}+(?:[-.:]{_LETTER}+)*|\w|!=|[+=<>%$€£¥#/\\~|&@^]")
_SPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"\bcan'?t\b|\bcannot\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\b(it|that|what|there|where|who)'s\b", r"\1 is"),
        (r"'(?:s|d|m|ll|re|ve)\b", ""),
        (r"(?<=\d),(?=\d{3}\b)", ""),
    )
]
_MAY_BE_SHORT = re.compile(r"[',]|[Cc][Aa][Nn]")
_POLITENESS = re.compile(
    r"\b(?:[Tt]he|THE|[Pp]lease|an?)\b|^An?\b|(?:です|でございます|になります|となります|となっております|である|だ)[よね]?(?=\W|$)"
)
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!^\d\.)(?<!\bvs\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.)\s+|(?<=[。！？।؟])(?![」）])"
)

_QUESTION_WORDS = {"when", "where", "why", "who", "how"}
_NOISE = frozenset(
    """a about according actually again also am an and any anyone are as at be been being but by can could currently did
    do does for from had has have hello hey hi i if in into is it its just know let like me mean my need now of ok okay
    on or our please question quick really remind right say should so some still such sure tell than thank thanks that
    the their them then there these they this those to today use used uses using want was we were what which will with
    wonder wondering would yes you your 何 何番 教 使 使用 知 今 現在 願 下 質問 方法
    """.split()  # noqa: SIM905
)
_JAPANESE_GRAMMAR = re.compile(
    r"ください|について|でしょう|ありま|[ってしれいり]{0,8}(?:ます|ました|たい|いる)|ですか?|すれば|する|いい|どれ|どの|なん|という|こんにちは"
    r"|^[はがをにのでともへえ]|[はがをにのでともへか]$"
)
_JAPANESE_WORDS = {"ない|ません|なかっ": "not", "いつ": "when", "どこ": "where", "なぜ|どうして": "why", "だれ": "who"}
_NEGATIONS = {"not", "no", "never", "without", "unable"}
_DIRECTION = re.compile(
    r"(?<!how )(?<!want )(?<!need )(?<!like )\b(from|to|than) (?:the |an? )?(\w+)|(?<!\w)(\w+?)(から|より)"
)
_ORDERING = re.compile(
    r"\b(into|onto|with|before|after|over|as|instead of) (?:the |an? )?(\w+)"
    rf"|(?<![{_KANJI}{_KATAKANA}a-z0-9])([{_KANJI}{_KATAKANA}a-z0-9]+)(?:[にへ](?![はもつ])|の[前後])"
)
_YES_OR_NO_QUESTION = re.compile(r"(?i)(?:is|are|does|do|did|can|must|should|will)\b(?! (?:you|I)\b)")
_NAME = re.compile(rf"(?<![.!?:] )(?<!^)(?<![\w\[])[A-Z]\w*|[{_KATAKANA}]{{2,}}", re.MULTILINE)


def sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line) if sentence.strip()]


def all_sentences(text: str) -> list[str]:
    return [sentence for line in text.splitlines() for sentence in sentences(line)]


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    for pattern, spelling in _SPELLINGS if _MAY_BE_SHORT.search(text) else ():
        text = pattern.sub(spelling, text)
    return text


def statement_key(text: str, question: str = "") -> list[str]:
    """Equal for texts that differ only in case, width, punctuation, articles and politeness.

    Of the question, only what the answer leaves unsaid counts: "It is 5432" means nothing without it.
    """
    written = _TOKEN.findall(_POLITENESS.sub(" ", plain(text)))
    said = words(text) | _QUESTION_WORDS
    unsaid = [word for word in question_key(question) if word.rpartition(" ")[2] not in said]
    return [*unsaid, "", *(token if token[0] == "-" else token.casefold() for token in written)]


@lru_cache(maxsize=4096)
def question_key(question: str) -> tuple[str, ...]:
    """Equal for "Which port does staging use?" and "What is the staging port?".

    It tells "PDF into Word" from "Word into PDF", and "Does A call B?" from "Does B call A?".
    """
    text = plain(question).casefold()
    roles = [(match[1] or match[4], match[2] or match[3]) for match in _DIRECTION.finditer(text)]
    for match in _ORDERING.finditer(text):
        roles.append(("to" if match[1] in (None, "into", "onto") else match[1], match[2] or match[3]))
    if _YES_OR_NO_QUESTION.match(text):
        roles += [("first", word) for word in _WORD.findall(text) if stem(word)][:1]
    elif len(names := names_in(question)) > 1:
        roles.append(("first", names[0]))
    return tuple(sorted(words(question).union(f"{role} {word}" for role, noun in roles for word in words(noun))))


def tokens(text: str) -> list[str]:
    """The words as they are written, in order."""
    return _WORD.findall(plain(text))


def is_japanese(text: str) -> bool:
    return bool(_KANA.search(text))


def names_in(text: str) -> list[str]:
    """Words with a capital that do not open a sentence."""
    return [name for name in _NAME.findall(text) if name.isascii() and name != "I"]


@lru_cache(maxsize=4096)
def words(text: str) -> frozenset[str]:
    """The stems of the words that carry meaning."""
    text = plain(text)
    found = {stem(word.casefold()) for word in _WORD.findall(text)} - {""}
    return frozenset(found | {"a"} if re.search(r"\w ?(?<![A-Za-z0-9])A\b", text) else found)  # as in "plan A"


def subjects(text: str) -> frozenset[str]:
    """The words that say what a text is about."""
    return words(text) - _QUESTION_WORDS - _NEGATIONS


def numbers(text: str) -> set[str]:
    """Words with a digit: ports, versions, prices, codes."""
    return {word for word in words(text) if any(map(str.isdigit, word))}


def reverses(first: list[str], second: list[str]) -> bool:
    """Whether two words have changed sides around a third, as in "reads block writes" and "writes block reads"."""
    once = [{word for word, count in Counter(each).items() if count == 1} for each in (first, second)]
    place = {word: index for index, word in enumerate(second) if word in once[0] and word in once[1]}
    highest = after_a_higher = -1
    for index in (place[word] for word in first if word in place):
        if index < after_a_higher:
            return True
        highest, after_a_higher = (index, after_a_higher) if index > highest else (highest, index)
    return False


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Of a word in lower case. Empty for one that carries no meaning."""
    if word in _NOISE:
        return ""
    if "ぁ" <= word[0] <= "ゖ":  # mostly grammar, sometimes a name
        meaning = next((meaning for pattern, meaning in _JAPANESE_WORDS.items() if re.search(pattern, word)), "")
        rest = _JAPANESE_GRAMMAR.sub("", word)
        return meaning or (rest if len(rest) > 2 else "")
    if word.isascii() and word.isalpha() and word not in _NEGATIONS:
        return next(iter(terms(word)), word)
    return word
