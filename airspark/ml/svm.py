"""The SVM ensemble as a Spark ML classifier."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import TypeConverters
from pyspark.ml.param.shared import HasProbabilityCol, HasRawPredictionCol
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from airspark.cluster.dispatch import Cluster
from airspark.console import notice
from airspark.errors import InputError
from airspark.ml import stages
from airspark.models.partitions import PartitionModel, pack_models, unpack_models
from airspark.models.settings import SvmSettings
from airspark.models.svm import class_weights
from airspark.models.voting import Queries, predict_votes
from airspark.spark.svms import EXAMPLES, pack_examples, partition_by_site_window, train_svms

_OTHER_LABELS = "Number text labels with StringIndexer, and use OneVsRest for over two classes."
_VALUES_TO_PACK = 20_000_000  # bounds a task's memory


class _SvmParams(stages.Stage, HasRawPredictionCol, HasProbabilityCol):
    declared: ClassVar = {
        "siteCol": (TypeConverters.toString, "the column that names each row's site"),
        "windowCol": (TypeConverters.toString, "the column that names each row's time window"),
        "learner": (TypeConverters.toString, "single, bagged or boosted"),
        "rounds": (TypeConverters.toInt, "bags, or rounds of boosting"),
        "kernel": (TypeConverters.toString, "rbf, linear or poly"),
        "c": (TypeConverters.toFloat, "the penalty C"),
        "gamma": (TypeConverters.toFloat, "the kernel's coefficient; unset is 0.25 / features"),
        "degree": (TypeConverters.toInt, "of the poly kernel"),
        "balanced": (TypeConverters.toBoolean, "whether classes weigh alike over all rows"),
        "electorate": (TypeConverters.toString, "local or everyone"),
    }
    defaults: ClassVar = {"balanced": False} | SvmSettings().model_dump(
        exclude={"partition", "years", "gamma"}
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
    weightCol : multiplies each row's C, as `sample_weight` does in scikit-learn.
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

    def _fit(self, dataset: DataFrame) -> "SVMEnsembleModel":
        cluster, settings = Cluster(dataset.sparkSession), self._settings(SvmSettings)
        rows = self._examples(dataset, site=self._key("siteCol"), period=self._key("windowCol"))
        weights, origin = self._summarise(rows, centre=settings.kernel != "poly")
        examples = rows.mapInArrow(partial(_packed, weights, origin), EXAMPLES)
        partitions = partition_by_site_window(examples, cluster.tasks)
        trained = train_svms(partitions, settings, self.getSeed() % 2**32, _pickled, "models binary")
        models = [model for each in cluster.fetch(trained)["models"] for model in pickle.loads(each)]
        if unconverged := sum(model.unconverged for model in models):
            notice(f"{unconverged} SVMs stopped at the step limit; scale the features, or lower `c`.")
        models.sort(key=attrgetter("site", "window"))
        return self._model(SVMEnsembleModel, pack_models(models) | {"origin": origin})

    def _summarise(self, rows: DataFrame, centre: bool) -> tuple[np.ndarray, np.ndarray]:
        """The classes' weights; and an origin, which keeps the digits that float32 would lose far from 0."""
        label = F.col("label")
        totals = rows.agg(F.count("*"), F.count_if(label == 0), F.count_if(label == 1), F.min("x"))
        [[count, *counts, lowest]] = totals.collect()
        if not count or sum(counts) < count:
            raise InputError(
                f"SVMEnsemble needs rows whose `{self.getLabelCol()}` is 0 or 1. {_OTHER_LABELS}"
            )
        weights = class_weights(np.array(counts)) if self.getOrDefault("balanced") else np.ones(2)
        return weights, stages.matrix(pa.array([lowest], pa.list_(pa.float64())))[0] * centre


class SVMEnsembleModel(_SvmParams, stages.FittedStage):
    """A fitted `SVMEnsemble`.

    `prediction` is the majority's class. `probability` holds the shares of the votes, with the mean margin
    as one more, soft vote. `rawPrediction` is `[-score, score]`, with the score as in
    `SVMEnsembleClassifier.decision_function`.
    """

    @property
    def numFeatures(self) -> int:
        return len(self.arrays["origin"])

    def _transform(self, dataset: DataFrame) -> DataFrame:
        arrays, settings = self.arrays, self._settings(SvmSettings)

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

        features = stages.features_of(dataset, self.getFeaturesCol())
        site = self._key("siteCol")
        return stages.with_predictions(dataset, features, self.numFeatures, site, vote, outputs)


def _packed(
    weights: np.ndarray, origin: np.ndarray, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """From a task's rows to rows of EXAMPLES."""
    for structs in stages.joined(
        map(pa.RecordBatch.to_struct_array, batches), _VALUES_TO_PACK // len(origin)
    ):
        batch = pa.RecordBatch.from_struct_array(structs)
        x = stages.matrix(batch["x"], len(origin)) - origin
        labels = (weights * [-1, 1])[batch["label"].to_numpy().astype(int), None]
        labels *= stages.checked_weights(batch["weight"].to_numpy(False))[:, None]
        site, period = (batch[name].dictionary_encode() for name in ("site", "period"))
        windows = np.array([zlib.crc32(name.encode()) // 2 for name in period.dictionary.to_pylist()])
        keys = pd.DataFrame({"site": site.indices, "window": windows[period.indices], "day": 0})
        rows = pack_examples(keys, site.dictionary.to_pylist(), x, labels)
        yield pa.RecordBatch.from_pandas(rows, to_arrow_schema(EXAMPLES), preserve_index=False)


def _pickled(_: str, models: list[PartitionModel]) -> pd.DataFrame:
    return pd.DataFrame({"models": [pickle.dumps(models)]})
