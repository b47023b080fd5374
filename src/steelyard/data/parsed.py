"""Any input to typed columns and term counts, with nothing learned that could leak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.data.features import Features, Integers
from steelyard.data.limits import check_dense_size
from steelyard.data.matrices import (
    check_two_dimensional,
    dense_block,
    holds_terms,
    number_features,
    sparse_block,
    sparse_features,
)
from steelyard.data.roles import Role
from steelyard.data.row_keys import combined, row_keys
from steelyard.data.schema import Schema
from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.data.text.vectorizer import TextVectorizer
    from steelyard.data.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Parsed:
    """Rows that have been read once, and that any steelyard classifier takes as X."""

    schema: Schema

    raw: Features
    """Texts are counts, not yet weighted; category codes are positions in ``levels``."""

    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text_keys: NDArray[np.uint64] | None = None
    """A hash of each normalised text, with a column for each text column."""
    vocabularies: "Mapping[str, Vocabulary]" = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.schema.n_columns

    @property
    def roles(self) -> dict[str, Role]:
        return self.schema.roles

    def take(self, rows: Integers) -> Self:
        keys = None if self.text_keys is None else self.text_keys[rows]
        return replace(self, raw=self.raw.take(rows), text_keys=keys)

    def __getitem__(self, key: Any) -> Self:
        """Rows, in the ways that scikit-learn's splitters ask for them."""
        rows = key[0] if isinstance(key, tuple) else key
        return self.take(np.atleast_1d(np.arange(len(self))[rows]))

    def row_keys(self) -> NDArray[np.uint64]:
        """Equal for rows that match in all but IDs, and the case, spacing and marks of texts."""
        if self.text_keys is None:
            return row_keys(self.raw)
        return row_keys(number_features(self.raw.dense)) + combined(self.text_keys)


def parse(
    X: Any,
    roles: Mapping[Any, Role | str] | None = None,
    vectorizer: "TextVectorizer | None" = None,
    n_jobs: int | None = -1,
) -> Parsed:
    """Read data once, to fit several models on it or to say how its columns are to be read.

    Parameters
    ----------
    X : array, sparse matrix, pandas, Polars or Arrow table, or list of texts
    roles : dict, optional
        Column name (or position, in an array) to "number", "category", "text", "date" or "id".
        The other columns' roles are inferred.
    vectorizer : TextVectorizer, optional
        Settings for the text columns. A model remembers them, and the roles.
    n_jobs : int
        Cores to use on texts.
    """
    if isinstance(X, Parsed):
        return X
    if isinstance(X, Features):
        return Parsed(Schema(X.dense.shape[1], X.sparse.shape[1], X.terms), X)
    if sp.issparse(X):
        if roles:
            raise InputError("The columns of a sparse matrix have no roles. Pass a table.")
        block = sparse_block(X)
        schema = Schema(0, _checked_width(block), holds_terms(block))
        return Parsed(schema, sparse_features(block, schema.terms))
    X, is_text = _as_table(X)
    if _is_numeric(X) and not roles:
        return Parsed(Schema(_checked_width(X)), number_features(dense_block(X)))
    from steelyard.data.tables import parse_table

    roles = {"0": Role.TEXT} if is_text and not roles else roles
    return parse_table(X, roles, vectorizer, n_jobs)


def parse_like(X: Any, schema: Schema, n_jobs: int | None = -1, reader: str = "Encoder") -> Parsed:
    """Read new rows as those behind ``schema`` were read. ``reader`` is named in errors."""
    if isinstance(X, Parsed | Features):
        return _check_same_form(parse(X), schema)
    if not sp.issparse(X):
        X, _ = _as_table(X)
    by_name = _is_frame(X) and schema.naming != "none"
    if not by_name:
        check_two_dimensional(X.shape)
        if X.shape[1] not in (schema.n_columns, len(schema.needed) or schema.n_columns):
            raise InputError(
                f"X has {X.shape[1]} features, but {reader} is expecting {schema.n_columns} "
                "features as input. Pass the columns that it was trained on."
            )
    stored_sparsely = bool(schema.sparse_width and not schema.roles)
    if stored_sparsely and schema.dense_width:
        raise InputError(f"This {reader} was fitted on encoded Features, and takes only those.")
    if sp.issparse(X):
        if stored_sparsely:
            return Parsed(schema, sparse_features(sparse_block(X), schema.terms))
        check_dense_size(*X.shape)
        X = sparse_block(X).toarray()
    if _is_numeric(X) and (schema.only_numbers or stored_sparsely):
        parsed = Parsed(schema, number_features(dense_block(X)))
    else:
        from steelyard.data.tables import parse_table_like

        parsed = parse_table_like(X, schema, by_name, n_jobs)
    if stored_sparsely:
        return Parsed(
            schema, sparse_features(sparse_block(sp.csr_array(parsed.raw.dense)), schema.terms)
        )
    return parsed


def _as_table(X: Any) -> tuple[Any, bool]:
    """A frame as it is, or a 2D array; and whether that is a plain list of texts."""
    if _is_frame(X):
        if type(X).__name__ == "LazyFrame":
            return X.collect(), False
        if not hasattr(type(X), "shape"):
            raise InputError("X must be a table in memory. For Spark's, use steelyard.spark.")
        return X, False
    if X is None or isinstance(X, str | bytes | Mapping):
        raise InputError(f"X must be a table, an array or a list of texts, not {type(X).__name__}.")
    array = _as_array(X)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        cells = array[:1000].tolist()
        if any(isinstance(cell, str) for cell in cells) or not any(cells):
            return array[:, np.newaxis], True
    check_two_dimensional(array.shape)
    return array, False


def _as_array(X: Any) -> NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    # As objects, since NumPy would pad every string to the longest, and spell numbers as strings.
    cells = np.array(X, dtype=object)
    kinds = set(map(type, cells.flat))
    plain = kinds and all(issubclass(kind, float | int | np.number) for kind in kinds)
    return np.asarray(X) if plain else cells


def _is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def _is_numeric(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biufc"


def _checked_width(matrix: Any) -> int:
    if not matrix.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return int(matrix.shape[1])


def _check_same_form(parsed: Parsed, schema: Schema) -> Parsed:
    theirs = parsed.schema
    if theirs is schema or (theirs == schema and theirs.names == schema.names):
        return parsed
    widths = (theirs.dense_width, theirs.sparse_width)
    if not (theirs.roles or schema.roles) and widths == (schema.dense_width, schema.sparse_width):
        return Parsed(schema, replace(parsed.raw, terms=schema.terms))
    raise InputError(
        "These rows were parsed with other columns, roles or text settings than the model's. "
        "Pass the table itself, and the model will read it as it read its training rows."
    )
