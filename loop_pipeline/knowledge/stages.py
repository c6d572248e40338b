"""The stages: conversations and documents make claims, and claims and operators' decisions make entries."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from loop_pipeline.engine.ledger import EPOCH
from loop_pipeline.engine.stage import Batch, Report, Stage
from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import (
    ANNOTATOR,
    UNREVIEWED,
    UNSHARED,
    Claim,
    UnitClaims,
    merge,
    read_claims,
    write_claims,
)
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.curation.decisions import DECISIONS
from loop_pipeline.knowledge.entries.update import update_entries
from loop_pipeline.knowledge.extraction import extract_claims
from loop_pipeline.knowledge.llm.extractor import LLMExtractor, Work, llm_extractor
from loop_pipeline.knowledge.retrieved import read_retrieved
from loop_pipeline.knowledge.sharing.evidence import Remembered, remembered
from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.knowledge.similarity import Similarity
from loop_pipeline.knowledge.sources import answers, tools, users
from loop_pipeline.knowledge.sources.annotations import annotation_claims
from loop_pipeline.knowledge.sources.documents import document_claims
from loop_pipeline.knowledge.statements import Extraction, Statement
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.models.chat.budget import by_failures
from loop_pipeline.models.embedding.embedder import Embedder, get_embedder, is_registered
from loop_pipeline.runs.corrections import newest_corrections
from loop_pipeline.runs.masked import mask_trace, masker_for
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.stored import ARRIVALS, CORRECTIONS, load_runs
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

Source = Callable[[Conversation], Iterable[Statement]]

SOURCES: list[Source] = [tools.statements, answers.statements]
"""Where an LLM is set, it words each user's entries. These then give only evidence, which needs stable wordings."""
EXTRACTIVE, RULES_VERSION = "extractive", "3"
"""Raise the version when a change to a source or to masking should show earlier work as stale."""

_RETRACTIONS = """
SELECT unit_id, cityHash64('retracted', event_id) AS item, toDate(stored_at) AS day, stored_at FROM retracted_events
"""
_RETRACTED = "SELECT (unit_id, event_id) FROM retracted_events WHERE unit_id IN units"
_LONGEST = {"user_input": users.LONGEST_MESSAGE, "llm_response": answers.LONGEST_ANSWER}


def stages(store: Store, settings: Settings, chat: Chat | None = None, embedder: Embedder | None = None) -> list[Stage]:
    """With the models that the settings name, unless others are given. Neither is loaded before a batch needs it."""
    llm = llm_extractor(store, settings, chat)
    similarity = Similarity(lambda: embedder or get_embedder(settings.embedding_model, settings))
    method = f"{llm.model}/{llm.prompt_hash}" if llm else EXTRACTIVE
    rules = (
        sorted(settings.shareable_tools),
        settings.share_after_users,
        settings.agreeing_users,
        settings.success_reward,
    )
    reader = _Reader(store, settings, llm, similarity)
    return [
        Stage(
            "knowledge_claims",
            " UNION ALL ".join([ARRIVALS, CORRECTIONS, _RETRACTIONS]),
            reader.make_claims,
            recipe=f"{method}/{RULES_VERSION}/{content_id(rules)[:8]}",
            batch_size=20 if llm else 2_000,
            order=partial(by_failures, store) if llm else None,
            llm_tokens=reader.llm_tokens if llm else None,
            rebuild=None if llm or embedder or is_registered(settings.embedding_model) else stages,
        ),
        # The call that logs a decision applies it. This finishes one that was cut short, and renews what is pinned.
        Stage(
            "knowledge_decisions",
            DECISIONS,
            lambda batch: update_entries(store, batch.unit_ids, settings),
            batch_size=5_000,
            derived=True,
        ),
    ]


@dataclass(frozen=True)
class _Reader:
    store: Store
    settings: Settings
    llm: LLMExtractor | None
    similarity: Similarity

    def make_claims(self, batch: Batch) -> Report:
        store, report = self.store, Report()
        stored = {run.unit_id: run for run in load_runs(store, batch.unit_ids)}
        earlier, corrected = read_claims(store, batch.unit_ids), newest_corrections(store, batch.unit_ids)
        retracted = set(store.column(_RETRACTED, units=set(earlier))) if earlier else set()
        # A corrected trace may have come from a file, and claims outlive their events.
        stored |= {unit_id: Run.of(unit_id, []) for unit_id in (corrected.keys() | earlier.keys()) - stored.keys()}
        maskers = {unit_id: masker_for(run) for unit_id, run in stored.items()}
        runs = {unit_id: mask_trace(run, maskers[unit_id]) for unit_id, run in stored.items()}
        in_order = by_failures(store, set(runs)) if self.llm else runs
        learned = self._learn([runs[each] for each in in_order if not runs[each].is_document], report)

        units = []
        for unit_id, run in runs.items():
            before, saved = earlier.get(unit_id, UnitClaims(unit_id, [], [], EPOCH)), corrected.get(unit_id, [])
            readable = {event.event_id for event in run.events if event.ingested_at > before.sealed_at}
            kept = _kept(before, readable, retracted)
            if run.is_document:
                claims = document_claims(run, kept)
            else:
                conversation, made = learned[unit_id]
                claims = [claim for claim in made if readable.issuperset(claim.source_event_ids)] + kept
                claims += annotation_claims(saved, conversation, claims, maskers[unit_id])
            user_ids = {event.user_id for event in run.events if event.event_type != "feedback"}
            user_ids.update(before.user_ids, (each.correction.trajectory.user_id for each in saved))
            arrivals = [event.ingested_at for event in run.events] + [each.corrected_at for each in saved]
            kept_from = max([*arrivals, before.kept_from])
            units.append(replace(before, claims=merge(claims), user_ids=sorted(user_ids - {""}), kept_from=kept_from))
        report.counts += update_entries(store, write_claims(store, units, batch.revision), self.settings).counts
        report.counts["claims"] += sum(len(unit.claims) for unit in units)
        return report

    def llm_tokens(self, unit_ids: set[str]) -> int:
        runs = [mask_trace(run, masker_for(run)) for run in load_runs(self.store, unit_ids) if not run.is_document]
        return self.llm.tokens_needed(_llm_work(self._conversations(runs))) if self.llm else 0

    def _conversations(self, runs: list[Run]) -> list[Conversation]:
        known = read_retrieved(self.store, runs)
        return [Conversation(run, known, self.settings) for run in runs]

    def _learn(self, runs: list[Run], report: Report) -> dict[str, tuple[Conversation, list[Claim]]]:
        conversations, counts = self._conversations(runs), report.counts
        said, learned = remembered(self.store, conversations), {}
        extractions = self.llm.extract(_llm_work(conversations)) if self.llm else [Extraction() for _ in runs]
        for conversation, extraction in zip(conversations, extractions, strict=True):
            counts.update(extraction.counts)
            report.over_budget.update([conversation.run.unit_id] if extraction.is_over_budget else [])
            llm = None if extraction.is_over_budget else self.llm
            found = extraction.statements if llm else _without_llm(conversation, counts)
            statements = users.with_distilled(list(users.statements(conversation)), found)
            claims = extract_claims(conversation, statements, said, self.similarity, counts)
            for claim in claims:
                writer = llm if claim.source_type != "user_fact" or users.DISTILLED in claim.tags else None
                claim.model = writer.model if writer else EXTRACTIVE
                claim.prompt_hash = writer.prompt_hash if writer else RULES_VERSION
            claims += self._evidence(conversation, said) if llm else []
            learned[conversation.run.unit_id] = conversation, claims
        return learned

    def _evidence(self, conversation: Conversation, said: Remembered) -> list[Claim]:
        """The claims that the rules offer for sharing, without their private copies."""
        claims = extract_claims(conversation, _without_llm(conversation, Counter()), said, self.similarity, Counter())
        return [replace(each, model=EXTRACTIVE, prompt_hash=RULES_VERSION) for each in claims if each.hold == UNSHARED]


def _llm_work(conversations: list[Conversation]) -> Work:
    return [(each.run, [turn.turn for turn in each.turns if turn.worth_a_call]) for each in conversations]


def _without_llm(conversation: Conversation, counts: Counter[str]) -> list[Statement]:
    events = (event for event in conversation.run.events if event.event_type in _LONGEST)
    counts["too_long_to_keep_whole"] += sum(len(each.content) > _LONGEST[each.event_type] for each in events)
    return [statement for source in SOURCES for statement in source(conversation)]


def _kept(before: UnitClaims, readable: set[str], retracted: set[tuple[str, str]]) -> list[Claim]:
    """Claims that cannot be made again, because some of their events have expired, and those that await review.

    Where one that awaits review can be made again, the new claim is the evidence, and the old one joins its entry.
    """
    kept = []
    for claim in before.claims:
        if any((before.unit_id, event_id) in retracted for event_id in claim.source_event_ids):
            continue
        is_made_again = claim.model == ANNOTATOR or readable.issuperset(claim.source_event_ids)
        if claim.hold == UNREVIEWED:
            times = () if is_made_again else claim.witnesses.values()
            witnesses = {content_id(user_id): at for at in times for user_id in before.user_ids[:1]}
            keys = Wording.of(claim.text).pair_keys() if claim.source_type != "user_feedback" else []
            kept.append(replace(claim, wording_keys=keys, witnesses=witnesses))
        elif not is_made_again:
            kept.append(claim)
    return kept
