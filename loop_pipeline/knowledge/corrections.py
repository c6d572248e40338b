"""What a user's correction teaches, and which entries it replaces."""

from dataclasses import dataclass, replace

from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.privacy.generality import Reach
from loop_pipeline.knowledge.privacy.sharing import claim_of, reach_in
from loop_pipeline.knowledge.retrieved import Retrieved
from loop_pipeline.knowledge.sources.answers import question_in
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.objections import correction_in
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import numbers, repeats, subjects


class Corrections:
    """Follows the objections in one conversation. Of a chain of them to one question, only the last stands."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._latest: tuple[TurnInContext, list[Claim]] | None = None

    def read(self, turn: TurnInContext, found: list[Statement], taught: list[Claim]) -> list[Claim]:
        """The correction that opens the turn, and its claims against others. `taught` came of the wrong answer."""
        wrong = turn.objects_to
        if not wrong or not (correction := _correction(wrong, turn, found)):
            return []
        made = []
        if self._is_general(correction, wrong, turn):
            made.append(self._conversation.trust.holding(claim_of(correction, "", turn), turn.user_id))
        if turn.user_id and (not made or made[0].hold):
            made.insert(0, claim_of(correction, turn.user_id, turn))

        mistake, learned = Mistake(wrong.question, wrong.answer), [c for c in taught if c.stance == "rejected"]
        claims = list(made)
        for claim in made:
            against = replacements(claim, mistake, learned, wrong.retrieved)
            if not claim.owner:
                claim.corrects = sorted({each.knowledge_id for each in against + made} - {claim.knowledge_id})
            claims += [] if claim.hold else against
        if made and self._latest and self._latest[0].asked is turn.asked:
            _supersede(self._latest[1], made)
        self._latest = (turn, claims) if made else self._latest
        return claims

    def _is_general(self, correction: Statement, wrong: TurnInContext, turn: TurnInContext) -> bool:
        """Both it and the answer that it corrects. Of a known user, it must also answer a question."""
        if wording.ABOUT_A_PERSON.search(correction.text) or (turn.user_id and not correction.question):
            return False
        answer = replace(correction, text=dialogue.substance(wrong.answer), source_type="conversation", sources=[])
        reaches = reach_in(correction, self._conversation, turn), reach_in(answer, self._conversation, wrong)
        return min(reaches) is Reach.GENERAL and not (wrong.on_a_case and not correction.question)


def _supersede(earlier: list[Claim], made: list[Claim]) -> None:
    """Each earlier correction hands what it replaced to the new one for the same readers."""
    by_owner = {claim.owner: claim for claim in made}
    for old in [claim for claim in earlier if claim.stance]:
        new = by_owner.get(old.owner) or by_owner.get("")
        if new and new.knowledge_id != old.knowledge_id and (old.hold or old.owner or not new.hold):
            old.stance, old.replaced_by = "superseded", new.knowledge_id
            new.corrects = sorted({*new.corrects, *old.corrects} - {new.knowledge_id})
            for against in (each for each in earlier if not each.stance and each.replaced_by == old.knowledge_id):
                against.replaced_by = new.knowledge_id


def _correction(wrong: TurnInContext, turn: TurnInContext, found: list[Statement]) -> Statement | None:
    """What the user says is right, in the extractor's wording if it has one that keeps the user's numbers."""
    objection = turn.turn.question
    if not objection or not dialogue.substance(wrong.answer):
        return None
    text, question = correction_in(objection.content, wrong.answer), question_in(wrong.question)
    if not text or (not question and len(subjects(text)) < 3) or wording.CREDENTIAL.search(f"{text}\n{question}"):
        return None
    new = numbers(text) - numbers(wrong.answer)
    worded = next((s for s in found if s.source_type == "user_feedback" and new <= numbers(s.text)), None)
    sources = [turn.asked, objection] if turn.asked and question else [objection]
    statement = Statement(text, "user_feedback", turn.turn.turn_id, sources, ["correction"], question)
    return replace(statement, text=worded.text, tags=["correction", *worded.tags]) if worded else statement


@dataclass(frozen=True)
class Mistake:
    question: str
    answer: str

    def is_made_by(self, text: str, correction: str, share: float = 0) -> bool:
        """Whether `text` says what the wrong answer said, in at least `share` of its words."""
        asked, answered = numbers(self.question), numbers(self.answer)
        stale, fresh = answered - asked, numbers(correction) - answered - asked
        shared = subjects(text) & (subjects(self.answer) | subjects(self.question))
        if len(shared) < max(2, share * len(subjects(text))) or repeats(text, [correction]):
            return False
        if stale and fresh:
            return bool(stale & numbers(text)) and not fresh <= numbers(text)
        told = dialogue.substance(self.answer)
        return repeats(told, [text], self.question) or repeats(text, [told], self.question)


def replacements(correction: Claim, mistake: Mistake, learned: list[Claim], retrieved: list[Retrieved]) -> list[Claim]:
    """Claims against what the wrong answer taught, what it repeated, and all earlier answers to its question.

    They touch only entries with the correction's owner: one user's private matter changes nothing for the others.
    """
    targets = set(correction.questions)
    for claim in learned:
        wrong = "answer" in claim.tags or mistake.is_made_by(claim.text, correction.text)
        if wrong and claim.knowledge_id != correction.knowledge_id:
            claim.stance, claim.replaced_by = "superseded", correction.knowledge_id
            if claim.owner == correction.owner:
                targets.add(claim.knowledge_id)
    for entry in retrieved:
        # A document goes only if the answer was most of it: one wrong line is no reason to lose a manual.
        share = 0.6 if entry.is_document else 0.3
        if entry.owner == correction.owner and mistake.is_made_by(entry.text, correction.text, share):
            targets.add(entry.knowledge_id)
    return [
        Claim(
            target,
            source_event_ids=correction.source_event_ids,
            model=correction.model,
            replaced_by=correction.knowledge_id,
            replaced_at=correction.updated_at,
        )
        for target in sorted(targets - {correction.knowledge_id})
    ]
