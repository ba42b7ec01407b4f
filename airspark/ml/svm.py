"""The SVM ensemble as a Spark ML classifier."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import TypeConverters
from pyspark.ml.param.shared import HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from airspark.cluster.dispatch import Cluster
from airspark.console import notice
from airspark.errors import InputError
from airspark.ml.stages import (
    Declared,
    FittedStage,
    Stage,
    features_of,
    matrix,
    plain_errors,
    with_predictions,
)
from airspark.models.partitions import pack_models, partition_rows, unpack_models
from airspark.models.settings import Electorate, Kernel, Learner, SvmSettings
from airspark.models.svm import class_weights, fit_partition
from airspark.models.voting import Queries, predict_votes
from airspark.spark.svm_table import SVMS, arrow_schema, svm_row, to_models


class _SvmParams(Stage, HasRawPredictionCol, HasProbabilityCol):
    declared: ClassVar = {
        "siteCol": Declared("the column that names each row's site", TypeConverters.toString),
        "windowCol": Declared("the column that names each row's time window", TypeConverters.toString),
        "learner": Declared("single, bagged or boosted", TypeConverters.toString),
        "rounds": Declared("bags, or rounds of boosting", TypeConverters.toInt),
        "kernel": Declared("rbf, linear or poly", TypeConverters.toString),
        "c": Declared("the penalty C", TypeConverters.toFloat),
        "gamma": Declared("the kernel's coefficient; unset is 0.25 / features", TypeConverters.toFloat),
        "degree": Declared("of the poly kernel", TypeConverters.toInt),
        "balanced": Declared("whether classes weigh alike over all rows", TypeConverters.toBoolean),
        "electorate": Declared("local or everyone", TypeConverters.toString),
    }

    def __init__(self, uid: str | None = None) -> None:
        usual = SvmSettings().model_dump(exclude={"partition", "years", "gamma"})
        super().__init__(usual | {"balanced": False}, uid)

    def _settings(self) -> SvmSettings:
        return self._validated(
            SvmSettings, {name: name for name in SvmSettings.model_fields if name in self.declared}
        )

    def _key(self, name: str) -> Column:
        """A partitioning column as text. Nulls, and all rows if it is not set, form one group."""
        column = self._optional(name)
        return F.coalesce(F.col(column).cast("string"), F.lit("")) if column else F.lit("")


class SVMEnsemble(_SvmParams, Estimator):
    """Kernel SVMs, trained on executors for each site and time window, and combined by majority vote.

    The method of the thesis cited in docs/papers.md, by the nightly job's own functions. Labels are 0 and 1,
    and a tie goes to 1. Scale the features first, as for any SVM.

    Parameters
    ----------
    featuresCol, labelCol, predictionCol, rawPredictionCol, probabilityCol : as in `pyspark.ml`. Features
        may be a vector or an array.
    siteCol, windowCol : columns of any type that partition the rows. Partitions over 10,000 rows are split.
    learner, rounds : "single", "bagged" (the default) or "boosted", and the number of bags or rounds (10).
    kernel, c, gamma, degree : "rbf" (the default), "linear" or "poly", with libsvm's parameters.
    balanced : weigh the classes alike over all rows, up to a weight of 10, as the nightly job does.
    electorate : "local" (the default) puts a row to its own site's partitions, or to all if the site is
        new; "everyone" puts it to all.
    seed : of the bootstrap. The model does not depend on how the rows are ordered or spread.

    Examples
    --------
    >>> model = SVMEnsemble(siteCol="site", windowCol="year").fit(training)  # doctest: +SKIP
    >>> model.transform(test).select("prediction", "probability")  # doctest: +SKIP
    """

    def __init__(
        self,
        *,
        featuresCol: str | None = None,
        labelCol: str | None = None,
        predictionCol: str | None = None,
        rawPredictionCol: str | None = None,
        probabilityCol: str | None = None,
        siteCol: str | None = None,
        windowCol: str | None = None,
        learner: Learner | None = None,
        rounds: int | None = None,
        kernel: Kernel | None = None,
        c: float | None = None,
        gamma: float | None = None,
        degree: int | None = None,
        balanced: bool | None = None,
        electorate: Electorate | None = None,
        seed: int | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self.setParams(**given)

    def _fit(self, dataset: DataFrame) -> "SVMEnsembleModel":
        cluster, settings = Cluster(dataset.sparkSession), self._settings()
        rows = dataset.select(
            self._key("siteCol").alias("site"),
            self._key("windowCol").alias("period"),
            features_of(dataset, self.getFeaturesCol()).alias("x"),
            F.col(self.getLabelCol()).cast("double").alias("label"),
        )
        weights, origin = self._summarise(rows, centre=settings.kernel != "poly")
        fit = partial(_fit_partitions, settings, self.getSeed() % 2**32, weights, origin)
        with plain_errors():
            svms = cluster.fetch(rows.repartition(cluster.tasks, "site", "period").mapInArrow(fit, SVMS))
        if unconverged := svms["unconverged"].sum():
            notice(f"{unconverged} SVMs stopped at the step limit; scale the features, or lower `c`.")
        models = to_models(svms.sort_values(["site", "window"], kind="stable").to_dict("records"))
        return self._model(SVMEnsembleModel, pack_models(list(models)) | {"origin": origin})

    def _summarise(self, rows: DataFrame, centre: bool) -> tuple[np.ndarray, np.ndarray]:
        """The classes' weights; and an origin, which keeps the digits that float32 would lose far from 0."""
        label = F.col("label")
        totals = rows.agg(F.count("*"), F.count_if(label == 0), F.count_if(label == 1), F.min("x"))
        [[count, *counts, lowest]] = totals.collect()
        if not count or sum(counts) < count:
            raise InputError(f"SVMEnsemble needs rows whose `{self.getLabelCol()}` is 0 or 1")
        weights = class_weights(np.array(counts)) if self.getOrDefault("balanced") else np.ones(2)
        return weights, matrix(pa.array([lowest], pa.list_(pa.float64())))[0] * centre


class SVMEnsembleModel(_SvmParams, FittedStage):
    """A fitted `SVMEnsemble`.

    `prediction` is the majority's class. `probability` holds the shares of the votes, with the mean margin
    as one more, soft vote. `rawPrediction` is `[-score, score]`, with the score as in
    `SVMEnsembleClassifier.decision_function`.
    """

    @property
    def numFeatures(self) -> int:
        return len(self.arrays["origin"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        arrays, settings = self.arrays, self._settings()

        def vote(x: np.ndarray, site: np.ndarray) -> np.ndarray:
            centred, trained = (x - arrays["origin"]).astype(np.float32), set(arrays["sites"].tolist())
            queries = Queries.of(centred, site, trained, settings.electorate)
            votes = predict_votes(unpack_models(arrays), queries, settings)
            return np.hstack([votes.score(), votes.probability()])

        def outputs(score: Column, chance: Column) -> dict[str, Column]:
            return {
                self.getRawPredictionCol(): array_to_vector(F.array(-score, score)),
                self.getProbabilityCol(): array_to_vector(F.array(1 - chance, chance)),
                self.getPredictionCol(): (score > 0).cast("double"),
            }

        features = features_of(dataset, self.getFeaturesCol())
        return with_predictions(dataset, features, self.numFeatures, self._key("siteCol"), vote, outputs)


def _fit_partitions(
    settings: SvmSettings,
    seed: int,
    weights: np.ndarray,
    origin: np.ndarray,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """From a task's rows, which hold whole partitions, to rows of SVMS."""
    if not (held := list(filter(len, batches))):
        return
    table = pa.Table.from_batches(held)
    x = (matrix(table["x"], len(origin)) - origin).astype(np.float32)
    labels = table["label"].to_numpy().astype(np.int8)[:, None]
    keys = [table[name].combine_chunks().dictionary_encode() for name in ("site", "period")]
    (site, sites), (period, periods) = ((key.indices.to_numpy(), key.dictionary.to_pylist()) for key in keys)
    # Bagging draws rows by position, so they are put in an order that only their values decide.
    digest = x.view(np.int32) @ np.random.default_rng(0).integers(2**62, size=x.shape[1])
    order, rows = np.argsort(2 * digest + labels[:, 0]), []
    for own in (order[each] for each in partition_rows(site[order], period[order], "both")):
        name, window = sites[site[own[0]]], zlib.crc32(periods[period[own[0]]].encode()) // 2
        own_seed = seed, zlib.crc32(name.encode()), window
        [model] = fit_partition(x[own], labels[own], weights[labels[own]], settings, own_seed, name)
        rows.append(svm_row(model, "", window, 0))
    yield pa.RecordBatch.from_pylist(rows, arrow_schema(SVMS))
