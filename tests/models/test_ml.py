import inspect

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F
from sklearn.datasets import make_friedman1, make_moons
from sklearn.metrics import r2_score
from sklearn.svm import SVC

from airspark.errors import InputError
from airspark.ml import MetaplasticityMLP, SVMEnsemble, SVMEnsembleModel
from airspark.ml.stages import joined


@pytest.fixture(scope="module")
def table():
    x, label = make_moons(600, noise=0.25, random_state=0)
    keys = {"id": range(600), "site": np.repeat(["007", "7"], 300), "year": 2020 + np.arange(600) % 3}
    return pd.DataFrame({**keys, "a": x[:, 0] + 1e6, "b": x[:, 1], "label": label})


@pytest.fixture(scope="module")
def frame(cluster, table):
    return cluster.spark.createDataFrame(table).withColumn("x", F.array("a", "b")).cache()


def column(frame, name):
    return np.array([row[0] for row in frame.orderBy("id").select(name).collect()])


def test_predictions_are_the_majority_of_a_sites_svcs(frame, table):
    stage = SVMEnsemble(featuresCol="x", siteCol="site", windowCol="year", learner="single", gamma=1.0)
    x, votes = table[["a", "b"]] - [1e6, 0], np.zeros(600)
    for (site, _), rows in table.groupby(["site", "year"]):
        votes += (table["site"] == site) * SVC(gamma=1).fit(x.loc[rows.index], rows["label"]).predict(x)
    np.testing.assert_array_equal(column(stage.fit(frame).transform(frame), "prediction"), votes >= 2)


def test_a_pipeline_of_both_saves_loads_and_ignores_the_rows_order(frame, tmp_path):
    pipeline = Pipeline(
        stages=[
            VectorAssembler(inputCols=["a", "b"], outputCol="features"),
            SVMEnsemble(siteCol="site", windowCol="year", balanced=True, gamma=1.0),
            MetaplasticityMLP(predictionCol="level", updates=5000),
        ]
    )
    pipeline.save(str(tmp_path / "pipeline"))
    pipeline.fit(frame).save(str(tmp_path / "model"))
    refitted = Pipeline.load(str(tmp_path / "pipeline")).fit(frame.orderBy(F.rand(1)).repartition(3))
    first, second = (
        model.transform(frame).orderBy("id").collect()
        for model in (PipelineModel.load(str(tmp_path / "model")), refitted)
    )
    assert first == second
    assert all((row.probability[1] > 0.5) == row.prediction for row in first)
    assert np.mean([row.prediction == row.label for row in first]) > 0.9


def test_cross_validation_finds_the_kernel_that_fits_and_is_saved(frame, tmp_path):
    stage = SVMEnsemble(featuresCol="x", siteCol="site", gamma=2.0)
    grid = ParamGridBuilder().addGrid(stage.kernel, ["linear", "rbf"]).build()
    evaluator = BinaryClassificationEvaluator()
    search = CrossValidator(estimator=stage, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=0)
    search.fit(frame).save(str(tmp_path / "search"))
    loaded = CrossValidatorModel.load(str(tmp_path / "search"))
    assert isinstance(loaded.bestModel, SVMEnsembleModel)
    assert loaded.bestModel.getOrDefault(stage.kernel) == "rbf"
    assert [list(each.values()) for each in loaded.getEstimatorParamMaps()] == [["linear"], ["rbf"]]
    assert loaded.transform(frame).where("prediction = label").count() > 540


def test_the_nets_learn_a_curved_surface(cluster):
    x, y = make_friedman1(2000, random_state=0)
    frame = cluster.spark.createDataFrame(
        zip(range(2000), x.tolist(), y.tolist(), strict=True), "id int, features array<double>, label double"
    )
    model = MetaplasticityMLP().fit(frame.where("id < 1500"))
    assert r2_score(y[1500:], column(model.transform(frame.where("id >= 1500")), "prediction")) > 0.85


def test_a_third_class_is_refused(frame):
    with pytest.raises(InputError, match="`year` is 0 or 1"):
        SVMEnsemble(featuresCol="x", labelCol="year").fit(frame)


def test_params_are_set_got_copied_and_explained_as_in_mllib():
    stage = SVMEnsemble(c=2).setKernel("poly").setFeaturesCol("x").setSiteCol("site").setSeed(3)
    copied = stage.copy({stage.c: 5}).setSiteCol(None)
    assert (stage.getC(), stage.getKernel(), stage.getSiteCol(), stage.getGamma()) == (
        2,
        "poly",
        "site",
        None,
    )
    assert (copied.getC(), copied.getFeaturesCol(), copied.getSiteCol(), copied.getSeed()) == (
        5,
        "x",
        None,
        3,
    )
    assert "kernel: rbf, linear or poly (default: rbf, current: poly)" in stage.explainParams()
    assert MetaplasticityMLP().setLearningRate(0.2).getLearningRate() == 0.2
    for kind in (SVMEnsemble, MetaplasticityMLP):
        assert {each.name for each in kind().params} == set(inspect.signature(kind).parameters)


@pytest.mark.parametrize(
    "stage", [SVMEnsemble(siteCol="site"), MetaplasticityMLP(updates=2000)], ids=["svm", "mlp"]
)
def test_sparse_vectors_null_sites_and_empty_partitions_change_nothing(cluster, table, stage, monkeypatch):
    values = table[["b", "id"]].to_numpy()[:60] * [1, 0]
    dense, sparse = (
        cluster.spark.createDataFrame(
            (id, (site, "b")[id % 2], vector(x), float(x[0] > 0.2)) for id, x in enumerate(values)
        ).toDF("id", "site", "features", "label")
        for site, vector in (("", Vectors.dense), (None, lambda x: Vectors.sparse(2, {0: x[0]})))
    )
    expected = column(stage.fit(dense).transform(dense), "prediction")
    sparse = sparse.repartition(4, "site")
    model = stage.fit(sparse)
    renamed = model.transform(sparse, {stage.predictionCol: "other"})
    np.testing.assert_array_equal(column(renamed, "other"), expected)
    assert (model.uid, model.numFeatures, model.getPredictionCol()) == (stage.uid, 2, "prediction")
    assert model.transform(sparse.where("id < 0")).collect() == []
    monkeypatch.delattr(F, "arrow_udf", raising=False)  # as before Spark 4.1
    np.testing.assert_array_equal(column(model.transform(sparse), "prediction"), expected)


def test_a_batch_with_no_rows_is_passed_over():
    batches = [pa.array(range(count), pa.int64()) for count in (0, 2, 0, 1, 1, 0)]
    assert [len(batch) for batch in joined(batches, 3)] == [3, 1]


@pytest.mark.parametrize("kind", [SVMEnsemble, MetaplasticityMLP])
@pytest.mark.parametrize(
    ("features", "rows", "message"),
    [
        ("x", "id < 0", "rows"),
        ("if(id = 7, null, x)", "true", "no null, NaN or infinity"),
        ("if(id = 7, array(2e6, 0, 0), x)", "true", "3 features, where 2 are needed"),
        ("a", "true", "a vector or an array"),
    ],
)
def test_rows_that_cannot_be_learned_are_refused(frame, kind, features, rows, message):
    with pytest.raises(InputError, match=message):
        kind().fit(frame.withColumn("features", F.expr(features)).where(rows))


def test_a_bad_param_and_an_output_that_exists_are_refused(frame):
    with pytest.raises(InputError, match="`learningRate` is -1"):
        MetaplasticityMLP(featuresCol="x", learningRate=-1).fit(frame)
    with pytest.raises(InputError, match="`label` exists already"):
        SVMEnsemble(featuresCol="x", predictionCol="label").fit(frame).transform(frame)


def test_weights_act_as_in_scikit_learn_and_bad_labels_and_weights_are_named(cluster):
    x, labels = make_moons(200, noise=0.4, random_state=0)
    weight = np.where(labels, 5.0, 1.0) * (np.arange(200) % 10 > 0)
    rows = pd.DataFrame({"features": x.tolist(), "label": labels, "w": weight}).assign(
        text="high", n=range(200)
    )
    frame = cluster.spark.createDataFrame(rows)
    model = SVMEnsemble(learner="single", gamma=1, weightCol="w").fit(frame)
    predicted = model.transform(frame).orderBy("n").select("prediction").toPandas()["prediction"]
    kept = weight > 0
    expected = SVC(gamma=1).fit(x[kept], labels[kept], weight[kept]).predict(x)
    assert (predicted != expected).sum() <= 1 < (SVC(gamma=1).fit(x, labels).predict(x) != expected).sum()

    def mean_level(**options):
        nets = MetaplasticityMLP(updates=5000, folds=1, **options).fit(frame)
        return nets.transform(frame).agg(F.avg("prediction")).first()[0]

    assert mean_level(weightCol="w") > mean_level() + 0.05
    with pytest.raises(InputError, match="StringIndexer"):
        SVMEnsemble(labelCol="text").fit(frame)
    with pytest.raises(InputError, match="no text"):
        MetaplasticityMLP(labelCol="text").fit(frame)
    with pytest.raises(InputError, match="weightCol"):
        SVMEnsemble(weightCol="w").fit(frame.withColumn("w", -F.col("w")))
