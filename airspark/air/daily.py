"""One site's readings on a calendar grid, and a standard's daily statistics of them."""

from dataclasses import dataclass, field, replace

import numpy as np

from airspark.air.calendar import DAY, HOUR
from airspark.air.pollutants import SECOND_HOURS
from airspark.air.standards import DECIMALS, Standard, Statistic
from airspark.air.units import WEATHER
from airspark.air.windows import fill

COMPLETE = 0.75  # the share of its hours that a mean needs


@dataclass
class SiteSeries:
    """Row `i` of every array is day `first_day + i` (days since 1970), in local standard time.

    Gaps are NaN. Pollutants are in the standard's units and weather in the plain layout's.
    """

    site: str
    first_day: int
    hourly: dict[str, np.ndarray] = field(default_factory=dict)  # float64[days, 24]
    published: dict[str, np.ndarray] = field(default_factory=dict)  # float64[days]: a publisher's own values
    published_second: dict[str, np.ndarray] = field(default_factory=dict)  # SO2's mean, ozone's highest hour

    @property
    def days(self) -> int:
        return next((len(values) for values in (*self.hourly.values(), *self.published.values())), 0)

    def has(self, variable: str) -> bool:
        return variable in self.hourly or variable in self.published


def with_weather(series: SiteSeries, station: SiteSeries) -> SiteSeries:
    """The series, with the gaps in its own weather filled from the station that serves it."""
    start = max(series.first_day, station.first_day)
    end = min(series.first_day + series.days, station.first_day + station.days)
    filled = replace(series, hourly=dict(series.hourly), published=dict(series.published))
    for own, theirs in ((filled.hourly, station.hourly), (filled.published, station.published)):
        for variable in (name for name in WEATHER if name in theirs and start < end):
            values = np.full((series.days, *theirs[variable].shape[1:]), np.nan)
            shared = theirs[variable][start - station.first_day : end - station.first_day]
            values[start - series.first_day : end - series.first_day] = shared
            own[variable] = fill(own[variable], values) if variable in own else values
    return filled


def daily_values(series: SiteSeries, pollutant: str, standard: Standard) -> np.ndarray:
    """Each day's official value, NaN unless the day is valid. A publisher's own value stands as given."""
    statistic, threshold = standard.statistic(pollutant), standard.threshold(pollutant)
    # Where a file gives two statistics, the one that this standard uses counts.
    given = _published_as(series, pollutant, statistic) or series.published
    return _by_day(series, pollutant, given, statistic, threshold)


def second_values(series: SiteSeries, pollutant: str, standard: Standard) -> np.ndarray:
    """The statistic of the pollutant's second scale, such as SO2's mean or ozone's highest hour."""
    if (second := standard.second_scale(pollutant)) is None:
        return np.full(series.days, np.nan)
    statistic, threshold = second
    return _by_day(series, pollutant, _published_as(series, pollutant, statistic), statistic, threshold)


def stand_for_days(hours: int, site: np.ndarray, time: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Which running means count: that of 24 `hours` which ends with its day, or any 8 in a complete day."""
    if hours == 24:
        return time % DAY >= DAY - HOUR
    _, day = np.unique(time // DAY * (site.max() + 1) + site, return_inverse=True)
    return np.bincount(day, is_valid)[day] >= COMPLETE * 24


def _published_as(series: SiteSeries, pollutant: str, statistic: Statistic) -> dict[str, np.ndarray]:
    """The publisher's second values, if it gives the pollutant's and they are of `statistic`."""
    matches = pollutant in series.published_second and SECOND_HOURS.get(pollutant) == statistic.hours
    return series.published_second if matches else {}


def _by_day(
    series: SiteSeries, pollutant: str, published: dict[str, np.ndarray], statistic: Statistic, limit: float
) -> np.ndarray:
    given = published.get(pollutant, np.full(series.days, np.nan))
    if pollutant not in series.hourly:
        return given
    return np.where(np.isnan(given), _from_hours(series.hourly[pollutant], statistic, limit), given)


def _from_hours(hourly: np.ndarray, statistic: Statistic, limit: float) -> np.ndarray:
    if step := statistic.truncate:
        hourly = np.trunc(np.round(hourly / step, 7)) * step  # rounded first, or 0.071 would become 0.070
    present = ~np.isnan(hourly)
    sums = _window_sums(np.where(present, hourly, 0.0), statistic)
    counts = _window_sums(present.astype(np.int8), statistic)
    means = sums / np.maximum(counts, 1)
    valid = counts >= (statistic.hours_needed or COMPLETE * statistic.hours)
    highest = np.where(valid, means, -np.inf).max(axis=1)
    complete = valid.sum(axis=1) >= statistic.needed
    # An incomplete day counts if it would exceed the limit even with zeros in its missing hours.
    at_least = np.round(sums.max(axis=1) / statistic.hours, DECIMALS)
    exceeds = (at_least >= limit) & present.any(axis=1)
    estimate = means[:, 0] if statistic.hours == 24 else np.maximum(highest, at_least)
    return np.round(np.where(complete, highest, np.where(exceeds, estimate, np.nan)), DECIMALS)


def _window_sums(hourly: np.ndarray, statistic: Statistic) -> np.ndarray:
    """[days, windows]. Summed window by window, so that no day depends on a reading outside its windows."""
    if statistic.hours == 24:
        return hourly.sum(axis=1, keepdims=True)
    padded = np.pad(hourly.ravel(), (24, 48))
    starts = range(24 + statistic.first, 24 + statistic.first + statistic.hours)
    sums = np.zeros(hourly.size, hourly.dtype)
    for start in starts:
        sums += padded[start : start + hourly.size]
    return sums.reshape(hourly.shape)[:, : statistic.last - statistic.first + 1]
