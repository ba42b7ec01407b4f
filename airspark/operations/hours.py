"""The hourly forecast in a store: issuing it, keeping it for a month, and verifying it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.scores import hourly_scores, hourly_tally
from airspark.air.standards import get_standard
from airspark.features.hours import hours_of
from airspark.ingest.dataset import DailyDataset
from airspark.operations.job import Job
from airspark.operations.verify import of_standard
from airspark.report.data import RECENT_DAYS
from airspark.spark.hourly_forecast import hourly_csv, hourly_pieces, join_hours, latest_hours
from airspark.spark.model import Model
from airspark.store.csv import csv_bytes
from airspark.store.files import read_table, write_table
from airspark.store.manifest import Issue, issues_that_count


def issue_hours(
    job: Job,
    days: DailyDataset,
    models: Mapping[str, Model],
    issue: Issue,
    as_of: str | None,
    from_latest_hour: bool,
) -> Issue:
    """Forecast the hours and keep them."""
    settings, delay = job.settings, 0
    if not (settings.hourly and any(region.hourly for model in models.values() for region in model.regions)):
        return issue
    if from_latest_hour:
        days, delay = latest_hours(days, issue.day, settings, as_of)
    rows = join_hours(hourly_pieces(job.forecaster(days), days, models, [issue.day], settings, delay))
    issue = issue.model_copy(update={"hours_delay": delay})
    table = pa.Table.from_pandas(rows.drop(columns="observed"), preserve_index=False)
    write_table(job.store.url(issue.hours_path), table)
    return issue


def published_hours(job: Job, days: DailyDataset) -> tuple[pd.DataFrame, dict[str, bytes]]:
    """The latest issue's rows, and the files to publish. Hours that nothing needs any more are let go."""
    manifest, latest = job.manifest, job.manifest.issues[-1]
    kept = [
        each
        for each in manifest.issues
        if each.hours_delay is not None and each.hours_path not in manifest.damaged
    ]
    counted = issues_that_count([each for each in manifest.issues if each.day >= latest.day - RECENT_DAYS])
    recent = [each for each in counted if each in kept]
    # Of a day's issues, the last that was made from its earliest hour is verified.
    by_day = {each.day: each for each in sorted(recent, key=lambda each: -(each.hours_delay or 0))}
    needed = {each.run for each in (*by_day.values(), latest) if each in kept}
    job.transaction.change(
        issues=tuple(
            each
            if each.run in needed or each.hours_delay is None
            else each.model_copy(update={"hours_delay": None})
            for each in manifest.issues
        )
    )
    rows = _read(job, latest) if latest in kept else join_hours([]).drop(columns="observed")
    if latest not in kept and "hourly.csv" not in manifest.copies:
        return rows, {}
    earlier = [each for each in by_day.values() if each.day < latest.day]
    table = hourly_scores(map(hourly_tally, _with_observations(job, days, earlier, latest.day)))
    return rows, {"hourly.csv": hourly_csv(rows), "hourly_scores.csv": csv_bytes(table)}


def _read(job: Job, issue: Issue) -> pd.DataFrame:
    return read_table(job.store.url(issue.hours_path)).to_pandas()


def _with_observations(
    job: Job, days: DailyDataset, issues: Sequence[Issue], issue_day: int
) -> Iterator[pd.DataFrame]:
    """Each issue's rows up to the end of `issue_day`, by pollutant, beside the readings as they are now."""
    if not issues:
        return
    sites, standard = pd.Index(days.summary["site"].unique()), get_standard(job.settings.standard)
    span, wanted = (
        range(issue_day - RECENT_DAYS, issue_day + 1),
        {f"{p}.hours" for p in days.pollutants(job.settings)},
    )
    panel = days.grids.panel(list(sites), span, wanted.__contains__)
    for issue in issues:
        for pollutant, rows in of_standard(_read(job, issue), standard).groupby("pollutant"):
            site = sites.get_indexer(rows["site"])
            hour = rows["time"].to_numpy().astype("datetime64[h]").astype(np.int64) - span.start * 24
            known = (site >= 0) & (hour < len(span) * 24)
            yield rows[known].assign(observed=hours_of(panel, pollutant)[site[known], hour[known]])
