"""Training's last step: the nets' and the SVMs' out-of-fold columns become each region's model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from airspark.air.standards import get_standard
from airspark.features.encoding import Cases
from airspark.models.calibration import ResidualModel, Stacker, correlation_ratio
from airspark.models.distribution import Distribution
from airspark.models.folds import BLOCK_DAYS, Folds
from airspark.models.nets import Nets
from airspark.spark.context import TrainContext
from airspark.spark.examples import NetExamples, Outcomes
from airspark.spark.hourly_training import calibrate_hours
from airspark.spark.model import Region
from airspark.spark.nets import join_folds
from airspark.spark.outlook_nets import GAINS, combine
from airspark.spark.region_model import HorizonKey, HorizonModel, RegionModel
from airspark.spark.svm_table import count_unconverged
from airspark.spark.svms import to_votes
from airspark.store.files import restore, write_arrays, write_table

CALIBRATED = "region string, unconverged int"
# A region's file of next-day forecasts by nets, SVMs and a calibration that never saw their day. `chance_0`
# is the event's, and each category's follows. A row's calibration was fitted on the other `half`.
HELD_OUT = "held-out"
_ARCHIVE_DAYS = 60  # of real forecasts, to calibrate on
_JUDGED_DAYS = 180  # before an outlook is dropped: in one season a good one can lose to the plain nets
_TAUGHT_DAYS = 14  # of forecasts or of observed weather, to learn from


class OutOfFold(NamedTuple):
    """All that calibration knows of one horizon: a row for each held-out case with an outcome."""

    rows: np.ndarray  # among the region's held-out cases
    cases: Cases
    level: np.ndarray  # from the nets
    margins: np.ndarray  # from the SVMs: `[rows, 2]`
    observed: np.ndarray

    def take(self, rows: np.ndarray) -> "OutOfFold":
        return OutOfFold(
            self.rows[rows], self.cases.take(rows), self.level[rows], self.margins[rows], self.observed[rows]
        )

    def error(self) -> float:
        return np.abs(self.cases.concentration(self.level) - self.observed).mean()


def calibrate(
    context: TrainContext, regions: Sequence[Region], votes: DataFrame, nets: DataFrame, tasks: int
) -> DataFrame:
    """VOTES and NETS to CALIBRATED. Writes each region's model, and its held-out forecasts."""
    by_name = {region.name: region for region in regions}

    def calibrate_region(key: tuple, votes: pd.DataFrame, nets: pd.DataFrame) -> pd.DataFrame:
        if (region := by_name[key[0]]).hourly:
            calibrate_hours(context, region, lambda target: join_folds(nets[nets["target"] == target]))
        _calibrate_region(context, region, votes, nets)
        return pd.DataFrame(
            {"region": [region.name], "unconverged": count_unconverged(context.folder, region)}
        )

    both = votes.groupBy("region").cogroup(nets.repartition(tasks, "region").groupBy("region"))
    return both.applyInPandas(calibrate_region, CALIBRATED)


def fit_horizon(nets: Nets, held_out: OutOfFold, threshold: float) -> HorizonModel:
    _, cases, level, margins, observed = held_out
    covariates = cases.error_covariates(level)
    residuals = ResidualModel.fit(level, covariates, cases.level(observed))
    log_odds = residuals.distribution(cases.scale, level, covariates).log_odds_above(threshold)
    others = np.hstack([margins, cases.volatility])
    return HorizonModel(nets, residuals, Stacker.fit(log_odds, others, observed >= threshold, cases.day))


def _calibrate_region(context: TrainContext, region: Region, votes: pd.DataFrame, nets: pd.DataFrame) -> None:
    settings, arrays = context.settings, context.read(region, "outcomes")
    horizons, threshold = settings.horizon_range, settings.event_threshold(region.pollutant)
    cases, outcomes = restore(Cases, "cases", arrays), restore(Outcomes, "outcomes", arrays)
    margins = to_votes(votes, len(cases.day), horizons).own_and_other_margins() * (
        "svms" not in settings.without
    )
    model = RegionModel.from_arrays(arrays, horizons)
    held_out: dict[HorizonKey, OutOfFold] = {}
    for at, horizon in enumerate(horizons):
        key = HorizonKey(horizon, False)
        if (folds := nets[nets["target"] == key.name]).empty:
            continue
        committee, change = join_folds(folds)
        every = OutOfFold(
            np.arange(len(change)), cases, cases.anchor + change, margins[:, at], outcomes.value[:, at]
        )
        held_out[key] = every.take(~np.isnan(every.observed))
        model.horizons[key] = fit_horizon(committee, held_out[key], threshold)
    if nets["target"].str.contains("outlook").any():
        _add_outlook(context, region, model, held_out, nets, outcomes.has_outlook)
    ratios = {key.horizon: _correlation_ratio(model, key, own, threshold) for key, own in held_out.items()}
    write_arrays(region.url(context.folder, "model"), replace(model, correlation_ratios=ratios).to_arrays())

    levels = [threshold, *get_standard(settings.standard).category_floors(region.pollutant)]
    scored = [
        _cross_fitted(model.horizons[key].nets, own, levels)
        for key, own in held_out.items()
        if key.horizon == 1
    ]
    served = pd.concat(scored).groupby(level=0).tail(1)  # the outlook's model, where it would have answered
    served["persistence"] = outcomes.persistence[served.index]
    table = pa.Table.from_pandas(served, preserve_index=False)
    write_table(region.url(context.folder, HELD_OUT), table, use_dictionary=False)


def _add_outlook(
    context: TrainContext,
    region: Region,
    model: RegionModel,
    held_out: dict[HorizonKey, OutOfFold],
    nets: pd.DataFrame,
    has_outlook: np.ndarray,
) -> None:
    """Add the horizons with an outlook to the `model`, and their rows to `held_out`.

    Only real forecasts calibrate or are scored, since observed weather would flatter them.
    """
    arrays, horizons = context.read(region, "examples"), context.settings.horizon_range
    examples, folds = restore(NetExamples, "examples", arrays), restore(Folds, "folds", arrays)
    threshold, encoder = context.settings.event_threshold(region.pollutant), model.encoder
    for plain_key, plain in list(held_out.items()):
        key, rows, cases = plain_key._replace(outlook=True), examples.held_out[plain.rows], plain.cases
        parts = [nets[nets["target"] == f"{key.name}, {kind}"] for kind in GAINS]
        if parts[0].empty:
            continue
        at, columns = horizons.index(key.horizon), encoder.net_columns(*key)
        x, names = examples.x[np.ix_(rows, columns)], encoder.names[columns]
        committees = [(committee, change[plain.rows]) for committee, change in map(join_folds, parts)]
        fit = combine(
            committees, x, names, examples.target[rows, at], cases.site, cases.day, folds.take(rows)
        )
        own, issued = plain._replace(level=cases.anchor + fit.out_of_fold), has_outlook[plain.rows, at]
        taught = x[:, np.char.endswith(names, ": day")].any(axis=1)
        archive_days = len(np.unique(cases.day[issued]))
        is_useless = archive_days >= _JUDGED_DAYS and own.take(issued).error() >= plain.take(issued).error()
        if is_useless or len(np.unique(cases.day[taught])) < _TAUGHT_DAYS:
            continue
        model.site_weights[key] = fit.site_weights
        # The plain model's errors are the larger, so its calibration is safe until the archive can give one.
        model.horizons[key] = model.horizons[plain_key]._replace(nets=fit.nets)
        if archive_days >= _ARCHIVE_DAYS:
            held_out[key] = own.take(issued)
            model.horizons[key] = fit_horizon(fit.nets, held_out[key], threshold)
            if issued.mean() > 0.5:  # the SVMs mostly knew more than they will when the plain model answers
                held_out[plain_key] = plain._replace(margins=plain.margins * 0)
                model.horizons[plain_key] = fit_horizon(
                    model.horizons[plain_key].nets, held_out[plain_key], threshold
                )


def _distribution(model: HorizonModel, held_out: OutOfFold, threshold: float) -> Distribution:
    return model.distribution(held_out.cases, held_out.level, held_out.margins, threshold)


def _correlation_ratio(model: RegionModel, key: HorizonKey, held_out: OutOfFold, threshold: float) -> float:
    log_odds = _distribution(model.horizons[key], held_out, threshold).log_odds_above(held_out.observed)
    scores = (log_odds - log_odds.mean()) / (log_odds.std() + 1e-9)
    return correlation_ratio(scores, held_out.cases.site, held_out.cases.day, model.state.correlation)


def _cross_fitted(nets: Nets, held_out: OutOfFold, levels: list[float]) -> pd.DataFrame:
    """Each half of the days, in alternating blocks, as the other half's calibration forecasts it."""
    days, rank = np.unique(held_out.cases.day, return_inverse=True)
    half, frames = rank // np.clip(len(days) // 2, 1, BLOCK_DAYS) % 2 == 1, []
    for side in (False, True):
        tested = held_out.take(half == side)
        other = fit_horizon(nets, held_out.take(half != side), levels[0])
        distribution = _distribution(other, tested, levels[0])
        columns = {"day": tested.cases.day, "half": side, "observed": tested.observed.astype(float)}
        chances = {f"chance_{n}": distribution.chance_above(level) for n, level in enumerate(levels)}
        forecasts = {"forecast": distribution.quantile(0.5), **chances}
        columns |= {name: values.astype(np.float32) for name, values in forecasts.items()}
        frames.append(pd.DataFrame(columns, tested.rows))
    return pd.concat(frames)
