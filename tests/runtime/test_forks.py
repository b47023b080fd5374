"""Prediction in a child that was forked after its parent used Polars."""

import subprocess
import sys

AFTER_A_FIT = """
import os, signal, numpy as np, pandas as pd, polars as pl, pyarrow as pa, pytest, steelyard as sy
rng, n = np.random.default_rng(0), 600
texts = [" ".join(rng.choice(["late", "fine", "broken", "café", "box"], 12)) for _ in range(n)]
frame = pd.DataFrame({
    "amount": rng.normal(size=n),
    "count": pd.array(rng.choice([1, 2, None], n), "Int64"),
    "kind": pd.Categorical(rng.choice(["a", "b", None], n)),
    "city": rng.choice(["Köln", "Lyon"], n),
    "at": pd.date_range("2024-03-01", periods=n, freq="5h", tz="Europe/Berlin"),
    "day": pd.date_range("2024-01-01", periods=n).strftime("%Y-%m-%d"),
    "said": texts,
    "point": list(rng.normal(size=(n, 3))),
})
y = (frame.amount > 0.5) ^ (frame.kind == "a") ^ (frame["at"].dt.hour < 5)
table, text = sy.ForestClassifier(5).fit(frame, y), sy.LinearClassifier().fit(texts, y)
numbers = sy.ForestClassifier(5).fit(frame[["amount"]], y)
rows = frame.to_dict("records")
cases = [(table, X) for X in (frame, rows, rows[0], frame.iloc[1], frame.to_numpy())]
cases += [(table, pl.from_pandas(frame)), (table, pa.table(frame))]
cases += [(text, texts), (text, texts * 20), (text, np.array(texts)), (text, frame.said)]
cases += [(numbers, X) for X in (frame[["amount"]].to_numpy(), pl.from_pandas(frame[["amount"]]))]
expected = [model.predict_proba(X) for model, X in cases]
if not os.fork():
    signal.alarm(100)
    for (model, X), answer in zip(cases, expected):
        np.testing.assert_array_equal(model.predict_proba(X), answer)
    assert len(table.explain(rows[0])) == 1
    with pytest.raises(sy.InputError, match="'31/01/2024' in column 'day'.*spawn"):
        table.predict(rows[0] | {"day": "31/01/2024"})
    with pytest.raises(sy.InputError, match="forked.*spawn"):
        sy.ForestClassifier(5).fit(frame, y)
    sys.exit()
assert os.wait()[1] == 0
"""
BEFORE_THE_IMPORT = """
import os, signal, polars as pl
pl.DataFrame({"a": [1, 2]}).group_by("a").len()
if not os.fork():
    signal.alarm(100)
    import pytest, steelyard as sy
    with pytest.raises(sy.InputError, match="forked"):
        sy.parse(["one text", "another"])
    sys.exit()
assert os.wait()[1] == 0
"""


def run(script):
    command = [sys.executable, "-W", "ignore", "-c", "import sys" + script]
    return subprocess.run(command, timeout=280).returncode


def test_plain_cells_are_read_and_others_refused():
    assert run(AFTER_A_FIT) == 0


def test_a_fork_before_the_import_is_noticed():
    assert sys.platform != "linux" or run(BEFORE_THE_IMPORT) == 0
