"""BERT's layers as an onnxruntime session, built from the weights. No graph comes from a file.

The products run in eight bits. Each token's activations get their own scale, and a batch holds
texts of one length with no padding, so a text's result does not depend on the rest of its batch.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from steelyard.embeddings.weights import (
    LARGEST_STEP,
    BertWeights,
    Float32,
    Layer,
    Linear,
    Norm,
    Quantized,
)

_CONTRIB = "com.microsoft"
_ZERO_POINT = 128


def bert_runner(weights: BertWeights) -> Callable[[Float32], Float32]:
    """From embedded tokens, as [texts, tokens, width], to their last hidden states."""
    graph = _Graph(signed=not _products_saturate())
    norm = weights.norm
    hidden = graph.add("LayerNormalization", "x", norm.gain, norm.bias, epsilon=weights.epsilon)
    for layer in weights.layers:
        hidden = _layer(graph, hidden, layer, weights)
    return partial(_run, graph.session(hidden))


def _run(session: Any, embedded: Float32) -> Float32:
    n_texts, n_tokens, _ = embedded.shape
    ends = np.arange(n_texts, dtype=np.int64)[:, None] * n_tokens + sorted({0, n_tokens - 1})
    return np.asarray(session.run(None, {"x": embedded, "ends": ends.reshape(-1, 1)})[0])


class _Graph:
    def __init__(self, signed: bool) -> None:
        self.signed = signed
        self.nodes: list[Any] = []
        self.constants: dict[int, tuple[Any, Any]] = {}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are names or arrays. Returns the name of the result."""
        return self.add_many(operator, 1, *inputs, **attributes)[0]

    def add_many(self, operator: str, n_results: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [f"n{len(self.nodes)}.{place}" for place in range(n_results)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def product(self, hidden: str, matrix: Quantized, refine_ends: bool = True) -> str:
        """``hidden @ matrix.T``, with each token rounded to eight bits on its own scale.

        A text's first and last token have a few huge activations, which leave the others too few
        steps. With ``refine_ends``, what rounding took from those tokens is multiplied as well.
        """
        n_outputs, n_inputs = matrix.steps.shape
        factors, offset = np.ascontiguousarray(matrix.steps.T), np.zeros(1, np.int8)
        if not self.signed:
            factors, offset = (part.view(np.uint8) ^ _ZERO_POINT for part in (factors, offset))
        constants = factors, np.float32(1), matrix.scales, np.uint8(_ZERO_POINT), offset

        def multiplied(rows: str) -> str:
            scales = self._scales(rows)
            flat = self.add("Reshape", scales, np.array([-1]))
            zero = numpy_helper.from_array(np.array([_ZERO_POINT], np.uint8))
            zeros = self.add("ConstantOfShape", self.add("Shape", flat), value=zero)
            steps = self.add("QuantizeLinear", rows, flat, zeros, axis=0)
            sums = self.add("MatMulIntegerToFloat", steps, *constants, domain=_CONTRIB)
            return self.add("Mul", sums, scales)

        rows = self.add("Reshape", hidden, np.array([-1, n_inputs]))
        result = multiplied(rows)
        if refine_ends:
            ends = self.add("GatherND", rows, "ends")
            scales = self._scales(ends)
            rounded = self.add("Mul", self.add("Round", self.add("Div", ends, scales)), scales)
            lost = multiplied(self.add("Sub", ends, rounded))
            result = self.add("ScatterND", result, "ends", lost, reduction="add")
        shape = self.add("Concat", self.add("Shape", hidden, end=2), np.array([n_outputs]), axis=0)
        return self.add("Reshape", result, shape)

    def _scales(self, rows: str) -> str:
        """A column with the size of each row's step."""
        largest = self.add("ReduceMax", self.add("Abs", rows), axes=[1])
        scales = self.add("Mul", largest, np.float32(1 / LARGEST_STEP))
        return self.add("Max", scales, np.float32(1e-12))

    def session(self, result: str) -> Any:
        x, y = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 3)
            for name in ("x", result)
        )
        ends = helper.make_tensor_value_info("ends", TensorProto.INT64, [None, 1])
        tensors = [tensor for _, tensor in self.constants.values()]
        model = helper.make_model(
            helper.make_graph(self.nodes, "bert", [x, ends], [y], tensors),
            opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)],
            ir_version=8,
        )
        options = onnxruntime.SessionOptions()
        # Batches run side by side on our own threads, which a fork cannot strand.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def _constant(self, value: Any) -> str:
        """An array that is used twice is stored once. It is kept, so that its id stays its own."""
        if id(value) not in self.constants:
            tensor = numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}")
            self.constants[id(value)] = value, tensor
        return str(self.constants[id(value)][1].name)


def _layer(graph: _Graph, hidden: str, layer: Layer, weights: BertWeights) -> str:
    def residual(skipped: str, inner: str, linear: Linear, norm: Norm, refine_ends: bool) -> str:
        operands = (
            graph.product(inner, linear.matrix, refine_ends),
            skipped,
            norm.gain,
            norm.bias,
            linear.bias,
        )
        return graph.add(
            "SkipLayerNormalization", *operands, epsilon=weights.epsilon, domain=_CONTRIB
        )

    stacked = graph.product(hidden, layer.attention_in.matrix)
    parts = graph.add_many("Split", 3, stacked, axis=2)
    mixed = graph.add(
        "MultiHeadAttention",
        *parts,
        layer.attention_in.bias,
        num_heads=weights.n_heads,
        domain=_CONTRIB,
    )
    hidden = residual(hidden, mixed, layer.attention_out, layer.attention_norm, refine_ends=False)
    wide = graph.product(hidden, layer.feed_in.matrix)
    wide = graph.add("BiasGelu", wide, layer.feed_in.bias, domain=_CONTRIB)
    return residual(hidden, wide, layer.feed_out, layer.feed_norm, refine_ends=True)


@cache
def _products_saturate() -> bool:
    """x86 without VNNI sums signed products in 16 bits. Unsigned ones are slower, but exact."""
    size = 64
    graph = _Graph(signed=True)
    full = Quantized(np.full((size, size), LARGEST_STEP, np.int8), np.ones(size, np.float32))
    session = graph.session(graph.product("x", full))
    sums = _run(session, np.ones((1, size, size), np.float32))
    return not np.allclose(sums, size * LARGEST_STEP, rtol=1e-3)
