"""What a fitted model's rule promises about new rows."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from steelyard.decisions.thresholds import RISK

Kind = Literal["min_recall", "min_precision", "max_error", "alerts"]
_FIGURES = {
    "min_recall": "recall",
    "min_precision": "precision",
    "max_error": "error among answered rows",
    "alerts": "share of rows flagged",
}


@dataclass(frozen=True)
class Promise:
    """One entry of a fitted model's ``promises_``. Printed, it is a sentence.

    Attributes
    ----------
    goal : "min_recall", "min_precision", "max_error" or "alerts"
    label : the class that it is about; None for "max_error"
    asked, promised : float
        The figure that was stated, and the one that the held-out rows support.
    rows : the independent held-out rows behind it
    """

    goal: Kind
    label: Any
    asked: float
    promised: float
    rows: int

    @property
    def figure(self) -> str:
        """What is measured, in words."""
        return _FIGURES[self.goal]

    @property
    def is_floor(self) -> bool:
        """Whether the figure is to be at least ``promised``, and not at most."""
        return self.goal in ("min_recall", "min_precision")

    @property
    def confidence(self) -> float | None:
        """None for a budget, which is met on the held-out rows and varies on new ones."""
        return None if self.goal == "alerts" else 1 - RISK

    @property
    def as_asked(self) -> bool:
        """Whether the goal could be promised in full."""
        shortfall = self.asked - self.promised if self.is_floor else self.promised - self.asked
        return shortfall < 1e-4

    def to_dict(self) -> dict[str, Any]:
        derived = ("figure", "is_floor", "confidence", "as_asked")
        return asdict(self) | {name: getattr(self, name) for name in derived} | {"text": str(self)}

    def __str__(self) -> str:
        if self.confidence is None:
            return f"At most about {self.promised * 100:.3g}% of rows are flagged as {self.label}."
        what = f"{self.figure} on {self.label}" if self.is_floor else f"the {self.figure}"
        return (
            f"With {self.confidence:.0%} confidence, {what} is at "
            f"{'least' if self.is_floor else 'most'} {self.promised:g}, "
            f"by {self.rows:,} held-out rows."
            + ("" if self.as_asked else f" That falls short of the {self.asked:g} asked for.")
        )
