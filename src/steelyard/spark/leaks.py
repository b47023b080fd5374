"""The leak check on a sample of a folder, and its findings applied to every row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.features.set_aside import set_aside
from steelyard.runtime.errors import InputError
from steelyard.spark.blocks import Block
from steelyard.spark.frame_columns import Labels
from steelyard.spark.groups import looked_up
from steelyard.spark.parquet import ROW, ParquetFolder
from steelyard.spark.tasks import column, in_one_task
from steelyard.validation.copies import portable_keys
from steelyard.validation.examples import Examples
from steelyard.validation.groups import first_rows, numbered
from steelyard.validation.leaks import Leak
from steelyard.validation.leaky_columns import without_columns
from steelyard.validation.prefixes import prefix_pattern
from steelyard.validation.schemes import Validation
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_examples import name_keys

SAMPLE_ROWS = 50_000
_SAMPLE_CELLS = 5_000_000
_ENTITY = "steelyard entity"
_ON_A_SAMPLE = "The check was on a sample of the rows."


@dataclass(frozen=True)
class SampleCheck:
    leaks: list[Leak]
    entity_names: list[str]
    """The entity columns that the model sets aside."""

    prefixed: dict[str, int]
    """As in `LeakCheck`."""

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
        validation: Validation,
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
            examples = Examples(parsed, labels.classes, codes, named_groups=named, identifiers=ids)
            written = {name: table.cells[name] for name in ids}
            examples = replace(examples, written_ids=written).checked(validation)
            found = (examples.with_entities or examples).check
            assert found is not None
            keys, leaks = found.keys, examples.leaks
            known, first = np.unique(keys, return_index=True)
            joins = whole and any(leak.kind in ("entity", "near_copies") for leak in leaks)
            roots = keys[first_rows(found.groups)][found.groups[first]]
            kept = examples.X.schema.needed
            return cls(
                leaks if whole else [leak.adding(_ON_A_SAMPLE) for leak in leaks],
                [
                    name
                    for name in found.entities
                    if name in parsed.schema.needed and name not in kept
                ],
                found.prefixed,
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

    def grouped(
        self, frame: DataFrame, group: str | None, texts: list[str]
    ) -> tuple[DataFrame, str | None]:
        """With the column to group by. Refuses what a sample shows but cannot mend in the rest."""
        if self.whole:
            return frame, group
        if len(self.interpolated):
            raise InputError(
                "Some rows were made from others of their class, as SMOTE makes them, so any "
                "held-out figure would flatter. Train on the rows from before the oversampling."
            )
        entities = [leak.columns for leak in self.leaks if leak.kind == "entity"]
        if entities and not group:
            frame, group = frame.withColumn(_ENTITY, self._entity(entities[-1])), _ENTITY
        for leak in self.leaks:
            if leak.kind == "near_copies" and not (group or set(leak.columns) - set(texts)):
                raise InputError(
                    "Many rows are near copies of others, which Spark cannot trace in this many "
                    "rows. Name a column that they share with --group, or train without --spark."
                )
        return frame, group

    def _entity(self, names: list[str]) -> Column:
        if len(names) > 1:
            return F.xxhash64(F.to_json(F.struct(*map(column, names))))
        if not (n_parts := self.prefixed.get(names[0])):
            return column(names[0])
        start = F.regexp_extract(column(names[0]), "(?U)" + prefix_pattern(n_parts), 0)
        return F.nullif(start, F.lit(""))

    def applied(self, block: Block) -> Block:
        """Without its interpolated rows, and with equal keys for the rows that belong together."""
        keys = looked_up(block.keys, self.known, self.roots, block.keys)
        if not self.whole and (stamps := self.columns("near_copies")):
            texts = block.parsed.schema.having(Role.TEXT)
            keys = portable_keys(without_columns(block.parsed, [*set(stamps) - set(texts)]))
        if not (self.natural and len(self.known)):
            keys = np.where(np.isin(block.keys, self.common) | self.natural, block.ids, keys)
        parsed = set_aside(block.parsed, self.entity_names)
        real = ~np.isin(block.keys, self.interpolated)
        return replace(block, parsed=parsed, keys=keys).take(real)

    def sketch(self, block: Block) -> RowSketch:
        """Of its rows as the model will read them."""
        keys = block.keys
        if self.entity_names:
            keys = portable_keys(set_aside(block.parsed, self.entity_names))
        return RowSketch.of(keys[~np.isin(block.keys, self.common)])
