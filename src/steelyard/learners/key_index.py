"""A hash table from whole-number keys to their places, several times quicker than bisection."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at


def index_keys(keys: NDArray[np.int64]) -> NDArray[np.int32]:
    """Slots that each hold a key's place, or ``len(keys)``. At least half of them are empty."""
    slots = np.full(2 << len(keys).bit_length(), len(keys), np.int32)
    _fill(keys, slots)
    return slots


def find_keys(
    keys: NDArray[np.int64], slots: NDArray[np.int32], wanted: NDArray[np.int64]
) -> NDArray[np.intp]:
    """The place of each wanted key, or ``len(keys)`` if it is not there."""
    places = np.array(wanted, np.int64, order="C")
    _find(keys, slots, places.reshape(-1))
    return places


@lean_kernel
def _fill(keys: Array, slots: Array) -> None:
    for place in range(len(keys)):
        slots[_slot(keys, slots, keys[place])] = place


@lean_kernel
def _find(keys: Array, slots: Array, wanted: Array) -> None:
    for entry in range(len(wanted)):
        wanted[entry] = slots[_slot(keys, slots, wanted[entry])]


@lean_step
def _slot(keys: Array, slots: Array, key: int) -> Any:
    """Where the key is, or would go: by Fibonacci hashing, then linear probing."""
    mask = np.uint64(len(slots) - 1)
    slot = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while slots[slot] != len(keys) and keys[at(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot
