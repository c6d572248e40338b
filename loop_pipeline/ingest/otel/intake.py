"""Spans are stored as they come, and a trace's events are made from all of its spans."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Any

from pydantic import TypeAdapter

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.formats.format import well_shaped
from loop_pipeline.ingest.otel import otlp
from loop_pipeline.ingest.otel.assembly import assemble
from loop_pipeline.ingest.otel.spans import Span
from loop_pipeline.ingest.values import as_json
from loop_pipeline.ingest.writing.group_commit import GroupCommit
from loop_pipeline.ingest.writing.planning import InsertPlan, by_unit, plan_insert
from loop_pipeline.ingest.writing.stored import StoredUnits
from loop_pipeline.ingest.writing.validation import EventRow, Validator
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import forgotten_among

_SPAN = TypeAdapter(Span)
_ROWS = """
SELECT span_trace, span_id, trace_id, user_id, span, checksum FROM spans WHERE span_trace IN traces
ORDER BY received_at DESC, checksum
"""
_EARLIEST = """
SELECT span_trace, min(started_at) AS start, trace_id FROM spans WHERE trace_id IN sessions
GROUP BY trace_id, span_trace ORDER BY start, span_trace
"""
_DUE = """
SELECT span_trace AS unit_id, cityHash64(checksum) AS item, toDate(due_at) AS day, due_at AS stored_at
FROM spans WHERE due_at <= now64(6)
"""
_DROP_SPANS = """
DELETE FROM spans WHERE span_trace IN {span_traces:Array(String)} AND checksum IN {checksums:Array(String)}
"""
_DROP_EVENTS = """
DELETE FROM events WHERE unit_id IN {unit_ids:Array(String)} AND concat(unit_id, event_id) IN {keys:Array(String)}
"""


def check_span(span: Span, validator: Validator) -> Span:
    """Raises `InvalidInput` for a span that could not become events later."""
    common = {"trace_id": span.session_id or span.span_trace, "user_id": span.user_id}
    with well_shaped(f"span {span.span_id!r:.40}"):
        validator.check({**common, "event_type": "error", "content": span.error, "metadata": {"tools": span.tools}})
        for step in span.inputs + span.outputs:
            validator.check({**vars(step), **common, "timestamp": span.start})
        if span.outputs:
            validator.check({**common, "event_type": "error", "content": "", "timestamp": span.end})
        as_json(span)
    return span


def read_request(request: dict[str, Any], validator: Validator) -> tuple[list[Span], list[tuple[str, object]]]:
    """The good spans or log records of an OTLP request, and the bad ones with their reasons."""
    spans: list[Span] = []
    refused: list[tuple[str, object]] = []
    for raw in otlp.flat_records(request):
        try:
            spans.append(span := check_span(otlp.read_record(raw), validator))
            refused += [(f"span {span.span_id!r:.40}: {span.fault}", raw)] if span.fault else []
        except InvalidInput as error:
            refused.append((str(error), raw))
    return spans, refused


@GroupCommit
def receive_spans(store: Store, requests: list[list[Span]]) -> list[None]:
    """Store the spans of a live request. A trace becomes events once its root, which ends last, is here."""
    make_events(store, store.settings, store_spans(store, store.settings, chain.from_iterable(requests)))
    return [None] * len(requests)


def store_spans(store: Store, settings: Settings, spans: Iterable[Span]) -> set[str]:
    """Store what is new, and name the traces that have their root."""
    arrived: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in spans:
        if span.kind != "log" or span.holds_conversation:  # most of an application's log is about other things
            arrived[span.span_trace][span.span_id] = span
    rows = store.query(_ROWS, traces=set(arrived))
    stored = _traces(rows)
    traces = {span_trace: list((stored.get(span_trace, {}) | new).values()) for span_trace, new in arrived.items()}
    labels = {span_trace: _labels(members) for span_trace, members in traces.items()}
    forgotten = forgotten_among(store, {label["trace_id"] for label in labels.values()}, "unit")
    rooted = {span_trace for span_trace, members in traces.items() if not all(span.parent_id for span in members)}

    # `loop forget` goes by the labels, and takes a trace's other spans along. So a row that was stored before a later
    # span named the session or the user can stay. Only one whose label is wrong has to be written again.
    wrong = [row for row in rows if _is_mislabelled(row, labels[row["span_trace"]], forgotten)]
    outdated = {row["checksum"] for row in wrong}
    newest = {(row["span_trace"], row["span_id"]): row for row in reversed(rows)}.values()
    present = {(row["span_trace"], row["span"]) for row in newest if row["checksum"] not in outdated}
    now, new_rows = store.now(), []
    for span_trace, members in traces.items():
        due = now + timedelta(seconds=0 if span_trace in rooted else settings.span_wait_seconds)
        for span in members if labels[span_trace]["trace_id"] not in forgotten else ():
            row = {"span_trace": span_trace, "span_id": span.span_id, **labels[span_trace], "span": as_json(span)}
            if (span_trace, row["span"]) not in present:
                new_rows.append(
                    row | {"checksum": content_id(row), "started_at": span.start, "due_at": due, "received_at": now}
                )
    store.insert("spans", new_rows, coalesce=True)
    if wrong:
        store.execute(_DROP_SPANS, span_traces=sorted({row["span_trace"] for row in wrong}), checksums=sorted(outdated))
    return rooted


def _is_mislabelled(row: dict[str, str], label: dict[str, str], forgotten: set[str]) -> bool:
    fits = row["trace_id"] in (label["trace_id"], row["span_trace"]) and row["user_id"] in (label["user_id"], "")
    return not fits or label["trace_id"] in forgotten


def make_events(store: Store, settings: Settings, span_traces: set[str]) -> InsertPlan:
    """Bring the traces' events in line with their spans. Events that late spans contradict are replaced."""
    if not span_traces:
        return InsertPlan()
    traces = _traces(store.query(_ROWS, traces=span_traces))
    sessions = {span.session_id for members in traces.values() for span in members.values()} - {""}
    in_order = defaultdict(list)
    for row in store.query(_EARLIEST, sessions=sessions) if sessions else ():
        in_order[row["trace_id"]].append(row["span_trace"])
    # Only a session's first trace keeps the history that it was sent. One that has lost that place is made again.
    openers = {members[0] for members in in_order.values()}
    displaced = {
        next((other for other in members if other not in span_traces), members[0])
        for members in in_order.values()
        if members[0] in span_traces
    }
    if displaced - span_traces:
        traces |= _traces(store.query(_ROWS, traces=displaced - span_traces))

    validator = Validator(settings)
    events, units = [], set(traces)
    for span_trace, members in traces.items():
        label = _labels(list(members.values()))
        with_history = span_trace in openers or label["trace_id"] not in in_order
        events += _events(validator, span_trace, list(members.values()), label, with_history)
        units.add(label["trace_id"])

    stored, now = StoredUnits.read(store, units, events)
    wanted = {event.event_id for event in events}
    stale = [
        {"unit_id": unit_id, "event_id": event_id}
        for unit_id, present in stored.events.items()
        for event_id in present
        if event_id not in wanted and event_id.rpartition(":span:")[0] in traces
    ]
    if stale:
        store.insert("retracted_events", stale)  # so that what they taught goes too
        keys = [row["unit_id"] + row["event_id"] for row in stale]
        store.execute(_DROP_EVENTS, unit_ids=sorted({row["unit_id"] for row in stale}), keys=keys)
        for row in stale:
            del stored.events[row["unit_id"]][row["event_id"]]
    plan = plan_insert(by_unit(events), stored, now, settings.default_user)
    store.insert("events", plan.new, coalesce=True)
    return plan


def span_stage(store: Store, settings: Settings) -> Stage:
    """Makes events of the traces whose root never came, and of those that a crash or a race left half done."""
    return Stage("spans", _DUE, partial(_work, store, settings), batch_size=200, derived=True)


def _work(store: Store, settings: Settings, batch: Batch) -> Report:
    return Report(Counter(events_from_spans=len(make_events(store, settings, batch.unit_ids).new)))


def _traces(rows: list[dict[str, str]]) -> dict[str, dict[str, Span]]:
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for row in rows:
        if row["span_id"] not in traces[row["span_trace"]]:
            traces[row["span_trace"]][row["span_id"]] = _SPAN.validate_json(row["span"])
    return dict(traces)


def _labels(spans: list[Span]) -> dict[str, str]:
    ordered = sorted(spans, key=lambda span: (bool(span.parent_id), span.start, span.span_id))
    return {
        "trace_id": next((span.session_id for span in ordered if span.session_id), ordered[0].span_trace),
        "user_id": next((span.user_id for span in ordered if span.user_id), ""),
    }


def _events(
    validator: Validator, span_trace: str, spans: list[Span], label: dict[str, str], with_history: bool
) -> list[EventRow]:
    events, so_far = [], ""
    for entry in assemble(spans, with_history=with_history):
        event = validator.check({**vars(entry.step), **label, "timestamp": entry.time})
        so_far = content_id(so_far, event.digest())
        event.event_id = f"{span_trace}:span:{so_far[:16]}"
        events.append(event.with_metadata(entry.usage))
    return events
