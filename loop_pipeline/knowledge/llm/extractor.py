"""Has an LLM find the statements in conversations, and keeps those that their sources bear out."""

from collections.abc import Iterator

from loop_pipeline.knowledge.llm.prompts import PROMPT_HASH, Excerpt, Finding, Findings, Kind, excerpts
from loop_pipeline.knowledge.llm.support import is_supported
from loop_pipeline.knowledge.llm.triage import worth_a_call
from loop_pipeline.knowledge.statements import Extraction, SourceType, Statement
from loop_pipeline.models.chat.base import Chat
from loop_pipeline.models.chat.caller import Caller, Request
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.turns import Turn
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

Work = list[tuple[Run, list[Turn]]]
"""Masked conversations, each with the turns to read."""
_SOURCE_TYPES: dict[Kind, SourceType] = {
    "tool_fact": "tool_output",
    "general_fact": "tool_output",
    "about_user": "user_fact",
    "correction": "user_feedback",
    "pattern": "conversation",
    "lesson": "tool_output",
}


def llm_extractor(store: Store, settings: Settings, chat: Chat | None = None) -> "LLMExtractor | None":
    """With this chat model, or else the one that the settings name. None where there is neither."""
    caller = Caller(store, settings, "extraction", Findings, chat)
    return LLMExtractor(caller) if caller.model else None


class LLMExtractor:
    prompt_hash = PROMPT_HASH

    def __init__(self, caller: Caller[Findings]) -> None:
        self.model, self._caller = caller.model, caller

    def extract(self, work: Work) -> list[Extraction]:
        """One for each conversation."""
        extractions, asked = [Extraction() for _ in work], list(self._excerpts(work))
        for extraction, (_, turns) in zip(extractions, work, strict=True):
            extraction.counts["llm_turns_skipped"] += sum(not worth_a_call(turn) for turn in turns)
        replies = self._caller.replies([request for *_, request in asked])
        for (number, excerpt, _), reply in zip(asked, replies, strict=True):
            extractions[number].is_over_budget |= reply is None
            for finding in reply.statements if reply else []:
                _judge(finding, work[number][0], excerpt, extractions[number])
        for extraction in extractions[:1]:
            extraction.counts.update(self._caller.take_counts())
        return extractions

    def tokens_needed(self, work: Work) -> int:
        return self._caller.tokens_needed(request for *_, request in self._excerpts(work))

    def _excerpts(self, work: Work) -> Iterator[tuple[int, Excerpt, Request]]:
        """Each with the number of its conversation."""
        for number, (trace, turns) in enumerate(work):
            for turn in filter(worth_a_call, turns):
                for excerpt in excerpts(trace, turn, self._caller.chat):
                    yield number, excerpt, Request(excerpt.prompt, trace.unit_id)


def _judge(finding: Finding, trace: Run, excerpt: Excerpt, extraction: Extraction) -> None:
    """Add the finding to the extraction, or count why not."""
    turn = excerpt.turn
    cited = [line for number, line in enumerate(excerpt.lines, 1) if number in finding.sources]
    if finding.kind != "correction":  # the answer before had its own call, and its own feedback
        cited = [line for line in cited if not (line.earlier and line.event.event_type == "llm_response")]
    # The question names what the turn is about, so a statement may lean on it without citing it.
    sources = [line for line in excerpt.lines if line in cited or line.event is turn.question]
    if finding.kind == "about_user":  # what a tool or the agent says of a user is not the user's word
        cited = sources = [line for line in sources if line.event.event_type == "user_input" and not line.earlier]
    if all(line.earlier for line in cited) or not is_supported(finding.text, sources):
        extraction.counts["llm_unsupported"] += 1
        return
    if finding.kind == "pattern" and trace.outcome.source == "reward" and not trace.outcome.succeeded:
        extraction.counts["llm_failed_patterns"] += 1
        return
    events = list({line.event.event_id: line.event for line in sources}.values())
    source_type = _SOURCE_TYPES[finding.kind]
    if source_type == "tool_output" and not any(event.event_type in ("tool_result", "error") for event in events):
        source_type = "conversation"
    tags = sorted({"-".join(tag.lower().split()) for tag in finding.tags if 0 < len(tag.strip()) <= 40})
    text, is_general = finding.text.strip(), finding.kind == "general_fact"
    extraction.statements.append(Statement(text, source_type, turn.turn_id, events, tags, is_general=is_general))
