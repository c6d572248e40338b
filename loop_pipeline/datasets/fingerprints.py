"""Hashes by which a build finds equal and nearly equal examples without reading them."""

import re
import unicodedata
import zlib
from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from loop_pipeline.datasets.examples import Row, answers, functions
from loop_pipeline.hashing import content_id
from loop_pipeline.runs.call_text import as_text

# MinHash. Texts that share 95% of their shingles agree in some band 99 times in 100, at 80% one time in five, and at
# 70% one time in forty.
_BANDS, _ROWS, _SHINGLE = 8, 16, 4
_FACTORS = np.array([int(content_id(n)[:16], 16) | 1 for n in range(_BANDS * _ROWS)], dtype=np.uint64)


def number_of(*parts: object, bits: int = 64) -> int:
    return int(content_id(*parts)[: bits // 4], 16)


def folded(text: str) -> str:
    """Without case, width, punctuation and layout."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))


def fingerprints(line: Row, *, near: bool) -> list[int]:
    """The first is shared by equal lines. With `near`, any of the others is shared by near-duplicates.

    Those have the same label, calls and numbers in the answer, and nearly the same prompt and answer. The system prompt
    is left out: it is long, and the same for all.
    """
    if not near:
        return [number_of(line)]
    taught = answers(line)
    facts = [(functions(message), re.findall(r"\d+", message["content"])) for message in taught]
    said = [message for message in line["prompt"] if message["role"] != "system"]
    asked = np.minimum.reduce([_signature(f"{m['content']} {as_text(functions(m))}") for m in said])
    bands = np.hstack([each.reshape(_BANDS, _ROWS) for each in (asked, *(_signature(m["content"]) for m in taught))])
    return [number_of(line), *(number_of(line.get("label"), facts, band) for band in bands.tolist())]


@lru_cache(maxsize=1024)  # the examples of a run share their history
def _signature(text: str) -> NDArray[np.uint64]:
    """A shingle counts as often as it occurs."""
    text = folded(text).replace(" ", "")
    counts = Counter(text[start : start + _SHINGLE].encode() for start in range(max(len(text) - _SHINGLE, 0) + 1))
    shingles = np.array(
        [zlib.crc32(b"%b%d" % (each, n)) for each, count in counts.items() for n in range(count)], np.uint64
    )
    blocks = np.array_split(shingles, len(shingles) // 4096 + 1)
    return np.minimum.reduce([np.outer(block + np.uint64(1), _FACTORS).min(axis=0) for block in blocks])
