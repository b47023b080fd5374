"""Sets of rows as bits, which a split divides 64 rows at a time with vector instructions.

Columns and totals must be contiguous float64, of at least 64 rows.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from steelyard.forest.layout import BY_MASK, MASK_LEVELS, MISSING_LEFT
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import at, count_bits, trailing_zeros

WORD = 64
SPARE_ROWS = 4
"""`list_rows` may write this many places past its last row."""

_VALUES, _WORDS = ir.VectorType(ir.DoubleType(), WORD), ir.VectorType(ir.IntType(64), WORD)
_BITS = ir.VectorType(ir.IntType(1), WORD)


def _address(target: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = target.make_array(kind)(target, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VALUES.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VALUES(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WORD)(None))


@intrinsic  # type: ignore[untyped-decorator]
def _add_where(context: Any, totals: Any, start: Any, value: Any, bits: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(target, builder, totals, *arguments[:2])
        old, chosen = builder.load(address, align=8), builder.bitcast(arguments[3], _BITS)
        new = builder.fadd(old, _repeated(builder, arguments[2]))
        builder.store(builder.select(chosen, new, old), address, align=8)

    return types.void(totals, types.int64, types.float64, types.int64), generate


def _word_test(test: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic: a bit for each of a column's 64 values from a start, given a threshold.

    LLVM lowers the vectors to whatever the processor has.
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def tested(context: Any, column: Any, start: Any, threshold: Any) -> Any:
        def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = builder.load(_address(target, builder, column, *arguments[:2]), align=8)
            bits = test(builder, values, _repeated(builder, arguments[2]))
            return builder.bitcast(bits, ir.IntType(WORD))

        return types.int64(column, types.int64, types.float64), generate

    return tested


def _levels_in_mask(builder: Any, values: Any, masks: Any) -> Any:
    low, high = _VALUES([0.0] * WORD), _VALUES([float(MASK_LEVELS)] * WORD)
    known = builder.and_(
        builder.fcmp_ordered(">=", values, low), builder.fcmp_ordered("<", values, high)
    )
    levels = builder.fptosi(
        builder.select(known, values, high), ir.VectorType(ir.IntType(32), WORD)
    )
    shifted = builder.lshr(builder.bitcast(masks, _WORDS), builder.zext(levels, _WORDS))
    return builder.trunc(shifted, _BITS)


_at_most = _word_test(lambda builder, values, limits: builder.fcmp_ordered("<=", values, limits))
_missing = _word_test(lambda builder, values, _: builder.fcmp_unordered("uno", values, values))
_in_mask = _word_test(_levels_in_mask)


@lean_step
def divide_set(
    column: Array, threshold: float, kind: int, has_missing: bool, rows: Array, left: Array
) -> int:
    """Move the rows that go left from ``rows`` to ``left``, and count them."""
    n_left, n_whole = 0, len(column) // WORD
    if kind & BY_MASK:
        for word in range(n_whole):
            left[word] = _in_mask(column, word * WORD, threshold)
    else:
        for word in range(n_whole):
            left[word] = _at_most(column, word * WORD, threshold)
    if kind & MISSING_LEFT and has_missing:
        for word in range(n_whole):
            left[word] |= _missing(column, word * WORD, threshold)
    if n_whole < len(rows):
        # The last 64 values overlap the word before, whose bits are shifted out.
        start = len(column) - WORD
        bits = _at_most(column, start, threshold)
        bits = _in_mask(column, start, threshold) if kind & BY_MASK else bits
        bits |= _missing(column, start, threshold) if kind & MISSING_LEFT else 0
        left[n_whole] = bits >> (n_whole * WORD - start)
    for word in range(len(rows)):
        left[word] &= rows[word]
        rows[word] ^= left[word]
        n_left += count_bits(left[word])
    return n_left


@lean_step
def add_to_set(totals: Array, value: float, rows: Array) -> None:
    n_whole = len(totals) // WORD
    for word in range(n_whole):
        _add_where(totals, word * WORD, value, rows[word])
    if n_whole < len(rows):
        start = len(totals) - WORD
        _add_where(totals, start, value, rows[n_whole] << (n_whole * WORD - start))


@lean_step
def list_rows(rows: Array, out: Array) -> None:
    """Several rows a turn, wanted or not, since a branch on each bit would be mispredicted."""
    end = 0
    for word in range(len(rows)):
        bits, place = rows[word], end
        end += count_bits(bits)
        while True:
            for spare in range(SPARE_ROWS):
                out[at(place + spare)] = word * WORD + trailing_zeros(bits)
                bits &= bits - 1
            place += SPARE_ROWS
            if not bits:
                break
