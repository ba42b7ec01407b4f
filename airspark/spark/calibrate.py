"""Training's last step: out-of-fold forecasts and votes become each region's model, and the record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from airspark import __version__
from airspark.air.scores import reliability_bins
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.models.calibration import ErrorModel, OutOfFold, TargetModel, correlation_ratio
from airspark.models.cuts import cuts, episode_level, in_episodes
from airspark.models.examples import BLOCK_DAYS
from airspark.models.forecaster import Arrays, Blend, FoldFit, fit_blend
from airspark.spark.day_targets import PRIOR, DayExamples, DayState, DayTarget, day_name
from airspark.spark.model import BINDING_SETTINGS, Model, Region, TrainContext
from airspark.spark.svm_table import gather_svms
from airspark.spark.svms import to_votes
from airspark.store.files import flatten, read_table, restore, unpack_arrays, write_arrays, write_table

CALIBRATED = "region string, unconverged int"
# A region's file of next-day forecasts by nets, SVMs and a calibration that never saw their day. `chance_0`
# is the event's, and each category's follows. A row's calibration was fitted on the other `half`.
HELD_OUT = "held-out"
FULL_TRAINING_FILES = "model", "svms", HELD_OUT  # every learner's arrays are in the first
_ARCHIVE_DAYS = 60  # of real forecasts, to calibrate on
_JUDGED_DAYS = 180  # before an outlook is dropped: in one season a good one can lose to the plain nets
_SPELL_DAYS = 4
_TAUGHT_DAYS = 14  # of forecasts or of observed weather, to learn from


def calibrate(
    context: TrainContext, regions: Sequence[Region], votes: DataFrame, folds: DataFrame, tasks: int
) -> DataFrame:
    """VOTES and FOLD_FITS to CALIBRATED. Writes each region's files."""
    by_name = {region.name: region for region in regions}

    def calibrate_region(key: tuple, votes: pd.DataFrame, folds: pd.DataFrame) -> pd.DataFrame:
        region = by_name[key[0]]
        _write_model(context, region, votes, folds)
        unconverged = gather_svms(context.svm_folder(region.name), region.url(context.folder, "svms"))
        return pd.DataFrame({"region": [region.name], "unconverged": unconverged})

    both = votes.groupBy("region").cogroup(folds.repartition(tasks, "region").groupBy("region"))
    return both.applyInPandas(calibrate_region, CALIBRATED)


def record_model(context: TrainContext, regions: list[Region]) -> Model:
    """From one pollutant's trained regions: the cuts and scores that their held-out forecasts give."""
    settings, pollutant = context.settings, regions[0].pollutant
    table = pa.concat_tables(read_table(region.url(context.folder, HELD_OUT)) for region in regions)
    held_out, levels = table.to_pandas(), np.array(_levels(pollutant, settings))
    day, half, observed = (held_out[name].to_numpy() for name in ("day", "half", "observed"))
    chances, events = held_out.filter(like="chance_").to_numpy(), observed[:, None] >= levels
    probability, event, is_category = chances[:, 0], events[:, 0], levels[0] in levels[1:]
    # Each half is scored with the cut that the other half gives.
    crossed = [cuts(chances[other], events[other], day[other], is_category)[0] for other in (~half, half)]
    today, start = held_out["persistence"].to_numpy(), episode_level(levels, events)
    usual = np.where(half, *crossed)[:, None]
    cut = in_episodes(usual, levels[:1], today, start) if is_category else usual
    alert = probability >= (settings.alert_cut(pollutant) or cut[:, 0])
    persistent = today >= np.float32(levels[0])
    return Model(
        release=__version__,
        folder=context.folder,
        trained_through=context.issue_day,
        threshold=levels[0],
        svm=settings.svm,
        binding={name: getattr(settings, name) for name in BINDING_SETTINGS},
        regions=regions,
        extra_columns=settings.extra_columns,
        cuts=cuts(chances, events, day, is_category),
        episode_level=start,
        mae=np.abs(held_out["forecast"] - observed).mean(skipna=False),
        persistence_mae=np.abs(held_out["persistence"] - observed).mean(),
        hits=(alert & event).sum(),
        misses=(~alert & event).sum(),
        false_alarms=(alert & ~event).sum(),
        persistence_hits=(persistent & event).sum(),
        persistence_false_alarms=(persistent & ~event).sum(),
        reliability=reliability_bins(probability, event),
    )


def _write_model(context: TrainContext, region: Region, totals: pd.DataFrame, folds: pd.DataFrame) -> None:
    settings, levels = context.settings, _levels(region.pollutant, context.settings)
    arrays, states = context.read_both(region, "examples"), context.read_both(region, "states")
    days, state = restore(DayExamples, "days", arrays), restore(DayState, "days", states)
    blends, held_out = _blend_targets(context, region, arrays, folds)
    votes = to_votes(totals, len(days.held_out), len(settings.horizon_range)).evidence()
    votes *= "svms" not in settings.without
    daily: dict[str, OutOfFold] = {}
    for target in context.targets:
        if isinstance(target, DayTarget) and target.name in held_out:
            own = held_out.pop(target.name)
            share = blends[target.name].shares[[each.name for each in target.learners].index(PRIOR)]
            prior_shares = share * (np.array(settings.horizon_range) == target.days_ahead)
            own = own._replace(votes=votes[own.rows, target.column], prior_shares=prior_shares)
            daily |= _with_outlook(target, own, daily, days, state) if target.outlook else {target.name: own}

    models = {name: TargetModel(blends[name], ErrorModel.fit(own)) for name, own in held_out.items()}
    lead = {target.name: target.days_ahead for target in context.targets}
    for name, own in daily.items():
        errors, cases = ErrorModel.fit(own, levels[0]), own.cases
        ratio = correlation_ratio(errors.scores(own), cases.site, cases.day, state.features.correlation)
        if own.prior_shares.any():  # A short record has few spells, and the coming ones will differ.
            widened = errors.residuals.shape * (1 + _SPELL_DAYS * lead[name] / len(np.unique(cases.day)))
            errors = errors._replace(residuals=errors.residuals._replace(shape=widened))
        models[name] = TargetModel(blends[name], errors, ratio)
    write_arrays(region.url(context.folder, "model"), states | flatten(targets=models))
    write_table(region.url(context.folder, HELD_OUT), _next_day(daily, days, levels), use_dictionary=False)


def _blend_targets(
    context: TrainContext, region: Region, arrays: Arrays, folds: pd.DataFrame
) -> tuple[dict[str, Blend], dict[str, OutOfFold]]:
    """By name, each target that the region has examples of."""
    packed = folds.sort_values("fold")["fits"]
    fits = [restore(dict[str, dict[str, FoldFit]], "fits", unpack_arrays(each)) for each in packed]
    blends, out_of_fold = {}, {}
    for target in context.targets:
        if examples := target.examples(arrays):
            held_out, own_fits = examples.take(examples.held_out), [fit[target.name] for fit in fits]
            blends[target.name], level = fit_blend(target, held_out, own_fits, context.seed(region))
            out_of_fold[target.name] = OutOfFold.of(held_out, level)
    return blends, out_of_fold


def _with_outlook(
    target: DayTarget, own: OutOfFold, earlier: dict[str, OutOfFold], days: DayExamples, state: DayState
) -> dict[str, OutOfFold]:
    """What a target with an outlook, and its plain twin, are calibrated on. Empty if it is of no use.

    Observed weather can teach it but would flatter it, so only real forecasts calibrate or are scored.
    """
    plain_name, rows = day_name(target.days_ahead), days.held_out[own.rows]
    plain, issued = earlier[plain_name], days.has_outlook[rows, target.column]
    taught = days.rows.x[np.ix_(rows, state.encoder.outlook_variables(target.days_ahead))].any(axis=1)
    archive_days = len(np.unique(own.cases.day[issued]))
    if len(np.unique(own.cases.day[taught])) < _TAUGHT_DAYS:
        return {}
    if archive_days >= _JUDGED_DAYS and own.take(issued).error() >= plain.take(issued).error():
        return {}
    if archive_days < _ARCHIVE_DAYS:
        # The plain model's errors are the larger, so its calibration is safe until the archive can give one.
        return {target.name: plain}
    if issued.mean() > 0.5:
        # The SVMs mostly knew more than they will when the plain model answers.
        plain = plain._replace(votes=plain.votes * 0)
    return {plain_name: plain, target.name: own.take(issued)}


def _next_day(daily: dict[str, OutOfFold], days: DayExamples, levels: list[float]) -> pa.Table:
    """The HELD_OUT file. A row is from the outlook's model where that would have answered."""
    next_day = [daily[name] for name in (day_name(1), day_name(1, outlook=True)) if name in daily]
    served = pd.concat(_cross_fitted(own, levels) for own in next_day).groupby(level=0).tail(1)
    served["persistence"] = days.persistence[days.held_out[served.index]]
    return pa.Table.from_pandas(served, preserve_index=False)


def _levels(pollutant: str, settings: Settings) -> list[float]:
    """Of an event, then of each category from the second on."""
    return [settings.event_threshold(pollutant), *get_standard(settings.standard).category_floors(pollutant)]


def _cross_fitted(held_out: OutOfFold, levels: list[float]) -> pd.DataFrame:
    """Each half of the days, in alternating blocks, as the other half's calibration forecasts it."""
    days, rank = np.unique(held_out.cases.day, return_inverse=True)
    half, frames = rank // np.clip(len(days) // 2, 1, BLOCK_DAYS) % 2 == 1, []
    for side in (False, True):
        tested, errors = held_out.take(half == side), ErrorModel.fit(held_out.take(half != side), levels[0])
        distribution = errors.distribution(tested.cases, tested.level, tested.votes)
        columns = {"day": tested.cases.day, "half": side, "observed": tested.observed.astype(float)}
        chances = {f"chance_{n}": distribution.chance_above(level) for n, level in enumerate(levels)}
        forecasts = {"forecast": distribution.quantile(0.5), **chances}
        columns |= {name: values.astype(np.float32) for name, values in forecasts.items()}
        frames.append(pd.DataFrame(columns, tested.rows))
    return pd.concat(frames)
