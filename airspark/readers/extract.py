"""Turning the tables of any file into readings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from airspark.air.calendar import DAY
from airspark.air.units import GASES, variable_of
from airspark.errors import InputError
from airspark.readers import reasons
from airspark.readers.cells import Batch
from airspark.readers.conventions import Conventions
from airspark.readers.counts import RowCounts
from airspark.readers.header import Header
from airspark.readers.layout import Correction, Layout
from airspark.readers.numbers import NumberReader, Numbers, only
from airspark.readers.periods import by_period
from airspark.readers.places import Frame, check_zone_is_known, places, positions
from airspark.readers.recognise import UnrecognisedError, recognise
from airspark.readers.rows import Rows, read_rows
from airspark.readers.settings import ReadSettings
from airspark.readers.tables import Table
from airspark.readers.timeformat import infer_time_format
from airspark.readers.unpivot import long_layout, unpivot
from airspark.readers.validation import RowValidator
from airspark.readers.values import Values, check_channel
from airspark.readers.zones import NO_OFFSET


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
    validator, ids = RowValidator(summary.counts, layout, member), {at: set[str]() for at in layout.constant}
    decimal = layout.decimal or settings.decimal
    if not decimal and table.delimiter == ";":
        decimal = feed.decide("decimal", None)
    reader = NumberReader(table.delimiter, decimal, header.sample(layout.latitude))
    numeric = header.positions(channel.value for channel in given.channels) if reader.points_are_usual else ()
    for read in table.batches(header, given.columns(header), numeric=numeric):
        summary.lines = read.last_line
        batch = unpivot(read, given.channels) if given.is_wide else read
        rows = read_rows(batch, layout, time_format)
        _check_constant(batch, rows, ids)
        numbers = reader.read([batch.column(channel.value) for channel in layout.channels])
        for at, channel in enumerate(layout.channels):
            if channel.twin is not None:
                numbers[at] = numbers[at].averaged_with(reader.read([batch.column(channel.twin)])[0])
            if channel.correction:
                numbers[at] = _corrected(numbers[at], channel.correction, batch, reader, summary.notes)
        checked = [
            check_channel(batch, *pair, layout.missing) for pair in zip(layout.channels, numbers, strict=True)
        ]
        validator.add(batch, rows, numbers, checked)
        if summary.counts.rejected.keys() & reasons.FATAL:
            break
        found = [values for channel in checked for values in channel.values]
        if layout.period != "hour":
            found = [part for values in found for part in by_period(values, rows, feed)]
        for group in _groups(found):
            if frame := _frame(batch, layout, rows, group, summary):
                check_zone_is_known(frame.places, layout, settings)
                yield frame
        if not layout.ids_are_unique and batch.column(layout.latitude) is not None:
            summary.positions |= positions(batch, layout, rows)
    validator.count_duplicates()
    if table.delimiter == ";" and (mark := only(reader.marks)):
        feed.decide("decimal", mark)


def _corrected(
    numbers: Numbers, correction: Correction, batch: Batch, reader: NumberReader, notes: list[str]
) -> Numbers:
    column = batch.column(correction.humidity)
    humidity = np.full(batch.size, np.nan) if column is None else reader.read([column])[0].values
    is_known = (humidity >= 0) & (humidity <= 100)
    if (np.isfinite(numbers.values) & ~is_known).any():
        notes.append(f"where it has no humidity, the correction assumes {correction.assumed_humidity}%")
    humidity = np.where(is_known, humidity, correction.assumed_humidity)
    return replace(numbers, values=correction.formula(numbers.values, humidity))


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
        whole = values.rows is None and not values.preference.any()
        if (
            not whole
            or shared.setdefault(values.channel.place, {}).setdefault(values.column, values) is not values
        ):
            alone.append([values])
    return [*(list(columns.values()) for columns in shared.values()), *alone]


def _frame(
    batch: Batch, layout: Layout, rows: Rows, group: Sequence[Values], summary: ReadSummary
) -> Frame | None:
    first = group[0]
    chosen = np.flatnonzero(rows.fault == 0 if first.rows is None else (rows.fault == 0) & first.rows)
    if not len(chosen):
        return None
    at = slice(None) if len(chosen) == batch.size else chosen
    own = rows.at(at, first.channel.place)
    if first.daily and not own.daily.all():
        own = replace(own, daily=np.ones_like(own.daily), offset=np.full_like(own.offset, NO_OFFSET))
    columns = {values.column: values.values[at] for values in group}
    summary.days |= {int(own.time.min()) // DAY, int(own.time.max()) // DAY}
    for values in group:
        if values.column not in summary.columns and np.isfinite(columns[values.column]).any():
            summary.columns.add(values.column)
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
