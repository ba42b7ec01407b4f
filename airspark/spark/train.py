"""Training, the same for the nightly job and the backtest.

Large regions are trained in full every few weeks. On the nights between, the nets learn the days since.
The day of the full training follows from the calendar, and a kept one is used only if all that it learned
from is unchanged. So the model depends on the readings and settings alone, never on which nights were run.
"""

import hashlib
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame

from airspark.air.calendar import overlap
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.console import warn
from airspark.ingest.dataset import DailyDataset
from airspark.models.calibration import TargetModel
from airspark.models.examples import FOLDS
from airspark.models.forecaster import fit_fold
from airspark.models.partitions import NO_FOLD, YEAR, PartitionModel
from airspark.models.voting import predict_votes
from airspark.readers.settings import Affects
from airspark.spark import svms
from airspark.spark.calibrate import FULL_TRAINING_FILES, calibrate, record_model
from airspark.spark.day_targets import FEWEST_DAYS, DayState, build_day_examples, day_targets, new_examples
from airspark.spark.hour_targets import build_hour_examples, hour_targets
from airspark.spark.model import UPDATED, Model, Region, TrainContext, plan_regions
from airspark.spark.svm_table import save_svms
from airspark.store import files
from airspark.store.files import flatten, pack_arrays, restore, scratch_in
from airspark.store.tiles import Grids, days_of, spans_of

# `fits` has each target's learners, with their forecasts of the held-out rows that lie in the fold.
FOLD_FITS = "region string, fold int, fits binary"
_FEWEST_SVM_ROWS = 10
_TASKS_PER_REGION = 4  # Spark places regions by a hash, so spare tasks keep them apart on a cluster.
LARGE_SITE_DAYS = 200_000  # a smaller region trains in about the time that Spark takes to start
SETTLING_DAYS = 7  # late and corrected readings mostly arrive within these
_YOUNG_DAYS = 180  # a new feed or outlook has much to teach each night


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
    pieces = [partial(build, context, region) for build in (_build_days, _build_hours) for region in planned]
    # The hours count for less, since a daily network has none.
    sizes = [share * region.site_days for share in (1, 0.5) for region in planned]
    built = cluster.map(operator.call, pieces, sizes, "Building examples")
    found = zip(planned, built[: len(planned)], built[len(planned) :], strict=True)
    if regions := [region.model_copy(update={"hourly": hours}) for region, days, hours in found if days]:
        _fit(cluster, context, regions)
    return regions


def _fit(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> None:
    """One Spark job. Each step's schema is named beside it."""
    settings, tasks = context.settings, min(cluster.tasks, _TASKS_PER_REGION * len(regions))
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
        arrays, fits = context.read_both(region, "examples"), {}
        for target in context.targets:
            if examples := target.examples(arrays):
                fits[target.name] = fit_fold(target.learners, examples, fold, context.seed(region))
        return pd.DataFrame({"region": [region.name], "fold": fold, "fits": pack_arrays(flatten(fits=fits))})

    return cluster.generate(fit, list(product(regions, range(FOLDS))), FOLD_FITS)


def _build_days(context: TrainContext, region: Region) -> bool:
    """Write what the region's other tasks need to scratch, unless it has too few days."""
    if built := build_day_examples(context, region):
        state, examples, for_svms = built
        context.write(region.name, "day-states", flatten(days=state))
        context.write(region.name, "day-examples", examples)
        context.write(region.name, "svms", for_svms)
    return bool(built)


def _build_hours(context: TrainContext, region: Region) -> bool:
    if built := build_hour_examples(context, region):
        state, examples = built
        context.write(region.name, "hour-states", flatten(hours=state))
        context.write(region.name, "hour-examples", examples)
    return bool(built)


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


def full_training_day(issue_day: int, site_days: int, settings: Settings) -> int:
    """The last day of a region's full training, given its days of history summed over its sites."""
    if site_days < LARGE_SITE_DAYS or settings.full_training_days == 1 or settings.outlook_days:
        return issue_day
    return (issue_day - SETTLING_DAYS) // settings.full_training_days * settings.full_training_days


def with_digest(grids: Grids, settings: Settings, issue_day: int, region: Region) -> Region:
    """`region`, with a digest of all that its full training reads; or else to be trained up to tonight."""
    digest = hashlib.sha256(settings.digest(Affects.TRAINING).encode())
    digest.update(f"{region.model_dump_json()} {settings.event_threshold(region.pollutant)}".encode())
    digest.update(grids.positions_of([*region.sites, *region.halo]).data)
    days, daily, established = range(region.first_day, region.last_day + 1), f"{region.pollutant}.day", set()
    # A span at a time, since all the hours at once would not fit a task's memory.
    for span in (overlap(days, days_of(each)) for each in spans_of(days)):
        own = grids.panel(region.sites, span, lambda _: True).columns
        if span.stop <= issue_day - _YOUNG_DAYS:
            established |= set(own)
        others = [grids.panel(region.halo, span, daily.__eq__).columns]
        others += [each.panel(region.sites, span, lambda _: True).columns for each in grids.shifted]
        for columns in (own, *others):
            for name, values in columns.items():
                digest.update(f"{span.start} {name}".encode())
                digest.update(values.data)
    latest = grids.panel(region.sites, range(region.last_day, issue_day + 1), lambda _: True)
    if not established.issuperset(latest.columns):
        return region.model_copy(update={"last_day": issue_day})
    return region.model_copy(update={"digest": digest.hexdigest()})


def update_region(context: TrainContext, kept: tuple[Region, str]) -> None:
    """Write the model of a region whose full training is in some folder, after it has learned the rest."""
    region, folder = kept
    for part in FULL_TRAINING_FILES if folder != context.folder else ():
        files.write_bytes(region.url(context.folder, part), files.read_bytes(region.url(folder, part)))
    arrays = files.read_arrays(region.url(context.folder, "model"))
    state, models = restore(DayState, "days", arrays), restore(dict[str, TargetModel], "targets", arrays)
    new, earlier_rows = new_examples(context, region, state), int(state.site_days.sum())
    for target in context.targets:
        if target.name in new and (model := models.get(target.name)):
            blend = model.blend.updated(target, new[target.name], earlier_rows, context.seed(region))
            models[target.name] = model._replace(blend=blend)
    files.write_arrays(region.url(context.folder, UPDATED), arrays | flatten(targets=models))
