"""When a node that has terms to try should split on a dense feature instead.

A term takes a few rows from a node, but a number halves it. Were they compared by gain alone, weak
numbers would use the rows up long before the terms that tell had been drawn.
"""

from steelyard.forest.layout import Record
from steelyard.runtime.jit import lean_step

# What the best of a draw gains by luck alone, in units of the node's impurity per row.
_LUCK_OF_NUMBERS = 4
_LUCK_OF_TERMS = 10
_LUCK_OF_STRAYS = 4
"""The gain, in weight, from taking one or two stray rows out of a node."""

_ROUNDS_AHEAD = 10
_FADING = 0.98
_ALWAYS_WORTH = 0.5


@lean_step
def raise_bar(state: Record, node: Record) -> None:
    """Ask dense features to beat luck, and also several rounds of what terms lately achieved."""
    rows = state.mass >> 32
    earned = (state.merit - _LUCK_OF_STRAYS) / state.impurity - _LUCK_OF_TERMS / rows
    node.promise = max(earned, node.promise * _FADING)
    share = _LUCK_OF_NUMBERS / rows + min(_ROUNDS_AHEAD * node.promise, _ALWAYS_WORTH)
    state.merit = max(state.merit, share * state.impurity * state.undrawn_share)
