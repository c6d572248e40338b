"""Replaces personal data and secrets with placeholders such as `[EMAIL]`. All else stays as it was written."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

import orjson

from loop_pipeline.text.id_numbers import NAMES as ID_NAMES
from loop_pipeline.text.names.recognizer import Recognizer
from loop_pipeline.text.names.tagger import tagger_for
from loop_pipeline.text.sensitive import PLACEHOLDER, TextSpan, find_sensitive, fold

_recognizer: Recognizer | None = None

# Matched against the end of a key in snake case, so `billing_address` and `customerPhone` count.
_KEYS = {
    "EMAIL": r"e_?mails?(_address(es)?)?|メール(アドレス)?",
    "PHONE": r"(tele)?phones?(_?(numbers?|no))?|tel|(mobile|cell|fax)(_number)?|.*電話(番号)?",
    "CARD": r"card_?(number|no)|cvv|cvc|カード番号",
    "SECRET": r"passw(or)?d|secret|api_?key|(access|secret|private)_key|(access|refresh|auth|api|id|bearer)_token"
    r"|^token|authorization|パスワード",
    "NAME": r"(first|last|middle|given|family|customer|holder|passenger|patient)_?name|^full_?name|surname|氏名|お名前",
    "ADDRESS": r"address(es)?(_?line)?_?\d?|street|zip(_?code)?|post(al)?_?code|.*住所|郵便番号",
    "BIRTH_DATE": r"dob|date_of_birth|birth_?(date|day)|生年月日|誕生日",
    "ID_NUMBER": rf"(?x:{ID_NAMES})(_(number|no))?|マイナンバー|個人番号|身份证号?|주민등록번호",
}
_KEY = re.compile("(?:^|_)(?:" + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KEYS.items()) + ")$")
_QUOTED_KEY = re.compile(r"""(["'])([\w .-]{2,60})\1\s*:\s*""")
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\Z)'
_SCALAR = rf"{_STRING}|(?<!\w)'[^'\\]*(?:\\.[^'\\]*)*'|-?\d[\d.eE+-]*"
_JSON_SCALAR = re.compile(rf"{_STRING}|-?\d[\d.eE+-]*")
_TOKEN = re.compile(rf"(?P<scalar>{_SCALAR})(?P<colon>\s*:)?|(?P<open>[{{\[])|(?P<close>[}}\]])")
_SCHEMA = re.compile(r'\{[^{}]{0,500}"type"\s*:\s*"(?:string|object|array|integer|number)"')
_NETWORK_ADDRESS = re.compile(
    r"(?i)(\d{1,3}\.){3}\d{1,3}(/\d+|:\d+)?|[\w.-]*:\d+|[\[\]\da-f]*:[\[\]\da-f:]+|\w+://\S+|0x[\da-f]+|localhost"
    r"|[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,}"
)
_LONGEST_HOST = 300
_IN_WORD = re.compile(r"[A-Za-z0-9_]")
_WORD_START = re.compile(r"(?<![A-Za-z0-9_\[])(?=(..))", re.DOTALL)


def mask_names(models: tuple[str, ...], allowed: frozenset[str] = frozenset()) -> None:
    """From now on, all masking in this process also uses these models. With none, it stops."""
    global _recognizer
    _recognizer = _recognizer_of(models, allowed) if models else None


@lru_cache(maxsize=1)
def _recognizer_of(models: tuple[str, ...], allowed: frozenset[str]) -> Recognizer:
    return Recognizer(list(map(tagger_for, models)), allowed)


def mask(text: str) -> str:
    """Mask one text, with placeholders that have no numbers."""
    return Masker(numbered=False).mask(text)


class Masker:
    """Gives one value the same placeholder each time: `[EMAIL_1]`, `[EMAIL_2]`. JSON stays JSON."""

    def __init__(self, *, numbered: bool = True) -> None:
        self._numbered = numbered
        self._numbers: dict[str, dict[str, int]] = {}
        self._learned: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}  # of the learned values, by their first two characters

    def learn(self, text: str) -> None:
        """Note the values under personal keys, to mask them also where prose repeats them: a name has no shape."""
        for start, end, kind in _keyed_values(text):
            value = _unquote(text[start:end])
            # A city or a postcode alone points to nobody, and may be what the conversation is about.
            if len(value) > 1 and (kind != "ADDRESS" or _is_street(value)):
                self._note(value, kind)

    def mask(self, text: str) -> str:
        return self._mask(text, names=True)

    def _note(self, value: str, kind: str) -> None:
        self._learned[value] = kind
        self._lengths.setdefault(value[:2], set()).add(len(value))

    def _mask(self, text: str, *, names: bool) -> str:
        if ":" in text:
            text = self._mask_keyed(text)
        if text.lstrip()[:1] in ("{", "[", '"') and _is_json(text):
            return _JSON_SCALAR.sub(self._mask_scalar, text)
        text = self._mask_prose(text)
        return self._mask_names(text, _recognizer) if names and _recognizer else text

    def _mask_keyed(self, text: str) -> str:
        pieces, position = [], 0
        for start, end, kind in _keyed_values(text):
            quote = "'" if text[start] == "'" else '"'
            pieces += [text[position:start], quote, self._placeholder(kind, _unquote(text[start:end])), quote]
            position = end
        return "".join(pieces) + text[position:]

    def _mask_scalar(self, match: re.Match[str]) -> str:
        value = _unquote(match[0])
        masked = self._mask(value, names=" " in value or not value.isascii())  # keys, ids and codes are no prose
        return match[0] if masked == value else json.dumps(masked, ensure_ascii=False)

    def _mask_prose(self, text: str) -> str:
        while spans := find_sensitive(text):  # with one value gone, its neighbour may show for what it is
            text = self._replace(text, spans)
        return self._mask_learned(text) if self._learned else text

    def _mask_names(self, text: str, recognizer: Recognizer) -> str:
        """Until it finds no more, so that masking a masked text changes nothing."""
        while spans := recognizer.find(text):
            for start, end, kind in spans:
                if end - start > 2 and not text[start:end].islower():  # the model may miss it the next time
                    self._note(text[start:end], kind)
            text = self._mask_learned(self._replace(text, spans))
        return text

    def _replace(self, text: str, spans: list[TextSpan]) -> str:
        pieces, position = [], 0
        for start, end, kind in spans:
            pieces += [text[position:start], self._placeholder(kind, text[start:end])]
            position = end
        return "".join(pieces) + text[position:]

    def _mask_learned(self, text: str) -> str:
        """Whole words only, the longest first. The cost does not grow with the number of values."""
        pieces, position = [], 0
        for match in _WORD_START.finditer(text):
            start = match.start()
            for length in sorted(self._lengths.get(match[1], ()), reverse=True) if start >= position else ():
                value = text[start : start + length]
                if value in self._learned and not _IN_WORD.match(text, start + length):
                    pieces += [text[position:start], self._placeholder(self._learned[value], value)]
                    position = start + len(value)
                    break
        return "".join(pieces) + text[position:]

    def _placeholder(self, kind: str, value: str) -> str:
        if not self._numbered:
            return f"[{kind}]"
        value = fold(value).casefold()
        value = re.sub(r"\W", "", value) if kind in ("PHONE", "CARD", "ID_NUMBER") else value
        numbers = self._numbers.setdefault(kind, {})
        return f"[{kind}_{numbers.setdefault(value, len(numbers) + 1)}]"


def _keyed_values(text: str) -> Iterator[TextSpan]:
    """The scalars under personal keys. Reading tokens also serves JSON that is cut off, and Python's dicts."""
    position = 0
    while key := _QUOTED_KEY.search(text, position):
        position, kind, depth = key.end(), _kind_of(key[2]), 0
        if not kind or not _TOKEN.match(text, position) or _SCHEMA.match(text, position):
            continue
        for token in _TOKEN.finditer(text, position):
            position = token.end()
            depth += bool(token["open"]) - bool(token["close"])
            if token["scalar"] and not token["colon"]:
                value = _unquote(token["scalar"])
                harmless = PLACEHOLDER.fullmatch(value) or (kind == "ADDRESS" and _is_network_address(value))
                if value and not harmless:
                    yield TextSpan(*token.span("scalar"), kind)
            if depth <= 0:
                break


def _is_street(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _is_network_address(value: str) -> bool:
    return len(value) <= _LONGEST_HOST and bool(_NETWORK_ADDRESS.fullmatch(value))


@lru_cache(maxsize=4096)
def _kind_of(key: str) -> str | None:
    match = _KEY.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", key).lower())
    return match and match.lastgroup


def _unquote(scalar: str) -> str:
    if scalar[0] not in "\"'":
        return scalar
    return orjson.loads(scalar) if "\\" in scalar and _is_json(scalar) else scalar[1:-1]


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True
