"""The leak check on a sample of a folder, and its findings applied to every row."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.runtime.errors import InputError
from steelyard.spark.blocks import Block
from steelyard.spark.frame_columns import Labels
from steelyard.spark.groups import looked_up
from steelyard.spark.parquet import ROW, ParquetFolder
from steelyard.spark.tasks import in_one_task
from steelyard.validation.copies import portable_keys
from steelyard.validation.groups import first_rows, numbered
from steelyard.validation.leaks import Leak, check_leaks
from steelyard.validation.leaky_columns import find_leaky_columns, leak_of, without_columns
from steelyard.validation.serials import find_serials
from steelyard.workflows.file_examples import name_keys

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 5_000_000


@dataclass(frozen=True)
class SampleCheck:
    serials: list[str]
    leaks: list[Leak]
    remarks: list[str]
    natural: bool
    """Whether the columns allow so few rows that identical ones are no leak."""

    whole: bool
    """Whether the sample held every row."""

    common: Keys
    interpolated: Keys
    known: Keys
    roots: Keys
    """For each of the sorted ``known`` rows, the key of the first row of its group."""

    @classmethod
    def of(
        cls,
        folder: ParquetFolder,
        read: Callable[[pa.Table], Parsed],
        labels: Labels,
        label: str,
        group: str | None,
        known_entities: bool,
    ) -> "SampleCheck":
        frame, as_table = folder.frame, folder.as_table
        n_rows = int(labels.counts.sum()) + labels.unlabelled
        most = min(SAMPLE_ROWS, _SAMPLE_CELLS // len(folder.columns))
        if not (whole := n_rows <= most):
            # Copies and an entity's rows tend to lie together, and a random sample parts them.
            spread = frame.sample(fraction=most / 2 / n_rows, seed=0)
            frame = frame.limit(most // 2).union(spread).dropDuplicates([ROW])

        def check(rows: pa.Table) -> "SampleCheck":
            rows = rows.sort_by(ROW).combine_chunks()
            codes = labels.coded(rows[label].chunk(0))
            rows, codes = rows.filter(codes >= 0), codes[codes >= 0]
            parsed, table = read(rows), as_table(rows)
            ids = {name: name_keys(table, name) for name in parsed.schema.having(Role.ID)}
            named = numbered(name_keys(table, group)) if group else None
            keys = portable_keys(parsed)
            serials = find_serials(parsed, codes)
            found = check_leaks(parsed, keys, codes, named, ids, known_entities)
            leaky = find_leaky_columns(parsed, codes, found.records, found.entities)
            known, first = np.unique(keys, return_index=True)
            joins = whole and any(leak.kind in ("entity", "near_copies") for leak in found.leaks)
            roots = keys[first_rows(found.groups)][found.groups[first]]
            return cls(
                serials,
                leak_of(leaky) + found.leaks,
                found.remarks,
                bool(found.natural.all()),
                whole,
                np.unique(keys[found.natural]),
                keys[found.interpolated],
                known if joins else known[:0],
                roots,
            )

        result = in_one_task(frame, check)
        assert result is not None
        return result

    def columns(self, kind: str) -> list[str]:
        return [name for leak in self.leaks if leak.kind == kind for name in leak.columns]

    def refuse_serials(self, stated: Collection[str]) -> None:
        """The schema is settled before the sample is read, so the user must set them aside."""
        if names := [name for name in self.serials if name not in stated]:
            raise InputError(
                f"Column {names[0]!r} numbers the rows, whose order follows the label, so any "
                f"held-out figure would flatter. Pass --role {names[0]}=id, or =number to keep it."
            )

    def group_column(self, group: str | None, texts: list[str]) -> str | None:
        """The column to group by. Refuses what a sample shows but cannot mend in the other rows."""
        if self.whole:
            return group
        if len(self.interpolated):
            raise InputError(
                "Some rows lie between two others of their class, as SMOTE makes them, so any "
                "held-out figure would flatter. Train on the rows from before the oversampling."
            )
        group = group or next(iter(self.columns("entity")), None)
        for leak in self.leaks:
            if leak.kind == "near_copies" and not (group or set(leak.columns) - set(texts)):
                raise InputError(
                    "Many rows are near copies of others, which Spark cannot trace in this many "
                    "rows. Name a column that they share with --group, or train without --spark."
                )
        return group

    def applied(self, block: Block) -> Block:
        """Without its interpolated rows, and with equal keys for the rows that belong together."""
        keys = looked_up(block.keys, self.known, self.roots, block.keys)
        if not self.whole and (stamps := self.columns("near_copies")):
            texts = block.parsed.schema.having(Role.TEXT)
            keys = portable_keys(without_columns(block.parsed, [*set(stamps) - set(texts)]))
        if not (self.natural and len(self.known)):
            keys = np.where(np.isin(block.keys, self.common) | self.natural, block.ids, keys)
        return replace(block, keys=keys).take(~np.isin(block.keys, self.interpolated))
