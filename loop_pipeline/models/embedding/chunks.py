"""Cuts a text into passages that fit an embedding model's token limit."""

from bisect import bisect_left
from collections.abc import Callable
from typing import TYPE_CHECKING

from loop_pipeline.errors import Outage
from loop_pipeline.models.chat.tokens import split_by_tokens
from loop_pipeline.text.boundaries import last_boundary

if TYPE_CHECKING:
    from tokenizers import Tokenizer


def split_to_fit(text: str, tokenizer: "Tokenizer", max_tokens: int, prefix: str = "") -> list[str]:
    """At least one chunk. The prefix and the model's special tokens count towards the limit."""

    def excess(chunk: str) -> int:
        return len(tokenizer.encode(prefix + chunk)) - max_tokens

    text = text.strip()
    if excess(text) <= 0:
        return [text]
    room = _checked(-excess(""), max_tokens)

    token_starts = [start for start, _ in tokenizer.encode(text, add_special_tokens=False).offsets]
    chunks, start = [], 0
    while start < len(text):
        beyond = bisect_left(token_starts, start) + room
        while True:
            limit = max(token_starts[beyond], start + 1) if beyond < len(token_starts) else len(text)
            end = last_boundary(text, start, limit)
            chunk = text[start:end].strip()
            # A piece can take more tokens alone than it did as part of the whole.
            if excess(chunk) <= 0 or end == start + 1:
                break
            beyond = max(min(beyond, len(token_starts)) - 1, 0)
        chunks.append(chunk)
        start = end
    return list(filter(None, chunks))


def split_by_count(text: str, count: Callable[[str], int], max_tokens: int, prefix: str = "") -> list[str]:
    """The same, where tokens can be counted or estimated but not located."""
    text = text.strip()
    if count(prefix + text) <= max_tokens:
        return [text]
    _checked(max_tokens - count(prefix), max_tokens)
    pieces = split_by_tokens(text, max_tokens, lambda piece: count(prefix + piece.strip()))
    return list(filter(None, map(str.strip, pieces)))


def _checked(room: int, max_tokens: int) -> int:
    if room < 1:
        raise Outage(f"The prefix leaves none of the model's {max_tokens} tokens. Shorten LOOP_EMBEDDING_PREFIXES.")
    return room
