"""The one `advise` that the Python client, HTTP, MCP and the CLI all call."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from loop_client.results.advice import Advice, Procedure
from loop_client.results.search import Hit
from loop_pipeline.advice.centred_vectors import CentredVectors
from loop_pipeline.advice.choice import Chooser
from loop_pipeline.advice.entries import KIND_TAG, LESSON
from loop_pipeline.advice.experience import Experience
from loop_pipeline.advice.fixes import SAME_ERROR, best_fixes, error_similarity
from loop_pipeline.advice.pitfalls import MOST_PITFALLS
from loop_pipeline.advice.procedures import LearnedProcedure
from loop_pipeline.advice.selection import Selection
from loop_pipeline.advice.texts import (
    Templates,
    example_lines,
    fix_lines,
    pitfall_text,
    procedure_text,
    templates_for,
)
from loop_pipeline.advice.verbs import VerbCheck
from loop_pipeline.errors import InvalidInput
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.visibility import VISIBLE, Viewer
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline.models.embedding.embedder import get_embedder
from loop_pipeline.runs.outcomes import ADVICE
from loop_pipeline.search.config.model import serving_model
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store
from loop_pipeline.store.forgotten import is_forgotten

MAX_TOP_K, _MOST_LESSONS = 20, 3

_VERSION = "SELECT ((SELECT max(revision) FROM ledger WHERE stage = 'procedures'), (SELECT count() FROM forgotten))"
_HITS = f"""
SELECT knowledge_id, text, tags, source_type, [] AS source_event_ids, updated_at AS date, conversations, 0 AS score
FROM knowledge_entries FINAL WHERE status = 'current' AND {VISIBLE} AND knowledge_id IN (
    SELECT knowledge_id FROM knowledge_entries WHERE has(tags, {{tag:String}}) AND hasAny(tags, {{names:Array(String)}})
)
ORDER BY conversations DESC, updated_at DESC, knowledge_id LIMIT 200
"""
_LESSON_TAGS = f"SELECT DISTINCT arrayJoin(tags) FROM knowledge_entries WHERE has(tags, '{LESSON}')"
_DECIDED = f"""
SELECT knowledge_id, argMaxIf(text, decided_at, action = 'edit') AS edited,
    argMaxIf(action, decided_at, action NOT IN ('edit', 'unpin')) IN ('retire', 'reject') AS is_out
FROM knowledge_decisions WHERE knowledge_id IN ids GROUP BY knowledge_id
UNION ALL SELECT value, '', true FROM ids WHERE {is_forgotten("value", "knowledge")}
"""


class FailedCall(BaseModel):
    name: str = Field(min_length=1)
    arguments: dict[str, Any] | str = {}


@dataclass(frozen=True)
class _Loaded:
    version: object
    experience: Experience
    chooser: Chooser | None


def advice_event(task: str, advice: Advice) -> dict[str, Any]:
    metadata = {
        "mode": ADVICE,
        "retrieved_ids": [each.knowledge_id for each in advice.procedures],
        "retrieved_scores": [each.score for each in advice.procedures],
        "held_out": advice.held_out,
    }
    return {"event_type": "retrieval", "content": task, "metadata": metadata}


class Advisor:
    """Meant to live long, since it keeps the latest runs in memory. Threads may share one."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._lock = threading.Lock()
        self._loaded: _Loaded | None = None
        self._vectors: CentredVectors | None = None

    def advise(
        self,
        task: str,
        *,
        user_id: str = "",
        trace_id: str = "",
        top_k: int | None = None,
        failed_call: FailedCall | None = None,
        error: str = "",
    ) -> Advice:
        """One procedure unless `top_k` asks for more: one that fits helps an agent more than several."""
        top_k = 1 if top_k is None else top_k
        self._check(task, top_k, failed_call, error)
        if trace_id and int(content_id("holdout", trace_id)[:8], 16) < self._settings.advice_holdout * 16**8:
            return Advice(held_out=True)
        viewer, say = Viewer.of(self._settings, user_id, trace_id), templates_for(task)
        if failed_call:
            return self._after_error(failed_call, error, viewer, say)
        return self._before_task(task, top_k, viewer, say)

    def _check(self, task: str, top_k: int, failed_call: FailedCall | None, error: str) -> None:
        if not isinstance(task, str) or not task.strip():
            raise InvalidInput("The task is empty. Say what the user wants done.")
        if len(task) > (limit := self._settings.max_query_chars):
            raise InvalidInput(
                f"The task has {len(task):,} characters, and the limit is {limit:,}. "
                "Shorten it, or raise LOOP_MAX_QUERY_CHARS."
            )
        if type(top_k) is not int or not 1 <= top_k <= MAX_TOP_K:
            raise InvalidInput(f"top_k must be a whole number from 1 to {MAX_TOP_K}.")
        if not isinstance(error, str) or bool(failed_call) != bool(error.strip()):
            raise InvalidInput("Give both failed_call and the text of its error, or neither.")
        try:
            (task + error).encode()
        except UnicodeEncodeError:
            raise InvalidInput("The task holds broken Unicode (a lone surrogate). Send it as UTF-8.") from None

    def _version(self) -> tuple[str, object]:
        return serving_model(self._store, self._settings), self._store.value(_VERSION)

    def _decisions(self, ids: frozenset[str]) -> list[dict[str, Any]]:
        return self._store.query(_DECIDED, ids=ids)

    def _current(self) -> _Loaded:
        model, _ = version = self._store.cached(self._version)
        with self._lock:
            if not self._loaded or version != self._loaded.version:
                experience, chooser = Experience.load(self._store), None
                if experience.samples:
                    if not self._vectors or self._vectors.model != model:
                        self._vectors = CentredVectors(get_embedder(model, self._settings))
                    chooser = Chooser(experience, VerbCheck(self._vectors))
                self._loaded = _Loaded(version, experience, chooser)
            return self._loaded

    def _before_task(self, task: str, top_k: int, viewer: Viewer, say: Templates) -> Advice:
        """Operators' decisions are read at each call, so that an edit or a retirement shows at once."""
        loaded, advice = self._current(), Advice()
        if not (chooser := loaded.chooser):
            return advice
        found = Selection.of(task, loaded.experience, chooser, viewer)
        tag = KIND_TAG + found.kind_id
        hits = self._hits(LESSON, [tag], viewer) if tag in self._store.cached(self._store.column, _LESSON_TAGS) else []
        with_learned = found.ways and self._settings.advice_lessons  # they name changes, which must be asked for
        advice.lessons = [hit for hit in hits if with_learned or hit.source_type != "procedure"][:_MOST_LESSONS]
        lessons = [hit.text for hit in advice.lessons]
        if not found.ways:
            advice.examples = found.idle_examples()
            return self._with_text(advice, found.unsolved_lines(say), lessons)

        best = found.ways[0].procedure
        warnings = {} if found.failures else loaded.experience.pitfalls(best, viewer)
        ids = frozenset(warnings).union(*(_ids_of(way.procedure) for way in found.ways))
        rows = self._store.cached(self._decisions, ids)
        out = {row["knowledge_id"] for row in rows if row["is_out"]}
        edited = {row["knowledge_id"]: row["edited"] for row in rows}
        if not out.isdisjoint(_ids_of(best)):  # another kind's procedure would only stand in for it
            return self._with_text(advice, [], lessons)
        lines, closing = found.unsolved_lines(say) if found.failures else [], list[str]()
        for way in [each for each in found.ways if out.isdisjoint(_ids_of(each.procedure))][:top_k]:
            example = loaded.experience.example(way.run, viewer)
            worded = next(filter(None, map(edited.get, _ids_of(way.procedure))), "")
            advice.procedures.append(
                Procedure(
                    knowledge_id=way.procedure.knowledge_id,
                    text=worded or procedure_text(example, say),
                    tools=example.tools,
                    score=round(way.score, 4),
                    **loaded.experience.runs_by_outcome(way.procedure),
                )
            )
            if worded:
                lines.append(worded)
            elif not found.failures:
                advice.examples.append(example)
                lines += example_lines(way.procedure, way.run, example, say)
                closing += found.closing_lines(way, example, say) if top_k == 1 else []
        advice.examples += found.idle_examples()
        advice.pitfalls = [
            Hit(
                knowledge_id=known,
                text=edited.get(known) or pitfall_text(pitfall, say),
                score=advice.procedures[0].score,
                tags=["pitfall", pitfall.tool],
                source_type="procedure",
                source_event_ids=[],
                conversations=len(pitfall.failed),
            )
            for known, pitfall in warnings.items()
            if known not in out
        ]
        return self._with_text(advice, lines, lessons + [hit.text for hit in advice.pitfalls], closing)

    def _after_error(self, call: FailedCall, error: str, viewer: Viewer, say: Templates) -> Advice:
        """How a run got past it or, where none shows that, the entries that tell of this error."""
        experience = self._current().experience
        for fix in best_fixes(experience.fixes.get(call.name, []), error):
            if experience.may_show(fix.run, viewer):
                example = experience.example(fix.run, viewer)
                if changed := [name for name in fix.changed if name in example.calls[-1].arguments]:
                    return self._with_text(Advice(examples=[example]), fix_lines(example, changed, say), [])
        known = self._hits("error", [call.name], viewer)
        hits = [
            hit
            for hit in known
            if error_similarity(hit.text.partition("\n")[0].partition(": ")[2], error) >= SAME_ERROR
        ]
        return self._with_text(Advice(pitfalls=hits[:MOST_PITFALLS]), [], [hit.text for hit in hits[:MOST_PITFALLS]])

    def _hits(self, tag: str, names: list[str], viewer: Viewer) -> list[Hit]:
        return [Hit(**row) for row in self._store.query(_HITS, tag=tag, names=names, **viewer.params)]

    def _with_text(self, advice: Advice, lines: list[str], notes: list[str], closing: Sequence[str] = ()) -> Advice:
        """Over the budget, the last notes are left out, and then the procedures' steps stand in for the examples."""
        steps = [each.text for each in advice.procedures]
        versions = [[*lines, *notes[:kept], *closing] for kept in reversed(range(len(notes) + 1))] + [steps, steps[:1]]
        texts = ("\n".join(each).replace("</advice", "<\\/advice") for each in versions)
        if body := next((text for text in texts if estimate_tokens(text) <= self._settings.advice_max_tokens), ""):
            advice.text = f"<advice>\n{body}\n</advice>"
        return advice


def _ids_of(procedure: LearnedProcedure) -> list[str]:
    """Its own, and the one under which stores of format 2 hold decisions on every procedure with its goal."""
    return [procedure.knowledge_id, content_id("procedure", list(procedure.goal))]
