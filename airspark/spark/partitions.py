"""The SVMs' examples, partitioned by site and time window."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from airspark.cluster.dispatch import Cluster
from airspark.features.encoding import Encoder
from airspark.features.training import TrainingSet
from airspark.models.folds import FOLDS, Folds
from airspark.models.partitions import NO_FOLD, YEAR, PartitionModel, partition_rows, window_numbers
from airspark.models.settings import SvmSettings
from airspark.models.svm import class_weights
from airspark.models.voting import Queries
from airspark.spark.context import TrainContext
from airspark.spark.model import Region
from airspark.spark.svms import PARTITIONS, partition_row
from airspark.store.files import read_table, restore, write_table

_FEWEST_ROWS = 10
_COST_WITH_EVENTS = 10  # against a partition with none, which needs no solving


def partition_by_site_window(
    examples: TrainingSet, encoder: Encoder, threshold: float, folds: Folds | None, svm: SvmSettings
) -> pd.DataFrame:
    """Rows of PARTITIONS, with each one's `cost`.

    A day's out-of-fold margins come from the other windows. Given `folds` and only one window, each
    partition comes again without each fold's days.
    """
    examples = examples.take(examples.days > examples.days.max() - svm.years * YEAR)
    site, day = examples.sites, examples.days
    x = encoder.rows(examples.inputs, examples.cells, encoder.svm_columns)
    labels, calm = examples.values >= threshold, examples.values < threshold
    calm_weight, event_weight = class_weights(np.stack([calm.sum(axis=0), labels.sum(axis=0)]))
    weights = calm * calm_weight + labels * event_weight
    window = window_numbers(day, day.min(), day.max()) * (svm.partition in ("window", "both"))
    left_out = [NO_FOLD, *(range(FOLDS) if folds and not window.any() else ())]
    panel, by_site = examples.inputs.panel, svm.partition in ("site", "both")

    def rows() -> Iterator[dict]:
        for own in partition_rows(site, window, svm.partition):
            for fold in left_out:
                kept = weights[own] * (folds.trains[day[own], fold, None] if folds and fold != NO_FOLD else 1)
                yield partition_row(
                    x[own],
                    labels[own],
                    kept * (np.count_nonzero(kept, axis=0) >= _FEWEST_ROWS),
                    site=panel.sites[site[own[0]]] if by_site else None,
                    window=window[own[0]],
                    fold=fold,
                    first_day=panel.first_day + day[own].min(),
                    last_day=panel.first_day + day[own].max(),
                    cost=len(own) * (_COST_WITH_EVENTS if fold == NO_FOLD and labels[own].any() else 1),
                )

    return pd.DataFrame(rows())


def write_partitions(context: TrainContext, region: Region, partitions: pd.DataFrame) -> Region:
    """In enough batches to spread the region over its share of the tasks. Returns it with their costs."""
    costs = partitions.pop("cost")
    count = max(1, round(region.site_days / context.task_site_days))
    batches = pd.factorize((costs.cumsum() - 1) * count // costs.sum())[0]
    for batch, rows in partitions.groupby(batches):
        table = pa.Table.from_pandas(rows.assign(region=region.name, batch=batch), preserve_index=False)
        url = region.url(context.scratch, f"partitions-{batch}")
        write_table(
            url, table, durable=False, compression="none", use_dictionary=False, write_statistics=False
        )
    return region.model_copy(update={"batches": costs.groupby(batches).sum().tolist()})


def read_partitions(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> DataFrame:
    """PARTITIONS. Read through fsspec, since Spark's own reader would need a connector for each store."""
    costs = {
        region.url(context.scratch, f"partitions-{batch}"): cost
        for region in regions
        for batch, cost in enumerate(region.batches)
    }
    return cluster.generate(
        lambda url: read_table(url).to_pandas(), list(costs), PARTITIONS, list(costs.values())
    )


def held_out_queries(context: TrainContext, regions: Sequence[Region], name: str) -> tuple[Queries, Callable]:
    """A region's held-out rows, and the rule that no SVM votes on a day that it may have learned from."""
    arrays = context.read(next(region for region in regions if region.name == name), "queries")
    day, fold, gap = arrays["day"], arrays["fold"], context.settings.horizons

    def may_vote(model: PartitionModel, rows: np.ndarray) -> np.ndarray:
        if model.fold != NO_FOLD:
            return fold[rows] == model.fold
        return (day[rows] < model.first_day - gap) | (day[rows] > model.last_day + gap)

    return restore(Queries, "queries", arrays), may_vote
