"""The bulletin as the page opens on it: a row for each area, with a cell for each day."""

from typing import Any, NamedTuple

import pandas as pd

from airspark.air.standards import Category
from airspark.report.data import ReportData

IN_VIEW = 8  # areas; the rest open on a click
LISTED = 1000  # bulletin.csv has them all
NO_AREA = "all"
_FEWEST_HOURS = 2


class AreaRow(NamedTuple):
    area: str  # as in the forecast's rows, so empty for the sites that have none
    name: str
    cells: dict[pd.Timestamp, Any]


class Bulletin(NamedTuple):
    in_view: list[AreaRow]
    folded: list[AreaRow]
    left_out: int
    advice: list[tuple[int, Category]]  # for each level that is warned of, worst first


def bulletin_table(report: ReportData) -> Bulletin | None:
    """Areas that a forecaster has changed come first, then those with an alert, then the next day's worst."""
    if report.bulletin.empty:
        return None
    rows, standard = report.bulletin, report.standard
    rows = rows.assign(
        aqi=rows["aqi"].astype(float),
        level=standard.levels_named(rows["category"]),
        warn_level=standard.levels_named(rows["warn_category"]),
        overridden=rows["forecaster"] != "",
        next_day=rows["horizon"] == 1,
    )
    order = ["overridden", "alert", "next_day", "warn_level", "level", "aqi", "probability"]
    areas = rows.sort_values(order, ascending=False)["area"].unique()
    listed = _with_hours(rows[rows["area"].isin(areas[:LISTED])], report)
    cells: dict[str, dict[pd.Timestamp, Any]] = {area: {} for area in areas[:LISTED]}
    for row in listed.itertuples():
        cells[row.area][row.date] = row
    unnamed = "All sites" if len(areas) == 1 else "Sites in no area"
    table = [
        AreaRow("", unnamed, days) if area == NO_AREA else AreaRow(area, area, days)
        for area, days in cells.items()
    ]
    warned = sorted(set(listed["warn_level"]) - {-1}, reverse=True)
    advice = [(level, standard.categories[level]) for level in warned if standard.categories[level].advice]
    return Bulletin(table[:IN_VIEW], table[IN_VIEW:], len(areas) - len(table), advice)


def _with_hours(rows: pd.DataFrame, report: ReportData) -> pd.DataFrame:
    """Adds the hours at which the mean of an area's sites is highest and lowest, in its main pollutant."""
    if report.hourly.empty:
        return rows.assign(worst_hour="", cleanest_hour="")
    area_of = report.rows.drop_duplicates("site").set_index("site")["area"].replace("", NO_AREA)
    hours = report.hourly[report.hourly["site"].isin(area_of.index[area_of.isin(rows["area"])])]
    means = hours.groupby([hours["site"].map(area_of).rename("area"), "pollutant", "time"], observed=True)
    means = means["forecast"].mean().dropna().reset_index()
    days = means.assign(date=means["time"].dt.normalize(), hour=means["time"].dt.strftime("%H:%M"))
    keys = ["area", "pollutant", "date"]
    ends = days.sort_values("forecast", kind="stable").groupby(keys, observed=True)["hour"]
    ends = ends.agg(worst_hour="last", cleanest_hour="first", hours="size")
    joined = rows.join(ends[ends["hours"] >= _FEWEST_HOURS], on=keys)
    return joined.fillna({"worst_hour": "", "cleanest_hour": ""})
