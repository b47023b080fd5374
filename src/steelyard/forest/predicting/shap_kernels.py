"""Path-dependent TreeSHAP, in time linear in the nodes, for a block of rows at once.

A player is a column of the input. On the path to a leaf, let z be the share of the training weight
that follows a player's splits, and s be 1 if the row follows them all, else 0. The player's factor
is f(t) = z (1 - t) + s t. Its Shapley value from that leaf is the leaf's value times the integral
over [0, 1] of (s - z) / f(t) times the product of all the factors. That is a polynomial, which
Gauss-Legendre quadrature integrates exactly.

Products go down the tree, and their sums over the leaves come back up. Each edge credits its player
with the change that it makes in (s - z) / f(t), so repeated splits on a player add up to its last.
"""

from typing import NamedTuple

from steelyard.forest.layout import Packed
from steelyard.forest.predicting.traversal import next_node
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at


class Paths(NamedTuple):
    """What does not depend on the rows or the output. The first four have an entry per node."""

    slots: Array
    """Where a split's feature is among the features in use."""
    players: Array
    """Where a split's player is among the players in use."""
    earlier: Array
    """The depth just below the nearest split above on the same player; 0 if there is none."""
    weights: Array
    rules: Array
    """Per tree, where its quadrature rule starts and stops in the next two."""
    points: Array
    point_weights: Array


class PathSpace(NamedTuple):
    """The path from the root to the current node. The first axis of each array is the depth."""

    places: Array
    children_done: Array
    shares: Array
    """z, for the player of the edge that leads here."""
    follows: Array
    """s for that player, by rows."""
    goes_left: Array
    products: Array
    """By points and rows."""
    sums: Array


@lean_kernel
def trace_players(
    forest: Packed,
    players: Array,
    latest: Array,
    path: Array,
    depths: Array,
    earlier: Array,
    most_players: Array,
) -> None:
    """Fill each node's depth, `Paths.earlier`, and per tree the most players on one path.

    ``latest``, per player, is zeroed scratch. ``path`` is scratch as long as the largest tree.
    """
    for tree in range(len(most_players)):
        length = n_players = 0
        for place in range(forest.node_starts[tree], forest.node_starts[tree + 1]):
            skip = forest.nodes[place].skip
            if skip:
                depths[place + 1] = depths[place + skip] = length + 1
                earlier[place], path[length] = latest[players[place]], place
                length += 1
                latest[players[place]] = length
                n_players += earlier[place] == 0
                most_players[tree] = max(most_players[tree], n_players)
                continue
            next_depth = depths[place + 1] if place + 1 < len(depths) else 0
            while length > next_depth:
                length -= 1
                latest[players[path[length]]] = earlier[path[length]]
                n_players -= earlier[path[length]] == 0


@lean_kernel
def mark_varied(forest: Packed, means: Array, varied: Array) -> None:
    """Whether the leaves below each node differ. If they do not, it can stand as one leaf."""
    for place in range(len(varied) - 1, -1, -1):
        left, right = place + 1, place + forest.nodes[place].skip
        varied[place] = right > place and (
            varied[left] or varied[right] or means[left] != means[right]
        )


@lean_step
def _descend(space: PathSpace, depth: int, before: int, share: float, points: Array) -> None:
    """Replace the player's factor in the product with the one that holds below this edge."""
    old, new = space.shares[before], space.shares[depth + 1]
    followed, follows = space.follows[before], space.follows[depth + 1]
    for point in range(len(points)):
        t = points[point]
        scale = 1 / (old * (1 - t) + t)
        if_follows, if_leaves = (new * (1 - t) + t) * scale, new * (1 - t) * scale
        above, below = space.products[depth, point], space.products[depth + 1, point]
        sums = space.sums[depth + 1, point]
        for row in range(len(above)):
            otherwise = if_leaves if followed[at(row)] else share
            below[at(row)] = above[at(row)] * (if_follows if follows[at(row)] else otherwise)
            sums[at(row)] = 0.0


@lean_step
def _ascend(
    space: PathSpace,
    depth: int,
    before: int,
    below: Array,
    value: float,
    points: Array,
    point_weights: Array,
    credits: Array,
) -> None:
    """Credit an edge's player, and pass up the sums under it, which are ``below * value``."""
    old, new = space.shares[before], space.shares[depth + 1]
    followed, follows = space.follows[before], space.follows[depth + 1]
    for point in range(len(points)):
        t, weight = points[point], point_weights[point]
        credited = (1 - old) / (old * (1 - t) + t)
        if_follows = weight * ((1 - new) / (new * (1 - t) + t) - credited)
        if_leaves = weight * (-1 / (1 - t) - credited)
        sums, own = space.sums[depth, point], below[point]
        for row in range(len(sums)):
            otherwise = if_leaves if followed[at(row)] else 0.0
            part = own[at(row)] * value
            credits[at(row)] += part * (if_follows if follows[at(row)] else otherwise)
            sums[at(row)] += part


@lean_kernel
def add_shap_values(
    forest: Packed,
    paths: Paths,
    means: Array,
    varied: Array,
    columns: Array,
    space: PathSpace,
    out: Array,
) -> None:
    """Add one output's values to ``out``, players by rows. ``columns`` is slots by rows.

    At depth 0, ``space`` must hold ones as its shares, follows and products.
    """
    n_rows = columns.shape[1]
    for tree in range(len(paths.rules)):
        start, stop = paths.rules[tree, 0], paths.rules[tree, 1]
        points, point_weights = paths.points[start:stop], paths.point_weights[start:stop]
        space.places[0], space.children_done[0] = forest.node_starts[tree], 0
        depth = 0 if varied[space.places[0]] else -1
        while depth >= 0:
            place, side = space.places[depth], space.children_done[depth]
            if side == 2:
                below, value = space.sums[depth], 1.0
                depth -= 1
                if depth < 0:
                    break
                place = space.places[depth]
            else:
                space.children_done[depth] += 1
                goes_left = space.goes_left[depth]
                if side == 0:
                    cells = columns[paths.slots[place]]
                    for row in range(n_rows):
                        goes_left[row] = next_node(forest, tree, place, cells[row]) == place + 1
                child = place + (forest.nodes[place].skip if side else 1)
                if not varied[child] and means[child] == 0:
                    continue
                before, weight = paths.earlier[place], paths.weights[place]
                share = paths.weights[child] / weight if weight > 0 else 0.5
                space.shares[depth + 1] = space.shares[before] * share
                followed, follows = space.follows[before], space.follows[depth + 1]
                for row in range(n_rows):
                    follows[at(row)] = followed[at(row)] & (goes_left[at(row)] ^ side)
                _descend(space, depth, before, share, points)
                if varied[child]:
                    depth += 1
                    space.places[depth], space.children_done[depth] = child, 0
                    continue
                below, value = space.products[depth + 1], means[child]
            before, credits = paths.earlier[place], out[paths.players[place]]
            _ascend(space, depth, before, below, value, points, point_weights, credits)
