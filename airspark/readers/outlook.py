"""Tables about the future: forecast weather, or a chemistry model's output."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY
from airspark.air.outlook import FROM_TIME, UP_TO_TIME
from airspark.air.units import OUTLOOK_ONLY, conversion, impossible, known_units
from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import decimal_of, distinct
from airspark.readers.formats import mapped, plain
from airspark.readers.formats.names import split_name
from airspark.readers.layout import Channel, Column, Header, key
from airspark.readers.settings import Mapping, ReadSettings
from airspark.readers.sites import AnyTable, in_pieces
from airspark.readers.tables import Table, reading
from airspark.readers.times import EARLIEST
from airspark.readers.zones import clock_offsets, zone

EVERY_SITE = "*"
ISSUED = "issued|issued at|issue time"
# Every reader of outlooks gives these, and then a column per variable. Times are seconds as written, an
# offset is NaN in local standard time, and `delay` is the usual wait for the run, in seconds.
STAMPS = ("site", "time", "offset", "hours", "since", "issued", "issued_offset", "delay")
MAX_COLUMNS = 200  # with a column per variable
_LATEST = 47_482 * DAY  # 1 January 2100
_NOT_VARIABLES = {*STAMPS, "delivery", "lead", "name", "area", "latitude", "longitude", "lat", "lon"}


def read_outlook(path: str, tables: Iterable[Table], settings: ReadSettings) -> Iterator[pd.DataFrame]:
    """The rows of every table that is an outlook, a piece at a time: STAMPS, then the variables."""
    for table, mapping in _recognised(path, tables, settings):
        rows = _mapped(table, mapping) if mapping else _plain(table)
        for piece in rows:
            if len(piece.columns) == len(STAMPS):
                raise InputError(f"{path}: it has no column of values")
            yield piece


def _recognised(
    path: str, tables: Iterable[Table], settings: ReadSettings
) -> Iterator[tuple[AnyTable, Mapping | None]]:
    found = False
    with reading(path):
        for table in tables:
            for header, mapping in _headers(table, settings):
                found = True
                if not mapping and len(header.names) > MAX_COLUMNS:
                    raise InputError(
                        f"it has {len(header.names):,} columns, and an outlook may have {MAX_COLUMNS}. Drop "
                        "some, or if each is a site, describe the file in a [[formats]] entry"
                    )
                own = settings.model_copy(update=_overrides(mapping))
                pieces = in_pieces(path, table, header, own)
                yield from ((piece, mapping) for piece in pieces if len(piece.lines))
                break
        if not found:
            raise InputError(
                "an outlook needs the columns `issued`, and `time` or `date`; or describe the file in a "
                "[[formats]] entry that names its `issued` column"
            )


def _headers(table: Table, settings: ReadSettings) -> Iterator[tuple[Header, Mapping | None]]:
    """The user's mappings come first, as they do for readings."""
    for mapping in (each for each in settings.formats if each.issued):
        for header in table.headers(mapping.encoding or settings.encoding):
            if mapped.applies(mapping, header.file) and mapped.layout(header, mapping, settings):
                yield header, mapping
    for header in table.headers(settings.encoding):
        if header.has(ISSUED) and plain.time_columns(header):
            yield header, None


def _overrides(mapping: Mapping | None) -> dict[str, str]:
    return mapping.model_dump(include={"decimal", "date_order"}, exclude_none=True) if mapping else {}


def _plain(table: AnyTable) -> Iterator[pd.DataFrame]:
    header, time = table.header, plain.time_columns(table.header)
    rows = _stamps(table, plain.SITE if header.has(plain.SITE) else None, (ISSUED,), time, None)
    if header.has("hours"):
        hours = table.numbers("hours")
        table.refuse(~np.isin(hours, range(1, 25)), "hours", "`hours` must be a whole number from 1 to 24")
        rows["hours"] = hours.astype(np.int64)
    taken = {*header.positions([ISSUED, "date", *time, *plain.SITE.split("|")])}
    for index, name in enumerate(header.names):
        tidy = re.sub(r"\W+", "_", name.lower())
        if name and index not in taken and tidy not in _NOT_VARIABLES:
            column, values = _variable(table, name, tidy)
            if column in rows:
                raise InputError(f"{table.path}: two columns hold {column}; drop one, or use a mapping")
            rows[column] = values
    yield rows


def _variable(table: AnyTable, name: str, tidy: str) -> tuple[str, np.ndarray]:
    """A known variable is brought to its stored unit; any other is taken as it is."""
    own = ((each, key(name).removeprefix(key(each))) for each in OUTLOOK_ONLY if key(each) in key(name))
    if known := split_name(name) or next(own, None):
        variable, unit = known
        if target := conversion(variable, unit or table.settings.units.get(variable)):
            return target.column, possible(target.column, target.apply(table.numbers(name)))
        if not unit:
            raise InputError(f"{table.path}: name the unit of {name!r}, one of {known_units(variable)}")
    values = table.numbers(name)
    return tidy, np.where(np.isfinite(values), values, np.nan)


def possible(column: str, values: np.ndarray) -> np.ndarray:
    """A stored column's values, without codes such as -999."""
    return np.where(impossible(column, values), np.nan, values)


def _mapped(table: AnyTable, mapping: Mapping) -> Iterator[pd.DataFrame]:
    layout = mapped.layout(table.header, mapping, table.settings)
    assert layout
    stamps = _stamps(table, mapping.site, mapping.issued, mapping.time, mapping)
    by_site: dict[str | None, dict[str, np.ndarray]] = {}
    for channel in layout.channels:
        site = channel.place.site if channel.place and mapping.column_per_site else mapping.site_id
        by_site.setdefault(site, {}).update(_channel(table, channel, mapping.missing))
    for site, values in by_site.items():
        yield stamps.assign(site=site or stamps["site"], **values)


def _channel(table: AnyTable, channel: Channel, missing: Sequence[str]) -> dict[str, np.ndarray]:
    numbers = table.numbers(channel.value, missing)
    numbers = np.where(np.isin(numbers, [decimal_of(code) for code in missing]), np.nan, numbers)
    codes, labels = distinct([table.column(label) for label in channel.labels], len(numbers))
    found: dict[str, np.ndarray] = {}
    for code, label in enumerate(labels):
        meaning, rows = channel.meaning(*label), (codes == code) & ~np.isnan(numbers)
        if isinstance(meaning, str) or meaning.reason:
            continue
        if target := conversion(meaning.variable, meaning.unit):
            values = found.setdefault(target.column, np.full(len(numbers), np.nan))
            values[rows] = possible(target.column, target.apply(numbers[rows]))
        else:
            table.refuse(
                rows, channel.value, f"{reasons.UNKNOWN_UNIT} of {meaning.variable}: {meaning.unit!r}"
            )
    return found


def _stamps(
    table: AnyTable,
    site: Column | None,
    issued_columns: Sequence[Column],
    time_columns: Sequence[Column],
    mapping: Mapping | None,
) -> pd.DataFrame:
    clock, period, stamp = (mapping.timezone, mapping.period, mapping.stamp) if mapping else (None,) * 3
    issued, issued_offset = _times(table, issued_columns, clock)
    # A date alone could mean any hour of it, so only its end is safe.
    issued = issued + _is_date(table, issued_columns, issued) * DAY
    time, offset = _times(table, time_columns, clock)
    # A daily table's dates may be written as midnights, and an hourly table's midnights as dates.
    dated = tuple(time_columns) == ("date",) or (
        tuple(time_columns) != (plain.STAMP,) and _is_date(table, time_columns, time).all()
    )
    daily = period == "day" or (period is None and dated and not (time % DAY).any())
    last = set(table.texts(time_columns[-1]))
    ending = stamp == "end" or (stamp is None and any(re.search(r"(^|[ T])24(:00)*$", text) for text in last))
    sites = table.texts(site) if site else [""] * len(time)
    table.refuse(np.array([bool(site) and not name for name in sites]), site or 0, reasons.NO_SITE)
    stamps = {
        "site": sites if site else EVERY_SITE,
        "time": time // DAY * DAY if daily else time,
        "offset": np.nan if daily else offset,
        "hours": 24 if daily else UP_TO_TIME if ending else FROM_TIME,
    }
    return pd.DataFrame(
        {**stamps, "since": np.nan, "issued": issued, "issued_offset": issued_offset, "delay": 0}
    )


def _times(table: AnyTable, columns: Sequence[Column], clock: str | None) -> tuple[np.ndarray, np.ndarray]:
    time, offset = table.times(*columns)
    table.refuse((time < EARLIEST) | (time > _LATEST), columns[0], "not between 1950 and 2100")
    if place := zone(clock or ""):
        offset = np.where(np.isnan(offset), clock_offsets(time, place)[1], offset)
    return time, offset


def _is_date(table: AnyTable, columns: Sequence[Column], time: np.ndarray) -> np.ndarray:
    """Which rows name a day, and no time of day."""
    if len(columns) > 1:
        return np.full(len(time), len(columns) == 3)
    codes, texts = distinct([table.column(columns[0])], len(time))
    timed = np.array([bool(re.search(r":|\d{10}|\d[ T]\d\d(\d\d)?Z?$", text)) for (text,) in texts], bool)
    return ~timed[codes] & (time % DAY == 0)
