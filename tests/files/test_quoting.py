"""Quotes behind backslashes, and carriage returns in unquoted cells."""

import csv
import io

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steelyard import InputError
from steelyard.cells.options import ReadOptions
from steelyard.files.reading import read_batches, read_table

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

HEADER = ("n", "a", "b")
SHOWN = 'He said "hi", ok'
with_fixtures = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60
)


def pairs_of(alphabet):
    return st.lists(st.tuples(*[st.text(alphabet, max_size=5)] * 2), min_size=1, max_size=8)


def numbered(pairs):
    return [(str(number), *pair) for number, pair in enumerate(pairs)]


def as_spark_writes(rows, mark=","):
    def written(cell):
        escaped = cell.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"' if set(cell) & {mark, '"', "\n"} else cell

    return "".join(mark.join(map(written, row)) + "\n" for row in [HEADER, *rows])


def assert_read(path, rows, **options):
    options = ReadOptions(expected=HEADER, **options)
    assert read_table(path, options).cells.fill_null("").rows() == rows
    assert pl.concat(it.cells for it in read_batches(path, options)).fill_null("").rows() == rows


@with_fixtures
@given(pairs=pairs_of('a,;"\\\n'), mark=st.sampled_from(",;|\t"))
def test_escaped_quotes_are_read_wherever_the_file_shows_them(saved, small_blocks, pairs, mark):
    rows = numbered([*pairs, (SHOWN, "C:\\dir\\")])
    assert_read(saved(as_spark_writes(rows, mark)), rows, separator=mark)


@with_fixtures
@given(pairs=pairs_of('a,"\\\n'), quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_backslashes_in_standard_csv_are_kept(saved, small_blocks, pairs, quoting):
    rows = numbered([("C:\\dir\\", "\\\\host\\"), *pairs])
    csv.writer(text := io.StringIO(), quoting=quoting).writerows([HEADER, *rows])
    assert_read(saved(text.getvalue()), rows, separator=",")


@pytest.mark.parametrize("mark", ",;|\t ")
def test_the_separator_is_found_among_escaped_quotes(saved, mark):
    rows = numbered([(SHOWN + f'{mark}"{mark}' * count, "x") for count in range(6)])
    assert_read(saved(as_spark_writes(rows, mark)), rows)


def test_escapes_of_mysql_and_of_the_csv_module(saved):
    text = 'n,a,b\n0,"say \\"a\\\nb\\"",\\N\n1,5\\" nail,x\n'
    assert_read(saved(text), [("0", 'say "a\nb"', "\\N"), ("1", '5" nail', "x")])


def test_a_backslash_with_both_meanings_is_refused(saved):
    text = as_spark_writes(numbered([(SHOWN, "x")] * 2)) + '7,"C:\\dir\\","y"\n' * 5
    with pytest.raises(InputError, match="backslash before a quote"):
        read_table(saved(text))


@with_fixtures
@given(pairs=pairs_of('a,"\r\n'), encoding=st.sampled_from(["utf-8", "utf-16"]))
def test_a_return_is_part_of_its_cell_where_lines_end_in_feeds(
    saved, small_blocks, pairs, encoding
):
    def written(cell):
        return '"{}"'.format(cell.replace('"', '""')) if set(cell) & set(',"\n') else cell

    rows = numbered([(left, f"{right}z") for left, right in pairs])
    text = "".join(",".join(map(written, row)) + "\n" for row in [HEADER, *rows])
    assert_read(saved(text.encode(encoding)), rows, encoding=encoding, separator=",")


def test_returns_in_a_lone_column_and_before_a_line_end(saved):
    assert read_table(saved("text\na\rb\nc\n")).cells["text"].to_list() == ["a\rb", "c"]
    assert_read(saved("n,a,b\r\r\n0,x\ry,z\r\r\n"), [("0", "x\ry", "z")])


@pytest.mark.parametrize("n_above", [1, 300])
def test_a_return_among_tabs_leaves_literal_quotes_alone(saved, n_above):
    rows = numbered([('5" nail', "x")] * n_above + [('"open', "x\ry"), ('close"', '"z"')])
    assert_read(saved("".join("\t".join(row) + "\n" for row in [HEADER, *rows])), rows)
