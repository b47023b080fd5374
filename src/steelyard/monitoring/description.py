"""What a model is: its columns, classes, goal, training figures and version."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from steelyard.cells.matching import plain
from steelyard.monitoring.drift import reliance_of
from steelyard.monitoring.profile import HeldOutFigures, Profile


@dataclass(frozen=True)
class ModelDescription:
    """What a model did not keep is None, as its version and rows are in a format-1 file."""

    model: str
    members: dict[str, float] | None
    version: str | None
    label: str | None
    n_columns: int
    columns: dict[str, dict[str, Any]]
    """By name: the role, and the share of the importances."""

    classes: dict[str, int | None]
    """The training rows of each."""

    positive: Any
    goal: str | None
    threshold: float | None
    training: HeldOutFigures | None
    retuned: bool
    """Whether the goal has changed since the training figures were measured."""

    has_profile: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        profile: Profile | None = model._profile
        labels, reliance = plain(model.classes_), reliance_of(model)
        schema = model.encoder_.schema if hasattr(model, "encoder_") else None
        deciding = hasattr(model, "goal_")
        rows = profile.class_rows.tolist() if profile else [None] * len(labels)
        training = profile.held_out if profile else None
        file = schema.conventions.file if schema else None
        return cls(
            type(model).__name__,
            getattr(model, "choice_", {}).get("members"),
            profile.version if profile else None,
            file.label if file else None,
            getattr(model, "n_features_in_", 0),
            {
                name: {"role": role.value, "reliance": reliance.get(name)}
                for name, role in (schema.roles if schema else {}).items()
            },
            dict(zip(map(str, labels), rows, strict=True)),
            model.positive_ if deciding else None,
            model.goal_.describe(model.classes_) if deciding else None,
            model.threshold_ if deciding else None,
            training,
            bool(training and deciding and training.goal != goal_in_full(model)),
            profile is not None,
        )

    def to_dict(self) -> dict[str, Any]:
        facts = asdict(self)
        if self.training:
            facts["training"]["figures"] = {
                name: {"value": value, "interval": ends}
                for name, (value, *ends) in self.training.figures.items()
            }
        return facts


def goal_in_full(model: Any) -> str:
    """Differs whenever `retune` has changed the goal, so that older figures no longer apply."""
    goal = model.goal_
    parts = [goal.describe(model.classes_)]
    if goal.costs is not None:
        parts.append(f"mistakes cost {goal.costs.fixed.sum():g} in all")
        if goal.costs.per_amount.any():
            parts[-1] += f" and {goal.costs.per_amount.sum():g} times the amount"
    if goal.stated_shares:
        parts.append(f"the rarest class is {100 * goal.shares.min():.3g}% of rows")
    return "; ".join(parts)


def keep_figures(model: Any, result: Any, validation: str) -> None:
    """Record in a tuned model's profile how its method did on held-out rows."""
    if model._profile:
        goal, metric = goal_in_full(model), model.goal_.metric.name
        model._profile.held_out = HeldOutFigures.of(result, validation, goal, metric)
