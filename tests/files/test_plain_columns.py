"""Numbers that are parsed while a file is read are those that its strings would give."""

import random
import warnings
from dataclasses import replace

import polars as pl
import pytest

from steelyard import InputError
from steelyard.cells.options import DecimalMark, ReadOptions
from steelyard.files.reading import read_table
from steelyard.workflows.dataset import dataset_of, load_dataset

ODD_CELLS = [
    *["", " ", "NA", "?", "-", "nan", "NaN", "-nan", "inf", "-Infinity", "1e999", "oops", "Total"],
    *["007", "-007", "00", "01.5", "+1", "-0", " 1", "1 ", "\t1", " 007", "1.50", "1.", ".5"],
    *["1E5", " 1E5", "1e-05", "1.234", "1,234", "1,5", "2.5", "12%", "5 kg", "10:30", "1/2/2024"],
    *["9007199254740993", " 9007199254740993", "9223372036854775808", '"7"', '"007"', '""', '"1'],
]
WORDS = ["red", "blue", "a, 01", "0700", "two\nlines", ' say "01"', "x.y", "\t\t"]
KINDS = {
    "count": lambda rng, row: str(rng.randint(-3, 30)),
    "id": lambda rng, row: str(row + 1),
    "user_id": lambda rng, row: f"{row * 7}.0",
    "date": lambda rng, row: str(20240101 + row % 28),
    "amount": lambda rng, row: f"{rng.uniform(-50, 50):.2f}",
    "gaps": lambda rng, row: rng.choice(["NA", "4", "12"]),
    "dashes": lambda rng, row: rng.choice(["-", "", "0.25", "1.5"]),
    "rare": lambda rng, row: "0.50" if row == 2 else "3",
    "grouped": lambda rng, row: f"{rng.randint(1, 9)}.{rng.randint(100, 999)}",
    "word": lambda rng, row: rng.choice(WORDS),
}


def random_file(rng):
    separator, point = rng.choice([",.", ",.", ";,", ";.", "\t.", "\t,", "|."])
    names = rng.sample(list(KINDS), rng.randint(1, 5))
    quote_all = rng.random() < 0.15

    def cell(name, row):
        text = KINDS[name](rng, row).replace(".", point)
        if quote_all or not {separator, "\n", '"'}.isdisjoint(text):
            return '"' + text.replace('"', '""') + '"'
        return text

    rows = [[*(cell(name, row) for name in names), "01"[row % 2]] for row in range(40)]
    for _ in range(rng.choice([0, 1, 1, 2])):
        rng.choice(rows[12:])[rng.randrange(len(names) + 1)] = rng.choice(ODD_CELLS)
    if rng.random() < 0.2:
        rows[2][-1] = ""
    header = [*names, "label"]
    if rng.random() < 0.3:
        blank = [""] * len(header)
        odd = rng.choice([header, blank, [""], rows[0][:-1], ["Source: us"], [*blank[1:], "Total"]])
        rows.insert(rng.choice([25, 40]), odd)
    if rng.random() < 0.1:
        rows.append([*rows[0][:-1], "Total"])
    end = rng.choice(["\n", "\r\n"])
    options = ReadOptions(
        decimal=rng.choice([None, None, None, *DecimalMark]),
        roles=rng.choice([{}, {}, {"first": rng.choice(["number", "category", "id"])}]),
    )
    return end.join(map(separator.join, [header, *rows])) + rng.choice([end, ""]), options


def outcome(path, options, parse_numbers):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        try:
            table = read_table(path, replace(options, expected=("label",)), parse_numbers)
            data = dataset_of(table, "label", options)
        except InputError as error:
            return False, (str(error), [str(it.message) for it in notes])
        styles = {name: data.conventions.style(name) for name in data.roles}
        cells = data.table.cells.to_dict(as_series=False), data.table.rows.tolist()
    read = repr(data.X.rows()), data.X.schema, data.y.tolist(), data.roles, styles, cells
    return bool(table.text), (*read, [str(it.message) for it in notes])


@pytest.mark.parametrize("block_bytes", [300, 2**20])
def test_the_quick_and_the_careful_path_agree(saved, monkeypatch, block_bytes):
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", block_bytes)
    # Odd cells must also come after the rows that suggest the types.
    monkeypatch.setattr("steelyard.files.delimited.SAMPLE_ROWS", 12)
    n_quick = 0
    for seed in range(block_bytes, block_bytes + 100):
        text, options = random_file(random.Random(seed))
        path = saved(text)
        quick, found = outcome(path, options, parse_numbers=True)
        assert found == outcome(path, options, parse_numbers=False)[1], (seed, text)
        n_quick += quick
    assert n_quick > 20


@pytest.mark.parametrize("usual", ["7", "7.25"])
def test_each_odd_cell_late_in_a_file_is_read_as_its_string_is(saved, usual):
    for odd in ODD_CELLS:
        path = saved("x;n;label\n" + f"{usual};1;a\n-3;2;b\n" * 120 + f"{odd};3;a\n")
        assert outcome(path, ReadOptions(), True)[1] == outcome(path, ReadOptions(), False)[1], odd


def test_parsed_cells_can_be_had_as_written(saved):
    data = load_dataset(saved("x,n,label\n1.50,+1,a\n2.0e3,-0,b\n"), "label")
    assert data.as_read.cells.dtypes == [pl.Float64, pl.Int64, pl.String]
    assert data.table.cells.rows() == [("1.50", "+1", "a"), ("2.0e3", "-0", "b")]


def test_a_marker_counts_however_its_number_is_written(saved):
    path = saved("x;label\n1,5;a\n-999,0;b\n-999;a\n2,25;b\n")
    data = load_dataset(path, "label", ReadOptions(missing=("-999",)))
    assert data.X["x"].to_list() == [1.5, None, None, 2.25]
