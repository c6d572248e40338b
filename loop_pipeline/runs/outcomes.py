"""Whether a conversation went well: by its reward, else by feedback, else by how the user reacted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.run import Run, Turn
from loop_pipeline.runs.verdicts import verdict

ADVICE = "advice"
"""The `mode` of a `retrieval` event that records advice, and not a search."""


@dataclass(frozen=True)
class Outcome:
    succeeded: bool | None = None
    """None where nothing tells. Silence is neither success nor failure."""
    told_by: Literal["reward", "feedback", "reaction", ""] = ""


@dataclass(frozen=True)
class OutcomeSignal:
    """What one turn tells of the outcome."""

    called: bool
    accepted: bool | None
    explicit: bool

    @classmethod
    def of(cls, trace: Run, turn: Turn) -> "OutcomeSignal":
        said = verdict(trace, turn)
        return cls(bool(turn.of("tool_call")), said.accepted, said.explicit)


def outcome(trace: Run, turns: list[Turn] | None = None) -> Outcome:
    """Of the conversation, or of the task that took these turns of it."""
    turns = trace.turns if turns is None else turns
    return outcome_of(trace.reward, [OutcomeSignal.of(trace, turn) for turn in turns] if trace.reward is None else [])


def outcome_of(reward: float | None, signs: Sequence[OutcomeSignal]) -> Outcome:
    """A reward above 0 is a success. Otherwise the last sign counts, since an agent may put right what it got wrong.

    Thanks before the last tool call were for something else, and a complaint before it has been acted on.
    """
    if reward is not None:
        return Outcome(reward > 0, "reward")
    if feedback := [sign.accepted for sign in signs if sign.explicit]:
        return Outcome(feedback[-1], "feedback")
    last_call = max((index for index, sign in enumerate(signs) if sign.called), default=0)
    reactions = [sign.accepted for sign in signs[last_call:] if sign.accepted is not None]
    return Outcome(reactions[-1], "reaction") if reactions else Outcome()


def is_advice(event: Event) -> bool:
    return event.event_type == "retrieval" and event.metadata.get("mode") == ADVICE
