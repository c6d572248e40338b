"""OpenTelemetry's spans and log records as JSON: in OTLP requests, and flat, as SDKs and test harnesses print them."""

import re
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from typing import Any

from loop_client.values import as_id
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.formats.format import well_shaped
from loop_pipeline.ingest.otel.attributes import attributes_of, plain_value
from loop_pipeline.ingest.otel.spans import Span, describe
from loop_pipeline.ingest.values import as_json, as_time, decoded, first, snake_keys

SPAN_ENVELOPES, LOG_ENVELOPES = ("resource_spans", "batches"), ("resource_logs",)
ENVELOPE_KEYS = SPAN_ENVELOPES + LOG_ENVELOPES
_LOG_TIMES = ("time_unix_nano", "timestamp", "observed_time_unix_nano", "observed_timestamp")
_REMOTE_PARENT = 0x200
_SERVING = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")


def is_otlp(record: dict[str, Any]) -> bool:
    flat = "attributes" in record and not record.keys().isdisjoint(("span_id", "context"))
    return flat or not record.keys().isdisjoint(ENVELOPE_KEYS)


def is_bare_span(record: dict[str, Any]) -> bool:
    return {"trace_id", "span_id"} <= record.keys() and "content" not in record


def flat_records(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each span or log record of a request, with its resource beside it."""
    request = snake_keys(request)
    if request.keys().isdisjoint(ENVELOPE_KEYS):
        yield request
        return
    logged = Counter[str]()
    for resource in map(snake_keys, first(request, *ENVELOPE_KEYS) or []):
        for scope in map(
            snake_keys, first(resource, "scope_spans", "instrumentation_library_spans", "scope_logs") or []
        ):
            for span in scope.get("spans") or []:
                yield {**snake_keys(span), "resource": resource.get("resource")}
            for log in map(snake_keys, scope.get("log_records") or []):
                logged[owner := str(log.get("span_id"))] += 1  # a coarse clock gives a prompt's messages one time
                yield {"body": None, **log, "resource": resource.get("resource"), "number": logged[owner]}


def read_record(raw: dict[str, Any]) -> Span:
    is_log = "body" in raw
    with well_shaped(f"{'a log record of span' if is_log else 'span'} {raw.get('span_id', '')!r:.40}"):
        return read_log(raw) if is_log else read_span(raw)


def read_span(raw: dict[str, Any]) -> Span:
    ids = {**raw, **(raw.get("context") or {})}
    span_trace, span_id = _hex(ids.get("trace_id")), _hex(ids.get("span_id"))
    start = as_time(first(raw, "start_time_unix_nano", "start_time"))
    if not (span_trace and span_id and start):
        raise InvalidInput("a span needs a trace id, a span id and a start time")
    end = max(start, as_time(first(raw, "end_time_unix_nano", "end_time") or None) or start)
    entry = int(raw.get("flags") or 0) & _REMOTE_PARENT and raw.get("kind") in _SERVING
    parent_id = "" if entry else _hex(first(raw, "parent_span_id", "parent_id"))
    span = Span(span_trace, span_id, parent_id, start, end)

    status = raw.get("status") or {"code": raw.get("status_code"), "message": raw.get("status_message")}
    if str(first(status, "code", "status_code")).upper() in ("2", "ERROR", "STATUS_CODE_ERROR"):
        span.error = first(status, "message", "description") or "Error"
    events = [
        (str(first(event, "name", "event_name")), attributes_of(event))
        for event in first(raw, "events", "span_events") or []
    ]
    attributes = attributes_of(raw.get("resource") or {}) | attributes_of(raw)
    dropped = bool(int(raw.get("dropped_attributes_count") or 0))
    return describe(span, str(raw.get("name", "")), attributes, events, dropped=dropped)


def read_log(raw: dict[str, Any]) -> Span:
    """As a child of the span that it names. It holds one message, or all that went into a call and came out of it."""
    time = next(filter(None, (as_time(raw[key]) for key in _LOG_TIMES if raw.get(key) not in (None, 0, "0"))), None)
    if not time:
        raise InvalidInput("a log record needs a time")
    attributes = attributes_of(raw.get("resource") or {}) | attributes_of(raw)
    name = str(raw.get("event_name") or attributes.get("event.name"))
    body = decoded(plain_value(raw["body"]))
    body = body if isinstance(body, dict) else {"content": body}
    span_trace, parent_id = _hex(raw.get("trace_id")), _hex(raw.get("span_id"))
    key = content_id(as_json([name, body, attributes, time], sort=True))
    span_id = f"{parent_id}:log:{int(raw.get('number') or 0):06d}:{key[:8]}"
    span = Span(span_trace or key, span_id, parent_id, time, time)
    if name.startswith("gen_ai.") or any(attribute.endswith("put.messages") for attribute in attributes):
        describe(span, name, attributes | {"openinference.span.kind": "llm"}, [(name, body)])
    span.kind = "log"
    if span.holds_conversation and not (span_trace and parent_id) and not (span.inputs and span.outputs):
        raise InvalidInput("it names no span, so its message cannot be placed: turn on tracing in the sender")
    return span


def _hex(value: object) -> str:
    """OTLP JSON asks for hex, and protobuf's own JSON writes base64."""
    text = as_id("a span's id", value)
    if re.fullmatch(r"[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{11}=", text):
        text = b64decode(text).hex()
    text = text.lower().removeprefix("0x")
    return text if text.strip("0") else ""
