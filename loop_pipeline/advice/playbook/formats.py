"""Writes a version of the playbook as Markdown or as Agent Skills folders, within a budget of tokens."""

import re
from collections.abc import Callable
from difflib import unified_diff
from itertools import groupby
from textwrap import indent

import yaml

from loop_client.results.advice import Playbook, PlaybookFormat
from loop_pipeline.advice.playbook.items import PlaybookItem
from loop_pipeline.advice.playbook.versions import active_version, items_of
from loop_pipeline.errors import InvalidInput
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline.store import Store

MAX_TOKENS, _LEAST_TOKENS = 5_000, 200
_RULES = (
    "Follow an example only if the request asks for that very change. "
    "Its values are only examples: take yours from your own task and results."
)
_LONGEST_SLUG = 55  # a skill's name has at most 64 characters


def playbook(store: Store, format: PlaybookFormat, max_tokens: int | None, version: str | None) -> Playbook:
    """The budget is for the whole Markdown, and for each skill. It goes first to the commonest kinds of task."""
    if format not in ("markdown", "skills"):
        raise InvalidInput(f"The playbook has no format {format!r}. Use markdown or skills.")
    if type(budget := MAX_TOKENS if max_tokens is None else max_tokens) is not int or budget < _LEAST_TOKENS:
        raise InvalidInput(f"max_tokens must be a whole number of at least {_LEAST_TOKENS}.")
    items = items_of(store, version) if (version := version or active_version(store)) else []
    if format == "markdown":
        kept = _within(budget, items, _markdown)
        return Playbook(version=version, text=_markdown(kept), left_out=len(items) - len(kept))
    skills = [kept for kind in _by_kind(items) if (kept := _within(budget, kind, _skill))]
    files = {f"{_skill_name(kind)}/SKILL.md": _skill(kind) for kind in skills}
    return Playbook(version=version, files=files, left_out=len(items) - sum(map(len, skills)))


def diff(store: Store, old: str, new: str) -> str:
    before, after = (_markdown(items_of(store, version)).splitlines(keepends=True) for version in (old, new))
    return "".join(unified_diff(before, after, old, new))


def _within(budget: int, items: list[PlaybookItem], write: Callable[[list[PlaybookItem]], str]) -> list[PlaybookItem]:
    kept: list[PlaybookItem] = []
    for item in items:
        kept += [item] if estimate_tokens(write([*kept, item])) <= budget else []
    return kept


def _by_kind(items: list[PlaybookItem]) -> list[list[PlaybookItem]]:
    return [list(kind) for _, kind in groupby(items, key=lambda item: item.kind_id)]


def _markdown(items: list[PlaybookItem]) -> str:
    sections = [f"## {_title(kind)}\n\n{_body(kind)}" for kind in _by_kind(items)]
    return "\n".join([f"# Playbook\n\n{_RULES}\n", *sections]) if items else ""


def _skill(kind: list[PlaybookItem]) -> str:
    fields = {"name": _skill_name(kind), "description": f"How to do a task like this one: {_title(kind)}"}
    header = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=2_000)
    return f"---\n{header}---\n\n{_RULES}\n\n{_body(kind)}"


def _skill_name(kind: list[PlaybookItem]) -> str:
    """From the tools, since a kind's name may have no ASCII. The id keeps apart kinds that use the same."""
    words = re.findall("[a-z0-9]+", " ".join(kind[0].tools).lower()) or ["task"]
    return f"{'-'.join(words)[:_LONGEST_SLUG].rstrip('-')}-{kind[0].kind_id[:8]}"


def _title(kind: list[PlaybookItem]) -> str:
    return re.sub(r"[<>`\[\]]|-{3,}", "", " ".join(kind[0].kind_name.split()))


def _body(kind: list[PlaybookItem]) -> str:
    """As indented code, in which no logged text is read as a heading, a link or HTML."""
    return "\n".join(indent("\n".join(item.text.splitlines()), "    ") + "\n" for item in kind)
