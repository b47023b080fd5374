import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard import InputError
from steelyard.cells.label_set_columns import read_label_sets
from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.cli.app import app
from steelyard.report.sections import Question

TAGS = ["cats", "dogs", "<b>owls"]
WORDS = ["purr", "bark", "hoot"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def posts(n_rows, seed):
    rng = np.random.default_rng(seed)
    flags = rng.random((n_rows, 3)) < [0.5, 0.3, 0.1]
    texts = [
        " ".join([*(f"w{it}" for it in rng.integers(300, size=8)), *np.compress(row, WORDS)])
        for row in flags
    ]
    return pl.DataFrame({"text": texts, "tags": [np.compress(row, TAGS).tolist() for row in flags]})


def written(form, rows, folder):
    """The file, and the options that name its labels."""
    path, tags = folder / f"{len(rows)}.{form.partition('-')[2] or form}", pl.col("tags")
    if form in ("parquet", "jsonl"):
        (rows.write_parquet if form == "parquet" else rows.write_ndjson)(path)
        return path, "--label", "tags"
    if form == "joined-csv":
        rows.with_columns(tags.list.join("; ")).write_csv(path)
        return path, "--label", "tags", "--label-separator", ";"
    if form == "flags-csv":
        rows.select("text", **{it: tags.list.contains(it) * 1 for it in TAGS}).write_csv(path)
        return path, *(part for it in TAGS for part in ("--label", it))
    if form == "named-csv":
        slots = {f"tag{it}": tags.list.get(it, null_on_oob=True) for it in range(3)}
        rows.select("text", **slots).write_csv(path)
        return path, *(part for it in slots for part in ("--label", it))
    lines = []
    for text, own in rows.sort(tags.list.len(), descending=True).rows():
        if form == "fasttext":
            lines.append(" ".join([*(f"__label__{it}" for it in own), text]))
        else:
            found = {WORDS.index(it) + 1 if it in WORDS else int(it[1:]) + 4 for it in text.split()}
            pairs = " ".join(f"{it}:1" for it in sorted(found))
            lines.append(",".join(str(TAGS.index(it)) for it in own) + " " + pairs)
    path.write_text("\n".join(lines) + "\n")
    return (path,)


@pytest.mark.parametrize(
    "form", ["parquet", "jsonl", "joined-csv", "flags-csv", "named-csv", "fasttext", "libsvm"]
)
def test_every_form_goes_through_every_command(form, tmp_path):
    rows, model, page = posts(300, 0), tmp_path / "m.steelyard", tmp_path / "report.html"
    data, new = written(form, rows, tmp_path), written(form, posts(100, 1), tmp_path)
    found = json.loads(run("inspect", *data, "--json").stdout)
    counts = [rows["tags"].list.contains(it).sum() for it in TAGS]
    assert [it["count"] for it in found["labels"].values()] == counts
    assert found["rows"] == 300

    trained = json.loads(run("train", *data, "-o", model, "--report", page, "--json").stdout)
    assert trained["evaluation"]["macro_f1"] > 0.85
    assert "<b>owls" not in page.read_text()
    judged = json.loads(run("evaluate", new[0], "--model", model, "--json").stdout)
    assert judged["macro_f1"] > 0.85

    scored = tmp_path / "scored.csv"
    run("predict", model, new[0], "-o", scored, "--reasons", 1, "--top-k", 2)
    answers = pl.read_csv(scored)
    assert answers.height == 100
    if form != "libsvm":
        assert answers["reasons"].str.contains("cats: purr").sum() > 20
    if form not in ("libsvm", "fasttext"):
        labels = [*new[1:], *["--label-separator", ";"] * (form in ("parquet", "jsonl"))]
        again = run("evaluate", scored, *labels, "--prediction", "prediction", "--json")
        assert json.loads(again.stdout)["macro_f1"] == pytest.approx(judged["macro_f1"])


def test_goals_training_rows_and_refusals(tmp_path):
    data, model = written("parquet", posts(200, 0), tmp_path), tmp_path / "m.steelyard"
    shown = run("train", *data, "-o", model, "--details").stdout
    places = [shown.index(question.value) for question in Question]
    assert places == sorted(places)
    assert "Macro F1" in shown
    decision = json.loads(run("retune", model, "--min-recall", "cats=0.9", "--json").stdout)
    assert "recall floor of 0.9" in [it["goal"] for it in decision["decision"]["labels"]]
    assert "Threshold" in run("inspect", model).stdout
    for arguments, message in [
        (["evaluate", data[0], "--model", model], "trained on every row"),
        (["train", *data, "--method", "arsa-forest"], "sampler"),
        (["predict", model, data[0], "--spark", "local"], "one machine"),
        (["export", model, "-o", tmp_path / "m.onnx"], "one label a row"),
        (["balance", *data, "-o", tmp_path / "b.csv"], "several labels"),
        (["review", data[0], "--model", model], "several labels"),
        (["compare", *data, "--label", "text"], "several labels"),
        (["evaluate", data[0], "--model", model, "--model", model], "one model"),
    ]:
        with pytest.raises(InputError, match=message):
            run(*arguments)


def test_a_saved_model_is_described_monitored_and_held_to_its_promises(tmp_path):
    data, model = written("parquet", posts(400, 0), tmp_path), tmp_path / "m.steelyard"
    new = written("parquet", posts(200, 1), tmp_path)[0]
    run("train", *data, "-o", model, "--threshold", "dogs=0.4")
    facts = json.loads(run("inspect", model, "--json").stdout)
    assert facts["classes"]["cats"] == posts(400, 0)["tags"].list.contains("cats").sum()
    assert facts["goal"].startswith("threshold of 0.4 for dogs")
    assert not facts["retuned"]
    assert run("monitor", model, new).exit_code == 0
    judged = json.loads(run("evaluate", new, "--model", model, "--json").stdout)
    assert [(it["goal"], it["verdict"]) for it in judged["promises"]] == [("macro_f1", "held")]
    posts(200, 1).with_columns(pl.col("text") + " hoot").write_parquet(new)
    monitored = run("monitor", model, new)
    assert monitored.exit_code == 3
    assert "gives '<b>owls' to 100% of rows" in monitored.stdout


def test_a_text_leaks_only_if_it_gives_most_labels_away(tmp_path):
    def leaks(rows):
        found = json.loads(run("inspect", *written("parquet", rows, tmp_path), "--json").stdout)
        return [it["kind"] for it in found["leaks"]]

    rows = posts(400, 0)
    assert "leaky_columns" in leaks(rows)
    assert not leaks(rows.with_columns(pl.col("text").str.replace_all("purr|bark", "")))


def test_joined_tags_are_pointed_out_and_paths_are_not(tmp_path):
    path = written("joined-csv", posts(200, 0), tmp_path)[0]
    assert "--label-separator ';'" in run("inspect", path, "--label", "tags").stderr
    paths = ["sport/golf", "sport/judo", "sport", "art/film"] * 50
    posts(200, 0).with_columns(tags=pl.Series(paths)).write_csv(path)
    assert "joined" not in run("inspect", path, "--label", "tags").stderr


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[bug];[ui]", "[ui]", None], [["[bug]", "[ui]"], ["[ui]"], []]),
        (['["caf\\u00e9", "a, b"]', "['x' 'y']", "[]"], [["a, b", "café"], ["x", "y"], []]),
        (["b; a;;a", " ", "a;"], [["a", "b"], [], ["a"]]),
        (["10;2", "2", ""], [[2, 10], [2], []]),
        ([[1.0, 2.0], [], None], [[1, 2], [], []]),
        ([["1", None], [], ["2"]], [["1"], [], ["2"]]),
    ],
)
def test_cells_become_labels(cells, expected):
    table = Table.of_frame(pl.DataFrame({"tags": cells}))
    assert read_label_sets(table, ["tags"], ";", ReadOptions()).lists() == expected
