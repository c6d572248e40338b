"""Langfuse's records, and a server that follows the specification of the two lists of its API."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit


def observation(trace_id, time, **more):
    said = {"input": json.dumps([{"role": "user", "content": f'"{trace_id}", you say?'}]), "output": "Yes,\nsir."}
    return {"id": "o", "traceId": trace_id, "startTime": time, "projectId": "p", "type": "GENERATION", **said, **more}


def score(time, value, data_type="BOOLEAN", **more):
    return {
        "id": "s",
        "projectId": "p",
        "name": "thumb",
        "timestamp": time,
        "dataType": data_type,
        "value": value,
        **more,
    }


class Api(BaseHTTPRequestHandler):
    """Lists newest first, a record a page, and leaves out the groups of fields that were not asked for."""

    def do_GET(self):
        url = urlsplit(self.path)
        query, server = dict(parse_qsl(url.query)), self.server
        if self.headers["Authorization"] != "Basic " + b64encode(b"pk:sk").decode():
            return self.reply(401, {})
        if url.path not in server.lists or int(query["limit"]) > (1000 if "observations" in url.path else 100):
            return self.reply(404, {})
        if server.faults and (status := server.faults.pop(0)):
            return self.reply(status, {})
        time, bound = ("startTime", "StartTime") if "observations" in url.path else ("timestamp", "Timestamp")
        start, end = (datetime.fromisoformat(query[side + bound]) for side in ("from", "to"))
        found = [row for row in server.lists[url.path] if start <= datetime.fromisoformat(row[time]) < end]
        found.sort(key=lambda row: row[time], reverse=True)
        groups = {"input": "io", "output": "io", "sessionId": "basic", "subject": "subject"}
        asked, at = [None, *query["fields"].split(",")], int(query.get("cursor", 0))
        page = [{key: value for key, value in row.items() if groups.get(key) in asked} for row in found[at : at + 1]]
        return self.reply(200, {"data": page, "meta": {"cursor": str(at + 1)} if at + 1 < len(found) else {}})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def langfuse_server():
    """Fill its `observations`, `scores` and `faults`. Its `settings` point a pull at it."""
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.observations, server.scores, server.faults = [], [], []
        server.lists = {"/api/public/v2/observations": server.observations, "/api/public/v3/scores": server.scores}
        server.settings = {
            "langfuse_url": f"http://127.0.0.1:{server.server_port}",
            "langfuse_public_key": "pk",
            "langfuse_secret_key": "sk",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
