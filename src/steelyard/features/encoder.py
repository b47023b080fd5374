"""What is learned from training rows to turn them, and later rows, into Features."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.cells.matching import Spellings, is_padded
from steelyard.cells.missing import is_missing_spelling
from steelyard.cells.roles import Role
from steelyard.features.background import Background
from steelyard.features.blocks import Features
from steelyard.features.matrices import dense_block, number_features, side_by_side
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse, parse_like
from steelyard.features.schema import DATE_PARTS, Schema
from steelyard.features.statistics import ColumnStatistics, commonest
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import MAX_LEVELS

if TYPE_CHECKING:
    from steelyard.features.text.weighting import TermWeights


class Encoder:
    """Learns the levels of categories and the weights of terms. ``owner`` is named in errors."""

    schema: Schema
    levels: NDArray[np.int32]
    """As in Features."""
    categories: dict[str, dict[str, int]]
    """Per category column, the code of each level. Codes follow the levels' sorted order."""
    term_weights: "dict[str, TermWeights]"
    background: Background | None = None
    """For SHAP values. The classifier that owns this encoder sets it."""

    def __init__(self, n_jobs: int | None = -1, owner: str = "Encoder") -> None:
        self.n_jobs = n_jobs
        self.owner = owner
        self._spellings: dict[str, Spellings] = {}

    def fit(self, X: Any) -> Self:
        parsed = parse(X, n_jobs=self.n_jobs)
        if not len(parsed):
            raise InputError("There are no rows to learn from: X has 0 samples.")
        self.learn(ColumnStatistics.of(parsed))
        if not parsed.roles:
            self.levels = parsed.raw.levels.copy()
        return self

    def learn(self, statistics: ColumnStatistics) -> Self:
        self.schema, self.term_weights = statistics.schema, statistics.term_weights
        self.levels = np.zeros(self.schema.dense_width, np.int32)
        self.categories, self._spellings = {}, {}
        for name, position in self.schema.category_positions.items():
            if (n_levels := len(statistics.levels[name])) > MAX_LEVELS:
                note(
                    f"Column {name!r} has {n_levels:,} levels. "
                    f"All but the commonest {MAX_LEVELS:,} count as missing."
                )
            used = sorted(commonest(statistics.levels[name], MAX_LEVELS))
            self.categories[name] = {level: code for code, level in enumerate(used)}
            self.levels[position] = max(len(used), 1)
        return self

    def pass_through(self, features: Features) -> None:
        """Take only rows that are encoded as these are, as a member of another model does."""
        self.schema, self.levels = parse(features).schema, features.levels
        self.categories, self.term_weights = {}, {}

    def fit_transform(self, X: Any) -> Features:
        parsed = parse(X, n_jobs=self.n_jobs)
        features = self.fit(parsed).transform(parsed)
        return replace(features, schema=self.schema) if self.roles else features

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
        counted = parsed.term_counts() if self.term_weights else {}
        weighted = [self.term_weights[name].apply(counts) for name, counts in counted.items()]
        sparse = side_by_side(weighted, len(parsed))
        return Features(
            self._recode(parsed), self.levels, sparse, schema.terms, schema.vector_sizes
        )

    def parse(self, X: Any) -> Parsed:
        """Read new rows with the roles and text settings of the training rows."""
        parsed = parse_like(X, self.schema, self.n_jobs, self.owner)
        return parsed if parsed is X else self.with_unseen_noted(parsed)

    @property
    def roles(self) -> dict[str, Role]:
        return self.schema.roles

    @property
    def n_features(self) -> int:
        return self.schema.dense_width + self.schema.sparse_width

    def level_meant(self, column: str, cell: str) -> Any:
        """The training level that a cell spells, as TRUE does true and 7 does 007; or None."""
        learned = self.categories[column]
        if cell in learned:
            return cell
        if column not in self._spellings:
            self._spellings[column] = Spellings(learned)
        level = self._spellings[column].find(cell)
        if level is None or level == cell.strip():
            return level
        # Where training kept its leading zeros, 07 is not a way to write 7 or 007.
        is_other_code = is_padded(cell.strip()) and any(map(is_padded, learned))
        return None if is_other_code or is_missing_spelling(cell.strip()) else level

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
        if feature < self.schema.dense_width:
            return f"{name} (meaning)" if self.schema.naming != "none" else "(meaning)"
        words = "/".join(self.words(feature)) or f"#{self._bucket(feature)[1]}"
        alone = (
            len(self.term_weights) == 1 and self.schema.dense_width == self.schema.embedded_width
        )
        return words if alone else f"{name}: {words}"

    def whole_vectors(self, weights: Any) -> Any:
        """Weights by feature (an array, or sparse rows), with each vector's sum on its first.

        One number of a vector means nothing to a reader, so a vector is one reason.
        """
        if not self.schema.vector_spans:
            return weights
        places = np.arange(self.n_features)
        owners = places.copy()
        for span in self.schema.vector_spans.values():
            owners[span] = span.start
        shape = len(places), len(places)
        return weights @ sp.csr_array((np.ones(len(places)), (places, owners)), shape=shape)

    def to_state(self) -> State:
        return {
            "schema": self.schema.to_state(),
            "levels": self.levels,
            "categories": [{"levels": list(codes)} for codes in self.categories.values()],
            "term_weights": [weights.to_state() for weights in self.term_weights.values()],
            "background": self.background and self.background.to_state(),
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
        if "background" in state:
            section = state.section("background")
            self.background = Background.from_state(section, self.levels, schema.sparse_width)
        if schema.counter and schema.weighting:
            from steelyard.features.text.weighting import TermWeights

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

    def _recode(self, parsed: Parsed) -> Floats:
        """From positions among the parsed rows' levels to positions among the learned ones."""
        dense = parsed.raw.dense
        if len(dense) == 1:
            return self._recode_row(dense[0].tolist(), parsed)
        for name, position in self.schema.category_positions.items():
            learned, levels = self.categories[name], parsed.levels[name]
            codes = [learned.get(self.level_meant(name, level), np.nan) for level in levels]
            if codes == list(range(len(levels))):
                continue
            if dense is parsed.raw.dense:
                dense = dense.copy(order="K")
            positions = np.fmin(dense[:, position], len(levels)).astype(np.intp)
            dense[:, position] = np.array([*codes, np.nan], dense.dtype)[positions]
        return dense

    def _recode_row(self, row: list[float], parsed: Parsed) -> Floats:
        """For one row, a list is several times quicker than an array."""
        for name, position in self.schema.category_positions.items():
            if not math.isnan(row[position]):
                level = self.level_meant(name, parsed.levels[name][int(row[position])])
                row[position] = self.categories[name].get(level, math.nan)
        return np.array([row], parsed.raw.dense.dtype)

    def with_unseen_noted(self, parsed: Parsed) -> Parsed:
        """The same rows, after a note on each column with levels that training lacked."""
        for name, learned in self.categories.items():
            others = [cell for cell in parsed.levels[name] if cell not in learned]
            if not others:
                continue
            meant = {cell: self.level_meant(name, cell) for cell in others}
            if padded := [level for level in meant.values() if level and is_padded(level)]:
                note(
                    f"Column {name!r} has lost its leading zeros. Its codes are read as those in "
                    f"training, such as {padded[0]!r}."
                )
            unseen = [
                cell for cell in others if not (meant[cell] or is_missing_spelling(cell.strip()))
            ]
            if unseen:
                note(
                    f"Column {name!r} has levels not seen in training, which count as missing: "
                    f"{quoted(unseen, 3)}."
                )
        return parsed
