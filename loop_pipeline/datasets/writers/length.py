"""The limit on an example's length."""

import os
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

from loop_pipeline.datasets.examples import Row, answers, functions
from loop_pipeline.errors import Outage
from loop_pipeline.models.chat.tokens import estimate_tokens
from loop_pipeline.runs.call_text import as_text

_FRAME = 8  # tokens that a chat template puts around a message


def is_too_long(line: Row, limit: int | None, tokenizer: str | None) -> bool:
    """Counts the tools, the prompt and the answer. Of a pair's two answers, the longer."""
    if limit is None:
        return False
    count = _counter(tokenizer)
    if isinstance(line["prompt"], str):
        return sum(count(text) + 1 for text in (line["prompt"], *line["completions"])) > limit

    def size(message: Row) -> int:
        return _FRAME + count(message["content"]) + sum(_FRAME + count(as_text(call)) for call in functions(message))

    tools = sum(count(as_text(tool)) for tool in line["tools"])
    return tools + sum(map(size, line["prompt"])) + max(map(size, answers(line))) > limit


@cache
def _counter(name: str | None) -> Callable[[str], int]:
    if name is None:
        return lru_cache(maxsize=1024)(estimate_tokens)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from tokenizers import Tokenizer

    file = Path(name, "tokenizer.json").expanduser()
    try:
        tokenizer = Tokenizer.from_file(str(file)) if file.exists() else Tokenizer.from_pretrained(name)
    except Exception as error:  # the library raises nothing narrower
        cause = str(error).partition("\n")[0]
        raise Outage(f"Cannot load the tokenizer {name}: {cause} Check LOOP_DATASETS_TOKENIZER.") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lru_cache(maxsize=1024)(lambda text: len(tokenizer.encode(text, add_special_tokens=False)))
