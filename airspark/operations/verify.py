"""Scoring issued forecasts as their observations arrive, and again if those are revised."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from airspark.air.calendar import day_number, to_dates
from airspark.air.scores import hourly_scores, hourly_tally, tally
from airspark.air.standards import POLLUTANTS, Standard, get_standard
from airspark.cluster.mapper import LocalExecutor, Workers
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.features.hours import hours_of
from airspark.ingest.clock import Period
from airspark.ingest.dataset import DailyDataset, updated_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.update import Sources
from airspark.operations.export import sound_readings
from airspark.operations.job import Job
from airspark.operations.versions import settings_as_trained
from airspark.publish.bulletin import bulletin, with_overrides
from airspark.publish.scores import Scorecard
from airspark.readers.settings import Affects
from airspark.report.data import RECENT_DAYS
from airspark.report.score_page import score_page
from airspark.store.daily_index import DailyCache, Index
from airspark.store.files import read_table, scratch_in, write_bytes
from airspark.store.layout import Store
from airspark.store.manifest import Issue, Manifest, issues_that_count
from airspark.store.outputs import last_issued, read_issued, read_scored, write_scored

_KEYS = ["site", "pollutant", "date"]

FILES = (
    "bulletin.csv",
    "scores.csv",
    "area_scores.csv",
    "category_scores.csv",
    "episodes.csv",
    "hourly_scores.csv",
    "report.html",
)


def verify(job: Job, days: DailyDataset, issue_day: int) -> list[pd.DataFrame]:
    """Bring the scored copies up to date, and return each issue's rows for the last RECENT_DAYS."""
    earlier = [issue for issue in job.manifest.issues if issue.day < issue_day]
    evidence = _evidence(job, earlier, issue_day)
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
            rows = read_issued(store, issue, days.sites)
            near = values[values["date"].between(*to_dates([issue.day, issue.last_day]))]
            rows = rows.assign(date=pd.to_datetime(rows["date"])).merge(near, on=_KEYS, how="left")
            yield issue, rows.assign(observed=of_standard(rows, standard)["observed"])


def of_standard(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """The rows that were issued under `standard`. Any that name none go by their unit."""
    named = rows.reindex(columns=["standard"])["standard"]
    in_unit = rows["unit"] == rows["pollutant"].map({name: standard.unit(name) for name in POLLUTANTS})
    return rows[in_unit & (named.isna() | (named == standard.name))]


def _evidence(job: Job, issues: Sequence[Issue], issue_day: int) -> dict[str, str]:
    """For each issue's run, a digest that changes whenever its observations may have."""
    changes = [(e, days) for e in job.manifest.log if e.status == "held" for days in e.delivery.changed_days]
    names = np.array([entry.delivery.hash + entry.read_with for entry, _ in changes], dtype=object)
    first = np.array([days[0] for _, days in changes])
    last = np.array([days[-1] for _, days in changes])
    read_as = f"{job.settings.digest(Affects.DAYS)} {job.settings.pollutants}"
    # The sites table joins sites and sets their days.
    if listed := job.readings.network.listed:
        read_as += hashlib.sha256(repr(listed).encode()).hexdigest()
    digests = {}
    for issue in issues:
        # A day's 8-hour statistic reaches into the days beside it, and may be known two days later.
        near = names[(last >= issue.day - 1) & (first <= issue.last_day + 1)]
        reviews = [each for each in job.manifest.reviews if each.bears_on(issue.day, issue.last_day)]
        text = f"{min(issue_day, issue.last_day + 2)} {read_as} {''.join(near)} {reviews}"
        digests[issue.run] = hashlib.sha256(text.encode()).hexdigest()[:12]
    return digests


def _recent(job: Job, issue_day: int) -> list[pd.DataFrame]:
    first = issue_day - RECENT_DAYS + 1
    issues = [issue for issue in job.manifest.issues if issue.day < issue_day and issue.last_day >= first]
    frames = [read_scored(job.store, issue.scored) for issue in issues_that_count(issues) if issue.scored]
    return [rows[rows["date"].between(*to_dates([first, issue_day]))] for rows in frames if len(rows)]


def verify_hours(job: Job, days: DailyDataset) -> pd.DataFrame:
    """The scores of the last RECENT_DAYS of hours. A day keeps those that are scored, and its last."""
    issues, latest = job.manifest.issues, job.manifest.issues[-1]
    counted = issues_that_count([each for each in issues if each.day >= latest.day - RECENT_DAYS])
    verified = _hours_that_count(job.manifest, counted)
    needed = {each.run for each in (*verified, latest)}
    let_go = {each.run for each in issues if each.day == latest.day} - needed
    issues = tuple(
        each.model_copy(update={"hours_delay": None}) if each.run in let_go else each for each in issues
    )
    job.transaction.change(issues=issues)
    earlier = [each for each in verified if each.day < latest.day]
    span = range(latest.day - RECENT_DAYS, latest.day + 1)
    return hourly_scores(_hour_tallies(job.store, job.settings, days, earlier, span))


def _hours_that_count(manifest: Manifest, issues: Sequence[Issue]) -> list[Issue]:
    """Of a day's issues, the last that was made from its earliest hour."""
    kept = [each for each in issues if has_hours(manifest, each)]
    kept.sort(key=lambda each: -(each.hours_delay or 0))
    return list({each.day: each for each in kept}.values())


def has_hours(manifest: Manifest, issue: Issue) -> bool:
    return issue.hours_delay is not None and issue.hours_path not in manifest.damaged


def read_hours(store: Store, issue: Issue) -> pd.DataFrame:
    return read_table(store.url(issue.hours_path)).to_pandas()


def _hour_tallies(
    store: Store, settings: Settings, days: DailyDataset, issues: Sequence[Issue], span: range
) -> Iterator[pd.DataFrame]:
    """Each issue's hours on the days of `span`, by pollutant, against the readings as they are now."""
    if not (issues := [each for each in issues if each.day < span.stop and each.last_day >= span.start]):
        return
    sites, standard = pd.Index(days.summary["site"].unique()), get_standard(settings.standard)
    wanted = {f"{pollutant}.hours" for pollutant in days.pollutants(settings)}
    panel = days.grids.panel(list(sites), span, wanted.__contains__)
    for issue in issues:
        for pollutant, rows in of_standard(read_hours(store, issue), standard).groupby("pollutant"):
            site = sites.get_indexer(rows["site"])
            hour = rows["time"].to_numpy().astype("datetime64[h]").astype(np.int64) - span.start * 24
            known = (site >= 0) & (hour >= 0) & (hour < len(span) * 24)
            observed = hours_of(panel, pollutant)[site[known], hour[known]]
            yield hourly_tally(rows[known].assign(observed=observed))


def verify_period(settings: Settings, period: Period, out: str) -> None:
    """Score the forecasts for `period` against the store's readings as they are now; write FILES to `out`.

    Refreshes are scored apart. The store is only read.
    """
    store = Store(settings.store)
    settings, manifest = settings_as_trained(store, settings), store.require()
    standard, first, last = settings.published_standard, day_number(period.first), day_number(period.last)
    nothing = f"the store issued no forecast for {period.first} to {period.last}"
    card, left_out = Scorecard(standard), 0
    issues = [
        each for each in issues_that_count(manifest.issues) if each.day <= last and each.last_day >= first
    ]
    if not issues:
        raise InputError(nothing)
    with scratch_in(out) as scratch:
        days = _observed_days(store, manifest, settings, scratch)
        for _, of_day in groupby(with_observations(store, days, issues, standard), lambda pair: pair[0].day):
            frames = [rows[rows["date"].between(*to_dates([first, last]))] for _, rows in of_day]
            issued = last_issued(frames)
            if len(refreshed := of_standard(last_issued(frames, refreshes=True), standard)):
                card.refreshes.append(tally(refreshed))
            rows = of_standard(issued, standard)
            left_out += len(issued) - len(rows)
            if len(rows):
                card.add(rows, with_overrides(bulletin(rows, standard), manifest.overrides, standard))
        hourly = _hours_that_count(manifest, issues)
        for start in range(first, last + 1, RECENT_DAYS):
            month = range(start, min(start + RECENT_DAYS, last + 1))
            card.hour_tallies += _hour_tallies(store, settings, days, hourly, month)
    if left_out:
        notice(
            f"Left out {left_out:,} forecasts that were issued under another standard than {standard.name}."
        )
    if not card.bulletins:
        raise InputError(nothing)
    tables, when = card.publish(out), f"{period.first} to {period.last}"
    page = score_page("Verification", when, [store.root], settings, card.total, tables, days.simulated)
    write_bytes(f"{out}/report.html", page.encode())
    written = [name for name in FILES if card.hour_tallies or name != "hourly_scores.csv"]
    notice(f"Wrote {', '.join(written)} to {out}")


def _observed_days(store: Store, manifest: Manifest, settings: Settings, scratch: str) -> DailyDataset:
    """A daily table under `scratch`, since the store's own may be behind and cannot be written."""
    settings = settings.model_copy(update={"outlook": (), "weather": None})
    readings = sound_readings(store, manifest, settings)
    no_outlooks = read_outlooks(LocalExecutor(), readings.network, scratch, settings)
    sources, table = Sources(readings, no_outlooks, manifest.reviews), DailyCache(scratch, "tile", Index())
    with Workers(settings.master) as workers:
        return updated_days(workers.mapper, table, sources, settings, scratch, None)
