"""Top features and reasons, for learners made of trees, of a design matrix, or of members."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.forest import importance
from steelyard.forest.tree_shap import TreeShap
from steelyard.forest.trees import Trees
from steelyard.learners.members import Member
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError


class NoReasons(InputError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "feature_importances_")`` is False."""


class ExplainedByParts(ExplainingClassifier):
    """Each part's account is scaled to a total of one, and then weighted by its share."""

    def _parts(self) -> list[tuple[float, Trees | Member]]:
        raise NotImplementedError

    def feature_gains(self) -> NDArray[np.float64]:
        def of(part: Any) -> Any:
            return importance.split_gains(part) if isinstance(part, Trees) else part.feature_gains()

        return np.asarray(self._combined(of, _unit))

    def class_effects(self, code: int) -> NDArray[np.float64]:
        def of(part: Any) -> Any:
            is_trees = isinstance(part, Trees)
            return importance.rising_effects(part, code) if is_trees else part.class_effects(code)

        return np.asarray(self._combined(of, _unit))

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        def of(part: Any) -> Any:
            if isinstance(part, Trees):
                return importance.contributions(part, features, codes, self.n_jobs)
            return part.contributions(features, codes)

        return sp.csr_array(self._combined(of, _unit_rows))

    def _combined(self, account: Callable[[Any], Any], scaled: Callable[[Any], Any]) -> Any:
        parts = self._parts()
        total = sum(share for share, _ in parts)
        return sum(share / total * scaled(account(self._explaining(part))) for share, part in parts)

    def _explaining(self, part: Trees | Member) -> Any:
        if isinstance(part, Trees):
            return part
        model = part.model
        if isinstance(model, ExplainingClassifier) and len(model.classes_) == len(self.classes_):
            return model
        raise NoReasons(f"A {type(model).__name__} inside this model gives no reasons.")


def member_tree_shap(member: Member) -> TreeShap | None:
    """A member's exact SHAP values, if it has them for all of its owner's classes."""
    is_whole = member.layout is None and len(member.model.classes_) == len(member.classes)
    return member.model._tree_shap() if is_whole else None


def by_feature(by_column: Any, sources: Integers, n_features: int) -> sp.csr_array:
    """From rows by a design's columns to rows by the features that those come from."""
    places = np.arange(len(sources)), sources
    owners = sp.csr_array((np.ones(len(sources)), places), shape=(len(sources), n_features))
    return sp.csr_array(by_column) @ owners


def _unit(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(values / (np.abs(values).sum() or 1))


def _unit_rows(table: sp.csr_array) -> sp.csr_array:
    return sp.diags_array(1 / abs(table).sum(axis=1).clip(1e-300)) @ table
