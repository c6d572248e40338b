"""The transcripts that Claude Code saves under `~/.claude/projects/`: Anthropic's messages, among other rows."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.conversations import event_rows, gather_messages, timed_steps
from loop_pipeline.ingest.formats.format import Format, Record
from loop_pipeline.ingest.messages.dialects import is_message, read_message
from loop_pipeline.ingest.messages.steps import LoggedStep, MetadataStep, RawStep, flattened, read_as
from loop_pipeline.ingest.messages.usage import read_usage

_OF_A_MESSAGE = ("content", "message", "text", "body", "attributes")
_INJECTED = re.compile(
    r"<(system-reminder|ide_[a-z_]+|local-command-[a-z]+|command-message|bash-[a-z]+|task-notification"
    r"|user-prompt-submit-hook)>.*?</\1>\s*|^\[Request interrupted by user[a-z ]*\]",
    re.DOTALL,
)
_COMMAND = re.compile(r"(?:\s*</?command-(?:name|args)>)+")
_AROUND_A_RESULT = re.compile(r"</?tool_use_error>|\n*<system-reminder>.*?</system-reminder>\n*", re.DOTALL)


def _recognises(row: Record) -> bool:
    if not isinstance(kind := row.get("type"), str) or "role" in row:
        return False
    if {"uuid", "session_id"} <= row.keys():
        return "message" in row or "parent_uuid" in row
    # Releases keep adding rows about the session, such as its title.
    about_a_session = "session_id" in row and (kind == "queue-operation" or row.keys().isdisjoint(_OF_A_MESSAGE))
    return (about_a_session and not is_message(row)) or "leaf_uuid" in row or kind.startswith("file-history")


def _read(session: Record) -> list[Record]:
    rows = session["messages"]
    usages = _usages(rows)
    steps = timed_steps(rows, _steps, lambda row: usages.get(id(row), {}))
    while steps and isinstance(
        steps[-1][0], MetadataStep
    ):  # the session goes on, and the thought will lead to something
        steps.pop()
    place = {key: row[key] for row in reversed(rows) for key in ("cwd", "gitBranch") if row.get(key)}
    version = next((row["version"] for row in rows if row.get("version")), None)
    return event_rows(session | {"agent": "claude-code", "agent_version": version, "metadata": place}, steps)


def _usages(rows: list[Record]) -> dict[int, Record]:
    """By the `id` of a row. Each block of a reply is a row that repeats the usage so far, so the last one counts."""
    replies = defaultdict(list)
    for row in rows:
        if row["type"] == "assistant" and is_message(row) and read_usage(row).get("model") != "<synthetic>":
            replies[row.get("message", row).get("id") or id(row)].append(row)
    usages = {}
    for blocks in replies.values():
        said = [row for row in blocks if any(flattened(_steps(row)))]
        if said or blocks[-1].get("isSidechain"):  # else the rest of the reply is yet to be written
            usages[id((said or blocks)[0])] = read_usage(blocks[-1])
    return usages


def _steps(row: Record) -> list[LoggedStep]:
    attachment = row.get("attachment") or {}
    if attachment.get("type") == "queued_command":  # typed while the agent was at work
        typed = read_message({"role": "user", "content": attachment.get("prompt")})
        return [RawStep("user_input", "", steps=_meant(row | attachment, typed))]
    if row["type"] in ("user", "assistant") and not is_message(row):
        raise InvalidInput("a message has no role")
    if not is_message(row):
        return []
    return [read_as(step, _meant(row, [step])) for step in read_message(row)]


def _meant(row: dict[str, Any], logged: list[LoggedStep]) -> list[LoggedStep]:
    """Without what the program says in the user's or the model's name. Of a subagent, only the use of tools."""
    by_program = row["type"] == "system" or any(map(row.get, ("isMeta", "isCompactSummary", "isSidechain")))
    by_program |= isinstance(row.get("origin"), dict) and row["origin"].get("kind") != "human"
    by_program |= isinstance(row.get("message"), dict) and row["message"].get("model") == "<synthetic>"
    steps = []
    for step in flattened(logged):
        if step.event_type == "tool_result":
            steps.append(replace(step, content=_AROUND_A_RESULT.sub("", step.content)))
        elif row.get("isApiErrorMessage") and step.content:
            steps.append(LoggedStep("error", step.content))
        elif step.event_type == "user_input" and not by_program:
            text = _COMMAND.sub(" ", _INJECTED.sub("", step.content)).strip()
            steps += [replace(step, content=text)] if text else []
        elif step.event_type == "tool_call" or not by_program:
            steps.append(step)
    return steps


CLAUDE_CODE = Format("claude-code", _recognises, _read, gather=gather_messages, is_local=True)
