"""The metaplasticity MLPs as a Spark ML regressor."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
from pydantic.alias_generators import to_camel
from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airspark.cluster.dispatch import Cluster
from airspark.errors import InputError
from airspark.ml.stages import FittedStage, Stage, checked_weights, features_of, matrix, with_predictions
from airspark.models.examples import FOLDS, Scaler
from airspark.models.nets import Nets, fit_nets, join_nets, predict_nets, step_sizes
from airspark.models.settings import GENERAL_CLIP, GENERAL_PURPOSE, MlpSettings
from airspark.store.files import flatten, restore

_USUAL = MlpSettings(**GENERAL_PURPOSE)


class _MlpParams(Stage):
    declared: ClassVar = {
        "folds": (TypeConverters.toInt, "committees, each trained without one fold of the rows"),
        "hidden": (TypeConverters.toInt, "units in the hidden layer"),
        "nets": (TypeConverters.toInt, "nets for each fold"),
        "updates": (TypeConverters.toInt, "single-row steps for each net"),
        "metaplasticity": (TypeConverters.toFloat, "the paper's B; 0 is plain backprop"),
        "learningRate": (TypeConverters.toFloat, "the first step's; it falls linearly to 0"),
        "alpha": (TypeConverters.toFloat, "the L2 penalty, beside the loss summed over the rows"),
        "huber": (TypeConverters.toFloat, "label deviations beyond which an error counts linearly"),
        "maxFeatures": (TypeConverters.toFloat, "the share of the features that a net sees"),
    }
    defaults: ClassVar = {"folds": FOLDS} | {to_camel(field): value for field, value in _USUAL}


class MetaplasticityMLP(_MlpParams, Estimator):
    """The mean of many small nets that take longer steps for rare rows, with a Spark task for each fold.

    The method of Fombellida et al. (see docs/papers.md), by the nightly job's own functions. Features and
    label are standardised inside. A net makes `updates` steps of one row each, so it learns from a
    sample of at most that many rows, which the driver holds.

    Parameters
    ----------
    featuresCol, labelCol, predictionCol : as in `pyspark.ml`. Features may be a vector or an array.
    weightCol : multiplies each row's steps; only the ratios between weights matter.
    folds : each of these committees (5) learns without one fold of the rows; with 1, from all.
    hidden, nets, updates, metaplasticity, learningRate, alpha, huber, maxFeatures : as in
        `airspark.estimators.MetaplasticityMLPRegressor`, with `nets` and `updates` for each fold.
    seed : the model does not depend on how the rows are ordered or spread.

    Examples
    --------
    >>> MetaplasticityMLP(labelCol="pm25", hidden=8).fit(training).transform(test)  # doctest: +SKIP
    """

    def _fit(self, dataset: DataFrame) -> "MetaplasticityMLPModel":
        cluster, settings = Cluster(dataset.sparkSession), self._settings(MlpSettings)
        folds, seed = self.getOrDefault("folds"), self.getSeed() % 2**32
        rows = self._examples(dataset).orderBy(F.xxhash64("x", "label", F.lit(seed)), "weight")
        sample = cluster.fetch(rows.limit(settings.updates))
        if not 1 <= folds <= len(sample):
            raise InputError(f"`folds` must be from 1 to the number of rows, {len(sample)}, not {folds}")
        table, y = matrix(pa.array(sample["x"], pa.list_(pa.float64()))), sample["label"].to_numpy(float)
        if not np.isfinite(y).all():
            raise InputError(f"`{self.getLabelCol()}` must hold numbers, with no text, null, NaN or infinity")
        scaler = Scaler.fit(table.T)
        x, centre = scaler.transform(table.T, GENERAL_CLIP), y.mean()
        steps = step_sizes(x, settings, checked_weights(sample["weight"].to_numpy(float)))

        def fit_fold(fold: int) -> Nets:
            kept = np.flatnonzero((np.arange(len(x)) % folds != fold) | (folds == 1))
            return fit_nets(x, y - centre, steps, kept, 1.0, settings, (seed, fold))

        nets = join_nets(cluster.map(fit_fold, range(folds)))
        return self._model(MetaplasticityMLPModel, flatten(nets=nets, scaler=scaler) | {"centre": centre})


class MetaplasticityMLPModel(_MlpParams, FittedStage):
    """A fitted `MetaplasticityMLP`. `prediction` is the mean of all folds' nets."""

    @property
    def numFeatures(self) -> int:
        return len(restore(Scaler, "scaler", self.arrays).centre)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        nets, scaler = restore(Nets, "nets", self.arrays), restore(Scaler, "scaler", self.arrays)
        centre, name = self.arrays["centre"], self.getPredictionCol()

        def predict(x: np.ndarray, _: np.ndarray) -> np.ndarray:
            by_net = predict_nets(nets, scaler.transform(x.T, GENERAL_CLIP))
            return centre + by_net.mean(axis=1, dtype=np.float64, keepdims=True)

        features = features_of(dataset, self.getFeaturesCol())
        return with_predictions(
            dataset, features, self.numFeatures, F.lit(""), predict, lambda mean, _: {name: mean}
        )
