import csv
import errno
import zipfile
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steelyard import InputError
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_table
from steelyard.files.writers import check_table_output, write_table
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

FORMULAS = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "\t=1", "'=1", "{=1}"]
CELLS = pl.DataFrame(
    {
        "=name": FORMULAS,
        "x": ["-1.5", "2", None, "-1e-3", "+4", "0.10", "7"],
        "steelyard_row": ["007"] * 7,
        "label": ["-1", "1"] * 3 + ["1"],
    }
)
ENDINGS = ["csv", "TSV", "csv.gz", "tsv.bz2", "csv.xz", "jsonl.zst", "jsonl", "parquet", "xlsx"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_output_reads_back_the_same(tmp_path, ending):
    path = tmp_path / f"out.{ending}"
    write_table([CELLS[:3], CELLS[3:]], path, untyped=True)
    assert read_table(path).cells.equals(CELLS)
    assert load_dataset(path).X["x"].to_list() == [-1.5, 2, None, -0.001, 4, 0.1, 7]


def test_text_is_no_formula_and_numbers_are_untouched(tmp_path):
    write_table([CELLS], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as stream:
        names, numbers, *_ = zip(*csv.reader(stream), strict=True)
    assert list(names) == ["'=name", *("'" + cell for cell in FORMULAS[:-1]), "{=1}"]
    assert list(numbers[1:]) == CELLS["x"].fill_null("").to_list()
    write_table([CELLS], tmp_path / "out.xlsx")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.text("'=-+@1a \t\n\",", min_size=1, max_size=5), min_size=1, max_size=5))
def test_any_text_reads_back(tmp_path, texts):
    frame = pl.DataFrame({"probability_a": ["1"] * len(texts), "text": texts})
    write_table([frame], tmp_path / "out.csv")
    assert read_table(
        tmp_path / "out.csv", ReadOptions(expected=("probability_a", "text"))
    ).cells.equals(frame)


def test_types_with_no_cell_are_spelled(capsys):
    write_table([pl.DataFrame({"a": [[1, 2]], "b": [b"\x01"], "c": [timedelta(days=1)]})], None)
    assert capsys.readouterr().out == 'a,b,c\n"[1,2]",01,P1D\n'


def test_a_terminal_is_sent_no_control_characters(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_table([pl.DataFrame({"a": ["\x1b[2J"]})], None)
    assert capsys.readouterr().out == "a\n\\x1b[2J\n"


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "parquet", "xlsx"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_a_failure_leaves_the_old_file_whole(saved, tmp_path, ending, error):
    def frames():
        yield from [CELLS] * 3
        raise error

    path = saved("old", f"out.{ending}")
    with pytest.raises(type(error)):
        write_table(frames(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_bad_outputs_are_refused_early(saved, tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        check_table_output(tmp_path / "out.xls")
    with pytest.raises(InputError, match="replace an input"):
        check_table_output(saved("a"), [tmp_path / "table.csv"])
    with pytest.raises(InputError, match="32,767"):
        write_table([pl.DataFrame({"a": ["x" * 40_000]})], tmp_path / "out.xlsx")
