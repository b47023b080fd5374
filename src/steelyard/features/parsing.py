"""Any input to typed columns and term counts, with nothing learned that could leak."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_polars_lazyframe
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.roles import Role
from steelyard.features.blocks import Features
from steelyard.features.embedding import embedded, with_embeddings
from steelyard.features.matrices import (
    check_two_dimensional,
    dense_block,
    holds_terms,
    number_features,
    sparse_block,
    sparse_features,
)
from steelyard.features.parsed import Parsed
from steelyard.features.plain_tables import parse_plain
from steelyard.features.records import all_columns, as_records, frame_of, record_columns
from steelyard.features.schema import Schema
from steelyard.features.set_aside import set_aside_like
from steelyard.runtime.containers import is_frame
from steelyard.runtime.errors import InputError
from steelyard.runtime.forks import require_polars
from steelyard.runtime.limits import check_dense_size

if TYPE_CHECKING:
    from steelyard.features.text.vectorizer import TextVectorizer


def parse(
    X: Any,
    roles: Mapping[Any, Role | str] | None = None,
    vectorizer: "TextVectorizer | None" = None,
    n_jobs: int | None = -1,
    missing: Sequence[Any] = (),
    embeddings: Any = None,
) -> Parsed:
    """Read data once, to fit several models on it or to say how its columns are to be read.

    Parameters
    ----------
    X : array, sparse matrix, pandas, Polars or Arrow table, list of dicts, or list of texts
    roles : dict, optional
        Column name (or position, in an array) to "number", "category", "text", "date", "vector"
        or "id". The other columns' roles are inferred.
    vectorizer : TextVectorizer, optional
        Settings for the text columns. A model remembers them, and the roles.
    n_jobs : int
        Cores to use on texts.
    missing : list, optional
        Values that stand for a missing one, such as -999. A model remembers them.
    embeddings : str, path or TextEmbedder, optional
        "auto", a hub name or a folder: a pretrained model whose vectors join each text's terms.
        A model remembers it, weights and all.
    """
    if embeddings is not None:
        return with_embeddings(parse(X, roles, vectorizer, n_jobs, missing), embeddings, n_jobs)
    if isinstance(X, Parsed):
        return X
    if isinstance(X, Features):
        return Parsed(Schema(X.dense.shape[1], X.sparse.shape[1], X.terms), X)
    if sp.issparse(X):
        if roles or len(missing):
            raise InputError(
                "The columns of a sparse matrix have no roles or markers. Pass a table."
            )
        block = sparse_block(X)
        schema = Schema(0, _checked_width(block), holds_terms(block))
        return Parsed(schema, sparse_features(block, schema.terms))
    if isinstance(X, list | tuple) and (records := as_records(X)):
        require_polars("Learning from a table")
        X = frame_of(all_columns(records))
    X, is_text = _as_table(X)
    if _is_numeric(X) and not roles and not len(missing):
        return Parsed(Schema(_checked_width(X)), number_features(dense_block(X)))
    from steelyard.features.tables import parse_table

    roles = {"0": Role.TEXT} if is_text and not roles else roles
    markers = (missing,) if isinstance(missing, str) else tuple(map(str, missing))
    return parse_table(X, roles, vectorizer, n_jobs, markers)


def parse_like(X: Any, schema: Schema, n_jobs: int | None = -1, reader: str = "Encoder") -> Parsed:
    """Read new rows as those behind ``schema`` were read. ``reader`` is named in errors."""
    if isinstance(X, Parsed | Features):
        parsed = set_aside_like(parse(X), schema)
        if schema.sentence_encoder and parsed.texts and not parsed.schema.sentence_encoder:
            return embedded(_check_same_form(parsed, schema.embedded_by(None)), schema, n_jobs)
        return _check_same_form(parsed, schema)
    if (records := as_records(X, schema)) is not None:
        columns = record_columns(records, schema)
        if (plain := parse_plain(columns, schema, n_jobs)) is not None:
            return plain
        X = frame_of(columns)
    if not sp.issparse(X):
        X, _ = _as_table(X)
    by_name = is_frame(X) and schema.naming != "none"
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
        from steelyard.features.tables import parse_table_like

        parsed = parse_table_like(X, schema, by_name, n_jobs)
    if stored_sparsely:
        return Parsed(
            schema, sparse_features(sparse_block(sp.csr_array(parsed.raw.dense)), schema.terms)
        )
    return parsed


def _as_table(X: Any) -> tuple[Any, bool]:
    """A frame as it is, or a 2D array; and whether that is a plain list of texts."""
    if is_frame(X):
        if is_polars_lazyframe(X):
            require_polars("Collecting a LazyFrame")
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
    if theirs is schema or (
        theirs == schema and theirs.names == schema.names and theirs.zones == schema.zones
    ):
        return parsed
    widths = (theirs.dense_width, theirs.sparse_width)
    if not (theirs.roles or schema.roles) and widths == (schema.dense_width, schema.sparse_width):
        return Parsed(schema, replace(parsed.raw, terms=schema.terms))
    raise InputError(
        "These rows were parsed with other columns, roles or text settings than the model's. "
        "Pass the table itself, and the model will read it as it read its training rows."
    )
