"""Gathers what the forecast report shows, from a bounded number of days."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import get_type_hints
from zipfile import ZipFile

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from airspark.air.calendar import day_number, to_date, to_dates
from airspark.air.standards import Standard, get_standard
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.publish.bulletin import area_of
from airspark.report.data import RECENT_DAYS, RECENT_HOURS, ReportData, RunFacts, hours_issued
from airspark.spark.model import Model

_CALENDAR_DAYS = 364
_CALENDAR_VALUES = 400_000  # A large network's calendar is shorter, so the driver holds no more than this.
_KEYS = ["site", "pollutant", "date"]
_MONITOR_COLUMNS = ["site", "pollutant", "last_date", "cadence", "capture", "stuck_hours"]
_DAY = pd.Timedelta(days=1)

SNAPSHOT = "report-data.zip"
_OTHERS = "fields.json"


def gather_report(
    frame: pd.DataFrame,
    days: DailyDataset,
    issue_day: int,
    models: Mapping[str, Model],
    issued: pd.DataFrame | None,
    run: RunFacts,
    settings: Settings,
    bulletin: pd.DataFrame | None = None,
    hourly: pd.DataFrame | None = None,
) -> ReportData:
    """`frame` is this run's forecast; `issued` has the earlier next-day rows of the last RECENT_DAYS.

    `bulletin` and `hourly` are the rows of the files of those names.
    """
    standard, hourly = get_standard(settings.standard), pd.DataFrame() if hourly is None else hourly
    monitors = days.summary.assign(last_date=to_dates(days.summary["last_day"]))
    known_at = hours_issued(to_date(issue_day), settings.issue_hour, hourly)
    hours = _recent_hours(days, known_at)
    newest = _newest_reading(monitors, hours, known_at, standard)
    span = max(RECENT_DAYS, min(_CALENDAR_DAYS, _CALENDAR_VALUES // max(len(monitors), 1)))
    observed = days.observed(issue_day - span + 1, issue_day)
    recent = observed[observed["date"] > to_dates(issue_day - RECENT_DAYS)]
    return ReportData(
        run=run,
        standard=standard,
        issue_day=to_date(issue_day),
        issue_hour=settings.issue_hour,
        forecast=_dated(frame),
        sites=days.sites.assign(area=days.sites["site"].map(area_of(days.sites, settings))),
        monitors=monitors[_MONITOR_COLUMNS],
        observed=recent,
        worst_days=observed.groupby(["pollutant", "date"], as_index=False, observed=True)["value"].max(),
        verified=_verified(frame[:0] if issued is None else issued, recent),
        training=models,
        suspects=days.suspects,
        bulletin=pd.DataFrame() if bulletin is None else _dated(bulletin),
        hourly=hourly,
        recent_hours=hours,
        open_meteo=settings.weather is not None,
        cams=settings.weather is not None and bool(settings.weather.chemistry),
        data_until=None if pd.isna(newest) else newest.to_pydatetime().replace(tzinfo=run.standard_time),
    )


def _recent_hours(days: DailyDataset, end: pd.Timestamp) -> pd.DataFrame:
    """The readings of the RECENT_HOURS before `end`: site, pollutant, time and value."""
    start = end - pd.Timedelta(hours=RECENT_HOURS)
    sites, span = days.summary["site"].unique(), range(day_number(start), day_number(end) + 1)
    wanted = {f"{name}.hours": name for name in days.summary["pollutant"].unique()}
    # The hours may have been refreshed on a day after the issue day.
    columns = replace(days.grids, until=None).panel(list(sites), span, wanted.__contains__).columns
    if not columns:
        return pd.DataFrame()
    values = np.stack([hours.reshape(len(sites), -1) for hours in columns.values()])
    values = values[:, :, start.hour : start.hour + RECENT_HOURS]
    pollutant, site, hour = np.nonzero(~np.isnan(values))
    return pd.DataFrame(
        {
            "site": sites[site],
            "pollutant": np.array([wanted[name] for name in columns], object)[pollutant],
            "time": start + pd.to_timedelta(hour, "h"),
            "value": values[pollutant, site, hour].astype(float),
        }
    )


def _newest_reading(
    monitors: pd.DataFrame, hours: pd.DataFrame, known_at: pd.Timestamp, standard: Standard
) -> pd.Timestamp:
    """When the newest hour or daily value ended. A day's statistic may end after its midnight."""
    last_hour = []
    if len(hours):
        last_hour = [hours["time"].max() + pd.Timedelta(hours=1)]
        keys = ["site", "pollutant"]
        monitors = monitors[~monitors.set_index(keys).index.isin(hours.set_index(keys).index.unique())]
    lengths = {name: standard.statistic(name).known_at for name in monitors["pollutant"].unique()}
    ends = monitors["last_date"] + pd.to_timedelta(monitors["pollutant"].map(lengths).astype(float), "h")
    # A store may hold days that ended after the issue time, and those were not used.
    ends = ends.mask(ends > known_at, ends - np.ceil((ends - known_at) / _DAY) * _DAY)
    return max([*last_hour, *ends.dropna().nlargest(1)], default=pd.NaT)


def _dated(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(date=pd.to_datetime(frame["date"]).astype("datetime64[ns]"))


def _verified(issued: pd.DataFrame, observed: pd.DataFrame) -> pd.DataFrame:
    issued = _dated(issued).drop(columns="observed", errors="ignore")
    return issued.merge(observed.rename(columns={"value": "observed"}), on=_KEYS)


def pack(report: ReportData) -> bytes:
    """A zip with each frame as Parquet, and the other fields as JSON."""
    content, others, kinds = io.BytesIO(), {}, get_type_hints(ReportData)
    with ZipFile(content, "w") as archive:
        for field in fields(report):
            if isinstance(value := getattr(report, field.name), pd.DataFrame):
                archive.writestr(f"{field.name}.parquet", value.to_parquet(index=False))
            else:
                others[field.name] = TypeAdapter(kinds[field.name]).dump_python(value, by_alias=True)
        archive.writestr(_OTHERS, json.dumps(others, default=str))
    return content.getvalue()


def unpack(content: bytes) -> ReportData:
    """Raises BadZipFile, KeyError or ValueError if it is damaged, or of a release with other fields."""
    values, kinds = {}, get_type_hints(ReportData)
    with ZipFile(io.BytesIO(content)) as archive:
        others = json.loads(archive.read(_OTHERS))
        for name in (field.name for field in fields(ReportData)):
            if name in others:
                values[name] = TypeAdapter(kinds[name]).validate_python(others[name])
            else:
                values[name] = pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet")))
    return ReportData(**values)
