"""What one call shows of itself: whether it failed, and whether it looks as if it changes something."""

import re

from loop_pipeline.runs.commands import commands_in
from loop_pipeline.runs.values import parse
from loop_pipeline.text import wording

_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_EXIT_CODE = re.compile(r"(?i)\b(?:exit(?:ed with)?|return)[ _]?(?:code|status)\W{0,4}?(-?\d+)")
_ERROR_TEXT = re.compile(
    r"""(?i)\s*(?:error\b|exception\b|traceback\b|エラー|\{\s*"error"\s*:\s*["{]|\{'(?:success|ok)': False)"""
)
# A tool's refusal in a short first sentence. An empty search ("No events found.") is none.
_REFUSAL = re.compile(
    r"(?i)(?:invalid|missing|failed to|unable to|could not|no such|unknown (?:tool|function))\b"
    r"|\S{1,80} is not a valid\b"
    r"|[^.\n:]{0,60}\b(?:not (?:found|valid|provided)|does not exist|(?:access|permission) denied)(?:[.:!]|$)"
    r"|[^。\n]{0,30}(?:に失敗しました|存在しません|が不正です|権限がありません)"
)
_REFUSAL_CHARS = 2_000  # it may go on to list what is valid
_STATUS_CHARS = 40  # an exit code this early in a result is its header, and a later one may be part of the output
_FAILED_OUTPUT = re.compile(
    r"(?m)\b[1-9]\d{0,5} (?:failed|errors?)\b|^(?:FAILED|FAIL|fatal:|error[:\[]|npm ERR!|Traceback \(|make: \*\*\*)"
    r"|^[\w.]{1,80}(?:Error|Exception): |: (?:command not found|No such file or directory|Permission denied)|: error\b"
)


def name_words(name: str) -> list[str]:
    """Of `mcp__shop__cancelOrder`: cancel, order."""
    return [word.lower() for word in _NAME_PARTS.findall(name.rpartition("__")[2])]


def verb_of(action: str) -> str:
    """The first common verb of change in a tool's name or a command, or else its first word."""
    words = name_words(action if " " in action else action.rpartition(".")[2])
    return next(filter(wording.CHANGING_VERB.fullmatch, words), words[0] if words else "")


def name_suggests_change(name: str) -> bool | None:
    """By the first common verb in a tool's name. None where it has none."""
    for word in name_words(name):
        if wording.READING_VERB.fullmatch(word) or wording.CHANGING_VERB.fullmatch(word):
            return not wording.READING_VERB.fullmatch(word)
    return None


def changes_something(tool: str, command: str) -> bool:
    """By the command, where the call ran one, and otherwise by the tool's name."""
    if command:
        return not all(each.only_looks for each in commands_in(command))
    return bool(name_suggests_change(tool))


def reports_failure(content: str, command: str) -> bool:
    """Many logs flag no failures, so a result's own status counts too, and a command's exit code or output."""
    if _ERROR_TEXT.match(content):
        return True
    result = parse(content)
    if isinstance(result, dict) and (
        result.get("success") is False or result.get("ok") is False or result.get("status") == "error"
    ):
        return True
    if not command:
        text = result if isinstance(result, str) else ""
        return len(text) <= _REFUSAL_CHARS and bool(_REFUSAL.match(text.strip()))
    if codes := list(_EXIT_CODE.finditer(content)):
        return (codes[0] if codes[0].start() < _STATUS_CHARS else codes[-1])[1] != "0"
    return changes_something("", command) and bool(_FAILED_OUTPUT.search(content))  # `cat` may show an error, and work
