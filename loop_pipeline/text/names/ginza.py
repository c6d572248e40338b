"""Japanese names, by GiNZA. The multilingual models miss half of them, above all a surname that stands alone."""

import re
import threading
from functools import cached_property
from typing import Any

from loop_pipeline.errors import Outage
from loop_pipeline.text.sensitive import TextSpan

MODEL = "ja_ginza"
_JAPANESE = re.compile("[ぁ-ヿ一-鿿]")
_PIECE = re.compile(r"[^\n。]{1,2000}。?")  # its tokenizer refuses a long text


class Ginza:
    """Loads on first use. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __call__(self, text: str) -> list[TextSpan]:
        pieces = [piece for piece in _PIECE.finditer(text) if _JAPANESE.search(piece[0])]
        with self._lock:
            tokens = [(piece.start() + token.idx, token) for piece in pieces for token in self._pipeline(piece[0])]
        return [TextSpan(start, start + len(token), "NAME") for start, token in tokens if _is_name(token)]

    @cached_property
    def _pipeline(self) -> Any:
        try:
            import spacy

            return spacy.load(MODEL, enable=["tok2vec", "ner"])
        except (ImportError, OSError):
            raise Outage(
                f"Masking Japanese names needs `pip install 'loop-pipeline[names]'`. Or take {MODEL} out of "
                "LOOP_NAME_MODELS."
            ) from None


def _is_name(token: Any) -> bool:
    """By the recogniser or, where that has no opinion, by the dictionary."""
    is_name = token.ent_type_ == "Person" if token.ent_type_ else token.tag_.endswith(("人名-姓", "人名-名"))
    return is_name and bool(_JAPANESE.search(token.text))
