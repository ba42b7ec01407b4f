"""The SVMs on Spark: partitioned by site and window, trained by `mapInPandas`, and their votes summed.

The jobs and `airspark.ml` both take this path. A row holds many examples as float32 bytes, which pass
through the JVM several times faster than a row for each.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, IntegerType, StringType, StructField, StructType

from airspark.config import Settings
from airspark.features.encoding import Encoder, TrainingSet
from airspark.models.examples import Folds
from airspark.models.partitions import MAX_ROWS, NO_FOLD, YEAR, PartitionModel, window_numbers
from airspark.models.settings import Partition, SvmParams
from airspark.models.svm import class_weights, fit_partition
from airspark.models.voting import Queries, Votes

# `values` is a matrix of `features` inputs and then a label for each of the `targets`. A label is its
# example's weight: positive for risk, negative for none, and 0 if it is not known.
EXAMPLES = StructType(
    [
        *(StructField(name, StringType()) for name in ("region", "site")),
        *(StructField(name, IntegerType()) for name in ("window", "fold", "first_day", "last_day")),
        *(StructField(name, IntegerType()) for name in ("features", "targets")),
        StructField("values", BinaryType()),
    ]
)
_KEYS = ("region", "site", "window", "fold")


class SvmExamples(NamedTuple):
    """A region's days, as its SVMs see them."""

    x: np.ndarray
    labels: np.ndarray  # [rows, horizons], as in EXAMPLES
    site: np.ndarray
    day: np.ndarray
    window: np.ndarray
    trains: np.ndarray  # [rows, FOLDS] if the SVMs are fitted again without each fold; else [rows, 0]

    @classmethod
    def of(
        cls,
        rows: TrainingSet,
        encoder: Encoder,
        threshold: float,
        calendar: np.ndarray | None,
        settings: Settings,
    ) -> "SvmExamples":
        """With the folds' `calendar`, they must also give out-of-fold votes.

        Those come from the other windows or, if there is only one, from SVMs that left out a fold.
        """
        rows = rows.take(rows.days > rows.days.max() - settings.svm.years * YEAR)
        risk, calm = rows.values >= threshold, rows.values < threshold
        calm_weight, risk_weight = class_weights(np.stack([calm.sum(axis=0), risk.sum(axis=0)]))
        labels = (risk * risk_weight - calm * calm_weight).astype(np.float32)
        day = rows.days + rows.inputs.panel.first_day
        window = window_numbers(day, day.min(), day.max())
        has_windows = window.any() and settings.svm.partition in ("window", "both")
        trains = np.empty((len(day), 0), bool)
        if calendar is not None and not has_windows:
            trains = Folds.of(day, settings.horizons, calendar).trains
        return cls(encoder.svm_inputs(rows.inputs, rows.cells), labels, rows.sites, day, window, trains)

    def packed(self, region: str, sites: list[str]) -> pd.DataFrame:
        """Rows of EXAMPLES."""
        keys = pd.DataFrame({"site": self.site, "window": self.window, "day": self.day})
        frames = [pack_examples(keys, sites, self.x, self.labels)]
        for fold, trains in enumerate(self.trains.T):
            frames.append(pack_examples(keys, sites, self.x, self.labels * trains[:, None]).assign(fold=fold))
        return pd.concat(frames).assign(region=region)


class HeldOutQueries(NamedTuple):
    """The held-out rows that a region's SVMs vote on."""

    queries: Queries
    day: np.ndarray
    fold: np.ndarray

    def may_vote(self, gap: int, model: PartitionModel, rows: np.ndarray) -> np.ndarray:
        """No SVM votes on a day that it may have learned from."""
        if model.fold != NO_FOLD:
            return self.fold[rows] == model.fold
        return (self.day[rows] < model.first_day - gap) | (self.day[rows] > model.last_day + gap)


def pack_examples(keys: pd.DataFrame, sites: list[str], x: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Rows of EXAMPLES. `keys` has each example's `site`, as a position in `sites`, `window` and `day`."""
    values, groups = np.hstack([x, labels], dtype=np.float32), keys.groupby(["site", "window"])
    rows = groups["day"].agg(first_day="min", last_day="max")
    rows["values"] = [values[groups.indices[key]].tobytes() for key in rows.index]
    rows = rows.reset_index().assign(region="", fold=NO_FOLD, features=x.shape[1], targets=labels.shape[1])
    return rows.assign(site=np.array(sites, object)[rows["site"]])


def partition_by_site_window(examples: DataFrame, tasks: int, by: Partition = "both") -> DataFrame:
    """EXAMPLES, shuffled so that each partition's rows lie together. One that spans sites has a null site."""
    if by in ("window", "none"):
        examples = examples.withColumn("site", F.lit(None).cast("string"))
    if by in ("site", "none"):
        examples = examples.withColumn("window", F.lit(0))
    return examples.repartition(tasks, *_KEYS).sortWithinPartitions(*_KEYS)


def train_svms(
    partitions: DataFrame,
    params: SvmParams,
    seed: int,
    use: Callable[[str, list[PartitionModel]], pd.DataFrame],
    schema: str,
    fewest_rows: int = 1,
) -> DataFrame:
    """Train each partition's SVMs, for each target of which it has the `fewest_rows`.

    The result has the rows of `use(region, models)`, which each task calls with its share of a region. So
    models can be saved and can vote where they were trained, without crossing the JVM.
    """

    def train(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        rows = (row for frame in frames for row in frame.itertuples())
        for region, own in groupby(rows, attrgetter("region")):
            models: list[PartitionModel] = []
            for _, partition in groupby(own, attrgetter(*_KEYS)):
                models += _fit(list(partition), params, seed, fewest_rows)
            if len(result := use(region, models)):
                yield result

    return partitions.mapInPandas(train, schema)


def vote_schema(targets: int) -> str:
    """Of VOTES: a row for each `region` and `query`, with each of `Votes` for each target."""
    return ", ".join([*(f"{name} long" for name in _vote_columns(targets)), "region string", "query long"])


def vote_rows(region: str, votes: Votes) -> pd.DataFrame:
    """Rows of VOTES, from some of a region's partitions."""
    voted = np.flatnonzero(votes.voters.any(axis=1))
    rows = pd.DataFrame(np.hstack(votes)[voted], columns=_vote_columns(votes.voters.shape[1]))
    return rows.assign(region=region, query=voted)


def aggregate_votes(votes: DataFrame, tasks: int) -> DataFrame:
    """VOTES, summed over all partitions. They are integers, so their order does not matter."""
    sums = [F.sum(name).alias(name) for name in votes.columns if name not in ("region", "query")]
    return votes.repartition(tasks, "region").groupBy("region", "query").agg(*sums)


def to_votes(totals: pd.DataFrame, queries: int, targets: int) -> Votes:
    """One region's summed VOTES as arrays."""
    sums = totals.set_index("query")[_vote_columns(targets)].reindex(range(queries), fill_value=0)
    return Votes(*np.hsplit(sums.to_numpy(np.int64), len(Votes._fields)))


def _vote_columns(targets: int) -> list[str]:
    """As in `risk_0`, `risk_1`, ..., `voters_0`, ..."""
    return [f"{name}_{target}" for name in Votes._fields for target in range(targets)]


def _fit(rows: list[Any], params: SvmParams, seed: int, fewest_rows: int) -> Iterator[PartitionModel]:
    """From one partition's rows of EXAMPLES."""
    first = rows[0]
    values = np.frombuffer(b"".join(row.values for row in rows), np.float32)
    values = _in_fixed_order(values.reshape(-1, first.features + first.targets))
    if first.fold != NO_FOLD and params.learner == "bagged":
        # Only its margin is wanted, and a single SVM's is close to the mean of bagged ones.
        params = params.model_copy(update={"learner": "single"})
    span = {"first_day": min(row.first_day for row in rows), "last_day": max(row.last_day for row in rows)}
    # The seed follows the partition, so no batch or task can change it.
    own_seed = seed, zlib.crc32(f"{first.site} {first.window}".encode())
    # Solving takes time quadratic in the rows, so a large partition is dealt into smaller ones.
    pieces = -(-len(values) // MAX_ROWS)
    for piece in range(pieces):
        x, labels = np.hsplit(values[piece::pieces], [first.features])
        weights = np.abs(labels) * (np.count_nonzero(labels, axis=0) >= fewest_rows)
        for model in fit_partition(x, labels > 0, weights, params, own_seed, first.site):
            yield model._replace(window=first.window, fold=first.fold, **span)


def _in_fixed_order(values: np.ndarray) -> np.ndarray:
    """Bagging draws rows by position, so they are put in an order that only their values decide."""
    multipliers = np.cumprod(np.full(values.shape[1], 0x5851F42D4C957F2D))
    return values[np.argsort(values.view(np.int32) @ multipliers)]
