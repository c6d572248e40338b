"""A final answer that an annotator corrected becomes knowledge, in place of the answer that it corrects."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.corrections import Mistake, replacements
from loop_pipeline.knowledge.privacy.generality import Reach, reach_of
from loop_pipeline.knowledge.privacy.sharing import claim_of, reach_in
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.store import Store
from loop_pipeline.store.sql import compose
from loop_pipeline.store.tables.training import CORRECTION_LOG
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import repeats
from loop_pipeline.text.masking import Masker

ANNOTATOR = "annotator"
"""The `model` of these entries."""

_CORRECTED = compose(
    """
SELECT trace_id, turn_id, user_id, used_tools, question, original_answer, corrected_answer, answer_event_id,
    source_event_ids, corrected_at
FROM corrected_answers
WHERE trace_id IN traces AND $remembered
ORDER BY corrected_at DESC, annotator DESC
""",
    remembered=CORRECTION_LOG.remembered,
)


@dataclass(frozen=True)
class CorrectedAnswer:
    trace_id: str
    turn_id: str
    user_id: str
    used_tools: bool
    question: str
    original_answer: str
    corrected_answer: str
    answer_event_id: str
    source_event_ids: list[str]
    corrected_at: datetime


def read_corrected_answers(store: Store, trace_ids: set[str]) -> dict[str, list[CorrectedAnswer]]:
    """By trace, newest first."""
    corrected = defaultdict(list)
    for answer in store.rows(CorrectedAnswer, _CORRECTED, traces=trace_ids):
        corrected[answer.trace_id].append(answer)
    return corrected


def annotation_claims(
    corrected: list[CorrectedAnswer], conversation: Conversation, learned: list[Claim], masker: Masker
) -> list[Claim]:
    """Where annotators disagree on an answer, the newest correction stands. Changes the stance of `learned` claims."""
    claims: list[Claim] = []
    standing: dict[str, Claim] = {}
    for answer in corrected:
        question = dialogue.join(dialogue.remarks(masker.mask(split_injected(answer.question)[0])))
        statement = Statement(masker.mask(answer.corrected_answer).strip(), "user_feedback", answer.turn_id, [])
        statement = replace(statement, tags=["correction"], question=question)
        turn = conversation.by_id.get(answer.turn_id)
        user_id, general = turn.user_id if turn else answer.user_id, _is_general(statement, answer, conversation)
        claim = replace(
            claim_of(statement, "" if general else user_id, None),
            source_event_ids=sorted(answer.source_event_ids),
            source_trace_ids=[answer.trace_id],
            model=ANNOTATOR,
            **dict.fromkeys(("created_at", "updated_at", "confirmed_at", "renewed_at"), answer.corrected_at),  # type: ignore[arg-type]
        )
        may_be_kept = (general or user_id) and not wording.CREDENTIAL.search(claim.text)
        claims += [claim] if may_be_kept else []
        newest = standing.setdefault(answer.turn_id, claim)
        if newest.knowledge_id != claim.knowledge_id:
            claim.stance, claim.replaced_by = "superseded", newest.knowledge_id
        elif newest is claim:
            taught = [old for old in learned if old.stance and answer.answer_event_id in old.source_event_ids]
            for old in taught:
                old.stance = old.stance if repeats(old.text, [claim.text]) else "rejected"
            mistake = Mistake(question, masker.mask(answer.original_answer))
            claims += replacements(claim, mistake, taught, turn.retrieved if turn else []) if may_be_kept else []
    return claims


def _is_general(statement: Statement, answer: CorrectedAnswer, conversation: Conversation) -> bool:
    if turn := conversation.by_id.get(answer.turn_id):
        return reach_in(statement, conversation, turn) is Reach.GENERAL
    reach = reach_of(statement.text, statement.question, conversation.particulars, has_owner=bool(answer.user_id))
    return reach is Reach.GENERAL and not (answer.user_id and answer.used_tools)
