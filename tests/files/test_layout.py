"""However a table is laid out, it gives the clean file's cells or a message that says why not."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steelyard import InputError, Note
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches, read_table

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

HEADER = ["size", "city", "label"]
ROWS = [(f"{n}.5", ("Oslo", "Lima")[n % 2], ("ok", "ok", "bad")[n % 3]) for n in range(12)]
CLEAN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
BODY = CLEAN.partition("\n")[2]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


VARIATIONS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned spaces": each_line(lambda line: "  " + line.replace(",", "    ")),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "details": "Exported:,2024-01-31\nBy:,Ana\n\n" + CLEAN,
    "comments": "# made by a script\n# do not edit\n" + CLEAN,
    "group names": "facts,facts,truth\n" + CLEAN,
    "rule": CLEAN.replace("\n", "\n----,----,-----\n", 1),
    "markdown": each_line(lambda line: f"|{line.replace(',', '|')}|").replace(
        "\n", "\n|---|:--|--:|\n", 1
    ),
    "ctrl-z": CLEAN.strip() + "\x1a",
    "header again, with its mark": CLEAN + '\ufeff"size","city","label"\n',
    "header again, in capitals": CLEAN + "SIZE, CITY, LABEL\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n3.5", "\n\n,,\n   \n3.5") + ",,\n\n",
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator in rows alone": "size,city,label\n" + BODY.replace("\n", ",\n"),
    "empty first column": each_line(lambda line: "," + line),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted after spaces": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "spaces in header": " size , city ,label \n" + BODY,
    "repeated header": CLEAN.replace("\n6.5", "\nsize,city,label\n6.5"),
    "totals": CLEAN + "72,Total,\n",
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_variation_gives_the_clean_cells(saved, name):
    cells = read_table(saved(VARIATIONS[name])).cells
    assert (cells.columns, cells.rows()) == (HEADER, ROWS)


@pytest.mark.parametrize("name", VARIATIONS)
def test_batches_hold_the_same_rows(saved, small_blocks, name):
    batches = list(read_batches(saved(VARIATIONS[name])))
    assert len(batches) > 1
    assert [row for batch in batches for row in batch.cells[HEADER].rows()] == ROWS
    assert [number for batch in batches for number in batch.rows] == list(range(1, 13))


@pytest.mark.parametrize("text", [BODY, "My data\n" + BODY, BODY.replace(",", " ")])
def test_no_header_loses_no_row(saved, text):
    with pytest.warns(Note, match="looks like data"):
        table = read_table(saved(text))
    assert table.cells.rows() == ROWS
    assert table.find("3") == table.find("last") == "column_3"


@pytest.mark.parametrize(
    ("text", "has_header"),
    [
        ("0,1,2,label\n" + "5,3,9,a\n7,1,1,b\n" * 4, True),
        ("name,2019,2020,2021\n" + "a,3,9,1\nb,1,1,4\n" * 4, True),
        (
            "text,spam\n" + "call us now for a prize,spam\nsee you at the usual place,ham\n" * 4,
            True,
        ),
        ("ham\tsee you at the usual place\nspam\tcall us now for a prize\n" * 4, False),
        ("colour,shape\nred,round\nblue,flat\n", True),
        ("red,round\nblue,flat\nred,flat\n", False),
        ("1.5,2,7\n", False),
    ],
)
def test_header_is_told_from_data(saved, text, has_header):
    assert read_table(saved(text)).origin.has_header == has_header


def test_options_overrule_the_evidence(saved):
    path = saved("a;b,c\n1;2,3\n4;5,6\n")
    assert read_table(path, ReadOptions(separator=",")).cells.columns == ["a;b", "c"]
    assert len(read_table(path, ReadOptions(header=False))) == 3
    assert read_table(path, ReadOptions(skip_rows=1, header=True)).cells.columns == ["1", "2,3"]


def test_a_value_is_not_taken_for_the_expected_name(saved):
    assert read_table(saved(CLEAN), ReadOptions(expected=("bad",))).cells.rows() == ROWS


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("Exported,2024-01-31\nBy,Ana\n\nx,y\n" + "1.5,a\n" * 9, {"x": "1.5", "y": "a"}),
        ("A title of many words\n\nx y\n" + "1,5 a\n" * 9, {"x": "1,5", "y": "a"}),
        ("x y\n" + "red round\n" * 9, {"x": "red", "y": "round"}),
        ("a;b,c,d\n" + "p;q,1,2\n" * 9, {"a;b": "p;q", "c": "1", "d": "2"}),
    ],
)
def test_layouts_that_could_be_taken_for_others(saved, text, row):
    assert read_table(saved(text)).cells.to_dicts() == [row] * 9


def test_files_joined_in_another_order_of_columns_are_refused(saved):
    with pytest.raises(InputError, match="header in another order: 'city', 'size', 'label'"):
        read_table(saved(CLEAN + "city,size,label\nOslo,1.5,ok\n"))


def test_values_that_are_names_too_are_not_headers(saved):
    text = "home,away\n" + "away,home\nHome,Away\nhome,draw\n"
    assert len(read_table(saved(text), ReadOptions(header=True))) == 3


@pytest.mark.parametrize("last", ["72.0,Total,12", "6.0,Average,"])
def test_totals_are_checked_against_every_block(saved, small_blocks, last):
    with pytest.warns(Note, match="holds totals"):
        assert read_table(saved(f"{CLEAN}{last}\n")).cells.rows() == ROWS
    with pytest.warns(Note, match="holds totals"):
        batches = list(read_batches(saved(f"{CLEAN}{last}\n")))
    assert [row for batch in batches for row in batch.cells.rows()] == ROWS


@pytest.mark.parametrize(
    ("first", "last", "is_data"),
    [("", "72,Total,24", False), ("", "70,Total,24", True), ("0,Total,ok\n", "72,Total,", True)],
)
def test_batches_end_where_the_whole_table_does(saved, small_blocks, first, last, is_data):
    path = saved(f"size,city,label\n{first}{BODY}{last}\n")
    rows = read_table(path).cells.rows()
    assert (rows[-1] != ROWS[-1]) == is_data
    assert [row for batch in read_batches(path) for row in batch.cells.rows()] == rows


def test_a_last_level_called_average_is_kept(saved):
    assert len(read_table(saved(CLEAN + "3.5,Average,\n"))) == len(ROWS) + 1


def test_short_rows_are_padded_on_request(saved):
    cells = read_table(saved(CLEAN + "1.5,Oslo\n"), ReadOptions(pad_rows=True)).cells
    assert cells.rows() == [*ROWS, ("1.5", "Oslo", None)]


def test_row_names_from_r_get_a_column(saved):
    cells = read_table(saved('"x" "y"\n"1" 0.5 "a b"\n"2" 0.7 "c"\n')).cells
    assert cells.columns == ["column_1", "x", "y"]
    assert cells.rows() == [("1", "0.5", "a b"), ("2", "0.7", "c")]


def test_repeated_names_are_kept_apart(saved):
    with pytest.warns(Note, match="Several columns"):
        assert read_table(saved("a,a,a_2\n1,2,4\n")).cells.columns == ["a", "a_3", "a_2"]


def test_one_column_of_prose_is_not_cut_up(saved):
    texts = ["room 12", "floor 3", "gate 7"]
    assert read_table(saved("text\n" + "\n".join(texts))).cells["text"].to_list() == texts


def test_stray_quotes_are_characters(saved):
    cells = read_table(saved('item,n\n5" disk,1\nplug,2\n3" nail,3\n')).cells
    assert cells["item"].to_list() == ['5" disk', "plug", '3" nail']
    tabbed = read_table(saved('label\ttext\na\t"Hi, she said\nb\tno\na\tbye"\n')).cells
    assert tabbed["text"].to_list() == ['"Hi, she said', "no", 'bye"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1.5,Oslo\n", "Line 14 .* 2 cell"),
        (CLEAN.replace("4.5,", "4,5,"), "Line 6 .* 4 cell"),
        (CLEAN.replace("4.5,Oslo,", '4.5,Oslo,"'), "Line 6 .* quote"),
        (CLEAN.replace("city", "^c$"), "Rename the column"),
        ("", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN.replace("Oslo", "北京").encode("gb18030"), "--encoding gb18030"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
    ],
)
def test_a_fault_is_named(saved, small_blocks, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_named_encoding_reaches_the_header(saved, encoding):
    path = saved("年龄,城市\n41,北京\n".encode(encoding))
    cells = read_table(path, ReadOptions(encoding)).cells
    assert cells.to_dicts() == [{"年龄": "41", "城市": "北京"}]


@pytest.mark.parametrize("options", [ReadOptions("nope"), ReadOptions(encoding_errors="nope")])
def test_unknown_codec_is_refused(saved, options):
    with pytest.raises(InputError, match="nope"):
        read_table(saved(CLEAN), options)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(st.tuples(*[st.text('ab ,;\t"\n\r语x^', max_size=6)] * 2), min_size=1, max_size=8),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(saved, small_blocks, pairs, mark, quoting):
    rows = [(first, str(number), last) for number, (first, last) in enumerate(pairs)]
    text = io.StringIO()
    csv.writer(text, delimiter=mark, quoting=quoting).writerows([("p", "q", "r"), *rows])
    cells = read_table(saved(text.getvalue()), ReadOptions(expected=("p", "q", "r"))).cells
    assert cells.fill_null("").rows() == rows
