"""The geometry of the dashboard's charts, which its templates draw as SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from loop_pipeline.search.config.versions import ConfigDecision

Row = Mapping[str, Any]

RATES = {
    "accept_rate": "Accept rate",
    "regeneration_rate": "Regeneration rate",
    "mean_coverage": "Citation coverage",
    "rated_share": "Rated share",
}
SCORES = {"score": "Score", "score_without_learning": "Score without learning"}
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 1090, 30, 240
_LABEL_WIDTH = 56


@dataclass(frozen=True)
class Mark:
    x: float
    y: float = 0
    label: str = ""
    note: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    path: str
    points: list[Mark]


@dataclass(frozen=True)
class RateChart:
    series: list[Series]
    levels: list[Mark]
    dates: list[Mark]
    changes: list[Mark]


def rate_chart(
    daily: Mapping[date, Row],
    labels: Mapping[str, str],
    changes: Sequence[ConfigDecision],
    today: date,
    days: int,
    of: str,
) -> RateChart:
    """A line for each labelled rate, with a gap for a day without, and a marker on each day that changed the version.

    A day's `total` is a count `of` something.
    """
    span = [today - timedelta(back) for back in reversed(range(days))]
    xs = {day: round(_LEFT + (_RIGHT - _LEFT) * (index + 0.5) / days, 1) for index, day in enumerate(span)}

    series = []
    for name, label in labels.items():
        points, path = [], ""
        for day in sorted(daily.keys() & xs.keys()):
            note = f"{day}: {label.lower()} {daily[day][name]:.0%}, from {daily[day]['total']:,} {of}"
            points.append(Mark(xs[day], _height(daily[day][name]), note=note))
            path += f"{'L' if path and day - timedelta(1) in daily else 'M'}{points[-1].x} {points[-1].y}"
        series.append(Series(name, path, points))

    markers: list[Mark] = []
    free_until = float("inf")
    for day in reversed(span):  # where labels would overlap, the later one stays
        if made := [change for change in changes if change.decided_at.date() == day]:
            fits = xs[day] <= free_until
            note = "\n".join(f"{change.active}: {change.reason}" for change in made)
            markers.append(Mark(xs[day], label=made[-1].active if fits else "", note=note))
            free_until = xs[day] - _LABEL_WIDTH if fits else free_until

    levels = [Mark(_LEFT, _height(level / 4), f"{level / 4:.0%}") for level in range(5)]
    dates = [Mark(xs[day], _BOTTOM, f"{day:%b} {day.day}") for day in span[:: -max(1, days // 7)]]
    return RateChart(series, levels, dates, markers)


def _height(rate: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * rate, 1)


@dataclass(frozen=True)
class Bar:
    kind: str
    x: float
    y: float
    width: float
    height: float
    note: str


def score_chart(bins: Sequence[Row]) -> tuple[list[Bar], list[Mark]]:
    """Stacked bars, and the ticks below them."""
    kinds, left, width, bottom, height = ("accepted", "rejected", "unrated"), 16, 480, 190, 180
    tallest = max([1, *(sum(row[f"{kind}_searches"] for kind in kinds) for row in bins)])
    bars = []
    for row in bins:
        start, top = row["score_from"], float(bottom)
        scores = f"{start:.2f} to {start + 0.05:.2f}" if start < 1 else "1 or more, as in keyword mode"
        for kind in kinds:
            if count := row[f"{kind}_searches"]:
                size = height * count / tallest
                top -= size
                bars.append(Bar(kind, left + start * width, top, 0.045 * width, size, f"{scores}: {count:,} {kind}"))
    return bars, [Mark(left + width * n / 5, bottom, f"{n / 5:g}" if n < 5 else "1+") for n in range(6)]
