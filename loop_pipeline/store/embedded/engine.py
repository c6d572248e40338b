"""Finding, starting and stopping the one embedded ClickHouse process of a home."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import BaseModel

from loop_pipeline.errors import Outage

USER = DATABASE = "loop"
START_TIMEOUT_SECONDS = 120


class Address(BaseModel):
    """How to reach the engine. It outlives the process, so a restart keeps the password and, if free, the port."""

    port: int
    password: str
    pid: int = 0

    @property
    def url(self) -> str:
        return f"http://{USER}:{self.password}@127.0.0.1:{self.port}/{DATABASE}"


class Engine:
    def __init__(self, home: Path) -> None:
        self.folder = home / "clickhouse"
        self.address_file = self.folder / "address.json"
        self._write_mark = self.folder / "last_write"

    def address(self) -> Address | None:
        return Address.model_validate_json(self.address_file.read_bytes()) if self.address_file.exists() else None

    def process(self) -> psutil.Process | None:
        """The running engine. The command line tells it from a stranger that was given the same pid."""
        address = self.address()
        with suppress(psutil.Error):
            if address and (process := psutil.Process(address.pid)).cmdline()[-2:-1] == [str(self.folder)]:
                return process
        return None

    def ensure_running(self, idle_minutes: float) -> Address:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.control_lock():
            address = self.address()
            if address and self.process() and _listening(address.port):
                return address
            self._end_process()
            return self._start(address, idle_minutes)

    def stop(self) -> bool:
        """End the engine, and say whether it was running."""
        if not self.folder.exists():
            return False
        with self.control_lock():
            return self._end_process()

    def note_write(self) -> None:
        with suppress(FileNotFoundError):
            self._write_mark.touch()
            with self._write_mark.open("r+b") as file:  # with no truncation, so that no reader finds it empty again
                file.write(os.urandom(16))

    def last_write(self) -> bytes:
        """Changes whenever a process of this home has called `note_write`."""
        with suppress(FileNotFoundError):
            return self._write_mark.read_bytes()
        return b""

    def control_lock(self) -> FileLock:
        return FileLock(self.folder / "control.lock")

    def _end_process(self) -> bool:
        # Every acknowledged write is already on disk, so there is nothing to flush.
        process = self.process()
        if process:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with FileLock(self.folder / "running.lock", timeout=START_TIMEOUT_SECONDS):
            return process is not None

    def _start(self, last: Address | None, idle_minutes: float) -> Address:
        address = Address(
            port=free_port(last.port if last else 0), password=last.password if last else secrets.token_hex(24)
        )
        log = self.folder / "engine.log"
        command = [sys.executable, "-m", "loop_pipeline.store.embedded.process", str(self.folder), str(idle_minutes)]
        with log.open("wb") as output:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )
        # The child waits for its address, so no engine ever runs that the address file doesn't name.
        address.pid = child.pid
        self._publish(address)
        assert child.stdin
        with child.stdin:
            child.stdin.write(address.model_dump_json().encode())
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not _listening(address.port):
            if child.poll() is not None or time.monotonic() > deadline:
                child.kill()
                raise Outage(f"The embedded ClickHouse did not start. Read {log}, or set LOOP_CLICKHOUSE_URL.")
            time.sleep(0.02)
        return address

    def _publish(self, address: Address) -> None:
        draft = self.address_file.with_suffix(".draft")
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            file.write(address.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.address_file)


def free_port(preferred: int = 0) -> int:
    """A loopback port that nothing listens on: `preferred` if possible."""
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port()


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
