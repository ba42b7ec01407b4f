"""What a table's times show, before its rows are read: the order of its dates, its period and its stamps."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from airspark.air.calendar import DAY, HOUR, to_date
from airspark.errors import InputError
from airspark.readers.cells import distinct
from airspark.readers.layout import Header, Layout
from airspark.readers.tables import Table
from airspark.readers.times import date_part, fitting_orders, read_times, remove_drift, stamp, typed

SAMPLED_BATCHES = 1000
TELLING_DAYS = 3  # with one time of day on this many days, the values are daily


@dataclass(frozen=True)
class Conventions:
    """Date order, stamp, period and decimal mark. Tables with the same header count as one feed."""

    known: Mapping[str, str] = field(default_factory=dict)  # from other files
    shown: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str | None] = field(default_factory=dict)  # a file is read again if one proves wrong
    feed: str = ""

    def of(self, header: Header) -> "Conventions":
        return replace(self, feed=f"{zlib.crc32(','.join(header.keys).encode()):08x}")

    def decide(self, name: str, shown: str | None, default: str | None = None) -> str | None:
        """What this table has `shown`; failing that, what its feed has, and then the `default`."""
        key = f"{self.feed} {name}"
        if shown:
            self.shown[key] = shown
            return shown
        self.assumed[key] = self.shown.get(key) or self.known.get(key) or default
        return self.assumed[key]


@dataclass(frozen=True)
class TimeFormat:
    order: str | None
    daily: bool
    ending: bool
    clock: int = 0  # the time of day that daily values have, in seconds


def infer_time_format(
    table: Table, header: Header, layout: Layout, setting: str | None, feed: Conventions
) -> TimeFormat:
    """Reads only as far as it must, which is usually to the first telling date and the third day."""
    batches = partial(table.batches, header, header.positions(layout.time), sample=True)
    order = layout.date_order
    if not (order and layout.format == "mapping") and not layout.time_format and len(layout.time) < 3:
        order = date_order((each.column(layout.time[0]) for each in batches()), order, setting, feed)
    if layout.period in ("hour", "day") and layout.stamp:
        return TimeFormat(order, layout.period == "day", layout.stamp == "end")
    clocks: set[int] = set()
    days: set[int] = set()
    has_colon = False
    for batch in islice(batches(), SAMPLED_BATCHES):
        columns = [batch.columns[at] for at in header.positions(layout.time)]
        times = read_times(columns, order, layout.time_format)
        remove_drift(times, layout.stamp)
        clocks.update(np.unique(times.seconds[times.fault == 0]).tolist())
        days.update(np.unique(times.day[times.fault == 0]).tolist())
        has_colon |= ":" in str(columns[-1][int(times.fault.argmin())])
        may_reach_24 = min(clocks, default=0) == HOUR and DAY not in clocks
        if len(days) >= TELLING_DAYS and not _are_months(days) and not may_reach_24:
            break
    daily = _is_daily(layout, clocks, len(days), has_colon or len(layout.time) in (2, 4, 5), feed)
    if daily and layout.period != "day" and len(days) >= TELLING_DAYS and _are_months(days):
        raise InputError(
            "it has one value a month, and monthly means are not daily values. "
            'If each is a single day\'s sample, set `period = "day"` in a mapping'
        )
    if daily or not clocks:
        return TimeFormat(order, daily, layout.stamp == "end" or clocks == {DAY}, min(clocks, default=0))
    return TimeFormat(order, False, (layout.stamp or _stamp(layout, clocks, has_colon, feed)) == "end")


def _are_months(days: set[int]) -> bool:
    """Whether all fall on one day of the month, or on the last."""
    return any(len({to_date(day + shift).day for day in days}) == 1 for shift in (0, 1))


def _is_daily(layout: Layout, clocks: set[int], days: int, has_clock: bool, feed: Conventions) -> bool:
    if layout.period in ("hour", "day") or not clocks:
        return layout.period == "day"
    shown = "hour" if len(clocks) > 1 else "day" if days >= TELLING_DAYS else None
    usual = "hour" if clocks != {0} or layout.period == "hour?" else "day"
    in_doubt = usual == "day" and layout.period is None and days == 1 and has_clock
    if period := feed.decide("period", shown, None if in_doubt else usual):
        return period == "day"
    raise InputError('its one time, a midnight, may be an hour or a day; set `period = "hour"` or "day"')


def _stamp(layout: Layout, clocks: set[int], has_colon: bool, feed: Conventions) -> str:
    """Only an hour 0 or 24 tells. Without either, a time is a start, unless the hours may count from 1."""
    shown = "start" if 0 in clocks else "end" if DAY in clocks else None
    numbered, from_one = len(layout.time) in (2, 4) and not has_colon, min(clocks) == HOUR < max(clocks)
    in_doubt = (numbered or from_one) if layout.format == "mapping" else (numbered and from_one)
    if stamp := feed.decide("stamp", shown, None if in_doubt else "start"):
        return stamp
    raise InputError(
        'its hours may run from 0 to 23 or from 1 to 24; set `stamp = "start"` or "end" in a mapping'
    )


def date_order(
    columns: Iterable[pa.Array], usual: str | None, setting: str | None, feed: Conventions | None = None
) -> str | None:
    """The order that the dates show; else the format's `usual` one, the user's `setting`, or the `feed`'s."""
    seen: set[str] = set()
    fitting: dict[str, list[int]] = {}
    for column in columns:
        if seen or not typed(column):
            seen |= {date_part(text) for (text,) in distinct([column], len(column))[1]}
            fitting = fitting_orders(seen)
        if len(fitting) <= 1:
            break
    feed = feed or Conventions()
    if len(fitting) <= 1:
        return feed.decide("date order", *fitting) if fitting else usual or setting
    # Days 1, 2 and 3 of one month, saved again in another country, look like the 1st of three months.
    spans = {order: max(days) - min(days) + 1 for order, days in fitting.items()}
    if usual in fitting and not any(
        1 < spans[order] == len(fitting[order]) < spans[usual] for order in fitting
    ):
        return usual
    if (order := setting or feed.decide("date order", None)) in fitting:
        return order
    for text in sorted(seen):
        if len({stamp(text, order) for order in fitting}) > 1:
            choices = " or ".join(f'`date_order = "{order}"`' for order in fitting)
            raise InputError(
                f"dates such as {text} do not show which is the day and which the month; set {choices}"
            )
    return next(iter(fitting))
