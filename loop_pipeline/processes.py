"""Tells a dead process from a slow one."""

import socket

import psutil


def has_ended(host: str, pid: str) -> bool:
    """Of a process on another host, only its silence can tell."""
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
