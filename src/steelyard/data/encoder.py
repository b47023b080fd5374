"""What is learned from training rows to turn them, and later rows, into Features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.data.features import Features, Floats
from steelyard.data.limits import MAX_LEVELS
from steelyard.data.matrices import dense_block, number_features, side_by_side
from steelyard.data.parsed import Parsed, parse, parse_like
from steelyard.data.roles import Role
from steelyard.data.schema import DATE_PARTS, Schema
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.threads import blocks

if TYPE_CHECKING:
    from steelyard.data.text.weighting import TermWeights


class Encoder:
    """Learns the levels of categories and the weights of terms. ``owner`` is named in errors."""

    schema: Schema
    levels: NDArray[np.int32]
    """As in Features."""
    categories: dict[str, dict[str, int]]
    """Per category column, the code of each level. Codes follow the levels' sorted order."""
    term_weights: "dict[str, TermWeights]"

    def __init__(self, n_jobs: int | None = -1, owner: str = "Encoder") -> None:
        self.n_jobs = n_jobs
        self.owner = owner

    def fit(self, X: Any) -> Self:
        parsed = parse(X, n_jobs=self.n_jobs)
        if not len(parsed):
            raise InputError("There are no rows to learn from: X has 0 samples.")
        self.schema, self.levels = parsed.schema, parsed.raw.levels.copy()
        self.categories, self.term_weights = {}, {}
        for name, position in self.schema.category_positions.items():
            used = _used_levels(name, parsed.raw.dense[:, position], parsed.levels[name])
            self.categories[name] = {level: code for code, level in enumerate(used)}
            self.levels[position] = max(len(used), 1)
        if weighting := self.schema.weighting:
            from steelyard.data.text.weighting import TermWeights

            for name, counts in self._term_counts(parsed).items():
                vocabulary = parsed.vocabularies.get(name)
                self.term_weights[name] = TermWeights.learn(weighting, counts, vocabulary)
        self._refuse_infinity(parsed.raw)
        return self

    def fit_transform(self, X: Any) -> Features:
        parsed = parse(X, n_jobs=self.n_jobs)
        return self.fit(parsed).transform(parsed)

    def transform(self, X: Any) -> Features:
        """Features pass through, as rows that are already encoded."""
        schema = self.schema
        is_floats = type(X) is np.ndarray and X.dtype.kind == "f"
        if is_floats and X.shape[1:] == self.levels.shape and schema.only_numbers:
            X = number_features(dense_block(X))
        if isinstance(X, Features):
            same_levels = X.levels.tobytes() == self.levels.tobytes()
            if not same_levels or X.sparse.shape[1] != schema.sparse_width:
                raise InputError(
                    f"These rows are not encoded as those that {self.owner} learned from."
                )
            return X
        parsed = self.parse(X)
        if not (self.categories or self.term_weights):
            return self.transform(parsed.raw)
        weighted = [
            self.term_weights[name].apply(counts)
            for name, counts in self._term_counts(parsed).items()
        ]
        sparse = side_by_side(weighted, len(parsed))
        return Features(self._recode(parsed), self.levels, sparse, schema.terms)

    def parse(self, X: Any) -> Parsed:
        """Read new rows with the roles and text settings of the training rows."""
        parsed = parse_like(X, self.schema, self.n_jobs, self.owner)
        if parsed is not X:
            self._note_unseen(parsed)
        return parsed

    @property
    def roles(self) -> dict[str, Role]:
        return self.schema.roles

    @property
    def n_features(self) -> int:
        return self.schema.dense_width + self.schema.sparse_width

    def source(self, feature: int) -> str:
        """The column of the input that a feature comes from."""
        schema = self.schema
        if not schema.roles:
            return f"x{feature}"
        if feature < schema.dense_width:
            return schema.sources[feature]
        return self._bucket(feature)[0]

    def words(self, feature: int) -> list[str]:
        """The words that matter in a feature's bucket, commonest first; none if it is no term."""
        if not self.term_weights or feature < self.schema.dense_width:
            return []
        name, bucket = self._bucket(feature)
        return self.term_weights[name].vocabulary.words(bucket)

    def feature_name(self, feature: int) -> str:
        """Such as "age", "opened (month)", "goal/keeper", or "title: goal" among other columns."""
        name = self.source(feature)
        role = self.roles.get(name)
        if role is Role.DATE:
            return f"{name} ({DATE_PARTS[feature - self.schema.sources.index(name)]})"
        if role is not Role.TEXT:
            return name
        words = "/".join(self.words(feature)) or f"#{self._bucket(feature)[1]}"
        alone = len(self.term_weights) == 1 and not self.schema.dense_width
        return words if alone else f"{name}: {words}"

    def to_state(self) -> State:
        return {
            "schema": self.schema.to_state(),
            "levels": self.levels,
            "categories": [{"levels": list(codes)} for codes in self.categories.values()],
            "term_weights": [weights.to_state() for weights in self.term_weights.values()],
        }

    @classmethod
    def from_state(cls, state: Reader, n_jobs: int | None = -1, owner: str = "Encoder") -> Self:
        self = cls(n_jobs, owner)
        self.schema = schema = Schema.from_state(state.section("schema"))
        self.levels = state.array("levels", np.int32, (schema.dense_width,))
        within = (self.levels >= 0) & (self.levels <= MAX_LEVELS)
        state.require(within.all(), "level counts must be within the limit")
        saved = state.sections("categories")
        state.require(len(saved) == len(schema.category_positions), "each category needs levels")
        self.categories, self.term_weights = {}, {}
        expected = np.zeros_like(self.levels)
        for (name, position), section in zip(schema.category_positions.items(), saved, strict=True):
            levels = section.values("levels", str)
            state.require(levels == sorted(set(levels)), "levels must be sorted and distinct")
            self.categories[name] = {level: code for code, level in enumerate(levels)}
            expected[position] = max(len(levels), 1)
        matching = not schema.roles or np.array_equal(expected, self.levels)
        state.require(matching, "level counts must match the levels")
        if schema.counter and schema.weighting:
            from steelyard.data.text.weighting import TermWeights

            names, saved = schema.having(Role.TEXT), state.sections("term_weights")
            state.require(len(names) == len(saved), "each text column needs weights")
            for name, section in zip(names, saved, strict=True):
                self.term_weights[name] = TermWeights.from_state(
                    section, schema.weighting, schema.counter.n_buckets
                )
        return self

    def _bucket(self, feature: int) -> tuple[str, int]:
        names = list(self.term_weights)
        width = self.schema.sparse_width // len(names)
        column, bucket = divmod(feature - self.schema.dense_width, width)
        return names[column], int(bucket)

    def _term_counts(self, parsed: Parsed) -> dict[str, sp.csr_array]:
        names, counts = self.schema.having(Role.TEXT), parsed.raw.sparse
        if len(names) <= 1:
            return dict.fromkeys(names, counts)
        width = counts.shape[1] // len(names)
        return {name: counts[:, i * width : (i + 1) * width] for i, name in enumerate(names)}

    def _recode(self, parsed: Parsed) -> Floats:
        """From positions among the parsed rows' levels to positions among the learned ones."""
        dense = parsed.raw.dense
        for name, position in self.schema.category_positions.items():
            learned, levels = self.categories[name], parsed.levels[name]
            codes = [learned.get(level, np.nan) for level in levels]
            if codes == list(range(len(levels))):
                continue
            if dense is parsed.raw.dense:
                dense = dense.copy(order="K")
            positions = np.fmin(dense[:, position], len(levels)).astype(np.intp)
            dense[:, position] = np.array([*codes, np.nan], dense.dtype)[positions]
        return dense

    def _note_unseen(self, parsed: Parsed) -> None:
        for name, learned in self.categories.items():
            if unseen := [level for level in parsed.levels[name] if level not in learned]:
                note(
                    f"Column {name!r} has levels not seen in training, which count as missing: "
                    f"{quoted(unseen, 3)}."
                )

    def _refuse_infinity(self, features: Features) -> None:
        if _has_infinity(features.dense):
            feature = np.isinf(features.dense).any(axis=0).argmax()
        elif _has_infinity(features.sparse.data):
            first = np.isinf(features.sparse.data).argmax()
            feature = features.dense.shape[1] + features.sparse.indices[first]
        else:
            return
        raise InputError(
            f"Column {self.source(int(feature))!r} contains infinity. "
            "Replace it with a large number, or with NaN for a missing value."
        )


def _used_levels(name: str, codes: Floats, levels: Sequence[str]) -> list[str]:
    # fmin sends missing values to one more level, which is dropped.
    counts = np.bincount(np.fmin(codes, len(levels)).astype(np.intp))[: len(levels)]
    used = np.flatnonzero(counts)
    if len(used) > MAX_LEVELS:
        note(
            f"Column {name!r} has {len(used):,} levels. "
            f"All but the commonest {MAX_LEVELS:,} count as missing."
        )
        used = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
    return [levels[position] for position in used.tolist()]


def _has_infinity(values: Floats) -> bool:
    flat = values.ravel(order="K")
    return any(np.isinf(flat[part]).any() for part in blocks(len(flat), 2**18))
