"""The tasks that write the daily table. Each replaces some days of one block of sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd

from airspark.air.daily import SiteSeries
from airspark.air.grid import MARGIN_DAYS, Grid, Panel, series_columns, sites_grid
from airspark.air.input_checks import HISTORY_DAYS, checked_outlook, checked_weather
from airspark.air.outlook import outlook_grid
from airspark.air.plausibility import LOOK_BACK_DAYS, Review
from airspark.air.standards import get_standard
from airspark.air.units import EXTRA, WEATHER
from airspark.air.windows import fill
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest.monitors import write_extents
from airspark.ingest.screening import Screen
from airspark.ingest.suspects import held_rows
from airspark.store.outlooks import Outlooks
from airspark.store.readings import Readings
from airspark.store.tiles import (
    GRID,
    HELD_OUTLOOK,
    HELD_WEATHER,
    OUTLOOK,
    SERIES,
    SPAN_DAYS,
    SUSPECTS,
    Grids,
    Tile,
    TileKey,
    Tiles,
    days_of,
    overlap,
    shifted_layer,
    spans_of,
    within,
)

OUTLOOK_REACH_DAYS = 10  # a day's outlook columns depend on no outlook for a time further from it
_READINGS_AT_ONCE = 1_500_000  # of one variable, which bounds the memory of a task
_FIRST_OUTLOOKS = 8


@dataclass
class Written:
    """A block's tiles after a task."""

    files: dict[TileKey, Tile]
    failed: dict[str, str] = field(default_factory=dict)  # site: why it could not be read
    shared: set[int] = field(default_factory=set)  # the spans that depend on other sites' readings


def write_series(tiles: Tiles, block: int, stale: Sequence[range], readings: Readings) -> Written:
    """Resolve the deliveries to one value per site, variable and hour or day."""
    tiles, sites, failed = _own_copy(tiles), tiles.blocks[block], dict[str, str]()
    present = [site for site in sites if site in readings.network.rows]
    loaded = [(each.site, each.first_day, series_columns(each)) for each in _each(readings, present, failed)]
    is_hourly = any(name.endswith(".hourly") for *_, columns in loaded for name in columns)
    for days in _pieces(stale, len(sites) * (24 if is_hourly else 1)):
        tiles.write(SERIES, block, days, Panel.of(sites, np.empty(0), days, loaded).columns)
    return Written(_of_block(tiles, block), failed)


def write_outlook(
    tiles: Tiles, block: int, stale: Sequence[range], outlooks: Outlooks, settings: Settings
) -> Written:
    """Lay out what had been said about the coming days by each issue time."""
    tiles, sites = _own_copy(tiles), tiles.blocks[block]
    for days in _pieces(stale, 4 * len(sites)):
        faults: list[tuple[str, int, Grid]] = []
        grids = _outlook_grids(outlooks, sites, days, settings, faults)
        tiles.write(OUTLOOK, block, days, Panel.of(sites, np.empty(0), days, grids).columns)
        by_variable = Panel.of(sites, np.empty(0), days, faults).columns
        tiles.write_rows(HELD_OUTLOOK, block, days, held_rows(by_variable, sites, days))
    return Written(_of_block(tiles, block))


def write_grid(
    grids: Grids,
    block: int,
    stale: Sequence[range],
    stations: Sequence[str],
    reviews: Sequence[Review],
    shifts: Sequence[int],
    settings: Settings,
) -> Written:
    """Check the series, and reduce what passes to a row a day. `stations` lend each site their weather."""
    tiles, sites = _own_copy(grids.tiles), grids.tiles.blocks[block]
    standard, shared = get_standard(settings.standard), set[int]()
    is_hourly = any(tiles.has_column(SERIES, block, days, ".hourly") for days in stale) or any(stations)
    for days in _pieces(stale, len(sites) * (24 if is_hourly else 1)):
        wide = range(days.start - MARGIN_DAYS, days.stop + MARGIN_DAYS)
        screen = Screen(grids, settings, reviews, sites)
        # The last reading's verdict may rest on the rest of its issue day.
        series = screen.accepted(range(wide.start - LOOK_BACK_DAYS - 1, wide.stop + 1), wide)
        weather, faults = _weather(tiles, sites, stations, wide, settings)
        tiles.write_rows(HELD_WEATHER, block, days, held_rows(faults, sites, wide))
        series |= weather
        series |= tiles.read(SERIES, sites, wide, lambda name: name.startswith(EXTRA))
        for layer, hours in [(GRID, 0), *((shifted_layer(hours), hours) for hours in shifts)]:
            tiles.write(layer, block, days, sites_grid(series, standard, settings.issue_hour, hours))
        suspects = pd.concat(screen.suspects) if screen.suspects else pd.DataFrame()
        tiles.write_rows(SUSPECTS, block, days, suspects)
        write_extents(tiles, block, spans_of(days))
        shared.update(spans_of(wide) if any(stations) else screen.spans_asked)
    return Written(_of_block(tiles, block), shared=shared)


def _weather(
    tiles: Tiles, sites: Sequence[str], stations: Sequence[str], days: range, settings: Settings
) -> tuple[Grid, Grid]:
    """Each site's own that passes, with the gaps filled from the station that serves it; and its faults."""
    read = range(days.start - HISTORY_DAYS, days.stop + 1)
    own, borrowed = (
        tiles.read(SERIES, names, read, lambda name: name.split(".")[0] in WEATHER)
        for names in (sites, stations)
    )
    faults: Grid = {}
    if "checks" not in settings.without:
        faults = checked_weather(own, settings.issue_hour)
        checked_weather(borrowed, settings.issue_hour)  # a station's faults are listed under its own name
    own |= {name: fill(own[name], values) if name in own else values for name, values in borrowed.items()}
    part = within(days, read)
    return {name: own[name][:, part] for name in own}, {name: faults[name][:, part] for name in faults}


def _pieces(stale: Sequence[range], readings_a_day: int) -> Iterator[range]:
    """The stale days, cut where tiles end so that each piece fits in memory."""
    count = max(1, _READINGS_AT_ONCE // (readings_a_day * SPAN_DAYS))
    for days in stale:
        for span in spans_of(days)[::count]:
            yield overlap(days, range(days_of(span).start, days_of(span + count).start))


def _each(readings: Readings, sites: Sequence[str], failed: dict[str, str]) -> Iterator[SiteSeries]:
    """One bad site must not take its block with it, so after a failure the rest are loaded singly."""
    done = 0
    try:
        for series in readings.load(sites, borrow_weather=False):
            done = sites.index(series.site, done) + 1
            yield series
    except InputError as error:
        if len(sites) == 1:
            failed[sites[0]] = str(error)
        else:
            yield from chain.from_iterable(_each(readings, [site], failed) for site in sites[done:])


def _outlook_grids(
    outlooks: Outlooks, sites: Sequence[str], days: range, settings: Settings, faults: list
) -> Iterator[tuple[str, int, Grid]]:
    """One site at a time, to save memory. Each one's faults are added to `faults`."""
    judged = range(days.start - OUTLOOK_REACH_DAYS, days.stop)  # an older run may still serve
    near = range(judged.start - HISTORY_DAYS, days.stop + OUTLOOK_REACH_DAYS)
    for site, rows in _each_outlook(outlooks, sites, near):
        if "checks" not in settings.without:
            rows, found = checked_outlook(rows, judged, settings.issue_hour)
            faults.append((site, judged.start, found))
        yield site, days.start, outlook_grid(rows, days, settings.issue_hour, settings.horizons)


def _each_outlook(
    outlooks: Outlooks, sites: Sequence[str], days: range
) -> Iterator[tuple[str, pd.DataFrame]]:
    """A few sites first, and then as many at a time as their size allows."""
    count = _FIRST_OUTLOOKS
    while sites:
        loaded, sites = outlooks.load(sites[:count], days), sites[count:]
        yield from loaded.items()
        largest = max(map(len, loaded.values()), default=_READINGS_AT_ONCE)
        count = max(_FIRST_OUTLOOKS, _READINGS_AT_ONCE // largest)


def _own_copy(tiles: Tiles) -> Tiles:
    return replace(tiles, files=dict(tiles.files))


def _of_block(tiles: Tiles, block: int) -> dict[TileKey, Tile]:
    return {place: tile for place, tile in tiles.files.items() if place.block == block}
