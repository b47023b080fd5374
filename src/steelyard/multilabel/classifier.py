"""The model for rows that have any number of labels."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from sklearn.utils import Tags

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import unchanged_on_failure
from steelyard.base.explaining import ExplainingClassifier
from steelyard.cells.label_sets import FORMS, LabelSets
from steelyard.cells.matching import plain
from steelyard.decisions.promises import Promise
from steelyard.decisions.thresholds import NEVER
from steelyard.features.blocks import Features, empty_block
from steelyard.features.encoder import Encoder
from steelyard.learners.base import by_blocks, mean_one, seeded
from steelyard.metrics.confusion import Values
from steelyard.metrics.multilabel import evaluate_label_sets
from steelyard.monitoring.description import ModelDescription
from steelyard.monitoring.drift import Drift
from steelyard.monitoring.profile import Profile
from steelyard.multilabel import monitoring
from steelyard.multilabel.calibration import LabelCalibration
from steelyard.multilabel.cross_fit import cross_fit
from steelyard.multilabel.examples import MultiLabelExamples
from steelyard.multilabel.held_out import HeldOutPairs
from steelyard.multilabel.scorers import (
    SCORERS,
    LinearScorer,
    Training,
    as_terms,
    holds_counts,
    margins_of,
)
from steelyard.multilabel.thresholds import LABEL_GOALS, LabelGoals, held_out_figures
from steelyard.runtime.arrays import Integers
from steelyard.runtime.containers import is_pandas
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.runtime.threads import blocks
from steelyard.validation.examples import check_length
from steelyard.validation.schemes import Validation

_CELLS_AT_ONCE = 2**22


@dataclass(eq=False, repr=False)
class MultiLabelClassifier(ExplainingClassifier):
    """Gives each row any number of labels, or none.

    Texts get a linear SVM for each label; tables also a kernel SVM and boosted trees. The labels
    share one calibration, and their thresholds are set together, on held-out rows.

    Parameters
    ----------
    metric : str
        What the thresholds aim at: "macro_f1", "micro_f1", or another F-score such as "macro_f2".
    threshold, min_recall, min_precision, alerts : {label: number} or number, optional
        A label's own goal: a fixed threshold on its probability, a floor on its recall or
        precision, or the greatest share of rows to flag. One number holds for every label.
    embeddings : str, path or TextEmbedder, optional
        As for `AutoClassifier`.
    validation : Validation, optional
        How rows are held out. By default in three folds.
    n_jobs : int
    random_state : int or None

    Attributes
    ----------
    classes_ : array
        The labels, in the order of the columns of `predict_proba`.
    thresholds_ : array
        The probability from which each label is given.
    decision_ : dict
        Each label's goal and threshold, with its precision and recall on held-out rows.
    """

    metric: str = "macro_f1"
    _: KW_ONLY
    threshold: Any = None
    min_recall: Any = None
    min_precision: Any = None
    alerts: Any = None
    embeddings: Any = None
    validation: Validation | None = None
    n_jobs: int | None = -1
    random_state: Any = 0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """``y`` is a list of labels for each row, or a 0/1 matrix or frame.

        Rows of one group are held out together; with ``time``, later rows are held out.
        """
        if not isinstance(X, MultiLabelExamples):
            X = MultiLabelExamples.of(X, y, sample_weight, groups, time, estimator=self)
        goals = self._goals(X.sets.labels)
        with unchanged_on_failure(self), single_threaded_blas():
            self._learn(X.checked(self.validation), seeded(self.random_state))
            self._set_thresholds(goals)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Rows by labels: the probability of each. A row's need not sum to one."""
        features = self._scored_form(self._encode(X))

        def judge(rows: slice) -> Values:
            return self.calibration_(margins_of(self.scorers_, features.part(rows)))

        if not len(features):
            return np.empty((0, len(self.classes_)))
        with single_threaded_blas():
            return by_blocks(judge, len(features), len(self.classes_) + 128, self.n_jobs)

    def predict(self, X: Any) -> Any:
        """Each row's labels, in the form that `fit` was given."""
        return self._predicted(X).as_given(X.index if is_pandas(X) else None)

    def labels_at(self, probabilities: Values) -> LabelSets:
        """The labels that reach their thresholds."""
        return LabelSets(self.classes_, sp.csr_array(probabilities >= self.thresholds_), self.form_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Macro F1."""
        judged = evaluate_label_sets(y, self._predicted(X), sample_weight=sample_weight)
        return judged.value("macro_f1") or 0.0

    def retune(self, **goals: Any) -> Self:
        """Aim at other goals, without training again. They replace all the present ones."""
        self._fitted_encoder()
        if unknown := sorted(set(goals) - {"metric", *LABEL_GOALS}):
            raise InputError(
                f"With several labels a row, {quoted(unknown)} cannot be set. "
                f"The goals are metric, {', '.join(LABEL_GOALS)}."
            )
        with unchanged_on_failure(self):
            self.set_params(**dict.fromkeys(LABEL_GOALS) | {"metric": "macro_f1"} | goals)
            self._set_thresholds(self._goals(self.classes_))
        return self

    def drift(self, X: Any) -> Drift:
        """Compare unlabelled rows with the training rows. X may be an iterator of batches."""
        self._require_fit()
        return monitoring.measure_label_drift(self, X if hasattr(type(X), "__next__") else [X])

    def promises(self, evaluation: Any) -> list[Promise]:
        """What the labels' goals promise, and whether each held in an evaluation of the answers."""
        self._require_fit()
        return monitoring.check_label_promises(self, evaluation)

    def describe(self) -> ModelDescription:
        """The columns, labels, goals, training figures and version. It has ``to_dict``."""
        self._require_fit()
        # The profile counts rows as one class, so the labels' sizes cannot be read from it.
        bare = copy(self)
        bare._profile = None
        return monitoring.with_label_facts(ModelDescription.of(bare), self)

    def next_to_label(self, X: Any, count: int = 100) -> NDArray[np.intp]:
        """Refused: rows are ranked by the doubt about their one class."""
        raise InputError(
            "next_to_label ranks rows by the doubt about their one class, and this model gives "
            "several labels a row. Choose rows whose predict_proba is near thresholds_."
        )

    @property
    def decision_(self) -> dict[str, Any]:
        self._fitted_encoder()
        goals = self.label_goals_
        figures = {"rows": self.label_sizes_, "threshold": self.thresholds_}
        figures |= held_out_figures(self.held_out_, self.thresholds_)
        entries = [
            {"label": label, "goal": goals.describe(code)}
            | {
                name: None if np.isnan(it[code]) else float(it[code])
                for name, it in figures.items()
            }
            for code, label in enumerate(plain(self.classes_))
        ]
        return {"goal": f"the best {goals.metric.title}", "labels": entries}

    def explain(self, X: Any, top: int = 5, labels: Any = None) -> list[Any]:
        """For each row, ``{label: reasons}``: up to ``top`` features that spoke most for each.

        The labels are the predicted ones, unless ``labels`` gives some for each row.
        """
        parsed = self._parse(X)
        sets = self._predicted(parsed) if labels is None else LabelSets.of(labels, self.form_)
        check_length("labels", len(sets), len(parsed))
        sets = sets.over(self.classes_)
        rows, codes = sets.matrix.nonzero()
        named, answers = sets.labels[codes], [dict[Any, Any]() for _ in range(len(sets))]
        if len(rows):
            reasons = super().explain(parsed.take(rows), top, named)
            for row, label, found in zip(rows, named.tolist(), reasons, strict=True):
                answers[row][label] = found
        return answers

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        features = self._scored_form(features)
        shares = self.calibration_.slopes[: len(self.scorers_), codes].clip(1e-3)
        parts = (
            scorer.contributions(features, codes) * share[:, None]
            for scorer, share in zip(self.scorers_, shares / shares.sum(axis=0), strict=True)
        )
        return sp.csr_array(sum(parts))

    def class_effects(self, code: int) -> NDArray[np.float64]:
        """Of the linear model."""
        return self._linear().effects(code, self._scored_input)

    def feature_gains(self) -> NDArray[np.float64]:
        """Of the linear model."""
        return self._linear().gains(self._scored_input)

    def _linear(self) -> LinearScorer:
        linear = self.scorers_[0]
        assert isinstance(linear, LinearScorer)
        return linear

    def _predicted(self, X: Any) -> LabelSets:
        features = self._encode(X)
        parts = blocks(len(features), _CELLS_AT_ONCE // len(self.classes_)) or [slice(0, 0)]
        found = [self.labels_at(self.predict_proba(features.part(rows))) for rows in parts]
        return replace(found[0], matrix=sp.vstack([it.matrix for it in found], format="csr"))

    def _goals(self, labels: NDArray[Any]) -> LabelGoals:
        return LabelGoals.of(labels, self.metric, **{it: getattr(self, it) for it in LABEL_GOALS})

    def _set_thresholds(self, goals: LabelGoals) -> None:
        self.label_goals_ = goals
        self.thresholds_ = goals.thresholds(self.held_out_, self.classes_)
        self.thresholds_[self.label_sizes_ == 0] = NEVER

    def _learn(self, examples: MultiLabelExamples, rng: np.random.Generator) -> None:
        # A row has no one class, so the profile counts all rows together.
        rows = self._begin_fit(replace(examples.rows, codes=np.zeros(len(examples), np.int32)))
        sets = examples.sets
        self._describe_input(sets.labels, self.encoder_)
        self.form_, self.label_columns_, self.label_separator_ = sets.form, list[str](), ""
        self._read_as_terms(holds_counts(rows.features))
        weights = np.ones(len(rows)) if rows.weights is None else mean_one(rows.weights)
        training = Training(self._scored_form(rows.features), sets.matrix, weights)
        self.label_sizes_ = training.label_sizes
        self.scorers_, self.calibration_, self.held_out_ = cross_fit(
            examples, training, self.validation, rng, self.n_jobs
        )

    def _read_as_terms(self, wanted: bool) -> None:
        self._as_terms, self._scored_input = wanted, self.encoder_
        if wanted:
            levels = self.encoder_.levels
            no_rows = Features(np.empty((0, len(levels))), levels, empty_block(0), False)
            self._scored_input = Encoder()
            self._scored_input.pass_through(as_terms(no_rows))

    def _scored_form(self, features: Features) -> Features:
        return as_terms(features) if self._as_terms else features

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            # The base class reads "profile" as counts by class.
            "profile": None,
            "row_profile": self._profile and self._profile.to_state(),
            "form": self.form_,
            "label_columns": self.label_columns_,
            "label_separator": self.label_separator_,
            "label_sizes": self.label_sizes_,
            "as_terms": self._as_terms,
            "scorers": [{"name": it.name} | it.to_state() for it in self.scorers_],
            "calibration": self.calibration_.to_state(),
            "held_out": self.held_out_.to_state(),
            "thresholds": self.thresholds_,
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        n_labels = len(self.classes_)
        self._profile = Profile.from_state(state.section("row_profile"), self.encoder_, 1)
        self.label_goals_ = self._goals(self.classes_)
        self.form_ = state.value("form", str)
        state.require(self.form_ in FORMS, "the form of the labels is unknown")
        self.label_columns_ = state.values("label_columns", str)
        self.label_separator_ = state.value("label_separator", str)
        self._read_as_terms(state.value("as_terms", bool))
        saved = state.sections("scorers")
        names = [each.value("name", str) for each in saved]
        state.require(names and names == list(SCORERS)[: len(names)], "the scorers are unknown")
        self.scorers_ = [
            SCORERS[name].from_state(each, self._scored_input, n_labels)
            for name, each in zip(names, saved, strict=True)
        ]
        section = state.section("calibration")
        self.calibration_ = LabelCalibration.from_state(section, len(saved), n_labels)
        self.held_out_ = HeldOutPairs.from_state(state.section("held_out"), n_labels)
        self.label_sizes_ = state.array("label_sizes", np.float64, (n_labels,))
        self.thresholds_ = state.array("thresholds", np.float64, (n_labels,))
        values = np.append(self.label_sizes_, self.thresholds_)
        state.require((np.isfinite(values) & (values >= 0)).all(), "thresholds or sizes are amiss")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags
