"""What each column of a table is for, and how that is told from its type and values."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from steelyard.runtime.errors import InputError, note, quoted

if TYPE_CHECKING:
    import polars as pl


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "date"
    VECTOR = "vector"
    ID = "id"


_SAMPLE_ROWS = 2000
_ROWS_TO_TELL_AN_ID = 20
_NEARLY_ALL = 0.95
"""A column that is this much numbers or dates is one; reading it will name the odd cell."""
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid)$|^id[^a-z]|^(index|idx|row|row.?(id|no|num|number))$"
    r"|^unnamed: 0$)|[a-z](Id|ID)$|[编序单]号$"
)
_TEXT_NAME = re.compile(
    r"(?i)(comment|feedback|message|remark|review|\btext|_text)s?$|评论|评价|留言"
)
_WORD = r"\p{Han}{1,2}|[\p{Hiragana}\p{Katakana}\p{Thai}]{1,4}|[^\s\p{Han}]+"
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$"


def infer_roles(
    frame: "pl.DataFrame", overrides: Mapping[str, Role | str] | None = None
) -> dict[str, Role]:
    """A role for every column, in order. A note names the columns set aside as IDs."""
    given = checked_roles(overrides or {}, frame.columns)
    roles = {column.name: given.get(column.name) or infer_role(column) for column in frame}
    for column in frame:
        if column.name not in given and _holds_phrases(column, roles[column.name], frame.width):
            roles[column.name] = Role.TEXT
    guessed = [name for name, role in roles.items() if role is Role.ID and name not in given]
    if all(role is Role.ID for role in roles.values()):
        # With nothing else to learn from, distinct values are the data.
        return roles | {
            name: Role.NUMBER if frame[name].dtype.is_numeric() else Role.TEXT for name in guessed
        }
    if guessed:
        note(
            f"Set aside as IDs, since their values hardly repeat: {quoted(guessed)}. "
            "To learn from one, give it another role."
        )
    return roles


def checked_roles(roles: Mapping[str, Role | str], columns: list[str]) -> dict[str, Role]:
    known = set(columns)
    if unknown := [str(name) for name in roles if str(name) not in known]:
        raise InputError(
            f"A role is given for {quoted(unknown)}, but the columns are {quoted(columns)}."
        )
    for name, role in roles.items():
        if role not in list(Role):
            raise InputError(f"{role!r} is no role for {name!r}. Choose from {', '.join(Role)}.")
    return {str(name): Role(role) for name, role in roles.items()}


def infer_role(column: "pl.Series") -> Role:
    import polars as pl

    dtype = column.dtype
    if dtype.is_integer() or (dtype.is_float() and _ID_NAME.search(column.name)):
        return Role.ID if _is_serial_number(column) else Role.NUMBER
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null, pl.Duration, pl.Time):
        return Role.NUMBER
    if dtype in (pl.Date, pl.Datetime):
        return Role.DATE
    if dtype in (pl.Categorical, pl.Enum):
        return Role.CATEGORY
    if dtype == pl.String:
        return _role_of_strings(column)
    raise InputError(
        f"Column {column.name!r} holds {dtype}, not numbers, strings or dates. "
        "Spread it over plain columns, or give it the role 'id'."
    )


def _is_serial_number(column: "pl.Series") -> bool:
    """Whole numbers named as an ID, or packed so closely that measurements would repeat."""
    n_rows = len(column)
    if n_rows < _ROWS_TO_TELL_AN_ID:
        return False
    if _ID_NAME.search(column.name):
        whole = column.dtype.is_integer() or bool((column == column.floor()).all())
        return whole and column.n_unique() >= n_rows / 2
    head = column.head(_SAMPLE_ROWS)
    if head.n_unique() < 0.95 * len(head) or column.has_nulls():
        return False
    values = np.sort(column.cast(float).to_numpy())
    middle = values[n_rows // 4 : n_rows - n_rows // 4]
    repeats = np.count_nonzero(middle[1:] == middle[:-1])
    span = middle[-1] - middle[0] + 1
    repeats_by_chance = len(middle) + span * np.expm1(-len(middle) / span)
    return bool(repeats_by_chance > 10 * (repeats + 1))


def _role_of_strings(column: "pl.Series") -> Role:
    present = column.drop_nulls()
    sample = present.gather_every(len(present) // _SAMPLE_ROWS + 1).str.head(200)
    sample = sample.filter(sample.str.strip_chars() != "")
    if sample.is_empty():
        return Role.CATEGORY
    if sample.str.contains(_ISO_DATE).sum() >= _NEARLY_ALL * len(sample):
        return Role.DATE
    n_distinct = sample.n_unique()
    varied = n_distinct > len(sample) / 2
    many = n_distinct >= _ROWS_TO_TELL_AN_ID
    if many and _are_decimals(sample):
        return Role.NUMBER
    words = sample.str.count_matches(_WORD).to_numpy().mean()
    if words >= 8 or (words >= 4 and (varied or n_distinct > 50)):
        return Role.TEXT
    if not (varied and many):
        return Role.CATEGORY
    named = _ID_NAME.search(column.name)
    if not named and (words >= 1.5 or sample.str.contains("://", literal=True).all()):
        return Role.TEXT
    return Role.ID if present.n_unique() > (0.5 if named else 0.9) * len(present) else Role.CATEGORY


def _holds_phrases(column: "pl.Series", role: Role, n_columns: int) -> bool:
    """Short comments repeat as levels do, but a new wording must still be understood."""
    import polars as pl

    if role is not Role.CATEGORY or column.dtype != pl.String:
        return False
    if n_columns > 1 and not _TEXT_NAME.search(column.name):
        return False
    words = column.drop_nulls().unique().str.count_matches(_WORD)
    return bool(4 * (words > 1).sum() >= max(len(words), 1))


def _are_decimals(sample: "pl.Series") -> bool:
    """Digits alone may be codes such as postcodes; a decimal point makes them measurements."""
    numbers = sample.str.strip_chars().cast(float, strict=False)
    return (
        numbers.count() >= _NEARLY_ALL * len(sample)
        and sample.str.contains(".", literal=True).any()
    )
