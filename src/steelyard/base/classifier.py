"""The base of every steelyard classifier: checked input, and the state that they all save."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import call
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from steelyard.archive.model_file import Saveable
from steelyard.archive.state import Reader, State
from steelyard.base.next_to_label import choose_batch
from steelyard.cells.labels import (
    classes_from_state,
    classes_to_state,
    refuse_lone_class,
)
from steelyard.features.background import Background
from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder
from steelyard.features.parsed import Parsed
from steelyard.monitoring.mixin import MonitoringMixin
from steelyard.monitoring.profile import Profile
from steelyard.runtime.threads import map_threads
from steelyard.shapley.mixin import ShapMixin
from steelyard.validation.examples import Examples
from steelyard.validation.sketch import RowSketch

_CELLS_WORTH_THREADS = 2**18


class Classifier(MonitoringMixin, ShapMixin, ClassifierMixin, Saveable, BaseEstimator):
    """A subclass calls ``_begin_fit`` in ``fit``, and ``_encode`` in ``predict_proba``.

    One that holds other classifiers fits them on its encoded `Examples` (see `Member`), and gives
    them its features to predict. Its ``fitted_state`` and ``restore`` extend the ones here.
    """

    # As with a group splitter, routed groups need no request: they only keep rows together.
    __metadata_request__fit: ClassVar = {"groups": True}
    _sketch: RowSketch | None = None

    @property
    def training_sketch(self) -> RowSketch | None:
        """What recognises the training rows. Members and models of format 1 have none."""
        return self._sketch

    def remember(self, sketch: RowSketch | None) -> None:
        self._sketch = sketch

    @property
    def takes_parsed(self) -> bool:
        """False if X must reach another library's estimator as the user gave it."""
        return True

    @property
    def predicts_likeliest(self) -> bool:
        return type(self).predict is Classifier.predict

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_.take(best)
        return labels

    def next_to_label(self, X: Any, count: int = 100) -> NDArray[np.intp]:
        """Positions in X of a varied batch to label next, aimed at the rare classes; best first."""
        return choose_batch(self, X, count)

    def _begin_fit(self, examples: Examples) -> Examples:
        """Encode the rows, and set ``classes_``, ``encoder_`` and the input's description."""
        refuse_lone_class(examples.classes)
        encoder = Encoder(self._text_jobs(), type(self).__name__)
        if examples.encoded is None:
            features = encoder.fit_transform(examples.X)
            profile = partial(Profile.of, encoder, examples.X, examples.codes, examples.weights)
            is_large = features.dense.size + features.sparse.nnz >= _CELLS_WORTH_THREADS
            jobs: list[Callable[[], Any]] = [examples.sketch, profile]
            sketch, self._profile = map_threads(call, jobs, self._text_jobs() if is_large else 1)
            self.remember(sketch)
            examples = examples.with_features(features)
            encoder.background = Background.of(examples.features, examples.weights)
        else:
            encoder.pass_through(examples.encoded)
        self._describe_input(examples.classes, encoder)
        return examples

    def _encode(self, X: Any) -> Features:
        return self._fitted_encoder().transform(self._checked(X))

    def _parse(self, X: Any) -> Parsed:
        encoder = self._fitted_encoder()
        is_parsed = type(X) is Parsed and X.schema is encoder.schema
        return X if is_parsed else encoder.parse(self._checked(X))

    def _fitted_encoder(self) -> Encoder:
        try:
            encoder = self.encoder_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None
        encoder.n_jobs = self._text_jobs()
        return encoder

    def _text_jobs(self) -> int | None:
        n_jobs: int | None = getattr(self, "n_jobs", -1)
        return n_jobs

    def _describe_input(self, classes: NDArray[Any], encoder: Encoder) -> None:
        self.classes_ = classes
        self.encoder_ = encoder
        self.n_features_in_ = encoder.schema.n_columns
        if encoder.schema.naming == "strings":
            self.feature_names_in_ = np.array(encoder.schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def fitted_state(self) -> State:
        return {
            "classes": classes_to_state(self.classes_),
            "encoder": self.encoder_.to_state(),
            "sketch": self._sketch and self._sketch.to_state(),
            "profile": self._profile and self._profile.to_state(),
        }

    def restore(self, state: Reader) -> None:
        encoder = Encoder.from_state(state.section("encoder"), owner=type(self).__name__)
        self._describe_input(classes_from_state(state.section("classes")), encoder)
        self.remember(RowSketch.from_state(state.section("sketch")) if "sketch" in state else None)
        if "profile" in state:
            self._profile = Profile.from_state(
                state.section("profile"), encoder, len(self.classes_)
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


@contextmanager
def unchanged_on_failure(model: object) -> Iterator[None]:
    """Half a fit would pair what the old model learned with the new classes and columns."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise
