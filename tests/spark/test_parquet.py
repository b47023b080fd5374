"""Parts that differ in their types are read as they are without Spark, or refused by name."""

import polars as pl
import pytest

from steelyard import InputError
from steelyard.files.reading import read_table

pytest.importorskip("pyspark")


def test_parts_are_widened_or_refused(spark, tmp_path):
    from steelyard.spark.parquet import ParquetFolder

    root = tmp_path / "table [1]"
    parts = {
        "zip=007": pl.DataFrame({"n": pl.Series([1, 2], dtype=pl.Int32), "x": [1, 2]}),
        "zip=010": pl.DataFrame({"n": [2**40], "x": [0.5]}),
    }
    for name, part in parts.items():
        (root / name).mkdir(parents=True)
        part.write_parquet(root / name / "part.parquet")
    folder = ParquetFolder.open(spark, root, in_order=True)
    cells, local = folder.as_table(folder.frame.toArrow()).cells, read_table(root).cells
    assert cells.schema == local.schema
    assert cells.equals(local)
    pl.DataFrame({"n": ["a"], "x": [0.5]}).write_parquet(root / "zip=010/more.parquet")
    with pytest.raises(InputError, match=r"Column 'n' holds int in .* and string in .*more"):
        ParquetFolder.open(spark, root)
