"""Scoring issued forecasts as their observations arrive, and again if those are revised."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from airspark.air.calendar import to_dates
from airspark.air.standards import POLLUTANTS, Standard, get_standard
from airspark.pipeline.daily.dataset import DailyDataset
from airspark.pipeline.operations.job import Job
from airspark.report.data import RECENT_DAYS
from airspark.store.layout import Store
from airspark.store.manifest import Issue, issues_that_count
from airspark.store.outputs import read_issued, read_scored, write_scored

_KEYS = ["site", "pollutant", "date"]


def verify(job: Job, days: DailyDataset, issue_day: int) -> pd.DataFrame | None:
    """Bring the scored copies up to date, and return the rows that forecast the last RECENT_DAYS."""
    earlier = [issue for issue in job.manifest.issues if issue.day < issue_day]
    evidence = dict(zip((issue.run for issue in earlier), _evidence(job, earlier, issue_day), strict=True))
    due = [issue for issue in earlier if issue.scored_on != evidence[issue.run]]
    scored = {}
    for issue, rows in with_observations(job.store, days, due, get_standard(job.settings.standard)):
        name = write_scored(job.transaction, issue, rows)
        scored[issue.run] = issue.model_copy(update={"scored": name, "scored_on": evidence[issue.run]})
    job.transaction.change(issues=tuple(scored.get(issue.run, issue) for issue in job.manifest.issues))
    return _recent(job, issue_day)


def with_observations(
    store: Store, days: DailyDataset, issues: Sequence[Issue], standard: Standard
) -> Iterator[tuple[Issue, pd.DataFrame]]:
    """Each issue's rows with `observed`, oldest first. It is missing in rows of another standard."""
    # A month at a time, since observations are gathered on the driver.
    for _, group in groupby(sorted(issues, key=lambda each: each.day), lambda each: each.day // RECENT_DAYS):
        month = list(group)
        values = days.observed(month[0].day, max(issue.last_day for issue in month))
        values = values[[*_KEYS, "value"]].rename(columns={"value": "observed"})
        for issue in month:
            rows = read_issued(store, issue)
            near = values[values["date"].between(*to_dates([issue.day, issue.last_day]))]
            rows = rows.assign(date=pd.to_datetime(rows["date"])).merge(near, on=_KEYS, how="left")
            yield issue, rows.assign(observed=of_standard(rows, standard)["observed"])


def last_issued(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of some issues that count. A forecast that was issued twice counts as last issued."""
    rows = pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
    return rows.drop_duplicates([*_KEYS, "horizon"], keep="last")


def of_standard(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """The rows that were issued under `standard`. Those of store format 1 name none, and go by their unit."""
    named = rows.reindex(columns=["standard"])["standard"]
    in_unit = rows["unit"] == rows["pollutant"].map({name: standard.unit(name) for name in POLLUTANTS})
    return rows[in_unit & (named.isna() | (named == standard.name))]


def _evidence(job: Job, issues: Sequence[Issue], issue_day: int) -> list[str]:
    """For each issue, a digest that changes whenever its observations may have."""
    changes = [(e, days) for e in job.manifest.log if e.status == "held" for days in e.delivery.changed_days]
    names = np.array([entry.delivery.hash + entry.read_with for entry, _ in changes], dtype=object)
    first = np.array([days[0] for _, days in changes])
    last = np.array([days[-1] for _, days in changes])
    read_as = job.settings.model_dump_json(include={"standard", "timezone", "sites", "pollutants", "without"})
    # The sites table joins sites and sets their days.
    if listed := job.readings.network.listed:
        read_as += hashlib.sha256(repr(listed).encode()).hexdigest()
    digests = []
    for issue in issues:
        # A day's 8-hour statistic reaches into the days beside it, and may be known two days later.
        near = names[(last >= issue.day - 1) & (first <= issue.last_day + 1)]
        reviews = [each for each in job.manifest.reviews if each.bears_on(issue.day, issue.last_day)]
        text = f"{min(issue_day, issue.last_day + 2)} {read_as} {''.join(near)} {reviews}"
        digests.append(hashlib.sha256(text.encode()).hexdigest()[:12])
    return digests


def _recent(job: Job, issue_day: int) -> pd.DataFrame | None:
    first = issue_day - RECENT_DAYS + 1
    issues = [issue for issue in job.manifest.issues if issue.day < issue_day and issue.last_day >= first]
    frames = [read_scored(job.store, issue.scored) for issue in issues_that_count(issues) if issue.scored]
    if not any(map(len, frames)):
        return None
    rows = of_standard(last_issued(frames), get_standard(job.settings.standard))
    return rows[rows["date"].between(*to_dates([first, issue_day]))]
