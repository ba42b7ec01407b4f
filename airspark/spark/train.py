"""Training, the same for the nightly job and the backtest."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame

from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.console import warn
from airspark.ingest.dataset import DailyDataset
from airspark.models.examples import FOLDS
from airspark.models.forecaster import fit_fold
from airspark.models.partitions import NO_FOLD, YEAR, PartitionModel
from airspark.models.voting import predict_votes
from airspark.spark import svms
from airspark.spark.calibrate import calibrate, record_model
from airspark.spark.day_targets import FEWEST_DAYS, build_day_examples, day_targets
from airspark.spark.hour_targets import build_hour_examples, hour_targets
from airspark.spark.model import Model, Region, TrainContext, plan_regions
from airspark.spark.svm_table import save_svms
from airspark.spark.updates import full_training_day, update_region, with_digest
from airspark.store.files import flatten, pack_arrays, restore, scratch_in

# `fits` has each target's learners, with their forecasts of the held-out rows that lie in the fold.
FOLD_FITS = "region string, fold int, fits binary"
_FEWEST_SVM_ROWS = 10


class Trained(NamedTuple):
    models: dict[str, Model]
    skipped: dict[str, str]  # pollutant: why it has no model


def train(
    cluster: Callable[[], Cluster],
    days: DailyDataset,
    issue_day: int,
    settings: Settings,
    folder: str,
    previous: Iterable[Model] = (),
    mapper: Mapper | None = None,
) -> Trained:
    """Train each pollutant on what is known at the issue time of `issue_day`, writing under `folder`.

    The result does not depend on the `previous` models, but large regions take less time with them.
    `mapper` does that lighter work, so that `cluster` is called only if some region is trained in full.
    """
    mapper, pollutants = mapper or cluster(), days.pollutants(settings)
    plans = (_plan(days, pollutant, issue_day, settings) for pollutant in pollutants)
    planned = {region.name: region for plan in plans for region in plan}
    large = [region for region in planned.values() if region.last_day < issue_day]
    checked = mapper.map(partial(with_digest, days.grids, settings, issue_day), large, label="Comparing days")
    planned |= {region.name: region for region in checked}
    kept = {each.digest: (each, model.folder) for model in previous for each in model.regions if each.digest}
    trained = {name: kept[region.digest] for name, region in planned.items() if region.digest in kept}
    with scratch_in(days.grids.folder) as scratch:
        history = range(issue_day - settings.history_years * YEAR, issue_day)
        targets = *day_targets(settings, history), *hour_targets(settings)
        context = TrainContext(days.grids, settings, targets, issue_day, folder, scratch)
        if fresh := [region for name, region in planned.items() if name not in trained]:
            trained |= {region.name: (region, folder) for region in _train_in_full(cluster(), context, fresh)}
        behind = [(region, source) for region, source in trained.values() if region.digest]
        mapper.map(partial(update_region, context), behind, label="Learning the latest days")
    regions = [trained[name][0] for name in planned if name in trained]
    models, skipped = {}, {}
    for pollutant in settings.pollutants or pollutants:
        if own := [region for region in regions if region.pollutant == pollutant]:
            models[pollutant] = record_model(context, own)
        else:
            skipped[pollutant] = f"too little data: training needs {FEWEST_DAYS} days with valid values"
    return Trained(models, skipped)


def _train_in_full(cluster: Cluster, context: TrainContext, planned: Sequence[Region]) -> list[Region]:
    """Returns the regions that have days enough."""
    sizes = [region.site_days for region in planned]
    built = cluster.map(partial(_build_examples, context), planned, sizes, "Building examples")
    if regions := [region for region in built if region]:
        _fit(cluster, context, regions)
    return regions


def _fit(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> None:
    """One Spark job. Each step's schema is named beside it."""
    settings, tasks = context.settings, min(cluster.tasks, len(regions))
    svm, keep_and_vote = settings.svm, partial(_keep_and_vote, context)
    schema = svms.vote_schema(len(settings.horizon_range))

    examples = svm_examples(cluster, context, regions)  # EXAMPLES: some days of a site in each row
    partitions = svms.partition_by_site_window(examples, cluster.cores, svm.partition)
    votes = svms.train_svms(partitions, svm, settings.seed, keep_and_vote, schema, _FEWEST_SVM_ROWS)
    totals = svms.aggregate_votes(votes, tasks)  # VOTES: a row per held-out case
    folds = spread_folds(cluster, context, regions)  # FOLD_FITS: a row per region and fold
    calibrated = calibrate(context, regions, totals, folds, tasks)  # CALIBRATED: a row per region

    if unconverged := cluster.fetch(calibrated, "Training")["unconverged"].sum():
        warn(f"{unconverged} SVMs stopped at the step limit; a lower svm.c may help.")


def svm_examples(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> DataFrame:
    def rows(region: Region) -> pd.DataFrame:
        examples = restore(svms.SvmExamples, "examples", context.read(region.name, "svms"))
        return examples.packed(region.name, region.sites)

    return cluster.generate(rows, regions, svms.EXAMPLES, [region.site_days for region in regions])


def spread_folds(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> DataFrame:
    """FOLD_FITS: the MLPs and every other learner, in a piece of work for each region and fold."""

    def fit(work: tuple[Region, int]) -> pd.DataFrame:
        region, fold = work
        arrays, fits = context.read(region.name, "examples"), {}
        for target in context.targets:
            if examples := target.examples(arrays):
                fits[target.name] = fit_fold(target.learners, examples, fold, context.seed(region))
        return pd.DataFrame({"region": [region.name], "fold": fold, "fits": pack_arrays(flatten(fits=fits))})

    return cluster.generate(fit, list(product(regions, range(FOLDS))), FOLD_FITS)


def _build_examples(context: TrainContext, region: Region) -> Region | None:
    """Write what the region's other tasks need to scratch. None if it has too few days."""
    if not (daily := build_day_examples(context, region)):
        return None
    day_state, examples, for_svms = daily
    context.write(region.name, "svms", for_svms)
    states = flatten(days=day_state)
    if hourly := build_hour_examples(context, region):
        hour_state, hour_examples = hourly
        states, examples = states | flatten(hours=hour_state), examples | hour_examples
    context.write(region.name, "states", states)
    context.write(region.name, "examples", examples)
    return region.model_copy(update={"hourly": bool(hourly)})


def _keep_and_vote(context: TrainContext, region: str, models: list[PartitionModel]) -> pd.DataFrame:
    """Save a task's share of a region's SVMs, and give their votes on its held-out rows."""
    settings, task = context.settings, TaskContext.get()
    assert task
    final = [model for model in models if model.fold == NO_FOLD]
    save_svms(f"{context.svm_folder(region)}/{task.partitionId()}.arrow", final)
    held_out = restore(svms.HeldOutQueries, "held_out", context.read(region, "svms"))
    may_vote = partial(held_out.may_vote, settings.horizons)
    # Their members' mean is much quicker to apply, and votes nearly alike.
    averaged = map(PartitionModel.averaged, models if len(held_out.day) else [])
    votes = predict_votes(averaged, held_out.queries, settings.svm, len(settings.horizon_range), may_vote)
    return svms.vote_rows(region, votes)


def _plan(days: DailyDataset, pollutant: str, issue_day: int, settings: Settings) -> list[Region]:
    """Regions, each with the days of its full training."""
    monitors = days.summary[days.summary["pollutant"] == pollutant]
    begun = monitors[monitors["first_day"] < issue_day - 2].set_index("site")["first_day"]
    history, regions = settings.history_years * YEAR, []
    for region in plan_regions(pollutant, list(begun.index), days.grids):
        own = begun[region.sites]
        last = full_training_day(issue_day, (issue_day - own).clip(upper=history).sum(), settings)
        span = {"first_day": max(last - history, int(own.min())), "last_day": last}
        if settings.outlook_days:
            span["first_outlook_day"] = issue_day + 1 - settings.outlook_days
        regions.append(region.model_copy(update=span))
    return [region for region in regions if region.last_day - region.first_day >= FEWEST_DAYS]
