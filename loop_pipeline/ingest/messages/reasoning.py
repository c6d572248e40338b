"""Reasoning that a server left in the text of a reply."""

import re
from html import unescape

_TAGS = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")} | {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    '<details type="reasoning"': "</details>",
}
# A block opens a line. A tag in mid-sentence or in fenced code is what the reply talks about.
_OPENING = re.compile(rf"^```.*?^```|^[ \t]*({'|'.join(map(re.escape, _TAGS))})", re.MULTILINE | re.DOTALL)
_ONLY_CLOSED = re.compile(r"</think>[ \t]*\r?\n")  # some chat templates put the opening tag into the prompt
_DETAILS_MARKUP = re.compile(r"\A[^>]*>\s*(<summary>.*?</summary>)?|^(>|&gt;) ?", re.MULTILINE)  # of Open WebUI
_HINT = re.compile("|".join(map(re.escape, [*_TAGS, "</think>"])))


def split_reasoning(text: str) -> tuple[str, str]:
    """The thought, and what was said. All that follows a block which never closes is thought."""
    if not _HINT.search(text):
        return "", text
    thoughts, said, rest = [], "", text
    if (end := _ONLY_CLOSED.search(text)) and not re.search("<think>|```", text[: end.start()]):
        thoughts, rest = [text[: end.start()]], text[end.end() :]
    while opening := next((match for match in _OPENING.finditer(rest) if match[1]), None):
        said += rest[: opening.start()]
        thought, _, rest = rest[opening.end() :].partition(_TAGS[opening[1]])
        thoughts.append(unescape(_DETAILS_MARKUP.sub("", thought)) if "details" in opening[1] else thought)
        rest = rest.lstrip()
    return "\n".join(filter(None, map(str.strip, thoughts))), (said + rest).strip() if thoughts else text
