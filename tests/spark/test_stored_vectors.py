from pyspark.ml.linalg import Vectors

from steelyard.spark import ForestClassifier


def test_vectors_read_from_parquet_can_be_scored(spark, tmp_path):
    rows = [(Vectors.sparse(50, [n % 2], [1.0 + n]), float(n % 2)) for n in range(40)]
    spark.createDataFrame(rows, ["features", "label"]).write.parquet(str(tmp_path / "rows"))
    stored = spark.read.parquet(str(tmp_path / "rows"))
    scored = ForestClassifier(numTrees=9).fit(stored).transform(stored).collect()
    assert len(scored) == len(rows)
    assert all(row.prediction == row.label for row in scored)
