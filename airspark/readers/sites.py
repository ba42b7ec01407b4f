"""The user's table of sites."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import Batch, decimal_of, is_empty
from airspark.readers.formats.plain import NAME, SITE, ZONE
from airspark.readers.formats.publishers import station
from airspark.readers.layout import Layout
from airspark.readers.settings import ReadSettings
from airspark.readers.sources import fetch, find_sources
from airspark.readers.tables import filled_rows, reading, tables
from airspark.readers.times import zone

_EOI_CODE = "Air Quality Station EoI Code"


@dataclass(frozen=True)
class Site:
    """A row of the table. What it leaves empty is taken from the readings."""

    name: str = ""
    latitude: float = np.nan
    longitude: float = np.nan
    timezone: str = ""
    area: str = ""
    aliases: tuple[str, ...] = ()
    weather_station: str = ""
    kind: str = ""  # such as traffic or urban background


def read_sites_table(settings: ReadSettings, delivered: Collection[str] = ()) -> dict[str, Site]:
    """By site id. An EPA id that lost its zero in a spreadsheet gets it back if `delivered` has it."""
    if not settings.sites:
        return {}
    source = find_sources([settings.sites])[0]
    with reading(source.path), fetch(source) as file:
        for table in tables(source.name, file):
            for header in table.headers(settings.encoding):
                if header.has(f"{SITE}|{_EOI_CODE}"):
                    read = _eea_stations if header.has(_EOI_CODE, "Sampling Point Id") else _listed_sites
                    rows = next(filled_rows(table, header), None)
                    return read(rows, delivered) if rows else {}
        raise InputError("it needs the columns site")


def _listed_sites(table: Batch, delivered: Collection[str]) -> dict[str, Site]:
    def mended(site: str) -> str:
        return f"0{site}" if len(site) == 8 and site not in delivered and f"0{site}" in delivered else site

    def aliases_of(site: str, text: str) -> tuple[str, ...]:
        names = (name.strip() for name in re.split("[|;]", text))
        return tuple(dict.fromkeys(mended(name) for name in names if name not in ("", site)))

    ids, zones = [mended(site) for site in table.texts(SITE)], table.texts(ZONE)
    aliases = list(map(aliases_of, ids, table.texts("aliases|alias")))
    names = [(site, *others) for site, others in zip(ids, aliases, strict=True)]
    uses = Counter(name for own in names for name in own)
    repeated = [any(uses[name] > 1 for name in own) for own in names]
    table.refuse([not site for site in ids], SITE, reasons.NO_SITE)
    table.refuse(repeated, SITE, "this site or one of its aliases is listed twice")
    table.refuse([bool(text) and not zone(text) for text in zones], ZONE, reasons.BAD_ZONE)
    columns = (
        table.texts(NAME),
        degrees(table, str(Layout.latitude), 90),
        degrees(table, str(Layout.longitude), 360),
        zones,
        table.texts("area"),
        aliases,
        [mended(site) for site in table.texts("weather station|weather")],
        table.texts("type|site type|station type"),
    )
    return {site: Site(*row) for site, *row in zip(ids, *columns, strict=True)}


def _eea_stations(table: Batch, delivered: Collection[str]) -> dict[str, Site]:
    """From EEA's table of sampling points: only it tells which station a British or Croatian one is at."""
    names = _EOI_CODE, "Sampling Point Id", "Air Quality Station Name", "Latitude", "Longitude"
    kinds = table.texts("Air Quality Station Type")
    sites: dict[str, Site] = {}
    wanted = set(delivered)
    for kind, code, point, name, *position in zip(kinds, *map(table.texts, names), strict=True):
        if code and (found := {code, station(f"{code[:2]}/{point}")} & wanted):
            aliases = found.union(sites.get(code, Site()).aliases) - {code}
            latitude, longitude = map(decimal_of, position)
            sites[code] = Site(name, latitude, longitude, aliases=tuple(sorted(aliases)), kind=kind)
    return sites


def degrees(table: Batch, column: str, limit: float, hint: str = "") -> list[float]:
    texts = table.texts(column)
    wrong = [not is_empty(text) and not abs(decimal_of(text)) <= limit for text in texts]
    table.refuse(wrong, column, f"not a position in decimal degrees{hint}")
    return [decimal_of(text) for text in texts]
