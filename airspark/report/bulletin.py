"""The bulletin as the page opens on it: a row for each area, with a cell for each day."""

from typing import Any

import pandas as pd

from airspark.report.data import NO_AREA, ReportData, clock_times

LISTED = 1000  # bulletin.csv has them all
_FEWEST_HOURS = 2


def bulletin_table(report: ReportData) -> dict[str, dict[pd.Timestamp, Any]]:
    """Each area's row for each day. The worst warning's areas come first, then those with an override."""
    if report.bulletin.empty:
        return {}
    rows = report.warnings.assign(is_worst=lambda rows: rows["warn_level"] == rows["warn_level"].max())
    areas = rows.sort_values(["is_worst", "overridden"], ascending=False, kind="stable")["area"].unique()
    table: dict[str, dict[pd.Timestamp, Any]] = {area: {} for area in areas[:LISTED]}
    for row in with_hours(rows[rows["area"].isin(table)], report).itertuples():
        table[row.area][row.date] = row
    return table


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
