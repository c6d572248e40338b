"""Finds a sentence-transformers model on disk, downloading it once."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from loop_pipeline.errors import Outage
from loop_pipeline.models.local.files import ModelFiles

_USUAL_FILES = [
    "modules.json",
    "config.json",
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
    "[0-9]_*/*",
]
_OTHER_FRAMEWORKS = ["onnx/*", "openvino/*", "coreml/*", "*.h5", "*.msgpack", "*.ot", "*.gguf"]


def find_model(name: str) -> ModelFiles:
    """A folder is used as it is. The hub is asked only for a model that is not whole in its cache."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if (folder := Path(name).expanduser()).is_dir():
        return ModelFiles(name, folder)
    if name.startswith((".", "~", "/")):
        raise Outage(f"There is no folder {name}. Set LOOP_EMBEDDING_MODEL to a model's folder or its hub name.")
    files = _snapshot(name, allow_patterns=_USUAL_FILES)
    return files if files.has_usual_files else _snapshot(name, ignore_patterns=_OTHER_FRAMEWORKS)


def _snapshot(name: str, **patterns: Any) -> ModelFiles:
    from huggingface_hub import errors, get_cached_repo_tree, hf_hub_download, model_info, snapshot_download

    repository = name if "/" in name else f"sentence-transformers/{name}"
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    try:
        with suppress(errors.LocalEntryNotFoundError, errors.CachedRepoTreeNotFoundError):
            cached = snapshot_download(repository, local_files_only=True, cache_dir=cache, **patterns)
            files = ModelFiles(name, Path(cached))
            # The client notices missing files only if it has the list of all, which other downloaders don't leave.
            if _seems_whole(files) or get_cached_repo_tree(repository, cache_dir=cache):
                return files
        # The commit is taken from a file, since a mirror's API can name one whose files it does not have.
        names = {each.rfilename for each in model_info(repository).siblings or []}
        described = "config.json" if "config.json" in names else "modules.json"
        commit = Path(hf_hub_download(repository, described, cache_dir=cache)).parent.name
        return ModelFiles(name, Path(snapshot_download(repository, revision=commit, cache_dir=cache, **patterns)))
    except Exception as error:  # the hub's client raises its own errors, the system's and its HTTP library's
        cause = " ".join(str(error).strip().partition("\n")[0].split())
        raise Outage(
            f"Cannot fetch the embedding model {repository} ({cause}). Check the name in LOOP_EMBEDDING_MODEL and "
            "the network; a private model needs HF_TOKEN."
        ) from None


def _seems_whole(files: ModelFiles) -> bool:
    needed = (
        "modules.json",
        "config.json",
        "sentence_bert_config.json",
        "tokenizer_config.json",
        "1_Pooling/config.json",
    )
    return files.has_usual_files and all(map(files.read, needed))
