"""Each row's time: from dates and times of day as files spell them, to local standard time."""

import re
import time
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import DAY, EPOCH, HOUR, day_number
from airspark.air.data_files import read_data
from airspark.readers import reasons
from airspark.readers.cells import decimal_of, distinct, whole
from airspark.readers.reasons import CODE
from airspark.readers.settings import check_zone

NO_OFFSET = np.iinfo(np.int32).min  # the offset of a time that is in local standard time already
EARLIEST = -7305 * DAY  # 1 January 1950
_AHEAD = 14 * HOUR  # no clock is further ahead of UTC
DRIFT = 240  # seconds by which a logger's clock may miss the hour
ORDERS = ("dmy", "mdy", "ymd")
_SERIAL_EPOCH = 25_569  # a spreadsheet's number for 1 January 1970
_SPELLINGS = read_data("readers/times.toml")
_STAMP, _CLOCK = (re.compile(_SPELLINGS[name], re.VERBOSE) for name in ("stamp", "clock"))


class Stamp(NamedTuple):
    day: int  # since 1970
    seconds: int = 0  # into the day; 24:00 is a whole day
    offset: int = NO_OFFSET  # seconds east of UTC


@lru_cache(maxsize=1 << 17)
def stamp(text: str, order: str | None) -> Stamp | None:
    """None if `text` is no date and time, or if it needs an `order` and has none."""
    text = _tidy(text)
    if number := re.fullmatch(r"\d{5}(?:[.,]\d+)?|1\d{9}(?:\d{3})?(?<!^19\d{8})", text):
        return _from_number(number[0])
    found = _STAMP.fullmatch(text)
    day = found and _day(found["date"], order)
    if found is None or day is None:
        return None
    time = clock(found["clock"] or found["packed"] or "0")
    return time and time._replace(day=day)


@lru_cache(maxsize=1 << 12)
def clock(text: str) -> Stamp | None:
    """`7`, `07:00`, `0700`, `07.00.00`, `7:00 AM`, `24:00` or `07:00+01:00`."""
    found = _CLOCK.fullmatch(_tidy(text))
    if found is None:
        return None
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    second = float((found["second"] or "0").replace(",", "."))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p") if hour <= 12 else 99
    seconds = round(hour * HOUR + minute * 60 + second)
    offset = int(found["hours"] or 0) * HOUR + int(found["minutes"] or 0) * 60
    if minute > 59 or second >= 60 or seconds > DAY + DRIFT or offset > 14 * HOUR:
        return None
    signed = -offset if found["sign"] == "-" else offset
    return Stamp(0, seconds, signed if found["sign"] or found["zone"] else NO_OFFSET)


def stamps_among(texts: Iterable[str]) -> list[Stamp]:
    """Whatever the `texts` could be, in any order of day, month and year."""
    return [found for text in texts for order in ORDERS if (found := stamp(text, order))]


def days_apart(start: str, end: str) -> int:
    """The fewest that the two texts could be; 0 if one is no date."""
    return min((abs(b.day - a.day) for a in stamps_among([start]) for b in stamps_among([end])), default=0)


def _from_fields(year: str, month: str, day: str) -> Stamp | None:
    number = _day(_tidy(f"{whole(year)} {whole(month)} {whole(day)}"), "ymd")
    return None if number is None else Stamp(number)


def _from_pattern(pattern: str, *texts: str) -> Stamp | None:
    for own, days in ((pattern, 0), (pattern.replace("%H", "24"), 1)):  # strptime has no hour 24
        with suppress(ValueError, re.error):
            moment = datetime.strptime(" ".join(texts), own)
            seconds = days * DAY + moment.hour * HOUR + moment.minute * 60 + moment.second
            return Stamp(day_number(moment.date()), seconds, _offset(moment) if moment.tzinfo else NO_OFFSET)
    return None


def _from_hour_and_minute(hour: str, minute: str) -> Stamp | None:
    return clock(f"{whole(hour)}:{whole(minute):0>2}")


@lru_cache(maxsize=1 << 16)
def date_part(text: str) -> str:
    found = _STAMP.fullmatch(_tidy(text))
    return found["date"] if found else ""


def fitting_orders(dates: Collection[str]) -> dict[str, list[int]]:
    """For the orders that fit most of the dates that depend on one, the days that they would be."""
    unsettled = sorted(text for text in dates if _day(text, None) is None)
    days = {order: [day for text in unsettled if (day := _day(text, order)) is not None] for order in ORDERS}
    most = max(map(len, days.values()))
    return {order: found for order, found in days.items() if most and len(found) == most}


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _from_number(text: str) -> Stamp:
    if len(text) in (10, 13) and text.isdigit():
        return Stamp(*divmod(int(text[:10]), DAY), offset=0)
    # Rounded to the minute, because spreadsheets show too few digits for seconds.
    return Stamp(*divmod(round((float(text.replace(",", ".")) - _SERIAL_EPOCH) * 1440) * 60, DAY))


@lru_cache(maxsize=1 << 16)
def _day(text: str, order: str | None) -> int | None:
    fields = re.findall(r"\d+|[a-z]{3,}", text)
    if len(fields) == 1 and len(text) == 8:
        fields = [text[:4], text[4:6], text[6:]]
    if len(fields) != 3:
        return None
    if len(fields[0]) == 4 and fields[0].isdigit():
        order = "ymd"
    elif not text[0].isdigit():
        order = "mdy"
    elif not fields[1].isdigit() and order != "ymd":
        order = "dmy"
    if order is None or (order == "ymd" and len(fields[2]) > 2):
        return None
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    try:
        number = int(month) if month.isdigit() else _SPELLINGS["months"].index(month[:3]) + 1
        return day_number(date(_year(year), number, int(day)))
    except (ValueError, OverflowError):
        return None


def _year(text: str) -> int:
    if len(text) == 4:
        return int(text)
    year = int(text) + (1900 if int(text) >= 70 else 2000)
    if len(text) != 2 or year > date.today().year + 1:
        raise ValueError(text)
    return year


@dataclass
class Times:
    """Each row's time as written, its offset if it has one, and the code of its fault."""

    day: np.ndarray
    seconds: np.ndarray
    offset: np.ndarray
    fault: np.ndarray

    @property
    def time(self) -> np.ndarray:
        return self.day * DAY + self.seconds


def read_times(columns: Sequence[pa.Array], order: str | None, pattern: str | None = None) -> Times:
    """From one column; a date and an hour; or year, month, day, hour and minute."""
    if pattern:
        covered = len(columns) - (len(columns) in (2, 4) and not re.search("%[HIXc]", pattern))
        times, clock_columns = _spelled(columns[:covered], partial(_from_pattern, pattern)), columns[covered:]
    elif len(columns) >= 3:
        times, clock_columns = _spelled(columns[:3], _from_fields), columns[3:]
    else:
        times = typed(columns[0]) or _spelled(columns[:1], partial(stamp, order=order))
        clock_columns = columns[1:]
    if clock_columns:
        clocks = _spelled(clock_columns, clock if len(clock_columns) == 1 else _from_hour_and_minute)
        fault = np.where(times.fault, times.fault, (clocks.fault > 0) * np.uint8(CODE[reasons.BAD_TIME]))
        times = Times(times.day, clocks.seconds, np.maximum(times.offset, clocks.offset), fault)
    return times


def typed(column: pa.Array) -> Times | None:
    """Convert timestamps, or ISO text with no offset, with Arrow; None for any other column."""
    place = getattr(column.type, "tz", None)
    if not pa.types.is_temporal(column.type) and not pa.types.is_string(column.type):
        return None
    try:
        column[:64].cast(pa.timestamp("ms", place), safe=False)  # a trial, since a long failing cast is slow
        stamps = column.cast(pa.timestamp("ms", place), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    seconds = (_integers(stamps) + 500) // 1000
    offset = np.full(len(column), NO_OFFSET)
    if place:
        offset = (_integers(pc.local_timestamp(stamps)) + 500) // 1000 - seconds
        if len(column) and (named := zone(place)):
            offset = standard_offsets(np.clip(seconds, EARLIEST, -5 * EARLIEST), named)
        seconds = seconds + offset
    fault = stamps.is_null().to_numpy(zero_copy_only=False) * np.uint8(CODE[reasons.NOT_DATA])
    day = seconds // DAY
    return Times(day, seconds - day * DAY, offset, fault)


def _integers(stamps: pa.Array) -> np.ndarray:
    return stamps.cast(pa.int64()).fill_null(0).to_numpy()


def _spelled(columns: Sequence[pa.Array], read: Callable[..., Stamp | None]) -> Times:
    """`read` takes a row's texts, once for each distinct row."""
    codes, texts = distinct(columns, len(columns[0]))
    rows = []
    for text in texts:
        found = read(*text)
        rows.append((*found, 0) if found else (*Stamp(0), CODE[_fault(text)]))
    day, seconds, offset, fault = np.array(rows, np.int64).reshape(-1, 4).T
    return Times(day[codes], seconds[codes], offset[codes], fault.astype(np.uint8)[codes])


def _fault(texts: tuple[str, ...]) -> str:
    if not any(character.isdigit() for character in texts[0][:1] + texts[0][-2:]):
        return reasons.NOT_DATA
    is_date = any(stamp(texts[0], order) for order in ORDERS[:2])
    return reasons.MIXED_DATES if is_date else reasons.BAD_TIME


def remove_drift(times: Times, stamp: str | None) -> None:
    """Round stamps such as 01:00:03 and 00:59 to the longest step that nearly all of them lie close to."""
    good = times.fault == 0
    if not good.any() or (times.seconds // 300 * 300 == times.seconds).all():
        return
    for step in (HOUR, 900, 600, 300):
        drift = (times.seconds + step // 2) % step - step // 2
        close = good & (abs(drift) <= min(step // 10, DRIFT))
        if close.sum() >= 0.9 * good.sum():
            # Stamps that are all at the last second or minute of their periods already lie within them.
            if stamp == "start" or set(np.unique(drift[close])) not in ({-1}, {-60}):
                next_day = close & (drift < 0) & (times.seconds - drift == DAY)
                times.seconds -= close * drift + next_day * DAY
                times.day += next_day
            return


def localise(times: Times, place: tzinfo, rows: np.ndarray, series: np.ndarray) -> None:
    """Turn the `rows` that follow the wall clock of `place` into its standard time.

    The hour that a clock repeats is told apart by its order within a `series`.
    """
    wall = times.time[rows]
    first, second = clock_offsets(wall, place)
    times.fault[rows[first < second]] = CODE[reasons.BAD_TIME]
    twice = np.flatnonzero(first > second)
    again = twice[pd.MultiIndex.from_arrays([series[rows[twice]], wall[twice]]).duplicated()]
    first[again] = second[again]
    times.offset[rows] = standard_offsets(wall, place)
    times.seconds[rows] += times.offset[rows] - first


def close_days(times: Times, series: np.ndarray) -> None:
    """Where a date's rows in a `series` end with 22:00, 23:00 and 00:00, the last is its 24:00."""
    order = np.lexsort((times.day, series))
    steps, is_last = np.diff(times.time[order]), np.diff(times.day[order], append=-1) != 0
    is_last |= np.diff(series[order], append=-1) != 0
    closes = (steps[:-1] == HOUR) & (steps[1:] == HOUR - DAY) & is_last[2:] & ~is_last[1:-1]
    times.seconds[order[2:][closes]] += DAY


def to_standard(times: Times, place: tzinfo, rows: np.ndarray) -> None:
    """Turn the `rows`, which have offsets, into the standard time of `place`."""
    times.seconds[rows] += standard_offsets(times.time[rows], place) - times.offset[rows]
    times.offset[rows] = NO_OFFSET


def starts(times: Times, daily: np.ndarray, ending: bool) -> np.ndarray:
    """Each row's time, within the hour or at the start of the day that it is about."""
    moment = times.time
    if ending:  # 00:15 closes a quarter of the day's first hour, and 01:00 the hour
        moment = moment - HOUR * (moment // HOUR * HOUR == moment)
    return np.where(daily, moment // DAY * DAY, moment) if daily.any() else moment


def check_range(times: Times) -> None:
    """Mark the times before 1950, and those that have not come yet."""
    moment, good = times.time, times.fault == 0
    ahead = np.where(times.offset == NO_OFFSET, _AHEAD, times.offset + HOUR)
    times.fault[good & (moment < EARLIEST)] = CODE[reasons.TOO_OLD]
    times.fault[good & (moment - ahead > time.time())] = CODE[reasons.FUTURE]


@lru_cache(maxsize=1024)
def zone(text: str) -> tzinfo | None:
    """A zone by its name or by its hours east of UTC; None if `text` is neither."""
    if abs(hours := decimal_of(text)) <= 14:
        return timezone(timedelta(hours=hours))
    try:
        return ZoneInfo(check_zone(text))
    except ValueError:
        return None


def standard_offsets(times: np.ndarray, place: tzinfo) -> np.ndarray:
    """The zone's offset without daylight saving, in the year of each time."""
    years = times.astype("datetime64[s]").astype("datetime64[Y]").astype(int)
    first = int(years.min())
    by_year = [min(_seasons(place, 1970 + year)) for year in range(first, int(years.max()) + 1)]
    return np.array(by_year)[years - first]


@lru_cache(maxsize=4096)
def _seasons(place: tzinfo, year: int) -> tuple[int, ...]:
    """The offsets in January and July. `dst()` would mislead: Ireland's rules call its winter a saving."""
    return tuple(_offset(datetime(year, month, 15, tzinfo=UTC).astimezone(place)) for month in (1, 7))


def offsets_of(name: str) -> set[int]:
    """The offsets that a zone has had in winter and in summer since 2000."""
    years = range(2000, datetime.now(UTC).year + 1)
    return {offset for year in years for offset in _seasons(ZoneInfo(name), year)}


def clock_offsets(times: np.ndarray, place: tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a wall clock's times, at their first and at their second occurrence.

    The first is the higher in the hour that is repeated, and the lower in the hour that is skipped.
    """
    quarters, codes = np.unique(times // (HOUR // 4), return_inverse=True)
    offsets = np.array([_offsets_at(place, quarter) for quarter in quarters.tolist()])
    return offsets[codes, 0], offsets[codes, 1]


@lru_cache(maxsize=1 << 17)
def _offsets_at(place: tzinfo, quarter: int) -> tuple[int, int]:
    moment = (EPOCH + timedelta(minutes=15 * quarter)).replace(tzinfo=place)
    return _offset(moment), _offset(moment.replace(fold=1))


def _offset(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())
