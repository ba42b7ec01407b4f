"""Issuing a forecast of the days and hours from the store's models, with the warnings that it needs."""

from collections.abc import Iterator, Mapping

import pandas as pd
import pyarrow as pa

from airspark.air.calendar import to_date
from airspark.air.grid import ACTIVE_DAYS
from airspark.air.standards import get_standard
from airspark.config import Settings
from airspark.errors import InputError
from airspark.ingest.dataset import DailyDataset
from airspark.operations.job import Job
from airspark.operations.publish import publish_and_print, publish_tables
from airspark.operations.report_data import gather, monitor_statuses
from airspark.operations.serving import versions_for
from airspark.operations.versions import load_model
from airspark.spark.forecast import forecast
from airspark.spark.predict import forecasts_hours, refresh_delay
from airspark.store.files import write_table
from airspark.store.manifest import Issue, Publication, Version
from airspark.store.outputs import write_issued


def issue_forecast(
    job: Job,
    days: DailyDataset,
    issue_day: int,
    as_of: str | None,
    publish: bool = True,
    from_latest_hour: bool = False,
) -> None:
    """Forecast and commit. Without `publish` the forecast is only kept, to be verified.

    With `from_latest_hour`, readings after the issue time make it a refresh.
    """
    with job.transaction.publishing():
        versions = versions_for(job, issue_day if as_of else None)
        models = {name: load_model(job.store, version, name) for name, version in versions.items()}
        delay = refresh_delay(days, models, issue_day, job.settings, as_of) if from_latest_hour else 0
        mapper = job.workers.forecaster(len(days.summary))
        issued = forecast(mapper, days, models, [issue_day], job.settings, delay)
        frame, hours = (rows.drop(columns="observed") for rows in issued)
        for alarm in days.alarms(issue_day, job.settings, job.manifest.reviews):
            job.warn(f"{alarm.text} {alarm.advice}".strip(), stale=alarm.feed_in_doubt)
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
        if forecasts_hours(models, job.settings):
            issue = issue.model_copy(update={"hours_delay": delay})
            write_table(job.store.url(issue.hours_path), pa.Table.from_pandas(hours, preserve_index=False))
        earlier = job.manifest.issues
        if not publish:
            # The last issue is the published one.
            issue = issue.model_copy(update={"made_up": True})
            job.transaction.change(issues=(*earlier[:-1], issue, earlier[-1]))
            job.transaction.commit()
            publish_tables(job)
            return
        job.transaction.change(issues=(*earlier, issue))
        publication = Publication(
            run=job.transaction.run,
            versions=numbers,
            warnings=tuple(job.summary.warnings),
            set_aside=job.summary.set_aside,
        )
        report, files = gather(job, days, frame, models, publication)
        publish_and_print(job, report, files, publication)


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
    answered = set(frame["pollutant"])
    for pollutant, text in stale_data(statuses, job.settings):
        if is_now or pollutant not in answered:
            job.warn(text, stale=is_now)
    for pollutant in sorted(answered.intersection(versions)):
        trained = versions[pollutant].issue_day
        if is_now and issue_day - trained > job.settings.nightly.max_model_age:
            job.warn(f"The {pollutant} model is stale: trained up to {to_date(trained)}.", stale=True)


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
