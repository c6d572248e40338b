"""Two model servers: real Ollama with small models, and a scripted one for the faults that Ollama won't produce."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import ollama
import pytest

from loop_pipeline.models.servers import faults
from loop_pipeline.settings import Settings
from loop_pipeline_tests.conftest import ROOT, unavailable

TOOLS = ROOT / ".tools"
ONE_THREAD = {"num_thread": 1}  # several spin while they wait for each other, which on a busy machine takes minutes


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(autouse=True)
def _no_servers_of_the_developer(monkeypatch):
    for name in ("OPENAI_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    nobody = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("OLLAMA_HOST", nobody)
    monkeypatch.setenv("OPENAI_BASE_URL", nobody)


@pytest.fixture(scope="session")
def ollama_url(tmp_path_factory):
    if not any(TOOLS.glob("ollama-models/manifests/*/library/smollm2/latest")):
        unavailable("Ollama and its test model are not installed: run .ci/ollama")
    home, address = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    models = home / "models"  # the tests change what is here
    shutil.copytree(TOOLS / "ollama-models/blobs", models / "blobs", copy_function=os.symlink)
    shutil.copytree(TOOLS / "ollama-models/manifests", models / "manifests")
    variables = {"OLLAMA_HOST": address, "OLLAMA_MODELS": str(models), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | variables | {"HOME": str(home), "OLLAMA_CONTEXT_LENGTH": "8192"}
    with (home / "log").open("w") as log:
        server = subprocess.Popen([TOOLS / "ollama/bin/ollama", "serve"], env=environment, stdout=log, stderr=log)
    try:
        for _ in range(240):
            try:
                httpx.get(f"http://{address}/api/version", timeout=60)
                break
            except httpx.ConnectError:
                time.sleep(0.25)
        ollama.Client(address).create("smollm2", from_="smollm2", parameters=ONE_THREAD)
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(params=["ollama", "openai"])
def interface(request):
    return request.param


@pytest.fixture
def use_llm(settings, monkeypatch):
    """Points the environment at a server, and returns the settings that follow."""

    def use(interface, url, model="smollm2", **more):
        monkeypatch.setenv("OLLAMA_HOST", url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        for name, value in {f"{interface}_model": model, **more}.items():
            monkeypatch.setenv(f"LOOP_{name.upper()}", str(value))
        return Settings()

    return use


@pytest.fixture
def waits(monkeypatch):
    """The pauses between tries, which take no time."""
    asked, real = [], faults._wait
    monkeypatch.setattr(faults, "_wait", lambda state: asked.append(real(state)) or 0)
    return asked


@dataclass
class Script:
    """`replies` are used in order, and the last one repeats. Each is a text, `(text, finish reason)`, `(status, body)`,
    `(status, body, headers)`, a list of vectors, or a function from the request to one of those. A body that is a
    list is sent as a stream."""

    url: str = ""
    replies: list = field(default_factory=lambda: ['{"statements": []}'])
    requests: list = field(default_factory=list)

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def respond(self, path, request):
        if not re.search(r"/api/(chat|embed)$|/v1/(chat/completions|embeddings|messages|responses\b.*)$", path):
            return 404, {"error": "not found"}
        self.requests.append(request)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, list):
            data = [{"index": index, "embedding": vector} for index, vector in enumerate(reply)]
            return 200, {"embeddings": reply} if path.endswith("/api/embed") else {"data": data[::-1]}
        text, finish = (reply, "stop") if isinstance(reply, str) else reply[:2]
        if isinstance(text, int):
            return reply
        message = {"role": "assistant", "content": text}
        if path.endswith("/api/chat"):
            return 200, {"message": message, "done_reason": finish, "prompt_eval_count": 100, "eval_count": 7}
        usage = {"prompt_tokens": 100, "completion_tokens": 7}
        return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def as_stream(events):
    return "".join(f"event: {each.get('type', 'message')}\ndata: {json.dumps(each)}\n\n" for each in events)


@pytest.fixture
def script():
    script = Script()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
            status, body, *more = script.respond(self.path, request | {"authorization": self.headers["Authorization"]})
            self.send_response(status)
            kind = "text/event-stream" if isinstance(body, list) else "application/json"
            for name, value in dict(*more, **{"Content-Type": kind}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((as_stream(body) if isinstance(body, list) else json.dumps(body)).encode())

        do_GET = do_POST

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *args: None  # a client that timed out has hung up
        script.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield script
        server.shutdown()
