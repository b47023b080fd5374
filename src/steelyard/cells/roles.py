"""What each column of a table is for, and how that is told from its type and values."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING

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
# These name counts as well, so they mean an ID only where nearly every value is distinct.
_SERIAL_NAME = re.compile(
    r"(?i:(^|[^a-z])(serial|key|code|no|nr|num|number)\.?$|^(#|sn|s/n|sno|pk|level_0|row.?names"
    r"|obs|observation|instance|instant|case|sample|record|customer|account|patient|subject|user"
    r"|order|invoice|ticket|transaction|phone)$)|[a-z](No|Nr|Num|Number|Key)$|号$"
)
_ORDER_NAME = re.compile(
    r"(?i)rank|position|cycle|step|epoch|time|second|minute|hour|day|week|month|year|date|age$"
)
_POSTCODE_NAME = re.compile(r"(?i)zip|postal|postcode|plz|邮编")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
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
    if dtype.is_numeric() and _is_serial_number(column):
        return Role.ID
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
    """Whole numbers named as an ID. Values alone cannot tell one from a rank or an odometer."""
    named = _ID_NAME.search(column.name)
    if len(column) < _ROWS_TO_TELL_AN_ID or not (named or _SERIAL_NAME.search(column.name)):
        return False
    whole = column.dtype.is_integer() or bool((column.cast(float).fill_nan(None) % 1 == 0).all())
    return whole and column.n_unique() >= (0.5 if named else _NEARLY_ALL) * len(column)


def counts_rows(column: "pl.Series") -> bool:
    """Whether it goes up by one from row to row, and is not named as a rank or a time."""
    if not column.dtype.is_integer() or len(column) < _ROWS_TO_TELL_AN_ID:
        return False
    steps = column.cast(float).diff()
    return not _ORDER_NAME.search(column.name) and (steps == 1).sum() >= 0.9 * len(column)


def is_named_as_id(name: str) -> bool:
    return any(pattern.search(name) for pattern in (_ID_NAME, _SERIAL_NAME))


def is_named_as_order(name: str) -> bool:
    return _ORDER_NAME.search(name) is not None


def is_pandas_index(name: str) -> bool:
    return _PANDAS_INDEX.fullmatch(name) is not None


def are_padded_amounts(cells: "pl.Series") -> bool:
    """Whether digits such as 00348932 are numbers of a fixed width: codes would repeat."""
    if is_named_as_id(cells.name) or _POSTCODE_NAME.search(cells.name):
        return False
    return cells.count() >= _ROWS_TO_TELL_AN_ID and cells.n_unique() > cells.count() / 2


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
