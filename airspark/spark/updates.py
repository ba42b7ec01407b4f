"""Large regions are trained in full every few weeks. On the nights between, the nets learn the days since.

The day of the full training follows from the calendar, and a kept one is used only if all that it learned
from is unchanged. So the model depends on the readings and settings alone, never on which nights were run.
"""

import hashlib

from airspark.air.calendar import overlap
from airspark.config import Settings
from airspark.models.calibration import TargetModel
from airspark.readers.settings import Affects
from airspark.spark.calibrate import FULL_TRAINING_FILES
from airspark.spark.day_targets import DayState, new_examples
from airspark.spark.model import UPDATED, Region, TrainContext
from airspark.store.files import flatten, read_arrays, read_bytes, restore, write_arrays, write_bytes
from airspark.store.tiles import Grids, days_of, spans_of

LARGE_SITE_DAYS = 200_000  # a smaller region trains in about the time that Spark takes to start
SETTLING_DAYS = 7  # late and corrected readings mostly arrive within these
_YOUNG_DAYS = 180  # a new feed or outlook has much to teach each night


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
        write_bytes(region.url(context.folder, part), read_bytes(region.url(folder, part)))
    arrays = read_arrays(region.url(context.folder, "model"))
    state, models = restore(DayState, "days", arrays), restore(dict[str, TargetModel], "targets", arrays)
    new, earlier_rows = new_examples(context, region, state), int(state.site_days.sum())
    for target in context.targets:
        if target.name in new and (model := models.get(target.name)):
            blend = model.blend.updated(target, new[target.name], earlier_rows, context.seed(region))
            models[target.name] = model._replace(blend=blend)
    write_arrays(region.url(context.folder, UPDATED), arrays | flatten(targets=models))
