"""The rollouts that Codex saves under `~/.codex/sessions/`: items of the Responses API, among other rows."""

import re
from dataclasses import replace
from functools import partial

from loop_pipeline.errors import InvalidInput
from loop_pipeline.ingest.formats.conversations import TimedStep, event_rows, timed_steps
from loop_pipeline.ingest.formats.format import Format, Lines, Record
from loop_pipeline.ingest.messages.content import text_of
from loop_pipeline.ingest.messages.dialects import is_message, read_message
from loop_pipeline.ingest.messages.steps import LoggedStep, MetadataStep, aside, flattened, read_as
from loop_pipeline.ingest.messages.usage import add_usage, token_counts
from loop_pipeline.ingest.values import as_json, decoded, first

# Codex sends the model its context in the user's name, each piece as a part of its own.
_CONTEXT = re.compile(
    r"\s*(<(skill|[a-z]+_[a-z_]+)\b[^>]*>.*</\2>|# AGENTS\.md instructions.*</INSTRUCTIONS>|</?image\b[^>]*>)\s*",
    re.DOTALL,
)
_REQUEST = "## My request for Codex:"  # an editor lists its open files above this
_HEADER = re.compile(
    r"((Chunk ID|Wall time|Exit code|Original token count|Total output lines): .*\n|Process .*\n)+Output:\n?"
)
_SCRIPT_HEADER = re.compile(r"Script (completed|failed|terminated)\nWall time:? .*(\nOutput:)?\n*")
_SCRIPT_COMMAND = re.compile(
    r"""tools\.(?:exec_command|shell_command)\(\s*\{[^{}]*?\b(?:cmd|command)["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*)\1""",
    re.DOTALL,
)
_EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d+)")


def _recognises(row: Record) -> bool:
    return isinstance(row.get("payload"), dict) and {"type", "timestamp"} <= row.keys() and "trace_id" not in row


def _gather(rows: Lines, file: str) -> Lines:
    """A session_meta opens a session. A fork's is followed at once by its parent's."""
    sessions: Lines = []
    for line, row in rows:
        if not sessions or (
            row.get("type") == "session_meta" and sessions[-1][1]["rows"][-1].get("type") != row["type"]
        ):
            sessions.append((line, {"rows": []}))
        sessions[-1][1]["rows"].append(row)
    return sessions


def _read(session: Record) -> list[Record]:
    opening = session["rows"][0]
    if opening["type"] != "session_meta":
        raise InvalidInput("a Codex rollout starts with its session_meta row: load the whole file")
    meta = opening["payload"]
    instructions = read_message({"role": "system", "content": first(meta, "base_instructions", "instructions")})
    usages, inherited = _usages(session["rows"]), meta.get("subagent_history_start_ordinal") or 0
    is_subagent = meta.get("thread_source") == "subagent" or (
        isinstance(meta.get("source"), dict) and "subagent" in meta["source"]
    )
    steps = [
        *map(TimedStep, instructions),
        *timed_steps(session["rows"], partial(_marked_steps, inherited), lambda row: usages.get(id(row), {})),
    ]
    while steps and isinstance(steps[-1][0], MetadataStep):  # the session goes on, and the thought will lead on
        steps.pop()
    about = {"agent": "codex", "agent_version": meta.get("cli_version"), "cwd": meta.get("cwd")}
    rows = event_rows({"id": meta["id"], **about}, steps)
    return _tool_use(rows, about) if is_subagent or inherited else rows


def _marked_steps(inherited: int, row: Record) -> list[LoggedStep]:
    """A subagent's rollout starts with a copy of its parent's rows."""
    steps = _steps(row)
    for step in flattened(steps) if row.get("ordinal", inherited) < inherited else ():
        step.metadata["inherited"] = True
    return steps


def _tool_use(rows: list[Record], about: Record) -> list[Record]:
    """A subagent's own calls and results, with all of its usage. Its prompts are its parent's words, not the user's."""
    kept: list[Record] = []
    for row in (row for row in rows if not row["metadata"].get("inherited")):
        if row["event_type"] in ("tool_call", "tool_result"):
            row["metadata"] |= {} if kept else {key: value for key, value in about.items() if value}
            kept.append(row)
        elif kept and "usage" in row["metadata"]:
            add_usage(kept[-1]["metadata"], {"usage": row["metadata"]["usage"]})
    return kept


def _usages(rows: list[Record]) -> dict[int, Record]:
    """By the `id` of a row. A count of tokens follows each reply, and is repeated when only the rate limits change."""
    usages: dict[int, Record] = {}
    model, counted = {}, None
    for row in rows:
        item = row["payload"]
        if row["type"] == "turn_context" and item.get("model"):
            model = {"model": item["model"]}
        elif item.get("role") == "assistant" or str(item.get("type")).endswith("_call"):
            usages[id(row)] = model
        elif item.get("type") == "token_count" and (info := item.get("info")) and info != counted:
            counted, tokens = info, token_counts(info.get("last_token_usage") or {})
            usages[id(row)] = {"usage": tokens} if tokens else {}
    return usages


def _steps(row: Record) -> list[LoggedStep]:
    """Rows of the type event_msg retell the items for the screen."""
    item = row["payload"]
    if row["type"] == "event_msg" and item.get("type") == "error":
        return [LoggedStep("error", text_of(item.get("message")))]
    if row["type"] != "response_item":
        return []
    if item.get("role") == "user":
        parts = [part for part in item["content"] if not _CONTEXT.fullmatch(text_of(part))]
        item = item | {"content": [text_of(part).rpartition(_REQUEST)[2].strip() for part in parts]}
    elif "role" not in item and (item["type"] == "agent_message" or not is_message(item)):
        return [aside({"type": item["type"]})]
    steps = [
        _command_output(step) if step.event_type == "tool_result" else step for step in flattened(read_message(item))
    ]
    return [read_as(step, [_code_mode(step)]) for step in steps]


def _code_mode(step: LoggedStep) -> LoggedStep:
    """In code mode, `exec` runs JavaScript that calls the other tools. `cmd` lists its shell commands."""
    if step.event_type == "tool_call" and step.tool_name == "exec" and not isinstance(decoded(step.content), dict):
        commands = [_unescaped(text) for _, text in _SCRIPT_COMMAND.findall(step.content)]
        return replace(
            step, content=as_json(({"cmd": "\n".join(commands)} if commands else {}) | {"code": step.content})
        )
    if step.event_type != "tool_result" or not (header := _SCRIPT_HEADER.match(step.content)):
        return step
    text = step.content[header.end() :]
    if isinstance(printed := decoded(text), dict) and {"output", "exit_code"} <= printed.keys():
        text = as_json({"output": printed["output"], "metadata": printed})
    result = _command_output(replace(step, content=text))
    return result if header[1] == "completed" else replace(result, metadata=result.metadata | {"is_error": True})


def _unescaped(literal: str) -> str:
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), literal)


def _command_output(result: LoggedStep) -> LoggedStep:
    """Without the envelope of JSON, or the header, that tells how long the command took and how it ended."""
    envelope = decoded(result.content)
    if isinstance(envelope, dict) and envelope.keys() == {"output", "metadata"}:
        text, code = text_of(envelope["output"]), envelope["metadata"].get("exit_code")
    elif header := _HEADER.match(result.content):
        ending = _EXIT_CODE.search(header[0])
        text, code = result.content[header.end() :] if ending else result.content, ending and int(ending[1])
    else:
        return result
    if not code:
        return replace(result, content=text)
    return replace(result, content=f"Exit code {code}\n{text}".rstrip(), metadata=result.metadata | {"is_error": True})


CODEX = Format("codex", _recognises, _read, gather=_gather, is_local=True)
