"""The quick ways through a CSV file give the cells that the csv module does."""

import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steelyard import InputError
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches, read_table

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

CELLS = st.sampled_from(["1", "007", "-0", "1.50", "1e3", "+2"]) | st.text(
    'a语, "\n\r\ufeff', max_size=4
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["\n", "\r\n", "\r"])), min_size=1),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    pack=st.sampled_from([bytes, gzip.compress]),
    sizes=st.tuples(st.integers(1, 60), st.sampled_from([5, 30, 1000])),
)
def test_cells_come_out_as_written(saved, monkeypatch, rows, encoding, pack, sizes):
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", sizes[0])
    monkeypatch.setattr("steelyard.files.source._LONGEST_RAW_LINE", sizes[1])
    written = [(str(number), left, right) for number, (left, right, _) in enumerate(rows)]
    text = ""
    for row, (*_, end) in zip([("n", "a", "b"), *written], [rows[-1], *rows], strict=True):
        csv.writer(line := io.StringIO()).writerow(row)
        text += line.getvalue().removesuffix("\r\n") + end
    path = saved(pack(text.encode(encoding)))
    options = ReadOptions(encoding.removesuffix("-sig"), separator=",", header=True, skip_rows=0)
    assert read_table(path, options).cells.fill_null("").rows() == written
    assert pl.concat(it.cells for it in read_batches(path, options)).fill_null("").rows() == written


def test_a_quoted_cell_that_ends_in_a_comma_and_a_space_is_no_padding(saved):
    assert read_table(saved('n,text\n1,"a, "\n2, b\n')).cells["text"].to_list() == ["a, ", " b"]
    assert read_table(saved('n,text\n1,"a"\n2, "b, c"\n')).cells["text"].to_list() == ["a", "b, c"]


@pytest.mark.parametrize(
    ("line", "message"), [(b"1,\xff\n", "not valid utf-8"), (b"1,2,3\n", "Line 40,002 ")]
)
def test_a_fault_far_down_is_named(saved, monkeypatch, line, message):
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", 50_000)
    with pytest.raises(InputError, match=message):
        read_table(saved(b"x,y\n" + b"1,2\n" * 40_000 + line + b"1,2\n"))
