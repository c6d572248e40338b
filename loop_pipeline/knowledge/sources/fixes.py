"""Errors, each with what fixed it. A fix counts only when the thing that failed later passes."""

import re
from collections import deque
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any

from rapidfuzz import fuzz

from loop_pipeline.knowledge.statements import Statement
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import Command, commands_in
from loop_pipeline.runs.effects import name_suggests_change, name_words
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import fields, is_code, parse, show
from loop_pipeline.text import dialogue, wording
from loop_pipeline.text.comparison import subjects

_MOST_OPEN, _MOST_STEPS, _MOST_DIFF_LINES, _LONGEST_LINE = 16, 8, 12, 300
_LABEL = re.compile(r"(?i)^\s*(?:(?:error|エラー)\s*[:：]\s*|E {2,})")
_TELLING = re.compile(r"(?i)error|exception|\bERR\b|fail|fatal|denied|refused|not found|cannot|エラー|失敗")
_TALLY = re.compile(r"(?i)^\W*\d+ (?:failed|errors?|passed)|exit (?:code|status)|^Traceback|while importing")
_NUMBERED = re.compile(r"(?i)(?<!error )(?<!code )(?<!status )(?<!http )(?<![a-z\d_#.-])[a-z\d_#][a-z\d_#,.:-]*")
_EVADES = re.compile(r"deselect|skip|ignore|exclude|no-verify|no-check|passWithNoTests|^-k$|^true$")
_PATH = re.compile(r"/|::|\.\w{1,4}$")
_OLD_AND_NEW = re.compile(r"(?:old|new)(?:_?(?:str|string|text))?", re.IGNORECASE)
_JAPANESE = re.compile("[ぁ-ヺ]")


@dataclass
class _Attempt:
    call: ToolCall
    position: int
    """How many steps had been taken before it."""
    message: str = ""
    arguments: dict[str, Any] = field(init=False)
    line: str = field(init=False)
    commands: list[Command] = field(init=False)
    """Those that do something."""

    def __post_init__(self) -> None:
        self.arguments = self.call.arguments
        self.line = self.call.command
        commands = commands_in(self.line)
        self.commands = [each for each in commands if not each.only_looks or each.words == ("true",)] or commands

    def argument(self, key: str) -> tuple[Any, int | None]:
        """Its masked value, and a hash of the logged one."""
        hashes = self.call.call.metadata.get("argument_hashes", {}) if self.call.call else {}
        return self.arguments.get(key), hashes.get(key)

    @property
    def codes(self) -> set[str]:
        """The records that it is about."""
        return set() if self.line else {str(value) for key, value in fields(self.arguments) if is_code(value, key)}


def errors_and_fixes(run: Run) -> list[Statement]:
    """With no fix, an error teaches something only if it states a rule, or the agent's answer says what to do."""
    steps: list[ToolCall] = []
    failures: list[_Attempt] = []
    fixed: dict[int, Statement | None] = {}
    unsolved: deque[list[_Attempt]] = deque(maxlen=_MOST_OPEN)  # each holds the failed tries at one thing
    for call in run.calls:
        this = _Attempt(call, len(steps))
        earlier = next((tries for tries in reversed(unsolved) if _tries_again(tries[-1], this)), None)
        if call.failed:
            this.message = _message(this)
            failures.append(this)
            if earlier is None:
                unsolved.append([this])
            else:
                earlier.append(this)
            continue
        if earlier is not None:
            unsolved = deque((tries for tries in unsolved if tries is not earlier), _MOST_OPEN)
            fixed |= _fixes(earlier, this, steps)
        if call.tool and (call.changes or (not this.line and name_suggests_change(call.tool) is None)):
            steps.append(call)

    answers = {turn.turn_id: turn.answer for turn in run.turns}
    last = {call.result.turn_id: call for call in run.calls}
    found = [statement for statement in fixed.values() if statement]
    for failure in (each for each in failures if id(each) not in fixed and each.message):
        turn_id = failure.call.result.turn_id
        if not failure.line and wording.STATES_A_LIMIT.search(failure.message):
            found.append(_statement(failure, "", []))
        elif last[turn_id] is failure.call and (answer := answers[turn_id]) and not failure.codes:
            advice = dialogue.substance(answer.content)
            if len(subjects(advice) - subjects(failure.message)) > 1:
                text, sources = f"{_failed(failure)}\n{advice}", [*failure.call.events, answer]
                found.append(Statement(text, "conversation", turn_id, sources, _tags(failure)))
    return found


def _tries_again(failure: _Attempt, later: _Attempt) -> bool:
    if not failure.call.tool or failure.call.tool != later.call.tool:
        return False
    if failure.line or later.line:
        wanted, tried = failure.commands, later.commands
        evades = {word for each in tried for word in each.words} - {word for each in wanted for word in each.words}
        # The last command of a line is what the others prepare for.
        return bool(wanted and not any(map(_EVADES.search, evades)) and any(_same(wanted[-1], t) for t in tried))
    before, after = failure.codes, later.codes
    paths = [(failure.arguments[key], later.arguments.get(key)) for key in failure.arguments if "path" in key]
    if any(old != new for old, new in paths):
        return False
    return not before or bool(before & after) or (len(before) == len(after) == 1 and min(before) in min(after))


def _same(failed: Command, later: Command) -> bool:
    """The same work, perhaps started in another way. Running less of it does not count."""
    before, after = set(failed.words), set(later.words)
    if before <= after:
        return not any(
            _PATH.search(word) for word in later.words[later.words.index(failed.words[0]) :] if word not in before
        )
    if failed.head == later.head and after < before:
        return True
    if len(failed.words) != len(later.words) or len(before - after) != 1 or len(after - before) != 1:
        return False
    (old,), (new,) = before - after, after - before
    if old == failed.words[0]:  # `npm install`, then `pnpm install`
        return not later.only_looks and (fuzz.ratio(old, new) >= 60 or len(failed.head) > 1)
    return old not in failed.head and not _PATH.search(old) and fuzz.ratio(old, new) >= 75


def _fixes(tries: list[_Attempt], passed: _Attempt, steps: list[ToolCall]) -> dict[int, Statement | None]:
    """By the id of each try. Where a changed call met a new error, that change had dealt with the old one."""
    fixes: dict[int, Statement | None] = {}
    end = passed
    for index in reversed(range(len(tries))):
        failure, following = tries[index], tries[index + 1] if index + 1 < len(tries) else passed
        if following.message != failure.message and _changes(failure, following):
            end = following
        if index and tries[index - 1].message == failure.message:
            fixes[id(failure)] = None  # the first try with this error speaks for it
            continue
        between = steps[max(failure.position, end.position - _MOST_STEPS) : end.position]
        left_out = end.position - failure.position - len(between)
        between = [step for step in between if not _only_runs_part(step, failure)]
        fix = _fix(failure, _changes(failure, end), between, left_out)
        if failure.message and fix:
            fixes[id(failure)] = _statement(failure, fix, [*between, end.call, passed.call])
        elif not wording.STATES_A_LIMIT.search(failure.message):
            fixes[id(failure)] = None  # it passed by itself
    return fixes


def _only_runs_part(step: ToolCall, failure: _Attempt) -> bool:
    heads = [[each.head for each in one.commands] for one in (_Attempt(step, 0), failure)]
    return bool(heads[0]) and heads[0] == heads[1][-1:] and heads[0][0][-1] not in ("install", "add")


def _changes(failure: _Attempt, retry: _Attempt) -> list[str]:
    """Of a call about someone's record, a value is told only where it cannot be theirs."""
    if failure.line:
        return [] if failure.commands == retry.commands else [f"`{_cut(retry.line)}`"]
    changes, private = [], bool(failure.codes | retry.codes)
    for key in _changed_arguments(failure, retry):
        old, new = failure.arguments.get(key), retry.arguments.get(key)
        if old == new:
            changes.append(key)
        elif private and isinstance(old, str) and isinstance(new, str) and is_code(old, key) and old and old in new:
            changes.append(f"{key} = {re.sub(r'[0-9]+', '<n>', new.replace(old, '<id>'))}")
        elif new is not None and (not private or isinstance(new, bool) or show(new) in failure.message):
            changes.append(f"{key} = {_cut(show(new))}")
        else:
            changes.append(key)
    return changes


def _changed_arguments(failure: _Attempt, retry: _Attempt) -> list[str]:
    """Where the error names some of them, the others changed by the way."""
    keys = sorted(failure.arguments.keys() | retry.arguments.keys())
    changed = [key for key in keys if failure.argument(key) != retry.argument(key)]
    said = set(name_words(failure.message))
    return [key for key in changed if not said.isdisjoint(name_words(key))] or changed


def _fix(failure: _Attempt, changes: list[str], between: list[ToolCall], left_out: int) -> str:
    japanese = bool(_JAPANESE.search(failure.message))
    lines = []
    if told := list(dict.fromkeys(map(_step, between))):
        label = "先に実行すると成功: " if japanese else "It worked after calling: "
        lines.append(label + "\n".join([f"({left_out} earlier steps)"] * bool(left_out) + told))
    if changes and failure.line:
        lines.append(("このコマンドで成功: " if japanese else "It worked when run as: ") + changes[0])
    elif changes:
        lines.append(("引数を変えると成功: " if japanese else "It worked after changing: ") + ", ".join(changes))
    return "\n".join(lines)


def _step(call: ToolCall) -> str:
    """A command as it was run, an edit as a diff, and any other call by its name."""
    arguments = call.arguments
    path = next((show(value) for key, value in arguments.items() if "path" in key or key == "file"), "")
    texts = {key[:3].lower(): show(value) for key, value in arguments.items() if _OLD_AND_NEW.fullmatch(key)}
    if len(texts) == 2:
        diff = list(unified_diff(texts["old"].splitlines()[:200], texts["new"].splitlines()[:200], n=0))[2:]
    else:
        diff = show(arguments.get("patch") or arguments.get("diff") or arguments.get("input") or "").splitlines()
        path = path or next((line.partition(": ")[2] for line in diff if line.startswith("*** Update File")), "")
    if changed := [_cut(line) for line in diff if line.startswith(("+", "-"))]:
        rest = ["…"] * (len(changed) > _MOST_DIFF_LINES)
        return "\n".join([f"{call.tool} {path}".rstrip(), *changed[:_MOST_DIFF_LINES], *rest])
    line = call.command
    return f"`{_cut(line)}`" if line and not path else f"{call.tool} {path}".rstrip()


def _message(failure: _Attempt) -> str:
    """The lines that say what went wrong, without one customer's ids and amounts, so that it merges."""
    result = parse(failure.call.result.content)
    text = "\n".join(str(value) for _, value in fields(result)) if failure.line else show(result)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    telling = [line for line in lines if _TELLING.search(line[:_LONGEST_LINE]) and not _TALLY.search(line)]
    chosen = lines[-1:] if text.startswith("Traceback") and not failure.line else telling[-2:] or lines[:2]
    message = " ".join(_cut(_LABEL.sub("", line)) for line in chosen)
    if not (codes := failure.codes):
        return message
    is_limit = wording.STATES_A_LIMIT.search(message)

    def hide(match: re.Match[str]) -> str:
        word = match[0].rstrip(",.:-")
        if word in codes or (is_code(word) and re.search("[A-Za-z]", word)):
            return match[0].replace(word, "<id>")
        is_amount = word[0].isdigit() and not (is_limit and len(word) <= 2)
        return match[0].replace(word, "<n>") if is_amount else match[0]

    return _NUMBERED.sub(hide, message)


def _statement(failure: _Attempt, fix: str, later: list[ToolCall]) -> Statement:
    sources = {event.event_id: event for call in (failure.call, *later) for event in call.events}
    text = f"{_failed(failure)}\n{fix}".rstrip()
    return Statement(text, "tool_output", failure.call.result.turn_id, list(sources.values()), _tags(failure))


def _failed(failure: _Attempt) -> str:
    if not (name := f"`{_cut(failure.line)}`" if failure.line else failure.call.tool):
        return failure.message
    return (
        f"{name} のエラー: {failure.message}"
        if _JAPANESE.search(failure.message)
        else f"{name} failed: {failure.message}"
    )


def _tags(failure: _Attempt) -> list[str]:
    return ["error", *filter(None, [failure.call.tool]), *(" ".join(each.head) for each in failure.commands[-1:])]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"
