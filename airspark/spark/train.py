"""Training, the same for the nightly job and the backtest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.console import warn
from airspark.ingest.dataset import DailyDataset
from airspark.models.partitions import YEAR
from airspark.spark.calibrate import calibrate
from airspark.spark.context import TrainContext
from airspark.spark.examples import FEWEST_DAYS, build_examples
from airspark.spark.model import Model, Region, plan_regions
from airspark.spark.nets import train_mlp_folds
from airspark.spark.partitions import held_out_queries, read_partitions
from airspark.spark.record import record_model
from airspark.spark.svm_table import save_svms
from airspark.spark.svms import aggregate_votes, train_svms
from airspark.spark.updates import full_training_day, update_region, with_digest
from airspark.store.files import scratch_in


@dataclass(frozen=True)
class Trained:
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
    planned = [region for name in pollutants for region in _plan(days, name, issue_day, settings)]
    large = [region for region in planned if region.last_day < issue_day]
    checked = mapper.map(partial(with_digest, days.grids, settings, issue_day), large, label="Comparing days")
    planned = list({region.name: region for region in (*planned, *checked)}.values())
    kept = {each.digest: (each, model.folder) for model in previous for each in model.regions if each.digest}
    with scratch_in(days.grids.folder) as scratch:
        context = TrainContext(days.grids, settings, issue_day, folder, scratch)
        trained = {region.name: kept[region.digest] for region in planned if region.digest in kept}
        if fresh := [region for region in planned if region.name not in trained]:
            trained |= {region.name: (region, folder) for region in _train_in_full(cluster(), context, fresh)}
        behind = [each for each in trained.values() if each[0].digest]
        mapper.map(partial(update_region, context), behind, label="Learning the latest days")
    regions = [trained[region.name][0] for region in planned if region.name in trained]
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
    context = replace(context, task_site_days=sum(sizes) / cluster.tasks)
    built = cluster.map(partial(build_examples, context), planned, sizes, "Building examples")
    if regions := [region for region in built if region]:
        _fit(cluster, context, regions)
    return regions


def _fit(cluster: Cluster, context: TrainContext, regions: Sequence[Region]) -> None:
    """One Spark job. Each step's schema is named beside it."""
    settings, tasks = context.settings, min(cluster.tasks, len(regions))
    svm, horizons, queries = settings.svm, settings.horizon_range, partial(held_out_queries, context, regions)

    partitions = read_partitions(cluster, context, regions)  # PARTITIONS: a row per site and window
    svms = train_svms(partitions, svm, settings.seed, horizons, partial(save_svms, context.folder))  # SVMS
    votes = aggregate_votes(svms, queries, svm, horizons, tasks)  # VOTES: a row per held-out case
    nets = train_mlp_folds(cluster, context, regions)  # NETS: a row per region, fold and target
    calibrated = calibrate(context, regions, votes, nets, tasks)  # CALIBRATED: a row per region

    if unconverged := cluster.fetch(calibrated, "Training")["unconverged"].sum():
        warn(f"{unconverged} SVMs stopped at the step limit; a lower svm.c may help.")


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
