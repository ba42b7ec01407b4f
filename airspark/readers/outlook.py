"""Tables about the future: forecast weather, or a chemistry model's output."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY
from airspark.air.outlook import FROM_TIME, UP_TO_TIME
from airspark.air.units import EXTRA, OUTLOOK_ONLY, conversion, known_units
from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import Batch, NumberReader, decimal_of
from airspark.readers.formats import mapped, plain
from airspark.readers.formats.names import split_name
from airspark.readers.layout import Channel, Column, Header, Layout, Meaning, key
from airspark.readers.settings import Mapping, ReadSettings
from airspark.readers.tables import Table, filled_rows
from airspark.readers.timeformat import date_order
from airspark.readers.times import EARLIEST, NO_OFFSET, clock_offsets, read_times, zone
from airspark.readers.validation import check_channel

EVERY_SITE = "*"
ISSUED = "issued|issued at|issue time"
# Every reader of outlooks gives these, and then a column per variable. Times are seconds as written, an
# offset is NaN in local standard time, and `delay` is the usual wait for the run, in seconds.
STAMPS = ("site", "time", "offset", "hours", "since", "issued", "issued_offset", "delay")
PIECE_ROWS = 500_000
MAX_COLUMNS = 200  # with a column per variable
_LATEST = 47_482 * DAY  # 1 January 2100
_NOT_VARIABLES = {*STAMPS, "delivery", "lead", "name", "area", "latitude", "longitude", "lat", "lon"}


def read_outlook(tables: Iterable[Table], settings: ReadSettings) -> Iterator[pd.DataFrame]:
    """The rows of every table that is an outlook, a piece at a time: STAMPS, then the variables."""
    found = False
    for table in tables:
        for header, layout, mapping in islice(_descriptions(table, settings), 1):
            found = True
            reader = NumberReader(table.delimiter, mapping.decimal or settings.decimal)
            for batch in filled_rows(table, header, PIECE_ROWS):
                stamps = _stamps(batch, layout, mapping, mapping.date_order or settings.date_order)
                for site, values in _values(batch, layout, reader).items():
                    if not values:
                        raise InputError("it has no column of values")
                    yield stamps.assign(site=site or mapping.site_id or stamps["site"], **values)
    if not found:
        raise InputError(
            "an outlook needs the columns `issued`, and `time` or `date`; or describe the file in a "
            "[[formats]] entry that names its `issued` column"
        )


def _descriptions(table: Table, settings: ReadSettings) -> Iterator[tuple[Header, Layout, Mapping]]:
    """The user's mappings come first, as they do for readings."""
    yield from mapped.matches(table, [each for each in settings.formats if each.issued], settings)
    for header in table.headers(settings.encoding):
        if header.has(ISSUED) and (time := plain.time_columns(header)):
            site = plain.SITE if header.has(plain.SITE) else None
            layout = Layout("plain", time, _plain_channels(header, time, settings.units))
            yield header, layout, Mapping.model_construct(site=site, time=time, issued=(ISSUED,))


def _plain_channels(header: Header, time: Sequence[Column], units: dict[str, str]) -> tuple[Channel, ...]:
    """A known variable is brought to its stored unit; any other is taken as it is."""
    if len(header.names) > MAX_COLUMNS:
        raise InputError(
            f"it has {len(header.names):,} columns, and an outlook may have {MAX_COLUMNS}. Drop "
            "some, or if each is a site, describe the file in a [[formats]] entry"
        )
    taken = header.positions([ISSUED, "date", *time, *plain.SITE.split("|")])
    channels: dict[str, Channel] = {}
    for at, name in enumerate(header.names):
        tidy = re.sub(r"\W+", "_", name.lower())
        if not name or at in taken or tidy in _NOT_VARIABLES:
            continue
        own = ((each, key(name).removeprefix(key(each))) for each in OUTLOOK_ONLY if key(each) in key(name))
        variable, written = split_name(name) or next(own, (EXTRA + tidy, ""))
        unit = written or units.get(variable)
        target = conversion(variable, unit)
        if not target and not written:
            raise InputError(f"name the unit of {name!r}, one of {known_units(variable)}")
        column = target.column if target else EXTRA + tidy
        if column in channels:
            raise InputError(f"two columns hold {column.removeprefix(EXTRA)}; drop one, or use a mapping")
        meaning = partial(Meaning, variable, unit) if target else partial(Meaning, column, None)
        channels[column] = Channel(at, meaning)
    return tuple(channels.values())


def _values(batch: Batch, layout: Layout, reader: NumberReader) -> dict[str, dict[str, np.ndarray]]:
    """The stored columns, by the site that a column is about; under "" if the rows tell the site."""
    by_site: dict[str, dict[str, np.ndarray]] = {} if layout.channels else {"": {}}
    for channel in layout.channels:
        [numbers] = reader.read([batch.column(channel.value)])
        checked = check_channel(batch, channel, numbers.with_compass_points(), layout.missing)
        for reason in (reasons.BAD_NUMBER, reasons.AMBIGUOUS_NUMBER, reasons.UNKNOWN_UNIT, reasons.GARBLED):
            batch.refuse(checked.fault == reasons.CODE[reason], channel.value, reason, *channel.labels)
        own: dict[str, np.ndarray] = {}
        for found in checked.values:
            kept = (checked.fault == 0) & (True if found.rows is None else found.rows)
            values = np.where(kept, found.values, own.get(found.column, np.nan))
            if found.column.startswith(EXTRA):  # it has no limits
                values = np.where(np.isfinite(numbers.values), numbers.values, np.nan)
            own[found.column.removeprefix(EXTRA)] = values
        by_site.setdefault(channel.place.site if channel.place else "", {}).update(own)
    return by_site


def _stamps(batch: Batch, layout: Layout, mapping: Mapping, order: str | None) -> pd.DataFrame:
    issued, issued_offset, is_issue_date = _times(batch, mapping.issued, mapping.timezone, order)
    time, offset, is_date = _times(batch, mapping.time, mapping.timezone, order)
    # A daily table's dates may be written as midnights, and an hourly table's midnights as dates.
    dated = mapping.time == ("date",) or (mapping.time != (plain.STAMP,) and is_date.all())
    daily = mapping.period == "day" if mapping.period else dated and not (time % DAY).any()
    _, clocks = batch.distinct(mapping.time[-1])
    has_hour_24 = any(re.search(r"(^|[ T])24(:00)*$", text) for (text,) in clocks)
    ending = mapping.stamp == "end" if mapping.stamp else has_hour_24
    hours: int | np.ndarray = 24 if daily else UP_TO_TIME if ending else FROM_TIME
    if layout.format == "plain" and batch.header.has("hours"):
        given = np.array([decimal_of(text) for text in batch.texts("hours")])
        batch.refuse(~np.isin(given, range(1, 25)), "hours", "`hours` must be a whole number from 1 to 24")
        hours = given.astype(np.int64)
    sites = batch.texts(mapping.site) if mapping.site else [EVERY_SITE] * batch.size
    batch.refuse([not site for site in sites], mapping.site or 0, reasons.NO_SITE)
    stamps = {
        "site": sites,
        "time": time // DAY * DAY if daily else time,
        "offset": np.nan if daily else offset,
        "hours": hours,
        "since": np.nan,
        "issued": issued + is_issue_date * DAY,  # a date could mean any hour of it, so only its end is safe
        "issued_offset": issued_offset,
        "delay": 0,
    }
    return pd.DataFrame(stamps)


def _times(
    batch: Batch, columns: Sequence[Column], clock: str | None, order: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Seconds as written, their offsets (NaN if none), and which rows name a day and no time of day."""
    arrays = [batch.column(column) for column in columns]
    found = read_times(arrays, date_order(arrays[:1], None, order) if len(arrays) < 3 else None)
    time = found.time
    batch.refuse(found.fault > 0, columns[0], reasons.BAD_TIME)
    batch.refuse((time < EARLIEST) | (time > _LATEST), columns[0], "not between 1950 and 2100")
    place = zone(clock or "")
    by_clock = clock_offsets(time, place)[1] if place else np.nan
    offset = np.where(found.offset == NO_OFFSET, by_clock, found.offset)
    if len(columns) > 1:
        return time, offset, np.full(batch.size, len(columns) == 3)
    codes, texts = batch.distinct(columns[0])
    timed = np.array([bool(re.search(r":|\d{10}|\d[ T]\d\d(\d\d)?Z?$", text)) for (text,) in texts], bool)
    return time, offset, ~timed[codes] & (time % DAY == 0)
