"""The files of a dataset version. A writer is a module here, and a line in this list."""

from collections.abc import Callable, Mapping

from loop_pipeline.datasets.examples import Row
from loop_pipeline.datasets.writers import openai

WRITERS: dict[str, Mapping[str, Callable[[Row], Row | None]]] = {
    "trl": dict.fromkeys(("sft", "dpo", "kto", "stepwise"), dict),  # examples are stored in TRL's formats
    "openai": openai.FORMATS,
}
"""By folder: for each kind of example that the trainer takes, its line, or None where the format cannot tell it."""
