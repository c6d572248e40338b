import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from loop_pipeline.errors import InvalidInput
from loop_pipeline.experiments.alerts import EPISODE, current_alerts, raise_alerts, raised_alerts
from loop_pipeline.experiments.tuning.tuner import tune
from loop_pipeline.search.config.serving import serving_config
from loop_pipeline.settings import Settings


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.fixture
def hook(settings):
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.posts, server.status = [], 200
        server.settings = Settings(alert_webhook_url=f"http://127.0.0.1:{server.server_port}/secret-path")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("today", "kinds"),
    [
        ({"positive": 75, "negative": 25}, []),
        ({"positive": 8, "negative": 2, "silent": 90}, []),
        ({"positive": 40, "negative": 60}, ["accept_rate"]),
        ({"positive": 80, "regenerated": 20}, ["regeneration_rate"]),
        ({"silent": 100, "hits": 1}, ["mean_hits"]),
    ],
    ids=["steady", "silence", "rejections", "regenerations", "hits"],
)
def test_a_sudden_drop_raises_an_alert_for_its_segment_alone(store, settings, traffic, today, kinds):
    for segment in ("jp", "en"):
        traffic(positive=160, negative=40, segment=segment, days_ago=3)
    traffic(positive=80, negative=20, segment="en")
    traffic(**today, segment="jp")
    assert [(alert.segment, alert.kind) for alert in current_alerts(store, settings)] == [
        ("jp", kind) for kind in kinds
    ]


def test_one_user_who_rejects_everything_raises_no_alert(store, settings, traffic):
    traffic(positive=160, negative=40, days_ago=3)
    traffic(positive=40, negative=10)
    grumpy = {"user_id": "grumpy", "accepted": 0, "created_at": store.now()}
    store.insert("metric_rows", [{"trace_id": f"g{n}", **grumpy} for n in range(100)])
    assert current_alerts(store, settings) == []


@pytest.fixture
def bad_day(traffic):
    traffic(positive=80, negative=20, days_ago=3, segment="<!channel>")
    traffic(positive=10, negative=40, segment="<!channel>")


def test_an_alert_is_posted_once_and_holds_while_the_drop_does(store, hook, bad_day, traffic):
    [seen] = current_alerts(store, hook.settings)
    assert hook.posts == raised_alerts(store, seen.raised_at - EPISODE) == []
    [alert] = raise_alerts(store, hook.settings)
    traffic(negative=10, segment="<!channel>")
    assert [again.alert_id for again in raise_alerts(store, hook.settings)] == [alert.alert_id]
    [post] = hook.posts
    assert (
        post["message"] == "In segment '<!channel>', accept rate fell from 0.80 to 0.20 over 50 turns in the last 24 h."
    )
    assert "&lt;!channel&gt;" in post["text"]


@pytest.mark.parametrize("status", [500, 302])
def test_a_failing_webhook_hides_no_alert_and_is_tried_again(store, hook, bad_day, caplog, status):
    hook.status = status
    with caplog.at_level("DEBUG"):
        assert [alert.posted for alert in raise_alerts(store, hook.settings)] == [False]
    assert f"answered {status}" in caplog.text
    assert "secret-path" not in caplog.text
    hook.status = 204
    assert [alert.posted for alert in raise_alerts(store, hook.settings)] == [True]


def test_looking_changes_nothing_and_raising_rolls_back_a_harmful_change(store, hook, traffic):
    traffic(positive=25, negative=35)
    tune(store, hook.settings)
    traffic(positive=3, negative=57)
    current_alerts(store, hook.settings)
    assert serving_config(store, hook.settings).version == "v1.0.1"
    [alert] = raise_alerts(store, hook.settings)
    assert alert.message.startswith("Rolled back from v1.0.1 to v1.0.0")
    assert serving_config(store, hook.settings).version == "v1.0.0"
    assert [post["kind"] for post in hook.posts] == ["rollback"]


def test_a_webhook_address_needs_its_scheme(settings):
    with pytest.raises(InvalidInput, match="alert_webhook_url: must start with http"):
        Settings(alert_webhook_url="hooks.example.com/abc")
