"""Finds emails, phone numbers, card numbers, id numbers and secrets in prose.

Every pattern starts at a boundary or a literal and has bounded repeats, so the time is linear in the text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from stdnum import luhn

from loop_pipeline.text.id_numbers import find_id_numbers

PLACEHOLDER = re.compile(r"\[(EMAIL|PHONE|CARD|SECRET|NAME|ADDRESS|BIRTH_DATE|ID_NUMBER)(?:_\d+)?\]")


class TextSpan(NamedTuple):
    start: int
    end: int
    kind: str


# One character for one, so that positions in the folded text hold in the original.
_FOLD = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_FOLD |= dict.fromkeys(map(ord, "‐‑‒–―−"), ord("-")) | dict.fromkeys(map(ord, "\u3000\xa0\u2009\u202f"), ord(" "))
_LONG_VOWEL_AS_DASH = re.compile(r"(?<=[0-9])[ーｰ](?=[0-9])")

_LOCAL = r"A-Za-z0-9À-ɏ_%+\-"
_EMAIL = re.compile(
    rf"(?<![{_LOCAL}])(?!git@)[{_LOCAL}][{_LOCAL}.']{{0,127}}@(?:[A-Za-z0-9À-ɏ-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,24}}"
)

# Every secret below has a long word or one of these.
_SECRET_HINT = re.compile(r"[!-~]{14}|(?i:key|secret|token|passw|bearer|authorization)|://|キー|トークン|パスワード")
_SECRETS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z))",
        r"""(?x)(?<![\w-])(
            sk-(?=[\w-]{0,200}[A-Z\d]|[a-z]{20})[\w-]{16,} | [srp]k_(?:live|test)_\w{10,} | whsec_\w{16,}
            | (?:gh[pousr]|hf|npm|gsk)_[A-Za-z0-9]{20,} | github_pat_\w{20,} | glpat-[\w-]{16,} | xox[a-z]-[\w-]{10,}
            | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w-]{20,} | SG\.[\w-]{16,}\.[\w-]{16,}
            | eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*
        )""",
        r"(?i)\bbearer +((?:(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{7,}|[\w.~+/-]{19,})[\w~+/-]=*)",
        r"(?i)\bauthorization[\"']?: *[\"']?(?:basic|token) +([\w+/-]{8,}=*)",
        r"://[^\s/:@\[]{0,64}:([^\s/@\[<{$][^\s/@]{0,200})@",
        # A value without a digit is taken for a word or a variable, as in "the password is required".
        r"""(?ix)(?:api[ _-]?key|(?:access|secret|private)[ _-]?key|secret|token|passw(?:or)?d
            |APIキー|トークン|パスワード)(?:\ ?[=:]\ ?|\ is\ |は\ ?)["'`「]?
            ((?=[\w.~+/!@#%^*-]{0,200}\d)(?=[\w.~+/!@#%^*-]{0,200}[a-z])[\w.~+/!@#%^*-]{6,}[\w!#]=*)""",
    )
]

_SEVEN_DIGITS = re.compile(r"[0-9](?:[ .()-]{0,3}[0-9]){6}")
_CARD = re.compile(
    r"(?<![A-Za-z0-9])(?<!\d\.)(?=(\d{12,19}|\d{4}([ .-])\d{4,6}\2\d{4,5}(?:\2\d{1,4}){0,2})(?![A-Za-z0-9]|\.\d))",
    re.ASCII,
)
# One number in ten passes Luhn by chance. The issuers' prefixes keep timestamps, ISBNs and most ids out.
_ISSUER = re.compile(r"[2-6]\d{12,18}|1800\d{11}|(?:5[06-9]|6\d|06)\d{10}")
_CARD_CUE = re.compile(r"(?i)card|\bcc\b|カード")

_NUMBER = re.compile(
    r"""(?x)(?<![A-Za-z0-9_$€£¥￥+])(?<!\d\.)(?<![A-Za-z0-9]-)
    (?P<number>\+?(?:\(\+?\d{1,5}\)[ .-]?)?\d{1,15}(?:(?:[ .-]|[ .-]?\(\d{1,4}\)[ .-]?)\d{1,10}){0,6})
    (?:\ ?(?:x|ext\.?)\ ?\d{1,6})?(?![A-Za-z0-9_]|[.:]\d)""",
    re.ASCII,
)
_OTHER_NUMBER = re.compile(
    r"""(?x)
    (?:19|20)\d\d([.-])[01]?\d\1[0-3]?\d(?:\ .*)? | [0-3]?\d([.-])[0-3]?\d\2(?:19|20)\d\d(?:\ .*)?  # a date
    | (?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d | (?:1[5-9]|20)\d\d[ -](?:1[5-9]|20)\d\d  # a compact date, or years
    | (?:[12]?\d?\d\.){3}[12]?\d?\d(?:[ -].*)? | \+?\d+\.\d+(?:[ -].*)? | \d\d?\.\d\d?\.[\d.]+(?<!\.\d\d\.\d\d)
    | \d+00-\d+(?:00|99)  # above: an IP address, a decimal, a version; here: a round range
    """
)
_PHONE_SHAPE = re.compile(
    r"""(?x)
    (?:(?:00)?1[ .-])?[2-9]\d\d([.-])\d{3}\1\d{4} | [2-9]\d\d\ [2-9]\d\d\ (?!\d000)\d{4}  # North America
    | (?:1[ -]?)?\(\d{2,5}\)[ -]?\d{2,4}[ .-]\d{3,4} | 1-8\d\d-\d{3}-\d{4}
    | (?=(?:\D*\d){10,11}$)0[1-9]\d{0,3}(?:[ .()-]{1,2}\d{2,8}){1,4}  # with a trunk prefix, as in Japan and Europe
    """
)
_PHONE_WORD = r"(?:tele|cell)?phones?|tel|mobile|cell|fax|desk|hotline|whatsapp|sms"
_CUE_BEFORE = re.compile(
    rf"""(?ix)(?:(?<![a-z])(?:{_PHONE_WORD}|call(?:ed|ing)?|dial|ring|reached|answering|messages?\ (?:to|on)
    |(?:text|reach|contact|message)\ (?:me|us|him|her|them)|(?:my|contact|his|her)\ number)(?![a-z])
    |電話|携帯|連絡先|ファックス)
    [^\d。!?]{{0,20}}$"""
)
_CUE_AFTER = re.compile(rf"(?i)[ -]\(?(?:{_PHONE_WORD}|office)\b|\s?(?:まで|に|へ)お?(?:電話|ご?連絡)")
_NOT_A_PHONE = re.compile(
    r"(?i)(?:\b(?:error|code|id|order|ticket|version|build|port|isbn|invoice|returned|failed|took)s?\b|エラー|コード|注文番号)"
    r"[^\d,.、。]{0,8}$"
)
_UNIT = re.compile(r" ?(?:[円人件個台回年%]|(?:yen|dollars|usd|jpy|bytes|ms|times|users|rows)\b)", re.IGNORECASE)


def fold(text: str) -> str:
    """The text with full-width forms and dashes as ASCII, at the same length."""
    return text if text.isascii() else _LONG_VOWEL_AS_DASH.sub("-", text.translate(_FOLD))


def find_sensitive(text: str) -> list[TextSpan]:
    """Spans in order, none overlapping. Of two that overlap, the surer kind is kept."""
    text = fold(text)
    spans: list[TextSpan] = []
    for find in (_secrets, _emails, _id_numbers, _cards, _phones):
        if found := sorted(find(text), key=lambda span: (span.start, -span.end)):
            pieces, position = [], 0
            for span in found:
                if span.start >= position:
                    spans.append(span)
                    pieces += [text[position : span.start], "\0" * (span.end - span.start)]
                    position = span.end
            text = "".join(pieces) + text[position:]
    return sorted(spans)


def _secrets(text: str) -> Iterator[TextSpan]:
    if _SECRET_HINT.search(text):
        for pattern in _SECRETS:
            yield from (TextSpan(*match.span(1), "SECRET") for match in pattern.finditer(text))


def _emails(text: str) -> Iterator[TextSpan]:
    if "@" in text:
        yield from (TextSpan(*match.span(), "EMAIL") for match in _EMAIL.finditer(text))


def _id_numbers(text: str) -> Iterator[TextSpan]:
    return (TextSpan(start, end, "ID_NUMBER") for start, end in find_id_numbers(text))


def _cards(text: str) -> Iterator[TextSpan]:
    for match in _CARD.finditer(text) if _SEVEN_DIGITS.search(text) else ():
        start, groups = match.start(), re.split(r"[ .-]", match[1])
        while len(digits := "".join(groups)) >= 12:  # an expiry date or a security code may follow the number
            known = _ISSUER.fullmatch(digits) or _CARD_CUE.search(text[max(0, start - 30) : start])
            if known and len(digits) <= 19 and luhn.is_valid(digits):
                yield TextSpan(start, start + len(digits) + len(groups) - 1, "CARD")
                break
            groups.pop()


def _phones(text: str) -> Iterator[TextSpan]:
    for match in _NUMBER.finditer(text) if _SEVEN_DIGITS.search(text) else ():
        start, number = match.start(), match["number"]
        before, after = text[max(0, start - 50) : start], text[match.end() : match.end() + 12]
        if _is_phone(number, before, after):
            yield TextSpan(*match.span(), "PHONE")
        else:  # a space may part a phone number from some other number
            for part in re.finditer(r"\S+", number):
                if part[0] != number and _is_phone(part[0], "", ""):
                    yield TextSpan(start + part.start(), start + part.end(), "PHONE")


def _is_phone(number: str, before: str, after: str) -> bool:
    """By its shape where that is telling. A bare run of digits needs words around it that speak of a phone."""
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 15 or _OTHER_NUMBER.fullmatch(number):
        return False
    if "+" in number and digits >= 9:
        return True
    if _PHONE_SHAPE.fullmatch(number):
        return not re.search(r"(?i)isbn", before[-12:])
    if _NOT_A_PHONE.search(before) or _UNIT.match(after):
        return False
    return bool(_CUE_BEFORE.search(before) or _CUE_AFTER.match(after)) or _is_japanese_phone(number)


def _is_japanese_phone(number: str) -> bool:
    """These are often typed with no separators."""
    if not re.fullmatch(r"0[1-9][0-9]{8,9}", number):
        return False
    import phonenumbers

    return number[:3] in ("070", "080", "090") or phonenumbers.is_valid_number(phonenumbers.parse(number, "JP"))
