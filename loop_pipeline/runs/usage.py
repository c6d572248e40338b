"""The tokens and the cost of a run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeGuard

from loop_pipeline.runs.events import Event

_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")


@dataclass(frozen=True)
class Usage:
    """Each figure is None where the log does not have it."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None


def read_usage(events: list[Event]) -> Usage:
    """The latest total that was logged for the whole run, or else the sum over its events."""
    own, totals = _objects(events, "usage"), _objects(events, "run_usage")
    tokens = [_total([each.get(name) for each in own], [each.get(name) for each in totals]) for name in _TOKENS]
    counts = dict(zip(_TOKENS, (None if count is None else round(count) for count in tokens), strict=True))
    cost = _total([e.metadata.get("cost") for e in events], [e.metadata.get("run_cost") for e in events])
    return Usage(**counts, cost=cost)


def _objects(events: list[Event], key: str) -> list[Mapping[str, Any]]:
    return [value for event in events if isinstance(value := event.metadata.get(key), Mapping)]


def _total(parts: list[object], totals: list[object]) -> float | None:
    summed, stated = ([each for each in values if _is_amount(each)] for values in (parts, totals))
    return stated[-1] if stated else math.fsum(summed) if summed else None


def _is_amount(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**53
