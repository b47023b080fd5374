"""What a model remembers of its training rows, in order to recognise them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.row_keys import Keys

MOST_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class RowSketch:
    """32 bits of a hash of each whole row, with no label and in no order of the rows."""

    prints: NDArray[np.uint32]
    """Ascending. Past `MOST_ROWS` only the lowest, which are a random sample."""

    chance: float = 0.0
    """The share of new rows that will equal a training row by coincidence."""

    @classmethod
    def of(cls, keys: Keys, chance: float = 0.0) -> Self:
        return replace(cls._lowest(_prints(keys)), chance=chance)

    @classmethod
    def _lowest(cls, prints: NDArray[np.uint32]) -> Self:
        prints.sort()
        return cls(np.append(prints[:1], prints[1:][prints[1:] != prints[:-1]])[:MOST_ROWS].copy())

    def merge(self, other: Self) -> Self:
        return self._lowest(np.append(self.prints, other.prints))

    @property
    def complete(self) -> bool:
        return len(self.prints) < MOST_ROWS

    def holds(self, keys: Keys) -> NDArray[np.bool_]:
        prints = _prints(keys)
        if not len(self.prints):
            return np.zeros(len(keys), bool)
        return np.asarray(self.prints.take(self.prints.searchsorted(prints), mode="clip") == prints)

    def is_coincidence(self, n_held: int, n_rows: int) -> bool:
        """Whether as many of a file's rows would be held even if they were all new."""
        expected = self.chance * n_rows
        return 0 < n_held <= min(1.1 * expected + 3 * expected**0.5, 0.95 * n_rows)

    def covers(self, keys: Keys) -> NDArray[np.bool_]:
        """Whether a row would be held, had it been a training row."""
        return _prints(keys) <= (2**32 - 1 if self.complete else self.prints[-1])

    def to_state(self) -> State:
        return {"prints": self.prints, "chance": self.chance}

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        prints = state.array("prints", np.uint32, (None,))
        state.require((prints[1:] > prints[:-1]).all(), "the sketch of rows must be in order")
        chance = state.value("chance", float)
        state.require(0 <= chance <= 1, "the sketch's chance is out of range")
        return cls(prints, chance)


def _prints(keys: Keys) -> NDArray[np.uint32]:
    return (keys >> np.uint64(32)).astype(np.uint32)
