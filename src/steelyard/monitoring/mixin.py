"""The methods that every classifier has for its life after launch."""

from typing import TYPE_CHECKING, Any

from steelyard.features.blocks import Features
from steelyard.features.parsed import Parsed
from steelyard.metrics.result import Evaluation
from steelyard.monitoring.description import ModelDescription
from steelyard.monitoring.drift import Drift, InputCheck, measure_drift
from steelyard.monitoring.profile import Profile

if TYPE_CHECKING:
    from steelyard.decisions.promises import Promise
    from steelyard.features.encoder import Encoder

# Fewer rows are a single request, not a batch with a distribution.
_FEWEST_ROWS = 30


class MonitoringMixin:
    _profile: Profile | None = None
    """Members, models of format 1 and wrappers of other libraries' estimators have none."""

    if TYPE_CHECKING:

        def _fitted_encoder(self) -> Encoder: ...

    def drift(self, X: Any) -> Drift:
        """Compare unlabelled rows with the training rows. X may be an iterator of batches."""
        self._require_fit()
        return measure_drift(self, X if hasattr(type(X), "__next__") else [X])

    def promises(self, evaluation: Evaluation) -> list["Promise"]:
        """Empty, since only a model with a goal promises anything."""
        self._require_fit()
        return []

    def describe(self) -> ModelDescription:
        """The columns, classes, goal, training figures and version. It has ``to_dict``."""
        self._require_fit()
        return ModelDescription.of(self)

    def _require_fit(self) -> None:
        if not hasattr(self, "classes_"):
            self._fitted_encoder()

    def _checked(self, X: Any) -> Any:
        """A user's batch is parsed, with a note if it looks broken. Other input passes."""
        if self._profile is None or isinstance(X, Parsed | Features):
            return X
        shape = getattr(X, "shape", None) or (len(X) if isinstance(X, list | tuple) else 0,)
        if shape[0] < _FEWEST_ROWS:
            return X
        parsed = self._fitted_encoder().parse(X)
        if len(parsed) >= _FEWEST_ROWS:
            check = InputCheck(self)
            check.add(parsed)
            check.report()
        return parsed
