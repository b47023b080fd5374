"""An ONNX graph, built by arithmetic that reads as NumPy's does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
# The last versions with a tree operator whose leaves may hold several classes.
_OPSETS = {"": 18, ML: 3}
_IR_VERSION = 8
_ROWS = "rows"
_LISTS = {int: onnx.AttributeProto.INTS, bytes: onnx.AttributeProto.STRINGS}


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    def __init__(self) -> None:
        self._model = helper.make_model(
            helper.make_graph([], "steelyard", [], []),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="steelyard",
        )
        self._graph = self._model.graph
        self._names: set[str] = set()
        self.inputs: dict[str, str] = {}
        """The type and shape of each, in words."""

    def _unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, width: int) -> "Tensor":
        """Declare every input before any other step, so that each keeps its column's name."""
        # To ONNX, an empty name means that an input is left out.
        name = self._unused(name or "_")
        declared = helper.make_tensor_value_info(name, _element_type(dtype), [_ROWS, width])
        self._graph.input.append(declared)
        kind = "string" if dtype is object else np.dtype(dtype).name
        self.inputs[name] = f"{kind}[{_ROWS}, {width}]"
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, tensor: "Tensor", *widths: int) -> None:
        name = self._unused(name)
        self._graph.node.append(helper.make_node("Identity", [tensor.name], [name]))
        kind = _element_type(tensor.dtype)
        self._graph.output.append(helper.make_tensor_value_info(name, kind, [_ROWS, *widths]))

    def constant(self, values: Any, dtype: DTypeLike) -> "Tensor":
        array, name = np.asarray(values, dtype), self._unused(f"constant {len(self._names)}")
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return Tensor(self, name, array.dtype)

    def step(
        self,
        operator: str,
        inputs: Sequence["Tensor"],
        dtype: DTypeLike,
        domain: str = "",
        **attributes: Any,
    ) -> "Tensor":
        name = self._unused(f"{operator} {len(self._names)}")
        sources = [tensor.name for tensor in inputs]
        node = self._graph.node.add(op_type=operator, input=sources, output=[name], domain=domain)
        for key, given in attributes.items():
            value = given.tolist() if isinstance(given, np.ndarray) else given
            # Told the type, the helper does not inspect each of a forest's millions of numbers.
            kind = _LISTS.get(type(value[0])) if isinstance(value, list | tuple) else None
            node.attribute.append(helper.make_attribute(key, value, attr_type=kind))
        return Tensor(self, name, np.dtype(dtype))

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        helper.set_model_props(self._model, metadata)
        return self._model


@dataclass(frozen=True)
class Tensor:
    """Rows by columns, unless said otherwise. A plain operand takes this tensor's type."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]

    def like(self, values: Any) -> "Tensor":
        return values if isinstance(values, Tensor) else self.graph.constant(values, self.dtype)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.step(operator, [self, *map(self.like, others)], self.dtype, **attributes)

    def test(self, operator: str, *others: Any) -> "Tensor":
        return self.graph.step(operator, [self, *map(self.like, others)], np.bool_)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __floordiv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other).apply("Floor")

    def __mod__(self, other: Any) -> "Tensor":
        return self.apply("Sub", self // other * other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        if self.dtype == dtype:
            return self
        return self.graph.step("Cast", [self], dtype, to=_element_type(dtype))

    def columns(self, places: Any) -> "Tensor":
        return self.apply("Gather", self.graph.constant(places, np.int64), axis=1)

    def row_sums(self) -> "Tensor":
        return self.apply("ReduceSum", self.graph.constant([1], np.int64))

    def argmax(self) -> "Tensor":
        return self.graph.step("ArgMax", [self], np.int64, axis=1)

    def softmax(self) -> "Tensor":
        return self.astype(np.float64).apply("Softmax", axis=1)

    def replaced(self, where: "Tensor", values: Any) -> "Tensor":
        return self.graph.step("Where", [where, self.like(values), self], self.dtype)

    def filled(self, values: Any) -> "Tensor":
        return self.replaced(self.test("IsNaN"), values)


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else parts[0].apply("Concat", *parts[1:], axis=1)
