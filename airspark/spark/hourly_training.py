"""The hourly model's share of training's three tasks: examples, a fold's nets, and calibration."""

from collections.abc import Callable, Iterator

import numpy as np

from airspark.models import hourly
from airspark.models.folds import FOLDS, Folds
from airspark.models.nets import Nets
from airspark.spark import hourly_model
from airspark.spark.context import TrainContext
from airspark.spark.hourly_model import PART, band_examples, longest_lead, read_panel
from airspark.spark.model import Region
from airspark.store.files import Arrays, restore, write_arrays

_SITE_DAYS = 200_000  # bounds a task's memory: 256 sites learn from their last two years


def write_hourly_examples(context: TrainContext, region: Region, folds: Folds) -> Region:
    """Write the examples to scratch, if the region is hourly. `folds` has a row for each of its days."""
    settings, last_day = context.settings, region.last_day
    days = range(max(region.first_day, last_day - _SITE_DAYS // len(region.sites)), last_day + 1)
    own = f"{region.pollutant}.hours"
    if not settings.hourly or not context.grids.panel(region.sites, days, own.__eq__).columns:
        return region
    panel = read_panel(context.grids, region, region.sites, days, settings)
    if (
        arrays := hourly_model.build_examples(panel, region.pollutant, settings, context.seed(region))
    ) is None:
        return region
    folds, example_days = folds.take(panel.day_numbers - region.first_day), arrays["0/examples/day"]
    if np.bincount(folds.fold[example_days], minlength=FOLDS).min() < len(example_days) / FOLDS / 4:
        # The hours are a short part of a long daily history, so they need shorter blocks.
        folds = Folds.of(example_days, panel.days, settings.horizons)
    context.write(region, PART, arrays, folds=folds)
    return region.model_copy(update={"hourly": True})


def fit_hourly_fold(
    context: TrainContext, region: Region, fold: int
) -> Iterator[tuple[str, Nets, np.ndarray, np.ndarray]]:
    """For each band of leads: its name, its nets, and the numbers and inputs of the rows in the fold."""
    if not region.hourly:
        return
    for centre, examples, folds in _bands(context, context.read(region, PART)):
        trains, tested = folds.trains[:, fold], np.flatnonzero(folds.fold == fold)
        rows = np.flatnonzero(trains) if trains.any() else tested
        seed = *context.seed(region), fold, centre
        nets = hourly.fit_fold(examples, rows, centre, context.settings.mlp, seed)
        yield band_name(centre), nets, tested, examples.x[tested]


def calibrate_hours(
    context: TrainContext, region: Region, nets_of: Callable[[str], tuple[Nets, np.ndarray]]
) -> None:
    """Write the region's hourly model, from each band's nets and their out-of-fold forecasts."""
    arrays, fitted = context.read(region, PART), []
    for centre, examples, folds in _bands(context, arrays):
        committee, held_out = nets_of(band_name(centre))
        fitted.append((committee, hourly.calibrate(examples, folds, held_out, centre)))
    write_arrays(region.url(context.folder, PART), hourly_model.assemble(arrays, fitted).to_arrays())


def band_name(centre: int) -> str:
    return f"{PART} {centre}"


def _bands(context: TrainContext, arrays: Arrays) -> Iterator[tuple[int, hourly.Examples, Folds]]:
    for band, centre in enumerate(hourly.centres(longest_lead(context.settings))):
        examples = band_examples(arrays, band)
        yield centre, examples, restore(Folds, "folds", arrays).take(examples.day)
