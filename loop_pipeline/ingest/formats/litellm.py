"""LiteLLM's record of one call: the StandardLoggingPayload of its callbacks, or a row of its spend logs."""

from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.conversations import TimedStep, event_rows, timed_steps, trace_id_of
from loop_pipeline.ingest.formats.format import Format, Record
from loop_pipeline.ingest.messages.payloads import logged_steps, system_in
from loop_pipeline.ingest.messages.steps import LoggedStep, flattened
from loop_pipeline.ingest.messages.usage import read_usage
from loop_pipeline.ingest.values import as_text, as_time, decoded, first, snake_keys

_NO_CHAT = ("embedding", "rerank", "moderation", "image", "transcription", "speech", "batch", "file", "mcp")


def _read(raw: Record) -> list[Record]:
    call = snake_keys(raw)
    if any(word in as_text(call["call_type"]) for word in _NO_CHAT):
        return []
    request = _object(call.get("proxy_server_request"))  # the spend logs keep the prompt only here
    start, end = as_time(call.get("start_time")), as_time(call.get("end_time"))
    trace_id, messages = trace_id_of(call), call.get("messages")
    if not (messages and isinstance(messages, list)):  # a list keeps the id that it has as a plain conversation
        messages = decoded(messages) or first(request, "messages", "input", "prompt")
        trace_id = first(call, "trace_id", "session_id", "request_id") or trace_id
    if not messages:
        raise InvalidInput("the call has no messages: have LiteLLM log them (store_prompts_in_spend_logs)")

    asked = timed_steps(messages if isinstance(messages, list) else [{"role": "user", "content": messages}])
    steps = [TimedStep(step, start) for step in [*system_in(request), *(each.step for each in asked)]]
    if call.get("status") == "failure":
        details = _object(call.get("error_information") or _object(call.get("metadata")).get("error_information"))
        reply = [LoggedStep("error", as_text(call.get("error_str") or details.get("error_message") or "Error"))]
    else:
        reply = logged_steps(call.get("response"), "assistant")
    if opening := next(flattened(reply), None):
        opening.metadata |= read_usage(call)
    steps += [TimedStep(step, end) for step in reply]
    tools = _object(call.get("model_parameters")).get("tools") or request.get("tools")
    user_id = first(call, "user_id", "end_user") or ""
    return event_rows({"id": trace_id, "user_id": user_id, "model": call.get("model"), "tools": tools}, steps)


def _object(value: Any) -> Record:
    return data if isinstance(data := decoded(value), dict) else {}


LITELLM = Format(
    "litellm",
    lambda call: "call_type" in call and not call.keys().isdisjoint(("start_time", "response")),
    _read,
    columns=({"request_id", "call_type", "start_time"},),
)
