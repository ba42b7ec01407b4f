"""The user's table of sites, and other small tables that are read with the same tolerance."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from airspark.errors import InputError
from airspark.readers import reasons, times
from airspark.readers.cells import Batch, NumberReader, decimal_of, distinct, is_empty
from airspark.readers.formats.plain import SITE
from airspark.readers.formats.publishers import station
from airspark.readers.layout import Column, Header, Layout, as_written
from airspark.readers.reasons import CODE
from airspark.readers.settings import ReadSettings
from airspark.readers.sources import Source, fetch, find_sources
from airspark.readers.tables import Table, reading, tables
from airspark.readers.timeformat import date_order
from airspark.readers.zones import NO_OFFSET, zone

PIECE_ROWS = 500_000

_EOI_CODE = "Air Quality Station EoI Code"


@dataclass(frozen=True, kw_only=True)
class AnyTable(Batch):
    """All of a table's columns, without its blank rows."""

    path: str
    delimiter: str
    settings: ReadSettings

    def texts(self, column: Column) -> list[str]:
        """Trimmed; all empty if there is no such column."""
        codes, texts = self.distinct(column)
        written = [as_written(text) for (text,) in texts]
        return [written[code] for code in codes]

    def numbers(self, column: Column, missing: Sequence[str] = ()) -> np.ndarray:
        """NaN where a cell is empty, or is a word among `missing`. A compass point gives its degrees."""
        [found] = NumberReader(self.delimiter, self.settings.decimal).read([self.column(column)])
        if (fault := found.with_compass_points().fault).any():
            for reason in (reasons.BAD_NUMBER, reasons.AMBIGUOUS_NUMBER):
                self.refuse((fault == CODE[reason]) & ~np.isin(self.texts(column), missing), column, reason)
        return found.values

    def times(self, *columns: Column) -> tuple[np.ndarray, np.ndarray]:
        """Seconds since 1970 as written, and each one's offset east of UTC in seconds (NaN if none)."""
        arrays = [self.column(column) for column in columns]
        with reading(self.path):
            order = date_order(arrays[:1], None, self.settings.date_order) if len(arrays) < 3 else None
        found = times.read_times(arrays, order)
        self.refuse(found.fault > 0, columns[0], reasons.BAD_TIME)
        return found.time, np.where(found.offset == NO_OFFSET, np.nan, found.offset)

    def refuse(self, rows: np.ndarray, column: Column, reason: str) -> None:
        """Name the first of the `rows` that is true, if any is."""
        for row in np.flatnonzero(rows)[:1]:
            raise InputError(f"{self.path}, line {self.lines[row]} ({self.texts(column)[row]!r}): {reason}")


def read_any_table(source: Source, required: Sequence[str], settings: ReadSettings) -> AnyTable:
    """The first table in the file that has the `required` columns, whole and in memory."""
    with reading(source.path), fetch(source) as file:
        for table in tables(source.name, file):
            for header in table.headers(settings.encoding):
                if header.has(*required):
                    return next(in_pieces(source.path, table, header, settings, np.inf))
        raise InputError(f"it needs the columns {', '.join(name.split('|')[0] for name in required)}")


def in_pieces(
    path: str, table: Table, header: Header, settings: ReadSettings, rows: float = PIECE_ROWS
) -> Iterator[AnyTable]:
    """The rows under `header` of a table that may not fit in memory, about so many `rows` at a time."""
    piece = partial(AnyTable, header, path=path, delimiter=table.delimiter, settings=settings)
    batches: list[Batch] = []
    for batch in table.batches(header, range(len(header.names))):
        for row, (reason, _) in batch.misshapen.items():
            if reason == reasons.TOO_MANY_CELLS:
                raise InputError(f"line {batch.lines[row]}: {reason}")
        if sum(each.size for each in batches) >= rows:
            yield piece(*_joined(batches, len(header.names)))
            batches = []
        batches.append(batch)
    yield piece(*_joined(batches, len(header.names)))


def _joined(batches: Sequence[Batch], width: int) -> tuple[dict[int, pa.Array], np.ndarray]:
    """The columns and the line numbers of the rows that are not blank."""
    if not batches:
        return dict.fromkeys(range(width), pa.array([], pa.string())), np.zeros(0, int)
    columns = {at: pa.concat_arrays([batch.columns[at] for batch in batches]) for at in range(width)}
    lines = np.concatenate([batch.lines for batch in batches])
    filled = np.zeros(len(lines), bool)
    for codes, texts in (distinct([column], len(lines)) for column in columns.values()):
        filled |= np.array([bool(text) for (text,) in texts], bool)[codes]
    return {at: column.filter(filled) for at, column in columns.items()}, lines[filled]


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


def read_sites_table(settings: ReadSettings, delivered: Collection[str] = ()) -> dict[str, Site]:
    """By site id. An EPA id that lost its zero in a spreadsheet gets it back if `delivered` has it."""
    if not settings.sites:
        return {}
    table = read_any_table(find_sources([settings.sites])[0], [f"{SITE}|{_EOI_CODE}"], settings)
    if table.header.has(_EOI_CODE, "Sampling Point Id"):
        return _eea_stations(table, delivered)

    def mended(site: str) -> str:
        return f"0{site}" if len(site) == 8 and site not in delivered and f"0{site}" in delivered else site

    ids = [mended(site) for site in table.texts(SITE)]
    aliases = [
        tuple(
            dict.fromkeys(
                mended(alias.strip()) for alias in re.split("[|;]", text) if alias.strip() not in ("", site)
            )
        )
        for site, text in zip(ids, table.texts("aliases|alias"), strict=True)
    ]
    uses = Counter([*ids, *(alias for names in aliases for alias in names)])
    repeated = [
        max(uses[name] for name in (site, *names)) > 1 for site, names in zip(ids, aliases, strict=True)
    ]
    table.refuse(np.array([not site for site in ids]), SITE, "no site")
    table.refuse(np.array(repeated), SITE, "this site or one of its aliases is listed twice")
    zones = table.texts("timezone|tz")
    table.refuse(
        np.array([bool(text) and not zone(text) for text in zones]), "timezone|tz", "unknown time zone"
    )
    columns = (
        table.texts("name|site name|station name"),
        _degrees(table, str(Layout.latitude), 90),
        _degrees(table, str(Layout.longitude), 360),
        zones,
        table.texts("area"),
        aliases,
        [mended(site) for site in table.texts("weather station|weather")],
    )
    return {site: Site(*row) for site, *row in zip(ids, *columns, strict=True)}


def _eea_stations(table: AnyTable, delivered: Collection[str]) -> dict[str, Site]:
    """From EEA's table of sampling points: only it tells which station a British or Croatian one is at."""
    names = _EOI_CODE, "Sampling Point Id", "Air Quality Station Name", "Latitude", "Longitude"
    sites: dict[str, Site] = {}
    wanted = set(delivered)
    for code, point, name, *position in zip(*map(table.texts, names), strict=True):
        if code and (found := {code, station(f"{code[:2]}/{point}")} & wanted):
            aliases = found.union(sites.get(code, Site()).aliases) - {code}
            sites[code] = Site(
                name, decimal_of(position[0]), decimal_of(position[1]), aliases=tuple(sorted(aliases))
            )
    return sites


def _degrees(table: AnyTable, column: str, limit: float) -> list[float]:
    texts = table.texts(column)
    wrong = [not is_empty(text) and not abs(decimal_of(text)) <= limit for text in texts]
    table.refuse(np.array(wrong), column, "not a position in decimal degrees")
    return [decimal_of(text) for text in texts]
