"""Plots as inline SVG, which needs no script and prints sharply. The markup is in templates/plots.html."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from airspark.air.standards import Standard
from airspark.report.page import macros

_ACROSS, _UP = (52, 444), (200, 10)  # where the axes start and end


class _Axis(NamedTuple):
    place: Callable[[Any], Any]
    ticks: list[tuple[float, str]]
    start: float
    end: float


def lines(frame: pd.DataFrame, x: str, y: str, by: str | None = None, title: str = "") -> Markup:
    """`y` against `x` (numbers or dates), a line per value of `by`. The column names label the axes."""
    drawn = frame[np.isfinite(frame[y].astype(float))]
    if drawn.empty:
        return Markup()
    dated = pd.api.types.is_datetime64_any_dtype(frame[x])
    across = _date_axis(drawn[x], *_ACROSS) if dated else _axis(drawn[x], *_ACROSS)
    up, paths = _axis(drawn[y], *_UP), {}
    for name, line in frame.groupby(by, sort=False) if by else [(None, frame)]:
        line = line.sort_values(x)
        paths[name] = _path(across.place(line[x]), up.place(line[y].astype(float)))
    return macros("plots.html").lines(title, across, "" if dated else x, up, y, paths)


def bars(
    frame: pd.DataFrame, label: str, value: str, interval: tuple[str, str] | None = None, title: str = ""
) -> Markup:
    """A horizontal bar per row. `interval` names the columns that hold its whisker's ends."""
    frame = frame[np.isfinite(frame[value].astype(float))]
    if frame.empty:
        return Markup()
    ends = [value, *(interval or ())]
    across = _axis(np.append(frame[ends].to_numpy(float), 0), 20, _ACROSS[1])
    return macros("plots.html").bars(title, across, value, frame[[label, *ends]].to_numpy().tolist())


def reliability_diagram(bins: pd.DataFrame, period: str = "") -> Markup:
    """`bins` has probability, frequency and n, which sets a dot's area. `period` ends the title."""
    return macros("plots.html").reliability(period, _axis([0, 100], *_ACROSS), _axis([0, 100], *_UP), bins)


def calendar(days: pd.DataFrame, pollutant: str, standard: Standard) -> Markup:
    """The categories of `days`, which has date and value, with a column per week."""
    if days.empty:
        return Markup()
    monday = days["date"].min() - pd.Timedelta(days=days["date"].min().weekday())
    months = pd.date_range(monday, days["date"].max(), freq="MS")
    return macros("plots.html").calendar(days, pollutant, standard, monday, months)


def _axis(values: Any, start: float, end: float) -> _Axis:
    """A linear axis over `values`, widened to round ticks."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    rough = ((high - low) or abs(high) or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    if np.issubdtype(np.asarray(values).dtype, np.integer):
        step = max(step, 1)
    first = math.floor(low / step)
    ticks = step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)

    def place(value: Any) -> Any:
        return start + (end - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])

    return _Axis(place, [(place(tick), f"{tick:,.6g}") for tick in ticks], start, end)


def _date_axis(dates: pd.Series, start: float, end: float) -> _Axis:
    first, span = dates.min(), max((dates.max() - dates.min()).days, 1)

    def place(when: Any) -> Any:
        return start + (end - start) * ((when - first) / pd.Timedelta(days=span))

    if span > 120:
        months = pd.date_range(first, dates.max(), freq="MS")
        ticks = [(place(month), f"{month:%b %Y}") for month in months[:: math.ceil(len(months) / 5)]]
        return _Axis(place, ticks, start, end)
    days = pd.date_range(first, dates.max(), freq=f"{math.ceil(span / 5)}D")
    return _Axis(place, [(place(day), f"{day.day} {day:%b}") for day in days], start, end)


def _path(xs: Iterable[float], ys: Iterable[float]) -> str:
    """A gap breaks the line. A piece starts with a zero-length stroke, so that a lone point shows."""
    path, joined = [], False
    for x, y in zip(xs, ys, strict=True):
        if math.isfinite(y):
            path.append(f"L{x:.1f} {y:.1f}" if joined else f"M{x:.1f} {y:.1f}h0")
        joined = math.isfinite(y)
    return "".join(path)
