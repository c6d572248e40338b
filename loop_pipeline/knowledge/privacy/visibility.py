"""Who may see what a turn taught."""

from loop_pipeline.runs.run import Run, Turn
from loop_pipeline.runs.values import fields, parse
from loop_pipeline.text.comparison import subjects


def owner_of(trace: Run, turn: Turn, shareable_tools: frozenset[str]) -> str:
    """The turn's user if it used a tool that is not shareable, else '' for everyone."""
    called = {event.tool_name for event in turn.of("tool_call")}
    # A result that was logged with no name belongs to the calls of its turn.
    used = called | {event.tool_name for event in turn.of("tool_result") if event.tool_name or not called}
    used |= {event.tool_name for event in turn.of("error") if event.tool_name}
    return user_of(trace, turn) if used - shareable_tools else ""


def user_of(trace: Run, turn: Turn) -> str:
    return next((event.user_id for event in turn.events if event.user_id), "") or trace.user_id


def private_words(turn: Turn) -> set[str]:
    """What the turn's tools returned. A later answer that draws on it is as private as the turn."""
    results = (parse(event.content) for event in turn.of("tool_result"))
    return {word for result in results for _, value in fields(result) for word in subjects(str(value))}
