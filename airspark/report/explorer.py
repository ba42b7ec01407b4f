"""The data behind the map, the table of sites and each site's charts, for explorer.js.

A series is one pollutant at one site. The page holds a bounded number of them, so that it opens quickly
whatever the size of the network.
"""

import json
from typing import Any

import numpy as np
import pandas as pd

from airspark.report import words
from airspark.report.data import RECENT_DAYS, RECENT_HOURS, ReportData, chips, clock_times, hours_issued

SERIES = 20_000
SERIES_WITH_DAYS = 3_000
SERIES_WITH_HOURS = 600
_KEYS = ["site", "pollutant"]


def explorer_data(report: ReportData) -> dict[str, Any]:
    """Tables as lists of columns, which is several times smaller than a list of records."""
    ranked = _by_importance(report.rows)
    series = ranked[:SERIES]
    index = pd.MultiIndex.from_frame(series[_KEYS])
    rows = report.rows.assign(series=index.get_indexer(pd.MultiIndex.from_frame(report.rows[_KEYS])))
    rows = rows[rows["series"] >= 0]
    said = "Set by " + rows["forecaster"] + ". The model: " + rows["model_warn_category"]
    rows = rows.assign(override=said.where(rows["forecaster"] != "", ""))
    sites = report.sites.set_index("site").reindex(series["site"])
    zones = sites.reindex(columns=["zone"])["zone"].fillna("")
    past = pd.date_range(end=pd.Timestamp(report.issue_day), periods=RECENT_DAYS)
    days = past.union(pd.DatetimeIndex(rows["date"].unique()))
    return {
        "dates": [f"{day:%Y-%m-%d}" for day in days],
        "days": [words.day(day) for day in days],
        "index": report.standard.index_name,
        "categories": [chip._asdict() for chip in chips(report.standard)],
        "left_out": len(ranked) - len(series),
        "series": {
            "site": series["site"].tolist(),
            "name": series["name"].tolist(),
            "area": _repeated_text(series["area"]),
            "pollutant": _repeated_text(series["pollutant"].map(words.pollutant)),
            "unit": _repeated_text(series["unit"].map(words.unit)),
            "zone": _repeated_text(zones),
            "threshold": _listed(series["threshold"].round(8)),
            "latitude": _listed(sites["latitude"].astype(float).round(4)),
            "longitude": _listed(sites["longitude"].astype(float).round(4)),
            "observed": _grid(report.observed, "value", index[:SERIES_WITH_DAYS], past),
            "past": _grid(report.verified, "forecast", index[:SERIES_WITH_DAYS], past),
        },
        "rows": {
            "day": days.get_indexer(rows["date"]).tolist(),
            "aqi": _listed(rows["aqi"]),
            **{name: _listed(words.rounded(rows[name])) for name in ("forecast", "lower", "upper")},
            **{name: _listed(words.percent(rows[name])) for name in ("probability", "alert_cut", "vote")},
            **{name: rows[name].astype(int).tolist() for name in ("series", "level", "warn_level", "alert")},
            **{name: _repeated_text(rows[name]) for name in ("caveat", "reasons", "override")},
        },
        "hours": _hours(report, index, zones.unique()),
        "outlines": _shapes(report.outlines),
        "surface": _surface(report),
    }


def _by_importance(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each series. Each day's and pollutant's worst site leads, then its alerts, then the rest."""
    groups = ["date", "pollutant"]
    ordered = rows.assign(worst=~rows.duplicated(groups))
    ordered = ordered.sort_values(["worst", "alert"], ascending=False, kind="stable")
    ordered = ordered.assign(place=ordered.groupby(groups).cumcount())
    return ordered.sort_values("place", kind="stable").drop_duplicates(_KEYS)


def _surface(report: ReportData) -> list[dict[str, Any]]:
    """An override speaks for its whole area, so that area's outline is painted last."""
    if report.surface.empty:
        return []
    shapes = report.surface.assign(opacity=0.4 * report.surface["sure"])
    if len(report.outlines):
        said = report.warnings.query("overridden")[["area", "date", "warn_category"]].merge(report.outlines)
        shapes = pd.concat([shapes, said.assign(category=said["warn_category"], opacity=1.0)], join="inner")
    return _shapes(shapes.astype({"date": str}))


def _shapes(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [row | {"geometry": json.loads(row["geometry"])} for row in frame.to_dict("records")]


def _hours(report: ReportData, index: pd.MultiIndex, zones: np.ndarray) -> dict[str, Any] | None:
    frames = [frame[_KEYS].drop_duplicates() for frame in (report.recent_hours, report.hourly) if len(frame)]
    if not frames:
        return None
    hourly = np.flatnonzero(index.isin(pd.MultiIndex.from_frame(pd.concat(frames))))
    numbers = hourly[:SERIES_WITH_HOURS]
    issued = hours_issued(report.issue_day, report.issue_hour, report.hourly)
    past = pd.date_range(end=issued - pd.Timedelta(hours=1), periods=RECENT_HOURS, freq="h")
    coming = pd.date_range(issued, report.hourly["time"].max(), freq="h") if len(report.hourly) else past[:0]
    series = {"number": numbers.tolist()}
    series["observed"] = _grid(report.recent_hours, "value", index[numbers], past, "time")
    for name in ("forecast", "lower", "upper"):
        series[name] = _grid(report.hourly, name, index[numbers], coming, "time")
    times = {zone: list(map(words.time, clock_times(past.append(coming), zone))) for zone in zones}
    return {"times": times, "left_out": hourly[SERIES_WITH_HOURS:].tolist(), "series": series}


def _grid(
    frame: pd.DataFrame, column: str, index: pd.MultiIndex, times: pd.DatetimeIndex, on: str = "date"
) -> list[Any]:
    """For each series of `index`, its value at each of `times`."""
    grid = np.full((len(index), len(times)), np.nan)
    if len(frame):
        frame = frame[frame["site"].isin(index.get_level_values("site"))]
        row, time = index.get_indexer(pd.MultiIndex.from_frame(frame[_KEYS])), times.get_indexer(frame[on])
        known = (row >= 0) & (time >= 0)
        grid[row[known], time[known]] = frame[column].to_numpy(float)[known]
    return _listed(words.rounded(grid))


def _listed(values: Any) -> list[Any]:
    """With None for a gap, and whole numbers as integers, which are shorter in JSON."""
    values = np.asarray(values, float)
    listed, whole = values.astype(object), (values == np.floor(values)) & (np.abs(values) < 1e15)
    listed[whole] = values[whole].astype(int).astype(object)
    listed[~np.isfinite(values)] = None
    return listed.tolist()


def _repeated_text(column: pd.Series) -> dict[str, list[Any]]:
    codes, texts = pd.factorize(column)
    return {"codes": codes.tolist(), "texts": texts.tolist()}
