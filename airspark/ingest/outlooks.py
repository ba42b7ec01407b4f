"""From outlook files and tables to deliveries, on executors."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from glob import has_magic

import pandas as pd
import pyarrow as pa

from airspark.air.calendar import DAY
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.console import warn
from airspark.errors import InputError
from airspark.ingest.parse import cost
from airspark.readers import sources as files
from airspark.readers.grids.fields import GRID_NAME, INDEX_SUFFIXES, grid_kind, read_grid
from airspark.readers.outlook import EVERY_SITE, STAMPS, read_outlook
from airspark.readers.places import Frame
from airspark.readers.sources import WEB, Source, find_sources
from airspark.readers.tables import ArrowTable, reading, tables
from airspark.store.manifest import Delivery
from airspark.store.outlooks import CELL, Outlooks, as_frame, names_by_site
from airspark.store.parts import PartWriter, compact, parts_to_merge
from airspark.store.readings import SiteCatalog
from airspark.urls import without_secrets

# Small parts are merged once there are this many, so that a task does not open a file for every run.
LOOSE_PARTS = 30
FETCHED = "open-meteo"  # the format of a delivery that is not the user's
IN_MEMORY = "the outlook's DataFrame"
_GRID_READER = 2  # raised when grids come to be read differently, so that stored ones are read again
_PARSING_SETTINGS = {"units", "formats", "date_order", "decimal", "encoding"}


@dataclass(frozen=True)
class OutlookParser:
    """Writes the rows of outlooks as parts, and checks that they are about the network."""

    writer: PartWriter
    settings: Settings
    names: frozenset[str]  # that serve some site
    sites: pd.DataFrame = field(repr=False)

    @classmethod
    def create(cls, writer: PartWriter, network: SiteCatalog, settings: Settings) -> "OutlookParser":
        names = frozenset().union(*names_by_site(network).values(), network.listed)
        return cls(writer, settings, names, network.sites[["site", "latitude", "longitude"]].dropna())

    @cached_property
    def positions(self) -> str:
        return hashlib.sha256(self.sites.to_csv(index=False).encode()).hexdigest()

    def read_with(self, source: Source) -> str:
        """A digest of all that bears on how the file is parsed."""
        given = self.settings.model_dump_json(include=_PARSING_SETTINGS, exclude_defaults=True)
        if not files.holds_data(source.name):  # a grid is sampled at the sites
            given += f"{self.positions} {_GRID_READER}"
        return hashlib.sha256(given.encode()).hexdigest()[:12]

    def files(
        self, cluster: Mapper, sources: Sequence[Source], known: Collection[str] = ()
    ) -> list[Delivery | str]:
        """For each file its delivery, or what is wrong with it. A `known` hash comes back with no format."""
        task, costs = partial(self._file, frozenset(known)), [cost(source) for source in sources]
        return cluster.map(task, sources, costs, "Reading the outlook") if sources else []

    def table(self, number: int, rows: pd.DataFrame | pa.Table) -> tuple[Delivery, set[str]]:
        """The delivery of a table in memory, or of a numbered piece of one, and the sites that it names."""
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pandas(rows, preserve_index=False)
        delivery = Delivery(hash=f"{IN_MEMORY} {number}", path=IN_MEMORY, modified=0, size=table.nbytes)
        return self._write(delivery, read_outlook(IN_MEMORY, [ArrowTable(IN_MEMORY, table)], self.settings))

    def check_sites(self, path: str, sites: Collection[str]) -> None:
        """Raise an InputError unless one of the `sites` that an outlook names is the network's."""
        if sites and self.names.isdisjoint(sites) and not any(site.startswith(CELL) for site in sites):
            own = [name for name in self.names if not name.startswith((CELL, EVERY_SITE))]
            theirs, ours = (", ".join(sorted(names)[:3]) for names in (sites, own))
            raise InputError(
                f"{path}: none of its sites ({theirs}) is among the readings' ({ours}). Rename them, "
                "list them as `aliases` or `weather_station` in the sites table, or drop the column `site`"
            )

    def _file(self, known: Collection[str], source: Source) -> Delivery | str:
        path = source.public_path
        try:
            with ExitStack() as stack:
                with reading(path):
                    file = stack.enter_context(files.fetch(source))
                    # Shared parts name a row's delivery by this, so a second parsing needs another.
                    key = f"{files.combined(files.digests(file))}-{self.read_with(source)}"
                delivery = Delivery(hash=key, path=path, modified=source.modified, size=source.size)
                if key in known:
                    return delivery
                if kind := grid_kind(file):
                    pieces = read_grid(path, file, kind, self.sites)
                else:
                    pieces = read_outlook(path, tables(source.name, file), self.settings)
                delivery, sites = self._write(delivery, pieces)
            self.check_sites(path, sites)
            return delivery
        except InputError as error:
            return str(error)

    def _write(self, delivery: Delivery, pieces: Iterable[pd.DataFrame]) -> tuple[Delivery, set[str]]:
        sites: set[str] = set()
        days: set[int] = set()

        def frames() -> Iterator[Frame]:
            for piece in pieces:
                sites.update(piece["site"].unique())
                rows = piece.dropna(subset=piece.columns.drop(list(STAMPS)), how="all")
                if len(rows):
                    # A day either side allows for UTC, and for rows that span several hours.
                    days.update((int(rows["time"].min()) // DAY - 1, int(rows["time"].max()) // DAY + 1))
                    yield as_frame(rows)

        parts = self.writer.write(frames())
        span = {"first_day": min(days, default=None), "last_day": max(days, default=None)}
        kind = FETCHED if any(site.startswith(CELL) for site in sites) else "outlook"
        return delivery.model_copy(update={"format": kind, "parts": parts, **span}), sites


def find_outlooks(settings: Settings) -> tuple[list[Source], dict[str, str]]:
    """The config's outlook files and the fetched weather, oldest first; and why any cannot be listed."""
    found: set[Source] = set()
    failed = {}
    for pattern in settings.outlook_patterns:
        try:
            found.update(find_sources([pattern], required=False))
            if pattern in settings.outlook and not pattern.startswith(WEB) and not has_magic(pattern):
                inside = find_sources([f"{pattern.rstrip('/')}/**/*"], required=False)
                found.update(source for source in inside if GRID_NAME.search(source.name))
        except InputError as error:
            failed[without_secrets(pattern)] = str(error)
    sources = {each.path: each for each in found if not each.name.endswith(INDEX_SUFFIXES)}
    return sorted(sources.values(), key=lambda source: (source.modified, source.path)), failed


def read_outlooks(cluster: Mapper, network: SiteCatalog, folder: str, settings: Settings) -> Outlooks:
    """The config's outlooks, kept under the scratch `folder`."""
    sources, failed = find_outlooks(settings)
    parser = OutlookParser.create(PartWriter(folder, durable=False), network, settings)
    deliveries = {}
    for source, result in zip(sources, parser.files(cluster, sources), strict=True):
        if isinstance(result, str):
            failed[source.public_path] = result
        else:
            deliveries[result.hash] = result
    if settings.outlook and not (sources or failed):
        warn(f"No outlook was found at {', '.join(settings.outlook)}, so the forecast does without.")
    return Outlooks(
        folder, merged(lambda _: cluster, folder, list(deliveries.values()), ""), network, settings, failed
    )


def merged(
    mapper: Callable[[int], Mapper], folder: str, deliveries: Sequence[Delivery], subfolder: str
) -> list[Delivery]:
    """The same deliveries, with their small parts merged if there are many. `mapper` takes the rows."""
    small = parts_to_merge({part for each in deliveries for part in each.parts}, LOOSE_PARTS)
    if not small:
        return list(deliveries)
    moving = [each.model_copy(update={"parts": [p for p in each.parts if p in small]}) for each in deliveries]
    moved = compact(mapper(sum(part.rows for part in small)), folder, moving, subfolder)
    return [
        old.model_copy(update={"parts": [*(part for part in old.parts if part not in small), *new.parts]})
        for old, new in zip(deliveries, moved, strict=True)
    ]
