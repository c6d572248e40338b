"""The servers: `loop up` and `loop mcp`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Annotated

import typer
from filelock import FileLock, Timeout

from loop_pipeline.cli.app import app, connect, err, out
from loop_pipeline.errors import InvalidInput
from loop_pipeline.processes import repeating
from loop_pipeline.settings import Settings
from loop_pipeline.settings.ingest import local_user
from loop_pipeline.settings.pipeline import DEFAULT_PROJECT

RESTART_SECONDS = 3


@app.command()
def up(
    port: Annotated[int | None, typer.Option(help="The port of the API, editor and dashboard.")] = None,
    dagster_port: Annotated[int | None, typer.Option(help="The port of the Dagster UI.")] = None,
    dagster: Annotated[bool, typer.Option(help="Turn off where Dagster is deployed by itself.")] = True,
) -> None:
    """Start the Dagster UI and daemon, and the API, editor and dashboard. Ctrl-C ends them all."""
    from loop_pipeline.web.app import serve
    from loop_pipeline.web.server import listen

    os.environ["LOOP_PROJECT"] = DEFAULT_PROJECT  # it serves them all
    settings = Settings(**{key: value for key, value in {"port": port, "dagster_port": dagster_port}.items() if value})
    listen(settings).close()  # fail now, and not after Dagster has started
    connect(settings)
    settings.inbox.mkdir(parents=True, exist_ok=True)
    site = f"http://{settings.host}:{settings.port}"
    places = {"Dashboard": f"{site}/dashboard", "Editor": f"{site}/editor", "API": f"{site}/docs"}
    if dagster:
        places = {"Dagster UI": f"http://127.0.0.1:{settings.dagster_port}", **places, "Inbox": str(settings.inbox)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _dagster(settings) if dagster else nullcontext():
        for name, place in places.items():
            out.print(f"{name:<11}{place}", soft_wrap=True)
        serve(settings)


@contextmanager
def _dagster(settings: Settings) -> Iterator[None]:
    from loop_pipeline.defs.dagster_runs import fail_launched_runs
    from loop_pipeline.defs.express import express_lane
    from loop_pipeline.defs.launch import WORKSPACE, open_instance
    from loop_pipeline.store.embedded.engine import free_port

    if free_port(settings.dagster_port) != settings.dagster_port or settings.dagster_port == settings.port:
        raise InvalidInput(f"Port {settings.dagster_port} is taken. Choose another for the UI with --dagster-port.")
    common = ["--workspace", str(WORKSPACE), "--log-level", "warning", "--code-server-log-level", "error"]
    address = ["--host", "127.0.0.1", "--port", str(settings.dagster_port)]
    commands = {
        "The Dagster UI": [
            sys.executable,
            "-m",
            "dagster_webserver",
            "--dagster-log-level",
            "warning",
            *address,
            *common,
        ],
        "The Dagster daemon": [sys.executable, "-m", "dagster._daemon", "run", *common],
    }
    try:
        lock = FileLock(settings.home / "up.lock").acquire(blocking=False)
    except Timeout:
        raise InvalidInput(f"`loop up` already runs Dagster for {settings.home}. Add --no-dagster.") from None
    with lock, open_instance(settings) as instance:
        if not os.environ.get("DAGSTER_HOME"):  # no other daemon launches runs here
            fail_launched_runs(instance)
        os.environ.update(
            DAGSTER_HOME=instance.root_directory, LOOP_HOME=str(settings.home), DAGSTER_DISABLE_TELEMETRY="1"
        )
        with _supervised(commands), express_lane(settings, instance):
            yield


@contextmanager
def _supervised(commands: dict[str, list[str]]) -> Iterator[None]:
    """Keep the commands running during the block. They end with it, or with this process however that ends.

    They share a process group with a shell, which kills the group once its pipe from us closes. A run that is cut off
    loses nothing, so a stop and a crash need only one way back. The engine has a session of its own, and lives on.
    """
    with subprocess.Popen(["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0) as keeper:
        start = partial(subprocess.Popen, stdin=subprocess.DEVNULL, process_group=keeper.pid)
        children = {name: start(command) for name, command in commands.items()}

        def restart() -> None:
            for name, child in children.items():
                if child.poll() is not None:
                    err.print(f"{name} ended with status {child.returncode}. Starting it again.")
                    children[name] = start(commands[name])

        with repeating(restart, RESTART_SECONDS):
            yield
    for child in children.values():
        child.wait()


@app.command()
def mcp(
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP on LOOP_HOST, and not stdio.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port for --http.")] = 8001,
    user: Annotated[str | None, typer.Option(help="Act as this user only: no tool can name another.")] = None,
) -> None:
    """Run the MCP server, through which a model searches, gets advice and logs."""
    from loop_client.values import as_id
    from loop_pipeline.web.mcp import create_app, create_server
    from loop_pipeline.web.server import guarded_server, listen

    settings, user_id = Settings(port=port), as_id("--user", user)
    if user is not None and not user_id:
        raise InvalidInput("--user is empty. Give the user's id, or leave the option out to serve all users.")
    if not http:
        create_server(settings, user_id, user_id or local_user(settings)).run()
        return
    with listen(settings) as socket:
        err.print(f"MCP: http://{settings.host}:{port}/mcp")
        guarded_server(create_app(settings, user_id), settings, all_projects=False).run([socket])
