"""The metaplasticity MLPs on Spark: a task for each region and fold."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from airspark.cluster.dispatch import Cluster
from airspark.features.encoding import Encoder
from airspark.models.committee import fit_nets
from airspark.models.folds import FOLDS, Folds
from airspark.models.nets import Nets, join_nets, predict_nets
from airspark.spark.context import TrainContext
from airspark.spark.examples import NetExamples
from airspark.spark.hourly_training import fit_hourly_fold
from airspark.spark.model import Region
from airspark.spark.outlook_nets import fit_committees
from airspark.spark.region_model import horizon_keys
from airspark.store.files import restore

# `forecasts` are the nets' for those of the region's held-out `rows` that lie in the fold.
NETS = (
    "region string, fold int, target string, hidden_weights array<float>, hidden_bias array<float>, "
    "output_weights array<float>, output_bias array<float>, rows array<int>, forecasts array<float>"
)


def train_mlp_folds(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> DataFrame:
    """NETS: a committee for each region, fold and target, with its out-of-fold forecasts."""
    return cluster.generate(partial(_train_fold, context), list(product(regions, range(FOLDS))), NETS)


def net_row(region: Region, fold: int, target: str, nets: Nets, rows: np.ndarray, x: np.ndarray) -> dict:
    """A row of NETS, with the forecasts for `x`."""
    weights = {name: values.ravel() for name, values in nets._asdict().items()}
    forecasts = {"rows": rows.astype(np.int32), "forecasts": predict_nets(nets, x).mean(axis=1)}
    return {"region": region.name, "fold": fold, "target": target, **weights, **forecasts}


def join_folds(folds: pd.DataFrame) -> tuple[Nets, np.ndarray]:
    """From one target's rows of NETS: all its nets, and the out-of-fold forecast of each held-out row."""
    committees = []
    for row in folds.sort_values("fold").itertuples():
        units = len(row.hidden_bias) // len(row.output_bias), len(row.output_bias)
        layers = row.hidden_weights.reshape(-1, *units), row.hidden_bias.reshape(units)
        committees.append(Nets(*layers, row.output_weights.reshape(units), row.output_bias))
    rows, forecasts = (np.concatenate(folds[name].tolist()) for name in ("rows", "forecasts"))
    return join_nets(committees), forecasts[np.argsort(rows)]


def _train_fold(context: TrainContext, task: tuple[Region, int]) -> pd.DataFrame:
    region, fold = task
    hourly = (net_row(region, fold, *band) for band in fit_hourly_fold(context, region, fold))
    return pd.DataFrame([*_daily_nets(context, region, fold), *hourly])


def _daily_nets(context: TrainContext, region: Region, fold: int) -> Iterator[dict]:
    arrays, horizons = context.read(region, "examples"), context.settings.horizon_range
    examples, folds = restore(NetExamples, "examples", arrays), restore(Folds, "folds", arrays)
    encoder, seed = restore(Encoder, "encoder", arrays), (*context.seed(region), fold)
    tested = np.flatnonzero(folds.fold[examples.held_out] == fold)
    for key in horizon_keys(horizons):
        # Days with midnight moved have no outlook.
        own = slice(int(examples.unshifted) if key.outlook else None)
        target, steps = examples.target[own, horizons.index(key.horizon)], examples.steps[own]
        usable, mlp = ~np.isnan(target), context.settings.mlp
        if not usable.any() or (key.outlook and f"outlook {key.horizon}" not in encoder.groups):
            continue
        # A fold can hold all of a sparse horizon's days; its nets must still exist.
        rows = np.flatnonzero(kept if (kept := usable & folds.trains[own, fold]).any() else usable)
        x = encoder.for_nets(examples.x[own], *key)
        if key.outlook:
            names = encoder.names[encoder.net_columns(*key)]
            for kind, nets in fit_committees(x, names, target, steps, rows, mlp, seed):
                yield net_row(region, fold, f"{key.name}, {kind}", nets, tested, x[examples.held_out[tested]])
        else:
            nets = fit_nets(x, target, steps, rows, float(examples.copies), mlp, seed)
            yield net_row(region, fold, key.name, nets, tested, x[examples.held_out[tested]])
