"""Patterns of real tables that resemble a leak and are none, and one that is."""

import numpy as np
import polars as pl
import pytest

from steelyard import ForestClassifier, cross_validate
from steelyard.validation.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def kinds(columns, labels):
    return {leak.kind for leak in Examples.of(pl.DataFrame(columns), labels).checked().leaks}


@pytest.mark.parametrize("name", ["id", "subject"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_patients_numbered_by_outcome_do_not_flatter(name, shuffled):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 5)
    patient = rng.permutation(patient) if shuffled else patient
    level = rng.normal(size=(200, 2))[patient] + rng.normal(0, 0.02, (1000, 2))
    X = pl.DataFrame({"a": level[:, 0], name: patient, "b": level[:, 1]})
    result = cross_validate(ForestClassifier(20), X, patient >= 150)
    assert result.evaluation.macro_f1 < 0.62
    assert {"serial_numbers", "entity"} <= {leak.kind for leak in result.leaks}


def test_a_shop_number_that_only_makes_a_label_likelier_stays():
    rng = np.random.default_rng(0)
    shop = rng.integers(100, size=3000)
    labels = rng.random(3000) < rng.beta(1, 6, 100)[shop]
    assert not kinds({"shop_id": shop, "price": rng.normal(size=3000)}, labels)


def test_one_common_value_is_no_entity():
    rng = np.random.default_rng(0)
    paid = np.arange(4000) < 300
    balance = np.where(paid, 0, rng.integers(1, 30_000, 4000) + 0.5)
    balance[1000:2000] = np.repeat(balance[1000:1250], 4)
    examples = Examples.of(pl.DataFrame({"balance": balance, "rate": rng.normal(size=4000)}), paid)
    assert len(set(examples.checked().groups[paid])) == paid.sum()


def test_a_difference_of_two_columns_is_no_sign_of_oversampling():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        own, other = rng.normal(370, 45, (2, 440)).round()
        columns = {"points": own, "conceded": other, "margin": own - other}
        assert "interpolated" not in kinds(columns, rng.binomial(2, 0.5, 440))


def test_an_amount_that_is_zero_for_a_rare_class_gives_the_label_away():
    rng = np.random.default_rng(0)
    refused = rng.random(2000) < 0.1
    spent = np.where(refused | (rng.random(2000) < 0.02), 0, rng.lognormal(5, 1, 2000))
    assert kinds({"spent": spent, "age": rng.normal(40, 9, 2000)}, refused) == {"leaky_columns"}


def test_a_panel_in_blocks_is_not_oversampled():
    rng = np.random.default_rng(0)
    person, item = np.tile(np.arange(300), 24), np.repeat(np.arange(24), 300)
    answer = rng.integers(3, size=len(item))
    columns = {
        "anger": rng.integers(10, 40, 300)[person],
        "height": person,
        "item": [f"q{number}" for number in item],
        "answer": np.array(["no", "perhaps", "yes"])[answer],
        "agrees": np.array(["n", "y", "y"])[answer],
        "kind": np.array(["curse", "scold", "shout"])[item % 3],
        "mode": np.where(item < 12, "want", "do"),
    }
    assert "interpolated" not in kinds(columns, item % 12 >= 6)


@pytest.mark.parametrize(("n_first", "n_second"), [(700, 700), (90, 360)])
def test_a_class_that_was_measured_more_finely_is_not_oversampled(n_first, n_second):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 20, (n_first + n_second, 5))
    values[: n_first + 6, 0] = values[: n_first + 6, 0].round()
    columns = {f"x{place}": column for place, column in enumerate(values.T)}
    assert "interpolated" not in kinds(columns, np.arange(len(values)) >= n_first)
