"""Turning the tables of any file into readings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from airspark.air.calendar import DAY
from airspark.air.daily import stand_for_days
from airspark.air.units import GASES, POLLUTANTS, check_level, daily_column, variable_of
from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import Batch, NumberReader, only
from airspark.readers.formats import mapped, names, plain, publishers
from airspark.readers.layout import Header, Layout, published_layouts
from airspark.readers.places import Frame, check_zone_is_known, places, positions
from airspark.readers.reasons import RowCounts
from airspark.readers.rows import UNDECODED, Rows, read_rows
from airspark.readers.settings import ReadSettings
from airspark.readers.tables import Table
from airspark.readers.timeformat import TELLING_DAYS, Conventions, infer_time_format
from airspark.readers.times import NO_OFFSET, days_apart
from airspark.readers.validation import RowValidator, Values, check_channel, long_layout, unpivot

OWN_TABLES = ("plain", "mapping")  # no publisher vouches for the units and periods of these


@dataclass
class ReadSummary:
    """What reading a file, or a piece of one, has shown so far."""

    counts: RowCounts = field(default_factory=RowCounts)
    lines: int = 0
    days: set[int] = field(default_factory=set)  # each batch's first and last
    columns: set[str] = field(default_factory=set)  # the stored ones that have a value
    positions: set[tuple[str, tuple[float, float]]] = field(default_factory=set)
    conventions: Conventions = field(default_factory=Conventions)
    formats: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    # Earlier deliveries gave these. If their unit slips, the checks hold them, and the file's others count.
    established: frozenset[str] = frozenset()


def extract(
    name: str, tables: Iterable[Table], settings: ReadSettings, summary: ReadSummary
) -> Iterator[Frame]:
    """The readings in the `tables` of the file called `name`."""
    skipped: list[str] = []
    for table in tables:
        member = table.name.removeprefix(name).removeprefix(", ")
        try:
            header, layout = recognise(table, settings)
            summary.formats.add(layout.format)
            summary.notes += layout.notes
            yield from _table(table, header, layout, member, settings, summary)
        except InputError as error:
            if not member:
                raise
            if not isinstance(error, UnrecognisedError):
                raise InputError(f"{member}: {error}") from None
            skipped.append(f"{member}: {error}")  # archives and workbooks hold notes beside their data
            summary.notes.append(f"{member} was not read: its format is not recognised")
    if not summary.formats:
        raise InputError(skipped[0] if skipped else "it holds no table")


def _table(
    table: Table, header: Header, given: Layout, member: str, settings: ReadSettings, summary: ReadSummary
) -> Iterator[Frame]:
    layout, feed = long_layout(given) if given.is_wide else given, summary.conventions.of(header)
    time_format = infer_time_format(table, header, given, settings.date_order, feed)
    if layout.format in OWN_TABLES:
        _check_averaging(header, given, time_format.daily)
    validator, ids = RowValidator(summary.counts, layout, member), {at: set[str]() for at in layout.constant}
    decimal = layout.decimal or settings.decimal
    if not decimal and table.delimiter == ";":
        decimal = feed.decide("decimal", None)
    reader = NumberReader(table.delimiter, decimal, header.sample(layout.latitude))
    numeric = header.positions(channel.value for channel in given.channels) if reader.points_are_usual else ()
    for read in table.batches(header, given.columns(header), numeric=numeric):
        summary.lines = read.last_line
        batch = unpivot(read, given.channels) if given.is_wide else read
        rows = read_rows(batch, layout, time_format, settings.timezone if layout.averaging_hours else None)
        _check_constant(batch, rows, ids)
        numbers = reader.read([batch.column(channel.value) for channel in layout.channels])
        for at, channel in enumerate(layout.channels):
            if channel.derive:
                sources = map(batch.column, channel.sources)
                others = [None if column is None else reader.read([column])[0] for column in sources]
                numbers[at] = channel.derive(numbers[at], *others, summary.notes)
        pairs = zip(layout.channels, numbers, strict=True)
        checked = [check_channel(batch, channel, own, layout.missing) for channel, own in pairs]
        validator.add(batch, rows, numbers, checked)
        if summary.counts.rejected.keys() & reasons.FATAL:
            break
        found = [values for channel in checked for values in channel.values]
        found = [_from_running_means(values, rows, layout) for values in found]
        if layout.period != "hour":
            found = [part for values in found for part in _by_period(values, rows, feed)]
        for group in _groups(found):
            if frame := _frame(batch, layout, rows, group, summary):
                check_zone_is_known(frame.places, layout, settings)
                yield frame
        if layout.site and not layout.ids_are_unique and batch.column(layout.latitude) is not None:
            summary.positions |= positions(batch, layout, rows)
    validator.count_duplicates()
    if table.delimiter == ";" and (mark := only(reader.marks)):
        feed.decide("decimal", mark)


def _check_averaging(header: Header, layout: Layout, daily: bool) -> None:
    """Refuse means over longer periods than the rows are taken for."""
    values = header.positions(each.value for each in layout.channels if not each.hour)
    titles = [header.names[at] for at in values]
    running = next(filter(names.WORDS["running"].search, titles), None)
    if running and not (daily or layout.averaging_hours):
        raise InputError(f"column {running!r} seems to hold running means; set `averaging_hours`")
    starts = header.sample(layout.time[0])
    for name in filter(names.WORDS["end"].search, header.names):
        spans = set(map(days_apart, starts, ends := header.sample(name)))
        if len(set(ends)) == len(set(starts)) > 0 and spans <= set(range(2, 367)):
            raise InputError(f"by column {name!r} each row covers several days, so it gives no daily value")


def _from_running_means(values: Values, rows: Rows, layout: Layout) -> Values:
    """As daily values. Of a day's several 8-hour means, the store keeps the highest."""
    if (hours := layout.averaging_hours.get(variable_of(values.column), 1)) == 1:
        return values
    counts = rows.daily | stand_for_days(
        hours, rows.site, rows.time, np.isfinite(values.values) & values.rows
    )
    return replace(values, column=daily_column(values.column, hours), rows=values.rows & counts, daily=True)


def _check_constant(batch: Batch, rows: Rows, seen: dict[tuple[int, str], set[str]]) -> None:
    for (at, kind), ids in seen.items():
        codes, texts = batch.distinct(at)
        ids |= {texts[code][0] for code in np.unique(codes[rows.fault == 0])} - {""}
        if len(ids) > 1:
            raise InputError(
                f"column {batch.header.names[at]!r} names several {kind}s ({', '.join(sorted(ids)[:3])}); "
                f"make it the mapping's `{kind}`, or list it in `ignore`"
            )


def _groups(found: Sequence[Values]) -> list[list[Values]]:
    """Columns that cover every row share stored rows, which saves space. Any other gets its own."""
    shared: dict[object, dict[str, Values]] = {}
    alone = []
    for values in found:
        whole = not values.rows.ndim and not values.preference.any()
        own = shared.setdefault(values.channel.place, {}) if whole else None
        if own is None or own.setdefault(values.column, values) is not values:
            alone.append([values])
    return [*(list(columns.values()) for columns in shared.values()), *alone]


def _frame(
    batch: Batch, layout: Layout, rows: Rows, group: Sequence[Values], summary: ReadSummary
) -> Frame | None:
    first = group[0]
    chosen = np.flatnonzero((rows.fault == 0) & first.rows)
    if not len(chosen):
        return None
    at = slice(None) if len(chosen) == batch.size else chosen
    own = rows.at(at, first.channel.place)
    if first.daily and not own.daily.all():
        days, offset = own.time // DAY * DAY, np.full_like(own.offset, NO_OFFSET)
        own = replace(own, time=days, daily=np.ones_like(own.daily), offset=offset)
    columns = {values.column: values.values[at] for values in group}
    summary.days |= {int(own.time.min()) // DAY, int(own.time.max()) // DAY}
    for values in group:
        if values.column not in summary.columns and np.isfinite(columns[values.column]).any():
            summary.columns.add(values.column)
            if layout.format in OWN_TABLES and variable_of(values.column) not in summary.established:
                check_level(values.column, columns[values.column])
            if values.daily and values.channel.is_unstated and (gas := variable_of(values.column)) in GASES:
                summary.notes.append(
                    f'daily {gas} counts as the official statistic; for means, set `daily_statistic = "mean"`'
                )
    keys = {
        "site": pa.DictionaryArray.from_arrays(own.site.astype(np.int32), own.sites),
        "time": own.time,
        "offset": pa.array(own.offset.astype(np.int32), mask=own.offset == NO_OFFSET),
        "daily": own.daily,
        "instrument": own.instrument + (first.preference[at] if first.preference.ndim else first.preference),
    }
    sites = places(batch, layout, own, chosen, first.channel.place)
    if not layout.ids_are_unique and sites["latitude"].null_count < len(sites):
        placed = zip(*(sites[name].to_pylist() for name in ("site", "latitude", "longitude")), strict=True)
        summary.positions |= {(site, (y, x)) for site, y, x in placed if y is not None}
    return Frame(pa.table(keys | columns), sites)


def _by_period(values: Values, rows: Rows, feed: Conventions) -> Iterator[Values]:
    """`values`, with the daily ones apart. A pollutant that a site gives only at midnight is daily there."""
    daily = rows.daily | values.daily
    if variable_of(values.column) in POLLUTANTS and not daily.all():
        daily = daily | _only_at_midnight(values, rows, feed)
    column = daily_column(values.column, values.channel.hours)
    if not daily.all():
        yield replace(values, rows=values.rows & ~daily) if daily.any() else values
    if daily.any():
        own = values.rows if daily.all() else values.rows & daily
        yield replace(values, column=column, rows=own, daily=True)


def _only_at_midnight(values: Values, rows: Rows, feed: Conventions) -> np.ndarray:
    given = np.isfinite(values.values) & (rows.fault == 0) & values.rows
    daily = np.zeros(len(rows.sites), bool)
    daily[rows.site[given & rows.at_midnight]] = True
    # The row after a midnight settles it for nearly every hourly site, which saves a look at all the others.
    later = given & ~rows.at_midnight
    daily[rows.site[1:][later[1:] & rows.at_midnight[:-1]]] = False
    if daily.any():
        daily[rows.site[later]] = False
    for code in np.flatnonzero(daily):
        days = np.unique(rows.time[given & (rows.site == code)] // DAY)
        site = values.channel.place.site if values.channel.place else rows.sites[code]
        name = f"period of {values.column} at {site}"
        daily[code] = feed.decide(name, "day" if len(days) >= TELLING_DAYS else None) == "day"
    return daily[rows.site] & rows.at_midnight if daily.any() else np.zeros_like(given)


class UnrecognisedError(InputError):
    """No format or mapping fits a table."""


def recognise(table: Table, settings: ReadSettings) -> tuple[Header, Layout]:
    """The user's mappings come first, so that one can overrule a built-in format."""
    for header, layout, _ in mapped.matches(table, settings.formats, settings):
        return header, layout
    headers = []
    for header in map(publishers.with_airnow_names, table.headers(settings.encoding)):
        headers.append(header)
        try:
            for layout in filter(None, _candidates(header, settings)):
                if layout.fits(header):
                    return header, layout
        except InputError as error:
            raise InputError(_garbled(header) or f"line {header.last_line or 1}, {error}") from None
    raise UnrecognisedError(_describe(headers, settings))


def _candidates(header: Header, settings: ReadSettings) -> Iterator[Layout | None]:
    eea_clock = partial(publishers.eea_clock, settings.eea_clocks)
    for name, layout in published_layouts().items():
        yield replace(layout, clock=eea_clock) if name == "eea_parquet" else layout
    yield publishers.purpleair_layout(header, settings.purpleair_correction)
    yield publishers.ukair_layout(header)
    yield plain.layout(header, settings)


def _garbled(header: Header) -> str | None:
    text = "".join(header.names)
    return f"it has {reasons.GARBLED}" if UNDECODED in text or "\0" in text else None


def _describe(headers: list[Header], settings: ReadSettings) -> str:
    if not headers:
        return "it is empty, or has no columns separated by commas, semicolons, tabs or bars"
    header = max(headers, key=lambda header: sum(map(bool, header.names)))
    if problem := _garbled(header):
        return problem
    lines = [f"its format is not recognised. Its columns are: {', '.join(filter(None, header.names))[:2000]}"]
    for mapping in settings.formats:
        missing = [column for column in mapped.named_columns(mapping) if not header.has(column)]
        if mapped.applies(mapping, header.file):
            lines.append(f"The mapping for {mapping.files} needs: {', '.join(missing)}")
        elif not missing:
            return (
                f'its columns fit the mapping with `files = "{mapping.files}"`, but its name does not. '
                "Change `files` in the config, or rename the file."
            )
    lines.append("The plain layout needs `site`, `time` or `date`, and a variable such as `pm25`.")
    return "\n".join([*lines, "For another layout, run: airspark init FILES --out CONFIG.toml"])
