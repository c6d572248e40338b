"""What the `openai` and `anthropic` clients have in common: all their methods end in one `request`."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any, Protocol, TypeVar

from loop_client.adapters.conversations import (
    Recorder,
    async_followed,
    followed,
    harmless,
    logger,
    off_the_event_loop,
)

Client = TypeVar("Client")


class ReplyLogger(Protocol):
    """Gathers the reply to one request, and logs it."""

    def whole(self, result: Any) -> None: ...

    def note(self, event: Any) -> None: ...

    def end(self) -> None: ...


def logging_copy(client: Client, recorder: Recorder, begin: Callable[[Any], ReplyLogger | None]) -> Client:
    """`begin` sees the options of each request, and may change their body. `with_options` keeps the subclass."""
    send: Any = type(client).request  # type: ignore[attr-defined]

    def prepare(options: Any) -> ReplyLogger | None:
        with harmless():
            return begin(options)
        return None

    def request(self: Any, cast_to: type, options: Any, **more: Any) -> Any:
        reply = prepare(options)
        result = send(self, cast_to, options, **more)
        with harmless():
            if reply and _is_readable(result):
                _follow(result.parse() if hasattr(result, "http_response") else result, reply)
        return result

    async def async_request(self: Any, cast_to: type, options: Any, **more: Any) -> Any:
        reply = await off_the_event_loop(recorder, lambda: prepare(options))
        result = await send(self, cast_to, options, **more)
        with harmless():
            if reply and _is_readable(result):
                parsed = result.parse() if hasattr(result, "http_response") else result
                _follow(await parsed if hasattr(parsed, "__await__") else parsed, reply)
        return result

    copy = client.copy()  # type: ignore[attr-defined]
    members = {"request": async_request if iscoroutinefunction(send) else request}
    copy.__class__ = type(type(client).__name__, (type(client),), members)
    return copy


def body_of(options: Any) -> dict[str, Any]:
    """Without the arguments that were left out, for which the SDKs have objects of their own."""
    body = {**options.json_data, **(options.extra_json or {})}
    return {key: value for key, value in body.items() if type(value).__name__ not in ("Omit", "NotGiven")}


def _is_readable(result: Any) -> bool:
    """`with_raw_response` keeps what was parsed. A body that is still to come can be read only once."""
    response = getattr(result, "http_response", None)
    if hasattr(result, "iter_bytes") and response and not (response.is_closed or getattr(result, "_is_sse_stream", 0)):
        logger.warning("A call through with_streaming_response was not logged: only its caller reads the reply.")
        return False
    return True


def _follow(result: Any, reply: ReplyLogger) -> None:
    if events := getattr(result, "_iterator", None):
        follow: Any = async_followed if hasattr(events, "__anext__") else followed
        result._iterator = follow(events, reply.note, reply.end)
    else:
        reply.whole(result)
        reply.end()
