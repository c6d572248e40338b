"""Sizes text for a model whose tokenizer we do not have."""

import re
from collections.abc import Callable, Iterator

from loop_pipeline.text.boundaries import last_boundary

_WORD = re.compile(r" ?(?<![A-Za-z0-9])[A-Za-z][a-z]{1,19}(?![A-Za-z0-9])")


def estimate_tokens(text: str) -> int:
    """On the high side: a token for three letters of a plain word, and one for each byte of all else."""
    return len(text.encode()) - sum(len(word) - (len(word) + 2) // 3 for word in _WORD.findall(text))


def split_by_tokens(text: str, room: int, size: Callable[[str], int]) -> Iterator[str]:
    """Pieces that join to the text, each of a `size` within `room`, which must hold at least one character."""
    start = 0
    while start < len(text):
        reach = 3 * room
        while (taken := size(text[start : (end := last_boundary(text, start, start + reach))])) > room and reach > 1:
            reach = max((end - start) * room // taken, 1)
        yield text[start:end]
        start = end
