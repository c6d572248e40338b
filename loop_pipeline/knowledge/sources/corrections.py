"""What a user's correction teaches, and which entries it replaces."""

from dataclasses import replace

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import UNCONFIRMED, Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.retrieved import Retrieved
from loop_pipeline.knowledge.sharing.claims import held_claim, private_claim
from loop_pipeline.knowledge.sharing.wordings import FRAME, Wording, confirms
from loop_pipeline.knowledge.sources.answers import question_in
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.events import Event
from loop_pipeline.runs.objections import correction_in
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import numbers
from loop_pipeline.text.overlap import LIGHT_TERMS, repeats, terms_of


class Corrections:
    """Follows the objections in one conversation. Of a chain of them to one question, only the last stands."""

    def __init__(self, conversation: Conversation) -> None:
        self._shareable = conversation.settings.shareable_tools
        self._latest: tuple[TurnInContext, list[Claim]] | None = None

    def read(self, turn: TurnInContext, found: list[Statement], taught: list[Claim]) -> list[Claim]:
        """The user's own claim, and the one that waits for an operator. `taught` came of the wrong answer."""
        wrong = turn.objects_to
        if not wrong or not (correction := _correction(wrong, turn, turn.turn.question, found)):
            return []
        return self._claims(correction, wrong, turn, taught)

    def read_comments(self, turn: TurnInContext, taught: list[Claim]) -> list[Claim]:
        """A correction typed with a thumb down. Of someone who only rated the turn, it waits for an operator."""
        made = []
        for thumb in turn.turn.of("feedback") if turn.accepted is False else ():
            comment = replace(thumb, content=thumb.metadata.get("comment", ""))
            correction = _correction(turn, turn, comment, []) if thumb.content.strip().lower() != "positive" else None
            if correction and _is_to_the_point(correction.text, turn):
                is_own = thumb.user_id in ("", turn.user_id)
                rater = turn if is_own else replace(turn, user_id=thumb.user_id)
                made += [each for each in self._claims(correction, turn, rater, taught) if is_own or not each.owner]
        return made

    def _claims(
        self, correction: Statement, wrong: TurnInContext, turn: TurnInContext, taught: list[Claim]
    ) -> list[Claim]:
        own = private_claim(correction, turn.owner, turn)
        # Anyone can open any number of conversations with no user, so those are nobody's vote.
        held = held_claim(own, correction, turn, content_id(turn.user_id) if turn.user_id else "", UNCONFIRMED)
        mistake = Wording(wrong.question, dialogue.substance(wrong.answer))
        replace_mistake(own, held, mistake, [each for each in taught if each.stance == "rejected"], wrong.retrieved)
        made = [own] if self._is_about_the_user(correction, wrong) else [own, held]
        if self._latest and self._latest[0].asked is turn.asked:
            for old, new in zip(self._latest[1], made, strict=False):
                if old.knowledge_id != new.knowledge_id:
                    old.stance, old.replaced_by = "superseded", new.knowledge_id
                    new.corrects = sorted({*new.corrects, *old.corrects})
        self._latest = turn, made
        return made

    def _is_about_the_user(self, correction: Statement, wrong: TurnInContext) -> bool:
        """Then it is nothing for an operator to review."""
        used_a_record = any(call.tool not in self._shareable for call in wrong.turn.calls) and not wrong.retrieved
        return used_a_record or bool(wording.OWN_RECORD.search(correction.question))


def replace_mistake(own: Claim, held: Claim, mistake: Wording, taught: list[Claim], hits: list[Retrieved]) -> None:
    """Aim a correction at all answers to its question, at what the wrong answer taught, and at the hits it repeated."""
    targets = {key for key in (*own.questions, *held.questions) if not key.startswith(FRAME)}
    right = Wording.of(own.text).answer
    for claim in taught:
        if "answer" in claim.tags or _makes_the_mistake(claim.text, mistake, right):
            targets.add(claim.knowledge_id)
            if claim.knowledge_id != own.knowledge_id:  # so a correction is no vote against what others find
                claim.stance, claim.replaced_by = "superseded", (own if claim.owner else held).knowledge_id
    for hit in hits:
        # A document goes only if the answer was most of it: one wrong line is no reason to lose a manual.
        terms = terms_of(hit.text).content - LIGHT_TERMS
        is_most_of_it = len(terms & mistake.content) >= 0.6 * len(terms)
        if (is_most_of_it or not hit.is_document) and _makes_the_mistake(hit.text, mistake, right):
            targets.add(hit.knowledge_id)
    own.corrects = held.corrects = sorted(targets - {own.knowledge_id})


def _makes_the_mistake(text: str, mistake: Wording, right: str) -> bool:
    told = Wording.of(text)
    is_on_the_subject = 2 * len(mistake.subject & told.content) > len(mistake.subject)
    return is_on_the_subject and confirms(Wording("", told.text), mistake) and not repeats(told.answer, [right])


def _is_to_the_point(comment: str, turn: TurnInContext) -> bool:
    """It gives a value or takes up the subject, which "too slow" does not."""
    said = terms_of(comment)
    return bool(said.values or said.content & terms_of(f"{turn.question} {turn.answer}").content - LIGHT_TERMS)


def _correction(
    wrong: TurnInContext, turn: TurnInContext, objection: Event | None, found: list[Statement]
) -> Statement | None:
    """What the user says is right, in the extractor's wording if it has one that keeps the user's numbers."""
    if not objection or not dialogue.substance(wrong.answer):
        return None
    text, question = correction_in(objection.content, wrong.answer), question_in(wrong.question)
    if not text or (not question and len(terms_of(text).content) < 3):
        return None
    if wording.CREDENTIAL.search(text) or wording.CREDENTIAL.search(question):
        return None
    new = numbers(text) - numbers(wrong.answer)
    worded = next((s for s in found if s.source_type == "user_feedback" and new <= numbers(s.text)), None)
    sources = [turn.asked, objection] if turn.asked and question else [objection]
    statement = Statement(text, "user_feedback", turn.turn.turn_id, sources, ["correction"], question)
    return replace(statement, text=worded.text, tags=["correction", *worded.tags]) if worded else statement
