"""The client of Loop Pipeline. It needs only httpx and pydantic."""

from loop_client.asynchronous import AsyncLoop
from loop_client.errors import InvalidInput, LoopError, Outage
from loop_client.loop import Loop

__all__ = ["AsyncLoop", "InvalidInput", "Loop", "LoopError", "Outage"]
