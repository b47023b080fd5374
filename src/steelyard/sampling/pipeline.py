"""scikit-learn's pipeline, with samplers as steps that act during fitting only."""

from collections.abc import Callable
from typing import Any, Self, cast

from sklearn import pipeline
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from steelyard.runtime.arrays import take_rows
from steelyard.runtime.errors import InputError

_PER_ROW = ("sample_weight", "groups", "time")
Parameters = dict[str, dict[str, Any]]
Method = Callable[..., Any]


def _is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample")


def _only_if(condition: Callable[["Pipeline"], bool]) -> Callable[[Method], Method]:
    return cast(Callable[[Method], Method], available_if(condition))


def _without_samplers(method: str) -> Any:
    """A method that runs the fitted steps as scikit-learn would, and passes over the samplers."""

    def call(self: "Pipeline", *args: Any, **kwargs: Any) -> Any:
        return getattr(self._plain(), method)(*args, **kwargs)

    call.__name__ = method
    return _only_if(lambda self: hasattr(self._plain(), method))(call)


class Pipeline(pipeline.Pipeline):
    """A chain of transformers and samplers, and a last step. Prediction never resamples.

    Fit parameters are named `step__parameter`, or go to the last step. Those named
    `sample_weight`, `groups` and `time` follow their rows through the samplers.
    """

    predict = _without_samplers("predict")
    predict_proba = _without_samplers("predict_proba")
    predict_log_proba = _without_samplers("predict_log_proba")
    decision_function = _without_samplers("decision_function")
    score_samples = _without_samplers("score_samples")
    score = _without_samplers("score")
    transform = _without_samplers("transform")
    inverse_transform = _without_samplers("inverse_transform")

    def __init__(
        self, steps: Any, *, transform_input: Any = None, memory: Any = None, verbose: bool = False
    ) -> None:
        # From 1.10, scikit-learn's own default for transform_input is one that we would refuse.
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        X, y, last, own = self._fit_to_last(X, y, params)
        if last not in (None, "passthrough"):
            last.fit(X, y, **own)
        return self

    @_only_if(lambda self: hasattr(self._plain(), "transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and transform X's own rows, so that the result still lines up with y."""
        return self.fit(X, y, **params).transform(X)

    @_only_if(lambda self: hasattr(self[-1], "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        X, y, last, own = self._fit_to_last(X, y, params)
        return last.fit_predict(X, y, **own)

    @_only_if(lambda self: _is_sampler(self[-1]))
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> Any:
        X, y, last, own = self._fit_to_last(X, y, params)
        return last.fit_resample(X, y, **own)

    def _plain(self) -> pipeline.Pipeline:
        steps = [(name, "passthrough" if _is_sampler(step) else step) for name, step in self.steps]
        return pipeline.Pipeline(steps)

    def _fit_to_last(self, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
        """Fit all steps but the last, and return what that one is to be fitted with."""
        self.steps: list[tuple[str, Any]] = list(self.steps)
        if self.transform_input:
            raise InputError("transform_input is not supported. Transform those inputs beforehand.")
        waiting = self._by_step(params)
        fit_step = check_memory(self.memory).cache(_fit_step)
        for position, (name, step) in enumerate(self.steps[:-1]):
            own = waiting.pop(name)
            if step not in (None, "passthrough"):
                step, X, y = fit_step(step if self.memory is None else clone(step), X, y, own)
                self.steps[position] = (name, step)
            if _is_sampler(step):
                _follow_rows(name, step, waiting)
        name, last = self.steps[-1]
        return X, y, last, waiting[name]

    def _by_step(self, params: dict[str, Any]) -> Parameters:
        by_step: Parameters = {name: {} for name, _ in self.steps}
        if len(by_step) < len(self.steps):
            raise InputError("Two steps of the pipeline have the same name. Rename one.")
        for key, value in params.items():
            name, parameter = key.split("__", 1) if "__" in key else (self.steps[-1][0], key)
            if name not in by_step:
                raise InputError(f"{key} names no step. The steps are {', '.join(by_step)}.")
            by_step[name][parameter] = value
        return by_step


def _fit_step(step: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any, Any]:
    if _is_sampler(step):
        return step, *step.fit_resample(X, y, **params)
    if hasattr(step, "fit_transform"):
        return step, step.fit_transform(X, y, **params), y
    return step, step.fit(X, y, **params).transform(X), y


def _follow_rows(name: str, sampler: Any, waiting: Parameters) -> None:
    for params in waiting.values():
        for key, values in params.items():
            if key.rpartition("__")[2] not in _PER_ROW or values is None:
                continue
            if hasattr(sampler, "provenance_"):
                params[key] = sampler.provenance_.carry(values)
            elif hasattr(sampler, "sample_indices_"):
                params[key] = take_rows(values, sampler.sample_indices_)
            else:
                raise InputError(
                    f"Step {name!r} does not say where its rows come from, so {key} cannot follow "
                    "them. Use steelyard's sampler of that name."
                )


def make_pipeline(*steps: Any, memory: Any = None) -> Pipeline:
    """A `Pipeline` whose steps are named for their classes."""
    return Pipeline(pipeline.make_pipeline(*steps).steps, memory=memory)
