import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard import InputError
from steelyard.cli.app import app
from steelyard.cli.balance import METHODS
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS, parent_rows, synthetic_rows
from steelyard.workflows.dataset import load_dataset


@pytest.fixture
def source(tmp_path):
    rng = np.random.default_rng(0)
    lines = ["size;price;age;postcode;kind"]
    for row in range(80):
        size, price = (f"{value:.2f}".replace(".", ",") for value in rng.uniform(1, 9, 2))
        age = rng.integers(20, 70) if row % 7 else "NA"
        lines.append(f"{size};{price} €;{age};0123{row % 3};{'rare' if row % 5 == 0 else 'usual'}")
    path = tmp_path / "in.csv"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def balance(source, output, *more):
    arguments = ["balance", str(source), "--label", "kind", "-o", str(output), *more]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_real_rows_stay_as_written_and_new_ones_read_back(source, tmp_path, ending):
    output = tmp_path / f"out.{ending}"
    summary = json.loads(balance(source, output, "--json"))
    assert summary["balance"] == {"before": 0.625, "after": 1}
    assert summary["counts"]["after"] == {"rare": 64, "usual": 64}
    before, after = (
        load_dataset(source, "kind"),
        load_dataset(output, "kind"),
    )
    assert after.table.cells.drop(PROVENANCE_COLUMNS)[:80].equals(before.table.cells)
    assert after.X.schema == before.X.schema
    new = after.table.cells[80:]
    ends = [before.X[new[name].cast(int) - 1] for name in ("steelyard_row", "steelyard_partner")]
    assert after.X["postcode"][80:].equals(ends[0]["postcode"])
    for name in ("size", "price"):
        assert (
            (after.X[name][80:] - ends[0][name]) * (after.X[name][80:] - ends[1][name])
        ).max() < 0


def test_marks_survive_a_shuffle(source, tmp_path):
    assert "Imbalance ratio" in balance(source, tmp_path / "out.csv", "--threshold", "0.65")
    cells = pl.read_csv(tmp_path / "out.csv", infer_schema=False).sample(
        fraction=1, shuffle=True, seed=0
    )
    synthetic, has_offspring = synthetic_rows(cells), parent_rows(cells)
    new = cells.filter(synthetic)
    assert len(new) == len(cells) - 80 > 0
    parents = {*new["steelyard_row"], *new["steelyard_partner"]}
    assert set(cells.filter(has_offspring)["steelyard_row"]) == parents
    assert not synthetic_rows(cells.drop(PROVENANCE_COLUMNS)).any()


def test_balancing_again_starts_from_the_real_rows(source, tmp_path):
    balance(source, tmp_path / "once.csv")
    balance(tmp_path / "once.csv", tmp_path / "twice.csv")
    assert (tmp_path / "once.csv").read_bytes() == (tmp_path / "twice.csv").read_bytes()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_changes_the_counts(source, tmp_path, method):
    counts = json.loads(balance(source, tmp_path / "out.csv", "--method", method, "--json"))[
        "counts"
    ]
    assert counts["after"] != counts["before"]
    assert len(pl.read_csv(tmp_path / "out.csv", infer_schema=False)) == sum(
        counts["after"].values()
    )


def test_the_input_is_never_replaced(source):
    with pytest.raises(InputError, match="replace an input"):
        balance(source, source)
