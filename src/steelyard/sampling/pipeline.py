"""scikit-learn's pipeline, with samplers as steps that act during fitting only."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self, cast

from sklearn import get_config, pipeline
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_memory

from steelyard.runtime.arrays import take_rows
from steelyard.runtime.errors import InputError

_PER_ROW = ("sample_weight", "groups", "time")
_FITTING = ("fit", "fit_transform", "fit_predict", "fit_resample")
_LINE_WIDTH = 70
Parameters = dict[str, dict[str, Any]]
"""For one step, the keywords of each of its methods."""
Method = Callable[..., Any]


class _Step(NamedTuple):
    name: str
    """With the names of the pipelines around it, as in a parameter's name."""
    holder: Any
    position: int

    @property
    def estimator(self) -> Any:
        return self.holder.steps[self.position][1]


def holds_sampler(step: Any) -> bool:
    """Whether the step is a sampler, or a pipeline with one at any depth."""
    if isinstance(step, pipeline.Pipeline):
        return any(holds_sampler(inner) for _, inner in step.steps)
    return hasattr(step, "fit_resample")


def _is_nested(step: Any) -> bool:
    return isinstance(step, pipeline.Pipeline) and holds_sampler(step)


def _is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _flat_steps(holder: Any, prefix: str = "") -> Iterator[_Step]:
    """Inner pipelines that resample are opened, since fitting must pass their y and weights on."""
    for position, (name, step) in enumerate(holder.steps):
        if _is_nested(step):
            yield from _flat_steps(step, f"{prefix}{name}__")
        else:
            yield _Step(f"{prefix}{name}", holder, position)


def _plain(steps: list[_Step]) -> pipeline.Pipeline:
    return pipeline.Pipeline(
        [(it.name, "passthrough" if holds_sampler(it.estimator) else it.estimator) for it in steps]
    )


def _only_if(condition: Callable[["Pipeline"], bool]) -> Callable[[Method], Method]:
    return cast(Callable[[Method], Method], available_if(condition))


def _without_samplers(method: str) -> Any:
    """A method that runs the fitted steps as scikit-learn would, and passes over the samplers."""

    def call(self: "Pipeline", *args: Any, **kwargs: Any) -> Any:
        return getattr(self._predicting(), method)(*args, **kwargs)

    call.__name__ = method
    return _only_if(lambda self: hasattr(self._predicting(), method))(call)


class Pipeline(pipeline.Pipeline):
    """A chain of transformers and samplers, and a last step. Prediction never resamples.

    Fit parameters are named `step__parameter`, or go to the last step, or are routed if
    scikit-learn's metadata routing is on. Those named `sample_weight`, `groups` and `time` follow
    their rows through the samplers. A pipeline inside another acts as its steps would.
    """

    predict = _without_samplers("predict")
    predict_proba = _without_samplers("predict_proba")
    predict_log_proba = _without_samplers("predict_log_proba")
    decision_function = _without_samplers("decision_function")
    score_samples = _without_samplers("score_samples")
    transform = _without_samplers("transform")
    inverse_transform = _without_samplers("inverse_transform")

    def __init__(
        self, steps: Any, *, transform_input: Any = None, memory: Any = None, verbose: bool = False
    ) -> None:
        # From 1.10, scikit-learn's default for transform_input differs from imbalanced-learn's.
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        with self._fitted_to_last("fit", X, y, params) as (last, X, y, own):
            if not _is_skipped(last):
                last.fit(X, y, **own["fit"])
        return self

    @_only_if(lambda self: hasattr(self._predicting(), "fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and give the rows as they leave the last step: resampled, if there is a sampler."""
        with self._fitted_to_last("fit_transform", X, y, params) as (last, X, y, own):
            return X if _is_skipped(last) else _fit_step(last, X, y, own)[1]

    @_only_if(lambda self: hasattr(self._predicting(), "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        with self._fitted_to_last("fit_predict", X, y, params) as (last, X, y, own):
            return last.fit_predict(X, y, **own["fit_predict"])

    @_only_if(lambda self: _is_skipped(self[-1]) or hasattr(self[-1], "fit_resample"))
    def fit_resample(self, X: Any, y: Any = None, **params: Any) -> Any:
        # scikit-learn has no route for this method, so it takes that of fit_transform.
        with self._fitted_to_last("fit_transform", X, y, params) as (last, X, y, own):
            return (X, y) if _is_skipped(last) else last.fit_resample(X, y, **own["fit_resample"])

    @_only_if(lambda self: hasattr(self._predicting(), "score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        # A search looks for sample_weight in this signature before it weighs its scores.
        return self._predicting().score(X, y, sample_weight=sample_weight, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        router = self._predicting().get_metadata_routing()
        for step in _flat_steps(self):
            # scikit-learn knows fit_resample only once imbalanced-learn has been imported.
            with suppress(ValueError):
                if holds_sampler(step.estimator):
                    mapping = MethodMapping()
                    for caller in _FITTING:
                        mapping.add(caller=caller, callee="fit_resample")
                    router.add(method_mapping=mapping, **{step.name: step.estimator})
        return router

    def _predicting(self) -> pipeline.Pipeline:
        return _plain(list(_flat_steps(self)))

    @contextmanager
    def _fitted_to_last(
        self, method: str, X: Any, y: Any, params: dict[str, Any]
    ) -> Iterator[tuple[Any, Any, Any, Parameters]]:
        """Fit all steps but the last, and give that one with what it is to be fitted on."""
        self._check_steps()
        self.steps: list[tuple[str, Any]] = [
            (name, step if self.memory is None or not _is_nested(step) else clone(step))
            for name, step in self.steps
        ]
        steps = list(_flat_steps(self))
        waiting = self._routed(steps, method, params)
        for number, step in enumerate(steps):
            own, estimator = waiting.pop(step.name), step.estimator
            names = [*(self.transform_input or ()), *(step.holder.transform_input or ())]
            if number and names:
                _transform_inputs(own, names, _plain(steps[:number]), params)
            verbose = self.verbose or step.holder.verbose
            with _timed(f"(step {number + 1} of {len(steps)}) Processing {step.name}", verbose):
                if number == len(steps) - 1:
                    yield estimator, X, y, own
                elif not _is_skipped(estimator):
                    memory = self.memory if step.holder.memory is None else step.holder.memory
                    estimator = estimator if memory is None else clone(estimator)
                    estimator, X, y = check_memory(memory).cache(_fit_step)(estimator, X, y, own)
                    held = step.holder.steps = list(step.holder.steps)
                    held[step.position] = (held[step.position][0], estimator)
                    if holds_sampler(estimator):
                        _follow_rows(step.name, estimator, waiting)

    def _check_steps(self) -> None:
        steps = list(_flat_steps(self))
        if not steps:
            raise InputError("The pipeline is empty. Add a step.")
        if len({step.name for step in steps}) < len(steps):
            raise InputError("Two steps of the pipeline have the same name. Rename one.")
        for name, _ in self.steps:
            if "__" in name or name in self.get_params(deep=False):
                raise InputError(f"The step name {name!r} would read as a parameter. Rename it.")
        for step in steps:
            it, is_last = step.estimator, step is steps[-1]
            if _is_skipped(it):
                continue
            if is_last and not hasattr(it, "fit"):
                raise TypeError(f"The last step, {step.name!r}, must have fit or be 'passthrough'.")
            if not is_last and holds_sampler(it) == hasattr(it, "transform"):
                raise TypeError(
                    f"Step {step.name!r} must have either transform or fit_resample, or be "
                    "'passthrough'."
                )

    def _routed(
        self, steps: list[_Step], method: str, params: dict[str, Any]
    ) -> dict[str, Parameters]:
        by_step: dict[str, Parameters] = {step.name: defaultdict(dict) for step in steps}
        if params and get_config()["enable_metadata_routing"]:
            for name, methods in process_routing(self, method, **params).items():
                by_step[name] |= {callee: dict(own) for callee, own in methods.items()}
            return by_step
        for key, value in params.items():
            name, parameter = _addressee(key, list(by_step))
            for callee in _FITTING:
                by_step[name][callee][parameter] = value
        return by_step


def _addressee(key: str, names: list[str]) -> tuple[str, str]:
    """The step that a fit parameter is for, and its name there. A pipeline's is its last step."""
    for name in names:
        if key.startswith(f"{name}__"):
            return name, key.removeprefix(f"{name}__")
    holder, split, parameter = key.rpartition("__")
    if inside := [name for name in names if name.startswith(holder + split)]:
        return inside[-1], parameter
    raise InputError(f"{key} names no step. The steps are {', '.join(names)}.")


def _fit_step(step: Any, X: Any, y: Any, params: Parameters) -> tuple[Any, Any, Any]:
    if holds_sampler(step):
        return step, *step.fit_resample(X, y, **params["fit_resample"])
    if hasattr(step, "fit_transform"):
        return step, step.fit_transform(X, y, **params["fit_transform"]), y
    return step, step.fit(X, y, **params["fit"]).transform(X, **params["transform"]), y


def _transform_inputs(
    own: Parameters, names: list[str], earlier: pipeline.Pipeline, given: dict[str, Any]
) -> None:
    """Put inputs such as a validation set through the steps fitted so far. None is resampled."""
    wanted = earlier.get_metadata_routing().consumes("transform", given)
    routed = {key: given[key] for key in wanted}
    done: dict[str, Any] = {}
    for params in own.values():
        for name in set(names) & set(params):
            if name not in done:
                many = isinstance(params[name], tuple)
                parts = params[name] if many else [params[name]]
                parts = [earlier.transform(part, **routed) for part in parts]
                done[name] = tuple(parts) if many else parts[0]
            params[name] = done[name]


def _follow_rows(name: str, sampler: Any, waiting: dict[str, Parameters]) -> None:
    for params in (params for methods in waiting.values() for params in methods.values()):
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
                    "them. Use one of steelyard's built-in samplers."
                )


@contextmanager
def _timed(message: str, shown: bool) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if shown:
        ending = f" {message}, total={time.perf_counter() - start:6.1f}s"
        print("[Pipeline] ".ljust(_LINE_WIDTH - len(ending), ".") + ending)


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False
) -> Pipeline:
    """A `Pipeline` whose steps are named for their classes."""
    named = pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)
