"""What failed runs did that successful ones on the same task did not, and what annotators found wrong."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from loop_pipeline.advice.procedures.model import AGENT, Example, Review
from loop_pipeline.advice.procedures.requests import TermSpace

_SAME_TASK, _SAME_WORDS = 0.45, 0.9  # cosines between requests
_CLOSEST, _MOST_PEERS, _MOST_FOR_A_PROCEDURE = 2, 10, 3
_LEAST_GAP = 0.5  # between the shares of failed and of successful runs that show a difference


class Difference(NamedTuple):
    kind: Literal["called", "needless", "skipped", "unconfirmed", "guessed"]
    action: str
    argument: str = ""


@dataclass
class Pitfall:
    procedure_id: str
    what: Difference | tuple[str, Review]
    """A difference, or an action and an annotator's word on it."""
    examples: list[Example] = field(default_factory=list)


def find_pitfalls(examples: list[Example], space: TermSpace) -> list[Pitfall]:
    reviewed = _reviewed([each for each in examples if each.run.extent != "whole"])
    unexplained = [each for each in examples if each.run.extent != "part" and "wrong" not in each.run.verdicts]
    return reviewed + _contrasted(unexplained, space)


def _reviewed(examples: list[Example]) -> list[Pitfall]:
    """Told with the way that was taken, and with the one that the annotator put in its place."""
    put_right = defaultdict(list)
    for example in examples:
        if "corrected" in example.run.verdicts:
            put_right[example.unit_id].append(example.knowledge_id)
    found: dict[tuple[str, str, str], Pitfall] = {}
    for example in examples:
        for step in example.run.steps:
            if step.review and step.review.verdict == "wrong":
                for known in sorted({example.knowledge_id, *put_right[example.unit_id]}):
                    key = known, step.action, step.review.model_dump_json()
                    found.setdefault(key, Pitfall(known, (step.action, step.review))).examples.append(example)
    return list(found.values())


def _contrasted(examples: list[Example], space: TermSpace) -> list[Pitfall]:
    failed, succeeded = ([each for each in examples if each.outcome == end] for end in ("failure", "success"))
    if not failed or not succeeded:
        return []
    likeness = (
        space.vectors(e.run.request for e in failed) @ space.vectors(e.run.request for e in succeeded).T
    ).toarray()
    members = defaultdict(list)
    for index, example in enumerate(succeeded):
        members[example.knowledge_id].append(index)
    compared: Counter[str] = Counter()
    shown_by: dict[tuple[str, Difference], list[Example]] = defaultdict(list)
    same_words: set[tuple[str, Difference]] = set()
    needless = defaultdict(list)
    for example, row in zip(failed, likeness, strict=True):
        # The successes with a like request, whatever they did, or else those with the same goal.
        peers = [index for index in (-row).argsort(kind="stable")[:_MOST_PEERS] if row[index] >= _SAME_TASK]
        if peers and example.run.changes and not any(succeeded[index].run.changes for index in peers[:_CLOSEST]):
            needless[example.knowledge_id].append(example)  # told with the change, which is what would be advised
            continue
        peers = [index for index in peers if succeeded[index].knowledge_id == example.knowledge_id] or peers
        if not (peers := peers or members[example.knowledge_id][:_MOST_PEERS]):
            continue
        procedure_id = succeeded[peers[0]].knowledge_id
        compared[procedure_id] += 1
        for difference in set.intersection(*(_differences(example, succeeded[index]) for index in peers)):
            shown_by[procedure_id, difference].append(example)
            if row[peers[0]] >= _SAME_WORDS:
                same_words.add((procedure_id, difference))

    found: dict[str, list[Pitfall]] = defaultdict(list)
    for procedure_id, shown in needless.items():
        if len({each.unit_id for each in shown}) > 1:
            what = Difference("needless", shown[0].run.goal[0])
            found[procedure_id].append(Pitfall(procedure_id, what, shown))
    for (procedure_id, difference), shown in sorted(shown_by.items(), key=lambda item: (-len(item[1]), item[0])):
        good = [succeeded[index] for index in members[procedure_id]]
        also_in_good = sum(_shows(each, difference) for each in good) / len(good)
        gap = max(len(shown) / compared[procedure_id], _LEAST_GAP * (len(shown) > 2)) - also_in_good
        if gap >= _LEAST_GAP and (min(len(shown), len(good)) > 1 or (procedure_id, difference) in same_words):
            found[procedure_id].append(Pitfall(procedure_id, difference, shown))
    return [pitfall for each in found.values() for pitfall in each[:_MOST_FOR_A_PROCEDURE]]


def _differences(failure: Example, success: Example) -> set[Difference]:
    """A run that stopped before it changed anything has skipped the whole task, which is no lesson."""
    possible = {Difference("called", action) for action in failure.run.goal if failure.run.changes}
    for step in success.run.done if failure.run.changes else ():
        possible |= {Difference("skipped", step.action)} if _matters(step.action, step.command, success) else set()
        if step.action in success.run.goal:
            possible |= {Difference("unconfirmed", step.action)}
            possible |= {Difference("guessed", step.action, name) for name in step.sources}
    return {each for each in possible if _shows(failure, each) and not _shows(success, each)}


def _matters(action: str, command: str, example: Example) -> bool:
    return not command or action in example.run.goal


def _shows(example: Example, difference: Difference) -> bool:
    steps = [step for step in example.run.steps if step.action == difference.action]
    match difference.kind:
        case "called" | "needless":
            return bool(steps)
        case "skipped":
            return not steps
        case "unconfirmed":
            return bool(steps) and all(step.confirmed is None for step in steps)
        case "guessed":
            return any(step.sources.get(difference.argument) == AGENT for step in steps)
