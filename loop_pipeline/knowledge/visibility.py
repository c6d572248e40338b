"""Who may see an entry, and who counts as a different user. Every door asks here."""

from collections.abc import Iterable
from dataclasses import dataclass

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.run import Run
from loop_pipeline.settings import Settings
from loop_pipeline.text.terms import terms

UNNAMED = "unnamed:"
"""With a trace id after it, the owner of what a conversation with no user taught."""

VISIBLE = f"""(
    owner = '' AND NOT hasAny(hidden_from, {{viewer_hashes:Array(String)}})
    OR owner != '' AND owner = {{viewer_owner:String}}
    OR {{viewer_sees_unnamed:Bool}} AND startsWith(owner, '{UNNAMED}')
)"""
"""`Viewer.may_see` as a condition on `knowledge_entries`. Bind `Viewer.params`."""


@dataclass(frozen=True)
class Viewer:
    """Whom a search or advice is for. The default sees only what is shared."""

    owner: str = ""
    segment: str = ""
    sees_unnamed: bool = False
    """The default user owns the conversations that were stored with no user."""

    @classmethod
    def of(cls, settings: Settings, user_id: str = "", trace_id: str = "", segment: str = "") -> "Viewer":
        user_id = user_id or settings.default_user
        owner = user_id or (trace_id and UNNAMED + trace_id)
        return cls(owner, segment, bool(user_id) and user_id == settings.default_user)

    @property
    def hashes(self) -> list[str]:
        """What stands for this viewer in an entry's `hidden_from`."""
        return [content_id(self.owner), segment_hash(self.segment)]

    @property
    def params(self) -> dict[str, object]:
        return {"viewer_owner": self.owner, "viewer_hashes": self.hashes, "viewer_sees_unnamed": self.sees_unnamed}

    def may_see(self, owner: str, hidden_from: Iterable[str] = ()) -> bool:
        if not owner:
            return set(self.hashes).isdisjoint(hidden_from)
        return owner == self.owner or (self.sees_unnamed and owner.startswith(UNNAMED))


def segment_hash(segment: str) -> str:
    return content_id("segment", segment)


def owner_of(run: Run, user_id: str = "") -> str:
    """Of what a run teaches. `user_id` is that of one message, where the run has several users."""
    return user_id or run.user_id or UNNAMED + run.unit_id


def witness_of(run: Run, settings: Settings, user_id: str = "") -> str:
    """Who met what is in a run, as hashes parted by spaces: its user's, or else those of its opening and its task."""
    if user_id := user_id or run.user_id or settings.default_user:
        return content_id(user_id)
    task = [content_id("task", run.task_id)] if run.task_id else []
    return " ".join([content_id("opening", terms(run.request)), *task])


def distinct_users(witnesses: Iterable[str]) -> dict[str, str]:
    """A name for the user behind each witness. Witnesses that have a hash in common are one user."""
    parents: dict[str, str] = {}

    def root(key: str) -> str:
        while parents.setdefault(key, key) != key:
            key = parents[key]
        return key

    listed = {witness: witness.split() for witness in witnesses}
    for keys in listed.values():
        first, *others = sorted(map(root, keys))
        parents.update(dict.fromkeys(others, first))
    return {witness: root(keys[0]) for witness, keys in listed.items()}


def count_users(witnesses: Iterable[str]) -> int:
    return len(set(distinct_users(witnesses).values()))
