"""Vectors as values in a kernel, for loops that the compiler does not vectorise well itself.

LLVM lowers a vector of any length to the registers that the processor has. Arrays must be
contiguous, and an index counts from an array's first element whatever its shape.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _address(target: Any, builder: Any, array: Any, vector: Vector, values: Any) -> Any:
    data = target.make_array(array)(target, builder, values[0]).data
    pointer = target.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(data, [values[1]]), pointer)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def load(context: Any, array: Any, index: Any, count: Any) -> Any:
    """``count``, which must be a constant, elements from an index on."""
    vector = Vector(array.dtype, count.literal_value)

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(target, builder, array, vector, values), align=1)

    return vector(array, types.int64, count), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(target, builder, array, vector, values), align=1)

    return types.void(array, types.int64, vector), generate


def _repeated(builder: Any, value: Any, like: Any) -> Any:
    lone = builder.insert_element(like, value, ir.IntType(32)(0))
    return builder.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), like.type.count)(None))


def _operation(apply: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """Of a vector, and either another or a number."""

    @intrinsic  # type: ignore[untyped-decorator]
    def operation(context: Any, vector: Any, other: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
            second = values[1] if other == vector else _repeated(builder, values[1], values[0])
            return apply(builder, values[0], second)

        return (result or vector)(vector, vector if other == vector else vector.dtype), generate

    return operation


def _comparison(compare: Callable[[Any, Any, Any], Any]) -> Any:
    """Gives an int64, with a bit for each element."""

    def apply(builder: Any, first: Any, second: Any) -> Any:
        bits = builder.bitcast(compare(builder, first, second), ir.IntType(first.type.count))
        return builder.zext(bits, ir.IntType(64))

    return _operation(apply, types.int64)


add = _operation(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
subtract = _operation(lambda builder, a, b: builder.fsub(a, b))
multiply = _operation(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
bit_and = _operation(lambda builder, a, b: builder.and_(a, b))
bit_or = _operation(lambda builder, a, b: builder.or_(a, b))
bit_xor = _operation(lambda builder, a, b: builder.xor(a, b))
fill = _operation(lambda builder, a, b: b)
below = _comparison(lambda builder, a, b: builder.fcmp_ordered("<", a, b))
at_most = _comparison(lambda builder, a, b: builder.fcmp_ordered("<=", a, b))


@intrinsic  # type: ignore[untyped-decorator]
def add_where(context: Any, vector: Any, number: Any, bits: Any) -> Any:
    """Add a whole number to the elements whose bits are set."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.trunc(values[2], ir.IntType(vector.count))
        flags = builder.bitcast(flags, ir.VectorType(ir.IntType(1), vector.count))
        more = builder.add(values[0], _repeated(builder, values[1], values[0]))
        return builder.select(flags, more, values[0])

    return vector(vector, vector.dtype, types.int64), generate
