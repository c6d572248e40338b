"""The calls of `Loop.knowledge`, which are the same locally and over HTTP, and the checks of their arguments."""

import getpass
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from loop_client.errors import InvalidInput
from loop_client.results.curation import Action, Decision, Entry, ReviewQueue

LONGEST_TEXT, LONGEST_NOTE, MOST_TAGS, MOST_LISTED = 100_000, 1_000, 100, 1_000


@dataclass(frozen=True)
class Change:
    action: Action
    knowledge_id: str = ""
    """Empty for an addition, and for what is to follow the latest addition."""
    text: str = ""
    tags: Sequence[str] | None = None
    user_id: str = ""

    def checked(self) -> "Change":
        if self.action not in ("add", "edit"):
            return self
        if not (text := _text("text", self.text, LONGEST_TEXT)):
            raise InvalidInput("The text is empty. Give what the entry should say.")
        given = [self.tags] if isinstance(self.tags, str) else self.tags
        if not isinstance(given, list | tuple | set | None) or len(given or ()) > MOST_TAGS:
            raise InvalidInput(f"tags must be a list of at most {MOST_TAGS} strings.")
        tags = None if given is None else sorted({_text("tag", tag) for tag in given} - {""})
        user_id = _text("user_id", str(self.user_id) if type(self.user_id) is int else self.user_id)
        if self.user_id and not user_id:
            raise InvalidInput("The user_id is blank. Leave it out to add the entry for everyone.")
        return Change(self.action, self.knowledge_id, text, tags, user_id)


class Curation(ABC):
    """A change shows in the next search of every process. It is logged with `by` (else the login) and `reason`."""

    def add(
        self, text: str, tags: Sequence[str] | None = None, user_id: str = "", *, by: str = "", reason: str = ""
    ) -> Entry:
        """For everyone, or for one user alone. The same text again gives the same entry."""
        return self.decide([Change("add", "", text, tags, user_id)], by, reason)[0]

    def edit(
        self, knowledge_id: str, text: str, tags: Sequence[str] | None = None, *, by: str = "", reason: str = ""
    ) -> Entry:
        """Reword an entry. It keeps its id and, unless others are given, its tags."""
        return self.decide([Change("edit", _id(knowledge_id), text, tags)], by, reason)[0]

    def retire(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        """Take an entry out of search, however often it is taught again."""
        return self._act("retire", knowledge_id, by, reason)

    def restore(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        """Bring back an entry that was retired, replaced or withdrawn."""
        return self._act("restore", knowledge_id, by, reason)

    def pin(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        """Keep an entry as it is: it does not expire, and no correction or newer answer replaces it."""
        return self._act("pin", knowledge_id, by, reason)

    def unpin(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        return self._act("unpin", knowledge_id, by, reason)

    def approve(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        """Share an entry that is private or held for review. Of a contradiction, keep both sides."""
        return self._act("approve", knowledge_id, by, reason)

    def approve_unshared(self, *, by: str = "", reason: str = "") -> int:
        """Share all entries of the kind `unshared` in the review queue. Gives their number."""
        waiting, offset = list[str](), 0
        while items := self.review(MOST_LISTED, offset).items:
            waiting += [item.entry.knowledge_id for item in items if item.kind == "unshared"]
            offset += MOST_LISTED
        return len(self.decide([Change("approve", known) for known in waiting], by, reason)) if waiting else 0

    def reject(self, knowledge_id: str, *, by: str = "", reason: str = "") -> Entry:
        """Retire an entry in the review queue, however many users come to agree with it."""
        return self._act("reject", knowledge_id, by, reason)

    def get(self, knowledge_id: str) -> Entry:
        """In any status."""
        return self._get(_id(knowledge_id))

    def decisions(self, knowledge_id: str = "", limit: int = 100) -> list[Decision]:
        """On one entry or on all, newest first."""
        return self._decisions(_text("id", knowledge_id), _count("limit", limit, 1, MOST_LISTED))

    def review(self, limit: int = 100, offset: int = 0) -> ReviewQueue:
        """What waits for an operator: held entries, those of the most users first, and then contradictions."""
        return self._review(_count("limit", limit, 1, MOST_LISTED), _count("offset", offset, 0, 10**9))

    def decide(self, changes: list[Change], by: str, reason: str) -> list[Entry]:
        checked = [change.checked() for change in changes]
        return self._decide(checked, _text("by", by) or _login(), _text("reason", reason))

    def _act(self, action: Action, knowledge_id: str, by: str, reason: str) -> Entry:
        return self.decide([Change(action, _id(knowledge_id))], by, reason)[0]

    @abstractmethod
    def _decide(self, changes: list[Change], by: str, reason: str) -> list[Entry]: ...

    @abstractmethod
    def _get(self, knowledge_id: str) -> Entry: ...

    @abstractmethod
    def _decisions(self, knowledge_id: str, limit: int) -> list[Decision]: ...

    @abstractmethod
    def _review(self, limit: int, offset: int) -> ReviewQueue: ...


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _id(value: object) -> str:
    if not (known := _text("id", value)):
        raise InvalidInput("The id is empty. Give an entry's knowledge_id.")
    return known


def _text(name: str, value: object, longest: int = LONGEST_NOTE) -> str:
    if not isinstance(value, str | None):
        raise InvalidInput(f"The {name} must be a string.")
    if len(value := value or "") > longest:
        raise InvalidInput(f"The {name} has {len(value):,} characters, and the limit is {longest:,}. Shorten it.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"The {name} holds broken Unicode (a lone surrogate). Send it as UTF-8.") from None
    return value.replace("\r\n", "\n").strip()


def _count(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise InvalidInput(f"{name} must be a whole number from {least} to {most:,}.")
    return value
