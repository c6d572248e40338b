"""Pulls observations and scores from a Langfuse project by its public API, from a checkpoint."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import httpx
import tenacity

from loop_pipeline.engine.ledger import EPOCH, read_checkpoint, write_checkpoint
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.errors import InvalidInput, Outage
from loop_pipeline.hashing import content_id
from loop_pipeline.ingest.loader import Loader, LoadReport
from loop_pipeline.ingest.otel.spans import LONG_ATTRIBUTES
from loop_pipeline.ingest.values import as_time, parse_json
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_WINDOW = timedelta(days=7)  # pages come newest first, so the checkpoint can move only between windows
_EXPANDED = ",".join(["attributes", *(f"attributes.{name}" for name in LONG_ATTRIBUTES)])
_OBSERVATIONS = {"fields": "core,basic,io,metadata,model,usage", "expandMetadata": _EXPANDED, "limit": 1000}
_SCORES = {"fields": "details,subject", "limit": 100}  # each limit is the largest that its list allows
_LISTS = [("v2/observations", "StartTime", _OBSERVATIONS), ("v3/scores", "Timestamp", _SCORES)]
_PASSING = (429, 500, 502, 503, 504)
_DUE = """
SELECT 'langfuse' AS unit_id, toUInt64(intDiv(toUnixTimestamp(now()), {seconds:UInt32})) AS item,
    toDate(now('UTC')) AS day, now() AS stored_at
"""


def pull_stages(store: Store, settings: Settings) -> list[Stage]:
    """A stage that has work once in each interval."""
    params = {"seconds": max(1, round(60 * settings.langfuse_interval_minutes))}
    stage = Stage("langfuse", _DUE, partial(_work, store, settings), derived=True, params=params)
    return [stage] if settings.langfuse_url else []


def _work(store: Store, settings: Settings, batch: Batch) -> Report:
    loaded = pull_langfuse(store, settings, edits_every=timedelta(days=1))
    return Report(Counter(pulled_events=loaded.new, rejected=loaded.rejected))


def pull_langfuse(
    store: Store,
    settings: Settings,
    since: datetime | None = None,
    progress: Callable[[str], object] = lambda _: None,
    edits_every: timedelta = timedelta(0),
) -> LoadReport:
    """The first pull reaches back as far as events are kept.

    An edited score keeps its timestamp, and the API has no filter for edits. So all scores are listed again, unless
    that was done within `edits_every`.
    """
    url, public_key, secret_key = settings.langfuse_url, settings.langfuse_public_key, settings.langfuse_secret_key
    if not (url and public_key and secret_key):
        raise Outage("To pull, set LOOP_LANGFUSE_URL, LOOP_LANGFUSE_PUBLIC_KEY and LOOP_LANGFUSE_SECRET_KEY.")
    checkpoint, now = f"langfuse:{content_id(public_key)[:8]}", datetime.now(UTC)
    oldest = now - timedelta(days=settings.events_retention_days)
    lookback = timedelta(minutes=settings.langfuse_lookback_minutes)
    reached, checked = read_checkpoint(store, checkpoint), read_checkpoint(store, f"{checkpoint}:edits")
    leaves_no_gap = reached == EPOCH or since is None or since <= reached
    start = since or (oldest if reached == EPOCH else reached) - lookback
    total = LoadReport()

    def load(path: str, records: Iterator[Any]) -> None:
        # The line is 1, and that is taken as loaded: no pull clears what another rejected.
        loader = Loader(store, settings, f"Langfuse {path}", "langfuse", lines_before=1)
        total.add(loader.load((1, record) for record in records))

    base_url = f"{url.rstrip('/')}/api/public/"
    with httpx.Client(base_url=base_url, auth=(public_key, secret_key.get_secret_value()), timeout=120) as client:
        if reached != EPOCH and oldest < start and now - checked >= edits_every:
            bounds = {"fromTimestamp": _iso(oldest), "toTimestamp": _iso(start)}
            scores = _listed(client, "v3/scores", _SCORES | bounds, settings)
            load("v3/scores", (each for each in scores if (as_time(each.get("updatedAt")) or now) > checked - lookback))
            write_checkpoint(store, f"{checkpoint}:edits", now)
        while start < now:
            end = min(start + _WINDOW, now)
            for path, time, params in _LISTS:
                bounds = {f"from{time}": _iso(start), f"to{time}": _iso(end)}
                load(path, _listed(client, path, params | bounds, settings))
            if leaves_no_gap:
                write_checkpoint(store, checkpoint, end)
            progress(f"Up to {end:%Y-%m-%d}: {total.accepted:,} events")
            start = end
    return total.model_copy(update={"files": 0})


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _listed(client: httpx.Client, path: str, params: dict[str, Any], settings: Settings) -> Iterator[Any]:
    """A page may be empty and still have a cursor."""
    cursor: dict[str, str] | None = {}
    while cursor is not None:
        try:
            response = _get(client, path, params | cursor)
        except httpx.TransportError as error:
            raise Outage(
                f"Cannot reach Langfuse at {client.base_url.host} ({error}). Check LOOP_LANGFUSE_URL."
            ) from None
        if response.status_code in (401, 403):
            raise Outage("Langfuse refused the keys. Check them, and that LOOP_LANGFUSE_URL is the project's region.")
        if response.status_code == 404:
            raise Outage(f"Langfuse has no {path}. Check LOOP_LANGFUSE_URL. From an older server, load its exports.")
        try:
            page = parse_json(response.raise_for_status().content, settings.max_json_depth)
            records, following = list(page["data"]), page["meta"].get("cursor")
        except (httpx.HTTPStatusError, InvalidInput, KeyError, TypeError, AttributeError):
            raise Outage(f"Langfuse gave no page of {path}: {response.status_code} {response.text[:200]!r}") from None
        yield from records
        cursor = {"cursor": following} if following else None


def _pause(attempt: tenacity.RetryCallState) -> float:
    outcome = attempt.outcome
    asked = "" if not outcome or outcome.failed else outcome.result().headers.get("retry-after", "")
    return min(int(asked), 120) if asked.isdecimal() else 2 ** (attempt.attempt_number - 1)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(httpx.TransportError)
    | tenacity.retry_if_result(lambda response: response.status_code in _PASSING),
    wait=_pause,
    stop=tenacity.stop_after_attempt(4),
    retry_error_callback=lambda attempt: attempt.outcome and attempt.outcome.result(),
)
def _get(client: httpx.Client, path: str, params: dict[str, Any]) -> httpx.Response:
    return client.get(path, params=params)
