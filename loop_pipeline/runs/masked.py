"""A conversation as extractors get to see it."""

from dataclasses import replace

from loop_pipeline.runs.events import Event
from loop_pipeline.runs.injected import split_injected
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.values import parse
from loop_pipeline.text.masking import Masker

_KEPT = ("tool_call_id", "is_error", "reward", "retrieved_ids", "task_id", "utc_offset")


def masker_for(trace: Run, *, numbered: bool = False) -> Masker:
    """By default placeholders have no numbers, so that one fact from two conversations is one text."""
    masker = Masker(numbered=numbered)
    for event in trace.events:
        if event.event_type in ("tool_call", "tool_result"):
            masker.learn(event.content)
    return masker


def mask_trace(trace: Run, masker: Masker) -> Run:
    """Without personal data, the system prompt, and metadata that extraction has no use for.

    What a tool injected into a message moves to `metadata["injected"]`. A call's `metadata["argument_hashes"]` still
    tells apart two values that have one placeholder.
    """

    def masked(event: Event) -> Event:
        metadata = {key: event.metadata[key] for key in _KEPT if key in event.metadata}
        if tags := event.metadata.get("tags"):
            metadata["tags"] = [masker.mask(str(tag)) for tag in (tags if isinstance(tags, list) else [tags])]
        if event.event_type == "feedback" and (comment := _comment(event)):
            metadata["comment"] = masker.mask(comment)
        if event.event_type == "tool_call" and isinstance(arguments := parse(event.content), dict):
            metadata["argument_hashes"] = {key: hash(repr(value)) for key, value in arguments.items()}
        title = str(event.metadata.get("title") or "") if event.event_type == "document" else ""
        content = event.content if title in event.content else f"{title}\n\n{event.content}"
        if event.event_type in ("user_input", "system"):
            content, injected = split_injected(content)
            metadata |= {"injected": masker.mask(injected)} if injected else {}
        return replace(event, content="" if event.event_type == "system" else masker.mask(content), metadata=metadata)

    return trace.with_events(masked)


def _comment(feedback: Event) -> str:
    """What a person wrote with a thumb or a score. A judge's reasoning is no user's word."""
    score = feedback.metadata.get("score")
    holder = score if isinstance(score, dict) and score.get("source") != "EVAL" else feedback.metadata
    return comment if isinstance(comment := holder.get("comment"), str) else ""
