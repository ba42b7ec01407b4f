"""From a site's stored rows to one value per variable and hour or day."""

from dataclasses import dataclass

import numpy as np

from airspark.air.calendar import DAY, HOUR
from airspark.air.daily import COMPLETE, SiteSeries
from airspark.air.standards import DECIMALS, Standard
from airspark.air.units import SECOND, VARIABLES, daily_hours, standard_factor, variable_of

WHOLE_SITE = 0  # the instrument number of rows that name none
SET_ASIDE = -np.inf  # a stored value that was flagged or impossible; NaN is a cell that was left empty


@dataclass(frozen=True)
class SiteRows:
    """One site's rows, in any order."""

    time: np.ndarray  # seconds since 1970 in local standard time
    daily: np.ndarray
    instrument: np.ndarray
    rank: np.ndarray  # of the row's delivery: the highest wins
    columns: dict[str, np.ndarray]
    present: dict[str, np.ndarray]  # for a column that only some rows speak of, which

    def between(self, start: int, end: int) -> "SiteRows":
        at = slice(start, end)
        columns, present = (
            {name: array[at] for name, array in arrays.items()} for arrays in (self.columns, self.present)
        )
        return SiteRows(self.time[at], self.daily[at], self.instrument[at], self.rank[at], columns, present)


def resolve(site: str, rows: SiteRows, standard: Standard) -> SiteSeries:
    """The later delivery wins; then, per hour or day, the lowest instrument with a valid value."""
    first_day, last_day = int(rows.time.min()) // DAY, int(rows.time.max()) // DAY
    series = SiteSeries(site, first_day)
    for daily, step in ((False, HOUR), (True, DAY)):
        chosen = rows.daily == daily
        if not chosen.any():
            continue
        size = (last_day - first_day + 1) * DAY // step
        grid = _Grid(rows, chosen, rows.time - first_day * DAY, step, size)
        for (variable, second), columns in _by_variable(rows, standard).items():
            values = grid.fill(variable, {column: standard_factor(column, standard) for column in columns})
            if values is None or np.isnan(values).all():
                continue
            if daily:
                (series.published_second if second else series.published)[variable] = values
            elif not second:
                series.hourly[variable] = values.reshape(-1, 24)
    return series


def _by_variable(rows: SiteRows, standard: Standard) -> dict[tuple[str, bool], list[str]]:
    """Each variable's columns, and its second scale's. A statistic that the standard lacks is in none."""
    grouped: dict[tuple[str, bool], list[str]] = {}
    order = {variable: number for number, variable in enumerate(VARIABLES)}
    for column in sorted(rows.columns, key=lambda column: order.get(variable_of(column), len(order))):
        variable, hours = variable_of(column), daily_hours(column)
        if hours is None or hours == standard.statistic(variable).hours:
            grouped.setdefault((variable, False), []).append(column)
        if column.endswith(SECOND):
            grouped.setdefault((variable, True), []).append(column)
    return grouped


class _Grid:
    """Places the `chosen` rows on `size` slots of `step` seconds."""

    def __init__(self, rows: SiteRows, chosen: np.ndarray, time: np.ndarray, step: int, size: int) -> None:
        self.rows, self.chosen, self.time, self.step, self.size = rows, chosen, time, step, size
        self.slot = time // step
        self.is_simple = bool(chosen.all()) and np.bincount(self.slot).max() == 1
        self._filled: np.ndarray | None = None

    def fill(self, variable: str, factors: dict[str, float]) -> np.ndarray | None:
        if self.is_simple and len(factors) == 1:
            [(column, factor)] = factors.items()
            return self._scatter(self.slot, _scaled(self.rows.columns[column], factor))
        pieces = [self._delivered(column, factor) for column, factor in factors.items()]
        index, values = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
        if not len(index):
            return None
        if np.bincount(self.slot[index]).max() == 1:
            return self._scatter(self.slot[index], values)
        speaks = ~np.isnan(values) | ~self._is_placeholder(index, values)
        return self._contest(variable, index[speaks], values[speaks])

    def _delivered(self, column: str, factor: float) -> tuple[np.ndarray, np.ndarray]:
        index = np.flatnonzero(self.chosen & self.rows.present.get(column, True))
        return index, _scaled(self.rows.columns[column][index], factor)

    def _scatter(self, slots: np.ndarray, values: np.ndarray) -> np.ndarray:
        grid = np.full(self.size, np.nan)
        grid[slots] = values
        grid[grid == SET_ASIDE] = np.nan
        return grid

    def _is_placeholder(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A column that a delivery leaves empty for the site, while it fills others, erases nothing."""
        rank = self.rows.rank
        if self._filled is None:
            any_value = np.logical_or.reduce([~np.isnan(column) for column in self.rows.columns.values()])
            self._filled = np.bincount(rank, any_value) > 0
        used = np.bincount(rank[index], ~np.isnan(values), len(self._filled)) > 0
        return (self._filled & ~used)[rank[index]]

    def _contest(self, variable: str, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        instruments = self.rows.instrument[index]
        grid, latest = np.full(self.size, np.nan), np.full(self.size, -1)
        for instrument in np.unique(instruments)[::-1]:
            own = instruments == instrument
            layer, rank = self._layer(variable, index[own], values[own])
            valid = ~np.isnan(layer)
            # A row that names no instrument speaks for the site, unless a later delivery does.
            wins = (rank > latest) | (valid & (rank == latest)) if instrument == WHOLE_SITE else valid
            grid[wins] = layer[wins]
            latest = np.maximum(latest, rank)
        return grid

    def _layer(self, variable: str, index: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One instrument's values by slot, and the latest delivery to speak of each slot."""
        time, rank = self.time[index], self.rows.rank[index]
        latest = np.full(self.size, -1)
        np.maximum.at(latest, self.slot[index], rank.astype(latest.dtype))
        # Of a delivery's conflicting repeats the highest counts, which no order of rows can change.
        values = np.where(np.isnan(values), SET_ASIDE, values)
        order = np.lexsort((values, rank, time))
        last = order[np.r_[time[order][1:] != time[order][:-1], True]]
        slots, values = time[last] // self.step, values[last]
        if (slots[1:] != slots[:-1]).all():
            return self._scatter(slots, values), latest
        return _hourly_means(variable, slots, values, self.size), latest


def _hourly_means(variable: str, slots: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Readings finer than an hour. On a day with four or more to the hour, an hour needs three quarters."""
    listed = np.bincount(slots, minlength=size).reshape(-1, 24)
    usual = np.ma.median(np.ma.masked_equal(listed, 0), axis=1).filled(1).astype(int)
    slots, values = slots[values != SET_ASIDE], values[values != SET_ASIDE]
    counts = np.bincount(slots, minlength=size)
    if variable == "wind_direction":
        east, north = (np.bincount(slots, part(np.radians(values)), size) for part in (np.sin, np.cos))
        means: np.ndarray = np.round(np.degrees(np.arctan2(east, north)), DECIMALS) % 360
    else:
        sums = np.bincount(slots, values, size)
        means = sums if variable == "precipitation" else sums / np.maximum(counts, 1)
    needed = np.where(usual >= 4, COMPLETE * usual, 1)
    return np.where(counts >= np.repeat(needed, 24), np.round(means, DECIMALS), np.nan)


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    return values if factor == 1 else np.round(values * factor, DECIMALS)
