"""Logs the calls of an `openai` client: Chat Completions and Responses, streamed or not, sync or async."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from openai import AsyncOpenAI, AsyncStream, OpenAI, Stream
from openai.lib.streaming.chat import ChatCompletionStreamState

from loop_pipeline.errors import InvalidInput, LoopError

Client = TypeVar("Client", OpenAI, AsyncOpenAI)
LogCall = Callable[[dict[str, Any], dict[str, Any] | None], object]
"""Takes the body of a request, and that of its response if all of it came."""

_PATHS = ("/chat/completions", "/responses")
logger = logging.getLogger(__name__)


def logging_copy(client: Client, log_call: LogCall) -> Client:
    """Every method of a client ends in its `request`, and `with_options` keeps its class, so a subclass sees all."""
    if not isinstance(client, OpenAI | AsyncOpenAI):
        raise InvalidInput("Give a client of the openai package, such as OpenAI() or AsyncOpenAI().")
    send: Any = type(client).request

    def request(self: OpenAI, cast_to: type, options: Any, **more: Any) -> Any:
        result = send(self, cast_to, options, **more)
        if (call := _Call.of(options, result, log_call)) and not call.follow_stream():
            call.log()
        return result

    async def async_request(self: AsyncOpenAI, cast_to: type, options: Any, **more: Any) -> Any:
        result = await send(self, cast_to, options, **more)
        if (call := _Call.of(options, result, log_call)) and not call.follow_stream():
            await asyncio.to_thread(call.log)
        return result

    copy = client.copy()
    members = {"request": request if isinstance(client, OpenAI) else async_request}
    copy.__class__ = type(type(client).__name__, (type(client),), members)
    return copy


class _Call:
    def __init__(self, request: dict[str, Any], result: Any, log_call: LogCall) -> None:
        self._request, self._result, self._log_call = request, result, log_call

    @classmethod
    def of(cls, options: Any, result: Any, log_call: LogCall) -> "_Call | None":
        if options.method != "post" or not options.url.endswith(_PATHS):
            return None
        if hasattr(result, "iter_bytes"):
            logger.warning("A call through with_streaming_response was not logged: only its caller reads the reply.")
            return None
        parsed = result.parse() if hasattr(result, "http_response") else result  # with_raw_response keeps this
        return cls({**options.json_data, **(options.extra_json or {})}, parsed, log_call)

    def follow_stream(self) -> bool:
        """If the result is a stream, log the call when that ends or is dropped."""
        stream = self._result
        if not isinstance(stream, Stream | AsyncStream):
            return False
        self._result, self._chunks = None, ChatCompletionStreamState()
        stream._iterator = (self._tee if isinstance(stream, Stream) else self._async_tee)(stream._iterator)  # type: ignore[arg-type]
        return True

    def _tee(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            for event in events:
                yield self._noted(event)
        finally:
            self.log()

    async def _async_tee(self, events: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            async for event in events:
                yield self._noted(event)
        finally:
            await asyncio.to_thread(self.log)

    def _noted(self, event: Any) -> Any:
        if getattr(event, "type", "") == "response.completed":
            self._result = event.response
        elif self._result and not getattr(event, "choices", None) and getattr(event, "usage", None):
            self._result.usage = event.usage  # it comes in a chunk of its own, after the last choice
        elif getattr(event, "choices", None):
            self._chunks.handle_chunk(event)
            if any(choice.finish_reason for choice in event.choices):
                self._result = self._chunks.current_completion_snapshot
                for choice in self._result.choices:
                    choice.message.role = "assistant"  # Ollama names it in every chunk, and the SDK joins them all
        return event

    def log(self) -> None:
        """The agent has its reply, and a fault of the loop must not take that away."""
        response = self._result and self._result.model_dump(mode="json", exclude_none=True, warnings=False)
        try:
            self._log_call(self._request, response)
        except LoopError as error:
            logger.warning("A call of the model was not logged: %s", error)
