"""The main job, and its steps one at a time. Each returns the exit status."""

from collections.abc import Sequence

from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.pipeline import clock
from airspark.pipeline.daily.dataset import DailyDataset
from airspark.pipeline.operations.ingest import find_inputs, replace_deliveries
from airspark.pipeline.operations.job import Job, start
from airspark.pipeline.operations.publish import issue_forecast, republish
from airspark.pipeline.operations.serving import add_version, train_candidate
from airspark.pipeline.operations.trained import settings_as_trained
from airspark.store.layout import Store
from airspark.store.manifest import Decision


def run(patterns: Sequence[str], settings: Settings, as_of: str | None = None) -> int:
    """Make `patterns` the store's whole input, then train, forecast and report, in one commit."""
    sources = find_inputs(patterns, settings)
    with start("run", settings) as job:
        if job.manifest.incremental:
            raise InputError(
                f"`ingest` or `nightly` has added to {job.store.root}, and `run` would withdraw those "
                "deliveries: use `ingest`, `train` and `forecast`, or another --store"
            )
        if job.manifest.held:
            raise InputError(f"a rollback holds {job.store.root}: run `airspark models rollback --release`")
        until = clock.issue_day(as_of, settings)
        replace_deliveries(job, sources)
        job.transaction.change(serving={}, decisions={})
        days, issue_day = _days(job, until)
        days.require_whole()
        _train(job, days, issue_day)
        issue_forecast(job, days, issue_day, as_of)
    return job.summary.status


def train_step(settings: Settings, as_of: str | None = None) -> int:
    Store(settings.store).require(tables=False)
    with start("train", settings) as job:
        _train(job, *_days(job, clock.issue_day(as_of, settings)))
        job.transaction.commit()
        state = "held back by the rollback" if job.manifest.held else "serving"
        notice(f"Trained version {job.summary.version}, now {state}.")
    return job.summary.status


def forecast_step(settings: Settings, as_of: str | None = None) -> int:
    settings = settings_as_trained(Store(settings.store), settings)
    with start("forecast", settings, "publish") as job:
        issue_forecast(job, *_days(job, clock.issue_day(as_of, settings)), as_of)
    return job.summary.status


def report_step(settings: Settings) -> int:
    with start("report", settings_as_trained(Store(settings.store), settings), "publish") as job:
        if not job.manifest.published:
            raise InputError(f"the store {job.store.root} has no forecast yet: run `airspark forecast`")
        republish(job, job.manifest.published)
    return job.summary.status


def _days(job: Job, until: int | None) -> tuple[DailyDataset, int]:
    days = job.days(until)
    if until is not None:
        return days, until
    issue_day = clock.latest_issue_day(days, job.settings)
    return days if issue_day == days.issue_day() else job.days(issue_day), issue_day


def _train(job: Job, days: DailyDataset, issue_day: int) -> None:
    """Training by hand skips the gate: it is how an operator overrules it."""
    candidate = train_candidate(job, days, issue_day)
    reason = f"trained by `{job.summary.command}`, with no gate"
    decisions = {
        name: Decision(outcome="accepted", reason=reason, gated=False, skill=model.skill)
        for name, model in candidate.models.items()
    }
    add_version(job, candidate, decisions)
