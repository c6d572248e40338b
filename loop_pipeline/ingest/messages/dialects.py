"""One chat message, in any provider's dialect.

The dialects (OpenAI chat and Responses, Anthropic, Gemini, Bedrock, LangChain, the Vercel AI SDK, OpenTelemetry's GenAI
conventions) say the same few things under different keys, so one reader knows all the spellings.
"""

from collections.abc import Iterator
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.messages.content import is_content_part, is_text, kind_of, media_mark, text_of, wrapped_text
from loop_pipeline.ingest.messages.markup import spelled_calls, split_tool_blocks
from loop_pipeline.ingest.messages.reasoning import split_reasoning
from loop_pipeline.ingest.messages.steps import (
    LoggedStep,
    MetadataStep,
    RawStep,
    aside,
    is_placeholder,
    note,
    read_as,
    unredacted,
)
from loop_pipeline.ingest.messages.tool_parts import (
    CALL_ID,
    CALLS,
    RESULTS,
    built_in_tool_steps,
    read_call,
    tool_result,
    tool_step,
)
from loop_pipeline.ingest.messages.tools import tool_definitions
from loop_pipeline.ingest.values import as_text, decoded, first, snake_case, snake_keys
from loop_pipeline.runs.events import EventType

_SPEAKERS: dict[EventType, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user_input": ("user", "human", "customer"),
    "llm_response": ("assistant", "ai", "model", "agent", "bot", "chatbot", "gpt", "aimessage_chunk"),
    "tool_result": ("tool", "function", "observation", "ipython", "tool_response", "function_response"),
}
_ROLES = {role: event_type for event_type, roles in _SPEAKERS.items() for role in roles}
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking", "reasoning_content"}
_TOOL_LISTS = {"mcp_list_tools", "additional_tools"}
_UNSAID = {"compaction", "compaction_trigger", "context_compaction", "item_reference", "configuration_update"}
_UNSAID |= {"mcp_approval_request", "mcp_approval_response"}
_ITEMS = CALLS | RESULTS | _THOUGHTS | _TOOL_LISTS | _UNSAID
"""The Responses API lists these beside the messages."""


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    message = _unwrapped(value)
    return "role" in message or _role(message) in _ROLES or _is_item(message)


def read_message(value: object) -> list[LoggedStep]:
    """Its steps as they were logged. `linked` makes the final ones of them."""
    if not isinstance(value, dict):
        raise InvalidInput("a message must be an object with a role and content")
    message = _unwrapped(value)
    if kind_of(message) in _TOOL_LISTS:
        return [note(tools=tool_definitions(message.get("tools")))]
    if first(message, "role", "from") in ("function_call", "tool_call"):  # ShareGPT
        content = first(message, "value", "content")
        thought, content = split_reasoning(content) if isinstance(content, str) else ("", content)
        steps = [*_thought(thought), *spelled_calls(content)]
    elif (role := _role(message)) in _ROLES and not (role == "function_response" and _is_item(message)):
        steps = _said_by(_ROLES[role], message)
    elif _is_item(message):
        steps = list(_parts("llm_response", [message]))
    else:
        fault = f"the role {role[:40]!r} is unknown" if role else "a message has no role"
        raise InvalidInput(f"{fault}: use system, user, assistant or tool")
    return [step if isinstance(step, RawStep) else unredacted(step) for step in steps]


def spelled_parts(content: object) -> list[Any]:
    """Parts that an exporter wrote into a string. Other JSON in a message is just its text."""
    parts = decoded(content) if isinstance(content, str) else None
    if isinstance(parts, list) and all(_is_tool_part(part) or is_content_part(part) for part in parts):
        return parts
    return []


def _said_by(event_type: EventType, message: dict[str, Any]) -> list[LoggedStep]:
    content = first(message, "content", "parts", "contents", "blocks", "text", "value", "message", "refusal")
    parts = content if isinstance(content, list) else [content]
    if event_type == "tool_result" and not any(map(_is_tool_part, parts)):
        failed = bool(message.get("is_error")) or message.get("status") == "error"
        result = tool_result(first(message, "name", "tool_name"), content, first(message, *CALL_ID[:-1]), failed)
        built_in = [step for part in parts if isinstance(part, dict) for step in built_in_tool_steps(snake_keys(part))]
        if isinstance(content, str) and content.lstrip().startswith("<tool_response>"):
            tagged = [each for each in split_tool_blocks(content) if isinstance(each, LoggedStep)]
            return [read_as(result, tagged or [result])]
        return [read_as(result, built_in or [result])]

    extras = message.get("additional_kwargs")
    extras = extras if isinstance(extras, dict) else {}
    thought = first(message, "reasoning_content", "reasoning", "thinking") or extras.get("reasoning_content")
    steps = [*_thought(thought), *_parts(event_type, parts)]
    if content is None and isinstance(audio := message.get("audio"), dict) and audio.get("transcript"):
        steps.append(RawStep(event_type, "", steps=[LoggedStep(event_type, as_text(audio["transcript"]))]))
    calls = decoded(first(message, "tool_calls", "function_call") or extras.get("tool_calls"))
    if calls and not any(step.event_type == "tool_call" for step in steps):
        steps += map(read_call, calls if isinstance(calls, list) else [calls])
    return steps


def _unwrapped(value: dict[str, Any]) -> dict[str, Any]:
    """The message inside a choice, or inside one of LangChain's two serialisations."""
    message = snake_keys(value)
    if isinstance(inner := message.get("message"), dict):
        return {"timestamp": message.get("timestamp"), **_unwrapped(inner)}
    if isinstance(inner := message.get("kwargs"), dict) and isinstance(path := message.get("id"), list) and path:
        return {**snake_keys(inner), "type": str(path[-1]).removesuffix("Chunk").removesuffix("Message")}
    if isinstance(inner := message.get("data"), dict) and _role(message) in _ROLES:
        return {**snake_keys(inner), "type": message.get("type")}
    return message


def _role(message: dict[str, Any]) -> str:
    role = first(message, "role", "from", "speaker", "type") or ""
    return snake_case(str(role)).removeprefix("message_role.").removesuffix("_message")


def _is_item(message: dict[str, Any]) -> bool:
    return kind_of(message) in _ITEMS or bool(built_in_tool_steps(message))


def _is_tool_part(part: object) -> bool:
    return isinstance(part, dict) and tool_step(snake_keys(part)) is not None


def _parts(event_type: EventType, parts: list[Any]) -> Iterator[LoggedStep]:
    """The parts between two tool parts are joined into one text."""
    texts: list[Any] = []
    for raw in parts:
        part = snake_keys(raw) if isinstance(raw, dict) else {}
        if part and (step := tool_step(part)):
            yield from _text_run(event_type, texts)
            texts = []
            yield step
        elif kind_of(part) in _THOUGHTS or part.get("thought") is True or part.keys() == {"reasoning_content"}:
            yield from _thought(first(part, "thinking", "text", "content", "summary", "reasoning_content"))
        else:
            texts.append(raw)
    yield from _text_run(event_type, texts)


def _thought(value: object) -> list[MetadataStep]:
    pieces = value if isinstance(value, list) else [value]
    pieces = [piece.get("reasoningText", piece) if isinstance(piece, dict) else piece for piece in pieces]  # Bedrock
    text = "\n".join(as_text(piece.get("text") if isinstance(piece, dict) else piece) for piece in pieces)
    return [note(thought=text)] if text and not is_placeholder(text) else []


def _text_run(event_type: EventType, parts: list[Any]) -> Iterator[LoggedStep]:
    literal = "\n".join(filter(None, map(text_of, parts)))
    if not literal.strip():
        return
    steps: list[LoggedStep] = []
    text, flowing = "", False
    has_text = any(isinstance(part, dict) and is_text(snake_keys(part)) for part in parts)
    for raw in parts:
        part = snake_keys(raw) if isinstance(raw, dict) else {}
        written = not part or is_text(part) or bool(wrapped_text(part))
        if not written and (built_in := built_in_tool_steps(part)):
            steps += _text(event_type, text) + built_in
            text = ""
        elif written or media_mark(part) or not (has_text or kind_of(part) in _UNSAID):  # alone, data is the message
            if piece := wrapped_text(part) or text_of(raw):
                # A model's text is cut into blocks at any point, as around a citation. A person's are paragraphs.
                runs_on = flowing and written and event_type == "llm_response"
                text += piece if runs_on or not text or text[-1].isspace() or piece[0].isspace() else f"\n{piece}"
                flowing = written
        elif kind_of(part) != "step_start":
            steps.append(aside(raw))
    if all(map(is_placeholder, literal.split("\n"))):
        steps, text = [], literal.partition("\n")[0]
    yield read_as(LoggedStep(event_type, literal), steps + _text(event_type, text))


def _text(event_type: EventType, text: str) -> list[LoggedStep]:
    steps: list[LoggedStep] = []
    for piece in split_tool_blocks(text) if event_type == "llm_response" else [text]:
        if isinstance(piece, LoggedStep):
            steps.append(piece)
            continue
        thought, said = split_reasoning(piece) if event_type == "llm_response" else ("", piece)
        steps += [*_thought(thought), *([unredacted(LoggedStep(event_type, said))] if said.strip() else [])]
    return steps
