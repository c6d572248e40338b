"""A turn: a user's message, all that the agent did about it, and what the user made of that."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, cast, get_args

from loop_client.results.search import Feedback
from loop_pipeline.runs.calls import ToolCall
from loop_pipeline.runs.events import Event, EventType
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.runs.replies import read_reply


@dataclass(frozen=True)
class Verdict:
    """A user's reaction to an answer: their explicit feedback, or else what their next message says."""

    feedback: Feedback | Literal["none"] = "none"
    """The latest explicit feedback."""
    accepted: bool | None = None
    """None where the user gave no sign. Silence is not rejection."""
    regenerated: bool = False
    event_id: str = ""
    """Of the feedback or the message that it was read from."""

    @property
    def explicit(self) -> bool:
        return self.feedback != "none"


@dataclass(frozen=True)
class Turn:
    turn_id: str
    events: list[Event]
    calls: list[ToolCall] = field(default_factory=list)
    """Those whose results came in this turn, in that order."""
    verdict: Verdict = Verdict()

    def of(self, *types: EventType) -> list[Event]:
        return [event for event in self.events if event.event_type in types]

    @cached_property
    def question(self) -> Event | None:
        return next(iter(self.of("user_input")), None)

    @cached_property
    def answer(self) -> Event | None:
        """The last thing that the agent said."""
        return next(reversed(self.of("llm_response")), None)


def fill_turn_ids(events: list[Event]) -> None:
    """An event that was inserted with no turn id joins the latest user input."""
    current, inputs = "0", 0
    for event in events:
        if event.event_type == "user_input":
            inputs += 1
            current = event.turn_id or str(inputs)
        event.turn_id = event.turn_id or current


def group_turns(events: list[Event], calls: list[ToolCall], verdicts: dict[str, Verdict]) -> list[Turn]:
    turns: dict[str, Turn] = {}
    for event in events:
        if event.turn_id not in turns:
            turns[event.turn_id] = Turn(event.turn_id, [], [], verdicts.get(event.turn_id, Verdict()))
        turns[event.turn_id].events.append(event)
    for call in calls:
        turns[call.result.turn_id].calls.append(call)
    return list(turns.values())


def read_verdicts(events: list[Event]) -> dict[str, Verdict]:
    """By turn id, for the turns that the user reacted to."""
    positions = {id(event): index for index, event in enumerate(events)}
    found = {}
    for turn in group_turns(events, [], {}):
        verdict = _feedback(turn) or _reaction(turn, events, positions[id(turn.question or turn.events[0])])
        if any(event.metadata.get("replaced") for event in turn.of("feedback")):
            verdict = replace(verdict or Verdict(), regenerated=True)
        if verdict:
            found[turn.turn_id] = verdict
    return found


def _feedback(turn: Turn) -> Verdict | None:
    """The latest counts, however late it came. That on an answer which an export marks as `replaced` does not."""
    given = [(e, word) for e in turn.of("feedback") if (word := e.content.strip().lower()) in get_args(Feedback)]
    given = given[max((at for at, (e, _) in enumerate(given, 1) if e.metadata.get("replaced")), default=0) :]
    if not given:
        return None
    event, latest = given[-1]
    regenerated = any(word == "regenerated" for _, word in given)
    return Verdict(cast(Feedback, latest), latest == "positive", regenerated, event.event_id)


def _reaction(turn: Turn, events: list[Event], start: int) -> Verdict | None:
    if not turn.of("llm_response", "retrieval") or not (reply := _next_message(turn, events, start)):
        return None
    asked = turn.question or next(iter(turn.of("retrieval")), None)
    question, said = (split_injected(event.content)[0] if event else "" for event in (asked, reply))
    accepted = read_reply(question, turn.answer.content if turn.answer else "", said)
    return None if accepted is None else Verdict(accepted=accepted, event_id=reply.event_id)


def _next_message(turn: Turn, events: list[Event], start: int) -> Event | None:
    """What the user said in the following turn. A later one would be about another answer."""
    for index in range(start + 1, len(events)):
        event = events[index]
        if event.turn_id != turn.turn_id and event.event_type == "user_input":
            return event
        if event.turn_id != turn.turn_id and event.event_type == "llm_response" and turn.question is None:
            break
    return None
