"""Large regions are trained in full every few weeks. On the nights between, the nets learn the days since.

The day of the full training follows from the calendar, and a kept one is used only if all that it learned
from is unchanged. So the model depends on the readings and settings alone, never on which nights were run.
"""

import hashlib
from dataclasses import replace

import numpy as np

from airspark.config import Settings
from airspark.features.history import LOOK_BACK_DAYS
from airspark.models.committee import continue_nets, step_sizes
from airspark.models.nets import Nets
from airspark.spark import hourly_model
from airspark.spark.calibrate import HELD_OUT
from airspark.spark.context import TrainContext
from airspark.spark.examples import training_set
from airspark.spark.model import BINDING_SETTINGS, Region
from airspark.spark.outlook_nets import site_terms
from airspark.spark.region_model import UPDATED, HorizonKey, RegionModel
from airspark.store.files import read_arrays, read_bytes, write_arrays, write_bytes
from airspark.store.tiles import Grids, days_of, overlap, spans_of

LARGE_SITE_DAYS = 200_000  # a smaller region trains in about the time that Spark takes to start
SETTLING_DAYS = 7  # late and corrected readings mostly arrive within these
_YOUNG_DAYS = 180  # a new feed or outlook has much to teach each night
_TRAINING_SETTINGS = {*BINDING_SETTINGS, "hourly", "without", "seed", "svm", "mlp"}


def full_training_day(issue_day: int, site_days: int, settings: Settings) -> int:
    """The last day of a region's full training, given its days of history summed over its sites."""
    if site_days < LARGE_SITE_DAYS or settings.full_training_days == 1 or settings.outlook_days:
        return issue_day
    return (issue_day - SETTLING_DAYS) // settings.full_training_days * settings.full_training_days


def with_digest(grids: Grids, settings: Settings, issue_day: int, region: Region) -> Region:
    """`region`, with a digest of all that its full training reads; or else to be trained up to tonight."""
    digest = hashlib.sha256(settings.model_dump_json(include=_TRAINING_SETTINGS).encode())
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
    if folder != context.folder:
        svms = (f"svms-{batch}" for batch in range(len(region.batches)))
        for part in ("model", HELD_OUT, *svms, *[hourly_model.PART] * region.hourly):
            write_bytes(region.url(context.folder, part), read_bytes(region.url(folder, part)))
    horizons = context.settings.horizon_range
    model = RegionModel.from_arrays(read_arrays(region.url(context.folder, "model")), horizons)
    updated = {
        key: model.horizons[key]._replace(nets=nets) for key, nets in _learn(context, region, model).items()
    }
    arrays = replace(model, horizons=model.horizons | updated).to_arrays()
    write_arrays(region.url(context.folder, UPDATED), arrays)


def _learn(context: TrainContext, region: Region, model: RegionModel) -> dict[HorizonKey, Nets]:
    """Each horizon's nets, after one pass over the outcomes that the full training did not have."""
    settings, encoder, horizons = context.settings, model.encoder, context.settings.horizon_range
    days = range(region.last_day - settings.horizons - LOOK_BACK_DAYS, context.issue_day + 1)
    rows = training_set(context, region, region.panels(context.grids, days), model.state)
    rows = rows.take(rows.days >= LOOK_BACK_DAYS)
    if not len(rows.cells):
        return {}
    cases, x = encoder.cases(rows.inputs, rows.cells), encoder.rows(rows.inputs, rows.cells)
    targets, steps = cases.level(rows.values.T) - cases.anchor, step_sizes(encoder.for_nets(x), settings.mlp)
    has_outlook, learned = encoder.has_outlook(rows.inputs, rows.cells, horizons), {}
    for key, horizon in model.horizons.items():
        at, net_x = horizons.index(key.horizon), encoder.for_nets(x, *key)
        target, is_new = targets[at], cases.day + key.horizon >= region.last_day
        if key.outlook:
            target = target - site_terms(model.site_weights[key], net_x, cases.site).sum(axis=1)
            is_new &= has_outlook[:, at]
        if len(new := np.flatnonzero(is_new & ~np.isnan(target))):
            earlier, seed = int(model.counts.days.sum()), context.seed(region)
            learned[key] = continue_nets(horizon.nets, net_x, target, steps, new, earlier, settings.mlp, seed)
    return learned
