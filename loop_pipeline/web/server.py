"""Listening, for the API and for MCP alike."""

import os
import socket
from collections.abc import Callable
from threading import Lock

import uvicorn
from starlette.types import ASGIApp

from loop_client.remote import is_loopback
from loop_pipeline.errors import LoopError
from loop_pipeline.service import Service
from loop_pipeline.settings import Settings
from loop_pipeline.web.guard import Guard


def on_demand(settings: Settings) -> Callable[[], Service]:
    """The one service of a server, opened on first use, so that the server starts while the store is down."""
    opened: list[Service] = []
    lock = Lock()

    def service() -> Service:
        with lock:
            if not opened:
                opened.append(Service(settings))
        return opened[0]

    return service


def listen(settings: Settings) -> socket.socket:
    host, port = settings.host, settings.port
    if not is_loopback(host) and not settings.token:
        raise LoopError(f"To listen on {host}, which is not loopback, set LOOP_TOKEN to a long random secret.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise LoopError(f"Cannot listen on {host}:{port} ({cause}). Set another LOOP_PORT or LOOP_HOST.") from None


def guarded_server(app: ASGIApp, settings: Settings, *, all_projects: bool = True) -> uvicorn.Server:
    # There is no access log, because the addresses of pages hold what users searched for.
    config = uvicorn.Config(
        Guard(app, settings, all_projects),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
