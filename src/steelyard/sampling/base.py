"""The contract of every sampler. Each is a policy, `_resample`, from a pool to a result."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import InputTags, Tags, check_random_state

from steelyard.archive.model_file import Saveable
from steelyard.cells.labels import encode_labels
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.sampling.balance import Counts, within_budget
from steelyard.sampling.categories import decoded, with_categories
from steelyard.sampling.containers import (
    ArrayContainer,
    Container,
    SparseContainer,
    fits_floats,
    label_vector,
    names_categories,
)
from steelyard.sampling.parameters import check_parameters
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.provenance import Provenance
from steelyard.sampling.space import Space
from steelyard.sampling.strategy import (
    ClassCounts,
    cleaned_classes,
    lowered_counts,
    raised_counts,
    targeted_classes,
)

MOST_NEW_ROWS = 200_000_000
MOST_NEW_CELLS = 1_000_000_000
_WORTH_FILLING = 1.25


@dataclass
class _SamplerTags:
    sample_indices: bool = False


@dataclass
class _InputTags(InputTags):
    dataframe: bool = True


@dataclass
class _Tags(Tags):
    """scikit-learn's tags, with the two more that imbalanced-learn reads."""

    sampler_tags: _SamplerTags = field(default_factory=_SamplerTags)


class Sampler(OneToOneFeatureMixin, BaseEstimator, Saveable):
    """The base of steelyard's samplers.

    Attributes
    ----------
    provenance_ : Provenance
        Where each output row came from.
    sampling_strategy_ : dict
        By class, the rows to add (oversampling) or to keep (the others).
    sample_indices_ : ndarray
        The input row of each output row, if the sampler only selects rows.
    sample_weight_, groups_ : array-like or None
        Those given to `fit_resample`, for the output rows.
    """

    _only_selects: ClassVar[bool] = False
    # They do not steer the sampling, so a router need not be told whether to pass them.
    __metadata_request__fit_resample: ClassVar = {"sample_weight": False, "groups": False}

    # Not every sampler takes these as parameters.
    sampling_strategy: Any
    categorical_features: Any = None
    standardize: bool = True
    random_state: Any = None
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any) -> Self:
        """Check the input and work out `sampling_strategy_`, without resampling."""
        self._prepare(X, y)
        return self

    def fit_resample(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> tuple[Any, Any]:
        """X and y resampled, in the types they came in: real rows in order, then new rows."""
        container, pool = self._prepare(X, y)
        for name, values in (("sample_weight", sample_weight), ("groups", groups)):
            if values is not None and len(values) != len(pool.rows):
                raise InputError(f"X has {len(pool.rows)} rows, but {name} has {len(values)}.")
        result = self._resample(pool)
        self.__dict__.update(pool.findings | self._attributes(pool))
        self.provenance_ = provenance = Provenance.of(result)
        if self._only_selects:
            self.sample_indices_ = provenance.parent
        self.sample_weight_ = None if sample_weight is None else provenance.carry(sample_weight)
        self.groups_ = None if groups is None else provenance.carry(groups)
        return container.rebuild(result), provenance.carry(y)

    def resample(self, pool: Pool) -> Resampled:
        """Treat rows that are already features. This changes nothing in the sampler."""
        self._check_parameters()
        pool, choice = replace(pool, findings={}), self._categories()
        if not (pool.in_learner and names_categories(choice)):
            return self._resample(pool)
        coded, meanings = with_categories(pool, choice)
        result = self._resample(coded)
        return replace(result, new=decoded(result.new, meanings, pool.features))

    def _check_parameters(self) -> None:
        check_parameters(self.get_params(deep=False))

    def _categories(self) -> Any:
        return self.categorical_features

    def _attributes(self, pool: Pool) -> dict[str, Any]:
        """The fitted attributes of this kind of sampler."""
        return {}

    def _resample(self, pool: Pool) -> Resampled:
        raise NotImplementedError

    def _plan(self, pool: Pool) -> dict[int, int]:
        """`sampling_strategy_`, by class code."""
        raise NotImplementedError

    def _container(self, X: Any) -> Container:
        return container_of(X, self._categories())

    def _seed(self) -> Any:
        return self.random_state

    def _space(self, pool: Pool) -> Space:
        return Space.of(pool, self.standardize)

    def _prepare(self, X: Any, y: Any) -> tuple[Container, Pool]:
        self._check_parameters()
        classes, codes = encode_labels(label_vector(y))
        if len(classes) < 2:
            raise InputError("y has one class or none, so there is nothing to balance.")
        container = self._container(X)
        container.n_jobs = self.n_jobs
        n_rows, self.n_features_in_ = container.shape
        if n_rows != len(codes):
            raise InputError(f"X has {n_rows} rows, but y has {len(codes)}.")
        self.__dict__.pop("feature_names_in_", None)
        if container.names and all(isinstance(name, str) for name in container.names):
            self.feature_names_in_ = np.array(container.names, object)
        seed = self._seed()
        if seed is None:
            # So that np.random.seed holds, as it does for scikit-learn's estimators.
            seed = check_random_state(None).randint(2**31 - 1)
        rng = np.random.default_rng(seed)
        pool = Pool(container.features, codes, classes, np.arange(n_rows), rng, self.n_jobs)
        pool = replace(pool, room=container.room)
        labels = classes.tolist()
        self.sampling_strategy_ = {labels[code]: rows for code, rows in self._plan(pool).items()}
        return container, pool

    def __sklearn_tags__(self) -> Tags:
        tags = sampler_tags(super().__sklearn_tags__())
        tags.input_tags = _InputTags(sparse=True, string=True, allow_nan=True, categorical=True)
        tags.sampler_tags.sample_indices = self._only_selects
        return tags


def sampler_tags(plain: Tags) -> _Tags:
    tags = _Tags(**{item.name: getattr(plain, item.name) for item in fields(plain)})
    tags.estimator_type, tags.input_tags = "sampler", _InputTags()
    tags.target_tags.required = True
    return tags


def unread_container(X: Any) -> Container:
    """For a sampler that never looks at the values, whose rows may then be images."""
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1:
        return Container(X, (len(X), np.size(X[0]))).unread()
    if len(getattr(X, "shape", ())) > 2:
        return Container(X, (X.shape[0], math.prod(X.shape[1:]))).unread()
    return container_of(X).unread()


def container_of(X: Any, categorical: Any = None) -> Container:
    plain = not names_categories(categorical)
    if sp.issparse(X):
        return SparseContainer(X, None if plain else categorical)
    if isinstance(X, np.ndarray) and plain and fits_floats(X):
        return ArrayContainer(X)
    from steelyard.sampling.tables import table_container

    return table_container(X, None if plain else categorical)


def _by_code(values: Counts, chosen: NDArray[np.bool_]) -> dict[int, int]:
    return {code: int(values[code]) for code in np.flatnonzero(chosen).tolist()}


class OverSampler(Sampler):
    """Adds exactly the rows that are asked for. A policy says how to make them."""

    def wanted_counts(self, sizes: ClassCounts) -> Counts:
        return raised_counts(self.sampling_strategy, sizes)

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        raise NotImplementedError

    def _plan(self, pool: Pool) -> dict[int, int]:
        extra = self.wanted_counts(pool.sizes) - pool.counts
        strategy = getattr(self, "sampling_strategy", "auto")
        return _by_code(extra, (extra > 0) | targeted_classes(strategy, "not majority", pool.sizes))

    def _resample(self, pool: Pool) -> Resampled:
        wanted = filled = self.wanted_counts(pool.sizes)
        if pool.budget is not None:
            filled = within_budget(pool.counts, wanted, pool.budget)
            # Weights close a small gap as well as rows do, and cost no pass over the class.
            filled = np.where(wanted > _WORTH_FILLING * pool.counts, filled, pool.counts)
        extra = filled - pool.counts
        if not extra.any():
            result = Resampled.selection(pool, pool.rows)
        else:
            _check_size(pool, int(extra.sum()))
            result = self._add(pool, extra)
        return replace(result, shortfall=wanted.clip(1) / filled.clip(1))


def _check_size(pool: Pool, n_rows: int) -> None:
    if n_rows > MOST_NEW_ROWS or n_rows * pool.values_per_row > MOST_NEW_CELLS:
        raise InputError(
            f"Balancing would add {n_rows:,} rows, past the limit of {MOST_NEW_ROWS:,} rows or "
            f"{MOST_NEW_CELLS:,} values. Ask for less balance, or give the sampler to a learner, "
            "which bounds the new rows."
        )


class UnderSampler(Sampler):
    """Keeps exactly the rows that are asked for. A policy says which."""

    _only_selects = True

    def _choose(self, pool: Pool, wanted: dict[int, int]) -> list[Integers]:
        """The rows to keep of each class that must shrink."""
        raise NotImplementedError

    def _plan(self, pool: Pool) -> dict[int, int]:
        wanted = lowered_counts(self.sampling_strategy, pool.sizes)
        return _by_code(
            wanted, targeted_classes(self.sampling_strategy, "not minority", pool.sizes)
        )

    def _changing(self, pool: Pool) -> dict[int, int]:
        """The counts of the classes whose rows are to be chosen."""
        return {code: n for code, n in self._plan(pool).items() if n < pool.counts[code]}

    def _resample(self, pool: Pool) -> Resampled:
        wanted = self._changing(pool)
        kept = [rows for code, rows in enumerate(pool.members) if code not in wanted]
        kept += self._choose(pool, wanted) if wanted else []
        return Resampled.selection(pool, np.sort(np.concatenate(kept)))


class Cleaner(Sampler):
    """Drops the rows that a policy finds, however many, but never a whole class."""

    _only_selects = True

    def _unwanted(self, pool: Pool, cleaned: NDArray[np.bool_]) -> Integers:
        """The rows to drop, of the classes that are `cleaned`."""
        raise NotImplementedError

    def _plan(self, pool: Pool) -> dict[int, int]:
        return _by_code(pool.counts, cleaned_classes(self.sampling_strategy, pool.sizes))

    def _resample(self, pool: Pool) -> Resampled:
        stays = np.ones(len(pool.codes), bool)
        stays[self._unwanted(pool, cleaned_classes(self.sampling_strategy, pool.sizes))] = False
        emptied = np.flatnonzero((pool.count(pool.rows[stays[pool.rows]]) == 0) & (pool.counts > 0))
        if len(emptied):
            pool.note(
                f"Cleaning would remove all of {pool.sizes.named(emptied)}, which is kept whole."
            )
            stays |= np.isin(pool.codes, emptied)
        return Resampled.selection(pool, pool.rows[stays[pool.rows]])
