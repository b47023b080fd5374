"""Each kind of model's probabilities and answers, as steps of a graph."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from steelyard.auto.blend import BlendedClassifier
from steelyard.decisions.amounts import amount_position
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.decisions.rules import TINY
from steelyard.export import designs
from steelyard.export.graph import Tensor, side_by_side
from steelyard.export.inputs import FeatureTensor
from steelyard.export.trees import tree_totals
from steelyard.export.vectors import vector_basis
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.boosted import BoostedClassifier
from steelyard.learners.centroid import CentroidClassifier
from steelyard.learners.ensembles.base import Ensemble
from steelyard.learners.isolation import Isolation
from steelyard.learners.kernel import KernelClassifier
from steelyard.learners.linear.classifier import LinearClassifier
from steelyard.learners.linear.softmax import Softmax
from steelyard.learners.members import Member
from steelyard.learners.one_class import OneClassClassifier
from steelyard.learners.resampled import ResampledClassifier
from steelyard.learners.vectors import DiscriminantClassifier, KernelRidgeClassifier
from steelyard.runtime.errors import InputError


def not_ours(model: Any) -> InputError:
    return InputError(
        f"A {type(model).__name__} cannot be exported: only steelyard's own classifiers can. "
        "Use one of those in its place."
    )


@functools.singledispatch
def probabilities(model: Any, rows: FeatureTensor) -> Tensor:
    """As ``model.predict_proba``, in float64."""
    raise not_ours(model)


@probabilities.register
def _forest(model: ForestClassifier, rows: FeatureTensor) -> Tensor:
    return tree_totals(model.trees_, rows) / len(model.trees_)


@probabilities.register
def _boosted(model: BoostedClassifier, rows: FeatureTensor) -> Tensor:
    return tree_totals(model.trees_, rows).softmax()


@probabilities.register
def _linear(model: LinearClassifier, rows: FeatureTensor) -> Tensor:
    parts = [designs.dense_matrix(model.design_, rows)] if model.design_.n_columns else []
    if model.sparse_design_ is not None:
        parts.append(designs.sparse_matrix(model.sparse_design_, rows))
    return _regression(model.softmax_, side_by_side(parts))


@probabilities.register
def _kernel(model: KernelClassifier, rows: FeatureTensor) -> Tensor:
    matrix = designs.dense_matrix(model.design_, rows)
    return _regression(model.softmax_, designs.closeness(matrix, model.landmarks_))


@probabilities.register
def _centroid(model: CentroidClassifier, rows: FeatureTensor) -> Tensor:
    points = designs.dense_matrix(model.design_, rows).astype(np.float64) @ model.whitening_
    distances = designs.squared_distances(points, model.centroids_.astype(np.float64))
    tails = (distances.apply("Relu") / model.scale_ + 1).apply("Log")
    return (tails * -model.power_ + model.intercepts_).softmax()


@probabilities.register
def _vectors(model: KernelRidgeClassifier | DiscriminantClassifier, rows: FeatureTensor) -> Tensor:
    return _regression(model.softmax_, vector_basis(model, rows))


@probabilities.register
def _one_class(model: OneClassClassifier, rows: FeatureTensor) -> Tensor:
    matrix, normality = designs.dense_matrix(model.design_, rows), []
    for detector in model.detectors_:
        if isinstance(detector, Isolation):
            numbers = FeatureTensor(matrix.astype(np.float64), np.zeros(0, np.int32))
            normality.append(tree_totals(detector.trees, numbers))
        else:
            near = designs.closeness(matrix * detector.scale, detector.vectors)
            normality.append((near @ detector.weights[:, None]).astype(np.float64).apply("Log"))
    return _regression(model.softmax_, side_by_side(normality))


@probabilities.register
def _ensemble(model: Ensemble, rows: FeatureTensor) -> Tensor:
    committee, codes = model.voting_, np.arange(len(model.classes_))
    votes = [] if committee.trees is None else [tree_totals(committee.trees, rows)]
    for member, weight in zip(committee.members, committee.weights, strict=True):
        said = probabilities(member, rows)
        picked = (
            said.argmax().test("Equal", codes).astype(np.float64) if committee.boosted else said
        )
        votes.append(picked * weight)
    total = _sum(votes)
    return total.softmax() if committee.boosted else total / total.row_sums()


@probabilities.register
def _resampled(model: ResampledClassifier, rows: FeatureTensor) -> Tensor:
    if not model.takes_parsed:
        raise not_ours(model.estimator)
    return probabilities(model.member_, rows)


@probabilities.register
def _member(model: Member, rows: FeatureTensor) -> Tensor:
    scores, known = probabilities(model.model, rows), model.model.classes_
    return (
        scores if len(known) == len(model.classes) else scores @ (known[:, None] == model.classes)
    )


@probabilities.register
def _blend(model: BlendedClassifier, rows: FeatureTensor) -> Tensor:
    scores, stack = [probabilities(member, rows) for member in model.members_], model.stack_
    return _log_blend(scores, stack.floors, stack.weights, stack.biases)


@probabilities.register
def _calibrated(model: DecidingClassifier, rows: FeatureTensor) -> Tensor:
    scores, curve = probabilities(model.estimator_, rows), model.calibration_
    return _log_blend([scores] * len(curve.floors), curve.floors, curve.slopes, curve.biases)


def _log_blend(scores: list[Tensor], floors: Any, weights: Any, biases: Any) -> Tensor:
    parts = zip(scores, floors, weights, strict=True)
    terms = [(part + floor).apply("Log") * weight for part, floor, weight in parts]
    return _sum(terms).apply("Add", biases).softmax()


def _regression(softmax: Softmax, matrix: Tensor) -> Tensor:
    return (matrix @ softmax.coefficients + softmax.intercepts).softmax()


def _sum(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def answers(model: Any, rows: FeatureTensor, chances: Tensor) -> Tensor:
    """A column of class codes, as ``Rule.decide`` gives them or else the likeliest."""
    if not isinstance(model, DecidingClassifier):
        return chances.argmax()
    rule = model.rule_
    weights = rule.weights.copy()
    weights[list(rule.thresholds)] = 0
    if rule.regrets is None:
        codes = ((chances + TINY) * weights).argmax()
    else:
        regrets = chances @ rule.regrets.fixed
        if model.goal_.amount is not None:
            place = amount_position(model.encoder_.schema, model.goal_.amount)
            amounts = rows.matrix.columns([place]).apply("Abs").filled(rule.usual_amount or 0)
            regrets = regrets + amounts * (chances @ rule.regrets.per_amount)
        codes = (chances.like(weights) / (regrets + TINY)).argmax()
    for code, threshold in reversed(rule.thresholds.items()):
        codes = codes.replaced(chances.columns([code]).test("GreaterOrEqual", threshold), code)
    return codes


def abstentions(model: DecidingClassifier, chances: Tensor, codes: Tensor) -> Tensor:
    """For a column of answers, whether each is less likely than the rule requires."""
    confidence = chances.apply("GatherElements", codes, axis=1).columns(0)
    return confidence.test("Less", model.rule_.min_confidence)
