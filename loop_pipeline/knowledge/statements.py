"""What a source of knowledge hands over. Masking, visibility, feedback and merging are not its work."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from loop_pipeline.hashing import content_id
from loop_pipeline.runs.events import Event
from loop_pipeline.text.comparison import statement_key

SourceType = Literal["conversation", "tool_output", "user_feedback", "user_fact", "document", "forget_request"]


@dataclass(frozen=True)
class Statement:
    """A self-contained piece of knowledge that one turn gave."""

    text: str
    source_type: SourceType
    turn_id: str
    sources: list[Event]
    tags: list[str] = field(default_factory=list)
    question: str = ""
    """What was asked, where `text` is an answer that needs it."""
    about: str = ""
    """Names the call that gave it. What a later call of that name gives takes its place."""
    is_general: bool = False
    """An LLM takes it to hold for all users. That only proposes it to an operator."""


@dataclass
class Extraction:
    statements: list[Statement] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    is_over_budget: bool = False


def entry_id(owner: str, text: str, question: str) -> str:
    return content_id(owner, statement_key(text, question))


def entry_text(question: str, text: str) -> str:
    return f"Q: {question}\nA: {text}" if question else text


def split_entry(entry: str) -> tuple[str, str]:
    """The question, if there is one, and the rest."""
    question, found, text = entry.partition("\nA: ")
    return (question.removeprefix("Q: "), text) if found and question.startswith("Q: ") else ("", entry)
