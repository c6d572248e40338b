"""Has an LLM find the statements in conversations, and keeps those that their sources bear out."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import cast

from pydantic import ValidationError

from loop_pipeline.errors import explain
from loop_pipeline.knowledge.llm.prompts import PROMPT_HASH, Excerpt, Finding, Findings, Kind, excerpts
from loop_pipeline.knowledge.llm.support import is_supported
from loop_pipeline.knowledge.llm.triage import worth_a_call
from loop_pipeline.knowledge.statements import Extraction, Extractor, SourceType, Statement
from loop_pipeline.models.chat import llm_name, open_chat
from loop_pipeline.models.chat.base import BadReply, Chat, Prompt
from loop_pipeline.models.chat.cache import keep_reply, kept_replies, request_id
from loop_pipeline.runs.run import Run
from loop_pipeline.runs.turns import Turn
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store

_RETRY_TEMPERATURE = 0.6  # at 0, a second try would repeat the first
_SOURCE_TYPES: dict[Kind, SourceType] = {
    "tool_fact": "tool_output",
    "correction": "user_feedback",
    "pattern": "conversation",
    "lesson": "tool_output",
}


def llm_extractor(store: Store, settings: Settings, chat: Chat | None = None) -> Extractor | None:
    """With this chat model, or else the one that the settings name. None where there is neither."""
    model = chat.model if chat else llm_name(settings)
    return LLMExtractor(store, settings, model, chat) if model else None


class LLMExtractor:
    """A bad reply raises `BadReply`, and the runner tries that conversation again. Good replies are kept by then."""

    prompt_hash = PROMPT_HASH

    def __init__(self, store: Store, settings: Settings, model: str, chat: Chat | None) -> None:
        self.model = model
        self._store, self._settings, self._given = store, settings, chat
        self._failed: set[str] = set()
        # What was spent since the last result, so that calls of a batch that failed are counted too.
        self._spent: Counter[str] = Counter()
        self._paid_for: set[str] = set()
        self._seconds = 0.0
        self._lock = threading.Lock()

    @cached_property
    def _chat(self) -> Chat:
        return self._given or cast(Chat, open_chat(self._settings))

    def extract(self, work: list[tuple[Run, list[Turn]]]) -> list[Extraction]:
        extractions = [Extraction() for _ in work]
        asked: list[tuple[Extraction, Run, Excerpt, str]] = []
        for extraction, (trace, turns) in zip(extractions, work, strict=True):
            for turn in turns:
                if not worth_a_call(turn):
                    extraction.counts["llm_turns_skipped"] += 1
                    continue
                for excerpt in excerpts(trace, turn, self._chat):
                    asked.append((extraction, trace, excerpt, request_id(self.model, excerpt.prompt)))

        replies = self._replies({key: (trace, excerpt.prompt) for _, trace, excerpt, key in asked})
        for extraction, trace, excerpt, key in asked:
            extraction.counts["llm_cached"] += key not in self._paid_for
            self._paid_for.discard(key)
            for finding in Findings.model_validate_json(replies[key]).statements:
                _judge(finding, trace, excerpt, extraction)
        if extractions:
            extractions[0].counts.update(self._spent, llm_milliseconds=round(self._seconds * 1000))
            self._spent, self._seconds = Counter(), 0
        return extractions

    def _replies(self, requests: dict[str, tuple[Run, Prompt]]) -> dict[str, str]:
        replies = kept_replies(self._store, set(requests)) if requests else {}
        stopped = threading.Event()

        def fetch(key: str) -> None:
            try:
                if not stopped.is_set():
                    replies[key] = self._call(key, *requests[key])
            except BaseException:
                stopped.set()
                raise

        with ThreadPoolExecutor(self._settings.llm_concurrency) as pool:
            try:
                list(pool.map(fetch, [key for key in requests if key not in replies]))
            finally:
                stopped.set()
        return replies

    def _call(self, key: str, trace: Run, prompt: Prompt) -> str:
        reply = self._chat.complete(prompt, temperature=_RETRY_TEMPERATURE if key in self._failed else 0)
        with self._lock:
            self._spent.update(llm_calls=1, llm_prompt_tokens=reply.prompt_tokens, llm_reply_tokens=reply.reply_tokens)
            self._seconds += reply.seconds
        try:
            Findings.model_validate_json(self._chat.whole_text(reply))
        except (BadReply, ValidationError) as error:
            with self._lock:
                self._failed.add(key)
                self._spent["llm_bad_replies"] += 1
            if isinstance(error, BadReply):
                raise
            raise BadReply(f"The reply of {self.model} does not fit the schema: {explain(error)[:200]}") from None
        keep_reply(self._store, key, trace.unit_id, self.model, reply)
        self._paid_for.add(key)
        return reply.text


def _judge(finding: Finding, trace: Run, excerpt: Excerpt, extraction: Extraction) -> None:
    """Add the finding to the extraction, or count why not."""
    turn = excerpt.turn
    cited = [line for number, line in enumerate(excerpt.lines, 1) if number in finding.sources]
    if finding.kind != "correction":  # the answer before had its own call, and its own feedback
        cited = [line for line in cited if not (line.earlier and line.event.event_type == "llm_response")]
    # The question names what the turn is about, so a statement may lean on it without citing it.
    sources = [line for line in excerpt.lines if line in cited or line.event is turn.question]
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
    extraction.statements.append(Statement(finding.text.strip(), source_type, turn.turn_id, events, tags))
