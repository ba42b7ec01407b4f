"""Checks of the outlooks and the measured weather, each variable against its own recent past.

A verdict rests only on what was known at the first issue time after the value came.
"""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from airspark.air.calendar import DAY
from airspark.air.grid import Grid
from airspark.air.outlook import first_issue_day, outlook_hours
from airspark.air.plausibility import STUCK, TOO_HIGH, TOO_LOW, quantile, run_ends
from airspark.air.pollutants import KNOWN, POLLUTANTS, SPECIES, Variable
from airspark.air.windows import fill, last_seen, mean, shift

HISTORY_DAYS = 100  # a verdict depends on nothing older
_USUAL_DAYS, _FEWEST_DAYS, _JUMP_DAYS = 60, 5, 30
_UNKNOWN = Variable(possible=(-np.inf, np.inf))  # one of the user's own
_JUMP_UP, _JUMP_DOWN = 4, 6  # a front cleans the air faster than anything fouls it
_STUCK_HOURS, _STUCK_READINGS = 18, 6  # the least, in an outlook and from an instrument
_CODES = np.array([999, 999.9, 9999, 9999.9], np.float32)


def checked_outlook(rows: pd.DataFrame, days: range, issue_hour: int) -> tuple[pd.DataFrame, Grid]:
    """A site's rows less the faulty values, and for each variable its fault, or 0, on each of `days`.

    All that came between two issue times is judged as one run. Earlier runs then serve in its place.
    """
    read = range(days.start - HISTORY_DAYS, days.stop)
    runs = outlook_hours(rows, read, issue_hour, 3, only_new=True)
    faults = outlook_faults({name: hours.reshape(len(read), -1) for name, hours in runs.items()})
    day = first_issue_day(rows, issue_hour)
    is_judged = (day >= read.start) & (day < read.stop) & (rows["time"] >= (day - 2) * DAY)
    kept = {
        name: rows[name].mask(is_judged & (fault.take(day - read.start, mode="clip") > 0))
        for name, fault in faults.items()
        if fault.any()
    }
    for component in ("west_wind", "south_wind"):
        if "wind_speed" in kept and component in rows:
            lost = kept["wind_speed"].isna() & rows["wind_speed"].notna()
            kept[component] = kept.get(component, rows[component]).mask(lost)
    by_day = {name: fault[HISTORY_DAYS:].astype(np.float32) for name, fault in faults.items()}
    return rows.assign(**kept), by_day


def outlook_faults(runs: Grid) -> Grid:
    """From each variable's `[issue days, hours from the day before]`."""
    ratios, faults = {}, {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, hours in runs.items():
            # Ozone's nights can be anything, but its afternoons keep near the background.
            level = np.fmax.reduce(hours, axis=1) if name == "o3" else mean(hours)
            ratios[name] = level / _usual(np.where(level > 0, level, np.nan))
            faults[name] = _faults(name, hours, ratios[name])
    # No episode multiplies ozone so, which tells that what rose with it is wrong too.
    is_ozone_wrong = ratios.get("o3", np.nan) > SPECIES["o3"].outlook_range[0]
    for name in ratios.keys() & POLLUTANTS:
        faults[name][is_ozone_wrong & (ratios[name] > 2) & (faults[name] == 0)] = TOO_HIGH
    return faults


def _faults(variable: str, hours: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """`ratio` is each run's level over the usual one."""
    low, high = KNOWN.get(variable, _UNKNOWN).steady
    is_steady = (hours >= low) & (hours <= high) & (variable != "wind_speed")
    repeat = _longest_repeat(np.where(is_steady, np.nan, hours))
    # Runs that are stuck throughout must not become the usual ones.
    usual_repeat = _usual(np.where(repeat < (~np.isnan(hours)).sum(axis=1), repeat, np.nan))
    is_stuck = (repeat >= _STUCK_HOURS) & (repeat > 3 * usual_repeat)
    if variable in POLLUTANTS:
        is_stuck |= np.isin(hours, _CODES).sum(axis=1) >= _STUCK_HOURS
    above, below = KNOWN.get(variable, _UNKNOWN).outlook_range
    is_high, is_low = ratio > above, ratio < 1 / below
    # Without plumes, a run starts near where the last one was.
    if variable in SPECIES and not SPECIES[variable].limits.has_plumes:
        # Real air can jump from one daily value to the next, and so does a feed that has been mended.
        counts = (usual_repeat < 24) & ~np.r_[False, (is_stuck | is_high | is_low)[:-1]]
        jump = np.where(counts, _jump(hours), np.nan)
        is_high |= _since_jump(ratio, jump, _JUMP_UP)
        is_low |= _since_jump(1 / ratio, 1 / jump, _JUMP_DOWN)
    return np.select([is_stuck, is_high, is_low], [STUCK, TOO_HIGH, TOO_LOW])


def checked_weather(series: Grid, issue_hour: int) -> Grid:
    """Blank the stuck readings of the series' columns. Returns each variable's fault by site and day."""
    faults: Grid = {}
    held = {name: _stuck(name.split(".")[0], values, issue_hour) for name, values in series.items()}
    for name, (readings, days) in held.items():
        variable, kind = name.split(".")
        series[name][readings] = np.nan
        faults[variable] = faults.get(variable, 0) | days * STUCK
        if variable == "wind_speed" and f"wind_direction.{kind}" in series:
            series[f"wind_direction.{kind}"][readings] = np.nan  # the instrument is mostly the same
    return faults


def _stuck(variable: str, values: np.ndarray, issue_hour: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of `[sites, days]` or `[sites, days, 24]` repeat for too long, and on which issue days."""
    per_day = 24 if values.ndim == 3 else 1
    longest_real = max(per_day, _STUCK_READINGS)
    fewest = max(2 * per_day if variable == "pressure" else 0, _STUCK_READINGS)  # pressure can rest for a day
    at = np.flatnonzero(~np.isnan(values))
    stuck, days = np.zeros(values.size, bool), np.zeros(values.shape[:2], bool)
    readings, day = values.ravel()[at], (at + (24 - issue_hour) * (per_day > 1)) // per_day
    starts = (np.diff(readings, prepend=np.nan) != 0) | (np.diff(at, prepend=0) > max(1, per_day // 4))
    is_dry = (readings == 0) & (variable == "precipitation")
    starts |= is_dry
    count = np.arange(len(at)) - run_ends(starts)[0] + 1
    if count.max(initial=0) < fewest:
        return stuck.reshape(values.shape), days
    # A stretch of equal readings is judged at each issue time, by its length until then.
    ends = np.flatnonzero(np.r_[starts[1:] | (np.diff(day) > 0), True])
    count, day, readings = count[ends], day[ends], readings[ends]
    longest = np.full(days.size + 1, np.nan)
    np.fmax.at(longest, day, np.where(is_dry[ends], np.nan, count))
    longest[longest >= longest_real] = np.nan
    low, high = KNOWN.get(variable, _UNKNOWN).steady
    is_steady = (readings >= low) & (readings <= high)
    is_stuck = (count >= fewest) & (~is_steady | (count >= longest_real))
    # A dry season has too few wet days to tell how steadily rain falls.
    if_dry = np.where(np.isin(np.arange(len(longest)), day[is_dry[ends]]), 2, np.nan)
    usual = fill(_usual(longest, day[is_stuck], 0.9), _usual(if_dry, day[is_stuck]))
    is_stuck[is_stuck] = count[is_stuck] > 4 * usual
    stuck[at] = np.repeat(is_stuck, np.diff(ends, prepend=-1))
    days.ravel()[day[is_stuck & (day < days.size)]] = True
    return stuck.reshape(values.shape), days


def _usual(values: np.ndarray, days: np.ndarray | slice = slice(-1), share: float = 0.5) -> np.ndarray:
    """A quantile of the weeks before each of `days`; NaN if too few of them have a value."""
    padded = np.r_[np.full(_USUAL_DAYS, np.nan), values]
    past = sliding_window_view(padded, _USUAL_DAYS)[days]
    return np.where((~np.isnan(past)).sum(axis=1) >= _FEWEST_DAYS, quantile(past, share), np.nan)


def _longest_repeat(hours: np.ndarray) -> np.ndarray:
    changes = np.where(np.diff(hours, prepend=np.nan) != 0, 0.0, np.nan)
    return last_seen(changes)[1].max(axis=1) + 1


def _jump(hours: np.ndarray) -> np.ndarray:
    """Each run over the one before, in the first hours that they share, or else where they meet."""
    before, age = last_seen(shift(hours.T, 1).T)
    ratios = hours / shift(np.where(age <= 3, before, np.nan), -24)
    is_early = np.cumsum(~np.isnan(ratios), axis=1) <= 12
    return np.exp(mean(np.log(np.where(is_early, ratios, np.nan))))


def _since_jump(ratio: np.ndarray, jump: np.ndarray, factor: float) -> np.ndarray:
    """A real episode builds up within a run. A wrong factor starts between two runs, and ends so too."""
    events = np.select([(ratio < 2) | (jump < 1 / _JUMP_UP), (jump > factor) & (ratio > 3)], [0, 1], np.nan)
    event, age = last_seen(events)
    return (event == 1) & (age < _JUMP_DAYS) & ~np.isnan(ratio)
