"""Writes out relative dates, which mean something else on the day that they are read."""

import re
from collections.abc import Callable
from datetime import date, timedelta

_MONTHS = ("January February March April May June July August September October November December").split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = {"a": 1, "an": 1} | {
    word: number
    for number, word in enumerate("one two three four five six seven eight nine ten eleven twelve".split(), 1)  # noqa: SIM905
}
_STEPS = {"last": -1, "this": 0, "next": 1}
_DAYS = {"the day before yesterday": -2, "yesterday": -1, "today": 0, "tomorrow": 1, "the day after tomorrow": 2}
_COUNT, _UNIT = rf"\d{{1,3}}|{'|'.join(_COUNTS)}", "day|week|month|year"
_ENGLISH = re.compile(
    rf"""(?ix)(?P<after>\b(?:since|until|till|by|from|before|after|of|for)\ )?(?<!the\ )(?<!my\ )\b(?:
        (?P<day>{"|".join(map(re.escape, _DAYS))})
        | (?P<step>last|this|next)\ (?P<name>week|month|year|(?-i:{"|".join(_MONTHS)})|{"|".join(_WEEKDAYS)})
        | (?P<back>{_COUNT})\ (?P<back_unit>{_UNIT})s?\ ago | in\ (?P<on>{_COUNT})\ (?P<on_unit>{_UNIT})s?
    )\b(?!['’]s)"""
)

_JAPANESE_WORDS = {
    "day": {"一昨日": -2, "おととい": -2, "昨日": -1, "今日": 0, "本日": 0, "明後日": 2, "明日": 1},
    "week": {"先々週": -2, "先週": -1, "今週": 0, "再来週": 2, "来週": 1},
    "month": {"先々月": -2, "先月": -1, "今月": 0, "再来月": 2, "来月": 1},
    "year": {"一昨年": -2, "去年": -1, "昨年": -1, "今年": 0, "再来年": 2, "来年": 1},
}
_JAPANESE_STEPS = {word: (unit, step) for unit, words in _JAPANESE_WORDS.items() for word, step in words.items()}
_JAPANESE_UNITS = {"日": "day", "週": "week", "年": "year"}
_JAPANESE = re.compile(
    rf"(?P<word>{'|'.join(_JAPANESE_STEPS)})(?:の(?=\d+[月日]))?"
    r"|(?<!\d)(?P<count>\d{1,3})(?P<unit>日|週間|[かヶカケ]月|年)(?P<way>[前後])"
)

_IN_ENGLISH: dict[str, Callable[[date], tuple[str, str]]] = {
    "day": lambda day: ("on", day.isoformat()),
    "week": lambda day: ("in", f"the week of {day.isoformat()}"),
    "month": lambda day: ("in", f"{_MONTHS[day.month - 1]} {day.year}"),
    "year": lambda day: ("in", str(day.year)),
}
_IN_JAPANESE = {
    "day": "{0.year}年{0.month}月{0.day}日",
    "week": "{0.year}年{0.month}月{0.day}日の週",
    "month": "{0.year}年{0.month}月",
    "year": "{0.year}年",
}


def resolve_dates(text: str, today: date) -> str:
    """Said in March 2025, "last May" is "in May 2024", and 「去年の5月」 is 「2024年5月」."""
    text = _ENGLISH.sub(lambda match: _english(match, today), text)
    return _JAPANESE.sub(lambda match: _japanese(match, today), text)


def _english(match: re.Match[str], today: date) -> str:
    if match["day"]:
        unit, day = "day", today + timedelta(_DAYS[match["day"].lower()])
    elif match["step"]:
        unit, day = _named(match["name"], _STEPS[match["step"].lower()], today)
    else:
        count, unit = (match["back"] or match["on"]).lower(), (match["back_unit"] or match["on_unit"]).lower()
        day = _shifted(today, unit, (_COUNTS.get(count) or int(count)) * (-1 if match["back"] else 1))
    preposition, written = _IN_ENGLISH[unit](day)
    return f"{match['after'] or (preposition.title() if match[0][0].isupper() else preposition) + ' '}{written}"


def _named(name: str, step: int, today: date) -> tuple[str, date]:
    """The last May is the latest that is over, and the next is the first that has not begun."""
    if name in _MONTHS:
        return "month", _shifted(today, "month", _nearest(_MONTHS.index(name) + 1 - today.month, 12, step))
    if name.lower() in _WEEKDAYS:
        return "day", today + timedelta(_nearest(_WEEKDAYS.index(name.lower()) - today.weekday(), 7, step))
    return name.lower(), _shifted(today, name.lower(), step)


def _nearest(ahead: int, cycle: int, step: int) -> int:
    return {-1: ahead % cycle - cycle, 0: ahead, 1: ahead % cycle or cycle}[step]


def _japanese(match: re.Match[str], today: date) -> str:
    if match["word"]:
        unit, step = _JAPANESE_STEPS[match["word"]]
    else:
        unit = _JAPANESE_UNITS.get(match["unit"][0], "month")
        step = int(match["count"]) * (-1 if match["way"] == "前" else 1)
    return _IN_JAPANESE[unit].format(_shifted(today, unit, step))


def _shifted(today: date, unit: str, count: int) -> date:
    """A week is given by its Monday."""
    if unit in ("day", "week"):
        return today + timedelta(count if unit == "day" else 7 * count - today.weekday())
    year, month = divmod(12 * today.year + today.month - 1 + count * (12 if unit == "year" else 1), 12)
    return date(year, month + 1, 1)
