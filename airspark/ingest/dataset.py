"""From readings to the daily table: the step that training, forecasts and the report share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from airspark.air.calendar import to_dates
from airspark.air.grid import delay
from airspark.air.plausibility import Review
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.cluster.mapper import Mapper, unless_small
from airspark.config import Settings
from airspark.console import warn
from airspark.errors import InputError
from airspark.ingest.monitors import capture, latest_full_day, summarise
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import announce_unused
from airspark.ingest.suspects import LISTED_DAYS, Alarm, alarms, feed_alarms, input_alarms, suspect_rows
from airspark.ingest.update import SHIFTS, MapperFor, Sources, positions_of, update
from airspark.store.daily_index import DailyCache, Index
from airspark.store.readings import Outlooks, Readings
from airspark.store.tiles import OUTLOOK, Grids, shifted_layer


@dataclass(frozen=True)
class DailyDataset:
    """The daily table as known on one day, and what the driver knows of its sites."""

    grids: Grids
    sites: pd.DataFrame
    summary: pd.DataFrame  # a row of `monitors.COLUMNS` for each monitor, with its `capture`
    failed: dict[str, str]  # a message for each outlook file that was left out
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)  # `suspects.COLUMNS`, of the last month
    boundaries: pd.Series = field(default_factory=pd.Series)  # polygons, by area
    places: pd.DataFrame = field(default_factory=pd.DataFrame)  # place, name, area, latitude and longitude
    background: Sequence[str] = ()  # the sites that inform the places

    def pollutants(self, settings: Settings) -> list[str]:
        return [name for name in _chosen(settings) if name in set(self.summary["pollutant"])]

    @property
    def simulated(self) -> bool:
        return bool(self.sites["site"].str.fullmatch(r"simulated-\d+").all())

    def require_whole(self) -> None:
        if self.failed:
            raise InputError("; ".join(self.failed.values()))

    def issue_day(self) -> int:
        if self.summary.empty:
            raise InputError("the readings hold no valid day of a pollutant; a day needs 18 of its 24 hours")
        return latest_full_day(self.summary)

    def alarms(self, issue_day: int, settings: Settings, reviews: Sequence[Review] = ()) -> Iterator[Alarm]:
        """All that the checks say of one forecast's readings, weather and outlooks."""
        yield from feed_alarms(self.grids, self.summary, issue_day, reviews, settings)
        yield from alarms(self.suspects, self.summary, issue_day)
        yield from input_alarms(self.grids.tiles, issue_day)

    def observed(self, first_day: int, last_day: int) -> pd.DataFrame:
        """Valid daily values as site, pollutant, date and value. On the driver: for short spans only."""
        sites = np.array(self.summary["site"].unique(), object)
        days = range(first_day, last_day + 1)
        panel = self.grids.panel(list(sites), days, lambda name: name.endswith(".value"))
        pollutants = [name for name in POLLUTANTS if f"{name}.value" in panel.columns] or POLLUTANTS[:1]
        values = np.stack([panel[f"{name}.value"] for name in pollutants], dtype=np.float64)
        pollutant, site, day = np.nonzero(~np.isnan(values))
        names = {"site": sites[site], "pollutant": np.array(pollutants, object)[pollutant]}
        return pd.DataFrame(names).assign(date=to_dates(first_day + day), value=values[pollutant, site, day])


def build_days(
    cluster: Mapper,
    readings: Readings,
    settings: Settings,
    folder: str,
    until: int | None = None,
    outlooks: Outlooks | None = None,
    sites: Sequence[str] | None = None,
    reviews: Sequence[Review] = (),
) -> DailyDataset:
    """Build a daily table of `sites`, or of all, under `folder`. It shows what was known on `until`."""
    outlooks = outlooks or read_outlooks(cluster, readings.network, f"{folder}/outlooks", settings)
    sources = Sources(readings, outlooks, reviews, sites=sites)
    cache = DailyCache(f"{folder}/daily", "tile", Index())
    return updated_days(partial(unless_small, cluster), cache, sources, settings, folder, until)


def updated_days(
    mapper_for: MapperFor,
    cache: DailyCache,
    sources: Sources,
    settings: Settings,
    scratch: str,
    until: int | None,
) -> DailyDataset:
    """Bring a daily table up to date, and show what was known on the issue day `until`, or all of it."""
    update(cache, sources, settings, mapper_for)
    standard, tiles = get_standard(settings.standard), cache.tiles()
    delays = {
        f"{name}.{part}": delay(standard.statistic(name).known_at, settings.issue_hour)
        for name in POLLUTANTS
        for part in ("value", "published")
    }
    grids = Grids(scratch, tiles, positions_of(sources.readings.network), until=until, delays=delays)
    layers = [name for name in map(shifted_layer, SHIFTS) if any(each.layer == name for each in tiles.files)]
    grids = replace(grids, shifted=tuple(replace(grids, layers=(name, OUTLOOK)) for name in layers))
    summary = summarise(grids, _chosen(settings), settings.issue_hour)
    if sources.sites is None:
        announce_unused(sources.readings, set(summary["site"]))
    days = DailyDataset(grids, sources.readings.sites, summary, sources.outlooks.failed)
    if settings.places or settings.boundaries:
        from airspark.readers.geography import read_geography  # which is slow to import

        days = replace(days, **read_geography(settings, days.sites, sources.readings.network.listed))
    _check_choices(days, settings)
    day = until
    if day is None:
        day = days.issue_day() if len(summary) else 0
    finished = day - (summary["pollutant"] + ".value").map(delays)
    summary["capture"] = capture(summary, finished) if len(summary) else 0.0
    # A feed whose readings are mostly impossible moves the issue day back, so later suspects count too.
    month = range(day - LISTED_DAYS + 1, day + (1 if until is not None else LISTED_DAYS))
    return replace(days, suspects=suspect_rows(tiles, _chosen(settings), month, standard))


def _chosen(settings: Settings) -> list[str]:
    """A pollutant with no event level, which the standard leaves out, is not forecast."""
    asked = [name for name in POLLUTANTS if name in (settings.pollutants or POLLUTANTS)]
    return [name for name in asked if np.isfinite(settings.event_threshold(name))]


def _check_choices(days: DailyDataset, settings: Settings) -> None:
    found = days.pollutants(settings)
    if left_out := [name for name in settings.pollutants if name not in _chosen(settings)]:
        raise InputError(
            f"the standard {get_standard(settings.standard).name} leaves out {left_out[0]}: "
            f"give it an event level with --threshold {left_out[0]}=X"
        )
    if settings.pollutants and not found:
        raise InputError(f"the readings hold no valid day of {' or '.join(settings.pollutants)}")
    if strangers := {site for sites in settings.areas.values() for site in sites} - set(days.sites["site"]):
        warn(f"`areas` names sites that have no readings: {', '.join(sorted(strangers))}")
    if settings.threshold and len(set(found) - set(settings.thresholds)) > 1:
        raise InputError(
            f"one threshold cannot serve {', '.join(found)}: write --threshold {found[0]}="
            f"{settings.threshold:g}, or choose one --pollutant"
        )
