"""The `retrieval_metrics` stage: one row per logged search, with what came of it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from pydantic import BaseModel, Field, ValidationError

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.errors import InvalidInput, explain
from loop_pipeline.experiments.coverage import used_entries
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.outcomes import is_advice
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import CONVERSATIONS, load_runs
from loop_pipeline.runs.turns import Turn
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.text.masking import mask

_WITH_SEARCHES = "SELECT DISTINCT unit_id FROM events WHERE unit_id IN units AND event_type = 'retrieval'"
_TEXTS = "SELECT knowledge_id, text FROM knowledge_entries FINAL WHERE knowledge_id IN ids"


class SearchMetadata(BaseModel, coerce_numbers_to_str=True, allow_inf_nan=False):
    """The metadata of a retrieval event. An orchestrator that logs its own searches may leave out any of it."""

    retrieved_ids: list[str] | None = None
    retrieved_scores: list[float] = []
    config_version: str = ""
    top_k: int = Field(0, ge=0, lt=2**32)
    mode: str = "hybrid"
    overrides: list[str] = []
    """What the caller chose in place of the config's values."""


@dataclass(frozen=True)
class MetricRow:
    metric_id: str
    trace_id: str
    turn_id: str
    user_id: str
    rater: str
    segment: str
    query: str
    retrieved_ids: list[str]
    retrieved_scores: list[float]
    hits: int | None
    used_ids: list[str]
    user_feedback: str
    accepted: bool | None
    regenerated: bool
    citation_coverage: float
    rag_config_version: str
    top_k: int
    overridden: bool
    created_at: datetime
    ingested_at: datetime
    revision: datetime


def stages(store: Store, settings: Settings) -> list[Stage]:
    return [Stage("retrieval_metrics", CONVERSATIONS, partial(_measure, store), batch_size=2_000, rebuild=stages)]


def _measure(store: Store, batch: Batch) -> Report:
    if not (searched := store.column(_WITH_SEARCHES, units=batch.unit_ids)):
        return Report()
    traces = load_runs(store, searched)
    answered = [turn for trace in traces for turn in trace.turns if turn.answer]
    ids = {id_ for turn in answered for event in _searches(turn) for id_ in _search(event).retrieved_ids or ()}
    texts = {row["knowledge_id"]: row["text"] for row in store.query(_TEXTS, ids=ids)}
    rows = [row for trace in traces for row in _rows(trace, texts, batch.revision)]
    store.insert("metric_rows", rows)
    counts = Counter(
        searches=len(rows),
        rated=sum(row.accepted is not None for row in rows),
        accepted=sum(row.accepted is True for row in rows),
        regenerated=sum(row.regenerated for row in rows),
        found_nothing=sum(row.hits == 0 for row in rows),
    )
    return Report(counts)


def _rows(trace: Run, texts: Mapping[str, str], revision: datetime) -> Iterator[MetricRow]:
    for turn in trace.turns:
        if not (searches := _searches(turn)):
            continue
        verdict = turn.verdict
        rater = next((event.user_id for event in reversed(turn.of("feedback")) if event.user_id), "")
        for event in searches:
            search, user_id = _search(event), event.user_id or trace.user_id or rater
            ids = search.retrieved_ids or []
            used = used_entries(event.content, _answer_to(event, turn), ids, texts)
            yield MetricRow(
                metric_id=event.event_id,
                trace_id=event.trace_id,
                turn_id=turn.turn_id,
                user_id=user_id,
                rater="" if rater in ("", user_id) else content_id(rater),
                # A search that names its version was served for the segment that it names, even if that is none.
                segment=event.segment if search.config_version else event.segment or trace.segment,
                query=mask(event.content),
                retrieved_ids=ids,
                retrieved_scores=search.retrieved_scores,
                hits=None if search.retrieved_ids is None else len(ids),
                used_ids=used,
                user_feedback=verdict.feedback,
                accepted=verdict.accepted,
                regenerated=verdict.regenerated,
                citation_coverage=len(used) / len(set(ids)) if ids else 0,
                rag_config_version=search.config_version,
                top_k=search.top_k,
                overridden=bool(search.overrides) or search.mode in ("keyword", "vector"),
                created_at=event.timestamp,
                ingested_at=event.ingested_at,
                revision=revision,
            )


def _searches(turn: Turn) -> list[Event]:
    return [event for event in turn.of("retrieval") if not is_advice(event)]


def _search(event: Event) -> SearchMetadata:
    try:
        return SearchMetadata.model_validate({key: value for key, value in event.metadata.items() if value is not None})
    except ValidationError as error:
        raise InvalidInput(f"The metadata of retrieval event {event.event_id} is wrong: {explain(error)}") from None


def _answer_to(search: Event, turn: Turn) -> str:
    """What the agent said after this search and before it searched afresh. Failing that, its answer in this turn."""
    said: list[str] = []
    for event in turn.events[turn.events.index(search) + 1 :]:
        if event.event_type == "retrieval" and said and not is_advice(event):
            break
        if event.event_type == "llm_response":
            said.append(event.content)
    return "\n".join(said) or (turn.answer.content if turn.answer else "")
