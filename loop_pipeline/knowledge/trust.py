"""What is only a user's word. It applies to that user at once, and to others when enough users have said it."""

from dataclasses import dataclass, replace

from loop_pipeline.hashing import content_id
from loop_pipeline.knowledge.claims import UNCONFIRMED, Claim
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import all_sentences, names_in, repeats, subjects, words

_LATEST = 30  # statements, and values


@dataclass(frozen=True)
class Trust:
    agreeing_users: int = 2
    accepted_events: frozenset[str] = frozenset()
    """Those of corrections that were shared at once when they came. Reading them again does not take that back."""

    @classmethod
    def after(cls, earlier: list[Claim], agreeing_users: int) -> "Trust":
        shared = (c for c in earlier if c.source_type == "user_feedback" and not c.owner and not c.hold)
        return cls(agreeing_users, frozenset(event_id for claim in shared for event_id in claim.source_event_ids))

    def holding(self, claim: Claim, user_id: str) -> Claim:
        """Anyone can open any number of conversations with no user, so those count for nothing."""
        if self.agreeing_users == 1 or self.accepted_events.issuperset(claim.source_event_ids):
            return claim
        return replace(claim, hold=UNCONFIRMED, quorum=self.agreeing_users, witnesses=witness(user_id, claim))


def witness(name: str, claim: Claim) -> dict[str, int]:
    return {user_hash(name): round(claim.updated_at.timestamp() * 1e6)} if name else {}


def user_hash(user_id: str) -> str:
    """Stands for a user in a row that is not theirs."""
    return content_id(user_id)


@dataclass(frozen=True)
class UsersWord:
    """What the user has put into a conversation so far. The agent saying it back does not make it any truer."""

    statements: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    """Numbers and addresses from earlier messages, whatever those were."""
    latest_values: tuple[str, ...] = ()

    def after(self, answer: str, message: str) -> "UsersWord":
        """With the user's next message, which follows that answer."""
        statements = (*self.statements, *filter(_asserts, dialogue.remarks(message)))
        new = sorted(word for word in subjects(message) - subjects(answer) if len(word) > 2 and not word.isalpha())
        return UsersWord(statements[-_LATEST:], (*self.values, *self.latest_values)[-_LATEST:], tuple(new))

    def is_said_back(self, text: str, question: str, from_tools: frozenset[str]) -> bool:
        """Whether a sentence of the text has its substance, or a number, address or name, from the user alone."""
        if not (subjects(text) - subjects(question) - from_tools).isdisjoint(self.values):
            return True
        told = [each for each in self.statements if each != question or wording.PUTS_WORDS.search(each)]  # or a search
        for sentence in all_sentences(text) if told else ():
            own = subjects(sentence)
            exact = ({word for word in own if not word.isalpha()} | words(" ".join(names_in(sentence)))) - from_tools
            for each in (each for each in told if len(own & subjects(each)) > 1 and not own <= from_tools):
                of_oneself = wording.FIRST_PERSON.search(each) and not wording.PUTS_WORDS.search(each)
                if repeats(sentence, [each]) or (exact & subjects(each) and not of_oneself):
                    return True
        return False


def _asserts(sentence: str) -> bool:
    if wording.PUTS_WORDS.search(sentence):
        return True
    return not (dialogue.is_question(sentence) or wording.FAULT.search(sentence) or wording.WISH.search(sentence))
