"""Conversations and documents make claims, and these fold into entries together with operators' decisions."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim, UnitClaims, merge, read_claims, write_claims
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.curation.decisions import DECISIONS
from loop_pipeline.knowledge.evidence import weigh
from loop_pipeline.knowledge.folding import fold_entries
from loop_pipeline.knowledge.llm.extractor import llm_extractor
from loop_pipeline.knowledge.privacy.expired import screened
from loop_pipeline.knowledge.retrieved import read_retrieved
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.sources import answers, rules, tools, users
from loop_pipeline.knowledge.sources.annotations import ANNOTATOR, annotation_claims, read_corrected_answers
from loop_pipeline.knowledge.sources.documents import document_claims
from loop_pipeline.knowledge.statements import Extractor, Statement
from loop_pipeline.knowledge.trust import Trust
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.models.embedding.embedder import Embedder, get_embedder
from loop_pipeline.runs.masked import mask_trace, masker_for
from loop_pipeline.runs.run import ARRIVALS, CORRECTIONS, Run, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

Source = Callable[[Conversation], Iterable[Statement]]

SOURCES: list[Source] = [users.statements]
SOURCES_WITHOUT_LLM: list[Source] = [lambda each: tools.statements(each.trace), answers.statements, rules.statements]
"""Where an LLM is set, it does the work of these."""
EXTRACTIVE, RULES_VERSION = "extractive", "2"
"""Raise the version when a change to a source or to masking should show earlier work as stale."""

_RETRACTIONS = """
SELECT unit_id, cityHash64('retracted', event_id) AS item, toDate(stored_at) AS day, stored_at FROM retracted_events
"""
_UNSCREENED = """
SELECT unit_id, toUInt64(0) AS item, toDate(kept_from) AS day, toDateTime(kept_from, 'UTC') AS stored_at
FROM knowledge_units WHERE NOT screened AND notEmpty(knowledge_ids)
"""
_RETRACTED = "SELECT (unit_id, event_id) FROM retracted_events WHERE unit_id IN units"
_LONGEST = {"user_input": answers.LONGEST_QUESTION, "llm_response": answers.LONGEST_ANSWER}


def stages(store: Store, settings: Settings, chat: Chat | None = None, embedder: Embedder | None = None) -> list[Stage]:
    """With the models that the settings name, unless others are given. Neither is loaded before a batch needs it."""
    llm = llm_extractor(store, settings, chat)
    similarity = Similarity(lambda: embedder or get_embedder(settings.embedding_model, settings))
    method = f"{llm.model}/{llm.prompt_hash}" if llm else f"{EXTRACTIVE}/{RULES_VERSION}"
    rules_hash = content_id(RULES_VERSION, sorted(settings.shareable_tools), settings.agreeing_users)[:8]
    return [
        Stage(
            "knowledge_claims",
            " UNION ALL ".join([ARRIVALS, CORRECTIONS, _RETRACTIONS, _UNSCREENED]),
            _Reader(store, settings, llm, similarity).make_claims,
            recipe=f"{method}/{rules_hash}",
            batch_size=20 if llm else 2_000,
        ),
        # The call that logs a decision folds it in. This finishes one that was cut short, and renews what is pinned.
        Stage(
            "knowledge_decisions",
            DECISIONS,
            lambda batch: fold_entries(store, batch.unit_ids, similarity),
            batch_size=5_000,
            derived=True,
        ),
    ]


@dataclass(frozen=True)
class _Reader:
    store: Store
    settings: Settings
    llm: Extractor | None
    similarity: Similarity

    def make_claims(self, batch: Batch) -> Report:
        store, counts = self.store, Counter[str]()
        stored = {trace.unit_id: trace for trace in load_runs(store, batch.unit_ids)}
        corrected, earlier = read_corrected_answers(store, batch.unit_ids), read_claims(store, batch.unit_ids)
        retracted = set(store.column(_RETRACTED, units=set(earlier))) if earlier else set()
        # A corrected trace may have come from a file, and claims outlive their events.
        stored |= {unit_id: Run.of(unit_id, []) for unit_id in (corrected.keys() | earlier.keys()) - stored.keys()}
        maskers = {unit_id: masker_for(trace) for unit_id, trace in stored.items()}
        traces = {unit_id: mask_trace(trace, maskers[unit_id]) for unit_id, trace in stored.items()}
        learned = self._learn([trace for trace in traces.values() if not _is_document(trace)], earlier, counts)

        units = []
        for unit_id, trace in traces.items():
            before = earlier.get(unit_id)
            user_ids = {event.user_id for event in trace.events} | {each.user_id for each in corrected[unit_id]}
            user_ids = user_ids.union(before.user_ids if before else ()) - {""}
            expired = screened(_expired(before.claims, trace, retracted), sorted(user_ids)) if before else []
            if _is_document(trace):
                claims = document_claims(trace, expired)
            else:
                conversation, claims = learned[unit_id]
                claims += expired
                claims += annotation_claims(corrected[unit_id], conversation, claims, maskers[unit_id])
            arrivals = [event.ingested_at for event in trace.events] + [c.corrected_at for c in corrected[unit_id]]
            kept_from = max([*arrivals, before.kept_from] if before else arrivals)
            units.append(UnitClaims(unit_id, merge(claims), sorted(user_ids), kept_from))
        counts += fold_entries(store, write_claims(store, units, batch.revision), self.similarity).counts
        counts["claims"] += sum(bool(claim.stance) for unit in units for claim in unit.claims)
        return Report(counts)

    def _learn(
        self, traces: list[Run], earlier: dict[str, UnitClaims], counts: Counter[str]
    ) -> dict[str, tuple[Conversation, list[Claim]]]:
        known = read_retrieved(self.store, traces)
        conversations = []
        for trace in traces:
            before = earlier[trace.unit_id].claims if trace.unit_id in earlier else []
            trust = Trust.after([claim for claim in before if claim.model != ANNOTATOR], self.settings.agreeing_users)
            conversations.append(Conversation(trace, known, self.settings.shareable_tools, trust))
        learned = {}
        for conversation, statements in zip(conversations, self._statements(conversations, counts), strict=True):
            statements += [statement for source in SOURCES for statement in source(conversation)]
            claims = weigh(conversation, statements, self.similarity, counts)
            for claim in claims:
                worded = self.llm and claim.source_type != "user_fact"
                claim.model = self.llm.model if self.llm and worded else EXTRACTIVE
                claim.prompt_hash = self.llm.prompt_hash if self.llm and worded else RULES_VERSION
            learned[conversation.trace.unit_id] = conversation, claims
        return learned

    def _statements(self, conversations: list[Conversation], counts: Counter[str]) -> Iterable[list[Statement]]:
        if self.llm:
            work = [(each.trace, [turn.turn for turn in each.turns if turn.worth_a_call]) for each in conversations]
            for extraction in self.llm.extract(work):
                counts.update(extraction.counts)
                yield extraction.statements
            return
        for conversation in conversations:
            events = (event for event in conversation.trace.events if event.event_type in _LONGEST)
            counts.update(
                "too_long_to_keep_whole" for event in events if len(event.content) > _LONGEST[event.event_type]
            )
            yield [statement for source in SOURCES_WITHOUT_LLM for statement in source(conversation)]


def _is_document(trace: Run) -> bool:
    return bool(trace.events) and trace.events[0].event_type == "document"


def _expired(claims: list[Claim], trace: Run, retracted: set[tuple[str, str]]) -> list[Claim]:
    """Claims that cannot be made again, because some of their events have expired."""
    present = {event.event_id for event in trace.events}
    return [
        claim
        for claim in claims
        if claim.model != ANNOTATOR and not present.issuperset(claim.source_event_ids)
        if not any((trace.unit_id, event_id) in retracted for event_id in claim.source_event_ids)
    ]
