"""Tokens, cost and model of a call, from the names that providers and frameworks give them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from unicodedata import normalize

from loop_pipeline.ingest.values import decoded, first, snake_case, snake_keys

_INPUT = ("input_tokens", "prompt_tokens", "prompt_token_count", "prompt_eval_count", "request_tokens")
_OUTPUT = ("output_tokens", "completion_tokens", "candidates_token_count", "eval_count", "response_tokens")
_COUNTS = (*_INPUT, *_OUTPUT, "cached_tokens", "reasoning_tokens", "total_tokens")
_USAGE = ("usage_details", "usage", "usage_metadata", "token_usage", "usage_object")
_COST = ("cost", "total_cost", "cost_usd", "total_cost_usd", "response_cost", "calculated_total_cost", "spend")
_MODEL = ("model", "model_name", "model_version", "model_id", "model_slug", "provided_model_name")
_DETAILS = ("response_metadata", "llm_output", "metadata", "extra")
_BODIES = ("response", "message", "kwargs", "data")
_OF_A_BODY = {"role", "choices", "candidates", "generations", "response_metadata", *_USAGE}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. ]\d{3})+")
SPENDING_KEYS = {*_COUNTS, *_USAGE, *_COST}


def read_usage(record: object) -> dict[str, Any]:
    """The metadata `usage`, `cost` and `model`, as far as a message, a response or an event has them."""
    if not isinstance(record, Mapping):
        return {}
    fields = snake_keys(record)
    found: dict[str, Any] = {}
    for key in filter(fields.get, _BODIES + _DETAILS):
        found = (usage_of_reply if key in _BODIES else read_usage)(fields[key]) | found
    if not SPENDING_KEYS.isdisjoint(fields):
        usages = [usage for key in _USAGE if isinstance(usage := decoded(fields.get(key)), Mapping)]
        usages.append({key: fields.get(key) for key in _COUNTS})
        if tokens := next(filter(None, map(token_counts, usages)), None):
            found["usage"] = tokens
        if cost := amount(first(fields, *_COST)) or amount(usages[0].get("cost")):
            found["cost"] = cost
    if isinstance(model := first(fields, *_MODEL), str):
        found["model"] = model
    return found


def usage_of_reply(reply: object) -> dict[str, Any]:
    """The same of an API's response. An answer in JSON may name a car's `model` and `cost`, and gives nothing."""
    is_body = isinstance(body := decoded(reply), Mapping) and not _OF_A_BODY.isdisjoint(snake_keys(body))
    return read_usage(body) if is_body else {}


def token_counts(usage: Mapping[str, Any], *, inclusive: bool = False) -> dict[str, int]:
    """Counts in which the input includes the cached tokens, and the output the reasoning tokens.

    Providers differ on that, and a total shows which way one counts. With no total, Anthropic's names mean that cached
    tokens stand apart, unless the convention is known to be `inclusive`.
    """
    counts = dict(_flattened(usage))
    inputs, outputs = first(counts, *_INPUT, "input", "prompt"), first(counts, *_OUTPUT, "output", "completion")
    if not (inputs or outputs):
        return {}
    inputs, outputs = inputs or 0, outputs or 0
    cached, written, reasoning = (
        max((count for name, count in counts.items() if re.search(pattern, name)), default=0)
        for pattern in ("cached|cache_read|cache_hit", "cache_creation|cache_write", "reasoning|thoughts")
    )
    total = first(counts, "total_tokens", "total_token_count", "total")
    anthropic = "input_tokens" in counts and any(re.fullmatch(r"cache_\w+_input_tokens", name) for name in counts)
    unexplained = total - inputs - outputs if total else (cached + written) * (anthropic and not inclusive)
    if unexplained - cached - written in (0, reasoning) or cached > inputs:
        inputs, unexplained = inputs + cached + written, unexplained - cached - written
    if unexplained >= reasoning or reasoning > outputs:
        outputs += reasoning
    details = {"cached_tokens": cached, "reasoning_tokens": reasoning}
    return {"input_tokens": inputs, "output_tokens": outputs} | {name: n for name, n in details.items() if n}


def _flattened(usage: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in usage.items():
        name = prefix + snake_case(str(key)).replace(".", "_")
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}_")
        elif isinstance(value, str) and _GROUPED.fullmatch(cell := normalize("NFKC", value).strip()):
            yield name, int(re.sub(r"\D", "", cell))  # a count has no decimals
        elif (count := amount(value)) is not None and count < 2**53:
            yield name, int(count)


def amount(value: Any) -> float | None:
    """A finite number that is not negative, also from a table's cell."""
    if isinstance(value, str):
        value = normalize("NFKC", value).strip(" $€£¥")
        value = value if _GROUPED.fullmatch(value) else value.replace(",", ".")  # 1,200 could be 1.2 or 1200
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < math.inf and not isinstance(value, bool) else None


def add_usage(metadata: dict[str, Any], more: Mapping[str, Any]) -> None:
    """Add the tokens and the cost of one more call to an event's metadata. The first model stays."""
    for key, value in more.items():
        if key == "usage" and key in metadata:
            total = Counter(metadata[key])
            total.update(value)
            metadata[key] = dict(total)
        elif key == "cost":
            metadata[key] = metadata.get(key, 0) + value
        else:
            metadata.setdefault(key, value)
