"""A final answer that an annotator corrected becomes knowledge, in place of the answer that it corrects."""

from dataclasses import replace

from loop_pipeline.knowledge.claims import ANNOTATOR, UNCONFIRMED, Claim
from loop_pipeline.knowledge.conversation import Conversation
from loop_pipeline.knowledge.sharing.claims import held_claim, private_claim
from loop_pipeline.knowledge.sharing.wordings import Wording
from loop_pipeline.knowledge.sources.corrections import replace_mistake
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.knowledge.visibility import owner_of
from loop_pipeline.runs.corrections import SavedCorrection
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.masking import Masker
from loop_pipeline.text.overlap import repeats, terms_of


def annotation_claims(
    corrections: list[SavedCorrection], conversation: Conversation, learned: list[Claim], masker: Masker
) -> list[Claim]:
    """Where annotators disagree on an answer, the newest correction stands. Changes the stance of `learned` claims."""
    claims: list[Claim] = []
    newest: dict[str, list[Claim]] = {}
    for saved in reversed(corrections):
        logged, text = saved.correction.trajectory, masker.mask(saved.correction.corrected.final_answer).strip()
        if not text or not any(edit.step_index is None for edit in saved.correction.edits):
            continue
        source, turn = logged.provenance, conversation.by_id.get(logged.provenance.turn_id)
        asked = masker.mask(split_injected(source.question or logged.task_description)[0])
        question = dialogue.join(dialogue.remarks(asked))
        statement = Statement(text, "user_feedback", source.turn_id, [], ["correction"], question)
        own = replace(
            private_claim(statement, turn.owner if turn else owner_of(conversation.run, logged.user_id), turn),
            source_event_ids=sorted(source.source_event_ids),
            source_trace_ids=[logged.id],
            model=ANNOTATOR,
            **dict.fromkeys(("created_at", "updated_at", "confirmed_at", "renewed_at"), saved.corrected_at),  # type: ignore[arg-type]
        )
        held = held_claim(own, statement, turn, "", UNCONFIRMED)
        mistake = Wording(question, masker.mask(logged.final_answer))
        held.quoted_words = _quoted_words(text, [mistake.text, *(event.content for event in conversation.run.events)])
        made = [] if wording.CREDENTIAL.search(own.text) else [own, held]
        claims += made
        if newest.setdefault(source.turn_id, made) is made:
            taught = [old for old in learned if source.answer_event_id in old.source_event_ids]
            taught = [old for old in taught if not repeats(Wording.of(old.text).answer, [text])]
            for old in taught:
                old.stance = "rejected"
            replace_mistake(own, held, mistake, taught, turn.retrieved if turn else [])
        for old, new in zip(made, newest[source.turn_id], strict=False):
            if old.knowledge_id != new.knowledge_id:
                old.stance, old.replaced_by = "superseded", new.knowledge_id
    return claims


def _quoted_words(answer: str, conversation: list[str]) -> list[str]:
    """Those of the answer's words, but for English function words, that stood in the conversation."""
    said = terms_of(answer)
    words = {word for word in said.vocabulary if word in said.content or not word.isascii()}
    return sorted(words.intersection(word for text in conversation for word in terms_of(text).vocabulary))
