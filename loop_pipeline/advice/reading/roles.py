"""Which actions change something. Each conversation votes, and the sum over all of them decides.

A tool's name is one sign among several, so tools may be named in any way and any language.
"""

import re
from collections import defaultdict
from statistics import mean
from typing import Any

from loop_pipeline.advice.procedures.model import AGENT, CallSequence, Step
from loop_pipeline.advice.reading.call_sequences import calls_in
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import command_line
from loop_pipeline.runs.effects import name_suggests_change
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import is_code, parse
from loop_pipeline.text import wording

_DOUBT = -60  # most calls only look
_CERTAIN = 1_000  # the definition of the tool, or the shell command, says so
_NAME = 150
_AGREED = 120  # the user was asked first
_REPORTED = 150  # the agent then said that something was done
_REWROTE = 200  # a record came back different from before
_ACKNOWLEDGED = 100  # the result is only "ok"
_FED = -50  # later calls took values from the result
_MESSAGE = -1_000  # all its arguments are the agent's prose: a note or a hand-over touches no record


def votes(trace: Run, sequence: CallSequence) -> dict[str, int]:
    """Above 0 where this conversation says that the action changes something."""
    calls = {call.call.event_id: call for call in calls_in(trace) if call.call}
    declared = _declared(trace)
    fed = {source.partition(" → ")[0] for step in sequence.steps for source in step.sources.values()}
    # What the user agreed to, and the agent reported, is the last call of the turn that is not named as a lookup.
    ranked = sorted(sequence.steps, key=lambda step: (not step.failed, name_suggests_change(step.tool) is not False))
    main = {step.turn: step for step in ranked}
    records: dict[str, dict[str, Any]] = {}
    given = defaultdict(list)
    for step in sequence.steps:
        call = calls[step.event_id]
        rewrote = _rewrites(call, records)
        certain = declared.get(step.tool, _by_protocol(call))
        if certain is not None:
            vote = _CERTAIN if certain else -_CERTAIN
        elif _is_message(call, step):
            vote = _MESSAGE
        else:
            named, answer = name_suggests_change(step.tool), trace.turns[step.turn].answer
            vote = _DOUBT + (0 if named is None else _NAME if named else -_NAME) + _FED * (step.tool in fed)
            if main[step.turn] is step:
                vote += _AGREED * (step.confirmed is not None)
                vote += _REPORTED * bool(answer and wording.REPORTS_A_CHANGE.search(answer.content[:300]))
            if named is not False and not step.failed:
                vote += _REWROTE * rewrote + _ACKNOWLEDGED * _only_acknowledges(call)
        given[step.action].append(vote)
    return {action: round(mean(each)) for action, each in given.items()}


def _declared(trace: Run) -> dict[str, bool]:
    """By MCP's `readOnlyHint`."""
    found = {}
    for tool in trace.tools if isinstance(trace.tools, list) else []:
        function = tool.get("function", tool) if isinstance(tool, dict) else None
        hints = isinstance(function, dict) and (function.get("annotations") or tool.get("annotations"))
        if function and isinstance(hints, dict) and "readOnlyHint" in hints:
            found[str(function.get("name"))] = not hints["readOnlyHint"]
    return found


def _by_protocol(call: ToolCall) -> bool | None:
    return call.changes if command_line(call.tool, call.arguments) else None


def _is_message(call: ToolCall, step: Step) -> bool:
    texts = [value for name, value in call.arguments.items() if step.sources[name] == AGENT]
    prose = [text for text in texts if isinstance(text, str) and (text.count(" ") > 4 or "。" in text)]
    return len(prose) == len(step.sources) == 1 and not re.search(r"[={}*]|^[+-]", prose[0], re.MULTILINE)  # no code


def _only_acknowledges(call: ToolCall) -> bool:
    result = parse(call.result.content)
    told = list(result.values()) if isinstance(result, dict) else [result]
    return 0 < len(told) <= 2 and any(wording.ACKNOWLEDGES.fullmatch(str(value)[:60]) for value in told)


def _rewrites(call: ToolCall, records: dict[str, dict[str, Any]]) -> bool:
    """Whether the result is a record that was seen before, with a field changed. `records` gains it."""
    result = parse(call.result.content)
    codes = [str(value) for key, value in call.arguments.items() if is_code(value, key)]
    if not isinstance(result, dict) or not codes:
        return False
    before, records[codes[0]] = records.get(codes[0], {}), result
    shared = before.keys() & result.keys()
    return 2 * len(shared) > len(result) and any(before[key] != result[key] for key in shared)
