"""One answer for a day and its hours. Levels and spreads here are square roots of concentrations."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from airspark.air.daily import COMPLETE
from airspark.air.standards import DECIMALS, Statistic
from airspark.air.windows import fill
from airspark.models.distribution import Distribution

_FEWEST_WINDOWS = 2 / 3  # of a day's, for its hours to tell its value
_WIDEST = 5.0  # how many times a refresh may widen an interval
_STEPS = 2.0 ** np.arange(1, -10, -1)  # of a bisection, in widths of an hour's interval


class _Shares(NamedTuple):
    """These were chosen on the year before each test year of docs/accuracy.md."""

    skew: float  # a statistic of medians is too low, by this share of the way to that of the upper ends
    day_moves: float  # of the way to the hours' estimate
    hours_move: float  # of the way to the day's
    narrowing: float  # the day's spread follows the hours' to this power, since few hours err more alike


_BY_WINDOW = {24: _Shares(0.05, 0.3, 0.3, 0.8), 8: _Shares(0.05, 0.1, 0.3, 1), 1: _Shares(0.3, 0.25, 0, 1)}


class DayHours(NamedTuple):
    """The hours of a day's statistic: `[3, rows, hours]`, each hour's median, lower and upper end.

    The first `seen` hours have their readings in all three.
    """

    values: np.ndarray
    seen: int
    statistic: Statistic

    def estimate(self) -> tuple[np.ndarray, np.ndarray]:
        """The level and spread of the windows that are still open. No level if too many hours are gaps."""
        means = self._means(self.values)
        median, lower, upper = np.sqrt(_highest(means[..., self._closed :]))
        level = median + _BY_WINDOW[self.statistic.hours].skew * (upper - median)
        return np.where(np.isfinite(means[0]).mean(-1) >= _FEWEST_WINDOWS, level, np.nan), upper - lower

    def floor(self) -> np.ndarray:
        """The value that the readings already ensure."""
        readings = np.where(self._is_ahead, np.nan, self.values[0])
        closed = self._means(readings)[:, : self._closed]
        return np.maximum(_highest(closed), _highest(self._means(fill(readings, 0))))

    def possible(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value of the day that does not contradict these hours."""
        median, _, upper = self.values
        ahead = np.where(self._is_ahead, upper if self.statistic.hours == 1 else median, np.nan)
        # A mean needs the coming hours to average within their range; a peak is at least their own.
        low = np.fmin.reduce(ahead, -1)[:, None] if self.statistic.hours == 24 else median
        is_open = self._is_ahead & ~np.isnan(median)
        lowest, highest = np.where(is_open, low, median), np.where(is_open, _highest(ahead)[:, None], median)
        at_least = np.maximum(_highest(self._means(lowest)), _highest(self._means(fill(lowest, 0))))
        return at_least, np.maximum(at_least, _highest(self._means(highest)))

    def moved(self, widths: np.ndarray) -> "DayHours":
        """Each hour moves by `widths` of its own interval, so the surest move least.

        Only the last 24 do, since any before them belong to the day before too.
        """
        roots = np.sqrt(np.maximum(self.values, 0))
        step = widths[:, None] * (roots[2] - roots[1])
        step[:, :-24] = 0
        return self._replace(values=np.where(step == 0, self.values, np.maximum(roots + step, 0) ** 2))

    @property
    def _is_ahead(self) -> np.ndarray:
        return np.arange(self.values.shape[-1]) >= self.seen

    @property
    def _closed(self) -> int:
        return max(0, self.seen - self.statistic.hours + 1)

    def _means(self, hours: np.ndarray) -> np.ndarray:
        length = self.statistic.hours
        sums = sliding_window_view(fill(hours, 0), length, axis=-1).sum(-1)
        counts = sliding_window_view(~np.isnan(hours), length, axis=-1).sum(-1)
        return np.where(counts >= COMPLETE * length, np.round(sums / np.maximum(counts, 1), DECIMALS), np.nan)


def reconcile(
    day: Distribution, regular: DayHours, latest: DayHours, decimals: int, has_outlook: bool
) -> tuple[Distribution, np.ndarray]:
    """The day's distribution and the `latest` hours' values, once they agree.

    `regular` has the hours as they were forecast at the day's own issue time. In a refresh, `latest` are
    newer: the day then follows them, and keeps less of its own opinion the more they have narrowed.
    """
    shares = _BY_WINDOW[latest.statistic.hours]
    (level_then, spread_then), (level, spread) = regular.estimate(), latest.estimate()
    is_told, floor = np.isfinite(level_then + level), latest.floor()
    ratio = np.where(is_told, np.minimum((spread + 1e-9) / (spread_then + 1e-9), _WIDEST), 1)
    trust, own = np.minimum(ratio, 1) ** 2, day.level * np.sqrt(day.scale) + day.error(0.5)
    # A change that the day foresaw, and that the hours have now found too, must not count twice.
    level_then = np.median([level_then, level, own], axis=0)
    day_moves = 0 if has_outlook else shares.day_moves  # the daily nets make more of an outlook
    centre = np.where(is_told, level + (1 - day_moves) * trust * (own - level_then), own)
    apart = trust * (own - np.maximum(level_then, np.sqrt(regular.floor()))) / (spread + 1e-9)
    hours = latest.moved(np.where(is_told, np.clip(shares.hours_move * apart, -1, 1), 0))
    value = np.maximum(np.maximum(centre, 0) ** 2, floor)
    hours = _holding(hours, np.where(is_told, value, np.nan))
    # The day must be possible given the figures that are printed.
    hours = hours._replace(values=hours.values.round(decimals))
    lowest, highest = hours.possible()
    allowed = np.clip(value, lowest, np.where(is_told, highest, np.inf))
    width = ratio**shares.narrowing
    day = day._replace(size_below=day.size_below * width, size_above=day.size_above * width)
    day = day._replace(floor=floor, shift=day.shift * trust)
    return day.with_median(np.where(allowed == value, centre, np.sqrt(allowed))), hours.values


def _holding(hours: DayHours, value: np.ndarray) -> DayHours:
    """The hours, moved just far enough to make each `value` possible."""

    def outside(widths: np.ndarray) -> np.ndarray:
        return np.sign(fill(value - np.clip(value, *hours.moved(widths).possible()), 0))

    widths = np.zeros(len(value))
    side = outside(widths)
    for step in _STEPS:
        widths += side * np.where(outside(widths) == side, step, -step)
    return hours.moved(widths)


def _highest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, -1, initial=0)
