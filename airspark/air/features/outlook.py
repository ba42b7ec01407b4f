"""What had been said about the coming days by each issue time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY, HOUR
from airspark.air.features.grid import Grid
from airspark.air.features.panel import Panel
from airspark.air.features.windows import mean, shift
from airspark.air.standards import POLLUTANTS

QUARTERS = 4  # of a day: night, morning, afternoon and evening
_ANALYSIS_DAYS = 7  # a row issued so long after its time is a reanalysis
# By how many days a column of observed weather trails the issue day, for all of its day to be known.
LAGS = {"measured": 1, "analysed": _ANALYSIS_DAYS + 1}
_KEYS = ("site", "issued", "offset", "date", "time", "hours")


def first_issue_day(rows: pd.DataFrame, issue_hour: int) -> np.ndarray:
    return -((issue_hour * HOUR - rows["issued"].to_numpy(np.int64)) // DAY)


def outlook_hours(
    rows: pd.DataFrame, days: range, issue_hour: int, horizons: int, only_new: bool = False
) -> Grid:
    """Each variable's latest values by each day's issue time; with `only_new`, those since the one before.

    `rows` has `issued` and `time` in seconds of local standard time, and the `hours` that a row stands
    for. The arrays are float32 `[days, horizons + 2, 24]`: the hours of the day before the issue day, of
    the issue day, and of each day ahead. Precipitation is per hour.
    """
    rows = rows.sort_values("issued", kind="stable")
    lengths = rows["hours"].to_numpy(np.int64)
    row = np.repeat(np.arange(len(rows)), lengths)
    hour = (rows["time"].to_numpy(np.int64) // HOUR - np.cumsum(lengths) + lengths)[row] + np.arange(len(row))
    first_use = first_issue_day(rows, issue_hour)[row]
    shape = len(days), horizons + 2, 24
    day = hour // 24 - np.arange(-1, horizons + 1)[:, None]
    is_known = day == first_use if only_new else day >= first_use
    ahead, which = np.nonzero(is_known & (day >= days.start) & (day < days.stop))
    cell = np.ravel_multi_index((day[ahead, which] - days.start, ahead, hour[which] % 24), shape)
    row, grid = row[which], {}
    for variable in rows.columns.difference(_KEYS):
        values = rows[variable].to_numpy(np.float64) / (lengths if variable == "precipitation" else 1)
        if (given := np.isfinite(values)).any():
            latest = np.full(np.prod(shape), -1)
            np.maximum.at(latest, cell, np.where(given[row], row, -1))
            grid[variable] = np.append(values, np.nan).astype(np.float32)[latest].reshape(shape)
    return grid


def outlook_grid(rows: pd.DataFrame, days: range, issue_hour: int, horizons: int) -> Grid:
    """A site's columns of the daily table.

    `outlook.V.hours` has `outlook_hours` as means of three hours, `[days, 8 * (horizons + 2)]`.
    `outlook.V.last_3h` is the model's value for the three hours before the issue time.
    `outlook.V.analysed` has the quarters of the day `LAGS["analysed"]` days back, from a reanalysis.
    """
    is_analysis = rows["issued"] - rows["time"] >= _ANALYSIS_DAYS * DAY
    analyses = rows[is_analysis].assign(time=rows["time"][is_analysis] + _ANALYSIS_DAYS * DAY)
    grid = {}
    for variable, hours in outlook_hours(rows[~is_analysis], days, issue_hour, horizons).items():
        grid[f"outlook.{variable}.hours"] = mean(hours.reshape(len(days), -1, 3))
        grid[f"outlook.{variable}.last_3h"] = mean(hours.reshape(len(days), -1)[:, issue_hour + 21 :][:, :3])
    for variable, hours in outlook_hours(analyses, days, issue_hour, 0).items():
        grid[f"outlook.{variable}.analysed"] = mean(hours[:, 0].reshape(len(days), QUARTERS, -1))
    return grid


def outlook_columns(read: Callable[[Callable[[str], bool]], Panel], first_day: int) -> Grid:
    """What the daily models take from the table that `read` selects columns of.

    `outlook.V.quarters` is `[sites, days, horizons + 2, QUARTERS]`, and empty before the issue day
    `first_day`. For each such variable that the sites measure, `outlook.V.measured` has yesterday's quarters.
    """
    panel, columns = read(lambda name: name.startswith("outlook.") and name.endswith(".hours")), {}
    variables = [name.split(".")[1] for name in panel.columns]
    for variable in variables:
        steps = panel.columns.pop(f"outlook.{variable}.hours")
        quarters = columns[f"outlook.{variable}.quarters"] = mean(
            steps.reshape(*steps.shape[:2], -1, QUARTERS, 2)
        )
        quarters[:, panel.day_numbers < first_day] = np.nan
    if measured := {f"{variable}.hours" for variable in variables if variable not in POLLUTANTS}:
        for name, hours in read(measured.__contains__).columns.items():
            quarters = mean(hours.reshape(*hours.shape[:2], QUARTERS, -1)).swapaxes(1, 2)
            columns[f"outlook.{name.split('.')[0]}.measured"] = shift(quarters, 1).swapaxes(1, 2)
    return columns
