"""A BERT-style encoder as an ONNX graph whose dense layers multiply in 8 bits.

It is put together from the weights at load, where an export would import torch, run the model and leave a file to keep
fresh. docs/benchmarks/models.md compares it with the exports.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from loop_pipeline.models.local.backends import has_int8_dot_product

_RUNTIME_OPERATORS = {"MatMulIntegerToFloat", "Gelu", "MultiHeadAttention"}  # ONNX Runtime's own
_STEP, _MIDDLE = np.array(1 / 127, np.float32), np.array(128, np.uint8)


class Graph:
    """From `input`, the summed embeddings of some tokens, to their vectors.

    With `biased`, the input `bias` is added to the attention between each two tokens. With `first_only`, the last layer
    is computed for the first token alone, which is all that CLS pooling reads.
    """

    def __init__(self, weight: Callable[[str], np.ndarray], config: dict[str, Any], *, biased: bool, first_only: bool):
        self._weight, self._config, self._first_only = weight, config, first_only
        # Both give the same sums. Signed weights are faster, but overflow on a processor without these instructions.
        self._zero = np.int8(0) if has_int8_dot_product() else np.uint8(128)
        self._inputs = ["input", "bias"] if biased else ["input"]
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialize(self) -> bytes:
        x = self._normalize("embeddings.LayerNorm", "input")
        for number in range(layers := self._config["num_hidden_layers"]):
            x = self._layer(f"encoder.layer.{number}", x, self._first_only and number == layers - 1)
        *inputs, output = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*self._inputs, x)]
        graph = helper.make_graph(self._nodes, "encoder", inputs, [output], self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=8).SerializeToString()

    def _layer(self, layer: str, x: str, first_only: bool) -> str:
        tokens = self._to_8_bits(x, self._config["hidden_size"])
        key, value = (self._linear(tokens, f"{layer}.attention.self.{part}") for part in ("key", "value"))
        bias = self._inputs[1:]
        if first_only:
            x, bias = self._first(x, axis=1), [self._first(each, axis=2) for each in bias]
            tokens = self._to_8_bits(x, self._config["hidden_size"])
        query = self._linear(tokens, f"{layer}.attention.self.query")
        heads = self._config["num_attention_heads"]
        attended = self._add("MultiHeadAttention", query, key, value, *(bias and ["", "", *bias]), num_heads=heads)
        attended = self._linear(
            self._to_8_bits(attended, self._config["hidden_size"]), f"{layer}.attention.output.dense"
        )
        x = self._normalize(f"{layer}.attention.output.LayerNorm", self._add("Add", attended, x))
        widened = self._linear(self._to_8_bits(x, self._config["hidden_size"]), f"{layer}.intermediate.dense")
        activated = self._to_8_bits(self._add("Gelu", widened), self._config["intermediate_size"])
        narrowed = self._linear(activated, f"{layer}.output.dense")
        return self._normalize(f"{layer}.output.LayerNorm", self._add("Add", narrowed, x))

    def _to_8_bits(self, x: str, width: int) -> tuple[str, str]:
        """The tokens in 8 bits, and the peak of each.

        A few channels and a few tokens have huge values, which on one scale would flatten all others. So input and
        weights are both rotated, which spreads a channel over its neighbours and leaves the product as it is, and
        each token is brought to the same peak.
        """
        rotation = _hadamard(width)
        x = self._add("MatMul", self._add("Reshape", x, np.array([-1, len(rotation)], np.int64)), rotation)
        x = self._add("Reshape", x, np.array([1, -1, width], np.int64))
        peak = self._add("Max", self._add("ReduceMax", self._add("Abs", x), axes=[2]), np.array(1e-6, np.float32))
        return self._add("QuantizeLinear", self._add("Mul", x, self._add("Reciprocal", peak)), _STEP, _MIDDLE), peak

    def _linear(self, tokens: tuple[str, str], name: str) -> str:
        (x, peak), (weight, bias) = tokens, self._parameters(name)
        rotation = _hadamard(weight.shape[1])
        weight = (weight.reshape(-1, len(rotation)) @ rotation).reshape(weight.shape)
        scale = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 127
        zero = np.full(len(scale), self._zero)
        rounded = (np.rint(weight / scale[:, np.newaxis]) + self._zero).astype(zero.dtype).T
        product = self._add("MatMulIntegerToFloat", x, rounded, _STEP, scale, _MIDDLE, zero)
        return self._add("Add", self._add("Mul", product, peak), bias)

    def _first(self, x: str, axis: int) -> str:
        return self._add("Gather", x, np.array([0], np.int64), axis=axis)

    def _normalize(self, name: str, x: str) -> str:
        return self._add("LayerNormalization", x, *self._parameters(name), epsilon=self._config["layer_norm_eps"])

    def _parameters(self, name: str) -> list[np.ndarray]:
        return [self._weight(f"{name}.{part}") for part in ("weight", "bias")]

    def _add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"{operator}_{len(self._nodes)}"
        names = [value if isinstance(value, str) else f"{output}_{i}" for i, value in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(value, name))
        domain = "com.microsoft" if operator in _RUNTIME_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output


def _hadamard(width: int) -> np.ndarray:
    """An orthogonal matrix whose entries are all of one magnitude, and whose size divides the width."""
    signs = np.ones((1, 1))
    while len(signs) < math.gcd(width, 32):
        signs = np.block([[signs, signs], [signs, -signs]])
    return (signs / math.sqrt(len(signs))).astype(np.float32)
