"""Cuts a conversation into tasks. A task ends once something has been changed and the user speaks again."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from loop_pipeline.advice.procedures.model import CallSequence, Result, Step, TaskRun, name_of
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.effects import name_words
from loop_pipeline.runs.outcomes import outcome_of
from loop_pipeline.text import wording
from loop_pipeline.text.terms import terms

_LONGEST_REQUEST, _MOST_MESSAGES, _MOST_STEPS = 3_000, 50, 200


@dataclass
class _Task:
    first_turn: int
    last_turn: int
    steps: list[int] = field(default_factory=list)


def runs_in(sequence: CallSequence, changing: set[str]) -> list[tuple[str, Result, TaskRun]]:
    """Each with the id of its procedure. A trace that was advised and made no call of its own counts for the advice."""
    found = list(_runs(sequence, changing))
    if sequence.corrected:
        rewritten = (each for each in _runs(sequence.corrected, changing) if "corrected" in each[2].verdicts)
        found += [(known, "success", run) for known, _, run in rewritten]
    followed = {known for known, _, _ in found}
    ignored = any(run.changes for _, _, run in found)  # it took another way, so its outcome is that way's
    for advised in [] if ignored else sequence.advised:
        if advised.knowledge_id not in followed:
            followed.add(advised.knowledge_id)
            ended = outcome_of(sequence.reward, sequence.signs[advised.turn :]).succeeded
            found += [] if ended is None else [(advised.knowledge_id, _result(ended), TaskRun(request=advised.task))]
    return found


def _runs(sequence: CallSequence, changing: set[str]) -> Iterator[tuple[str, Result, TaskRun]]:
    for tasks in _by_request(_tasks(sequence, changing), sequence, changing):
        # What the user wanted was said at the start, and later they may have said no more than yes.
        parts = [run for task in tasks if (run := _run(sequence, task, changing, asked_from=tasks[0].first_turn))]
        if len({known for known, _, _ in parts}) < 2:
            yield from parts
            continue
        yield from ((known, ended, run.model_copy(update={"extent": "part"})) for known, ended, run in parts)
        both = _Task(tasks[0].first_turn, tasks[-1].last_turn, [index for task in tasks for index in task.steps])
        if whole := _run(sequence, both, changing, asked_from=both.first_turn):
            yield whole[0], whole[1], whole[2].model_copy(update={"extent": "whole"})


def _by_request(tasks: list[_Task], sequence: CallSequence, changing: set[str]) -> list[list[_Task]]:
    """A change belongs to the request before it if that one named it, or if the agent went on to it by itself."""
    requests: list[list[_Task]] = []
    unanswered: set[str] = set()  # the terms of the open request that no change has borne out
    for task in tasks:
        steps = [sequence.steps[index] for index in task.steps]
        named = {term for step in steps if step.action in changing for term in terms(name_of(step.action))}
        if requests and named and (sequence.messages[task.first_turn].goes_on or named & unanswered):
            requests[-1].append(task)
        else:
            requests.append([task])
            unanswered = set()
        said = sequence.messages[task.first_turn : steps[-1].turn + 1]
        unanswered = (unanswered | {term for message in said for term in terms(message.text)}) - named
    return requests


def _run(
    sequence: CallSequence, task: _Task, changing: set[str], asked_from: int
) -> tuple[str, Result, TaskRun] | None:
    own = [sequence.steps[index] for index in task.steps]
    changes = [step for step in own if step.action in changing]
    ended = outcome_of(sequence.reward, sequence.signs[task.first_turn : task.last_turn + 1]).succeeded
    if "wrong" in _verdicts(changes):
        ended = False
    elif ended is None and (_verdicts(own) == {"right"} or sequence.approved):
        ended = True
    if not (goal := _goal(own, changes, failed=ended is False)):
        return None
    messages = sequence.messages[asked_from : min(own[-1].turn + 1, asked_from + _MOST_MESSAGES)]
    steps = [step for step in _with_lookups(sequence, task, changing) if not _only_thinks(step)][-_MOST_STEPS:]
    run = TaskRun(
        request="\n".join(message.text for message in messages if message.text)[:_LONGEST_REQUEST],
        quotable=[sentence for message in messages if not message.agrees for sentence in message.quotable][:6],
        goal=goal,
        changes=bool(changes),
        steps=[step.model_copy(update={"uses": [], "turn": 0}) for step in steps],
        descriptions={step.tool: text for step in own if (text := sequence.descriptions.get(step.tool))},
        about_records=sequence.about_records,
    )
    return content_id("procedure", goal), _result(ended), run


def _goal(steps: list[Step], changes: list[Step], *, failed: bool) -> list[str]:
    """Changes that were all refused are a failure of that way if the run failed, and else teach nothing."""
    if changes:
        return sorted({step.action for step in changes if not step.failed} or {s.action for s in changes if failed})
    return [step.action for step in steps if not (step.failed or step.command or _only_thinks(step))][-1:]


def _tasks(sequence: CallSequence, changing: set[str]) -> list[_Task]:
    changes = [index for index, step in enumerate(sequence.steps) if step.action in changing and not step.failed]
    last_change = max(changes, default=-1)
    tasks: list[_Task] = []
    made: set[int] = set()  # the changes of the open task
    for index, step in enumerate(sequence.steps):
        before = sequence.steps[index - 1].turn if index else -1
        between = sequence.messages[before + 1 : step.turn + 1]
        if not tasks:
            starts = True
        elif made:  # unless the user only agreed to go on with what the first change gave
            starts = bool(between) and not (all(each.agrees for each in between) and _builds_on(step, made, sequence))
        else:  # questions, one after another
            starts = index > last_change and not all(each.answers for each in between)
        if starts:
            if tasks:
                tasks[-1].last_turn = before
            tasks.append(_Task(before + 1, len(sequence.messages) - 1))
            made = set()
        tasks[-1].steps.append(index)
        if step.action in changing and not step.failed:
            made.add(index)
    return tasks


def _builds_on(step: Step, made: set[int], sequence: CallSequence) -> bool:
    tools = {sequence.steps[index].tool for index in made.intersection(step.uses)}
    return any(source.partition(" → ")[0] in tools for source in step.sources.values())


def _with_lookups(sequence: CallSequence, task: _Task, changing: set[str]) -> list[Step]:
    """The task's steps, after the lookups from earlier in the conversation that they draw on."""
    wanted, todo = set(task.steps), list(task.steps)
    while todo and len(wanted) < len(task.steps) + 20:
        new = {index for index in sequence.steps[todo.pop()].uses if index not in wanted}
        todo += sorted(new)
        wanted |= new
    own = task.steps[0]
    return [sequence.steps[i] for i in sorted(wanted) if i >= own or sequence.steps[i].action not in changing]


def _only_thinks(step: Step) -> bool:
    return any(map(wording.REASONING_VERB.fullmatch, name_words(step.tool)))


def _verdicts(steps: list[Step]) -> set[str]:
    return {step.review.verdict if step.review else "" for step in steps}


def _result(succeeded: bool | None) -> Result:
    return "unknown" if succeeded is None else "success" if succeeded else "failure"
