"""Forecasting from the store's models, and publishing the result."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import mode

import numpy as np
import pandas as pd

from airspark.air.calendar import to_date, to_dates
from airspark.air.grid import ACTIVE_DAYS
from airspark.air.scores import scores, tally
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.ingest.suspects import alarms, input_warnings, surge_alarms
from airspark.operations.hours import issue_hours, published_hours
from airspark.operations.job import Job
from airspark.operations.report_data import SNAPSHOT, gather_report, pack
from airspark.operations.serving import versions_for
from airspark.operations.verify import verify
from airspark.operations.versions import load_model, records
from airspark.publish.bulletin import (
    EVERYWHERE,
    KEYS,
    area_of,
    areas,
    bulletin,
    override_doubts,
    summarise,
    with_overrides,
)
from airspark.publish.files import forecast_json, reporting_area, sites_geojson
from airspark.readers.reasons import RowCounts
from airspark.report.data import ReportData, RunFacts
from airspark.report.forecast_page import forecast_page
from airspark.report.headline import all_warnings, print_headline
from airspark.spark.forecast import chances, forecast, published
from airspark.spark.model import Model
from airspark.store.csv import csv_bytes
from airspark.store.files import write_bytes
from airspark.store.layout import PUBLISHED
from airspark.store.manifest import Issue, Publication, Version
from airspark.store.outputs import commit_publication, read_issued, write_issued

Files = dict[str, bytes]

_PLACE = ["site", "name", "area", "latitude", "longitude"]


def issue_forecast(
    job: Job,
    days: DailyDataset,
    issue_day: int,
    as_of: str | None,
    publish: bool = True,
    from_latest_hour: bool = False,
) -> None:
    """Forecast and commit. Without `publish` the forecast is only kept, to be verified.

    With `from_latest_hour`, the hours start from the latest readings, even those after the issue time.
    """
    with job.transaction.publishing():
        versions = versions_for(job, issue_day if as_of else None)
        models = {name: load_model(job.store, version, name) for name, version in versions.items()}
        frame = forecast(job.forecaster(days), days, models, [issue_day], job.settings)
        frame = frame.drop(columns="observed", errors="ignore")
        surges = surge_alarms(days.grids, days.summary, issue_day, job.manifest.reviews, job.settings)
        for alarm in (*surges, *alarms(days.suspects, days.summary, issue_day)):
            job.warn(alarm.text, stale=alarm.feed_in_doubt)
        for text in input_warnings(days.grids.tiles, issue_day):
            job.warn(text)
        if frame.empty and as_of != "now":
            raise InputError(f"no site has a valid value in the 30 days up to {to_date(issue_day)}")
        _check_freshness(job, days, frame, versions, issue_day, as_of == "now")
        if job.manifest.held:
            job.warn("A rollback holds the model; end it with `airspark models rollback --release`.")
        numbers = {name: version.number for name, version in versions.items()}
        version = frame["pollutant"].map(numbers).astype("Int64")
        standard = get_standard(job.settings.standard)
        write_issued(job.transaction, frame.assign(version=version, standard=standard.name))
        issue = Issue(run=job.transaction.run, day=issue_day, last_day=issue_day + job.settings.horizons)
        issue, earlier = issue_hours(job, days, models, issue, as_of, from_latest_hour), job.manifest.issues
        if not publish:
            # The last issue is the published one.
            issue = issue.model_copy(update={"made_up": True})
            job.transaction.change(issues=(*earlier[:-1], issue, earlier[-1]))
            job.transaction.commit()
            return
        job.transaction.change(issues=(*earlier, issue))
        publication = Publication(
            run=job.transaction.run,
            versions=numbers,
            warnings=tuple(job.summary.warnings),
            set_aside=job.summary.set_aside,
        )
        _publish(job, *_gather(job, days, frame, models, publication), publication)


def republish(job: Job, last: Publication) -> None:
    """The latest forecast as it was issued, in a report of the readings as they are now."""
    _publish(job, *gather(job, last), last)


def gather(job: Job, last: Publication) -> tuple[ReportData, Files]:
    """What `publish_report` needs to publish the latest forecast again."""
    issue = job.manifest.issues[-1]
    days, models = job.days(issue.day), records(job.store, job.manifest, last.versions)
    frame = read_issued(job.store, issue, days.sites).drop(columns=["version", "standard"])
    return _gather(job, days, frame, models, last)


def with_bulletin(job: Job, report: ReportData) -> ReportData:
    """The report with the bulletin of its forecast, under the store's overrides."""
    table = bulletin(report.forecast, report.standard)
    return replace(report, bulletin=with_overrides(table, job.manifest.overrides, report.standard))


def publish_report(job: Job, report: ReportData, files: Files, publication: Publication) -> ReportData:
    """Apply the overrides, add the files that they bear on to `files`, and commit. This needs no Spark."""
    report = with_bulletin(job, report)
    rows, standard = report.forecast, report.standard
    for text in override_doubts(report.bulletin, job.manifest.overrides, standard):
        job.warn(text, stale=True)
    warnings = tuple(dict.fromkeys((*publication.warnings, *job.summary.warnings)))
    report = replace(report, run=replace(report.run, warnings=warnings))
    job.summary.warnings[:] = all_warnings(report)
    by_pollutant = summarise(rows, [*KEYS, "pollutant"], standard)
    files = files | {
        "bulletin.csv": csv_bytes(report.bulletin),
        "forecast.json": forecast_json(report),
        "reportingarea.dat": reporting_area(report.bulletin, by_pollutant, report.zones),
        "report.html": forecast_page(report).encode(),
    }
    publication = publication.model_copy(update={"run": job.transaction.run, "files": tuple(files)})
    write_bytes(job.store.url(PUBLISHED, publication.run, SNAPSHOT), pack(report))
    commit_publication(job.transaction, publication, files)
    job.summary.issue_day = report.issue_day
    job.summary.forecasts, job.summary.alerts = len(rows), int(rows["alert"].sum())
    return report


def _gather(
    job: Job, days: DailyDataset, frame: pd.DataFrame, models: dict[str, Model], publication: Publication
) -> tuple[ReportData, Files]:
    """The report's data, and the files that need the readings. An override copies those as they are."""
    issue_day, standard = job.manifest.issues[-1].day, get_standard(job.settings.standard)
    recent = verify(job, days, issue_day)
    next_day = None if recent is None else recent[recent["horizon"] == 1].drop(columns="observed")
    facts = _facts(job, days, publication)
    hours, files = published_hours(job, days)
    report = gather_report(frame, days, issue_day, models, next_day, facts, job.settings, hourly=hours)
    report = replace(report, zones=_area_zones(job, frame))
    statuses = monitor_statuses(days.sites, days.summary, frame, issue_day, job.settings)
    verified = frame[:0].assign(observed=0.0) if recent is None else recent
    tables = {
        "forecast.csv": published(frame),
        "chances.csv": chances(frame, standard),
        "areas.csv": areas(frame, standard),
        "monitors.csv": statuses,
        "rejected.csv": job.readings.rejected(),
        "scores.csv": scores(tally(verified)),
        "suspects.csv": days.suspects,
    }
    files |= {name: csv_bytes(table) for name, table in tables.items()}
    return report, files | {"sites.geojson": sites_geojson(report, statuses.drop_duplicates("site"))}


def _area_zones(job: Job, frame: pd.DataFrame) -> dict[str, str]:
    """The time zone of most of each area's forecasts, which is empty if it is not known."""
    zones = frame["site"].map(job.readings.network.zone_name).fillna("")
    return {area: mode(own) for area, own in zones.groupby(frame["area"].replace("", EVERYWHERE))}


def _publish(job: Job, report: ReportData, files: Files, publication: Publication) -> None:
    print_headline(publish_report(job, report, files, publication))
    notice(f"Wrote {job.store.url('forecast.csv')} and {job.store.url('report.html')}")


def _check_freshness(
    job: Job,
    days: DailyDataset,
    frame: pd.DataFrame,
    versions: Mapping[str, Version],
    issue_day: int,
    is_now: bool,
) -> None:
    """A forecast of the past is never stale, but it still names a pollutant that it lacks."""
    statuses = monitor_statuses(days.sites, days.summary, frame, issue_day, job.settings)
    for pollutant, text in stale_data(statuses, job.settings):
        if is_now or pollutant not in set(frame["pollutant"]):
            job.warn(text, stale=is_now)
    for text in stale_models(frame, versions, issue_day, job.settings) if is_now else ():
        job.warn(text, stale=True)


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


def stale_data(statuses: pd.DataFrame, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each pollutant whose monitors, but for the retired, are mostly late or silent; and its warning."""
    found = dict(list(statuses[statuses["pollutant"] != ""].groupby("pollutant")))
    any_forecast = statuses["status"].isin(["forecast", "late"]).any()
    if not found and not settings.pollutants:
        yield "", "The data is stale: no site has a valid day of any pollutant."
    for pollutant in sorted({*found, *settings.pollutants}):
        if pollutant not in found:
            yield pollutant, f"The {pollutant} data is stale: no site has a valid day, so it has no forecast."
            continue
        monitors = found[pollutant]
        if (monitors["status"] != "retired").any():
            monitors = monitors[monitors["status"] != "retired"]
        elif pollutant not in settings.pollutants and any_forecast:
            continue
        behind = monitors[monitors["status"] != "forecast"]
        if len(behind) > len(monitors) / 2:
            late = int((behind["status"] == "late").sum())
            counts = {"are late": late, f"have been silent for over {ACTIVE_DAYS} days": len(behind) - late}
            said = " and ".join(f"{n} of {len(monitors)} sites {what}" for what, n in counts.items() if n)
            last = f"typically the last valid day is {behind['last_date'].median():%Y-%m-%d}"
            yield pollutant, f"The {pollutant} data is stale: {said}; {last}."


def stale_models(
    rows: pd.DataFrame, versions: Mapping[str, Version], issue_day: int, settings: Settings
) -> Iterator[str]:
    """A warning for each model that answered in `rows` and is older than the settings allow."""
    for pollutant in sorted(set(versions) & set(rows["pollutant"])):
        if issue_day - (trained := versions[pollutant].issue_day) > settings.nightly.max_model_age:
            yield f"The {pollutant} model is stale: trained up to {to_date(trained)}."
