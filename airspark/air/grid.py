"""Readings reduced to a few columns a day, each as known at that day's issue hour.

A column is named `variable.part`. There are two exceptions. `p.value`, a pollutant's official daily value,
is the target, and known only `delay` days later. `variable.hours` has all of a day's 24 hours.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from airspark.air.daily import SiteSeries, daily_values
from airspark.air.standards import POLLUTANTS, Standard, Statistic
from airspark.air.units import EXTRA, WEATHER
from airspark.air.windows import Trailing, fill, mean, shift

Grid = dict[str, np.ndarray]

# Spans of the 24 hours up to the issue time.
SPANS = {
    "last_1h": (23, 24),
    "last_3h": (21, 24),
    "3_6h_ago": (18, 21),
    "6_12h_ago": (12, 18),
    "12_18h_ago": (6, 12),
    "18_24h_ago": (0, 6),
}
WEATHER_SPANS = {"last_1h": (23, 24), "last_3h": (21, 24), "3_6h_ago": (18, 21), "9_12h_ago": (12, 15)}
DRIFTING = ("temperature", "dew_point", "pressure")  # inputs take these against their last 30 days
ACTIVE_DAYS = 30  # a site silent for longer gets no forecast
MARGIN_DAYS = 4  # a day's row depends on no reading further from it, even with midnight moved
FEWEST_HOURS = 6  # of the last 24, for them to stand in for a day


def delay(known_at: int, issue_hour: int) -> int:
    """How many issue times pass before a value known `known_at` hours into its day can be used."""
    return max(0, -((issue_hour - known_at) // 24))


def site_grid(series: SiteSeries, standard: Standard, issue_hour: int) -> Grid:
    """A row for each of the series' days."""
    grid: Grid = {}
    for pollutant in filter(series.has, POLLUTANTS):
        grid |= _pollutant(series, pollutant, standard, issue_hour)
    hourly, published = (
        weather_columns(own, 1.0) | {name: values for name, values in own.items() if name.startswith(EXTRA)}
        for own in (series.hourly, series.published)
    )
    for variable, values in published.items():
        grid[f"{variable}.day"] = shift(values, delay(24, issue_hour)).astype(np.float32)
    for variable, hours in hourly.items():
        recent = _last_24_hours(hours, issue_hour)
        grid[f"{variable}.day"] = fill(mean(recent), grid.get(f"{variable}.day", np.nan))
        grid |= _spans(variable, recent, WEATHER_SPANS)
        if variable == "temperature":
            grid["temperature.range"] = np.fmax.reduce(recent, 1) - np.fmin.reduce(recent, 1)
    for variable, hours in (hourly | {p: series.hourly[p] for p in POLLUTANTS if p in series.hourly}).items():
        grid[f"{variable}.hours"] = hours.astype(np.float32)
    return grid


def sites_grid(readings: Grid, standard: Standard, issue_hour: int, moved: int = 0) -> Grid:
    """`site_grid` for many sites at once, with midnight `moved` that many hours earlier.

    `readings` has the `series_columns`, as `[sites, days]` or `[sites, days, 24]`. The sites are laid end to
    end as one series, so the result leaves out the MARGIN_DAYS at each end, where they run into each other.
    """
    series, shape = SiteSeries("", 0), (0, 0)
    for name, values in readings.items():
        variable, kind = name.split(".")
        getattr(series, kind)[variable], shape = values.reshape(-1, *values.shape[2:]), values.shape[:2]
    if moved:  # Only hourly readings can be cut into other days.
        hourly = {name: shift(hours.ravel(), moved).reshape(-1, 24) for name, hours in series.hourly.items()}
        series = SiteSeries("", 0, hourly)
    grid = site_grid(series, standard, issue_hour)
    return {
        name: values.reshape(*shape, *values.shape[1:])[:, MARGIN_DAYS:-MARGIN_DAYS]
        for name, values in grid.items()
        if not (moved and name.endswith(".hours"))
    }


def series_columns(series: SiteSeries) -> Grid:
    """A series' arrays as `variable.hourly`, `variable.published` and `variable.published_second`."""
    return {
        f"{variable}.{kind}": values if variable in POLLUTANTS else values.astype(np.float32)
        for kind in ("hourly", "published", "published_second")
        for variable, values in getattr(series, kind).items()
    }


def _pollutant(series: SiteSeries, pollutant: str, standard: Standard, issue_hour: int) -> Grid:
    statistic = standard.statistic(pollutant)
    value = daily_values(series, pollutant, standard)
    days_late = delay(statistic.known_at, issue_hour)
    known = shift(value, days_late).astype(np.float32)
    if pollutant not in series.hourly:
        return {f"{pollutant}.value": value, f"{pollutant}.day": known}
    recent = _last_24_hours(series.hourly[pollutant], issue_hour)
    highest = np.fmax.reduce(recent, 1)
    if statistic.hours == 8:
        running = np.fmax.reduce(Trailing(recent).mean(8)[:, 7:], 1)
    else:
        running = highest if statistic.hours == 1 else mean(recent)
    running = np.where((~np.isnan(recent)).sum(1) >= FEWEST_HOURS, running, np.nan)
    return {
        f"{pollutant}.value": value,
        f"{pollutant}.day": fill(running, known) if days_late else fill(known, running),
        f"{pollutant}.highest": highest,
        f"{pollutant}.lowest": np.fmin.reduce(recent, 1),
        **_spans(pollutant, recent, SPANS),
        **(_today(pollutant, recent, statistic, issue_hour) if issue_hour < 24 else {}),
    }


def _today(pollutant: str, recent: np.ndarray, statistic: Statistic, issue_hour: int) -> Grid:
    """The issue day's statistic if its coming hours were zero: with gaps estimated, and with gaps as zero."""
    starts = np.arange(statistic.first, statistic.last + 1) + 24 - issue_hour
    grid = {}
    level = mean(recent)[:, None]
    for name, gaps in (("so_far", level), ("at_least", 0 * np.abs(level))):  # both are gaps with no readings
        sums = np.cumsum(np.pad(fill(recent, gaps), ((0, 0), (1, 0))), axis=1, dtype=np.float64)
        windows = sums[:, (starts + statistic.hours).clip(0, 24)] - sums[:, starts.clip(0, 24)]
        grid[f"{pollutant}.{name}"] = (windows.max(axis=1) / statistic.hours).astype(np.float32)
    return grid


def weather_columns(columns: dict[str, np.ndarray], unknown_speed: float = np.nan) -> dict[str, np.ndarray]:
    """Wind as a vector, so that 350 and 10 degrees average to north. `unknown_speed` fills speed's gaps."""
    weather = {variable: columns[variable] for variable in WEATHER if variable in columns}
    if "wind_direction" in weather:
        angle = np.radians(weather.pop("wind_direction").astype(np.float32))
        speed = fill(weather["wind_speed"], unknown_speed) if "wind_speed" in weather else 1.0
        weather |= {"west_wind": -speed * np.sin(angle), "south_wind": -speed * np.cos(angle)}
    return weather


def _last_24_hours(hours: np.ndarray, issue_hour: int) -> np.ndarray:
    return shift(hours.astype(np.float32).ravel(), 24 - issue_hour).reshape(-1, 24)


def _spans(variable: str, recent: np.ndarray, spans: dict[str, tuple[int, int]]) -> Grid:
    return {f"{variable}.{name}": mean(recent[:, start:end]) for name, (start, end) in spans.items()}


def aligned(sites: Sequence[str], days: range, grids: Iterable[tuple[str, int, Grid]]) -> Grid:
    """Each `(site, first day, grid)` as a row of columns `[sites, days, ...]`."""
    rows = {site: row for row, site in enumerate(sites)}
    columns: Grid = {}
    for site, first, grid in grids:
        for name, values in grid.items():
            start, stop = max(first, days.start), min(first + len(values), days.stop)
            if start >= stop:
                continue
            if name not in columns:
                columns[name] = np.full((len(sites), len(days), *values.shape[1:]), np.nan, values.dtype)
            target = columns[name][rows[site]]
            target[start - days.start : stop - days.start] = values[start - first : stop - first]
    return columns


@dataclass(frozen=True)
class Panel:
    """Columns are `[sites, days]`, or `[sites, days, 24]` for hours, from `first_day` on."""

    sites: Sequence[str]
    positions: np.ndarray  # [sites, 2]: latitude and longitude, NaN if unknown
    first_day: int
    days: int
    columns: Grid

    @property
    def day_numbers(self) -> np.ndarray:
        return np.arange(self.first_day, self.first_day + self.days)

    def __getitem__(self, name: str) -> np.ndarray:
        """A column; all gaps if no site has it."""
        if name in self.columns:
            return self.columns[name]
        hours = (24,) if name.endswith((".hours", ".hourly")) else ()
        return np.full((len(self.sites), self.days, *hours), np.nan, np.float32)
