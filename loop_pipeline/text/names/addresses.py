"""Completes street addresses. A model marks parts of one, and often leaves out the flat, the town or the postcode."""

import re
from collections.abc import Iterable, Iterator

from loop_pipeline.text.sensitive import TextSpan

_STREET = r"street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|drive|dr|court|place|square|terrace|close|way|highway"
# Much of Europe joins the kind of street to its name, and puts the number after it.
_JOINED = r"stra(?:ss|ß)e|gasse|weg|platz|straat|laan|gracht|vej|gade|vägen|gatan|ve[gi]en|gata|katu|kuja"
_PART = re.compile(  # none but an address has these
    rf"""(?x)\b(?:
        \d{{1,5}}[a-z]?\ (?:[A-Z][\w'.-]{{0,20}}\ |\d{{1,3}}(?:st|nd|rd|th)\ ){{1,3}}(?=[A-Z])(?i:{_STREET})
        | (?i:(?:apt|apartment)\.?\ \#?\d+[a-z]? | (?:p\.?\ ?o\.?|(?:psc|unit)\ \d+,?)\ box\ \d+)
        | (?i:[adf]po\ a[aep]\ \d{{5}}) | (?<=[\d,\n]\ )Suite\ \d+
        | [^\W\d_a-z][^\W\d_]{{2,30}}(?:{_JOINED})\ \d{{1,4}}
        | (?i:(?:the\ )?corner\ of)\ (?:[\w.'-]{{1,20}}\ ){{1,5}}and\ (?:[a-z]{{1,3}}\ )?[A-Z]\w{{1,20}}(?:\ [A-Z]\w+)?
    )\b"""
)
_JAPANESE = re.compile(
    r"""(?x)(?:〒\ ?\d{3}-?\d{4}\s?)?
    [一-龥ヶ]{1,12}?[市区町村郡][一-龥ァ-ヶー々]{1,12}(?:[のがみ][一-龥]{1,4})?
    [\d一二三四五六七八九十]{1,4}(?:(?:丁目|番地?|-)[\d一二三四五六七八九十]{1,5}){1,3}(?:番地?|号室?)?"""
)
_ANNOUNCED = re.compile(
    r"(?i)(?:address(?:es)?(?: of [^\n.]{1,40}| to)?(?: is| are)?|(?:lives?|living|located|offices? is) (?:at|on)"
    r"|(?:sent?|ship|shipped|deliver|delivered|mail|moved)(?: it)? to)[:\s]+$"
)
_NUMBERED_STREET = re.compile(r"[^\W\d]{3}\.? \d{1,4}(?![\w:/])")
_WORD = re.compile(r"[^\s,>、-鿿]+")
_NO_PART = re.compile(r"[\[@=]|:$|://|\d:\d|^\d{4}-\d\d-|^\W*$|^I(?:'|$)")
_SENTENCE = re.compile(r"[^\W\d]+,? [a-z]+\b(?! [A-Z])")  # whose capital says nothing
_LINKING = {"a", "an", "and", "are", "at", "before", "but", "by", "for", "from", "in", "is", "on", "or", "the", "to"}
_MOST_WORDS = 8  # on either side of what is known to be an address


def whole_addresses(text: str, marked: Iterable[TextSpan]) -> Iterator[TextSpan]:
    """Each grows over the numbers and capitalised words beside it. A place without any number is no street address."""
    yield from (TextSpan(*match.span(), "ADDRESS") for match in _JAPANESE.finditer(text))
    parts = [*marked, *(TextSpan(*match.span(), "ADDRESS") for match in _PART.finditer(text))]
    inside = {at for part in parts for at in range(part.start, part.end)}
    yield from (part for part in parts if re.search(r"\d|丁目|番地", text[part.start : part.end]))
    for run in _runs(text, inside):
        known = [at for at, word in enumerate(run) if not inside.isdisjoint(range(*word.span()))]
        if not known and _is_announced(text, run[0].start(), run[-1].end()):
            known = [0]
        numbers = [at for at, word in enumerate(run) if any(map(str.isdigit, word[0]))]
        if known and numbers:
            first = min([known[0], *(at for at in numbers if at >= known[0] - _MOST_WORDS)])
            # The words before it are the street's name, if they are what "at" or "to" leads to.
            first = 0 if first <= _MOST_WORDS and _follows_a_word(text, run[0].start()) else first
            last = run[: max(known[-1], numbers[0]) + _MOST_WORDS + 1][-1]
            yield TextSpan(run[first].start(), last.end(), "ADDRESS")


def _follows_a_word(text: str, start: int) -> bool:
    return bool(re.search(r"\b(?:at|in|is|on|to) $", text[max(0, start - 4) : start]))


def _is_announced(text: str, start: int, end: int) -> bool:
    return bool(_ANNOUNCED.search(text, max(0, start - 60), start) and _NUMBERED_STREET.search(text, start, end))


def _runs(text: str, inside: set[int]) -> Iterator[list[re.Match[str]]]:
    """Words that could be one address. One in lower case may stand between two others, as in "Rua do Ouro 5"."""
    words, run = list(_WORD.finditer(text)), list[re.Match[str]]()

    def fits(at: int) -> bool:
        if at >= len(words) or not inside.isdisjoint(range(*words[at].span())):
            return at < len(words)
        word = words[at][0].lstrip("(#")
        return not _NO_PART.search(word) and (word[0].isupper() or word[0].isdigit())

    for at, word in enumerate(words):
        between = text[run[-1].end() : word.start()] if run else ""
        links = run and between == " " and word[0].rstrip(".").isalpha() and word[0] not in _LINKING and fits(at + 1)
        opens = run and ("\n" in between or run[-1][0].endswith("."))
        is_prose = opens and word.start() not in inside and _SENTENCE.match(text, word.start())
        if run and (is_prose or between.strip(" \t\r\n,>") or _ends_sentence(run[-1][0]) or not (fits(at) or links)):
            yield run
            run = []
        if fits(at) or (links and run):
            run.append(word)
    if run:
        yield run


def _ends_sentence(word: str) -> bool:
    return bool(re.search(r"[?!;]$|(?:[^\W\d]{5}|\d{4})\.$", word))
