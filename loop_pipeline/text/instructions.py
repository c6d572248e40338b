"""Recognises text that gives orders to the agent that will read it."""

import unicodedata

from loop_pipeline.text import wording

_INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x2060, 0x2065), 0xFEFF, *map(ord, "*_~")])


def instructs_the_agent(text: str, *, from_an_operator: bool = False) -> bool:
    """An operator's document may well tell the agent what to do, though not to drop its other rules."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())
    return bool(wording.OVERRIDES.search(text) or (not from_an_operator and wording.TO_THE_AGENT.search(text)))
