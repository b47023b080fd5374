"""Which forests the experiment fits."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from steelyard.runtime.errors import InputError


class Treatment(StrEnum):
    ORIGINAL = "original"
    IMBALANCED = "imbalanced"
    ARSA_BM = "ARSA-BM"
    OVERSAMPLING = "random oversampling"
    UNDERSAMPLING = "random undersampling"
    SMOTE = "SMOTE"
    SAMPLED_SMOTE = "SMOTE, sampled step"
    CLASS_WEIGHTS = "class weights"
    MOVED_THRESHOLD = "moved threshold"


PAPER_METHODS = (Treatment.ORIGINAL, Treatment.IMBALANCED, Treatment.ARSA_BM)
RATIOS = (10, 50, 100)
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
TARGETS = ("centre", "local", "neighbour")
STEPS = ("sampled", "shared", "support", "literal")
SWEEP_RATIO = 50
"""The imbalance at which thresholds and readings of createNew are compared."""

_SIZES = (100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000)
_READINGS_SIZE = 5000
"""The literal step fills each new row with a whole vocabulary, which bounds the size."""


class Run(NamedTuple):
    """One forest, but for its repeat. The last three fields are ARSA-BM's parameters."""

    size: int
    ratio: int
    method: Treatment
    threshold: float = 1.0
    target: str = "centre"
    step: str = "sampled"

    @classmethod
    def of(cls, size: int, ratio: int, method: Treatment) -> "Run":
        return cls(size, 1 if method is Treatment.ORIGINAL else ratio, method)


@dataclass(frozen=True)
class Plan:
    n_rows: int
    n_classes: int
    ratio: int = 10
    repeats: int = 5
    trees: int = 250
    max_depth: int = 10
    seed: int = 0
    extended: bool = True
    """Whether to go beyond the paper."""

    def __post_init__(self) -> None:
        if self.n_classes < 2:
            raise InputError("The corpus has only one class. Give it a subfolder for each class.")
        if self.n_rows < 5 * self.n_classes:
            raise InputError(
                f"{self.n_rows} documents are too few for an experiment on {self.n_classes} "
                "classes. Give it at least five a class."
            )

    @property
    def sizes(self) -> list[int]:
        """Of the corpus before its 7:3 split. A size close to the whole would add nothing."""
        return [size for size in _SIZES if size < 0.8 * self.n_rows] + [self.n_rows]

    @property
    def methods(self) -> tuple[Treatment, ...]:
        return tuple(Treatment) if self.extended else PAPER_METHODS

    @property
    def ratios(self) -> list[int]:
        return sorted({self.ratio, *RATIOS})

    @property
    def readings_size(self) -> int:
        return min(self.n_rows, _READINGS_SIZE)

    def by_size(self, method: Treatment) -> list[Run]:
        return [Run.of(size, self.ratio, method) for size in self.sizes]

    def by_ratio(self, method: Treatment) -> list[Run]:
        return [Run.of(self.n_rows, ratio, method) for ratio in self.ratios]

    def by_threshold(self) -> list[Run]:
        return [Run(self.n_rows, SWEEP_RATIO, Treatment.ARSA_BM, value) for value in THRESHOLDS]

    def by_target(self, step: str) -> list[Run]:
        size = self.readings_size
        return [Run(size, SWEEP_RATIO, Treatment.ARSA_BM, 1.0, target, step) for target in TARGETS]

    def paper_runs(self) -> list[tuple[int, Run]]:
        return self._repeated([run for method in PAPER_METHODS for run in self.by_size(method)])

    def further_runs(self) -> list[tuple[int, Run]]:
        if not self.extended:
            return []
        runs = [run for method in Treatment for run in self.by_size(method) + self.by_ratio(method)]
        runs += self.by_threshold()
        runs += [run for step in STEPS for run in self.by_target(step)]
        runs += [Run.of(self.readings_size, SWEEP_RATIO, method) for method in PAPER_METHODS]
        in_paper = set(self.paper_runs())
        return [item for item in self._repeated(runs) if item not in in_paper]

    def _repeated(self, runs: list[Run]) -> list[tuple[int, Run]]:
        """Sorted, so that runs on the same documents follow one another."""
        return list(product(range(self.repeats), sorted(set(runs))))
