"""The parts of a message, and the items beside messages, that are tool calls or their results."""

from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.content import is_content_part, kind_of, text_of
from loop_pipeline.ingest.messages.steps import LoggedStep, read_as, tool_call
from loop_pipeline.ingest.values import as_text, first, snake_keys

_HOSTED = {"mcp_call", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"}
"""OpenAI runs these itself, and puts the result into the call."""
_NAMED_CALLS = {"tool_use", "tool_call", "function_call", "server_tool_use", "mcp_tool_use", "custom_tool_call"}
_OF_ANY_TOOL = {*_NAMED_CALLS, "function", "custom"}
CALLS = {*_NAMED_CALLS, "computer_call", *_HOSTED}
RESULTS = {"tool_result", "tool_error", "tool_return", "tool_call_response", "function_response", "function_result"}
RESULTS |= {"function_call_output", "custom_tool_call_output"}
CALL_ID = ("tool_call_id", "tool_use_id", "call_id", "id")


def tool_result(name: object, output: Any, call_id: object, failed: bool = False) -> LoggedStep:
    metadata: dict[str, Any] = {"tool_call_id": as_text(call_id)} if call_id else {}
    if isinstance(output, dict) and output.keys() == {"type", "value"}:  # the Vercel AI SDK's envelope
        output, failed = output["value"], failed or str(output["type"]).startswith("error")
    if isinstance(output, list) and output and all(map(is_content_part, output)):
        output = "\n".join(text_of(part) for part in output)
    return LoggedStep("tool_result", as_text(output), as_text(name), metadata | ({"is_error": True} if failed else {}))


def tool_step(part: dict[str, Any]) -> LoggedStep | None:
    """A part that is one call, or one result."""
    kind = kind_of(part)
    for key in ("function_call", "tool_use", "function_response", "tool_result"):  # Gemini and Bedrock nest by kind
        if isinstance(part.get(key), dict):
            kind, part = key, snake_keys(part[key])
    if kind in RESULTS:
        output = first(part, "content", "response", "result", "output", "error")
        failed = bool(part.get("is_error")) or part.get("status") == "error" or kind == "tool_error"
        return tool_result(first(part, "name", "tool_name"), output, first(part, *CALL_ID), failed)
    function = part.get("function")
    untyped = (isinstance(function, dict) and "arguments" in function) or {"tool_call_id", "tool_name"} <= part.keys()
    if kind in _HOSTED or (untyped and "state" in part):
        return read_as(read_call(part), _call_and_result(part))
    return read_call(part) if kind in CALLS or untyped else None


def built_in_tool_steps(part: dict[str, Any]) -> list[LoggedStep]:
    """A part that tells of a tool in a shape of its own, as most do that run on the provider's side."""
    kind, call_id = kind_of(part), first(part, *CALL_ID)
    if kind in ("server_tool_call", "builtin_tool_call"):  # OpenTelemetry, LangChain and Pydantic AI
        return [tool_call(first(part, "name", "tool_name"), first(part, kind, "arguments", "args"), call_id)]
    if kind in ("server_tool_call_response", "builtin_tool_return"):
        return [tool_result("", first(part, kind, "response", "content"), call_id)]
    if code := part.get("executable_code"):  # Gemini
        return [tool_call("code_execution", code, None)]
    if isinstance(run := part.get("code_execution_result"), dict):
        return [tool_result("code_execution", run.get("output"), None, run.get("outcome") not in (None, "OUTCOME_OK"))]
    if isinstance(invocation := part.get("tool_invocation"), dict):  # the Vercel AI SDK's messages for the screen
        return _call_and_result(snake_keys(invocation))
    if kind.startswith("tool_") and {"tool_call_id", "state"} <= part.keys():
        return _call_and_result({"name": str(part["type"]).removeprefix("tool-"), **part})
    if "call_id" in part or kind == "local_shell_call_output":  # the Responses API's shell, patches and the like
        if kind.endswith("_call"):
            return _call_and_result(part)
        if kind.endswith("_output"):
            output = "[image]" if kind == "computer_call_output" else first(part, "output", "tools", "result")
            return [tool_result("", output, call_id, part.get("status") == "failed")]
    return []


def read_call(value: object) -> LoggedStep:
    if not isinstance(value, dict):
        raise InvalidInput("a tool call must be an object with a name and arguments")
    call = snake_keys(value)
    inner = first(call, "function", "custom")
    function = inner if isinstance(inner, dict) else call
    built_in = "" if kind_of(call) in _OF_ANY_TOOL else kind_of(call).removesuffix("_call")
    name = first(function, "name", "tool_name") or built_in
    return tool_call(name, first(function, "arguments", "input", "args", "action"), first(call, *CALL_ID))


def _call_and_result(part: dict[str, Any]) -> list[LoggedStep]:
    call = read_call(part)
    named = {key: part[key] for key in ("code", "queries", "operation", "revised_prompt") if part.get(key)}
    if named and call.content == "{}":
        call.content = as_text(named)
    error, output = first(part, "error", "error_text"), first(part, "output", "outputs", "result", "results")
    if output and kind_of(part) == "image_generation_call":
        output = "[image]"
    failed = bool(error) or part.get("status") == "failed"
    if output is None and not failed:
        return [call]
    return [call, tool_result(call.tool_name, error or output, call.call_id, failed)]
