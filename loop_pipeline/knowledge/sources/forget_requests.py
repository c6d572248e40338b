"""What a user asks the agent not to save, or to forget."""

from collections.abc import Set
from dataclasses import replace

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import Claim
from loop_pipeline.knowledge.conversation import Conversation, TurnInContext
from loop_pipeline.knowledge.sharing.claims import private_claim
from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences
from loop_pipeline.text.overlap import Terms, terms_of

FORGET_REQUEST = "forget_request"
"""The `source_type` of a claim that withdraws its owner's earlier entries on a subject. It makes no entry."""


class ForgetRequests:
    """A request points at the rest of its message, at the subject that it names, or else at the turn next to it."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns = conversation.turns
        self._withheld: set[int] = set()
        self._secrets: list[Terms] = []
        self._subjects: list[tuple[TurnInContext, frozenset[str]]] = []
        self._other_sentences: dict[int, str] = {}
        for turn in self._turns:
            if turn.turn.question:
                self._read(turn, turn.turn.question.content)

    def withholds(self, turn: TurnInContext) -> bool:
        return turn.position in self._withheld

    def permitted(self, statements: list[Statement], turn: TurnInContext) -> list[Statement]:
        """Without those of a withheld turn, and without what the agent says back of one later."""
        if not self.withholds(turn):
            return [each for each in statements if each.source_type == "user_fact" or not self._gives_away(each.text)]
        rest = self._other_sentences.get(turn.position)
        return [replace(each, text=rest) for each in statements if rest and each.source_type == "user_fact"][:1]

    def claims(self) -> list[Claim]:
        """For the subjects that were named, which the user's other conversations may have too. They hold no words."""
        made = []
        for turn, terms in self._subjects:
            request = Statement("", "forget_request", turn.turn.turn_id, turn.turn.of("user_input"))
            hashes = sorted(term_hashes(turn.owner, terms))
            keys = {"questions": [requests_key(turn.owner)], "corrects": hashes, "other_ids": []}
            made.append(replace(private_claim(request, turn.owner, turn), knowledge_id=content_id(hashes), **keys))  # type: ignore[arg-type]
        return made

    def _read(self, turn: TurnInContext, message: str) -> None:
        sentences = map(dialogue.without_opening, all_sentences(message))
        clauses = [clause for each in sentences for clause in wording.OWN_CLAUSE.split(each) if clause]
        to_forget = [each for each in clauses if wording.FORGET.search(each)]
        requests = to_forget or [each for each in clauses if wording.DO_NOT_SAVE.search(each)]
        if not requests:
            return
        self._withheld.add(turn.position)
        if any(map(wording.WHOLE_CONVERSATION.search, requests)):
            self._withheld.update(range(turn.position if to_forget else len(self._turns)))
        elif to_forget and clauses.index(to_forget[0]) and not _subject_of(to_forget):  # "I smoke. Forget that."
            self._secrets.append(terms_of(dialogue.join([each for each in clauses if each not in to_forget])))
            self._withhold(-1 if self._secrets[-1].content else turn.position - 1)
        elif to_forget:
            self._other_sentences[turn.position] = dialogue.join(
                dialogue.remarks(dialogue.join([each for each in clauses if each not in to_forget]))
            )
            self._forget(turn, _subject_of(to_forget))
        elif _subject_of(clauses):
            self._secrets.append(terms_of(dialogue.join([wording.DO_NOT_SAVE.sub("", each) for each in clauses])))
        else:
            is_ahead = wording.WHAT_FOLLOWS.search(message) or not turn.position
            self._withhold(turn.position + (1 if is_ahead else -1))

    def _forget(self, turn: TurnInContext, subject: frozenset[str]) -> None:
        if subject:
            self._subjects.append((turn, subject))
        pointed_at = [
            each for each in self._turns[: turn.position] if is_about(subject, terms_of(each.question).content)
        ]
        for position in [each.position for each in pointed_at] if subject else [turn.position - 1]:
            self._withhold(position)

    def _withhold(self, position: int) -> None:
        if 0 <= position < len(self._turns):
            self._withheld.add(position)
            self._secrets += [terms_of(each.content) for each in self._turns[position].turn.of("user_input")]

    def _gives_away(self, text: str) -> bool:
        said = terms_of(text).content
        return any(
            said & each.values or 2 * len(said & each.content) >= len(each.content) > 0 for each in self._secrets
        )


def is_about(subject: Set[str], terms: Set[str]) -> bool:
    """Whether the terms have the subject: all of a short one, and most of a longer one."""
    return bool(subject) and 3 * len(subject & terms) >= 2 * len(subject)


def term_hashes(owner: str, terms: Set[str]) -> set[str]:
    return {content_id("term", owner, term) for term in terms}


def requests_key(owner: str) -> str:
    """Under which a user's requests are filed in `knowledge_questions`."""
    return content_id(FORGET_REQUEST, owner)


def _subject_of(clauses: list[str]) -> frozenset[str]:
    """The terms that are left without the words of the request."""
    parts = (
        wording.DO_NOT_SAVE.sub(" ", wording.FORGET.sub(" ", each)) for each in dialogue.remarks("\n".join(clauses))
    )
    return terms_of(wording.POINTS_BACK.sub(" ", " ".join(parts))).content
