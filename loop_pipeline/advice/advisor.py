"""The one `advise` that the Python client, HTTP, MCP and the CLI all call."""

import threading
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from loop_pipeline.advice.centred_vectors import CentredVectors
from loop_pipeline.advice.procedures.examples import latest_examples
from loop_pipeline.advice.procedures.requests import plain_request
from loop_pipeline.advice.procedures.texts import templates_for
from loop_pipeline.advice.ranking import Fit, Ranker
from loop_pipeline.errors import InvalidInput
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.runs.outcomes import ADVICE
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.search.ranking.hits import Hit
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.text.comparison import subjects
from loop_pipeline.text.masking import mask

MAX_TOP_K, _MOST_PITFALLS = 20, 3

_VERSION = "SELECT (max(revision), uniqExact(knowledge_id)) FROM procedure_rows"
_PROCEDURES = """
SELECT knowledge_id, tools, successes, failures, unknown, pitfall_ids FROM procedure_rows FINAL
WHERE revision = (SELECT max(revision) FROM procedure_rows)
"""
_ERRORS = """
SELECT knowledge_id FROM knowledge WHERE has(tags, 'error') AND hasAny(tags, {names:Array(String)})
    AND owner IN ('', {user_id:String})
ORDER BY length(source_trace_ids) DESC, updated_at DESC, knowledge_id LIMIT 100
"""
_ENTRIES = """
SELECT knowledge_id, text, tags, source_type, source_event_ids, updated_at AS date,
    length(source_trace_ids) AS conversations
FROM knowledge WHERE knowledge_id IN ids AND owner IN ('', {user_id:String})
"""


class Procedure(BaseModel):
    knowledge_id: str
    text: str
    """When it applies, and its steps."""
    tools: list[str]
    """In the order to call them."""
    successes: int
    failures: int
    score: float


class Advice(BaseModel):
    procedures: list[Procedure] = []
    pitfalls: list[Hit] = []
    text: str = ""
    """All of it, ready for a prompt. Empty for a task unlike any seen."""


@dataclass(frozen=True)
class Advised:
    advice: Advice
    event: dict[str, Any]
    """The event that records it, not yet logged. It has a `trace_id` only if the call gave one."""


@dataclass(frozen=True)
class _Row:
    knowledge_id: str
    tools: list[str]
    successes: int
    failures: int
    unknown: int
    pitfall_ids: list[str]


@dataclass(frozen=True)
class _Learned:
    version: object = None
    rows: dict[str, _Row] | None = None
    ranker: Ranker | None = None


class Advisor:
    """Meant to live long, since it keeps what it has learned in memory. Threads may share one."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._lock = threading.Lock()
        self._learned = _Learned()
        self._vectors: CentredVectors | None = None

    def advise(
        self, task: str, *, user_id: str = "", top_k: int | None = None, trace_id: str = "", turn_id: str = ""
    ) -> Advised:
        """One procedure unless `top_k` asks for more: one that fits helps an agent more than several."""
        top_k = 1 if top_k is None else top_k
        self._check(task, top_k, user_id, trace_id, turn_id)
        learned, advice = self._current(), Advice()
        if learned.ranker and learned.rows:
            request = "\n".join(plain_request(line) for line in mask(task).splitlines())
            advice = self._advice(task, learned.ranker, request, learned.rows, top_k, user_id)
        metadata = {
            "mode": ADVICE,
            "retrieved_ids": [each.knowledge_id for each in advice.procedures],
            "retrieved_scores": [each.score for each in advice.procedures],
        }
        turn = {"trace_id": trace_id, "turn_id": turn_id, "user_id": user_id}
        return Advised(advice, {"event_type": "retrieval", "content": task, "metadata": metadata, **turn})

    def _check(self, task: str, top_k: int, user_id: str, trace_id: str, turn_id: str) -> None:
        if not isinstance(task, str) or not task.strip():
            raise InvalidInput("The task is empty. Say what the user wants done.")
        if len(task) > (limit := self._settings.max_query_chars):
            raise InvalidInput(
                f"The task has {len(task):,} characters, and the limit is {limit:,}. "
                "Shorten it, or raise LOOP_MAX_QUERY_CHARS."
            )
        if type(top_k) is not int or not 1 <= top_k <= MAX_TOP_K:
            raise InvalidInput(f"top_k must be a whole number from 1 to {MAX_TOP_K}.")
        if not isinstance(user_id, str):
            raise InvalidInput("user_id must be a string.")
        if bool(trace_id) != bool(turn_id):
            raise InvalidInput("Give both trace_id and turn_id to log the advice, or neither to leave no record.")
        try:
            (task + user_id).encode()
        except UnicodeEncodeError:
            raise InvalidInput("The task holds broken Unicode (a lone surrogate). Send it as UTF-8.") from None

    def _current(self) -> _Learned:
        model = serving_model(self._store, self._settings)
        version = model, self._store.value(_VERSION)
        with self._lock:
            if version != self._learned.version:
                rows = _worth_advising(self._store.rows(_Row, _PROCEDURES))
                examples = latest_examples(self._store) if rows else []
                ranker = None
                if any(each.run.goal for each in examples):
                    if not self._vectors or self._vectors.model != model:
                        self._vectors = CentredVectors(get_embedder(model, self._settings))
                    ranker = Ranker(examples, self._vectors)
                self._learned = _Learned(version, rows, ranker)
            return self._learned

    def _advice(
        self, task: str, ranker: Ranker, request: str, rows: dict[str, _Row], top_k: int, user_id: str
    ) -> Advice:
        """Entries are read at each call, so that one that was edited, retired or erased shows at once."""
        fits = ranker.rank(request, set(rows))
        texts = self._entries({fit.knowledge_id for fit in fits}, user_id)
        if not (fits := [fit for fit in fits if fit.knowledge_id in texts][:top_k]):
            return Advice()
        chosen = [rows[fit.knowledge_id] for fit in fits]
        names = [name for fit in fits for name in ranker.names_in(fit.knowledge_id)]
        errors = self._store.column(_ERRORS, names=names, user_id=user_id)
        entries = self._entries({*errors, *(i for row in chosen for i in row.pitfall_ids)}, user_id)
        say = templates_for(texts[fits[0].knowledge_id].text)

        procedures, parts = [], []
        for fit, row in zip(fits, chosen, strict=True):
            text = texts[fit.knowledge_id].text
            procedures.append(Procedure(**vars(row), text=text, score=round(fit.score, 4)))
            untried = f" {say.untried}" * bool(row.failures and not row.successes)
            record = f"\n{say.record.format(row.successes, row.failures)}" * bool(row.successes or row.failures)
            parts.append(text + record + untried)
        linked = [entries[each] for row in chosen for each in row.pitfall_ids if each in entries]
        pitfalls = _pitfalls(task, linked, [entries[each] for each in errors if each in entries], fits[0])
        if pitfalls:
            parts.append("\n".join([say.pitfalls, *(f"- {hit.text}" for hit in pitfalls)]))
        body = "\n\n".join(parts).replace("</advice", "<\\/advice")
        return Advice(procedures=procedures, pitfalls=pitfalls, text=f"<advice>\n{body}\n</advice>")

    def _entries(self, ids: set[str], user_id: str) -> dict[str, Hit]:
        rows = self._store.query(_ENTRIES, ids=ids, user_id=user_id) if ids else []
        return {row["knowledge_id"]: Hit(**row, score=0) for row in rows}


def _worth_advising(rows: list[_Row]) -> dict[str, _Row]:
    """Without the procedures that have only failed. Where most runs of the others fail too, the calls are seldom to
    blame, and such a procedure stays."""
    successes, failures = sum(row.successes for row in rows), sum(row.failures for row in rows)
    return {
        row.knowledge_id: row
        for row in rows
        if row.successes or row.unknown >= row.failures or 0 < successes < failures - row.failures
    }


def _pitfalls(task: str, linked: list[Hit], errors: list[Hit], fit: Fit) -> list[Hit]:
    """The procedure's own, then its tools' errors: those in the task's words first, and then the commonest."""
    words = subjects(task)
    errors = sorted(errors, key=lambda hit: -len(words & subjects(hit.text)))
    hits = [*linked[: _MOST_PITFALLS - bool(errors)], *errors][:_MOST_PITFALLS]
    return [hit.model_copy(update={"score": round(fit.score, 4)}) for hit in hits]
