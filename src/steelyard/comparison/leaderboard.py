"""What a comparison of remedies found, and what can be concluded from it."""

from dataclasses import dataclass, field
from typing import Any

from steelyard.metrics.registry import Metric
from steelyard.metrics.result import Evaluation
from steelyard.runtime.output import PathLike
from steelyard.validation.leaks import Leak

NOTHING = "nothing"
THRESHOLD_ONLY = "forest"
_BASELINES = {NOTHING: "doing nothing", THRESHOLD_ONLY: "only moving the threshold"}


@dataclass(frozen=True, eq=False)
class Entry:
    """One method's line on a `Leaderboard`.

    Attributes
    ----------
    score, interval
        The metric on all held-out rows, and its 95% interval. None where undefined.
    gap, gap_interval
        The score less the leader's, and its paired interval, widened for the number of methods.
    beats
        The methods that it is better than by more than noise.
    seconds
        To fit on one split and score it.
    """

    method: str
    description: str
    score: float | None
    interval: tuple[float, float] | None
    gap: float | None
    gap_interval: tuple[float, float] | None
    beats: list[str]
    seconds: float
    evaluation: Evaluation

    @property
    def within_noise(self) -> bool:
        """Whether these rows fail to show that it is worse than the leader."""
        if self.gap_interval is None:
            return self.score is not None
        return self.gap_interval[0] <= 0 <= self.gap_interval[1]

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "evaluation"}
        return figures | {
            "within_noise": self.within_noise,
            "evaluation": self.evaluation.to_dict(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard:
    """What `compare` returns. Index it by rank or by name; it prints, and shows in notebooks.

    Attributes
    ----------
    entries : list of Entry, best first
    skipped : dict
        Why each method that could not run did not.
    leaks : list of Leak
    """

    metric: Metric
    validation: str
    entries: list[Entry]
    skipped: dict[str, str]
    leaks: list[Leak] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, key: int | str) -> Entry:
        if isinstance(key, str):
            return {entry.method: entry for entry in self.entries}[key]
        return self.entries[key]

    @property
    def metric_title(self) -> str:
        return self.metric.title[0].upper() + self.metric.title[1:]

    @property
    def best(self) -> Entry:
        return self.entries[0]

    @property
    def is_noise(self) -> bool:
        """Whether no method is clearly better than another."""
        return not any(entry.beats for entry in self.entries)

    def verdict(self) -> list[tuple[str, str]]:
        """Sentences, each after its tone: good, warning or plain. Leaks come first."""
        grave = [("warning", leak.message) for leak in self.leaks if leak.kind != "copies"]
        return grave + self._conclusions()

    def _conclusions(self) -> list[tuple[str, str]]:
        best, others = self.best.method, self.entries[1:]
        if self.best.score is None:
            return [
                ("warning", f"{self.metric.title} is undefined on these rows for every method.")
            ]
        if not others:
            return [("plain", f"Only {best} was run, so there is nothing to compare it with.")]
        if self.is_noise:
            noise = "The differences are noise: these rows show no method to be worse than another."
            return [
                ("warning", noise),
                ("plain", "Choose by time, or add rows of the rare classes."),
            ]
        level = [entry.method for entry in others if entry.within_noise]
        lines = [("good", f"{best} is clearly ahead of every other method.")]
        if level:
            lines = [("plain", f"{best} leads, but its lead over {', '.join(level)} is noise.")]
        for name, what in _BASELINES.items():
            better = [entry.method for entry in self.entries if name in entry.beats]
            if better:
                lines.append(("good", f"Clearly better than {what}: {', '.join(better)}."))
            elif any(entry.method == name for entry in self.entries):
                lines.append(("warning", f"No remedy is clearly better than {what}."))
        return lines

    def to_dict(self) -> dict[str, Any]:
        """JSON values."""
        return {
            "metric": self.metric.name,
            "validation": self.validation,
            "best": self.best.method,
            "differences_are_noise": self.is_noise,
            "verdict": [text for _, text in self.verdict()],
            "methods": [entry.to_dict() for entry in self.entries],
            "skipped": self.skipped,
            "leaks": [leak.to_dict() for leak in self.leaks],
        }

    def to_frame(self) -> Any:
        """A Polars frame with a row for each method."""
        import polars as pl

        return pl.DataFrame(
            [entry.to_dict() | {"evaluation": None} for entry in self.entries]
        ).drop("evaluation")

    def write_report(self, path: PathLike, title: str = "Remedies compared") -> None:
        """Write one self-contained HTML page."""
        from steelyard.comparison.display import write_leaderboard

        write_leaderboard(self, path, title)

    def __repr__(self) -> str:
        from steelyard.comparison.display import leaderboard_text

        return leaderboard_text(self)

    def _repr_html_(self) -> str:
        from steelyard.comparison.display import leaderboard_notebook

        return leaderboard_notebook(self)
