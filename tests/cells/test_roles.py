import datetime

import numpy as np
import polars as pl
import pytest

from steelyard import InputError, Note
from steelyard.cells.roles import infer_role, infer_roles

N = 500
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", rng.normal(size=N), "number"),
        ("paid", rng.integers(0, 10**7, N), "number"),
        ("count", rng.integers(0, 2000, N), "number"),
        ("flag", [True, False], "number"),
        ("empty", [None, None], "number"),
        ("amount", [f"{x:.2f}" for x in rng.normal(size=N)], "number"),
        ("cycle", np.arange(N), "number"),
        ("rank", rng.permutation(N)[:350], "number"),
        ("order_no", rng.permutation(N)[:350], "id"),
        ("page_no", rng.integers(0, 400, N), "number"),
        ("customerId", rng.integers(0, 10**9, N), "id"),
        ("row_id", rng.permutation(N).astype(float), "id"),
        ("token", [f"{x:x}-a" for x in rng.integers(0, 2**60, N)], "id"),
        ("postcode", ["01234", "02345"] * N, "category"),
        ("city", ["New York", "Rio de Janeiro", "乌鲁木齐"] * N, "category"),
        ("shop", [f"shop {i % 400}" for i in range(4000)], "category"),
        ("title", [f"red shoe {i}" for i in range(N)], "text"),
        (
            "评论",
            ["这家店的服务态度非常好，菜也很新鲜", "等了一个小时还没有上菜，再也不来了"],
            "text",
        ),
        ("link", [f"https://example.org/login/{i}" for i in range(N)], "text"),
        ("day", [datetime.date(2024, 1, 1)], "date"),
        ("when", ["2024-01-31", "2024-02-01T10:00"], "date"),
    ],
)
def test_roles_are_inferred(name, values, role):
    assert infer_role(pl.Series(name, values)) == role


def test_ids_are_noted_unless_the_user_gave_the_role(recwarn):
    frame = pl.DataFrame({"id": np.arange(N), "x": np.ones(N)})
    assert infer_roles(frame, {"id": "id"})["id"] == "id"
    assert infer_roles(frame, {"id": "number"})["id"] == "number"
    assert not recwarn
    with pytest.warns(Note, match="IDs.*'id'"):
        assert infer_roles(frame) == {"id": "id", "x": "number"}


def test_a_lone_column_is_never_set_aside():
    assert infer_roles(pl.DataFrame({"x": np.arange(N)})) == {"x": "number"}


@pytest.mark.parametrize(
    ("roles", "message"), [({"y": "id"}, "'y'"), ({"x": "nominal"}, "no role")]
)
def test_a_wrong_override_is_named(roles, message):
    with pytest.raises(InputError, match=message):
        infer_roles(pl.DataFrame({"x": [1]}), roles)
