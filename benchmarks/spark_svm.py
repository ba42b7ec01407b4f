"""`airspark.ml` against its peers: fit and transform 500 sites x 4 years, from a cached DataFrame.

Each side trains on four years of `api.features`, with the same class weights, and classifies the same rows.
The g-means are of a fifth, unseen year. `python -m benchmarks.spark_svm 50` is a tenth of the size.
"""

import pickle
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from pyspark.ml import Pipeline
from pyspark.ml.classification import LinearSVC
from pyspark.ml.feature import StandardScaler, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from sklearn import config_context
from sklearn.ensemble import BaggingClassifier
from sklearn.svm import SVC

from airspark import api
from airspark.ml import SVMEnsemble
from airspark.models.svm import class_weights
from airspark.simulation.network import Network
from benchmarks.timing import interleaved, print_table

INPUTS = [
    *("x_today_absolute", "x_today_change", "x_weeks_week_absolute", "x_weeks_month"),
    *("x_neighbours_region", "x_neighbours_region_change", "x_neighbours_similar", "x_season_cosine"),
]
THRESHOLD = 35.5
TASKS = 4

Fit = Callable[[DataFrame], Callable[[DataFrame], DataFrame]]


def examples(spark: SparkSession, sites: int) -> tuple[DataFrame, DataFrame, np.ndarray]:
    """Cached training and test rows, each site's together, and the classes' weights."""
    readings = Network(sites, 5.25, daily=True, seed=5, pollutants=("pm25",)).table().to_pandas()
    rows = api.features(readings, first="2020-01-01", horizons=1).dropna(subset=["target_1", *INPUTS])
    label = (F.col("target_1") >= THRESHOLD).cast("double")
    rows = rows.select("site", F.year("issued").alias("year"), label.alias("label"), *INPUTS)
    rows = rows.repartition(TASKS, "site").cache()
    is_past = F.col("year") < 2024
    scale = StandardScaler(inputCol="raw", outputCol="features", withMean=True)
    scaler = Pipeline(stages=[VectorAssembler(inputCols=INPUTS, outputCol="raw"), scale]).fit(
        rows.where(is_past)
    )
    counts = rows.where(is_past).groupBy("label").count().orderBy("label").toPandas()["count"].to_numpy()
    scaled = scaler.transform(rows).select("site", "year", "label", "features")
    return scaled.where(is_past).cache(), scaled.where(~is_past).cache(), class_weights(counts)


def ours(rows: DataFrame) -> Callable[[DataFrame], DataFrame]:
    return SVMEnsemble(siteCol="site", windowCol="year", balanced=True).fit(rows).transform


def bagging(weights: np.ndarray, rows: DataFrame) -> Callable[[DataFrame], DataFrame]:
    """Ten bagged SVCs for each site and year, which stay on the executors and meet their rows there."""

    def fit(own: pd.DataFrame) -> pd.DataFrame:
        x, labels = np.stack(own["x"]), own["label"].to_numpy(int)
        model = labels[0]
        if labels.min() < labels.max():
            svm = SVC(gamma=0.25 / x.shape[1], class_weight=dict(enumerate(weights)))
            with config_context(assume_finite=True, skip_parameter_validation=True):
                try:
                    model = BaggingClassifier(svm, n_estimators=10, random_state=0).fit(x, labels)
                except ValueError:  # a bag of one class, which scikit-learn refuses
                    model = svm.fit(x, labels)
        return pd.DataFrame({"site": own["site"][:1], "model": [pickle.dumps(model)]})

    def vote(own: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
        if own.empty:
            return pd.DataFrame()
        x, models = np.stack(own["x"]), map(pickle.loads, fitted["model"])
        with config_context(assume_finite=True):
            votes = [
                each.predict(x) if hasattr(each, "predict") else np.full(len(x), each) for each in models
            ]
        return own[["site", "label"]].assign(prediction=(np.mean(votes, axis=0) >= 0.5).astype(float))

    def arrays(frame: DataFrame) -> DataFrame:
        return frame.select("site", "year", "label", vector_to_array("features").alias("x"))

    # Explicit partitions, since adaptive execution could merge these small shuffles into one task.
    grouped = arrays(rows).repartition(TASKS, "site").groupBy("site", "year")
    models = grouped.applyInPandas(fit, "site string, model binary").localCheckpoint()

    def transform(frame: DataFrame) -> DataFrame:
        asked, fitted = (each.repartition(TASKS, "site").groupBy("site") for each in (arrays(frame), models))
        return asked.cogroup(fitted).applyInPandas(vote, "site string, label double, prediction double")

    return transform


def linear(weights: np.ndarray, rows: DataFrame) -> Callable[[DataFrame], DataFrame]:
    weighted = rows.withColumn("weight", F.when(F.col("label") == 1, weights[1]).otherwise(weights[0]))
    return LinearSVC(weightCol="weight", regParam=1e-3).fit(weighted).transform


def g_mean(predicted: DataFrame) -> float:
    """The geometric mean of the two classes' shares that are right."""
    right = (F.col("prediction") == F.col("label")).cast("double")
    return float(np.sqrt(np.prod([row[1] for row in predicted.groupBy("label").agg(F.avg(right)).collect()])))


def main(sites: int = 500, repeats: int = 3) -> None:
    # Spark's own JVM settings: airspark's suit its light use of the JVM, and would slow MLlib.
    options = {
        "spark.driver.memory": "4g",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": str(TASKS),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    training, test, weights = examples(spark, sites)
    sides: dict[str, Fit] = {
        "airspark.ml": ours,
        "applyInPandas, BaggingClassifier(SVC)": partial(bagging, weights),
        "MLlib LinearSVC, one model": partial(linear, weights),
    }
    fitted, fitting = {}, {}

    def run(name: str) -> None:
        start = time.perf_counter()
        fitted[name] = sides[name](training)
        fitting[name] = time.perf_counter() - start
        g_mean(fitted[name](training))

    seconds = interleaved({name: partial(run, name) for name in sides}, repeats)
    print_table(
        [
            f"Fit and transform {training.count():,} rows",
            "Seconds",
            "airspark is faster by",
            "The last fit alone",
            "g-mean",
        ],
        [
            [name, took, took / seconds["airspark.ml"], fitting[name], g_mean(fitted[name](test))]
            for name, took in seconds.items()
        ],
    )
    spark.stop()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
