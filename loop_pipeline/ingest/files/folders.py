"""Which of the files under a folder are input."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

_UNFINISHED_SUFFIXES = {".tmp", ".part", ".partial", ".crdownload", ".swp"}
_TRANSCRIPT_FOLDERS = {".claude": "projects", ".codex": "sessions"}
_SIDE_FOLDERS = {"memory", "session-memory", "tool-results", "subagents"}
EXPORTED_CHATS = "conversations*.json"
_OF_AN_EXPORT = re.compile(
    r"(users?|user_settings|projects|memories|message_feedback|model_comparisons|shared_conversations|group_chats|sora"
    r"|shopping|export_manifest)\.json|chat\.html|(file|user)[-_].+|attachments|projects|textdocs|[0-9a-f-]{36}"
)
_PROJECT = re.compile(r"([A-Z]-)?-.+")  # a working directory's path, with dashes for all but letters and digits


def files_under(folder: Path) -> Iterator[Path]:
    """In name order, without hidden files and those that programs write before they rename them."""
    for parent, folders, names in os.walk(folder, onerror=_unless_gone):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for path in (Path(parent, name) for name in sorted(names)):
            temporary = path.name.startswith((".", "~$")) or path.name.endswith("~")
            if not temporary and path.suffix.lower() not in _UNFINISHED_SUFFIXES and path.is_file():
                yield path


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def is_side_file(path: Path) -> bool:
    """Whether the file lies beside a coding agent's transcripts or in a chat export. Such files are one person's."""
    path = path.absolute()
    if ".jsonl" in path.suffixes or path.match(EXPORTED_CHATS):
        return False
    if path.name.endswith(".meta.json") and path.with_suffix("").with_suffix(".jsonl").exists():
        return True
    if any(_OF_AN_EXPORT.fullmatch(each.name) and _holds_chat_export(each.parent) for each in (path, *path.parents)):
        return True
    for folder in path.parents:
        if folder.name in _TRANSCRIPT_FOLDERS and (folder / _TRANSCRIPT_FOLDERS[folder.name]).is_dir():
            return True
        if folder.name in _SIDE_FOLDERS and any(map(_is_claude_project, folder.parents[:2])):
            return True
    return path.name.endswith((".meta.json", "sessions-index.json")) and _is_claude_project(path.parent)


def _holds_chat_export(folder: Path) -> bool:
    return any(
        _has_keys(path, b'"mapping"') or _has_keys(path, b'"chat_messages"') for path in folder.glob(EXPORTED_CHATS)
    )


def _has_keys(path: Path, *keys: bytes) -> bool:
    """Whether all of the keys are near the start of the file."""
    with suppress(OSError), path.open("rb") as file:
        return all(map(file.read(2**18).__contains__, keys))
    return False


def _is_claude_project(folder: Path) -> bool:
    """By its name, since its memory outlives its transcripts, or else by a transcript in it."""
    if any(_has_keys(path, b'"sessionId"', b'"uuid"') for path in islice(folder.glob("*.jsonl"), 20)):
        return True
    return bool(_PROJECT.fullmatch(folder.name))
