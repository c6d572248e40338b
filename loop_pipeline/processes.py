"""Tells a dead process from a slow one, and repeats work such as a heartbeat in the background."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil


def has_ended(host: str, pid: str) -> bool:
    """Of a process on another host, only its silence can tell."""
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `action` in a thread every `seconds` during the block, and never after it."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
