"""The exports of ChatGPT, Claude.ai and Open WebUI. Each holds a conversation as a tree of messages."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.conversations import TimedStep, event_rows, timed_steps
from loop_pipeline.ingest.formats.format import Format, Record
from loop_pipeline.ingest.messages.content import text_of
from loop_pipeline.ingest.messages.steps import LoggedStep
from loop_pipeline.ingest.values import as_text, decoded, first, snake_case, snake_keys, zoned_time

_MARKUP = re.compile(
    r'\ue200(?:entity\ue202\["[^"]*", ?"([^"]*)")?[^\ue201]*\ue201|【\d+(?::\d+)?†[^】]*】|[\ue203-\ue206]'
)
"""ChatGPT's citations and widgets. That of an entity stands for its name."""
_THUMBS = {1: "positive", -1: "negative"}


@dataclass(eq=False)
class _Node:
    parent_id: str | None
    from_user: bool
    time: datetime | None
    steps: list[LoggedStep]


def _node(parent_id: str | None, role: str, time: object, messages: list[Record]) -> _Node:
    steps = [each.step for each in timed_steps(messages)]
    return _Node(parent_id, snake_case(role) in ("user", "human"), zoned_time(time or None), steps)


def _tree_rows(record: Record, nodes: dict[str, _Node], current_id: str | None) -> list[Record]:
    """The current branch, or else the newest. Before each answer stand those that were regenerated in its favour.

    A branch that starts with a user's message is left out, since the user edited that message.
    """
    oldest_first = sorted(nodes, key=lambda key: time.timestamp() if (time := nodes[key].time) else 0)
    children: dict[str | None, list[str]] = defaultdict(list)
    for key in oldest_first:
        children[nodes[key].parent_id].append(key)
    leaves = [key for key in oldest_first if key not in children]
    branch: dict[str, _Node] = {}
    at = current_id if current_id in nodes else leaves[-1] if leaves else None
    while at in nodes and at not in branch:
        branch[at], at = nodes[at], nodes[at].parent_id
    if at in branch or (nodes and not branch):
        raise InvalidInput("the messages' parents form a circle")

    steps: list[TimedStep] = []
    time, asked = None, False
    for key, node in reversed(branch.items()):
        for other in children[node.parent_id] if asked and not node.from_user else ():
            if other != key and (answer := _answer_from(other, nodes, children)):
                answer.append(LoggedStep("feedback", "regenerated", metadata={"replaced": True}))
                steps += [TimedStep(step, time) for step in answer]
        time = max(filter(None, (time, node.time)), default=None)  # the clocks of browser and server differ
        steps += [TimedStep(step, time) for step in node.steps]
        asked |= node.from_user
    return event_rows(record, steps)


def _answer_from(key: str | None, nodes: dict[str, _Node], children: dict[str | None, list[str]]) -> list[LoggedStep]:
    """The agent's steps from this message up to the user's next one."""
    steps: list[LoggedStep] = []
    while key is not None and not nodes[key].from_user:
        steps += nodes[key].steps
        key = next(reversed(children.get(key, [])), None)
    return steps if any(step.event_type == "llm_response" and step.content for step in steps) else []


def _read_chatgpt(chat: Record) -> list[Record]:
    nodes = {}
    for key, node in chat["mapping"].items():
        message = node.get("message") or {}
        role = snake_case(message["author"]["role"]) if message else ""
        messages = _chatgpt_messages(role, message) if message else []
        nodes[key] = _node(node.get("parent"), role, message.get("create_time"), messages)
    about = {"id": first(chat, "conversation_id", "id"), "title": chat.get("title"), "created": chat.get("create_time")}
    return _tree_rows(about, nodes, chat.get("current_node"))


def _chatgpt_messages(role: str, message: Record) -> list[Record]:
    content, metadata = message.get("content") or {}, message.get("metadata") or {}
    parts = content.get("parts") or [first(content, "text", "result", "user_instructions", "user_profile")]
    texts = [
        part.get("text") or text_of({"type": part.get("content_type")}) if isinstance(part, dict) else part
        for part in parts
    ]
    text = _MARKUP.sub(lambda found: found[1] or "", "\n".join(filter(None, map(as_text, texts))))
    kind, recipient = content.get("content_type"), message.get("recipient") or "all"
    if role == "tool":
        failed = kind == "system_error" or (metadata.get("aggregate_result") or {}).get("in_kernel_exception")
        return [{"role": role, "name": message["author"].get("name"), "content": text, "is_error": failed}]
    if kind == "user_editable_context" or metadata.get("is_visually_hidden_from_conversation"):
        return [{"role": "system", "content": text}]
    reply = {"role": role, "content": None, "model": metadata.get("model_slug") if role == "assistant" else None}
    if kind == "thoughts":
        return [reply | {"reasoning": [thought.get("content") for thought in content.get("thoughts") or []]}]
    if role == "assistant" and recipient != "all":
        arguments = text if isinstance(decoded(text), dict) else {"code" if kind == "code" else "text": text}
        return [reply | {"tool_calls": [{"name": recipient, "arguments": arguments}]}]
    return [reply | {"content": text}]


def _read_claude(chat: Record) -> list[Record]:
    nodes, previous = {}, None
    for number, message in enumerate(chat["chat_messages"]):
        parts = [_claude_part(part) for part in message.get("content") or [] if part.get("type") != "token_budget"]
        files = [{"type": "file"}] if first(message, "attachments", "files") else []
        said = {"role": message["sender"], "content": files + (parts or [message.get("text")])}
        parent_id, previous = message.get("parent_message_uuid", previous), message.get("uuid") or str(number)
        nodes[previous] = _node(parent_id, message["sender"], message.get("created_at"), [said])
    user_id = (chat.get("account") or {}).get("uuid")
    about = {"id": chat["uuid"], "user_id": user_id, "title": chat.get("name"), "model": chat.get("model")}
    return _tree_rows(about, nodes, chat.get("current_leaf_message_uuid"))


def _claude_part(part: Record) -> Record:
    if part.get("type") == "tool_result" and isinstance(part.get("content"), list):
        return part | {"content": "\n".join(map(text_of, part["content"]))}
    return part | {"type": "text"} if part.get("type") == "voice_note" else part


def _is_open_webui(record: Record) -> bool:
    chat = record["chat"] if isinstance(record.get("chat"), dict) else record
    return isinstance(history := chat.get("history"), dict) and isinstance(history.get("messages"), dict)


def _read_open_webui(raw: Record) -> list[Record]:
    chat, nodes = raw.get("chat") or raw, {}
    for key, message in chat["history"]["messages"].items():
        said = [message]
        if not message.get("content") and isinstance(message.get("output"), list):  # items of the Responses API
            said = [*message["output"], message | {"content": ""}]
        node = nodes[key] = _node(message.get("parentId"), message["role"], message.get("timestamp"), said)
        if error := message.get("error"):
            node.steps.append(LoggedStep("error", as_text(error.get("content") if isinstance(error, dict) else error)))
        if thumb := _THUMBS.get((message.get("annotation") or {}).get("rating") or 0):
            node.steps.append(LoggedStep("feedback", thumb))
    fields = snake_keys(chat) | snake_keys(raw)
    about = {key: fields.get(key) for key in ("id", "user_id", "title")}
    about["id"] = about["id"] or next(iter(nodes), None)
    return _tree_rows(about, nodes, chat["history"].get("currentId"))


def _is_chatgpt(record: Record) -> bool:
    return isinstance(record.get("mapping"), dict) and ("title" in record or "current_node" in record)


CHATGPT = Format("chatgpt", _is_chatgpt, _read_chatgpt)
CLAUDE_AI = Format("claude-ai", lambda record: {"uuid", "chat_messages"} <= record.keys(), _read_claude)
OPEN_WEBUI = Format("open-webui", _is_open_webui, _read_open_webui)
