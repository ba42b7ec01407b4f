"""The bulletin as the page opens on it: a row for each area, with a cell for each day."""

from typing import Any, NamedTuple

import pandas as pd

from airspark.air.standards import Category
from airspark.report.data import NO_AREA, ReportData, clock_times

LISTED = 1000  # bulletin.csv has them all
_FEWEST_HOURS = 2


class AreaRow(NamedTuple):
    area: str  # as in the forecast's rows, so empty for the sites that have none
    name: str
    cells: dict[pd.Timestamp, Any]


class Bulletin(NamedTuple):
    areas: list[AreaRow]
    left_out: int
    advice: list[tuple[int, Category]]  # for each level that is warned of, worst first


def bulletin_table(report: ReportData) -> Bulletin | None:
    """The areas with the worst warning come first, then those that a forecaster has changed."""
    if report.bulletin.empty:
        return None
    rows, standard = report.warnings, report.standard
    rows = rows.assign(is_worst=rows["warn_level"] == rows["warn_level"].max())
    areas = rows.sort_values(["is_worst", "overridden"], ascending=False, kind="stable")["area"].unique()
    listed = with_hours(rows[rows["area"].isin(areas[:LISTED])], report)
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
    return Bulletin(table, len(areas) - len(table), advice)


def with_hours(rows: pd.DataFrame, report: ReportData) -> pd.DataFrame:
    """Adds the hours at which the mean of an area's sites is highest and lowest, in its main pollutant.

    They are on the local clock.
    """
    if report.hourly.empty:
        return rows.assign(worst_hour="", cleanest_hour="")
    area_of = report.rows.drop_duplicates("site").set_index("site")["area"].replace("", NO_AREA)
    hours = report.hourly[report.hourly["site"].isin(area_of.index[area_of.isin(rows["area"])])]
    means = hours.groupby([hours["site"].map(area_of).rename("area"), "pollutant", "time"], observed=True)
    means = means["forecast"].mean().dropna().reset_index()
    zones = means["area"].map(report.zones).fillna("")
    clock = means["time"].groupby(zones).transform(lambda times: clock_times(times, times.name))
    days = means.assign(date=means["time"].dt.normalize(), hour=pd.to_datetime(clock).dt.strftime("%H:%M"))
    keys = ["area", "pollutant", "date"]
    ends = days.sort_values("forecast", kind="stable").groupby(keys, observed=True)["hour"]
    ends = ends.agg(worst_hour="last", cleanest_hour="first", hours="size")
    joined = rows.join(ends[ends["hours"] >= _FEWEST_HOURS], on=keys)
    return joined.fillna({"worst_hour": "", "cleanest_hour": ""})
