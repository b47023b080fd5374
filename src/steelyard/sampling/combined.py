"""SMOTE, and then a cleaner over the real and the new rows together."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from steelyard.sampling.base import Sampler
from steelyard.sampling.cleaning import EditedNearestNeighbours, TomekLinks
from steelyard.sampling.foreign import resample_with
from steelyard.sampling.over import SMOTE
from steelyard.sampling.pool import Pool, Resampled


class _Combined(Sampler):
    _cleaner_name: ClassVar[str]
    smote: Any

    def _cleaner(self) -> Any:
        raise NotImplementedError

    def _maker(self) -> Any:
        if self.smote is not None:
            if isinstance(self.sampling_strategy, str) and self.sampling_strategy == "auto":
                return self.smote
            return clone(self.smote).set_params(sampling_strategy=self.sampling_strategy)
        return SMOTE(
            sampling_strategy=self.sampling_strategy,
            categorical_features=self.categorical_features,
            standardize=self.standardize,
        )

    def _own_or_makers(self, name: str) -> Any:
        own = getattr(self, name)
        return getattr(self.smote, name, None) if own is None else own

    def _seed(self) -> Any:
        return self._own_or_makers("random_state")

    def _categories(self) -> Any:
        return self._own_or_makers("categorical_features")

    def _attributes(self, pool: Pool) -> dict[str, Any]:
        return {"smote_": self._maker(), f"{self._cleaner_name}_": self._cleaner()}

    def _plan(self, pool: Pool) -> dict[int, int]:
        maker = self._maker()
        if not isinstance(maker, Sampler):
            maker = SMOTE(sampling_strategy=getattr(maker, "sampling_strategy", "auto"))
        return dict(maker._plan(pool))

    def _resample(self, pool: Pool) -> Resampled:
        made = resample_with(self._maker(), pool)
        sources, n_real = np.concatenate([made.kept, made.parents]), len(made.kept)
        features = pool.features.take(made.kept).stacked_on([made.new])
        both = replace(
            pool, features=features, codes=pool.codes[sources], rows=np.arange(len(sources))
        )
        stay = resample_with(self._cleaner(), both).kept
        new = stay[stay >= n_real] - n_real
        return Resampled(
            made.kept[stay[stay < n_real]],
            made.new.take(new),
            made.parents[new],
            made.partners[new],
            made.steps[new],
            made.shortfall,
        )


@dataclass(eq=False, repr=False, kw_only=True)
class SMOTEENN(_Combined):
    """`SMOTE`, then `EditedNearestNeighbours` on every class.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    smote, enn : sampler or None
        Samplers to use in place of the default two. A `sampling_strategy` here overrides smote's.
    """

    _cleaner_name = "enn"

    sampling_strategy: Any = "auto"
    random_state: Any = None
    smote: Any = None
    enn: Any = None
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _cleaner(self) -> Any:
        default = EditedNearestNeighbours(sampling_strategy="all", standardize=self.standardize)
        return self.enn or default


@dataclass(eq=False, repr=False, kw_only=True)
class SMOTETomek(_Combined):
    """`SMOTE`, then `TomekLinks` on every class.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    smote, tomek : sampler or None
        Samplers to use in place of the default two. A `sampling_strategy` here overrides smote's.
    """

    _cleaner_name = "tomek"

    sampling_strategy: Any = "auto"
    random_state: Any = None
    smote: Any = None
    tomek: Any = None
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _cleaner(self) -> Any:
        return self.tomek or TomekLinks(sampling_strategy="all", standardize=self.standardize)
