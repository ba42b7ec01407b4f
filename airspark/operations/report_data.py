"""Gathers what is published, for the page and the files, from a bounded number of days."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import mode

import numpy as np
import pandas as pd

from airspark.air.calendar import day_number, to_date, to_dates
from airspark.air.scores import refresh_scores, scores, tally
from airspark.air.standards import Standard, get_standard
from airspark.config import Settings
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.operations.job import Job
from airspark.operations.publish import Files
from airspark.operations.verify import has_hours, of_standard, read_hours, verify, verify_hours
from airspark.operations.versions import records
from airspark.publish.bulletin import EVERYWHERE, area_of
from airspark.readers.reasons import RowCounts
from airspark.report.data import RECENT_DAYS, RECENT_HOURS, ReportData, RunFacts, hours_issued
from airspark.spark.forecast import chances, published
from airspark.spark.model import Model
from airspark.spark.predict import hourly_csv, no_hours
from airspark.store.csv import csv_bytes
from airspark.store.manifest import Publication
from airspark.store.outputs import keep_table, last_issued, read_issued

_CALENDAR_DAYS = 364
_CALENDAR_VALUES = 400_000  # A large network's calendar is shorter, so the driver holds no more than this.
_KEYS = ["site", "pollutant", "date"]
_HEALTH = ["capture", "stuck_hours"]
_DAY = pd.Timedelta(days=1)
_PLACE = ["site", "name", "area", "latitude", "longitude"]


def gather_again(job: Job, last: Publication) -> tuple[ReportData, Files]:
    """The latest forecast as it was issued, in a report of the readings as they are now."""
    issue = job.manifest.issues[-1]
    days, models = job.days(issue.day), records(job.store, job.manifest, last.versions)
    frame = read_issued(job.store, issue, days.sites).drop(columns=["version", "standard"])
    return gather(job, days, frame, models, last)


def gather(
    job: Job, days: DailyDataset, frame: pd.DataFrame, models: dict[str, Model], publication: Publication
) -> tuple[ReportData, Files]:
    """The report's data, and the files that need the readings. An override copies those as they are."""
    issue, standard = job.manifest.issues[-1], get_standard(job.settings.standard)
    scored = verify(job, days, issue.day) or [frame[:0].assign(observed=0.0)]
    recent, refreshed = (of_standard(last_issued(scored, refreshes), standard) for refreshes in (False, True))
    next_day = recent[recent["horizon"] == 1].drop(columns="observed")
    facts = _facts(job, days, publication)
    hour_scores, files = verify_hours(job, days), {}
    has_own_hours = has_hours(job.manifest, issue)
    hours = read_hours(job.store, issue) if has_own_hours else no_hours().drop(columns="observed")
    # An earlier hourly.csv is replaced even by an empty one, so that it cannot pass for today's.
    if has_own_hours or "hourly.csv" in job.manifest.copies:
        files = {"hourly.csv": hourly_csv(hours), "hourly_scores.csv": csv_bytes(hour_scores)}
    report = gather_report(frame, days, issue.day, models, next_day, facts, job.settings, hourly=hours)
    sites = report.sites.assign(zone=report.sites["site"].map(job.readings.network.zone_name))
    report = replace(report, sites=sites, zones=_area_zones(job, frame))
    if job.settings.places or job.settings.boundaries or "surface.geojson" in job.manifest.copies:
        report = _with_places(job, days, report, files)
    tables = {
        "forecast.csv": published(frame),
        "chances.csv": chances(frame, standard),
        "monitors.csv": report.monitors.drop(columns=_HEALTH),
        "rejected.csv": job.readings.rejected(),
        "scores.csv": pd.concat([scores(tally(recent)), *refresh_scores([tally(refreshed)])]),
        "suspects.csv": days.suspects,
    }
    keep_table(job.transaction, "scores", tables["scores.csv"])
    return report, files | {name: csv_bytes(table) for name, table in tables.items()}


def _with_places(job: Job, days: DailyDataset, report: ReportData, files: Files) -> ReportData:
    """Adds to `files` too. Those of an earlier run are emptied, so that they cannot pass for today's."""
    from airspark.spark import places  # which is slow to import

    rows, standard = report.forecast, report.standard
    between = places.Interpolator(job.mapper, days, job.settings)
    surface, table = between.surface(rows), pd.DataFrame(columns=places.COLUMNS)
    for table in between.at_places(rows):
        keep_table(job.transaction, "places", table[places.COLUMNS])
        estimates = places.estimated_bulletin(table, rows["area"], standard)
        report = replace(report, towns=places.towns(table, standard), estimates=estimates)
    if job.settings.places or "places.csv" in job.manifest.copies:
        files["places.csv"] = csv_bytes(table[places.COLUMNS])
    files["surface.geojson"] = places.surface_geojson(surface, standard)
    surface = surface.assign(category=surface.get("warn_category"))  # The pages show the warnings.
    return replace(report, surface=surface, outlines=between.outlines())


def _area_zones(job: Job, frame: pd.DataFrame) -> dict[str, str]:
    """The time zone of most of each area's forecasts, which is empty if it is not known."""
    zones = frame["site"].map(job.readings.network.zone_name).fillna("")
    return {area: mode(own) for area, own in zones.groupby(frame["area"].replace("", EVERYWHERE))}


def _facts(job: Job, days: DailyDataset, publication: Publication) -> RunFacts:
    manifest = job.manifest
    decisions = {name: decision for name, decision in manifest.decisions.items() if decision.gated}
    outcomes = ", ".join(sorted({decision.outcome for decision in decisions.values()}))
    total = RowCounts.total(manifest.deliveries)
    return RunFacts(
        published=clock.local_now(job.settings),
        version=", ".join(map(str, sorted(set(publication.versions.values())))),
        gate=outcomes.capitalize() or RunFacts.gate,
        gate_notes={name: f"{decision.outcome}: {decision.reason}" for name, decision in decisions.items()},
        skipped=manifest.versions[-1].skipped if manifest.versions else {},
        rows=total.model_dump(exclude={"rejected"}),
        rejected={reason: found.rows for reason, found in total.rejected.items() if found.rows},
        set_aside=publication.set_aside,
        simulated=days.simulated,
    )


def monitor_statuses(
    sites: pd.DataFrame, monitors: pd.DataFrame, rows: pd.DataFrame, issue_day: int, settings: Settings
) -> pd.DataFrame:
    """monitors.csv: the state of every monitor, and a row for each site that has none."""
    keys = ["site", "pollutant"]
    late = rows.loc[rows["horizon"] == 1, [*keys, "late"]].astype({"late": float})
    known = monitors[[*keys, "last_day"]].merge(late, "left", keys)
    silent = np.where(issue_day - known["last_day"] > settings.nightly.retired_after, "retired", "silent")
    known = known[keys].assign(
        last_date=to_dates(known["last_day"]),
        status=np.select([known["late"] == 0, known["late"] == 1], ["forecast", "late"], silent),
    )
    places = sites.assign(area=sites["site"].map(area_of(sites, settings)))[_PLACE]
    return places.merge(known, "left", "site").fillna({"pollutant": "", "status": "no valid day"})


def gather_report(
    frame: pd.DataFrame,
    days: DailyDataset,
    issue_day: int,
    models: Mapping[str, Model],
    issued: pd.DataFrame | None,
    run: RunFacts,
    settings: Settings,
    hourly: pd.DataFrame | None = None,
) -> ReportData:
    """`frame` is this run's forecast; `issued` has the earlier next-day rows of the last RECENT_DAYS.

    `hourly` has the rows of hourly.csv.
    """
    standard, hourly = settings.published_standard, pd.DataFrame() if hourly is None else hourly
    monitors = days.summary.assign(last_date=to_dates(days.summary["last_day"]))
    known_at = hours_issued(to_date(issue_day), settings.issue_hour, hourly)
    hours = _recent_hours(days, known_at)
    newest = _newest_reading(monitors, hours, known_at, standard)
    span = max(RECENT_DAYS, min(_CALENDAR_DAYS, _CALENDAR_VALUES // max(len(monitors), 1)))
    observed = days.observed(issue_day - span + 1, issue_day)
    recent = observed[observed["date"] > to_dates(issue_day - RECENT_DAYS)]
    statuses = monitor_statuses(days.sites, days.summary, frame, issue_day, settings)
    return ReportData(
        run=run,
        standard=standard,
        issue_day=to_date(issue_day),
        issue_hour=settings.issue_hour,
        forecast=_dated(frame),
        sites=days.sites.assign(area=days.sites["site"].map(area_of(days.sites, settings))),
        monitors=statuses.join(monitors.set_index(["site", "pollutant"])[_HEALTH], ["site", "pollutant"]),
        observed=recent,
        worst_days=observed.groupby(["pollutant", "date"], as_index=False, observed=True)["value"].max(),
        verified=_verified(frame[:0] if issued is None else issued, recent),
        training=models,
        suspects=days.suspects,
        hourly=hourly,
        recent_hours=hours,
        language=settings.language,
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
    return _dated(issued).merge(observed.rename(columns={"value": "observed"}), on=_KEYS)
