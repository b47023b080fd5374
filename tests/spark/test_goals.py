import pytest

from steelyard.spark import ForestClassificationModel
from tests.decisions.test_front_ends import GOALS, fitted, payments


@pytest.mark.filterwarnings("ignore::steelyard.Note")
@pytest.mark.parametrize("goal", GOALS[2:], ids=lambda goal: next(iter(goal)))
def test_spark_decides_and_abstains_as_one_machine_does(spark, goal):
    model, X = fitted(**goal), payments(1)[0]
    rows = ForestClassificationModel(model).transform(spark.createDataFrame(X.to_pandas()))
    found, expected = [row.asDict() for row in rows.collect()], model.decide(X)
    assert [row["prediction"] for row in found] == expected.labels.tolist()
    assert [row.get("abstained", False) for row in found] == expected.abstained.tolist()
