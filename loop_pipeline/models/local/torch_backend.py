"""Runs any sentence-transformers model through that library: on a GPU, or in bfloat16 or float32."""

import threading
from collections.abc import Sequence

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoTokenizer
from transformers.utils import logging

from loop_pipeline.errors import Outage
from loop_pipeline.models.embedding.chunked import Encoder, Task
from loop_pipeline.models.embedding.chunks import split_by_count, split_to_fit
from loop_pipeline.models.local.files import ModelFiles

_LONGEST = 8192  # tokens in a chunk, also for a model that states no limit


class TorchModel:
    """Works in batches, whose padding may change a vector's last digits."""

    def __init__(self, files: ModelFiles, backend: str) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            if files.has_japanese_tokenizer:  # sentence-transformers would hide which package is missing
                AutoTokenizer.from_pretrained(files.folder, local_files_only=True)
            self._model = SentenceTransformer(
                str(files.folder),
                device=None if backend == "gpu" else "cpu",
                local_files_only=True,
                model_kwargs={"dtype": torch.bfloat16 if backend == "bfloat16" else torch.float32},
            )
        except ImportError as error:
            cure = (
                "For MeCab, run `pip install fugashi unidic-lite`." if files.has_japanese_tokenizer else "Install it."
            )
            raise Outage(f"{files.name} needs a package ({' '.join(str(error).split())}) {cure}") from None
        except Exception as error:  # whatever a model's files make the library raise
            raise files.damaged(error) from None
        self._lock = threading.Lock()

    def encoder(self, task: Task, prefix: str) -> Encoder:
        return _TorchEncoder(self._model, self._lock, task, prefix)


class _TorchEncoder:
    def __init__(self, model: SentenceTransformer, lock: threading.Lock, task: Task, prefix: str) -> None:
        self._model, self._lock, self._task, self._prefix = model, lock, task, prefix
        # A Router has a module for each task, with a tokenizer and a limit of its own.
        routes = getattr(model[0], "sub_modules", {})
        reader = routes[task][0] if task in routes else model[0]
        stated = getattr(reader, f"{task}_length", None), getattr(reader, "max_seq_length", None), _LONGEST
        self._max_tokens = int(min(filter(None, stated)))
        self._tokenizer = getattr(reader.tokenizer, "backend_tokenizer", reader.tokenizer)
        if isinstance(self._tokenizer, Tokenizer):  # copied, since the library sets truncation on its own
            with lock:
                self._tokenizer = Tokenizer.from_str(self._tokenizer.to_str())
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()

    def split(self, text: str) -> list[str]:
        if isinstance(self._tokenizer, Tokenizer):
            return split_to_fit(text, self._tokenizer, self._max_tokens, self._prefix)
        with self._lock:  # one written in Python, such as BertJapaneseTokenizer, whose MeCab threads can't share
            return split_by_count(text, lambda part: len(self._tokenizer.encode(part)), self._max_tokens, self._prefix)

    def encode(self, chunks: Sequence[str], *, urgent: bool) -> np.ndarray:
        if not chunks:
            return np.zeros((0, self._model.get_embedding_dimension()))
        encode = self._model.encode_query if self._task == "query" else self._model.encode_document
        with self._lock:
            return encode(list(chunks), prompt=self._prefix, show_progress_bar=False)
