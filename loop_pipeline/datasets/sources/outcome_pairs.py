"""Pairs from a successful and a failed run of one task, where they part ways after the same context."""

from collections import defaultdict
from collections.abc import Iterator

from rapidfuzz import fuzz

from loop_pipeline.datasets import messages as chat
from loop_pipeline.datasets.examples import Example
from loop_pipeline.datasets.fingerprints import folded
from loop_pipeline.datasets.messages import Message
from loop_pipeline.datasets.sources.outcomes import good_moves
from loop_pipeline.datasets.sources.pairing import Pair, pair_source
from loop_pipeline.datasets.sources.runs import SourceRun
from loop_pipeline.hashing import content_id

_SAME_IN_OTHER_WORDS = 80  # of 100


def _pairs(successes: list[SourceRun], failures: list[SourceRun]) -> Iterator[Pair]:
    """At the first message of a failed run that no success has in its place.

    A success counts both as it was logged and less its false steps, so a detour of its own does not hide a pair.
    """
    done: defaultdict[str, set[str]] = defaultdict(set)
    best: dict[str, tuple[SourceRun, Message]] = {}
    for run in successes:
        good = {example.move[0]: example for example in good_moves(run)[0]}
        for history, move in chat.replay(run.trajectory):
            context, example = _context(history), good.get(move[0])
            done[context].add(_gist(chat.says(run.trajectory, move)))
            if example:
                for each in (context, _context(example.history)):
                    done[each].add(_gist(example.better))
                    best.setdefault(each, (run, example.better))
    for run in failures:
        for history, move in chat.replay(run.trajectory):
            context, worse = _context(history), chat.says(run.trajectory, move)
            if worse and context in best and _gist(worse) not in done[context]:
                success, better = best[context]
                reworded = chat.user_reply(run.trajectory, move[-1]) and _say_the_same(better, worse)
                yield Pair(Example(move, history, better, worse), success, run, "reworded" if reworded else "")
                break


def _say_the_same(one: Message, other: Message) -> bool:
    """Two ways of asking for the same detail, in the middle of a run, cannot be why it failed."""
    if one.calls or other.calls:
        return False
    return fuzz.token_set_ratio(folded(one.content), folded(other.content)) >= _SAME_IN_OTHER_WORDS


def _gist(message: Message) -> str:
    """The words around a call do not count, and nor do the case and punctuation of what is said."""
    return content_id(message.calls or (message.content if message.role == "tool" else folded(message.content)))


def _context(history: list[Message]) -> str:
    return content_id([(message.role, _gist(message)) for message in history])


SOURCE = pair_source("outcomes", "outcome_pairs", _pairs)
