"""Whether a run went well: by its reward, else by feedback, else by how the user reacted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loop_pipeline.runs.events import OUTCOME, Event
from loop_pipeline.runs.turns import Turn
from loop_pipeline.settings import Settings

ADVICE = "advice"
"""The `mode` of a `retrieval` event that records advice, and not a search."""
SUCCESS_REWARD: float = Settings.model_fields["success_reward"].default


@dataclass(frozen=True)
class Outcome:
    succeeded: bool | None = None
    """None where nothing tells. Silence is neither success nor failure."""
    source: Literal["reward", "feedback", "reaction", ""] = ""
    reward: float | None = None

    @property
    def label(self) -> Literal["success", "failure", "unknown"]:
        return "unknown" if self.succeeded is None else "success" if self.succeeded else "failure"


@dataclass(frozen=True)
class OutcomeSignal:
    """What one turn tells of the outcome."""

    called: bool
    accepted: bool | None
    explicit: bool

    @classmethod
    def of(cls, turn: Turn) -> "OutcomeSignal":
        return cls(bool(turn.of("tool_call")), turn.verdict.accepted, turn.verdict.explicit)


def outcome_of(reward: float | None, signs: Sequence[OutcomeSignal], success_reward: float = SUCCESS_REWARD) -> Outcome:
    """Without a reward the last signal counts, since an agent may put right what it got wrong.

    Thanks before the last tool call were for something else, and a complaint before it has been acted on.
    """
    if reward is not None:
        return Outcome(reward >= success_reward, "reward", reward)
    if feedback := [sign.accepted for sign in signs if sign.explicit]:
        return Outcome(feedback[-1], "feedback")
    last_call = max((index for index, sign in enumerate(signs) if sign.called), default=0)
    reactions = [sign.accepted for sign in signs[last_call:] if sign.accepted is not None]
    return Outcome(reactions[-1], "reaction") if reactions else Outcome()


def is_advice(event: Event) -> bool:
    return event.event_type == "retrieval" and event.metadata.get("mode") == ADVICE


def outcome_event(trace_id: str, reward: float) -> dict[str, object]:
    return {"trace_id": trace_id, "event_type": "feedback", "content": OUTCOME, "metadata": {"reward": float(reward)}}
