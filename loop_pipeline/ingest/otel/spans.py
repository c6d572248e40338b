"""A span, cut down to what it says about a conversation, from the attributes of any convention."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from loop_client.values import as_id
from loop_pipeline.ingest.messages.dialects import is_message, read_message
from loop_pipeline.ingest.messages.payloads import is_cut_off, read_payload, system_in, tools_in, unpacked
from loop_pipeline.ingest.messages.steps import LoggedStep, all_redacted, linked, tool_call, unredacted
from loop_pipeline.ingest.messages.tool_parts import tool_result
from loop_pipeline.ingest.messages.tools import tool_definitions
from loop_pipeline.ingest.messages.usage import amount, token_counts, usage_of_reply
from loop_pipeline.ingest.otel.attributes import Attributes, listed, without_wrapper
from loop_pipeline.ingest.values import as_text, decoded, first

Kind = Literal["model", "tool", "wrapper", "score", "log", "other"]
"""A wrapper is an agent or a chain: its input and output are what the user said and got."""

_KINDS: dict[Kind, str] = {
    "model": "llm generation chat chat_model text_completion generate_content completion call_llm response",
    "tool": "tool execute_tool ai.toolcall",
    "other": "embedding embeddings retriever retrieval reranker rerank guardrail evaluator event create_agent "
    "ai.embed ai.embedmany doembed prompt parser memory",
    "wrapper": "agent chain workflow task invoke_agent invoke_workflow",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_KIND_OF |= {"dogenerate": "model", "dostream": "model"}
_KIND_KEYS = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "ai.operationId",
    "langfuse.observation.type",
    "traceloop.span.kind",
    "llm.request.type",
    "mlflow.spanType",
)
_SESSION = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "ai.telemetry.metadata.sessionId",
    "traceloop.association.properties.session_id",
)
_USER = (
    "user.id",
    "enduser.id",
    "langfuse.user.id",
    "ai.telemetry.metadata.userId",
    "traceloop.association.properties.user_id",
)
_INPUT = ("input.value", "langfuse.observation.input", "traceloop.entity.input", "langfuse.trace.input")
_OUTPUT = ("output.value", "langfuse.observation.output", "traceloop.entity.output", "langfuse.trace.output")
_MLFLOW = {
    "mlflow.spanInputs": "input.value",
    "mlflow.spanOutputs": "output.value",
    "mlflow.llm.model": "llm.model_name",
}
_PROMPT = ("gen_ai.input.messages", "ai.prompt.messages", "ai.prompt", "gen_ai.prompt", "gcp.vertex.agent.llm_request")
_COMPLETION = ("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response", "final_result")
_TOOL_NAME = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name", "traceloop.entity.name")
_TOOL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "ai.toolCall.args",
    "ai.toolCall.input",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "ai.toolCall.result",
    "ai.toolCall.output",
    "tool_response",
    "gcp.vertex.agent.tool_response",
)
_TOKENS = ("gen_ai.usage.", "llm.token_count.", "ai.usage.", "llm.usage.", "gen_ai.aggregated_usage.")
_COST = ("gen_ai.usage.cost", "gen_ai.usage.total_cost", "gen_ai.cost.total_cost", "llm.cost.total", "operation.cost")
_MODEL = (
    "gen_ai.response.model",
    "ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "ai.model.id",
    "langfuse.observation.model.name",
)
_VERSION = ("gen_ai.agent.version", "agent_version", "langfuse.version", "langfuse.release", "service.version")
_TOOLS = ("gen_ai.tool.definitions", "ai.prompt.tools", "mlflow.chat.tools")
_SYSTEM = ("gen_ai.system_instructions", "system_prompt")
LONG_ATTRIBUTES = (*_PROMPT, *_COMPLETION, *_ARGUMENTS, *_RESULT, *_TOOLS, *_SYSTEM)
_CUT_OFF = "its messages were cut off: raise the sender's OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, or its own limit on length"
_DROPPED = "the end of its prompt may have been dropped: raise the sender's OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"


@dataclass
class Span:
    span_trace: str
    span_id: str
    parent_id: str
    """Empty for the span that the trace starts from in the sending service."""
    start: datetime
    end: datetime
    kind: Kind = "other"
    session_id: str = ""
    user_id: str = ""
    inputs: list[LoggedStep] = field(default_factory=list)
    outputs: list[LoggedStep] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    error: str = ""
    fault: str = ""
    """Why some of its messages could not be read. The span is kept, for its place in the trace, and reported too."""
    usage: dict[str, Any] = field(default_factory=dict)
    """The metadata `usage`, `cost` and `model`. An outer span may repeat or sum up those of the spans inside it."""
    agent_version: str = ""

    @property
    def holds_conversation(self) -> bool:
        return bool(self.inputs or self.outputs)


def describe(
    span: Span, name: str, attributes: Attributes, events: list[tuple[str, Attributes]], *, dropped: bool = False
) -> Span:
    """Fill in a span that has only its ids, times and error so far. With `dropped`, some attributes were not sent."""
    for _, details in events:  # the conventions let the same attributes stand on an event
        attributes = {**details, **attributes}
    if "mlflow.spanType" in attributes:  # MLflow writes every value as JSON
        attributes = {_MLFLOW.get(key, key): _json_scalar(value) for key, value in attributes.items()}
    span.kind = _kind(name, attributes)
    span.session_id = as_id("the session id", first(attributes, *_SESSION))
    if span.session_id.startswith("resp_"):  # OpenAI's id of the previous response, which some frameworks put there
        span.session_id = ""
    span.user_id = as_id("the user id", first(attributes, *_USER))
    if span.error or "error.type" in attributes:
        span.error = as_text(first(attributes, "exception.message") or span.error or attributes["error.type"])
        if span.error == "Error" and "error.type" in attributes:
            span.error = f"Error: {attributes['error.type']}"
    if span.kind == "tool":
        _describe_tool(span, name, attributes, events)
    elif span.kind != "other":
        _describe_messages(span, attributes, events, dropped)
        span.usage = _usage(attributes, span.kind)
    span.agent_version = as_text(first(attributes, *_VERSION))
    return span


def _json_scalar(value: Any) -> Any:
    is_json = isinstance(value, str) and (value.startswith('"') or value == "null")
    return inner[0] if is_json and isinstance(inner := decoded(f"[{value}]"), list) else value


def _usage(attributes: Attributes, kind: Kind) -> dict[str, Any]:
    """From the attributes of any convention, or else from the body of a model's response."""
    counts = [{k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)} for prefix in _TOKENS]
    counts += [decoded(first(attributes, "langfuse.observation.usage_details", "mlflow.chat.tokenUsage"))]
    tokens = (token_counts(each, inclusive=True) for each in counts if each and isinstance(each, dict))
    costs = decoded(first(attributes, "langfuse.observation.cost_details", "mlflow.llm.cost"))
    cost = first(costs, "total", "total_cost") if isinstance(costs, dict) else first(attributes, *_COST)
    stated = {
        "usage": next(filter(None, tokens), None),
        "cost": amount(cost),
        "model": as_text(first(attributes, *_MODEL)),
    }
    in_body = usage_of_reply(unpacked(first(attributes, *_COMPLETION, *_OUTPUT))) if kind == "model" else {}
    return in_body | {key: value for key, value in stated.items() if value}


def _kind(name: str, attributes: Attributes) -> Kind:
    model = str(first(attributes, "gen_ai.request.model", "llm.model_name"))
    if "embed" in model.lower() or "(merged" in name:  # Google's ADK adds a span that sums up parallel tool calls
        return "other"
    for key in _KIND_KEYS:
        label = str(attributes.get(key, "")).lower()
        if kind := _KIND_OF.get(label) or _KIND_OF.get(label.rpartition(".")[2]):
            return kind
    if first(attributes, *_TOOL_NAME[:-1]):
        return "tool"
    of_a_model = ("gen_ai.prompt", "gen_ai.completion", "gen_ai.request.model", "llm.input_messages", "ai.prompt.mess")
    return "model" if any(key.startswith(of_a_model) for key in attributes) else "wrapper"


def _describe_tool(span: Span, name: str, attributes: Attributes, events: list[tuple[str, Attributes]]) -> None:
    logged = dict(events)
    tool = first(attributes, *_TOOL_NAME) or name.removeprefix("execute_tool ")
    call_id = first(attributes, *_TOOL_ID)
    arguments = first(attributes, *_ARGUMENTS, *_INPUT) or logged.get("gen_ai.tool.message", {}).get("content")
    output = without_wrapper(first(attributes, *_RESULT, *_OUTPUT))
    if output is None:
        output = decoded(logged.get("gen_ai.choice", {}).get("message"))
    result = unpacked(output)
    if isinstance(result, dict) and isinstance(inner := first(result, "kwargs", "data"), dict):
        result = inner
    failed = bool(span.error)
    if isinstance(result, dict) and {"content", "tool_call_id"} <= result.keys():  # LangChain's ToolMessage
        output, call_id, failed = result["content"], result["tool_call_id"], failed or result.get("status") == "error"
    elif isinstance(result, str):
        output = result
    span.inputs = linked([unredacted(tool_call(tool, unpacked(without_wrapper(arguments)), call_id))])
    span.outputs = linked([unredacted(tool_result(tool, output, call_id, failed))])


def _describe_messages(span: Span, attributes: Attributes, events: list[tuple[str, Attributes]], dropped: bool) -> None:
    asked, answered = _logged_messages(attributes, events)
    requests = [without_wrapper(attributes[key]) for key in (*_PROMPT, *_INPUT) if attributes.get(key)]
    request = next((value for value in requests if not is_cut_off(value)), None)
    completion, response = first(attributes, *_COMPLETION), without_wrapper(first(attributes, *_OUTPUT))
    flat_prompt = listed(attributes, "llm.input_messages") or listed(attributes, "gen_ai.prompt")
    flat_completion = listed(attributes, "llm.output_messages") or listed(attributes, "gen_ai.completion")
    text = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    calls = first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")
    vercel = {"role": "assistant", "content": text, "tool_calls": calls}
    is_model = span.kind == "model"

    # An SDK keeps 128 attributes, and a flattened history takes two or more for each message.
    flat, whole = read_payload(flat_prompt or asked, "user"), read_payload(request, "user", of_model=is_model)
    is_partial = bool(flat_prompt) and (dropped or _questions(whole) > _questions(flat))
    if is_partial and not whole and not any(".input_messages.0." in key or ".prompt.0." in key for key in attributes):
        flat, is_partial = read_payload(flat_prompt[1:], "user"), False  # the oldest were dropped, so the end is whole
    span.inputs = whole if is_partial else _legible(flat, whole)
    replies = (flat_completion or answered or [vercel], completion, response)
    if _is_of_responses_api(response):  # its items follow each other, and are no choices
        replies = ([{"type": "message", **reply} for reply in replies[0]], completion, response)
    span.outputs = _legible(*(read_payload(reply, "assistant", of_model=is_model) for reply in replies))

    if not span.inputs and (is_partial or (requests and request is None)):
        span.outputs, span.fault = [], _DROPPED if is_partial else _CUT_OFF  # they could pass for another question's
    elif not span.outputs and (is_cut_off(completion) or is_cut_off(response)):
        span.fault = _CUT_OFF
    if all_redacted(span.inputs + span.outputs):
        span.inputs, span.outputs = [], []
    if span.inputs and not any(step.event_type == "system" for step in span.inputs):
        instructions = None if is_cut_off(given := first(attributes, *_SYSTEM)) else decoded(given)
        messages: list[Any] = instructions if isinstance(instructions, list) else [instructions]
        if not all(map(is_message, messages)):  # the conventions ask for parts, and some senders wrap them
            messages = [{"content": instructions}]
        system = [step for message in messages for step in read_message(message | {"role": "system"})]
        span.inputs[:0] = linked(system) or system_in(request) or (system_in(response) if is_model else [])
    flat_tools = [tool.get("json_schema") for tool in listed(attributes, "llm.tools")]
    defined = first(attributes, *_TOOLS) or flat_tools
    span.tools = tool_definitions(defined or listed(attributes, "llm.request.functions")) or tools_in(request)


def _questions(steps: list[LoggedStep]) -> int:
    return sum(step.event_type == "user_input" for step in steps)


def _legible(*readings: list[LoggedStep]) -> list[LoggedStep]:
    """The first that has steps, and text in them if any has."""
    return min(readings, key=lambda steps: (not steps, all_redacted(steps)))


def _is_of_responses_api(response: object) -> bool:
    return isinstance(body := unpacked(response), dict) and body.get("object") == "response"


def _logged_messages(attributes: Attributes, events: list[tuple[str, Attributes]]) -> tuple[list[Any], list[Any]]:
    """The older GenAI conventions: an event for each message of the prompt, and one for each choice."""
    inline = decoded(attributes.get("events"))  # where Logfire puts them
    if isinstance(inline, list):
        events = [*events, *((str(event.get("event.name")), event) for event in inline if isinstance(event, dict))]
    asked, answered = [], []
    for name, details in events:
        packed = decoded(details.get("gen_ai.event.content"))
        body = packed if isinstance(packed, dict) else details
        if name == "gen_ai.choice":
            message = decoded(body.get("message"))
            inner = message if isinstance(message, dict) else {"content": body.get("message"), **body}
            calls = inner.get("tool_calls") or body.get("tool_calls")
            answered.append({**inner, "role": "assistant", "tool_calls": calls, "message": None})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append({"role": name.split(".")[1], "tool_call_id": body.get("id"), **body})
    return asked, answered
