"""Logs the calls of a LangChain chat model, in a chain, an agent or a LangGraph graph. A thread is a trace."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_openai_messages
from langchain_core.runnables import ensure_config

from loop_client.adapters.conversations import (
    ModelCall,
    Recorder,
    async_followed,
    followed,
    harmless,
    off_the_event_loop,
)
from loop_client.errors import InvalidInput

Model = TypeVar("Model")


def wrap(model: Model, recorder: Recorder) -> Model:
    """A copy whose hooks hand each call to the model itself, so that one hook calling another logs nothing twice."""
    if not isinstance(model, BaseChatModel):
        raise InvalidInput("Give a chat model, such as ChatOpenAI(), before you bind tools to it.")
    inner: BaseChatModel = model

    def _generate(self: Any, messages: list[BaseMessage], *args: Any, run_manager: Any = None, **options: Any) -> Any:
        reply = _Reply(recorder, messages, options)
        result = inner._generate(reply.messages, *args, run_manager=run_manager, **options)
        return reply.whole(result)

    async def _agenerate(
        self: Any, messages: list[BaseMessage], *args: Any, run_manager: Any = None, **options: Any
    ) -> Any:
        reply = await off_the_event_loop(recorder, lambda: _Reply(recorder, messages, options))
        return reply.whole(await inner._agenerate(reply.messages, *args, run_manager=run_manager, **options))

    def _stream(self: Any, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[Any]:
        reply = _Reply(recorder, messages, options)
        yield from followed(inner._stream(reply.messages, *args, **options), reply.note, lambda: None)
        reply.end()

    async def _astream(self: Any, messages: list[BaseMessage], *args: Any, **options: Any) -> AsyncIterator[Any]:
        reply = await off_the_event_loop(recorder, lambda: _Reply(recorder, messages, options))
        async for chunk in async_followed(inner._astream(reply.messages, *args, **options), reply.note, lambda: None):
            yield chunk
        reply.end()

    kind = type(model)  # LangChain tells what a model can do by the hooks that its class has
    hooks = {
        hook.__name__: hook
        for hook in (_generate, _agenerate, _stream, _astream)
        if getattr(kind, hook.__name__) is not getattr(BaseChatModel, hook.__name__)
    }
    copy = model.model_copy()
    object.__setattr__(copy, "__class__", type(kind.__name__, (kind,), {"__module__": kind.__module__, **hooks}))
    return copy


class _Reply:
    def __init__(self, recorder: Recorder, messages: list[BaseMessage], options: dict[str, Any]) -> None:
        self.messages = messages
        self._call: ModelCall | None = None
        self._message: Any = None
        self._model = None
        with harmless():
            given = ensure_config().get("configurable", {})
            said = [convert_to_openai_messages([message]) for message in messages]
            flat = [each for group in said for each in group]
            ids = {"user_id": given.get("user_id"), "trace_id": given.get("thread_id")}
            self._call = recorder.begin(flat, **ids, tools=options.get("tools"))
            for plain, helped in zip(flat, self._call.with_help(flat), strict=True):
                if helped is not plain:
                    self.messages = [
                        message.model_copy(update={"content": helped["content"]}) if group[0] is plain else message
                        for message, group in zip(messages, said, strict=True)
                    ]

    def whole(self, result: Any) -> Any:
        with harmless():
            self._message = result.generations[0].message
            self._model = (result.llm_output or {}).get("model_name")
        self.end()
        return result

    def note(self, chunk: Any) -> None:
        self._message = chunk.message if self._message is None else self._message + chunk.message
        self._model = (chunk.generation_info or {}).get("model_name") or self._model

    def end(self) -> None:
        with harmless():
            if self._call and (message := self._message):
                model = self._model or message.response_metadata.get("model_name")
                self._call.end(convert_to_openai_messages([message]), usage=message.usage_metadata, model=model)
