"""Sums up the runs with one goal as a procedure: what most of the successful ones did."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import mean

from loop_pipeline.advice.procedures.model import AGENT, Example, Step, TaskRun, name_of
from loop_pipeline.advice.procedures.requests import TermSpace, most_typical, term_counts
from loop_pipeline.text.comparison import subjects


@dataclass(frozen=True)
class Call:
    action: str
    tool: str
    line: str
    sources: dict[str, tuple[str, ...]]
    """For each argument, where it usually came from."""
    confirmed: list[str] | None
    repeated: bool


@dataclass(frozen=True)
class Procedure:
    knowledge_id: str
    goal: list[str]
    calls: list[Call]
    purpose: str
    """From the descriptions of its tools."""
    quotes: list[str]
    profile: dict[str, float]
    """The terms of its requests, names and arguments, by how much each marks it."""
    examples: list[Example]


def sum_up(examples: list[Example], space: TermSpace) -> Procedure | None:
    """None while no run has got all of its goal done, and for tasks that only once came in one request."""
    goal = examples[0].run.goal
    if len(examples) == 1 and examples[0].run.extent == "whole":
        return None
    whole = [each for each in examples if {step.action for step in each.run.done}.issuperset(goal)]
    best = min((each.outcome for each in whole), key=("success", "unknown", "failure").index, default=None)
    if not (runs := [each.run for each in whole if each.outcome == best]):
        return None
    profile = space.profile([each.run.request for each in examples], " ".join(map(name_of, goal)))
    calls = _calls(runs, goal)
    arguments = " ".join(name_of(name) for call in calls if call.action in goal for name in call.sources)
    described = {tool: text for run in reversed(runs) for tool, text in run.descriptions.items()}
    purposes = (described.get(call.tool, "") for call in calls if call.action in goal and not call.line)
    purpose = "; ".join(text.rstrip(".。") for text in purposes if text)
    quotes = _quotes(examples, profile, " ".join(map(name_of, goal)))
    subject = profile | {term: max(profile.get(term, 0), 0.5) for term in term_counts(arguments)}
    return Procedure(examples[0].knowledge_id, goal, calls, purpose, quotes, subject, examples)


def _calls(runs: list[TaskRun], goal: list[str]) -> list[Call]:
    """The goal, the lookups that half of the runs made, and those that usually gave a value."""
    uses: dict[str, list[list[Step]]] = defaultdict(list)
    places = defaultdict(list)
    for run in runs:
        steps = [step for step in run.done if step.action in goal or not step.command]
        by_action = defaultdict(list)
        for place, step in enumerate(steps, 1):
            by_action[step.action].append((place / len(steps), step))
        for action, made in by_action.items():
            uses[action].append([step for _, step in made])
            places[action].append(made[-1 if action in goal else 0][0])  # a check counts where it last passed
    calls = {action: _call(made, changes=action in goal and runs[0].changes) for action, made in uses.items()}
    wanted = {action for action, made in uses.items() if action in goal or 2 * len(made) >= len(runs)}
    for _ in range(3):
        givers = (sources[0] for action in wanted for sources in calls[action].sources.values())
        wanted |= {source.partition(" → ")[0] for source in givers} & calls.keys()
    return [calls[action] for action in sorted(wanted, key=lambda action: (mean(places[action]), action))]


def _call(made: list[list[Step]], *, changes: bool) -> Call:
    """`made` holds, for each run, its calls of one action."""
    firsts = [steps[0] for steps in made]
    sources = {}
    for name in _usual(Counter(name for step in firsts for name in step.sources), len(firsts)):
        counts = Counter(step.sources[name] for step in firsts if name in step.sources)
        often = [source for source in _usual(counts, counts.total(), share=0.25) if source != AGENT]
        sources[name] = tuple(sorted(often, key=lambda source: -counts[source])[:2]) or (AGENT,)
    agreed = [step.confirmed for step in firsts if step.confirmed is not None]
    confirmed = _usual(Counter(name for names in agreed for name in names), len(agreed))
    return Call(
        firsts[0].action,
        firsts[0].tool,
        Counter(steps[-1].line for steps in made).most_common(1)[0][0],
        sources,
        confirmed if changes and 2 * len(agreed) >= len(firsts) else None,
        repeated=2 * sum(len(steps) > 1 for steps in made) > len(made),
    )


def _usual(counts: Counter[str], total: int, share: float = 0.5) -> list[str]:
    return [name for name, count in counts.items() if count >= share * total]


def _quotes(examples: list[Example], profile: dict[str, float], name: str) -> list[str]:
    """The most typical request, of those that have the most words of the task's name."""
    named = term_counts(name).keys()
    typical = most_typical(_sharable(examples), profile)
    return sorted(typical, key=lambda sentence: -len(named & term_counts(sentence).keys()))[:1]


def _sharable(examples: list[Example]) -> list[str]:
    """Sentences that are nobody's own: several people used each word, or the run had no user and no records."""
    people = defaultdict(set)
    for example in examples:
        for word in subjects(example.run.request):
            people[word].add(example.user_id or example.unit_id)
    enough = max(2, len({each.user_id or each.unit_id for each in examples}) / 5)
    return [
        sentence
        for example in examples
        for sentence in example.run.quotable
        if not (example.user_id or example.run.about_records)
        or all(len(people[word]) >= enough for word in subjects(sentence))
    ]
