"""Data and checks that the tests of SHAP values share."""

from datetime import date, timedelta
from itertools import combinations
from math import comb

import numpy as np
import polars as pl


def numbers(n_classes=2, width=4, missing=0.0, n_rows=300):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width))
    score = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows) / 2
    X[rng.random(X.shape) < missing] = np.nan
    return X, np.digitize(score, np.quantile(score, np.linspace(0.6, 1, n_classes)[:-1]))


def mixed_table(n_rows=400):
    rng = np.random.default_rng(0)
    amount, shop, days = rng.normal(size=n_rows), *rng.integers([[80], [700]], size=(2, n_rows))
    kind, words = rng.choice(["a", "b", "c"], n_rows), np.array([f"word{n}" for n in range(40)])
    notes = [" ".join(rng.choice(words, 9)) for _ in range(n_rows)]
    score = amount + (kind == "b") + shop % 2 + days / 350 + [2 * ("word1 " in it) for it in notes]
    frame = pl.DataFrame(
        {
            "id": [f"row-{n}" for n in range(n_rows)],
            "note": notes,
            "amount": pl.Series(np.where(np.arange(n_rows) % 7 == 1, np.nan, amount)).fill_nan(
                None
            ),
            "day": [date(2024, 1, 1) + timedelta(int(n)) for n in days],
            "kind": [None if n % 9 == 2 else it for n, it in enumerate(kind)],
            "shop": [f"s{n}" for n in shop],
        }
    )
    return frame, np.array(["low", "mid", "top"])[np.digitize(score, [2.5, 3.8])]


def by_definition(worth, n_players):
    """Players by classes: Shapley values from the worth of every coalition."""
    everyone = range(n_players)
    worths = {
        frozenset(known): worth(frozenset(known))
        for size in range(n_players + 1)
        for known in combinations(everyone, size)
    }
    return np.array(
        [
            sum(
                (worths[known | {player}] - before) / n_players / comb(n_players - 1, len(known))
                for known, before in worths.items()
                if player not in known
            )
            for player in everyone
        ]
    )


def assert_sums(model, X):
    values, probabilities = model.shap_values(X), model.predict_proba(X)
    assert values.shape[::2] == probabilities.shape
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, probabilities, atol=1e-9)
    np.testing.assert_allclose(values.sum(axis=2), 0, atol=1e-6)
    return values
