"""What a file holds, and what in it could mislead a model, before any is trained."""

import math
import shlex
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.label_column import UnknownLabelError
from steelyard.cells.labels import Codes, encode_labels
from steelyard.cells.options import ReadOptions
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.runtime import progress
from steelyard.runtime.errors import note
from steelyard.runtime.output import PathLike
from steelyard.sampling.balance import balance_of, gains_of, ratio_of
from steelyard.validation.leaks import Leak
from steelyard.workflows.dataset import Dataset, dataset_of, read_features, read_for_training
from steelyard.workflows.file_examples import examples_of

_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 60


@dataclass(frozen=True)
class ColumnFacts:
    role: str
    missing: int
    distinct: int
    example: str | None


@dataclass(frozen=True)
class ClassFacts:
    count: int
    share: float
    gain: float
    """The change in balance that one more row of the class would make."""


@dataclass(frozen=True)
class Balance:
    degree: float
    imbalance_ratio: float
    entropy: float
    """In bits."""

    max_entropy: float


@dataclass(frozen=True)
class Duplicates:
    rows: int
    """Rows that repeat an earlier one in all but IDs and the label."""

    conflicting_rows: int
    """Rows that have a twin with another label."""

    conflict_examples: list[dict[str, list[Any]]]


@dataclass(frozen=True)
class Inspection:
    """The facts about classes are None or empty when the label column is not known."""

    data: str
    format: str
    rows: int
    n_features: int
    columns: dict[str, ColumnFacts]
    next_command: str
    label: str | None = None
    unlabelled_rows: int = 0
    synthetic_rows: int = 0
    classes: dict[str, ClassFacts] = field(default_factory=dict)
    balance: Balance | None = None
    duplicates: Duplicates | None = None
    giveaways: dict[str, float] = field(default_factory=dict)
    leaks: list[Leak] = field(default_factory=list)

    @property
    def id_columns(self) -> list[str]:
        return [name for name, it in self.columns.items() if it.role == Role.ID and it.distinct > 1]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"id_columns": self.id_columns}


def inspect_file(path: PathLike, label: str | None, options: ReadOptions) -> Inspection:
    table = read_for_training(path, label, options)
    try:
        dataset = dataset_of(table, label, options)
    except UnknownLabelError as error:
        note(str(error))
        X, roles = read_features(table, options)
        command = ["inspect", str(path), "--label", "COLUMN", *options.flags()]
        return replace(_described(table, X, roles), next_command=_joined(command))
    # The leak check keeps only one core busy.
    with progress.task("Checking for leaks"), ThreadPoolExecutor(1) as pool:
        described = pool.submit(_described, dataset.as_read, dataset.X, dataset.roles)
        return _with_classes(dataset, path, options, described)


def _described(table: Table, X: Any, roles: dict[str, Role]) -> Inspection:
    return Inspection(
        table.origin.name,
        str(table.origin.format),
        len(table),
        X.shape[1],
        _column_facts(X, roles) if roles else {},
        next_command="",
    )


def _joined(command: list[str]) -> str:
    return shlex.join(["steelyard", *command])


def _column_facts(X: pl.DataFrame, roles: dict[str, Role]) -> dict[str, ColumnFacts]:
    floats = (column for column in X if column.dtype.is_float())
    X = X.with_columns(column.fill_nan(None) for column in floats if math.isnan(column.sum()))
    present = pl.all().drop_nulls()
    distinct, examples = X.select(present.n_unique()).row(0), X.select(present.first()).row(0)
    return {
        column.name: ColumnFacts(
            roles[column.name].value,
            column.null_count(),
            n_distinct,
            None if example is None else str(example)[:_EXAMPLE_CHARACTERS],
        )
        for column, n_distinct, example in zip(X, distinct, examples, strict=True)
    }


def _with_classes(
    dataset: Dataset, path: PathLike, options: ReadOptions, described: Future[Inspection]
) -> Inspection:
    classes, codes = encode_labels(dataset.y)
    counts = np.bincount(codes)
    shares, gains = counts / len(codes), gains_of(counts)
    duplicates, giveaways, leaks, entities = None, {}, [], []
    if set(dataset.roles.values()) != {Role.ID}:
        examples = examples_of(dataset)
        real = examples
        if dataset.synthetic.any() and not dataset.synthetic.all():
            real = examples_of(dataset.without_synthetic())
        real = real.checked()
        keys = real.check.keys if real.check and len(real) == len(codes) else examples.X.row_keys()
        duplicates = _duplicates(dataset.as_read, keys, classes, codes)
        giveaways, leaks = real.leaky_columns, real.leaks
        if real.check:
            entities = [name for name in real.check.entities if name not in real.check.prefixed]
    command = _training_command(dataset, path, options, list(giveaways), entities[:1])
    return replace(
        described.result(),
        next_command=_joined(command),
        label=dataset.label,
        unlabelled_rows=dataset.unlabelled,
        synthetic_rows=int(dataset.synthetic.sum()),
        classes={
            str(classes[code]): ClassFacts(int(counts[code]), shares.item(code), gains.item(code))
            for code in np.argsort(-counts, kind="stable")
        },
        balance=Balance(
            balance_of(counts),
            ratio_of(counts),
            float(shares @ np.log2(1 / shares)),
            float(np.log2(len(counts))),
        ),
        duplicates=duplicates,
        giveaways=giveaways,
        leaks=leaks,
    )


def _duplicates(
    table: Table, keys: NDArray[np.uint64], classes: NDArray[Any], codes: Codes
) -> Duplicates:
    rows = pl.DataFrame({"key": keys, "code": codes, "row": table.names()})
    twins = rows.filter(pl.col("key").is_duplicated())
    conflicting = twins.filter(pl.col("code").n_unique().over("key") > 1)
    shown = conflicting.unique(["key", "code"], keep="first", maintain_order=True)
    groups = shown.group_by("key", maintain_order=True).agg(pl.all().head(_EXAMPLES))
    examples = [
        {"rows": names, "labels": classes[found].tolist()}
        for names, found in groups.head(_EXAMPLES).select("row", "code").rows()
    ]
    return Duplicates(twins.height - twins["key"].n_unique(), conflicting.height, examples)


def _training_command(
    dataset: Dataset,
    path: PathLike,
    options: ReadOptions,
    giveaways: list[str],
    entities: list[str],
) -> list[str]:
    left = [
        name for name, it in dataset.roles.items() if it is not Role.ID and name not in giveaways
    ]
    if left:
        options = replace(options, roles={**options.roles, **dict.fromkeys(giveaways, "id")})
    label = [] if dataset.label == dataset.as_read.origin.label else ["--label", dataset.label]
    stem = Path(path).resolve().name.partition(".")[0].lstrip("-") or "model"
    group = ["--group", *entities] if entities and set(left) - set(entities) else []
    return ["train", str(path), *label, *group, *options.flags(), "-o", f"{stem}.steelyard"]
