"""Bringing the daily table up to date, by redoing every site from the first day whose inputs changed.

deliveries -> series -> (checks) -> grid, extents, suspects, held-weather
outlooks   -> (checks) -> outlook, held-outlook
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from airspark import __version__
from airspark.air.calendar import overlap, widened
from airspark.air.grid import MARGIN_DAYS, aligned, series_columns, sites_grid
from airspark.air.input_checks import HISTORY_DAYS, checked_outlook
from airspark.air.outlook import outlook_grid
from airspark.air.plausibility import Review
from airspark.air.standards import get_standard
from airspark.air.units import EXTRA
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.monitors import write_extents
from airspark.ingest.screening import Screen, accepted_weather
from airspark.ingest.suspects import held_rows
from airspark.readers.settings import Affects
from airspark.store import tiles as table
from airspark.store.daily_index import DailyCache, Index, Inputs
from airspark.store.manifest import Delivery, Part
from airspark.store.parts import runs
from airspark.store.readings import Outlooks, Readings, SiteCatalog
from airspark.store.tiles import Grids, Tile, TileKey, Tiles, days_of, shifted_layer, spans_of

BLOCK_SITES = 256
BLOCK_ROWS = 1_000_000
_OVERGROWN_ROWS = 4 * BLOCK_ROWS
_READINGS_AT_ONCE = 1_500_000  # of one variable, which bounds the memory of a task
_ROW_COST = 32  # the bytes of text that take as long to read as a row takes here

# A small network has few days to learn from. Cut at other hours, they show the same weather anew.
SHIFTS = (-3, 3)
_SHIFT_UP_TO_SITES = 100
_LAYOUT = 3  # Raise this when a column's meaning or a check changes between releases.
_READING_REACH_DAYS = MARGIN_DAYS + 2  # a reading may also decide the verdicts of the rest of its issue day
_OUTLOOK_REACH_DAYS = 10  # a day's outlook columns depend on no outlook for a time further from it
_FIRST_OUTLOOKS = 8

MapperFor = Callable[[float], Mapper]  # chooses by the work's cost
_Write = Callable[[Tiles, int], None]  # writes one block


@dataclass(frozen=True)
class Sources:
    """All that the table is made from, apart from the settings."""

    readings: Readings
    outlooks: Outlooks
    reviews: Sequence[Review] = ()
    read_with: Mapping[str, str] = field(default_factory=dict)  # a delivery's hash: how it was parsed
    sites: Sequence[str] | None = None  # by default all
    check: Callable[[Iterable[Part]], None] = lambda parts: None  # of those that are about to be read
    check_outlooks: Callable[[Iterable[Part]], None] = lambda parts: None


def update(cache: DailyCache, sources: Sources, settings: Settings, mapper_for: MapperFor) -> None:
    """Write the tiles that are out of date, and set `cache.index`."""
    network, old = sources.readings.network, cache.index
    if old.key != _key(old.blocks, network, settings) or _is_overgrown(old.blocks, network):
        old = Index()
    blocks = _with_new_sites(old.blocks, _sites(sources), network)
    tiles = Tiles(cache.folder, cache.prefix, blocks, dict(old.tiles))
    writer = _Writer(tiles, sources, settings, mapper_for)
    reading_inputs, outlook_inputs = _reading_inputs(sources), _outlook_inputs(sources)

    if stale := reading_inputs.changed_since(old.reading_inputs):
        writer.series(stale)
        writer.grid(stale, share=len(stale) / max(len(stale), len(reading_inputs.changed_since(Inputs()))))

    # An outlook may serve a new site on any day of the past.
    grown = [block for block, sites in enumerate(blocks) if [sites] != old.blocks[block : block + 1]]
    others = [block for block in range(len(blocks)) if block not in grown]
    for chosen, done in ((others, old.outlook_inputs), (grown, Inputs())):
        if chosen and (stale := outlook_inputs.changed_since(done)):
            writer.outlook(stale, chosen)

    cache.index = Index(
        key=_key(blocks, network, settings),
        blocks=blocks,
        reading_inputs=reading_inputs,
        outlook_inputs=outlook_inputs,
        tiles=sorted(tiles.files.items()),
    )


class _Writer:
    """Redoes some days of a layer in `tiles`, with a task for each block of sites."""

    def __init__(self, tiles: Tiles, sources: Sources, settings: Settings, mapper_for: MapperFor) -> None:
        self.tiles, self.sources, self.settings, self.mapper_for = tiles, sources, settings, mapper_for
        self.network = sources.readings.network
        # A delivery's days are those of its own time stamps, which may be a day off standard time.
        self.slack = 1 if self.network.offsets else 0

    def series(self, stale: range) -> None:
        days, whole = widened(stale, self.slack), self.sources.readings
        readings = whole.only(_from_day(whole.deliveries, days.start - self.slack))
        self.sources.check(readings.reader.parts)
        rows = sum(part.rows for part in readings.reader.parts)
        self._run(partial(_write_series, days, readings), rows, "Reading each site's series")

    def grid(self, stale: range, share: float) -> None:
        """The `stale` days are that `share` of all."""
        days = widened(stale, self.slack + _READING_REACH_DAYS)
        write = partial(_write_grid, days, self.network, self.sources.reviews, self.settings)
        self._run(write, share * sum(self.network.rows.values()), "Computing daily values")

    def outlook(self, stale: range, blocks: Sequence[int]) -> None:
        days, archive = widened(stale, 2 * _OUTLOOK_REACH_DAYS), self.sources.outlooks
        # The other files of a run bear on a row's length and rain, so more are loaded.
        deliveries = _from_day(archive.deliveries, days.start - 3 * _OUTLOOK_REACH_DAYS - HISTORY_DAYS)
        self.sources.check_outlooks(part for delivery in deliveries for part in delivery.parts)
        outlooks = Outlooks(archive.reader.folder, deliveries, self.network, self.settings)
        sites = sum(len(self.tiles.blocks[block]) for block in blocks)
        rows = sites * (10_000 + 100 * len(days))  # so many readings take as long to load
        write = partial(_write_outlook, days, outlooks, self.settings)
        self._run(write, rows, "Laying out the outlooks", blocks)

    def _run(self, write: _Write, rows: float, label: str, blocks: Sequence[int] = ()) -> None:
        """Call `write` for `blocks`, or for all, and keep what it wrote. `rows` measure the work."""
        blocks = blocks or range(len(self.tiles.blocks))
        mapper = self.mapper_for(rows * _ROW_COST if len(blocks) > 1 else 0)
        results = mapper.map(partial(_write_block, write, self.tiles), blocks, label=label)
        for key in [key for key in self.tiles.files if key.block in blocks]:
            del self.tiles.files[key]
        for files in results:
            self.tiles.files.update(files)


def positions_of(network: SiteCatalog) -> dict[str, tuple[float, float]]:
    sites = network.sites
    return dict(zip(sites["site"], zip(sites["latitude"], sites["longitude"], strict=True), strict=True))


def _key(blocks: Sequence[Sequence[str]], network: SiteCatalog, settings: Settings) -> str:
    """A digest of all that the blocks' tiles depend on, apart from deliveries and reviews."""
    positions = positions_of(network)
    described = [
        (
            network.ids(site),
            network.zone_name(site),
            network.offsets.get(site, [None])[0],
            network.ids(network.weather_station(site)),
            positions.get(site),
        )
        for sites in blocks
        for site in sites
    ]
    return _digest(__version__, _LAYOUT, settings.digest(Affects.DAYS), _shifts(positions), described)


def _shifts(sites: Sized) -> tuple[int, ...]:
    return SHIFTS if len(sites) <= _SHIFT_UP_TO_SITES else ()


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _sites(sources: Sources) -> list[str]:
    """The chosen ones and their weather stations, in order."""
    everyone = sources.readings.sites["site"].tolist()
    chosen = set(everyone if sources.sites is None else sources.sites)
    chosen |= set(map(sources.readings.network.weather_station, chosen))
    return [site for site in everyone if site in chosen]


def _is_overgrown(blocks: Sequence[Sequence[str]], network: SiteCatalog) -> bool:
    """Whether a block that can be split has outgrown a task's memory."""
    sizes = (sum(network.rows.get(site, 0) for site in sites) for sites in blocks if len(sites) > 1)
    return max(sizes, default=0) > _OVERGROWN_ROWS


def _with_new_sites(blocks: list[list[str]], sites: Sequence[str], network: SiteCatalog) -> list[list[str]]:
    """Sites keep their places. New ones join the last block if they fit in it."""
    rows = {site: max(network.rows.get(site, 0), BLOCK_ROWS // BLOCK_SITES) for site in sites}
    placed = {site for block in blocks for site in block}
    new = [site for site in sites if site not in placed]
    if blocks and sum(rows.get(site, 0) for site in blocks[-1] + new) <= BLOCK_ROWS:
        return [*blocks[:-1], blocks[-1] + new]
    return [*blocks, *runs({site: rows[site] for site in new}, BLOCK_ROWS)]


def _reading_inputs(sources: Sources) -> Inputs:
    inputs = Inputs()
    for delivery in sources.readings.deliveries:
        _add_delivery(inputs, delivery, sources.read_with.get(delivery.hash))
    first_day = min(inputs.first_days.values(), default=0)
    for number, review in enumerate(sources.reviews):
        inputs.first_days[_digest(review.model_dump_json(), number)] = max(first_day, review.steps(1).start)
    return inputs


def _outlook_inputs(sources: Sources) -> Inputs:
    inputs = Inputs()
    for delivery, delay in zip(sources.outlooks.deliveries, sources.outlooks.delays, strict=True):
        _add_delivery(inputs, delivery, sources.read_with.get(delivery.hash), delay)
    return inputs


def _add_delivery(inputs: Inputs, delivery: Delivery, *read_as: object) -> None:
    """An input per run of changed days. Compaction leaves its key alone, but the loss of a part does not."""
    for days in delivery.changed_days if delivery.parts else ():
        inputs.first_days[_digest(delivery.hash, len(delivery.parts), days, *read_as)] = days.start
        inputs.last_day = max(inputs.last_day, days[-1])


def _from_day(deliveries: Sequence[Delivery], day: int) -> list[Delivery]:
    return [each for each in deliveries if any(days.stop > day for days in each.changed_days)]


def _write_block(write: _Write, tiles: Tiles, block: int) -> dict[TileKey, Tile]:
    own = replace(tiles, files=dict(tiles.files))
    write(own, block)
    return {key: tile for key, tile in own.files.items() if key.block == block}


def _pieces(days: range, readings_a_day: int) -> Iterator[range]:
    """The days, cut where tiles end so that each piece fits in memory."""
    count = max(1, _READINGS_AT_ONCE // (readings_a_day * table.SPAN_DAYS))
    for span in spans_of(days)[::count]:
        yield overlap(days, range(days_of(span).start, days_of(span + count).start))


def _write_series(stale: range, readings: Readings, tiles: Tiles, block: int) -> None:
    """Resolve the deliveries to one value per site, variable and hour or day."""
    sites = tiles.blocks[block]
    resolved = readings.load(sites, borrow_weather=False)
    loaded = [(each.site, each.first_day, series_columns(each)) for each in resolved]
    is_hourly = any(name.endswith(".hourly") for *_, columns in loaded for name in columns)
    for days in _pieces(stale, len(sites) * (24 if is_hourly else 1)):
        tiles.write(table.SERIES, block, days, aligned(sites, days, loaded))


def _write_grid(
    days: range, network: SiteCatalog, reviews: Sequence[Review], settings: Settings, tiles: Tiles, block: int
) -> None:
    """Check the series, and reduce what passes to a row a day."""
    sites, standard = tiles.blocks[block], get_standard(settings.standard)
    stations, positions = [network.weather_station(site) for site in sites], positions_of(network)
    is_hourly = tiles.has_column(table.SERIES, block, days, ".hourly") or any(stations)
    for piece in _pieces(days, len(sites) * (24 if is_hourly else 1)):
        wide = widened(piece, MARGIN_DAYS)
        pollutants, suspects = Screen(Grids("", tiles, positions), settings, reviews, sites, wide).accepted()
        weather, faults = accepted_weather(tiles, sites, stations, wide, settings)
        extras = tiles.read(table.SERIES, sites, wide, lambda name: name.startswith(EXTRA))
        series = pollutants | weather | extras
        for hours in (0, *_shifts(positions)):
            grid = sites_grid(series, standard, settings.issue_hour, hours)
            tiles.write(shifted_layer(hours), block, piece, grid)
        tiles.write_rows(table.SUSPECTS, block, piece, suspects)
        tiles.write_rows(table.HELD_WEATHER, block, piece, held_rows(faults, sites, wide))
        write_extents(tiles, block, spans_of(piece))


def _write_outlook(stale: range, outlooks: Outlooks, settings: Settings, tiles: Tiles, block: int) -> None:
    """Lay out what had been said about the coming days by each issue time."""
    sites = tiles.blocks[block]
    for days in _pieces(stale, 4 * len(sites)):
        judged = range(days.start - _OUTLOOK_REACH_DAYS, days.stop)  # an older run may still serve
        near = range(judged.start - HISTORY_DAYS, days.stop + _OUTLOOK_REACH_DAYS)
        grids, faults = [], []
        for site, rows in _each_outlook(outlooks, sites, near):
            if "checks" not in settings.without:
                rows, found = checked_outlook(rows, judged, settings.issue_hour)
                faults.append((site, judged.start, found))
            grids.append((site, days.start, outlook_grid(rows, days, settings.issue_hour, settings.horizons)))
        tiles.write(table.OUTLOOK, block, days, aligned(sites, days, grids))
        held = held_rows(aligned(sites, days, faults), sites, days)
        tiles.write_rows(table.HELD_OUTLOOK, block, days, held)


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
