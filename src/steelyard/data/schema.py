"""The form of the data that a model learned from, which new data must be read to match."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

from steelyard.archive.state import Reader, State
from steelyard.data.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS
from steelyard.data.roles import Role

if TYPE_CHECKING:
    from steelyard.data.text.counting import TermCounter
    from steelyard.data.text.weighting import Weighting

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

    zones: dict[str, str] = field(default_factory=dict)
    """The time zone of each date column that has one."""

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
        return not self.sparse_width and set(self.roles.values()) <= {Role.NUMBER}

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
            "zones": [self.zones.get(name, "") for name in self.having(Role.DATE)],
        }
        if self.counter and self.weighting:
            state["text"] = {
                "n_features": self.counter.n_buckets,
                "char_ngrams": list(self.counter.char_ngrams or ()),
                "user_words": list(self.counter.user_words),
                **vars(self.weighting),
            }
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
        dates = [name for name, role in roles.items() if role is Role.DATE]
        zones = state.values("zones", str)
        state.require(len(zones) == len(dates), "each date column must have a zone")
        state.require(all(map(_is_zone, filter(None, zones))), "time zones must be known")
        zoned = {name: zone for name, zone in zip(dates, zones, strict=True) if zone}
        terms, naming = state.value("terms", bool), state.value("naming", str)
        return cls(dense, sparse, terms, roles, naming, zoned, counter, weighting)


def dense_width(role: Role) -> int:
    return len(DATE_PARTS) if role is Role.DATE else int(role in (Role.NUMBER, Role.CATEGORY))


def _is_zone(name: str) -> bool:
    import polars as pl

    try:
        pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(name)
    except pl.exceptions.PolarsError:
        return False
    return True


def _text_settings(state: Reader) -> "tuple[TermCounter, Weighting]":
    from steelyard.data.text.vectorizer import TextVectorizer

    text = state.section("text")
    vectorizer = TextVectorizer(text.value("n_features", int)).set_params(
        char_ngrams=text.values("char_ngrams", int) or None,
        user_words=text.values("user_words", str),
        sublinear_tf=text.value("sublinear_tf", bool),
        damp_rare=text.value("damp_rare", bool),
    )
    return vectorizer.term_counter(), vectorizer.weighting()
