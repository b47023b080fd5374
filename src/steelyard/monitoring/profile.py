"""What a model keeps of its training: column counts, class sizes, test figures and version."""

from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.encoder import Encoder
from steelyard.features.parsed import Parsed
from steelyard.metrics.confusion import Values
from steelyard.metrics.result import Evaluation
from steelyard.monitoring.columns import MISSING, QUANTILES, ColumnBins, ColumnCounts
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.by_class import thinned

SAMPLE_ROWS = 10_000
_FEWEST_ROWS = 500
_SAMPLE_CELLS = 2**18
_STRATA = 6


@dataclass(frozen=True)
class HeldOutFigures:
    """How the training method did on held-out rows, under the goal that it had then."""

    validation: str
    goal: str
    figures: dict[str, list[float]]
    """By metric: the value, and the ends of its 95% interval."""

    @classmethod
    def of(cls, result: Evaluation, validation: str, goal: str, metric: str) -> Self:
        names = dict.fromkeys([*result.headline, "precision", "recall", metric])
        figures = {
            name: [value, *ends]
            for name in names
            if (value := result.value(name)) is not None
            and (ends := result.interval(name)) is not None
            and np.isfinite(ends).all()
        }
        return cls(validation, goal, figures)

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        section = state.section("figures")
        figures = {name: section.values(name, float) for name in state.value("figures", dict)}
        valid = all(len(it) == 3 and np.isfinite(it).all() for it in figures.values())
        state.require(valid, "each held-out figure needs its interval")
        return cls(state.value("validation", str), state.value("goal", str), figures)


@dataclass(eq=False)
class Profile:
    """Counts are kept by stratum, so that they can be mixed at any class shares.

    Each of the largest classes is a stratum, and the others share one.
    """

    bins: ColumnBins
    class_rows: NDArray[np.int64]
    weighted: bool
    sampled: NDArray[np.int64]
    """Per stratum, how many of its rows were counted."""

    counts: ColumnCounts
    lone_level_shares: Values
    version: str
    held_out: HeldOutFigures | None = None

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        rows: Parsed,
        codes: Integers,
        weights: Floats | None = None,
        class_rows: Integers | None = None,
    ) -> Self:
        """Give ``class_rows`` if the rows are only a sample of the training rows."""
        counted = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        if class_rows is None:
            class_rows = np.bincount(codes[counted], minlength=int(codes.max()) + 1)
        strata = _strata(class_rows)[codes[counted]]
        most = np.clip(_SAMPLE_CELLS // _cells_a_row(rows), _FEWEST_ROWS, SAMPLE_ROWS)
        kept = thinned(strata, int(most), np.random.default_rng(0))[0]
        sample, strata = rows.take(counted[kept]), strata[kept]
        bins = ColumnBins.of(encoder, sample)
        parts = [
            sample.take(np.flatnonzero(strata == stratum))
            for stratum in range(min(len(class_rows), _STRATA))
        ]
        counts = [bins.count(it, bins.sorted_numbers(it), in_training=True).parts for it in parts]
        return cls(
            bins,
            class_rows.astype(np.int64),
            weights is not None,
            np.array([len(part) for part in parts], np.int64),
            ColumnCounts(*map(np.array, zip(*counts, strict=True))),
            bins.lone_level_shares(sample),
            _version(),
        )

    @staticmethod
    def pooled_classes(class_rows: Integers) -> NDArray[np.bool_]:
        return np.asarray(_strata(class_rows) == _STRATA - 1)

    def expected(self, class_shares: Values) -> tuple[ColumnCounts, float]:
        """The counts as shares of rows with these classes, and the effective rows behind them."""
        mix = np.bincount(_strata(self.class_rows), class_shares) * (self.sampled > 0)
        weights = mix / mix.sum() / np.maximum(self.sampled, 1)
        shares = (np.einsum("s,s...->...", weights, part) for part in self.counts.parts)
        return ColumnCounts(*shares), float(1 / (weights**2 * self.sampled).sum())

    def to_state(self) -> State:
        return {
            "bins": self.bins.to_state(),
            "class_rows": self.class_rows,
            "weighted": self.weighted,
            "sampled": self.sampled,
            "numbers": self.counts.numbers,
            "levels": self.counts.levels,
            "unknown": self.counts.unknown,
            "lone_level_shares": self.lone_level_shares,
            "version": self.version,
            "held_out": self.held_out and asdict(self.held_out),
        }

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder, n_classes: int) -> Self:
        bins = ColumnBins.from_state(state.section("bins"), encoder)
        n_strata, n_categories = min(n_classes, _STRATA), len(encoder.categories)
        class_rows = state.array("class_rows", np.int64, (n_classes,))
        sampled = state.array("sampled", np.int64, (n_strata,))
        counts = ColumnCounts(
            state.array("numbers", np.float64, (n_strata, len(bins.edges), 2 * len(QUANTILES) + 1)),
            state.array("levels", np.float64, (n_strata, n_categories, MISSING + 1)),
            state.array("unknown", np.float64, (n_strata, len(encoder.term_weights))),
        )
        lone = state.array("lone_level_shares", np.float64, (n_categories,))
        parts = class_rows, sampled, lone, *counts.parts
        in_range = all(((part >= 0) & (part < 1e15)).all() for part in parts)
        state.require(in_range and sampled.any() and class_rows.any(), "the profile is invalid")
        return cls(
            bins,
            class_rows,
            state.value("weighted", bool),
            sampled,
            counts,
            lone,
            state.value("version", str),
            HeldOutFigures.from_state(state.section("held_out")) if "held_out" in state else None,
        )


def _strata(class_rows: Integers) -> NDArray[np.intp]:
    ranks = np.argsort(np.argsort(-class_rows, kind="stable"))
    return np.minimum(ranks, _STRATA - 1)


def _cells_a_row(rows: Parsed) -> int:
    return int(rows.raw.dense.shape[1] + rows.raw.sparse.nnz // len(rows) + 1)


@cache
def _version() -> str:
    return version("steelyard")
