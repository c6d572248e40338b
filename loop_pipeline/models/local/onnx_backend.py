"""Runs a BERT-style sentence-transformers model in int8 on ONNX Runtime, without importing torch."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16, which some weights are saved in)
import numpy as np
import onnxruntime
from safetensors import safe_open
from tokenizers import Tokenizer

from loop_pipeline.models.embedding.chunked import Encoder, Task
from loop_pipeline.models.embedding.chunks import split_to_fit
from loop_pipeline.models.local.backends import processors
from loop_pipeline.models.local.files import ModelFiles
from loop_pipeline.models.local.onnx_graph import Graph

_TOKEN_TYPES, _DISTANCES = "embeddings.token_type_embeddings.weight", "encoder.relative_attention_bias.weight"
_BERT_NAMES = {
    r"^(bert|roberta|mpnet)\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"\.attn\.q\.": ".self.query.",
    r"\.attn\.k\.": ".self.key.",
    r"\.attn\.v\.": ".self.value.",
    r"\.attn\.o\.": ".output.dense.",
    r"\.attention\.LayerNorm": ".attention.output.LayerNorm",
}


class Int8Model:
    """Embeds each text in a call of its own, on one thread: so no text is padded, and no thread waits for another."""

    def __init__(self, files: ModelFiles) -> None:
        config = files.read("config.json")
        self._mean = files.pooling == "mean"
        try:
            self._file = safe_open(files.folder / "model.safetensors", "numpy")
            names = {_bert_name(name): name for name in self._file.offset_keys()}

            def weight(name: str) -> np.ndarray:
                return self._file.get_tensor(names[name]).astype(np.float32, copy=False)

            graph = Graph(weight, config, biased=_DISTANCES in names, first_only=not self._mean)
            self._session = _session(graph.serialize())
            self.tokenizer = Tokenizer.from_file(str(files.folder / "tokenizer.json"))
            # Most of the file is this table, and most of its rows are never needed.
            self._words = self._file.get_slice(names["embeddings.word_embeddings.weight"])
            first = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
            self._positions = weight("embeddings.position_embeddings.weight")[first:]
            if _TOKEN_TYPES in names:
                self._positions = self._positions + weight(_TOKEN_TYPES)[0]
            self._bias = _distance_bias(weight(_DISTANCES), len(self._positions)) if _DISTANCES in names else None
        except Exception as error:  # tokenizers raises nothing narrower
            raise files.damaged(repr(error)) from None
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        stated = files.read("sentence_bert_config.json").get("max_seq_length")
        stated = stated or files.read("tokenizer_config.json").get("model_max_length") or len(self._positions)
        self.max_tokens = int(min(stated, len(self._positions)))
        self.dimension = config["hidden_size"]

    def encoder(self, task: Task, prefix: str) -> Encoder:
        return _Int8Encoder(self, prefix)

    def vector(self, text: str) -> np.ndarray:
        ids = self.tokenizer.encode(text).ids
        words = np.concatenate([self._words[each : each + 1] for each in ids]).astype(np.float32, copy=False)
        inputs = {"input": (words + self._positions[: len(ids)])[np.newaxis]}
        if self._bias is not None:
            inputs["bias"] = np.ascontiguousarray(self._bias[..., : len(ids), : len(ids)])
        tokens = self._session.run(None, inputs)[0][0]
        return tokens.mean(axis=0) if self._mean else tokens[0]


@dataclass(frozen=True)
class _Int8Encoder:
    model: Int8Model
    prefix: str

    def split(self, text: str) -> list[str]:
        return split_to_fit(text, self.model.tokenizer, self.model.max_tokens, self.prefix)

    def encode(self, chunks: Sequence[str], *, urgent: bool) -> np.ndarray:
        texts = [self.prefix + chunk for chunk in chunks]
        if urgent or len(texts) <= 1:  # searches bring their own threads
            return np.array(list(map(self.model.vector, texts))).reshape(len(texts), self.model.dimension)
        with ThreadPoolExecutor(processors()) as pool:
            return np.array(list(pool.map(self.model.vector, texts)))


def _bert_name(name: str) -> str:
    for other, berts in _BERT_NAMES.items():
        name = re.sub(other, berts, name)
    return name


def _distance_bias(table: np.ndarray, length: int) -> np.ndarray:
    """What MPNet adds to each head's attention between two tokens: 16 classes of distance each way, widening from 8."""
    ahead = np.arange(length) - np.arange(length)[:, np.newaxis]
    starts = [*range(1, 8), *(8 * 2 ** (step / 2) for step in range(8))]
    classes = np.searchsorted(starts, np.abs(ahead), side="right") + 16 * (ahead > 0)
    return table.astype(np.float32).T[np.newaxis, :, classes]


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the caller's own. A pool's threads would spin, and starve a busy machine.
    options.log_severity_level = 3
    # The graph is fused already, and the runtime's SkipLayerNormalization is slower than the pair it replaces.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
