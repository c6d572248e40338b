"""The base model with its tokenizer, on the best device that the machine has."""

from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import huggingface_hub.constants
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file
from trl.chat_template_utils import add_response_schema, supports_tool_calling
from trl.data_utils import common_prefix_length

from loop_pipeline.datasets.examples import Row, answers
from loop_pipeline.errors import Outage
from loop_pipeline.models.local.backends import has_bfloat16

huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # or else each of TRL's trainers reports itself


@dataclass
class TrainableModel:
    network: Any
    tokenizer: Any
    template: str
    """`own`, or the name of the one that stands in."""
    revision: str | None
    """Its commit on the hub. None for a folder."""

    @classmethod
    def load(cls, name: str) -> "TrainableModel":
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        halved = (
            torch.cuda.is_bf16_supported(False) if device.type == "cuda" else device.type == "cpu" and has_bfloat16()
        )
        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
            network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16 if halved else torch.float32)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise Outage(f"Cannot load the model {name}: {cause} Check LOOP_TRAINING_BASE_MODEL.") from None
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        template = "own"
        if not supports_tool_calling(tokenizer):
            if "<|im_end|>" not in tokenizer.get_added_vocab():
                raise Outage(f"The chat template of {name} drops tool calls. Choose a model that is made for tools.")
            template = "qwen2_5"  # ChatML, like the model's own, and with tools
            tokenizer.chat_template = (files("trl") / "chat_templates" / f"{template}.jinja").read_text("utf-8")
        with suppress(ValueError):  # TRL has no parser for this template
            add_response_schema(tokenizer)
        revision = (
            None if Path(name).is_dir() else Path(cached_file(name, "config.json", local_files_only=True)).parent.name
        )
        return cls(network.to(device), tokenizer, template, revision)

    def tokens(self, line: Row, answer: Row | None = None) -> list[int]:
        """Of the prompt up to where the assistant starts, or with an answer to its end."""
        messages = [*line["prompt"], answer] if answer else line["prompt"]
        options = {"tools": line["tools"] or None, "add_generation_prompt": not answer, "return_dict": False}
        return list(self.tokenizer.apply_chat_template(messages, **options))

    def answered(self, line: Row, answer: Row) -> tuple[list[int], int]:
        """The tokens of the prompt and an answer, and where the answer starts."""
        ids = self.tokens(line, answer)
        return ids, common_prefix_length(ids, self.tokens(line))

    def fits(self, line: Row) -> bool:
        room = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        return room is None or all(len(self.tokens(line, answer)) <= room for answer in answers(line))
