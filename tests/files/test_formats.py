import bz2
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from sklearn.datasets import dump_svmlight_file

from steelyard import InputError, Note
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches, read_table
from steelyard.files.source import zstd
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

FRAME = pl.DataFrame(
    {
        "size": [1.5, None, 1.25e-11, -4.0] * 3,
        "zip": ["007", "010", "007", "120"] * 3,
        "paid": [True, False, None, True] * 3,
        "day": pl.Series(["2024-01-31", "2024-02-01"] * 6).str.to_datetime(time_unit="us"),
        "label": ["NA", "None", "ok", "ok"] * 3,
    }
)
CSV = FRAME.write_csv().encode()


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(buffer, names=("table.csv", "__MACOSX/._table.csv")):
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)


FORMATS = {
    "csv": CSV,
    "gz": gzip.compress(CSV),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zst": zstd.compress(CSV),
    "zip": written(zipped),
    "parquet": written(FRAME.write_parquet),
    "xlsx": written(lambda buffer: FRAME.write_excel(buffer, position="C4")),
    "json lines": FRAME.write_ndjson().encode(),
    "json array": FRAME.write_json().encode(),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_data_from_a_pipe(monkeypatch, name):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FORMATS[name])))
    dataset = load_dataset("-")
    assert dataset.X.rows() == FRAME.drop("label").rows()
    assert list(dataset.roles.values()) == ["number", "category", "number", "date"]
    assert dataset.y.tolist() == FRAME["label"].to_list()


@pytest.mark.parametrize("name", FORMATS)
def test_batches_add_up_to_the_table(saved, small_blocks, name):
    path = saved(FORMATS[name], "table")
    assert pl.concat(batch.cells for batch in read_batches(path)).equals(read_table(path).cells)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "csv"])
def test_a_file_cut_short_is_refused(saved, name):
    with pytest.raises(InputError, match=r"cut short|not one JSON object"):
        read_table(saved(FORMATS[name][:-9], "table"))


def test_a_zip_of_several_files_is_refused(saved):
    with pytest.raises(InputError, match="zip of 2 files"):
        read_table(saved(written(lambda buffer: zipped(buffer, ["a.csv", "b.csv"]))))


def test_parquet_strings_stay_strings_and_parts_are_joined(tmp_path):
    frame = pl.DataFrame({"code": ["1", "2"], "*": [[1], [2]], "label": [0, 1]})
    for part in range(2):
        frame.write_parquet(tmp_path / f"part[{part}].parquet")
    (tmp_path / "_SUCCESS").touch()
    dataset = load_dataset(tmp_path)
    assert dataset.X["code"].to_list() == ["1", "2"] * 2
    assert dataset.roles == {"code": "category", "*": "id"}


def test_json_keys_and_types_may_change_along_the_file(saved, small_blocks):
    rows = [{"a": 1, "b": None}] * 9 + [{"a": 2.5, "c": "NaN"}, {"a": float("nan"), "b": "x"}]
    cells = read_table(saved("\n".join(map(json.dumps, rows)))).cells
    assert cells.rows() == [(1, None, None)] * 9 + [(2.5, None, "NaN"), (None, "x", None)]


def test_a_sheet_is_chosen_only_when_one_stands_out(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            book.add_worksheet("blank")
            for name, frame in sheets.items():
                frame.write_excel(book, name)
        return tmp_path / "book.xlsx"

    with pytest.warns(Note, match="'data'"):
        assert len(read_table(workbook(cover=FRAME[:1, :1], data=FRAME))) == 12
    path = workbook(train=FRAME, test=FRAME[:6])
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)
    assert len(read_table(path, ReadOptions(sheet="Test"))) == 6


ARFF = r"""% A comment
@RELATION weather
@attribute 'wind speed' NUMERIC
@attribute grade{1, 2, '3, or more'}
@attribute play {no,yes}
@attribute remark string
@outputs play
@DATA
1.5, 2, yes, 'it\'s "fine"'
% Another
?,'3, or more',no,'?'
<null>,1,?,?
{2 yes, 3 "a, b"}
"""


def test_arff_quotes_gaps_and_sparse_rows(saved):
    dataset = load_dataset(saved(ARFF, "weather.dat"))
    assert (dataset.label, dataset.y.tolist(), dataset.unlabelled) == (
        "play",
        ["yes", "no", "yes"],
        1,
    )
    assert dataset.table.cells.drop("play").rows() == [
        ("1.5", "2", 'it\'s "fine"'),
        (None, "3, or more", "?"),
        ("0", "1", "a, b"),
    ]
    assert (dataset.roles["wind speed"], dataset.roles["grade"]) == ("number", "category")


@pytest.mark.parametrize("line", ["1,2,yes", "1,2,yes,a,b", "{9 1}", "{0 1"])
def test_arff_names_a_bad_line(saved, line):
    with pytest.raises(InputError, match="Line 14 "):
        read_table(saved(ARFF + line))


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_agrees_with_scikit_learn(tmp_path, zero_based):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 6)).round(4) * (rng.random((30, 6)) < 0.4), rng.integers(0, 3, 30)
    X[0] = 0
    path = tmp_path / "data.txt"
    dump_svmlight_file(X, y, str(path), zero_based=zero_based, comment="hi", query_id=y)
    dataset = load_dataset(path)
    assert np.allclose(dataset.X.toarray(), X, rtol=1e-14)
    assert dataset.y.tolist() == y.tolist()


@pytest.mark.parametrize(("line", "message"), [("1 2:x", "'2:x'"), ("1 2:1 2:3", "twice")])
def test_libsvm_names_a_bad_row(saved, line, message):
    with pytest.raises(InputError, match=f"Row 2 .*{message}"):
        load_dataset(saved(f"+1 1:1 3:2\n{line}\n"))


def test_corpus_skips_stray_files_and_counts_unlabelled_ones(saved, tmp_path, small_blocks):
    for name in ("007/a.txt", "007/deep/b", "体育/c.txt", "README.txt"):
        saved(f"\ufeffwords of {name}", name)
    for name in (".DS_Store", "007/Thumbs.db", "007/._a.txt", "体育/logo.png", ".git/x"):
        saved(b"\xff\x00", name)
    (tmp_path / "007" / "loop").symlink_to(tmp_path)
    with pytest.warns(Note, match="logo.png"):
        dataset = load_dataset(tmp_path)
    assert dataset.y.tolist() == ["007", "007", "体育"]
    assert dataset.X["text"][1] == "words of 007/deep/b"
    assert (dataset.roles, dataset.unlabelled) == ({"text": "text"}, 1)


def test_corpus_names_the_file_that_will_not_decode(saved, tmp_path):
    saved("新闻".encode("gb18030") + b"\xff", "a/1.txt")
    with pytest.raises(InputError, match=r"1\.txt .*--encoding-errors replace"):
        read_table(tmp_path, ReadOptions("gb18030"))
    assert read_table(tmp_path, ReadOptions("gb18030", "replace")).cells["text"][0] == "新闻\ufffd"


@pytest.mark.parametrize(
    ("name", "label", "shape"),
    [
        ("bank.csv", "y", (4521, 16)),
        ("bankloan.xls", "违约", (700, 8)),
        ("cleveland-0_vs_4.dat", "num", (177, 13)),
        ("ecoli.data", "column_9", (336, 8)),
        ("sick.arff", "Class", (3772, 29)),
        ("svmguide3.txt", "label", (1284, 22)),
        ("winequality-white.csv", "quality", (4898, 11)),
        ("yeast4.dat", "Class", (1484, 8)),
    ],
)
def test_published_files_need_no_options(real_data, name, label, shape):
    dataset = load_dataset(real_data / "files" / name)
    assert (dataset.label, dataset.X.shape) == (label, shape)


def test_formats_that_are_read_whole_have_a_limit(saved, monkeypatch, small_blocks):
    monkeypatch.setattr("steelyard.files.source.MAX_WHOLE_BYTES", 2000)
    rows, workbook = json.dumps([{"x": 1}] * 400, indent=0).encode(), io.BytesIO()
    with xlsxwriter.Workbook(workbook) as book:
        book.add_worksheet().write_column(0, 0, ["x", 1, 2])
    for content in (rows, gzip.compress(rows), workbook.getvalue()):
        with pytest.raises(InputError, match="must be read whole"):
            read_table(saved(content, "table"))
    assert len(read_table(saved('{"x": 1}\n' * 400, "table"))) == 400
