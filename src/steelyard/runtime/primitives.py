"""Small steps that kernels share."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step

at: Any = np.uintp
"""Marks an index in a hot loop as unsigned, or Numba adds a test for counting from the end."""

whole: Any = np.int64
"""Marks a constant as any int64, or Numba compiles a step once more for that very number."""

LOW_HALF = 0xFFFFFFFF
_ROOT_OF_HALF = int(np.float32(0.5**0.5).view(np.int32))
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(context: Any, word: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, words: Any) -> Any:
        return builder.cttz(words[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start bringing an element into the cache. An index out of range is harmless."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        data = target.make_array(array)(target, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(8).as_pointer())
        to_read, to_keep, is_data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[ir.IntType(32)] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, to_read, to_keep, is_data])

    return types.void(array, types.int64), generate


@lean_step
def random_bits(seed: int, count: int) -> int:
    """The ``count``-th number of SplitMix64's stream for a seed, in 63 bits."""
    bits = np.uint64(seed) + np.uint64(count) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@lean_step
def random_share(seed: int, count: int) -> float:
    """That number in [0, 1)."""
    return (random_bits(seed, count) >> 10) * 2.0**-53


@lean_step
def scaled_below(bits: int, limit: int) -> int:
    """Random bits as a whole number from 0 to ``limit - 1``."""
    return ((bits & LOW_HALF) * limit) >> 32


@lean_step
def shell_sort(values: Array, count: int) -> None:
    """For short lists. NumPy's sort would allocate, and takes Numba seconds to compile."""
    gap = 1
    while gap * 9 < count:
        gap = 3 * gap + 1
    while gap > 0:
        for start in range(gap, count):
            value = values[at(start)]
            place = start
            while place >= gap and values[at(place - gap)] > value:
                values[at(place)] = values[at(place - gap)]
                place -= gap
            values[at(place)] = value
        gap //= 3


@lean_step
def between(low: float, high: float) -> float:
    """A threshold that ``low`` does not exceed, and that a greater ``high`` does."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@lean_step
def as_bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@lean_step
def from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@lean_step
def exp32(value: Any) -> Any:
    """Of a float32 from -87 to 87. Unlike the C library's, it is vectorised in a loop."""
    single = np.float32
    biased = np.int32(value * single(1.4426950409) + single(127.5))
    twos = single(biased) - single(127)
    # log(2) in two parts, of which the first multiplies exactly.
    rest = value - twos * single(0.693359375) + twos * single(2.12194440e-4)
    series = single(1 / 720) + rest * single(1 / 5040)
    series = single(1 / 24) + rest * (single(1 / 120) + rest * series)
    series = single(1 / 2) + rest * (single(1 / 6) + rest * series)
    power = np.int32(biased << 23).view(np.float32)
    return (single(1) + (rest + rest * rest * series)) * power


@lean_step
def log32(value: Any) -> Any:
    """Of a positive, normal float32; vectorised as `exp32` is."""
    single, bits = np.float32, np.float32(value).view(np.int32)
    twos = np.int32((bits - _ROOT_OF_HALF) >> 23)
    near_one = np.int32(bits - (twos << 23)).view(np.float32)
    ratio = (near_one - single(1)) / (near_one + single(1))
    square = ratio * ratio
    series = single(2 / 5) + square * (single(2 / 7) + square * single(2 / 9))
    series = single(2) + square * (single(2 / 3) + square * series)
    return ratio * series + single(twos) * single(0.6931471806)
