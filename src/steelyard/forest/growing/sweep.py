"""The one search for a cut, which numbers, categories and sparse columns all come down to.

Cells move, in their order, from the node's one side to its other. Rows that have no cell never
move: zeros of a sparse column, or missing values when they are tried on the far side.
"""

from steelyard.forest.growing.constraints import is_allowed
from steelyard.forest.growing.open_nodes import x_log_x
from steelyard.forest.growing.workspace import FEW_CLASSES, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, whole


@lean_step
def sweep(state: Record, search: Search, start: int, stop: int, handicap: float) -> int:
    """Where the best cut falls, if its gain less the handicap beats the node's best; else 0.

    A better cut updates the state's merit, gain and moved rows. The cells before it move.
    """
    cells, totals, moved, logs = search.cells, search.totals, search.moved, search.logs
    label_bits, entropy, weight = state.label_bits, state.entropy, state.mass & LOW_HALF
    least, is_constrained = state.min_leaf << 32, state.is_constrained
    mass_range = at((state.mass | LOW_HALF) - 2 * least)
    unsplit = -state.impurity if entropy else weight - state.impurity
    best, cut, cut_mass = state.merit + handicap + unsplit, 0, 0
    mass, near_squares, far_squares = 0, 0, state.squares
    logged = x_log_x(weight, logs) - state.impurity if entropy else 0.0
    cells[at(stop)].code = -1
    for place in range(start, stop):
        code, more = cells[at(place)].code, cells[at(place)].mass
        mass += more
        more &= LOW_HALF
        label = at(code & ((1 << label_bits) - 1))
        before, behind = moved[label], totals[label] - moved[label]
        moved[label] = before + more
        near, far = mass & LOW_HALF, weight - (mass & LOW_HALF)
        if entropy:
            logged += x_log_x(before + more, logs) - x_log_x(before, logs)
            logged += x_log_x(behind - more, logs) - x_log_x(behind, logs)
            score = logged - x_log_x(near, logs) - x_log_x(far, logs)
        else:
            near_squares += more * (2 * before + more)
            far_squares -= more * (2 * behind - more)
            score = (float(near_squares) * far + float(far_squares) * near) / (float(near) * far)
        value_ends = (code ^ cells[at(place + 1)].code) >> label_bits != 0
        if is_constrained and not is_allowed(state, search, near, far):
            continue
        if value_ends & (score > best) & (at(mass - least) <= mass_range):
            best, cut, cut_mass = score, place + 1, mass
    clear_moved(state, moved)
    if cut:
        state.gain = max(best - unsplit, 0.0)
        state.merit = best - unsplit - handicap
        state.moved_rows = cut_mass >> 32
    return cut


@lean_step
def clear_moved(state: Record, moved: Array) -> None:
    # A fixed number is cleared in two stores, where any other takes a call.
    for label in range(FEW_CLASSES):
        moved[label] = 0
    for label in range(FEW_CLASSES, state.n_classes):
        moved[label] = 0


@lean_step
def sweep_with_missing(state: Record, search: Search, n_cells: int) -> int:
    """Sweep cells in which value 0 is missing, trying those rows on each side."""
    n_missing = 0
    while n_missing < n_cells and search.cells[at(n_missing)].code >> state.label_bits == 0:
        n_missing += 1
    best, start = 0, whole(0)
    while True:
        cut = sweep(state, search, start, n_cells, 0.0)
        if cut:
            best = cut
            if n_missing:
                state.missing_moves = start == 0
            else:
                # Missing values that are first met in prediction go where most rows went.
                state.missing_moves = 2 * state.moved_rows > state.mass >> 32
        if start == n_missing:
            return best
        start = n_missing


@lean_step
def is_unbeatable(state: Record) -> bool:
    """Whether the best split so far leaves both sides pure."""
    return bool(state.merit >= state.impurity * (1 - 1e-12))
