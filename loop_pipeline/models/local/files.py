"""What the files of a sentence-transformers model say about it."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding.prefixes import known_prefixes
from loop_pipeline.settings.models import Prefixes

_DECISIVE = ("modules.json", "config.json", "sentence_bert_config.json", "router_config.json", "tokenizer.json")


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path

    def read(self, name: str) -> Any:
        """The content of a JSON file, which is empty where the model has no such file."""
        path = self.folder / name
        try:
            return orjson.loads(path.read_bytes()) if path.is_file() else {}
        except orjson.JSONDecodeError as error:
            raise self.damaged(f"{name}: {error}") from None

    def damaged(self, cause: object) -> Outage:
        reason = " ".join(str(cause).split())
        return Outage(f"Cannot load the embedding model in {self.folder} ({reason}). Fetch or save it again.")

    @property
    def prefixes(self) -> Prefixes:
        saved = self.read("config_sentence_transformers.json")
        prompts = {name: prompt for name, prompt in (saved.get("prompts") or {}).items() if prompt}
        default = prompts.get(saved.get("default_prompt_name"), "")
        passage = next((prompts[name] for name in ("document", "passage", "corpus") if name in prompts), default)
        if (query := prompts.get("query", default)) or passage:
            return Prefixes(query=query, passage=passage)
        return known_prefixes(self.name)

    @property
    def has_japanese_tokenizer(self) -> bool:
        return self.read("tokenizer_config.json").get("tokenizer_class") == "BertJapaneseTokenizer"

    @property
    def has_usual_files(self) -> bool:
        """Whether two files hold the weights and all of the tokenizer. MeCab's step is in no `tokenizer.json`."""
        present = all((self.folder / name).is_file() for name in ("model.safetensors", "tokenizer.json"))
        return present and not self.has_japanese_tokenizer

    def digests(self) -> dict[str, str]:
        """Of each file that decides the vectors. A model card or a trainer's checkpoints beside them do not count."""
        modules = [self.folder / module["path"] for module in self.read("modules.json")]
        routes = self.read("router_config.json").get("types", {})
        paths: list[Path] = []
        for folder in {self.folder, *modules, *(self.folder / route for route in routes)}:
            paths += [*folder.glob("*.safetensors")] or folder.glob("*model*.bin")
            paths += filter(Path.is_file, map(folder.joinpath, _DECISIVE))
        return {path.relative_to(self.folder).as_posix(): _sha256(path) for path in paths}

    @property
    def pooling(self) -> str:
        """`mean`, `cls`, or another word for any other way from token vectors to one."""
        config = self.read("1_Pooling/config.json")
        if not config.get("include_prompt", True):
            return "other"
        flags = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
        older = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}.get("+".join(flags), "other")
        return str(config.get("pooling_mode", older))

    @property
    def int8_obstacle(self) -> str | None:
        """Why our int8 graph would not compute what sentence-transformers does, if it would not."""
        config, options = self.read("config.json"), self.read("sentence_bert_config.json")
        modules = [module["type"].rpartition(".")[2] for module in self.read("modules.json")]
        needs = {
            "it is not a BERT, RoBERTa, XLM-RoBERTa or MPNet encoder": (
                config.get("model_type") in ("bert", "roberta", "xlm-roberta", "mpnet")
                and config.get("hidden_act") == "gelu"
                and config.get("position_embedding_type", "absolute") == "absolute"
                and not config.get("is_decoder")
                and not config.get("auto_map")
            ),
            "it has modules besides the encoder and mean or CLS pooling": (
                modules in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
                and self.pooling in ("mean", "cls")
                and not self.read("config_sentence_transformers.json").get("truncate_dim")
            ),
            "it changes the text in a way of its own": not any(
                map(options.get, ("do_lower_case", "processing_kwargs", "query_length", "document_length"))
            ),
            "it is not all in model.safetensors and tokenizer.json": self.has_usual_files,
        }
        return next((obstacle for obstacle, met in needs.items() if not met), None)


def folder_stamp(name: str) -> frozenset[tuple[str, int, int]]:
    """Changes when a model is saved into the folder, and takes microseconds. Empty for any other name."""
    try:
        with os.scandir(Path(name).expanduser()) as entries:
            files = [entry for entry in entries if entry.name.endswith((".json", ".safetensors", ".bin"))]
            return frozenset((file.name, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
    except OSError:
        return frozenset()


def _sha256(path: Path) -> str:
    if path.is_symlink() and re.fullmatch("[0-9a-f]{64}", name := path.readlink().name):
        return name  # the hub's cache names a large file by this very digest
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
