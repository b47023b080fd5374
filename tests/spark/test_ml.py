"""The stages of a pipeline, against the local classes that they schedule."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyspark import TaskContext
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import SparseVector
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F

import steelyard as sy
from steelyard.spark import (
    ARSABM,
    ClassificationEvaluator,
    ForestClassificationModel,
    ForestClassifier,
    RandomOverSampler,
    RandomUnderSampler,
    TextVectorizer,
    growing,
    resampling,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::steelyard.Note")


def payments(sizes=(3000, 150, 2), seed=0):
    """Sorted by class, with a level that only the last rows have."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return pl.DataFrame(
        {
            "x.1": rng.normal(size=len(codes)) + 3 * codes,
            "count": pl.Series(rng.poisson(3 + codes)).set(
                pl.Series(rng.random(len(codes)) < 0.1), None
            ),
            "shop": np.where(codes == 2, "moon", rng.choice(["007", "web"], len(codes))),
            "label": np.array(["ok", "fraud", "odd"])[codes],
        }
    )


def skewed(spark, table):
    """Nearly all the rows in one partition, and another empty."""
    frame = spark.createDataFrame(table.with_row_index("at").cast({"at": int}).to_arrow())
    parts = [
        frame.where(F.col("at") < 10),
        frame.where(F.col("at") % 9999 < 0),
        frame.where(F.col("at") >= 10),
    ]
    first, *rest = (part.drop("at").coalesce(1) for part in parts)
    return first.union(rest[0]).union(rest[1])


def test_shares_of_sorted_rows_match_the_local_forest_and_its_file(spark, tmp_path):
    train, new = payments(), payments((3000, 300, 5), seed=1)
    forest = ForestClassifier(numTrees=60, sampler=ARSABM(), oobScore=True, taskMegabytes=0.05)
    model = forest.fit(skewed(spark, train))
    local = sy.ForestClassifier(60, sampler=sy.ARSABM(), random_state=0)
    local.fit(train.drop("label"), train["label"])
    assert model.local.encoder_.categories == local.encoder_.categories
    assert model.oobEvaluation.support.tolist() == [150, 2, 3000]

    model.write().save(str(tmp_path / "saved"))
    at_home = sy.load(tmp_path / "saved" / "model.steelyard")
    ours, theirs = (sy.evaluate(new["label"], m.predict(new)) for m in (at_home, local))
    assert ours.value("f1", "fraud") > theirs.value("f1", "fraud") - 0.05
    assert ours.value("recall", "odd") > 0

    scored = ForestClassificationModel.load(str(tmp_path / "saved")).transform(skewed(spark, new))
    rows = scored.collect()
    assert [row.prediction for row in rows] == at_home.predict(new).tolist()
    assert np.array_equal([row.probability for row in rows], at_home.predict_proba(new))
    on_spark = ClassificationEvaluator().evaluation(scored)
    at_home = sy.evaluate(new["label"], scores=at_home.predict_proba(new))
    assert (on_spark.confusion == at_home.confusion).all()
    assert on_spark.roc_auc == pytest.approx(at_home.roc_auc)


def test_a_failed_task_and_other_partitions_change_nothing(spark, monkeypatch, tmp_path):
    train = payments()
    forest = ForestClassifier(numTrees=12, sampler="ARSABM", taskMegabytes=0.08, seed=3)
    first = forest.fit(skewed(spark, train)).local.predict_proba(train)

    def failing_once(pieces, ordered=growing._in_one_order):
        if TaskContext.get().attemptNumber() == 0:
            (tmp_path / "failed").touch()
            raise RuntimeError("a lost executor")
        return ordered(pieces[::-1])

    monkeypatch.setattr(growing, "_in_one_order", failing_once)
    second = forest.fit(spark.createDataFrame(train.reverse().to_arrow()))
    assert (tmp_path / "failed").exists()
    assert np.array_equal(first, second.local.predict_proba(train))


def test_oversampled_noise_with_copies_across_groups_is_noise_out_of_bag(spark):
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(1500, 3)), ["a", "b", "c"])
    noise = noise.with_columns(label=rng.random(1500) < 0.15, site=np.arange(1500))
    twins = noise.with_columns(pl.col("a") + 1e-6)
    copies = noise.with_columns(pl.col("site") + 5000)
    frame = spark.createDataFrame(pl.concat([noise, twins, copies]).to_arrow())
    forest = ForestClassifier(numTrees=36, groupCol="site", oobScore=True, taskMegabytes=0.12)
    balanced = ARSABM(groupCol="site").resample(frame)
    with pytest.warns(sy.Note, match="leaves out the synthetic"):
        model = forest.fit(balanced)
    assert model.local.balance_ == pytest.approx(1)
    assert model.oobEvaluation.n_rows == 4500
    assert model.oobEvaluation.roc_auc == pytest.approx(0.5, abs=0.07)


def test_texts_through_a_saved_pipeline(spark, tmp_path):
    rng = np.random.default_rng(0)
    words = {"sport": "goal match 足球 比赛 team win", "money": "bank loan 股票 市场 rate win"}
    labels = ["sport"] * 700 + ["money"] * 40
    texts = [" ".join(rng.choice(words[label].split(), 6)) for label in labels]
    frame = spark.createDataFrame(pa.table({"text": texts, "label": labels})).cache()
    fitted = Pipeline(stages=[TextVectorizer(), ARSABM(), ForestClassifier(numTrees=24)]).fit(frame)
    fitted.write().save(str(tmp_path / "saved"))
    rows = PipelineModel.load(str(tmp_path / "saved")).transform(frame).collect()
    assert [row.prediction for row in rows] == labels
    assert fitted.transform(frame).count() == len(labels)

    local = sy.TextVectorizer().fit(texts)
    expected = local.transform(texts[-1:])
    assert rows[-1].features == SparseVector(2**18, expected.indices, expected.data)
    assert all(fitted.stages[0].local.words(at) == local.words(at) for at in expected.indices)
    balanced = ARSABM().resample(fitted.stages[0].transform(frame))
    new = balanced.where("steelyard_synthetic").collect()
    assert len(new) == 660
    assert max(len(row.features.indices) for row in new) <= 6


def test_cross_validation_and_mllib_take_the_stages(spark):
    table = (
        payments((600, 60)).drop_nulls().with_columns(label=pl.col("label").eq("fraud").cast(float))
    )
    frame = spark.createDataFrame(table.rename({"x.1": "x"}).to_arrow())
    frame = VectorAssembler(inputCols=["x", "count"], outputCol="features").transform(frame).cache()
    forest = ForestClassifier().setNumTrees(6)
    grid = ParamGridBuilder().addGrid(forest.minInstancesPerNode, [1000, 2]).build()
    search = CrossValidator(
        estimator=forest,
        estimatorParamMaps=grid,
        evaluator=ClassificationEvaluator(),
        numFolds=2,
        seed=0,
    )
    best = search.fit(frame).bestModel
    assert best.local.min_samples_leaf == 2
    assert BinaryClassificationEvaluator().evaluate(best.transform(frame)) > 0.95

    balanced = Pipeline(stages=[RandomOverSampler(), LogisticRegression(maxIter=3)]).fit(frame)
    assert balanced.stages[1].summary.predictions.count() == 2 * (table["label"] == 0).sum()
    assert ClassificationEvaluator(metricName="roc_auc").evaluate(balanced.transform(frame)) > 0.95


def test_samplers_give_exact_counts_from_several_buckets(spark, monkeypatch):
    monkeypatch.setattr(resampling, "_BUCKET_BYTES", 40 * 100)
    table = payments((400, 150, 1))
    frame = skewed(spark, table)
    result = pl.DataFrame(ARSABM(threshold=0.9).resample(frame).toArrow())
    expected = sy.ARSABM(0.9).fit_resample(table.drop("label"), table["label"])[1]
    assert result["label"].sort().equals(expected.sort())
    real, new = result.partition_by("steelyard_synthetic", include_key=False)
    assert real.equals(table)
    new, parents = (part.filter(label="fraud") for part in (new, table))
    assert new["x.1"].is_between(parents["x.1"].min(), parents["x.1"].max()).all()
    assert new["x.1"].n_unique() == len(new)

    fewer = RandomUnderSampler(samplingStrategy={"ok": 170}).resample(frame)
    fewer = pl.DataFrame(fewer.toArrow()).unique()
    assert dict(fewer["label"].value_counts().rows()) == {"ok": 170, "fraud": 150, "odd": 1}


def test_bad_input_is_refused_in_a_few_words(spark):
    frame = spark.createDataFrame(pa.table({"x": [1.0, np.inf], "label": [0, 1], "gap": [0, None]}))
    for forest, words in [
        (ForestClassifier(labelCol="kind"), "no column 'kind'"),
        (ForestClassifier(labelCol="gap"), "only one class"),
        (ForestClassifier(sampler="SMOTE"), "one of ARSABM"),
        (ForestClassifier(inputCols=["x"]), "^Column 'x' contains infinity"),
    ]:
        with pytest.raises(sy.InputError, match=words):
            forest.fit(frame)
    with pytest.raises(TypeError, match="numTrees"):
        ForestClassifier(n_estimators=3)
