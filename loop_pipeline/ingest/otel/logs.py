"""Messages that an instrumentation sent as log records, and not in the span of their call."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from loop_pipeline.ingest.messages.steps import first_choice, linked
from loop_pipeline.ingest.otel.spans import Span


def with_logs_merged(spans: list[Span]) -> list[Span]:
    """Each log record joins the span that it names. Where that was not sent, its records stand in for it."""
    by_id = {span.span_id: span for span in spans if span.kind != "log"}
    logs = defaultdict(list)
    for log in sorted((span for span in spans if span.kind == "log"), key=lambda log: (log.start, log.span_id)):
        logs[log.parent_id or log.span_id].append(log)
    for span_id, records in logs.items():
        calls = _calls(records)
        owner = by_id.get(span_id)
        if (
            owner
            and len(calls) == 1
            and owner.kind != "tool"
            and (owner.kind == "model" or not owner.holds_conversation)
        ):
            [call] = calls
            said: dict[str, Any] = {"inputs": owner.inputs or call.inputs, "outputs": owner.outputs or call.outputs}
            by_id[span_id] = replace(
                owner, kind="model", tools=owner.tools or call.tools, usage=call.usage | owner.usage, **said
            )
        else:
            by_id |= {call.span_id: call for call in calls}
    return list(by_id.values())


def _calls(records: list[Span]) -> list[Span]:
    """A prompt's messages are followed by its choices. One span, such as an agent's, may have made several calls."""
    groups: list[list[Span]] = []
    for record in records:
        if not groups or (record.inputs and groups[-1][-1].outputs):
            groups.append([])
        groups[-1].append(record)
    return [
        replace(
            group[0],
            kind="model",
            end=group[-1].end,
            usage={key: value for record in group for key, value in record.usage.items()},
            inputs=linked(step for record in group for step in record.inputs),
            outputs=linked(first_choice([record.outputs for record in group if record.outputs])),
        )
        for group in groups
    ]
