"""Where a long text is best cut."""

import re

_BOUNDARIES = (
    re.compile(r"[.!?][\"')\]”’]*(?=\s)|[。！？][」』）]*|\n"),
    re.compile(r"[,;:](?=\s)|[、，；]"),
    re.compile(r"(?=\s)"),
)


def last_boundary(text: str, start: int, limit: int) -> int:
    """Where to end a piece that may reach `limit`: in its second half, after a sentence, else a clause, else a word."""
    if limit >= len(text):
        return len(text)
    for boundary in _BOUNDARIES:
        matches = boundary.finditer(text, (start + limit) // 2 + 1, limit + 1)
        if ends := [match.end() for match in matches if match.end() <= limit]:
            return ends[-1]
    return limit
