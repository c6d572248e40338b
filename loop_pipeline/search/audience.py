"""Which entries one search may return, as labels that the index can look up."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from loop_pipeline.knowledge.visibility import UNNAMED, Viewer

SHARED, PRIVATE, ON_REQUEST = "shared", "private", "on request"


@dataclass(frozen=True)
class Audience:
    groups: tuple[str, ...] = (SHARED,)
    """Disjoint sets of entries. They are all that the search knows of: no other entry affects a score."""
    hidden: tuple[str, ...] = ()
    """The labels of entries to leave out."""
    tags: Sequence[str] = ()
    """An entry needs one of them, if there are any. With none, procedures are left out."""
    among: Set[str] | None = None
    """If given, the ids of the only entries to consider."""

    @classmethod
    def of(cls, viewer: Viewer) -> "Audience":
        """The entries of which `viewer.may_see` is true."""
        return cls((SHARED, *_own(viewer)), tuple(f"hidden:{each}" for each in viewer.hashes))

    @classmethod
    def withheld_from(cls, viewer: Viewer) -> "Audience":
        """Everyone else's private entries, for the operator."""
        return cls((PRIVATE,), _own(viewer))


def groups_of(owner: str) -> list[str]:
    return [PRIVATE, f"owner:{owner}", *[UNNAMED] * owner.startswith(UNNAMED)] if owner else [SHARED]


def labels_of(owner: str, tags: list[str], source_type: str, hidden_from: Sequence[str]) -> list[str]:
    hidden = [] if owner else [f"hidden:{each}" for each in hidden_from]
    return [*groups_of(owner), *hidden, *map(tag_label, tags), *[ON_REQUEST] * (source_type == "procedure")]


def tag_label(tag: str) -> str:
    return f"tag:{tag}"


def _own(viewer: Viewer) -> tuple[str, ...]:
    if viewer.sees_unnamed and viewer.owner.startswith(UNNAMED):
        return (UNNAMED,)
    return (*[f"owner:{viewer.owner}"] * bool(viewer.owner), *[UNNAMED] * viewer.sees_unnamed)
