"""One real engine serves the whole suite, and is emptied for each test."""

import gc
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from shutil import which

import pytest

from loop_pipeline.ingest.live.intake import flush_outbox
from loop_pipeline.settings import Settings
from loop_pipeline.store import open_store
from loop_pipeline.store.embedded.engine import Engine, free_port
from loop_pipeline_tests.annotation.bench import Bench
from loop_pipeline_tests.support.wheel import install_wheel

ROOT = Path(__file__).parents[1]
STARTUP = ROOT / "loop_pipeline_tests/support/startup"
gc.set_threshold(200_000)  # each full collection walks Dagster, torch and all else that a worker has imported
LONGEST = ["test_up.py", "defs/test_deployed.py", "test_crashes.py", "test_*.py", "store/*", "models/*", "defs/*", "*"]
"""Patterns of files, in the order in which they start, so that the workers finish together."""
NOT_QUICK = ["test_up.py", "test_crashes.py", "test_compatibility.py", "test_loop.py", "test_tutorial.py"]
NOT_QUICK += ["defs/test_deployed.py", "datasets/training/*", "models/test_embedder.py", "text/test_names.py"]
SLOW_FIXTURES = {"browser", "cli", "nodes", "ollama_url", "own_home", "public_data", "wheel"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="the tests that need no store, and one more of each file")


def pytest_collection_modifyitems(config, items):
    def matches(item, pattern):
        return fnmatch(str(item.path.relative_to(Path(__file__).parent)), pattern)

    items.sort(key=lambda item: [matches(item, pattern) for pattern in LONGEST].index(True))
    if config.getoption("quick"):
        light = [item for item in items if not SLOW_FIXTURES.intersection(item.fixturenames)]
        light = [item for item in light if not any(matches(item, pattern) for pattern in NOT_QUICK)]
        first_with_store = {item.path: item for item in reversed(light) if "server_url" in item.fixturenames}
        quick = {*first_with_store.values(), *(item for item in light if "server_url" not in item.fixturenames)}
        config.hook.pytest_deselected(items=[item for item in items if item not in quick])
        items[:] = [item for item in items if item in quick]


@pytest.fixture(scope="session", autouse=True)
def _clean_environment():
    """The developer's own settings must not reach the tests, least of all the address of a real store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LOOP_", "DAGSTER_"))]:
            patch.delenv(name)
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, [ROOT, ROOT / "client", STARTUP])))
        yield


@pytest.fixture(scope="session")
def server_url(tmp_path_factory, _clean_environment):
    engine = Engine(tmp_path_factory.mktemp("server"))
    yield engine.ensure_running(idle_minutes=30).url
    engine.stop()


@pytest.fixture
def settings(server_url, tmp_path, monkeypatch):
    """A new home on an empty store. The environment names both, for `Settings(...)`, `Loop()` and child processes."""
    monkeypatch.setenv("LOOP_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LOOP_CLICKHOUSE_URL", server_url)
    store = open_store(Settings())
    used = "SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0"
    for table in set(store.column(used)) - {"schema_migrations"}:
        store.execute("TRUNCATE TABLE {table:Identifier}", table=table)
    yield store.settings
    flush_outbox(store)  # or a search of this test would be logged in the next


@pytest.fixture
def store(settings):
    return open_store(settings)


@pytest.fixture
def bench(store, settings):
    return Bench(store, settings)


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """A home with an embedded engine of its own, for tests that stop or kill it, or alter tables."""
    home = tmp_path / "own"
    monkeypatch.setenv("LOOP_HOME", str(home))
    monkeypatch.delenv("LOOP_CLICKHOUSE_URL", raising=False)
    yield home
    Engine(home).stop()


@pytest.fixture
def cli():
    """Runs the real `loop` command in a process of its own."""

    def run(*args, code=0):
        command = [sys.executable, "-m", "loop_pipeline.cli", *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return install_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def installed_python(wheel, tmp_path, monkeypatch):
    """The Python of an environment that has the wheel. Child processes no longer find the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(STARTUP))
    return wheel[1]


@pytest.fixture
def serve():
    """Starts the real server on a free loopback port, and gives its URL."""

    from loop_pipeline.web.app import create_app
    from loop_pipeline.web.server import guarded_server, listen

    def start(**overrides):
        settings = Settings(port=free_port(), **overrides)
        server, socket = guarded_server(create_app(settings), settings), stack.enter_context(listen(settings))
        thread = threading.Thread(target=server.run, args=([socket],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{settings.port}"

    with ExitStack() as stack:
        yield start


def unavailable(reason):
    """Skip a test that lacks something optional. CI must have everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        unavailable(f"the public data sets are not in {folder}")
    return folder


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop while it lives
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := which("chromium") or which("chromium-browser") or which("google-chrome")):
        unavailable("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
