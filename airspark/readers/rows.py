"""Which site, time and instrument each row of a batch is about."""

import re
from dataclasses import dataclass
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from airspark.air.calendar import DAY
from airspark.air.resolve import WHOLE_SITE
from airspark.readers import reasons, times
from airspark.readers.cells import Batch, decimal_of, whole
from airspark.readers.layout import Layout, Place, key
from airspark.readers.reasons import CODE
from airspark.readers.timeformat import TimeFormat
from airspark.readers.times import NO_OFFSET, zone

PREFERENCES = 4  # instrument numbers are multiples of this, so that a row's preference can be added
DAILY_PERIODS = ("day", "24hour", "24hrblkavg")
UNDECODED = "\ufffd"


@dataclass(frozen=True)
class Rows:
    sites: list[str]
    site: np.ndarray  # positions in `sites`
    time: np.ndarray
    offset: np.ndarray
    daily: np.ndarray
    instrument: np.ndarray
    fault: np.ndarray  # codes of the reasons to leave out whole rows

    @cached_property
    def at_midnight(self) -> np.ndarray:
        return self.time // DAY * DAY == self.time  # faster than a remainder

    def at(self, rows: slice | np.ndarray, place: Place | None) -> "Rows":
        """Some of the rows; all of them about `place`, if there is one."""
        columns = self.site, self.time, self.offset, self.daily, self.instrument, self.fault
        site, *rest = (values[rows] for values in columns)
        return Rows([place.site], np.zeros_like(site), *rest) if place else Rows(self.sites, site, *rest)


def read_rows(batch: Batch, layout: Layout, time_format: TimeFormat, day_zone: str | None = None) -> Rows:
    site, texts = batch.distinct(*layout.site)
    sites = [layout.site_id(*text) for text in texts] if layout.site else [layout.only_site]
    stamps = times.read_times(list(map(batch.column, layout.time)), time_format.order, layout.time_format)
    times.remove_drift(stamps, layout.stamp)
    if time_format.ending and layout.format == "mapping":
        times.close_days(stamps, _series(batch, layout))
    daily = _daily(batch, layout, time_format, stamps, site)
    times.check_range(stamps)
    _follow_zones(batch, layout, stamps, daily, sites, site)
    # Rows that are made into days before they are stored need their standard time now.
    if day_zone and len(zoned := np.flatnonzero((stamps.offset != NO_OFFSET) & (stamps.fault == 0))):
        times.to_standard(stamps, ZoneInfo(day_zone), zoned)
    fault = stamps.fault
    if layout.site:
        faults = [reasons.GARBLED if UNDECODED in name else "" if name else reasons.NO_SITE for name in sites]
        fault = np.where(fault, fault, np.array([CODE[reason] for reason in faults], np.uint8)[site])
    for row, (reason, _) in batch.misshapen.items():
        if reason == reasons.TOO_MANY_CELLS or fault[row] != CODE[reasons.NOT_DATA]:  # a footer is short too
            fault[row] = max(fault[row], CODE[reason])
    _find_other_headers(batch, layout, fault)
    codes, labels = batch.distinct(layout.instrument)
    instrument = np.array([_instrument(label) for (label,) in labels], np.int64)[codes]
    start = times.starts(stamps, daily, time_format.ending)
    return Rows(sites, site, start, stamps.offset, daily, instrument, fault)


def _series(batch: Batch, layout: Layout) -> np.ndarray:
    names = (channel.labels[0] for channel in layout.channels if channel.is_named_by_row)
    return batch.distinct(*layout.site, layout.instrument, *names)[0]


def _daily(
    batch: Batch, layout: Layout, time_format: TimeFormat, stamps: times.Times, site: np.ndarray
) -> np.ndarray:
    if layout.period_column is not None:
        codes, texts = batch.distinct(layout.period_column)
        return np.array([key(text) in DAILY_PERIODS for (text,) in texts])[codes]
    good, daily = stamps.fault == 0, np.full(batch.size, time_format.daily)
    is_inferred = time_format.daily and layout.period != "day"
    if is_inferred and (timed := good & (stamps.seconds != time_format.clock)).any():
        # Hourly sites may follow the daily ones that the table starts with.
        daily = (2 * np.bincount(site, timed) <= np.bincount(site, good))[site] | (layout.period == "day?")
        stamps.fault[timed & daily] = CODE[reasons.MIXED_PERIODS]
    if not time_format.ending and layout.stamp is None:
        # No hour starts at 24:00.
        stamps.fault[good & ~daily & (stamps.seconds >= DAY)] = CODE[reasons.BAD_TIME]
    return daily


def _follow_zones(
    batch: Batch, layout: Layout, stamps: times.Times, daily: np.ndarray, sites: list[str], site: np.ndarray
) -> None:
    stamps.offset[daily] = NO_OFFSET  # a date is the site's own
    hourly = (stamps.fault == 0) & ~daily
    clocks = [layout.clock(name) if callable(layout.clock) else layout.clock for name in sites]
    for name in filter(None, set(clocks)):
        rows = np.flatnonzero((np.array(clocks) == name)[site] & hourly & (stamps.offset == NO_OFFSET))
        if len(rows) and (clock := zone(name)):
            times.localise(stamps, clock, rows, _series(batch, layout))
    if batch.column(layout.zone) is None:
        return
    codes, texts = batch.distinct(layout.zone)
    for code, (text,) in enumerate(texts):
        if decimal_of(text) == 0:  # AirNow also writes 0 for an offset that it does not know
            continue
        rows = np.flatnonzero((codes == code) & hourly & (stamps.offset != NO_OFFSET))
        if len(rows) and (place := zone(text)):
            times.to_standard(stamps, place, rows)
        elif text:
            stamps.fault[rows] = CODE[reasons.BAD_ZONE]


def _find_other_headers(batch: Batch, layout: Layout, fault: np.ndarray) -> None:
    """Files joined end to end repeat their header, and may not all have the same columns."""
    rows = np.flatnonzero(fault == CODE[reasons.NOT_DATA])
    if not len(rows):
        return
    keys, positions = batch.header.keys, list((batch.wide or batch).columns)
    codes, texts = batch.whole_rows(rows)
    for code, text in enumerate(texts):
        found = [key(name) for name in text]
        is_header = sum(bool(name) and name in keys for name in found) >= 2
        if is_header and found != [keys[index] for index in positions]:
            fault[rows[codes == code]] = CODE[reasons.OTHER_HEADER]


def _instrument(label: str) -> int:
    """A number that sorts as the label does, by its last digits or else its first letters."""
    if not label:
        return WHOLE_SITE
    digits = re.sub(r"[^0-9]", "", whole(label))[-12:]
    return PREFERENCES * (1 + (int(digits) if digits else int.from_bytes(label.encode()[:6].ljust(6))))
