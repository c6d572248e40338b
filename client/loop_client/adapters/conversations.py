"""Follows the calls of a chat model as conversations: which one a call continues, and what help it gets."""

import asyncio
import json
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from hashlib import sha256
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

from loop_client.background import BackgroundLog
from loop_client.values import as_id, to_json

Message = dict[str, Any]
T = TypeVar("T")
OPEN_CONVERSATIONS = 2_000
"""Past this many, the one that has been quiet longest goes on as a new trace, unless its trace is named."""
HELP_SECONDS = 5
_CALLS = ("function", "tool_use", "function_call", "custom_tool_call")
_asking = ThreadPoolExecutor(32, "loop-client")
logger = logging.getLogger("loop_client")


@contextmanager
def harmless() -> Iterator[None]:
    """No fault of ours may reach the agent."""
    try:
        yield
    except Exception as error:
        logger.warning("A call of the model was not logged, or got no advice: %r", error)


@dataclass(frozen=True)
class TrackedConversation:
    trace_id: str
    user_id: str
    messages: tuple[Message, ...] = ()
    """As they were first logged. The store adds only the end of a conversation that comes back longer."""
    help: str = ""
    """For the user's latest message."""
    chain: str = ""
    """Tells apart the conversations that share a named trace."""


class Recorder:
    """Threads may share one. `help_for` takes a task, a user and a trace, and gives text for the prompt."""

    def __init__(
        self,
        background: BackgroundLog,
        help_for: Callable[[str, str, str], str] | None,
        *,
        trace_id: str,
        user_id: str,
        segment: str,
    ) -> None:
        self._background, self.help_for = background, help_for
        self._trace_id, self._user_id, self._segment = trace_id, user_id, segment
        self._open: OrderedDict[str, list[TrackedConversation]] = OrderedDict()  # several, where users said the same
        self._continued: set[str] = set()
        self._lock = Lock()

    def begin(
        self, messages: list[Any], *, user_id: Any = "", trace_id: Any = "", after: str = "", **fields: Any
    ) -> "ModelCall":
        """`after` names the reply that the messages follow, where the provider keeps the history.

        `fields` are the conversation's `system` and `tools`.
        """
        said: list[Message] = json.loads(to_json(messages))
        user_id, named = self._user_id or as_id("user", user_id), self._trace_id or as_id("trace", trace_id)
        history = 0 if after else max((n for n, each in enumerate(said, 1) if _is_by_the_model(each)), default=0)
        known = self._take_reply(after) if after else self._take(_key(named, user_id, said[:history]))
        conversation = known or TrackedConversation(named or f"chat-{uuid4().hex}", user_id, chain=uuid4().hex)
        new = [each | {"timestamp": _now()} for each in said[history if known else 0 :]]
        conversation = replace(conversation, messages=(*conversation.messages, *new))
        return ModelCall(self, conversation, named, said, next(filter(None, map(_typed, reversed(new))), ""), fields)

    def ask_for_help(self, task: str, conversation: TrackedConversation) -> TrackedConversation:
        if not (self.help_for and task):
            return conversation
        with harmless():
            asked = _asking.submit(self.help_for, task, conversation.user_id, conversation.trace_id)
            return replace(conversation, help=asked.result(HELP_SECONDS))
        return replace(conversation, help="")

    def log(self, conversation: TrackedConversation, fields: dict[str, Any], keys: list[str]) -> None:
        """A later call finds the conversation by any of the keys."""
        ids = {"id": conversation.trace_id, "user_id": conversation.user_id, "segment": self._segment}
        self._background.put(conversation.chain, {**ids, **fields, "messages": conversation.messages})
        with self._lock:
            for key in keys:
                others = self._open.pop(key, [])[-99:]
                self._open[key] = [conversation] if key in self._continued else [*others, conversation]
                self._continued.discard(key)
            while len(self._open) > OPEN_CONVERSATIONS:
                self._continued.discard(self._open.popitem(last=False)[0])

    def _take(self, key: str) -> TrackedConversation | None:
        """The last one stays, so that a call which failed, or whose reply is made again, finds it once more."""
        with self._lock:
            if len(same := self._open.get(key, [])) == 1:
                self._continued.add(key)
            return same.pop(0) if len(same) > 1 else next(iter(same), None)

    def _take_reply(self, reply_id: str) -> TrackedConversation | None:
        """A second call after one reply is a branch: a conversation of its own, with the same history."""
        with self._lock:
            if reply_id not in self._open:
                return None
            known = self._open[reply_id][-1]
            if reply_id in self._continued:
                return replace(known, trace_id=self._trace_id or f"chat-{uuid4().hex}", chain=uuid4().hex)
            self._continued.add(reply_id)
            return known


@dataclass
class ModelCall:
    recorder: Recorder
    conversation: TrackedConversation
    named: str
    said: list[Message]
    task: str
    """What the user has newly typed, if anything."""
    fields: dict[str, Any]

    def with_help(self, messages: list[Any]) -> list[Any]:
        """The request's messages, with advice and memories before the user's latest. These are not logged."""
        self.conversation = self.recorder.ask_for_help(self.task, self.conversation)
        place = max((n for n, each in enumerate(self.said) if _typed(each)), default=None)
        if place is None or not (text := self.conversation.help):
            return messages
        content = self.said[place]["content"]
        if isinstance(content, str):
            content = f"{text}\n\n{content}"
        else:
            first = next(n for n, part in enumerate(content) if "text" in part)
            content = [
                *content[:first],
                content[first] | {"text": f"{text}\n\n{content[first]['text']}"},
                *content[first + 1 :],
            ]
        return [*messages[:place], self.said[place] | {"content": content}, *messages[place + 1 :]]

    def end(self, reply: list[Any], *, reply_ids: tuple[str, ...] = (), **spent: Any) -> None:
        """With no reply, only the request is logged. `spent` is the `usage` and the `model`."""
        replied, self.fields, spent = json.loads(to_json([reply, self.fields, spent]))
        replied = [each | {"timestamp": _now()} for each in replied]
        replied[-1:] = [each | spent for each in replied[-1:]]
        conversation = replace(self.conversation, messages=(*self.conversation.messages, *replied))
        keys = [*reply_ids, _key(self.named, conversation.user_id, [*self.said, *replied])] if replied else []
        self.recorder.log(conversation, self.fields, keys)


def followed(events: Iterator[T], note: Callable[[T], None], end: Callable[[], None]) -> Iterator[T]:
    """The same events. Each is noted, and `end` is called when the stream ends or is dropped."""
    try:
        for event in events:
            with harmless():
                note(event)
            yield event
    finally:
        with harmless():
            end()


async def async_followed(
    events: AsyncIterator[T], note: Callable[[T], None], end: Callable[[], None]
) -> AsyncIterator[T]:
    try:
        async for event in events:
            with harmless():
                note(event)
            yield event
    finally:
        with harmless():
            end()


async def off_the_event_loop(recorder: Recorder, prepare: Callable[[], T]) -> T:
    """Only asking for help waits for the network."""
    return await asyncio.to_thread(prepare) if recorder.help_for else prepare()


def _now() -> str:
    return datetime.now(timezone.utc).isoformat()


def _is_by_the_model(message: Message) -> bool:
    return message.get("role") == "assistant" or message.get("type") in _CALLS


def _typed(message: Message) -> str:
    """The text of a user's message. Anthropic's results of tools have that role too, and no text of their own."""
    content = message.get("content") if message.get("role") == "user" else None
    parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content or []]
    return "\n".join(parts).strip()


def _key(trace_id: str, user_id: str, messages: list[Message]) -> str:
    """Equal for a history however it is sent back. In a named trace the last reply is enough, so it may be trimmed."""
    spoken = [each for each in messages if each.get("role") not in ("system", "developer")]
    words = list(_words(spoken[-1:] if trace_id else spoken))
    return sha256(to_json([trace_id, user_id, words]).encode()).hexdigest()


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split()
    elif isinstance(value, list):
        for member in value:
            yield from _words(member)
    elif isinstance(value, dict) and value.get("type") != "reasoning":
        is_call = value.get("type") in _CALLS or "function" in value
        names = [value.get("call_id") or value.get("id")] if is_call else []
        yield from _words(names or [value.get(key) for key in ("text", "content", "output", "tool_calls")])
