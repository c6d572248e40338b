"""A token classification model from the Hugging Face hub, or from a folder."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from loop_pipeline.errors import Outage
from loop_pipeline.text.names import ginza
from loop_pipeline.text.sensitive import TextSpan

# The probability from which a token counts. A model that was trained for privacy, and so knows addresses, errs towards
# silence. A general one doubts every capitalised word a little.
_FOR_PRIVACY, _GENERAL = 0.05, 0.5

_LABELS = {  # as the common training sets call them, after a prefix such as `B-`
    "NAME": re.compile(r"(?i)(\w-)?(per|(private_)?person|(first|given|last|sur)?_?name|人名)"),
    "ADDRESS": re.compile(r"(?i)(\w-)?((private_|street_)?address|street|building_?num(ber)?)"),
}
_WINDOW, _OVERLAP = 384, 64  # tokens


def tagger_for(model: str) -> Callable[[str], list[TextSpan]]:
    return ginza.Ginza() if model == ginza.MODEL else Tagger(model)


class Tagger:
    """Loads on first use. Threads may share one."""

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._columns: dict[str, list[int]] = {}

    def __call__(self, text: str) -> list[TextSpan]:
        """A span for each token, of a text of any length."""
        with self._lock:
            if not self._columns:
                self._load()
            return list(self._tag(text))

    def _load(self) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from transformers import AutoModelForTokenClassification, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        place = Path(self._name).expanduser().as_posix()
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(place)
            self._model = AutoModelForTokenClassification.from_pretrained(place).eval()
        except Exception as error:  # the hub's, the network's, and whatever a model's files make the library raise
            raise self._missing(str(error).strip().partition("\n")[0]) from None
        labels = self._model.config.id2label.items()
        columns = {kind: [at for at, label in labels if pattern.fullmatch(label)] for kind, pattern in _LABELS.items()}
        if not (any(columns.values()) and self._tokenizer.is_fast):
            raise self._missing("it has no label for a person or an address, or no fast tokenizer")
        self._columns = columns

    def _tag(self, text: str) -> Iterator[TextSpan]:
        import torch

        threshold = _FOR_PRIVACY if self._columns["ADDRESS"] else _GENERAL
        options = {"max_length": _WINDOW, "stride": _OVERLAP, "truncation": True, "split_special_tokens": True}
        windows = self._tokenizer(text, return_offsets_mapping=True, return_overflowing_tokens=True, **options)
        for ids, offsets in zip(windows["input_ids"], windows["offset_mapping"], strict=True):
            with torch.inference_mode():
                chances = self._model(torch.tensor([ids])).logits[0].float().softmax(-1).numpy()
            for (start, end), row in zip(offsets, chances, strict=True):
                shares = {kind: row[columns].sum() for kind, columns in self._columns.items()}
                if start < end and sum(shares.values()) > threshold:
                    yield TextSpan(start, end, max(shares, key=shares.__getitem__))

    def _missing(self, cause: str) -> Outage:
        return Outage(
            f"Cannot mask names with {self._name} ({cause}). Check LOOP_NAME_MODELS and the network, "
            "or unset LOOP_MASK_NAMES."
        )
