"""`Loop` for asyncio. Each call runs in a worker thread, so that the event loop goes on."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from loop_client.curation import Curation
from loop_client.loop import Loop

P = ParamSpec("P")
T = TypeVar("T")


def _awaitable(call: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def in_a_thread(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(call, self._blocking, *args, **kwargs)

    return in_a_thread


class AsyncCuration:
    def __init__(self, curation: Curation) -> None:
        self._blocking = curation

    add = _awaitable(Curation.add)
    edit = _awaitable(Curation.edit)
    retire = _awaitable(Curation.retire)
    restore = _awaitable(Curation.restore)
    pin = _awaitable(Curation.pin)
    unpin = _awaitable(Curation.unpin)
    approve = _awaitable(Curation.approve)
    approve_unshared = _awaitable(Curation.approve_unshared)
    reject = _awaitable(Curation.reject)
    get = _awaitable(Curation.get)
    decisions = _awaitable(Curation.decisions)
    review = _awaitable(Curation.review)


class AsyncLoop:
    """The calls and results of `Loop`, to be awaited."""

    def __init__(self, url: str | None = None, *, token: str | None = None, project: str | None = None) -> None:
        self._blocking = loop = Loop(url, token=token, project=project)
        self.knowledge = AsyncCuration(loop.knowledge)
        self.wrap_openai, self.wrap_anthropic = loop.wrap_openai, loop.wrap_anthropic
        self.wrap_langchain = loop.wrap_langchain

    log = _awaitable(Loop.log)
    flush = _awaitable(Loop.flush)
    search = _awaitable(Loop.search)
    advise = _awaitable(Loop.advise)
    playbook = _awaitable(Loop.playbook)
    memories = _awaitable(Loop.memories)
    forget_memory = _awaitable(Loop.forget_memory)
    topics = _awaitable(Loop.topics)
    feedback = _awaitable(Loop.feedback)
    outcome = _awaitable(Loop.outcome)
    outcomes = _awaitable(Loop.outcomes)
    compare = _awaitable(Loop.compare)
    lift = _awaitable(Loop.lift)
    config = _awaitable(Loop.config)
    ask = _awaitable(Loop.ask)
