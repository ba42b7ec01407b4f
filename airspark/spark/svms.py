"""The SVMs on Spark: one partition a row, trained by `mapInPandas`, with votes summed by `groupBy`.

Arrays are float32 bytes, which reach Python several times faster than Spark's arrays or a row a day.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airspark.cluster.dispatch import runs_of
from airspark.models.partitions import NO_FOLD, PartitionModel
from airspark.models.settings import SvmParams
from airspark.models.svm import fit_partition
from airspark.models.voting import Queries, Votes, predict_votes
from airspark.spark.svm_table import SVMS, svm_row, to_models

# `site` is null if the partition spans sites. The rows of a batch lie together, and share a file.
PARTITIONS = (
    "region string, batch int, site string, window int, fold int, first_day int, last_day int, "
    "rows int, x binary, labels binary, weights binary"
)
_ARRAYS = {"x": np.float32, "labels": np.int8, "weights": np.float32}


def partition_row(x: np.ndarray, labels: np.ndarray, weights: np.ndarray, **keys: Any) -> dict[str, Any]:
    """A row of PARTITIONS. `labels` and `weights` are `[rows, targets]`."""
    arrays = {"x": x, "labels": labels, "weights": weights}
    usual = {"region": "", "batch": 0, "site": None, "fold": NO_FOLD, "first_day": 0, "last_day": 0}
    return (
        usual
        | keys
        | {"rows": len(x)}
        | {name: arrays[name].astype(kind).tobytes() for name, kind in _ARRAYS.items()}
    )


def train_svms(
    partitions: DataFrame,
    params: SvmParams,
    seed: int,
    horizons: Sequence[int] = (0,),
    save: Callable[[str, int, list[dict[str, Any]]], None] | None = None,
) -> DataFrame:
    """PARTITIONS to SVMS: a row for each partition and horizon.

    With `save(region, batch, rows)`, the rows are kept and go on with their members averaged. Calibration
    needs only the mean margin, and far fewer bytes then cross the JVM.
    """

    def train(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for (region, batch), rows in runs_of(frames, ["region", "batch"]):
            fitted = [(model, row["window"]) for row in rows for model in _fit(row, params, seed)]
            if save:
                final = [(model, window) for model, window in fitted if model.fold == NO_FOLD]
                save(region, batch, [svm_row(m, region, window, horizons[m.target]) for m, window in final])
                fitted = [(model.averaged(), window) for model, window in fitted]
            if fitted:
                yield pd.DataFrame(svm_row(m, region, window, horizons[m.target]) for m, window in fitted)

    return partitions.mapInPandas(train, SVMS)


def aggregate_votes(
    svms: DataFrame,
    queries: Callable[[str], tuple[Queries, Callable | None]],
    params: SvmParams,
    horizons: range,
    tasks: int,
) -> DataFrame:
    """SVMS to VOTES: a row per region and `query`, with sums over the partitions for each horizon.

    `queries(region)` gives the rows to vote on, and which models may vote on which.
    """
    counts = _vote_columns(horizons)

    def vote(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for (region,), rows in runs_of(frames, ["region"]):
            asked, may_vote = queries(region)
            votes = predict_votes(to_models(rows, horizons.start), asked, params, len(horizons), may_vote)
            voted = np.flatnonzero(votes.voters.any(axis=1))
            yield pd.DataFrame(np.hstack(votes)[voted], columns=counts).assign(region=region, query=voted)

    schema = ", ".join(f"{name} long" for name in counts) + ", region string, query long"
    votes = svms.mapInPandas(vote, schema).repartition(tasks, "region")
    return votes.groupBy("region", "query").agg(*(F.sum(name).alias(name) for name in counts))


def to_votes(totals: pd.DataFrame, rows: int, horizons: range) -> Votes:
    """One region's VOTES as arrays."""
    sums = totals.set_index("query")[_vote_columns(horizons)].reindex(range(rows), fill_value=0)
    return Votes(*np.hsplit(sums.to_numpy(np.int64), len(Votes._fields)))


def _vote_columns(horizons: range) -> list[str]:
    """As in `risk_1`, `risk_2`, ..., `voters_1`, ..."""
    return [f"{name}_{horizon}" for name in Votes._fields for horizon in horizons]


def _fit(row: dict[str, Any], params: SvmParams, seed: int) -> Iterator[PartitionModel]:
    x, labels, weights = (
        np.frombuffer(row[name], kind).reshape(row["rows"], -1) for name, kind in _ARRAYS.items()
    )
    if row["fold"] != NO_FOLD and params.learner == "bagged":
        # Only its margin is wanted, and a single SVM's is close to the mean of bagged ones.
        params = params.model_copy(update={"learner": "single"})
    # The seed follows the partition, so no batch or task can change it.
    own_seed = seed, zlib.crc32(f"{row['site']} {row['window']}".encode())
    for model in fit_partition(x, labels, weights, params, own_seed, row["site"]):
        yield model._replace(first_day=row["first_day"], last_day=row["last_day"], fold=row["fold"])
