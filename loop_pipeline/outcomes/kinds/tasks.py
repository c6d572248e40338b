"""Cuts a run into its tasks. A task ends once something has been changed and the user asks for something new."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from loop_pipeline.outcomes.kinds.model import Task, TaskCall
from loop_pipeline.outcomes.kinds.origins import ResultValues, fold, mentions, origin_of
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.commands import Command, commands_in
from loop_pipeline.runs.effects import name_suggests_change, verb_of
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.steps import Step
from loop_pipeline.runs.turns import Turn
from loop_pipeline.runs.values import fields, parse
from loop_pipeline.text import wording
from loop_pipeline.text.masking import mask
from loop_pipeline.text.sensitive import find_sensitive
from loop_pipeline.text.terms import terms

LONGEST_REQUEST = 3_000
_LONGEST_VALUE, _MOST_CALLS, _MOST_TASKS, _MOST_SCHEMA_VALUES = 300, 100, 50, 200
_SECRETS = ("SECRET", "CARD", "ID_NUMBER")
_QUOTED = re.compile(r"""["'`「]([^"'`「」\n]{1,40})["'`」]""")
_NOTHING_FOUND = re.compile(r"(?i)\s*(?:\[\]|\{\}|null|none|no [\w ]{1,40}\.?|.{0,20}(?:ありません|該当なし).{0,5})\s*")
_EDITS_IN_PLACE = re.compile(r"(?:sed|perl) (?:\S+ )*-p?i|(?:apply_)?patch\b|git apply|tee |\S+ -[ce]? ?(?:['\"]|$)")
_WRITTEN_FILE = re.compile(r"(?<![\d=-])>>? *([\w./-]+)")


def tasks_in(run: Run) -> list[Task]:
    """In order. After them come those that an annotator rewrote, as successes."""
    tasks = list(_tasks(run))
    if run.corrected:
        known = [[(call.tool, call.arguments) for call in task.calls] for task in tasks]
        rewritten = (t for t in _tasks(run.corrected) if [(c.tool, c.arguments) for c in t.calls] not in known)
        right = {"outcome": "success", "outcome_source": "correction"}
        tasks += [Task(**task.model_dump() | right) for task in rewritten if task.calls]
    return tasks[:_MOST_TASKS]


def _tasks(run: Run) -> Iterator[Task]:
    steps = {id(step.event): step for step in run.steps if step.call and step.call.tool}
    for turns in _by_request(run.turns):
        own = [steps[id(event)] for turn in turns for event in turn.events if id(event) in steps][-_MOST_CALLS:]
        opening = next((n for n, turn in enumerate(turns) if turn.question), 0)
        last_turn = max([opening, *(n for n, turn in enumerate(turns) if turn.of("tool_call"))])
        if request := "\n".join(filter(None, map(_said, turns[: last_turn + 1]))):
            earlier = run.turns[: run.turns.index(turns[last_turn]) + 1]
            calls = _read_calls([step.call for step in own if step.call], fold(" ".join(map(_said, earlier))))
            agreed = {event.event_id for turn in turns if _agrees(run, turn) for event in turn.of("tool_call")}
            for call in calls:
                call.confirmed = call.changes and call.event_id in agreed
            task = Task(
                request=request[:LONGEST_REQUEST],
                calls=calls,
                outcome=_outcome(run, turns, own),
                schema_values=_schema_values(run.tools, {call.tool for call in calls}),
            )
            yield _without_secrets(task)


def _said(turn: Turn) -> str:
    return "\n".join(split_injected(event.content)[0] for event in turn.of("user_input")).strip()


def _agrees(run: Run, turn: Turn) -> bool:
    asked = before.answer if (before := run.turns_before.get(turn.turn_id)) else None
    return bool(
        asked and wording.AWAITS_REPLY.search(asked.content[-600:]) and wording.AGREES.search(_said(turn)[:200])
    )


def _by_request(turns: list[Turn]) -> list[list[Turn]]:
    """A reply of a word or two, or one that only repeats the agent's words, goes on with the open task."""
    groups: list[list[Turn]] = []
    changed = False
    last_call = max((number for number, turn in enumerate(turns) if turn.of("tool_call")), default=0)
    for number, turn in enumerate(turns):
        answer = turns[number - 1].answer if changed else None
        is_new = changed and len(set(terms(_said(turn))) - set(terms(answer.content if answer else ""))) > 2
        if not groups or (is_new and number <= last_call):
            groups.append([])
            changed = False
        groups[-1].append(turn)
        changed = changed or any(call.changes and not call.failed for call in turn.calls)
    return groups


def _outcome(run: Run, turns: list[Turn], steps: list[Step]) -> str:
    if any(mark.verdict == "wrong" for step in steps for mark in step.marks):
        return "failure"
    if any(edit.field == "action" for step in steps for edit in step.edits):
        return "failure"
    label = run.outcome_of(turns).label
    approved = (steps and all(step.marks for step in steps)) or (run.outcome.source, run.outcome.label) == (
        "feedback",
        "success",
    )
    return "success" if label == "unknown" and approved else label


def _read_calls(calls: list[ToolCall], request: str) -> list[TaskCall]:
    found: list[TaskCall] = []
    results: list[ResultValues] = []
    written: set[str] = set()
    unknown = {call.tool for call in calls if _is_unknown(call)}
    for call in calls:
        written.update(_WRITTEN_FILE.findall(call.command.partition("\n")[0]))
        for each in _commands(call, written) if call.command else [_tool_call(call, request, results)]:
            each.error = (
                (split_injected(call.result.content)[0].strip()[:_LONGEST_VALUE] or "failed") if call.failed else ""
            )
            each.event_id = call.call.event_id if call.call else ""
            found.append(each)
            results.append(ResultValues(call))
    named = {fold(word) for each in found for pair in fields(each.arguments) if each.changes for word in pair}
    for each, result in zip(found, results, strict=True):
        each.excerpt = _shortened(result.excerpt(named))
        each.changes &= not (result.used and each.tool in unknown)  # it was called for its answer
    return found


def _tool_call(call: ToolCall, request: str, results: list[ResultValues]) -> TaskCall:
    origins = {name: origin_of(name, value, request, results) for name, value in call.arguments.items()}
    changes, verb = _may_change(call), set(terms(verb_of(call.tool)))
    named = changes and any(each.prose and verb & set(terms(each.prose)) for each in results)
    kinds, values = {origin.kind for origin in origins.values()}, [fold(each) for _, each in fields(call.arguments)]
    dictated = kinds == {"agent"} and any(values and all(mentions(r.prose, each) for each in values) for r in results)
    from_prose = named or dictated or "prose" in kinds
    return TaskCall(
        tool=call.tool,
        arguments=_shortened(call.arguments),
        origins=origins,
        changes=changes,
        empty=not changes and bool(_NOTHING_FOUND.fullmatch(call.result.content)),
        prompted=changes and from_prose and verb.isdisjoint(terms(request)),
    )


def _may_change(call: ToolCall) -> bool:
    """A tool of unknown effect counts as a change, unless it gives a list or figures, or takes the agent's notes."""
    if not _is_unknown(call):
        return call.changes
    values, result = [str(value) for _, value in fields(call.arguments)], parse(call.result.content)
    takes_notes = len(values) == 1 and (values[0].count(" ") > 4 or "。" in values[0])
    figures = [isinstance(value, int | float) and not isinstance(value, bool) for _, value in fields(result)]
    return not (takes_notes or isinstance(result, list) or (figures and all(figures)))


def _is_unknown(call: ToolCall) -> bool:
    return not call.command and call.read_only is None and name_suggests_change(call.tool) is None


def _commands(call: ToolCall, written: set[str]) -> list[TaskCall]:
    """Without those that only look, edit a file, or use one that the task wrote: they serve no other task."""
    key = next((name for name in call.arguments if name in ("command", "cmd", "input", "script")), "command")
    lasting = [each for each in commands_in(call.command) if not (each.only_looks or _is_edit(each, written))]
    return [
        TaskCall(tool=call.tool, arguments={key: str(each)[:_LONGEST_VALUE]}, command=list(each.words), changes=True)
        for each in ([] if "<<" in call.command else lasting)
    ]


def _is_edit(command: Command, written: set[str]) -> bool:
    line = str(command)
    return bool(_EDITS_IN_PLACE.match(line) or _WRITTEN_FILE.search(line)) or not written.isdisjoint(command.words)


def _schema_values(tools: list[Any], called: set[str]) -> list[str]:
    values: set[str] = set()
    for tool in tools:
        definition = tool.get("function", tool) if isinstance(tool, dict) else None
        if isinstance(definition, dict) and definition.get("name") in called:
            for key, value in fields(definition):
                values.update([str(value)] if key in ("enum", "const", "default") else _QUOTED.findall(str(value)))
    return sorted(values)[:_MOST_SCHEMA_VALUES]


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_shortened(member) for member in value[:10]]
    return value[:_LONGEST_VALUE] + "…" if isinstance(value, str) and len(value) > _LONGEST_VALUE else value


def _without_secrets(task: Task) -> Task:
    """Passwords, keys, card numbers and national ids are masked for every reader, the task's own user too."""
    found: dict[str, str] = {}
    for key, value in fields([[call.arguments, call.excerpt, call.error] for call in task.calls] + [task.request]):
        text = str(value)
        found |= {text[start:end]: kind for start, end, kind in find_sensitive(text) if kind in _SECRETS}
        if key and len(text) > 2:
            masked = mask(orjson.dumps({key: "value"}).decode())
            found.update((text, kind) for kind in _SECRETS if f"[{kind}]" in masked)

    def masked_in(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked_in(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(masked_in, value))
        for secret in sorted((each for each in found if each in str(value)), key=len, reverse=True):
            value = str(value).replace(secret, f"[{found[secret]}]")
        return value

    if found:
        task.request = masked_in(task.request)
        for call in task.calls:
            for name in ("arguments", "command", "excerpt", "error"):
                setattr(call, name, masked_in(getattr(call, name)))
    return task
