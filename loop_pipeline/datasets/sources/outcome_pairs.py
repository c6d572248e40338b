"""Pairs from a successful and a failed run of one task, where they part ways after the same context."""

from collections import defaultdict
from collections.abc import Iterator

from rapidfuzz import fuzz

from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import TrainingExample
from loop_pipeline.datasets.fingerprints import folded
from loop_pipeline.datasets.messages import ChatMessage
from loop_pipeline.datasets.sources.outcomes import good_examples
from loop_pipeline.datasets.sources.pairing import Pair, pair_source
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.run import Run

_SAME_IN_OTHER_WORDS = 80  # of 100


def _pairs(successes: list[Run], failures: list[Run]) -> Iterator[Pair]:
    """At the first message of a failed run that no success has in its place.

    A success counts both as it was logged and less its false steps, so a detour of its own does not hide a pair.
    """
    done: defaultdict[str, set[str]] = defaultdict(set)
    best: dict[str, tuple[Run, ChatMessage]] = {}
    for run in successes:
        examples, skips = good_examples(run)
        good = {example.group[0]: example.better for example in examples}
        false_steps = {index for skip in skips if skip.reason != "rejected" for index in skip.steps}
        for history, group in (*chat.replay(run.trajectory), *chat.replay(run.trajectory, without=false_steps)):
            context = _context(history)
            if group[0] in good:
                done[context].add(_gist(good[group[0]]))
                best.setdefault(context, (run, good[group[0]]))
            done[context].add(_gist(chat.says(run.trajectory, group)))
    for run in failures:
        for history, group in chat.replay(run.trajectory):
            context, worse = _context(history), chat.says(run.trajectory, group)
            if worse and context in best and _gist(worse) not in done[context]:
                success, better = best[context]
                reworded = run.trajectory.text(group[-1], "user_reply") and _say_the_same(better, worse)
                skipped = "reworded" if reworded else "not_shown_to_matter" if _is_detour(run, group, better) else ""
                yield Pair(TrainingExample(group, history, better, worse), success, run, skipped)
                break


def _is_detour(run: Run, group: chat.StepGroup, better: ChatMessage) -> bool:
    """Whether the failed run only looked something up there, and went on to make the successful run's calls."""
    only_reads = all(
        step.call and step.call.only_reads and not step.failed for step in run.steps[group[0] : group[-1] + 1]
    )
    later = [run.trajectory.call(step.number) for step in run.steps[group[-1] + 1 :]]
    return only_reads and bool(better.calls) and all(call in later for call in better.calls)


def _say_the_same(one: ChatMessage, other: ChatMessage) -> bool:
    """Two ways of asking for the same detail, in the middle of a run, cannot be why it failed."""
    if one.calls or other.calls:
        return False
    return fuzz.token_set_ratio(folded(one.content), folded(other.content)) >= _SAME_IN_OTHER_WORDS


def _gist(message: ChatMessage) -> str:
    """The words around a call do not count, and nor do the case and punctuation of what is said."""
    return content_id(message.calls or (message.content if message.role == "tool" else folded(message.content)))


def _context(history: list[ChatMessage]) -> str:
    return content_id([(message.role, _gist(message)) for message in history])


SOURCE = pair_source("outcomes", "outcome_pairs", _pairs)
