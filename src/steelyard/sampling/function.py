"""A user's function as a sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from steelyard.runtime.containers import is_pandas, is_polars
from steelyard.sampling.base import sampler_tags
from steelyard.sampling.containers import label_vector
from steelyard.sampling.parameters import check_parameters


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionSampler(OneToOneFeatureMixin, BaseEstimator):
    """Resample with `func(X, y, **kw_args)`, which returns the new X and y.

    Parameters
    ----------
    func : callable or None
        None changes nothing.
    accept_sparse : bool
        Whether validation lets a sparse matrix through.
    kw_args : dict or None
        More keywords for `func`.
    validate : bool
        Whether `func` is given checked arrays of numbers and of classes, and its result is put
        back in the types that came in. With False, X and y may be anything.
    """

    func: Callable[..., Any] | None = None
    accept_sparse: bool = True
    kw_args: dict[str, Any] | None = None
    validate: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input, without resampling."""
        self._checked(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> Any:
        """What `func` returns."""
        given = self._checked(X, y)
        result = given if self.func is None else self.func(*given, **(self.kw_args or {}))
        if not self.validate:
            return result
        rows, labels, *rest = result
        if len(shape := np.shape(y)) == 2 and shape[1] > 1:
            labels = np.eye(shape[1], dtype=np.int64)[labels]
        return _in_type_of(X, rows), _in_type_of(y, labels), *rest

    def _checked(self, X: Any, y: Any) -> tuple[Any, Any]:
        check_parameters(self.get_params(deep=False))
        if self.validate:
            formats = self.accept_sparse and ["csr", "csc"]
            X, y = validate_data(self, X, label_vector(y), accept_sparse=formats)
            check_classification_targets(y)
        self.sampling_strategy_ = "auto"
        return X, y

    def __sklearn_tags__(self) -> Tags:
        tags = sampler_tags(super().__sklearn_tags__())
        tags.input_tags.sparse = self.accept_sparse
        return tags


def _in_type_of(given: Any, values: Any) -> Any:
    if isinstance(given, list):
        return np.asarray(values).tolist()
    if is_pandas(given):
        if given.ndim == 1:
            return type(given)(values, name=given.name, dtype=given.dtype)
        if sp.issparse(values):
            return type(given).sparse.from_spmatrix(values, columns=given.columns)
        frame = type(given)(values, columns=given.columns)
        # A whole-number column keeps its type only if the function left it whole.
        typed = frame.astype(given.dtypes, errors="ignore")
        return frame.astype(typed.dtypes[(typed == frame).all() | (given.dtypes == np.float32)])
    if is_polars(given):
        if len(given.shape) == 1:
            return type(given)(given.name, np.asarray(values).tolist(), given.dtype)
        return type(given)(np.reshape(values, (len(values), -1)), given.columns, orient="row")
    return values
