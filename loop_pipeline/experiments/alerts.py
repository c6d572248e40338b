"""Alerts on sudden drops in search, a worse version of the agent and harmful advice, and their webhook."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

import orjson

from loop_pipeline.experiments.drops import BASELINE, WINDOWS, alarms
from loop_pipeline.experiments.evidence import SearchFilter, read_by_segment
from loop_pipeline.experiments.harmful_advice import describe_harm, harmed_kinds, withdraw_harmful_advice
from loop_pipeline.experiments.tuning.guard import revert_harmful_changes
from loop_pipeline.experiments.tuning.history import CLOCK_SKEW
from loop_pipeline.hashing import content_id
from loop_pipeline.outcomes.comparison import compare, latest_versions
from loop_pipeline.outcomes.totals import RunSelection
from loop_pipeline.search.config.serving import segment_name
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

EPISODE = timedelta(days=2)  # within this, the same drop in the same segment is the same alert
_REVERTS = """
SELECT segment, step, reason, decided_at FROM rag_config_history
WHERE action = 'revert' AND decided_at > {since:DateTime64(6, 'UTC')}
"""
_RAISED = "SELECT * FROM alerts WHERE raised_at > {since:DateTime64(6, 'UTC')} ORDER BY raised_at, alert_id"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alert:
    alert_id: str
    segment: str
    kind: str
    """`accept_rate`, `regeneration_rate`, `mean_hits`, `rollback`, `agent_version` or `advice`."""
    message: str
    raised_at: datetime
    posted: bool = False

    def __str__(self) -> str:
        return self.message


def current_alerts(store: Store, settings: Settings) -> list[Alert]:
    """The alerts that hold now, whether or not they have been raised. It only looks."""
    now = store.now()
    known = {alert.alert_id: alert for alert in raised_alerts(store, now - EPISODE)}
    episodes = {(alert.segment, alert.kind): alert.alert_id for alert in known.values()}
    found = (*_rollbacks(store, now), *_worse_version(store, now), *_harmful_advice(store, now))
    holding = {alert.alert_id: alert for alert in found}
    for alert in _sudden_drops(store, now, settings):
        alert_id = episodes.setdefault((alert.segment, alert.kind), alert.alert_id)
        holding.setdefault(alert_id, alert)
    return [known.get(alert_id, alert) for alert_id, alert in holding.items()]


def raise_alerts(store: Store, settings: Settings) -> list[Alert]:
    """Undo harmful changes and advice, record the alerts that hold, and post those that the webhook has not taken."""
    revert_harmful_changes(store, settings)
    withdraw_harmful_advice(store)
    holding = {alert.alert_id: alert for alert in current_alerts(store, settings)}
    known = {alert.alert_id: alert for alert in raised_alerts(store, store.now() - EPISODE)}
    store.insert("alert_rows", [alert for alert_id, alert in holding.items() if alert_id not in known])
    known = holding | known
    if settings.alert_webhook_url:
        for alert in [alert for alert in known.values() if not alert.posted]:
            if fault := _post(settings.alert_webhook_url.get_secret_value(), alert):
                logger.warning("The alert webhook %s. Check LOOP_ALERT_WEBHOOK_URL. It will be tried again.", fault)
                break
            known[alert.alert_id] = replace(alert, posted=True)
            store.insert("alert_rows", [known[alert.alert_id]])
    return [known[alert_id] for alert_id in holding]


def raised_alerts(store: Store, since: datetime) -> list[Alert]:
    return store.rows(Alert, _RAISED, since=since)


def _sudden_drops(store: Store, now: datetime, settings: Settings) -> Iterator[Alert]:
    for window in WINDOWS:
        recent = read_by_segment(store, SearchFilter(now - window, now + CLOCK_SKEW))
        earlier = read_by_segment(store, SearchFilter(now - window - BASELINE, now - window)) if recent else {}
        period = f"in the last {window / timedelta(hours=1):g} h"
        for segment in sorted(recent.keys() & earlier.keys()):
            for drop in alarms(earlier[segment], recent[segment], window, len(earlier), settings):
                message = f"In {segment_name(segment)}, {drop} {period}."
                yield Alert(content_id(segment, drop.measure, now.date()), segment, drop.measure, message, now)


def _rollbacks(store: Store, now: datetime) -> Iterator[Alert]:
    for row in store.query(_REVERTS, since=now - timedelta(days=1)):
        message = f"{row['reason'].removesuffix('.')}, in {segment_name(row['segment'])}."
        yield Alert(content_id(row["segment"], row["step"]), row["segment"], "rollback", message, row["decided_at"])


def _worse_version(store: Store, now: datetime) -> Iterator[Alert]:
    """This is asked again and again as runs arrive, so it takes the interval that allows for that."""
    if len(versions := latest_versions(store)) < 2:
        return
    old, new = versions
    if (found := compare(store, "version", old, new, RunSelection(), sequential=True)).verdict == "worse":
        low, high = (100 * each for each in found.interval)
        message = f"Version {new} of the agent succeeds less often than {old}: {low:+.0f} to {high:+.0f} points."
        yield Alert(content_id("agent_version", old, new), "", "agent_version", message, now)


def _harmful_advice(store: Store, now: datetime) -> Iterator[Alert]:
    for kind in harmed_kinds(store):
        message = f"{describe_harm(kind)} Its procedures are retired, but for those that an operator has decided on."
        yield Alert(content_id("advice", kind.group), "", "advice", message, now)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: object) -> None:
        """Following one would turn the POST into a GET, and lose the alert."""


def _post(url: str, alert: Alert) -> str:
    """What went wrong, if anything. The URL is a secret, which httpx would log and exceptions may quote."""
    fields = {name: value for name, value in asdict(alert).items() if name != "posted"}
    # Chat tools show `text`, and read angle brackets in it as mentions and links.
    text = f"Loop Pipeline: {alert}".replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    try:
        request = Request(url, orjson.dumps({"text": text, **fields}), {"Content-Type": "application/json"})
        build_opener(_NoRedirects).open(request, timeout=10).close()
    except HTTPError as error:
        return f"answered {error.code}"
    except (OSError, ValueError, HTTPException) as error:
        return f"could not be reached ({type(getattr(error, 'reason', error)).__name__})"
    return ""
