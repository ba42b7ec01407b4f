"""From an outlook's rows as delivered to what had been said of the coming days by each issue time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY, HOUR
from airspark.air.grid import Grid, Panel, weather_columns
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import mean, shift

KEYS = ["issued", "time", "hours"]
# In place of `hours`, where only the spacing of a run's times can tell them.
FROM_TIME, UP_TO_TIME = 0, -1
# A model gives these as totals from `since` until `time`. Radiation's total is in Wh/m2.
TOTALS = ("precipitation", "solar_radiation")

QUARTERS = 4  # of a day: night, morning, afternoon and evening
_ANALYSIS_DAYS = 7  # a row issued so long after its time is a reanalysis
# By how many days a column of observed weather trails the issue day, for all of its day to be known.
LAGS = {"measured": 1, "analysed": _ANALYSIS_DAYS + 1}


def as_spans(rows: pd.DataFrame) -> pd.DataFrame:
    """`issued`, `time`, `hours` and the variables, a row standing for the `hours` that start at `time`.

    `rows` has those columns and `since`. Where two rows say the same thing, the later one counts.
    """
    is_total = rows["since"].notna()
    pieces = [_differences(rows[is_total], name) for name in TOTALS if name in rows and is_total.any()]
    rows = rows[~is_total].drop(columns="since")
    # Weather every three hours may share a run's rows with hourly chemistry.
    alike: dict[bytes, list[str]] = {}
    for name in rows.columns.drop(KEYS):
        alike.setdefault(rows[name].notna().to_numpy().tobytes(), []).append(name)
    pieces += [_with_hours(rows.loc[rows[names[0]].notna(), KEYS + names]) for names in alike.values()]
    return _with_wind(latest(pieces))


def latest(pieces: list[pd.DataFrame]) -> pd.DataFrame:
    """One row for each run and span, in order, with the last value of each variable that any piece has."""
    pieces = [piece for piece in pieces if len(piece)]
    if not pieces:
        return pd.DataFrame({name: np.zeros(0, np.int64) for name in KEYS})
    return pd.concat(pieces).groupby(KEYS, as_index=False).last()


def _with_hours(rows: pd.DataFrame) -> pd.DataFrame:
    issued, time, given = (rows[name].to_numpy() for name in KEYS)
    step, unknown = given * HOUR, given <= FROM_TIME
    if unknown.any():
        step[unknown] = _steps(issued[unknown], time[unknown])
    start = time - step * (given == UP_TO_TIME)
    # One value a day is about that day, whatever its time.
    start = np.where(unknown & (step == DAY), (start + (given == UP_TO_TIME) * DAY // 2) // DAY * DAY, start)
    rows = rows.assign(time=start, hours=np.maximum(step // HOUR, 1))
    if (step >= HOUR).all():
        return rows.assign(time=start // HOUR * HOUR)
    rows = latest([rows])
    how = {name: "sum" if name == "precipitation" else "mean" for name in rows.columns.drop(KEYS)}
    if "wind_direction" in how:
        how["wind_direction"] = "first"  # 350 and 10 degrees must not average to south
    return rows.assign(time=rows["time"] // HOUR * HOUR).groupby(KEYS, as_index=False).agg(how)


def _steps(issued: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Each row's step in its run, in seconds. A step that repeats is the model's; a lone one is a gap."""
    runs = np.unique(issued, return_inverse=True)[1]
    moments, position = np.unique((runs << 34) + time - time.min(), return_inverse=True)
    gaps = np.where(np.diff(moments >> 34) == 0, np.diff(moments), np.inf)
    before, after, next_after = (np.r_[np.inf, gaps, np.inf, np.inf][at:][: len(moments)] for at in range(3))
    step = np.where((after == next_after) & np.isfinite(after), after, np.minimum(before, after))
    # A run of one row takes the spacing of the others.
    usual = min(np.diff(np.unique(time)), default=HOUR) if np.isinf(step).any() else HOUR
    return np.minimum(np.where(np.isinf(step), usual, step), DAY).astype(np.int64)[position]


def _differences(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Running totals, which a model may restart every few hours, as what each step adds."""
    order = ["issued", "since", "time"]
    rows = rows.dropna(subset=name).groupby(order, as_index=False)[name].last()
    before = rows.groupby(order[:2])[["time", name]].shift()
    start = before["time"].fillna(rows["since"]).astype(np.int64)
    hours = (rows["time"] - start) // HOUR
    amount = (rows[name] - before[name].fillna(0)).clip(lower=0)  # packing makes a total waver
    steps = rows.assign(end=rows["time"], time=start // HOUR * HOUR, hours=hours)
    steps[name] = amount if name == "precipitation" else amount / hours
    steps = steps[hours.between(1, 24)].sort_values("hours", kind="stable")
    return steps.drop_duplicates(["issued", "end"]).drop_duplicates(["issued", "time"])[[*KEYS, name]]


def _with_wind(rows: pd.DataFrame) -> pd.DataFrame:
    """Speed and both components, from speed and direction or from the components."""
    found = {}
    if "wind_direction" in rows:
        given = {name: rows[name].to_numpy() for name in ("wind_speed", "wind_direction") if name in rows}
        found = weather_columns(given)
    if "west_wind" in rows and "south_wind" in rows:
        speed = np.hypot(rows["west_wind"], rows["south_wind"])
        found["wind_speed"] = rows.get("wind_speed", speed).fillna(speed).to_numpy()
    for name, values in found.items():
        rows[name] = rows[name].fillna(pd.Series(values)) if name in rows else values
    return rows.drop(columns="wind_direction", errors="ignore")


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
    for variable in rows.columns.difference(KEYS):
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
        quarters = mean(steps.reshape(*steps.shape[:2], -1, QUARTERS, 2))
        quarters[:, panel.day_numbers < first_day] = np.nan
        columns[f"outlook.{variable}.quarters"] = quarters
    if measured := {f"{variable}.hours" for variable in variables if variable not in POLLUTANTS}:
        for name, hours in read(measured.__contains__).columns.items():
            quarters = mean(hours.reshape(*hours.shape[:2], QUARTERS, -1)).swapaxes(1, 2)
            columns[f"outlook.{name.split('.')[0]}.measured"] = shift(quarters, 1).swapaxes(1, 2)
    return columns
