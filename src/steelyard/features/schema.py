"""The form of the data that a model learned from, which new data must be read to match."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from steelyard.archive.state import Reader, State
from steelyard.cells.conventions import Conventions
from steelyard.cells.roles import Role
from steelyard.runtime.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS

if TYPE_CHECKING:
    from steelyard.embeddings.encoder import SentenceEncoder
    from steelyard.features.text.counting import TermCounter
    from steelyard.features.text.weighting import Weighting

DATE_PARTS = ("days since 1970", "month", "day", "weekday", "hour")
MICROSECONDS_A_DAY = 86_400e6
# A shorter vector, such as a point on a map, is learned as plain numbers are.
_LONG_VECTOR = 16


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

    vector_widths: dict[str, int] = field(default_factory=dict)
    """Of each vector column, in order."""

    sentence_encoder: "SentenceEncoder | None" = None
    """If set, each text column also gives a vector, its embedding."""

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
        widths = [(name, dense_width(role)) for name, role in self.roles.items()]
        return [name for name, width in [*widths, *self._vectors.items()] for _ in range(width)]

    @cached_property
    def _vectors(self) -> dict[str, int]:
        """The widths in the dense block's order: short vectors, long ones, then embeddings."""
        own = dict(sorted(self.vector_widths.items(), key=lambda it: it[1] >= _LONG_VECTOR))
        if self.sentence_encoder is None:
            return own
        return own | dict.fromkeys(self.having(Role.TEXT), self.sentence_encoder.width)

    @cached_property
    def vector_sizes(self) -> tuple[int, ...]:
        """As ``vectors`` in Features."""
        return tuple(
            width
            for name, width in self._vectors.items()
            if width >= _LONG_VECTOR or self.roles[name] is Role.TEXT
        )

    @cached_property
    def vector_spans(self) -> dict[str, slice]:
        """Where in the dense block each vector column, and each text's embedding, is."""
        starts = {name: self.sources.index(name) for name in self._vectors}
        return {name: slice(at, at + self._vectors[name]) for name, at in starts.items()}

    @property
    def embedded_width(self) -> int:
        """How many of the dense block's last columns are embeddings of texts."""
        return sum(self._vectors.values()) - sum(self.vector_widths.values())

    def embedded_by(self, encoder: "SentenceEncoder | None") -> Self:
        added = len(self.having(Role.TEXT)) * encoder.width if encoder else 0
        width = self.dense_width - self.embedded_width + added
        return replace(self, dense_width=width, sentence_encoder=encoder)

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
        if self.vector_widths:
            state["vector_widths"] = list(self.vector_widths.values())
        if self.sentence_encoder:
            state["sentence_encoder"] = self.sentence_encoder.to_state()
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
        vector_widths, encoder = _vector_widths(state, roles), _sentence_encoder(state, roles)
        if roles:
            embedded = spelled.count(Role.TEXT) * encoder.width if encoder else 0
            in_vectors = sum(vector_widths.values()) + embedded
            buckets = spelled.count(Role.TEXT) * counter.n_buckets if counter else 0
            expected = [sum(map(dense_width, roles.values())) + in_vectors, buckets]
            state.require(widths == expected, "the widths must match the columns")
        conventions = Conventions.from_state(state.section("conventions"))
        if zones := [style.zone for style in conventions.styles.values() if style.zone]:
            from steelyard.cells.zones import is_zone

            state.require(all(map(is_zone, zones)), "time zones must be known")
        terms, naming = state.value("terms", bool), state.value("naming", str)
        settings = conventions, counter, weighting, vector_widths, encoder
        return cls(dense, sparse, terms, roles, naming, *settings)


def dense_width(role: Role) -> int:
    """Not counting vectors, which follow all other columns."""
    return len(DATE_PARTS) if role is Role.DATE else int(role in (Role.NUMBER, Role.CATEGORY))


def _vector_widths(state: Reader, roles: dict[str, Role]) -> dict[str, int]:
    names = [name for name, role in roles.items() if role is Role.VECTOR]
    widths = state.values("vector_widths", int) if names else []
    valid = len(widths) == len(names) and all(width > 0 for width in widths)
    state.require(valid, "each vector column must have a width")
    return dict(zip(names, widths, strict=True))


def _sentence_encoder(state: Reader, roles: dict[str, Role]) -> "SentenceEncoder | None":
    if "sentence_encoder" not in state:
        return None
    from steelyard.embeddings.encoder import SentenceEncoder

    state.require(Role.TEXT in roles.values(), "embeddings need a text column")
    return SentenceEncoder.from_state(state.section("sentence_encoder"))


def _text_settings(state: Reader) -> "tuple[TermCounter, Weighting]":
    from steelyard.features.text.counting import TermCounter
    from steelyard.features.text.weighting import Weighting

    text = state.section("text")
    return TermCounter.from_state(text), Weighting.from_state(text)
