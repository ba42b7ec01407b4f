"""From outlook files and tables to deliveries, and the store's archive of them."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from glob import has_magic
from typing import IO

import pandas as pd

from airspark.air.calendar import DAY
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.console import warn
from airspark.errors import InputError
from airspark.ingest.log import DeliveryLog
from airspark.ingest.parse import Parsed, Parser
from airspark.readers import sources as files
from airspark.readers.grids.fields import GRID_NAME, INDEX_SUFFIXES, grid_kind, read_grid
from airspark.readers.outlook import EVERY_SITE, STAMPS, read_outlook
from airspark.readers.places import Frame
from airspark.readers.settings import Affects
from airspark.readers.sources import WEB, Source, find_sources
from airspark.readers.tables import Piece, Table
from airspark.store.manifest import Delivery, Failure
from airspark.store.parts import PartWriter, compact, parts_to_merge
from airspark.store.readings import CELL, Outlooks, SiteCatalog, as_frame, names_by_site
from airspark.urls import without_secrets

FETCHED = "open-meteo"  # the format of a delivery that is not the user's
IN_MEMORY = "the outlook's DataFrame"
_GRID_READER = 2  # raised when grids come to be read differently, so that stored ones are read again


class OutlookParser(Parser):
    """Reads tables and grids of outlooks, and checks that they are about the network."""

    label = "Reading the outlook"

    def __init__(self, network: SiteCatalog, settings: Settings) -> None:
        super().__init__(settings)
        self.names = frozenset().union(*names_by_site(network).values(), network.listed)  # that serve a site
        self.sites = network.sites[["site", "latitude", "longitude"]].dropna()

    @cached_property
    def positions(self) -> str:
        return hashlib.sha256(self.sites.to_csv(index=False).encode()).hexdigest()

    def read_with(self, source: Source) -> str:
        names = set(self.settings.affecting(Affects.PARSING))
        given = self.settings.model_dump_json(include=names, exclude_defaults=True)
        if not files.holds_data(source.name):  # a grid is sampled at the sites
            given += f"{self.positions} {_GRID_READER}"
        return hashlib.sha256(given.encode()).hexdigest()[:12]

    @staticmethod
    def cost(source: Source) -> float:
        # Only the executors need the libraries that read grids.
        return Parser.cost(source) if files.holds_data(source.name) else math.inf

    def file_frames(self, source: Source, file: IO[bytes], piece: Piece, parsed: Parsed) -> Iterator[Frame]:
        if kind := grid_kind(file):
            return _frames(read_grid(file, kind, self.sites), parsed)
        return super().file_frames(source, file, piece, parsed)

    def frames(self, name: str, content: Iterable[Table], parsed: Parsed) -> Iterator[Frame]:
        return _frames(read_outlook(content, self.settings), parsed)

    def describe(self, delivery: Delivery, pieces: Sequence[Parsed]) -> None:
        sites = {site for piece in pieces for site in piece.sites}
        is_fetched = any(site.startswith(CELL) for site in sites)
        if sites and not is_fetched and self.names.isdisjoint(sites):
            own = [name for name in self.names if not name.startswith((CELL, EVERY_SITE))]
            theirs, ours = (", ".join(sorted(names)[:3]) for names in (sites, own))
            raise InputError(
                f"{delivery.path}: none of its sites ({theirs}) is among the readings' ({ours}). "
                "Rename them, list them as `aliases` or `weather_station` in the sites table, or drop the "
                "column `site`"
            )
        delivery.format = FETCHED if is_fetched else "outlook"


def _frames(pieces: Iterable[pd.DataFrame], parsed: Parsed) -> Iterator[Frame]:
    for piece in pieces:
        parsed.sites.update(piece["site"].unique())
        rows = piece.dropna(subset=piece.columns.drop(list(STAMPS)), how="all")
        if len(rows):
            # A day either side allows for UTC, and for rows that span several hours.
            parsed.days.update((int(rows["time"].min()) // DAY - 1, int(rows["time"].max()) // DAY + 1))
            yield as_frame(rows)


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
    results = OutlookParser(network, settings).parse(cluster, sources, PartWriter(folder, durable=False))
    failed.update(each for each in results if isinstance(each, Failure))
    held = list({each.hash: each for each in results if isinstance(each, Delivery)}.values())
    _warn_if_none(settings, any_found=bool(sources or failed))
    merged = compact(cluster, folder, held, "", parts_to_merge(held))
    return Outlooks(folder, merged, network, settings, failed)


def update_outlooks(archive: DeliveryLog, network: SiteCatalog, settings: Settings) -> dict[str, str]:
    """Log the outlook files that are new, changed or damaged in the store. Returns each bad file's fault."""
    if not settings.outlook_patterns:
        return {}
    archive.parser = OutlookParser(network, settings)
    archive.sources, failed = find_outlooks(settings)
    archive.mend()  # Damage may have been found while there was no parser.
    added = archive.add_changed(archive.sources)
    if added.new:
        archive.merge_small_parts()
    failed.update(added.failures)
    _warn_if_none(settings, any_found=bool(archive.entries or failed))
    return failed


def stored_outlooks(
    archive: DeliveryLog, network: SiteCatalog, settings: Settings, failed: dict[str, str]
) -> Outlooks:
    """Those that count: the user's while `outlook` is set, and the fetched ones while `[weather]` is."""
    wanted = [e for e in archive.held if (settings.weather if e.format == FETCHED else settings.outlook)]
    return Outlooks(archive.url, [each for each in wanted if each.parts], network, settings, failed)


def _warn_if_none(settings: Settings, any_found: bool) -> None:
    if settings.outlook and not any_found:
        warn(f"No outlook was found at {', '.join(settings.outlook)}, so the forecast does without.")
