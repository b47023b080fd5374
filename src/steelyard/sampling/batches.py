"""Balanced batches, for training a neural network."""

import itertools
from collections.abc import Iterator
from typing import Any

from scipy import sparse as sp
from sklearn.base import clone
from sklearn.utils import check_random_state

from steelyard.runtime.allowed import COUNT, check_allowed
from steelyard.runtime.arrays import take_rows
from steelyard.runtime.errors import InputError
from steelyard.sampling.under import RandomUnderSampler
from steelyard.validation.examples import check_length


class Batches:
    """The rows that a sampler selects, shuffled once, in batches."""

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        sampler: Any = None,
        batch_size: int = 32,
        keep_sparse: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__()
        check_allowed({"batch_size": batch_size}, {"batch_size": COUNT})
        if sample_weight is not None:
            check_length("sample_weight", len(sample_weight), len(y))
        self.X, self.y, self.sample_weight = X, y, sample_weight
        self.sampler, self.random_state = sampler, random_state
        self.batch_size, self.keep_sparse = batch_size, keep_sparse
        rng = check_random_state(random_state)
        self.sampler_ = RandomUnderSampler(random_state=rng) if sampler is None else clone(sampler)
        self.sampler_.fit_resample(X, y)
        if not hasattr(self.sampler_, "sample_indices_"):
            raise InputError(
                "Batches need a sampler that selects rows and has sample_indices_, such as "
                "RandomOverSampler. With any other, resample first."
            )
        self.indices_ = rng.permutation(self.sampler_.sample_indices_)

    def __len__(self) -> int:
        """How many full batches there are."""
        return len(self.indices_) // self.batch_size

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        rows = self.indices_[index * self.batch_size :][: self.batch_size]
        if not len(rows):
            raise IndexError(index)
        given = (self.X, self.y, self.sample_weight)
        X, *rest = (take_rows(values, rows) for values in given if values is not None)
        return X.toarray() if sp.issparse(X) and not self.keep_sparse else X, *rest


def balanced_batch_generator(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    sampler: Any = None,
    batch_size: int = 32,
    keep_sparse: bool = False,
    random_state: Any = None,
) -> tuple[Iterator[tuple[Any, ...]], int]:
    """An endless generator of `(X, y)` or `(X, y, sample_weight)`, and the batches in an epoch.

    The rows are those that `sampler` selects, by default `RandomUnderSampler`. Sparse batches are
    made dense unless `keep_sparse`.
    """
    batches = Batches(
        X,
        y,
        sample_weight=sample_weight,
        sampler=sampler,
        batch_size=batch_size,
        keep_sparse=keep_sparse,
        random_state=random_state,
    )
    numbers = range(-(-len(batches.indices_) // batch_size))
    return (batches[number] for number in itertools.cycle(numbers)), len(batches)
