"""The distribution `loop-client`."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

from loop_client import AsyncLoop, InvalidInput, Loop, Outage, background
from loop_client.asynchronous import AsyncCuration
from loop_client.background import BackgroundLog
from loop_client.curation import Curation
from loop_pipeline.store.embedded.engine import free_port
from loop_pipeline_tests.conftest import ROOT

PROGRAM = """
import sys
from loop_client import Loop

loop = Loop(sys.argv[1])
loop._recorder(trace_id="t").begin([{"role": "user", "content": "Hi"}]).end([{"role": "assistant", "content": "Hello"}])
print(*{name.partition(".")[0] for name in sys.modules})
"""


def run_program(url):
    return subprocess.run([sys.executable, "-c", PROGRAM, url], capture_output=True, text=True, check=True)


def test_its_wheel_holds_the_client_alone_and_needs_two_packages(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-w", "-n", "-o", tmp_path, ROOT / "client"], check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.partition("/")[0] for name in wheel.namelist()} == {"loop_client", "loop_client-0.1.0.dist-info"}
        needed = [line for line in wheel.read("loop_client-0.1.0.dist-info/METADATA").split(b"\n") if b"-Dist" in line]
    assert [line.split()[1][:5] for line in needed] == [b"httpx", b"pydan"]


def test_a_program_imports_nothing_heavy_and_its_log_is_flushed_at_exit(store, serve):
    imported = set(run_program(serve()).stdout.split())
    assert "httpx" in imported and not imported & {"loop_pipeline", "numpy", "orjson", "openai", "tenacity"}
    assert store.column("SELECT content FROM events ORDER BY content") == ["Hello", "Hi"]
    assert "Dropped the latest calls of 1 conversations (t)" in run_program(f"http://127.0.0.1:{free_port()}").stderr


def test_the_async_client_has_every_call(settings, serve):
    for blocking, awaited in (Loop, AsyncLoop("http://127.0.0.1")), (Curation, AsyncCuration):
        assert {name for name in vars(blocking) if name[0] != "_"} - {"decide"} <= set(dir(awaited))

    async def use(loop):
        entry = await loop.knowledge.add("Staging uses port 6432.")
        return entry, await loop.search("staging port", mode="keyword")

    with ThreadPoolExecutor(1) as pool:  # a thread of its own has no other event loop
        entry, found = pool.submit(asyncio.run, use(AsyncLoop(url := serve()))).result()
    assert found == Loop(url).search("staging port", mode="keyword") and found.hits[0].text == entry.text


def test_the_background_log_outlasts_an_outage_and_drops_only_what_is_bad_or_too_much(monkeypatch, caplog):
    monkeypatch.setattr(background, "MOST_WAITING", 4)
    is_up, stored = threading.Event(), []

    def send(records):
        if not is_up.is_set():
            raise Outage("down")
        if {"id": "bad"} in records:
            raise InvalidInput("no content")
        stored.extend(records)

    log = BackgroundLog(send)
    for name in ("a", "bad", "b", "c", "late"):
        log.put(name, {"id": name})
    log.put("a", {"id": "a", "longer": True})
    assert not log.flush(30)
    is_up.set()
    assert log.flush(30) and stored == [{"id": "a", "longer": True}, {"id": "b"}, {"id": "c"}]
    assert "(late): 4 others are waiting" in caplog.text and "(bad): no content" in caplog.text
