"""Exact nearest neighbours: a k-d tree for dense points, and an inverted index for sparse ones."""

from typing import NamedTuple

import numpy as np

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at

GROUP = 32
"""Queries walk the tree in groups, so that a leaf is read from memory once for all of them."""

MISMATCH = np.float32(2)
"""The squared distance between two levels of a category, as if it were one-hot."""

_ZERO = np.float32(0)
_RUN = 32
"""Candidates are screened this many at once, in vectors, and most runs hold none to keep."""


class Tree(NamedTuple):
    """Node i has children 2i and 2i + 1; the root is 1. Numbers come first, in fours."""

    leaves: Array
    """(leaf, column, point)"""

    rows: Array
    """(leaf, point): each point's row, or -1 for padding."""

    low: Array
    high: Array
    split: Array
    n_numbers: int


class Found(NamedTuple):
    """Per query: its own row, which is no answer, and the best rows so far, nearest first."""

    own: Array
    rows: Array
    squares: Array


@lean_step
def _offer(found: Found, query: int, rows: Array, squares: Array) -> None:
    """Keep those of the candidates that beat the query's worst. Of equals, the earlier stays."""
    best_rows, best = found.rows[query], found.squares[query]
    last = len(best) - 1
    worst = best[last]
    for start in range(0, len(squares), _RUN):
        run, is_better = squares[start : start + _RUN], False
        for point in range(len(run)):
            is_better |= run[point] < worst
        for point in range(len(run) if is_better else 0):
            square, row = run[point], rows[at(start + point)]
            if square < worst and row >= 0 and row != found.own[query]:
                place = last
                while place and best[place - 1] > square:
                    best[place], best_rows[place] = best[place - 1], best_rows[place - 1]
                    place -= 1
                best[place], best_rows[place] = square, row
                worst = best[last]


@lean_step
def _distances_to_box(group: Array, low: Array, high: Array, n_numbers: int, out: Array) -> None:
    for member in range(len(out)):
        out[member] = 0
    for column in range(len(low)):
        values, least, most = group[column], low[column], high[column]
        cap = np.float32(np.inf) if column < n_numbers else MISMATCH
        for member in range(len(out)):
            below, above = least - values[member], values[member] - most
            gap = below if below > above else above
            gap = gap * gap if gap > _ZERO else _ZERO
            out[member] += gap if gap < cap else cap


@lean_step
def _distances_to_leaf(query: Array, leaf: Array, n_numbers: int, out: Array) -> None:
    for point in range(len(out)):
        out[point] = 0
    for four in range(n_numbers // 4):
        first = at(4 * four)
        second, third, fourth = first + at(1), first + at(2), first + at(3)
        q1, q2, q3, q4 = query[first], query[second], query[third], query[fourth]
        for point in range(len(out)):
            a, b = leaf[first, point] - q1, leaf[second, point] - q2
            c, d = leaf[third, point] - q3, leaf[fourth, point] - q4
            out[point] += (a * a + b * b) + (c * c + d * d)
    for column in range(n_numbers, len(query)):
        level = query[column]
        for point in range(len(out)):
            out[point] += _ZERO if leaf[column, point] == level else MISMATCH


@lean_kernel
def search_tree(
    tree: Tree, groups: Array, found: Found, stack: Array, to_box: Array, to_leaf: Array
) -> None:
    """`groups` is (group, column, member), and the last three arguments are scratch space."""
    first_leaf = len(tree.split)
    for number in range(len(groups)):
        group, start = groups[number], number * GROUP
        members = GROUP if start + GROUP < len(found.own) else len(found.own) - start
        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if tree.low[node, 0] > tree.high[node, 0]:
                continue
            _distances_to_box(group, tree.low[node], tree.high[node], tree.n_numbers, to_box)
            for member in range(members):
                if to_box[member] >= found.squares[start + member, -1]:
                    continue
                if node < first_leaf:
                    column = tree.split[node]
                    right_first = group[column, member] > tree.high[2 * node, column]
                    stack[depth] = 2 * node + 1 - right_first
                    stack[depth + 1] = 2 * node + right_first
                    depth += 2
                    break
                leaf = node - first_leaf
                _distances_to_leaf(group[:, member], tree.leaves[leaf], tree.n_numbers, to_leaf)
                _offer(found, start + member, tree.rows[leaf], to_leaf)


class Entries(NamedTuple):
    """A sparse matrix, by row or by column."""

    starts: Array
    indices: Array
    values: Array


@lean_kernel
def search_index(
    queries: Entries, index: Entries, rows: Array, partial: Array, found: Found
) -> None:
    """Finish `partial`, squared distances that still lack the products of the sparse entries."""
    for query in range(len(partial)):
        squares = partial[query]
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, factor = queries.indices[entry], np.float32(2) * queries.values[entry]
            for other in range(index.starts[column], index.starts[column + 1]):
                squares[at(index.indices[at(other)])] -= factor * index.values[at(other)]
        _offer(found, query, rows, squares)
