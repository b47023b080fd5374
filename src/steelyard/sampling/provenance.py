"""Where each row of a resampled set came from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Floats, Integers, take_rows
from steelyard.sampling.pool import Resampled


@dataclass(frozen=True)
class Provenance:
    """One entry per output row. Rows are numbered by their position in the input.

    Attributes
    ----------
    synthetic : ndarray of bool
        Whether the sampler made the row. An added copy counts.
    parent : ndarray of int
        The input row that it is, or that it was made from.
    partner : ndarray of int
        The input row that it stepped toward; -1 for none, or for a centre of several.
    step : ndarray of float
        How far it went, from 0 at the parent to 1 at the target.
    """

    synthetic: NDArray[np.bool_]
    parent: Integers
    partner: Integers
    step: Floats

    @classmethod
    def of(cls, result: Resampled) -> Self:
        n_kept = len(result.kept)
        return cls(
            np.repeat([False, True], [n_kept, len(result.parents)]),
            np.concatenate([result.kept, result.parents]),
            np.concatenate([np.full(n_kept, -1), result.partners]),
            np.concatenate([np.zeros(n_kept), result.steps]),
        )

    def __len__(self) -> int:
        return len(self.parent)

    def carry(self, values: Any) -> Any:
        """Values of the input rows, such as weights or groups, for the output rows."""
        return take_rows(values, self.parent, renumber=bool(self.synthetic.any()))
