"""Bringing the daily table up to date: only the blocks of sites, and the days, whose inputs changed.

deliveries -> series -> (plausibility checks) -> grid, suspects, held-weather
outlooks   -> (checks) -> outlook, held-outlook
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import call
from typing import NamedTuple

from airspark import __version__
from airspark.air.grid import MARGIN_DAYS
from airspark.air.input_checks import HISTORY_DAYS
from airspark.air.plausibility import EVERY_SITE, LOOK_BACK_DAYS, Review
from airspark.cluster.mapper import LocalExecutor, Mapper
from airspark.config import Settings
from airspark.ingest.blocks import OUTLOOK_REACH_DAYS, Written, write_grid, write_outlook, write_series
from airspark.store.daily_index import DailyCache, Index, InputVersion
from airspark.store.manifest import Delivery, Part
from airspark.store.outlooks import Outlooks
from airspark.store.parts import any_between, runs
from airspark.store.readings import Readings, SiteCatalog
from airspark.store.tiles import HELD_OUTLOOK, OUTLOOK, SERIES, Grids, Tiles, days_of, overlap

BLOCK_SITES = 256
BLOCK_ROWS = 1_000_000
_OVERGROWN = 4 * BLOCK_ROWS
_ALL_SITES = "", "\U0010ffff"

# A small network has few days to learn from. Cut at other hours, they show the same weather anew.
SHIFTS = (-3, 3)
_SHIFT_UP_TO_SITES = 100
_LAYOUT = 2  # Raise this when a column's meaning or a check changes between releases.
_OUTLOOK_LAYERS = OUTLOOK, HELD_OUTLOOK
_ROWS_WITHOUT_SPARK = 500_000  # take about as long here as a Spark job takes to start and end


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def delivery_stamps(delivery: Delivery, *read_as: object) -> list[InputVersion]:
    """One per run of changed days. Compaction leaves their keys alone, but the loss of a part does not."""
    if not delivery.parts:
        return []
    sites = min(part.first_site for part in delivery.parts), max(part.last_site for part in delivery.parts)
    return [
        InputVersion(digest(delivery.hash, len(delivery.parts), days, *read_as), days[0], days[-1], *sites)
        for days in delivery.changed_days
    ]


def review_stamp(review: Review, number: int) -> InputVersion:
    days, sites = review.steps(1), _ALL_SITES if review.site == EVERY_SITE else (review.site, review.site)
    return InputVersion(digest(review.model_dump_json(), number), days.start, days.stop - 1, *sites)


def changed(old: Sequence[InputVersion], new: Sequence[InputVersion]) -> list[InputVersion]:
    """Those that came or went, and enough of the others that the rest keep their order."""
    ranks, steady, last = {stamp.key: rank for rank, stamp in enumerate(old)}, set(), -1
    for stamp in new:
        if ranks.get(stamp.key, -1) > last:
            steady.add(stamp.key)
            last = ranks[stamp.key]
    return [stamp for stamp in (*old, *new) if stamp.key not in steady]


def days_touched(stamps: Iterable[InputVersion], ids: Sequence[str] | None = None) -> list[range]:
    """The days of those `stamps` that bear on any of the sorted `ids`, or on any site at all."""
    return merged(
        range(stamp.first_day, stamp.last_day + 1)
        for stamp in stamps
        if ids is None or any_between(ids, stamp.first_site, stamp.last_site)
    )


def merged(spans: Iterable[range], before: int = 0, after: int = 0) -> list[range]:
    """The days of `spans` and so many before and after them, as ranges that are in order and apart."""
    result: list[range] = []
    for start, stop in sorted((span.start - before, span.stop + after) for span in spans if span):
        if result and start <= result[-1].stop:
            start, stop = result[-1].start, max(stop, result.pop().stop)
        result.append(range(start, stop))
    return result


def plan_blocks(old: Sequence[list[str]], sites: Sequence[str], network: SiteCatalog) -> list[list[str]]:
    """Sites keep their blocks, and new ones join the last, until a block outgrows a task's memory."""
    if any(len(block) > 1 and sum(network.rows.get(site, 0) for site in block) > _OVERGROWN for block in old):
        old = []
    placed = {site for block in old for site in block}
    if not (new := [site for site in sites if site not in placed]):
        return list(old)
    least = BLOCK_ROWS // BLOCK_SITES
    waiting = [*(old[-1] if old else []), *new]
    return [*old[:-1], *runs({site: max(network.rows.get(site, 0), least) for site in waiting}, BLOCK_ROWS)]


def describe(sites: Sequence[str], network: SiteCatalog, positions: dict[str, tuple[float, float]]) -> str:
    """A digest of all that a block's tiles depend on apart from the deliveries and the settings."""
    return digest(
        [
            (
                network.ids(site),
                network.zone_name(site),
                network.offsets.get(site, [None])[0],
                network.weather_station(site),
                network.ids(network.weather_station(site)),
                positions.get(site),
            )
            for site in sites
        ]
    )


@dataclass(frozen=True)
class Sources:
    """All that the table is made from, apart from the settings."""

    readings: Readings
    outlooks: Outlooks
    reviews: Sequence[Review] = ()
    read_with: Mapping[str, str] = field(default_factory=dict)  # a delivery's hash: how it was parsed
    sites: Sequence[str] | None = None  # by default all
    check: Callable[[Iterable[Part]], None] = lambda parts: None  # of those that are about to be read


class _Task(NamedTuple):
    run: Callable[[], Written]
    block: int
    writes: Callable[[str], bool]  # which layers
    rows: float


def update(
    cache: DailyCache, sources: Sources, settings: Settings, cluster: Callable[[], Mapper]
) -> dict[str, str]:
    """Update `cache.index`. Returns why each site that could not be read was left out.

    `cluster` is called only if there is more work than this process does quickly.
    """
    plan = _Plan(cache, sources, settings)
    failed: dict[str, str] = {}
    for task, written in _run(plan.tiles, plan.loading_tasks(), cluster, "Reading each site's series"):
        if written.failed:
            failed |= written.failed
            plan.index.descriptions[task.block] = ""  # so that it is tried again
    for task, written in _run(plan.tiles, plan.grid_tasks(), cluster, "Computing daily values"):
        plan.shared |= {(task.block, span) for span in written.shared}
    plan.index.tiles, plan.index.shared = sorted(plan.tiles.files.items()), sorted(plan.shared)
    cache.index = plan.index
    return failed


def positions_of(readings: Readings) -> dict[str, tuple[float, float]]:
    sites = readings.sites
    return dict(zip(sites["site"], zip(sites["latitude"], sites["longitude"], strict=True), strict=True))


class _Plan:
    """The new index, less its tiles, and the tasks that write those."""

    def __init__(self, cache: DailyCache, sources: Sources, settings: Settings) -> None:
        self.sources, self.settings, self.network = sources, settings, sources.readings.network
        self.positions = positions_of(sources.readings)
        self.shifts = SHIFTS if len(self.positions) <= _SHIFT_UP_TO_SITES else ()
        shape = settings.standard, settings.issue_hour, settings.horizons, self.shifts
        key = digest(__version__, _LAYOUT, shape, "checks" in settings.without)
        self.old = old = cache.index if cache.index.settings == key else Index()
        blocks = plan_blocks(old.blocks, self._sites(), self.network)
        descriptions = [describe(sites, self.network, self.positions) for sites in blocks]
        self.index = Index(settings=key, blocks=blocks, descriptions=descriptions)
        self.index.readings, self.index.outlooks = self._reading_stamps(), self._outlook_stamps()
        self.kept = {
            block for block, each in enumerate(descriptions) if each in old.descriptions[block : block + 1]
        }
        files = {place: tile for place, tile in old.tiles if place.block in self.kept}
        self.tiles = Tiles(cache.folder, cache.prefix, blocks, files)
        self.shared = {(block, span) for block, span in old.shared if block in self.kept}
        # A delivery's days are those of its own time stamps, which may be a day off standard time.
        self.slack = 1 if self.network.offsets else 0
        self.extent = merged(days_touched(old.readings + self.index.readings), self.slack, self.slack)
        self.ids = [sorted(name for site in sites for name in self.network.ids(site)) for sites in blocks]
        news = changed(old.readings, self.index.readings)
        self.stale = [
            _clipped(merged(days_touched(news, ids), self.slack, self.slack), self.extent)
            if block in self.kept
            else self.extent
            for block, ids in enumerate(self.ids)
        ]

    def loading_tasks(self) -> list[_Task]:
        return [*self._series_tasks(), *self._outlook_tasks()]

    def grid_tasks(self) -> list[_Task]:
        """A reading bears on its site's verdicts for months, and so on those that borrow its weather."""
        grids, tasks = Grids("", self.tiles, self.positions), []
        reach = MARGIN_DAYS + 2
        anywhere = merged((days for stale in self.stale for days in stale), reach, reach + HISTORY_DAYS)
        limits, all_days = merged(self.extent, reach, reach), sum(map(len, self.extent))
        for block, sites in enumerate(self.index.blocks):
            own = merged(self.stale[block], reach, reach + LOOK_BACK_DAYS)
            asked = merged((days_of(span) for each, span in self.shared if each == block), reach, reach)
            if stale := _clipped(merged([*own, *_clipped(anywhere, asked)]), limits):
                stations = [self.network.weather_station(site) for site in sites]
                run = partial(
                    write_grid,
                    grids,
                    block,
                    stale,
                    stations,
                    self.sources.reviews,
                    self.shifts,
                    self.settings,
                )
                rows = sum(self.network.rows.get(site, 0) for site in sites) * sum(map(len, stale)) / all_days
                tasks.append(_Task(run, block, lambda layer: layer not in (SERIES, *_OUTLOOK_LAYERS), rows))
        return tasks

    def _series_tasks(self) -> list[_Task]:
        readings, tasks = self.sources.readings, []
        by_days = {
            stale: _during(readings.deliveries, merged(stale, self.slack, self.slack))
            for stale in set(map(tuple, self.stale))
        }
        subsets = {stale: readings.only(deliveries) for stale, deliveries in by_days.items()}
        for block, stale in enumerate(self.stale):
            if stale:
                some = subsets[tuple(stale)]
                near = [
                    p for p in some.reader.parts if any_between(self.ids[block], p.first_site, p.last_site)
                ]
                self.sources.check(near)
                own = sum(self.network.rows.get(site, 0) for site in self.index.blocks[block])
                rows = min(own, sum(part.rows for part in near))
                run = partial(write_series, self.tiles, block, stale, some)
                tasks.append(_Task(run, block, SERIES.__eq__, rows))
        return tasks

    def _outlook_tasks(self) -> list[_Task]:
        outlooks, reach, tasks = self.sources.outlooks, OUTLOOK_REACH_DAYS, []
        everyone = set(range(len(self.index.blocks)))
        news = changed(self.old.outlooks, self.index.outlooks)
        for blocks, stamps in ((self.kept, news), (everyone - self.kept, self.index.outlooks)):
            if blocks and (stale := merged(days_touched(stamps), reach, 2 * reach + HISTORY_DAYS)):
                # The other files of a run bear on a row's length and rain, so more are loaded.
                deliveries = _during(outlooks.deliveries, merged(stale, 3 * reach + HISTORY_DAYS, 3 * reach))
                some = Outlooks(outlooks.reader.folder, deliveries, self.network, self.settings)
                for block in sorted(blocks):
                    run = partial(write_outlook, self.tiles, block, stale, some, self.settings)
                    # A site's outlook takes about as long to load as this many readings.
                    rows = len(self.index.blocks[block]) * (10_000 + 100 * sum(map(len, stale)))
                    tasks.append(_Task(run, block, _OUTLOOK_LAYERS.__contains__, rows))
        return tasks

    def _sites(self) -> list[str]:
        chosen = set(self.positions if self.sources.sites is None else self.sources.sites)
        chosen |= set(map(self.network.weather_station, chosen))
        return [site for site in self.positions if site in chosen]

    def _reading_stamps(self) -> list[InputVersion]:
        sources = self.sources
        stamps = [
            delivery_stamps(each, sources.read_with.get(each.hash)) for each in sources.readings.deliveries
        ]
        return [
            *chain(*stamps),
            *map(review_stamp, sources.reviews, range(len(sources.reviews))),
        ]

    def _outlook_stamps(self) -> list[InputVersion]:
        outlooks, read_with = self.sources.outlooks, self.sources.read_with
        stamps = [
            delivery_stamps(each, read_with.get(each.hash), delay)
            for each, delay in zip(outlooks.deliveries, outlooks.delays, strict=True)
        ]
        return list(chain(*stamps))


def _run(
    tiles: Tiles, tasks: Sequence[_Task], cluster: Callable[[], Mapper], label: str
) -> list[tuple[_Task, Written]]:
    """Run the tasks, and put the layers that each wrote into `tiles`."""
    rows = [task.rows for task in tasks]
    mapper = cluster() if len(tasks) > 1 and sum(rows) > _ROWS_WITHOUT_SPARK else LocalExecutor()
    results = list(zip(tasks, mapper.map(call, [task.run for task in tasks], rows, label), strict=True))
    for task, written in results:
        for place in [
            place for place in tiles.files if place.block == task.block and task.writes(place.layer)
        ]:
            del tiles.files[place]
        tiles.files.update({place: tile for place, tile in written.files.items() if task.writes(place.layer)})
    return results


def _during(deliveries: Sequence[Delivery], spans: Sequence[range]) -> list[Delivery]:
    return [
        each for each in deliveries if any(overlap(days, own) for days in spans for own in each.changed_days)
    ]


def _clipped(spans: Sequence[range], limits: Sequence[range]) -> list[range]:
    return merged(overlap(days, limit) for days in spans for limit in limits)
