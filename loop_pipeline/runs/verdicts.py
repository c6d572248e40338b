"""What a user made of an answer: their explicit feedback, or else what their next message says."""

from dataclasses import dataclass
from typing import Literal, cast, get_args

from loop_pipeline.runs.events import Event, Feedback
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.runs.replies import read_reply
from loop_pipeline.runs.run import Run, Turn


@dataclass(frozen=True)
class Verdict:
    feedback: Feedback | Literal["none"] = "none"
    """The latest explicit feedback."""
    accepted: bool | None = None
    """None where the user gave no sign. Silence is not rejection."""
    regenerated: bool = False
    event: Event | None = None
    """The feedback or the next message that told."""

    @property
    def explicit(self) -> bool:
        return self.feedback != "none"


def verdict(trace: Run, turn: Turn) -> Verdict:
    """The latest explicit feedback wins, however late it came. Without any, the user's next message is read."""
    given = [(event, event.content.strip().lower()) for event in turn.of("feedback")]
    if given := [(event, word) for event, word in given if word in get_args(Feedback)]:
        event, latest = given[-1]
        regenerated = any(word == "regenerated" for _, word in given)
        return Verdict(cast(Feedback, latest), latest == "positive", regenerated, event)

    asked = turn.question or next(iter(turn.of("retrieval")), None)
    reply = trace.message_after(turn) if turn.of("llm_response", "retrieval") else None
    if reply is None:
        return Verdict()
    question, said = (split_injected(event.content)[0] if event else "" for event in (asked, reply))
    accepted = read_reply(question, turn.answer.content if turn.answer else "", said)
    return Verdict() if accepted is None else Verdict(accepted=accepted, event=reply)
