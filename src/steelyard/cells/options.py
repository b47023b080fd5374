"""What a user can say about a file. It imports nothing heavy, as `--help` loads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum


class Format(StrEnum):
    CSV = "csv"
    PARQUET = "parquet"
    EXCEL = "excel"
    JSONL = "jsonl"
    ARFF = "arff"
    LIBSVM = "libsvm"
    FASTTEXT = "fasttext"
    FOLDER = "folder"


class DateOrder(StrEnum):
    DAY = "day-first"
    MONTH = "month-first"
    YEAR = "year-first"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class SimilarLabels(StrEnum):
    MERGE = "merge"
    KEEP = "keep"


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None leaves the choice to the file's own evidence."""

    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    format: Format | None = None
    sheet: str | None = None
    separator: str | None = None
    """One character. A space stands for any run of spaces and tabs."""

    header: bool | None = None
    skip_rows: int | None = None
    pad_rows: bool = False
    """Whether a short row ends in missing values, and is not a fault."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    """More spellings of a missing value, in any column."""

    similar_labels: SimilarLabels | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    expected: tuple[str, ...] = ()
    """Names that the header should hold, which help to find it."""

    def flags(self) -> list[str]:
        """The command-line arguments that give these options."""
        flags = [] if self.header is None else ["--header" if self.header else "--no-header"]
        flags += ["--pad-rows"] if self.pad_rows else []
        for option in fields(self):
            value = getattr(self, option.name)
            if (isinstance(value, str) or type(value) is int) and value != option.default:
                flags += [f"--{option.name.replace('_', '-')}", str(value).replace("\t", "tab")]
        for word in self.missing:
            flags += ["--missing", word]
        for column, role in self.roles.items():
            flags += ["--role", f"{column}={role}"]
        return flags
