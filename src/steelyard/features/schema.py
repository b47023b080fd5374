"""The form of the data that a model learned from, which new data must be read to match."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from steelyard.archive.state import Reader, State
from steelyard.cells.conventions import Conventions
from steelyard.cells.roles import Role
from steelyard.runtime.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS

if TYPE_CHECKING:
    from steelyard.features.text.counting import TermCounter
    from steelyard.features.text.weighting import Weighting

DATE_PARTS = ("days since 1970", "month", "day", "weekday", "hour")
MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Schema:
    dense_width: int
    sparse_width: int = 0
    terms: bool = False

    roles: dict[str, Role] = field(default_factory=dict)
    """Of every column of a table, in order. Empty for a bare matrix."""

    naming: str = "none"
    """What the table's columns were named with: "strings", "other" labels, or "none"."""

    conventions: Conventions = field(default_factory=Conventions)
    """How cells become values: markers of a missing value, styles and time zones."""

    counter: "TermCounter | None" = None
    weighting: "Weighting | None" = None
    """These two are set if there is a text column."""

    @property
    def n_columns(self) -> int:
        return len(self.roles) or self.dense_width + self.sparse_width

    @cached_property
    def names(self) -> list[str]:
        return list(self.roles)

    @cached_property
    def needed(self) -> list[str]:
        """The columns that new data must have."""
        return [name for name, role in self.roles.items() if role is not Role.ID]

    @cached_property
    def only_numbers(self) -> bool:
        """Whether an array of numbers, as it stands, is the dense block."""
        if self.roles and self.conventions.missing_numbers:
            return False
        return not self.sparse_width and set(self.roles.values()) <= {Role.NUMBER}

    @cached_property
    def needed_roles(self) -> dict[str, Role]:
        return {name: self.roles[name] for name in self.needed}

    @cached_property
    def zones(self) -> dict[str, str]:
        """The time zone of each date column that has one."""
        zones = {name: self.conventions.style(name).zone for name in self.having(Role.DATE)}
        return {name: zone for name, zone in zones.items() if zone}

    def having(self, role: Role) -> list[str]:
        return [name for name, its_role in self.roles.items() if its_role is role]

    @cached_property
    def sources(self) -> list[str]:
        """For each column of the dense block, the column of the table that it comes from."""
        return [name for name, role in self.roles.items() for _ in range(dense_width(role))]

    @cached_property
    def category_positions(self) -> dict[str, int]:
        """Where in the dense block each category column is."""
        return {name: i for i, name in enumerate(self.sources) if self.roles[name] is Role.CATEGORY}

    def to_state(self) -> State:
        state: State = {
            "widths": [self.dense_width, self.sparse_width],
            "terms": self.terms,
            "names": self.names,
            "roles": [role.value for role in self.roles.values()],
            "naming": self.naming,
            "conventions": self.conventions.to_state(),
        }
        if self.counter and self.weighting:
            state["text"] = self.counter.to_state() | self.weighting.to_state()
        return state

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        names, spelled = state.values("names", str), state.values("roles", str)
        valid = len(set(names)) == len(names) == len(spelled) and set(spelled) <= set(Role)
        state.require(valid, "each column must have one role")
        roles = dict(zip(names, map(Role, spelled), strict=True))
        widths = state.values("widths", int)
        state.require(len(widths) == 2 and sum(widths) > 0, "there must be two widths")
        dense, sparse = widths
        within = 0 <= dense <= MAX_COLUMNS and 0 <= sparse <= MAX_SPARSE_COLUMNS
        state.require(within, "the widths must be within the limits")
        counter, weighting = _text_settings(state) if Role.TEXT in spelled else (None, None)
        if roles:
            buckets = spelled.count(Role.TEXT) * counter.n_buckets if counter else 0
            expected = [sum(map(dense_width, roles.values())), buckets]
            state.require(widths == expected, "the widths must match the columns")
        conventions = Conventions.from_state(state.section("conventions"))
        if zones := [style.zone for style in conventions.styles.values() if style.zone]:
            from steelyard.cells.zones import is_zone

            state.require(all(map(is_zone, zones)), "time zones must be known")
        terms, naming = state.value("terms", bool), state.value("naming", str)
        return cls(dense, sparse, terms, roles, naming, conventions, counter, weighting)


def dense_width(role: Role) -> int:
    return len(DATE_PARTS) if role is Role.DATE else int(role in (Role.NUMBER, Role.CATEGORY))


def _text_settings(state: Reader) -> "tuple[TermCounter, Weighting]":
    from steelyard.features.text.counting import TermCounter
    from steelyard.features.text.weighting import Weighting

    text = state.section("text")
    return TermCounter.from_state(text), Weighting.from_state(text)
