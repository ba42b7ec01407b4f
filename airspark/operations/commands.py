"""The commands that train and forecast, step by step. Each returns the exit status."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from airspark.air.calendar import to_date
from airspark.config import Settings
from airspark.console import log_crash, named, notice
from airspark.errors import AirsparkError, InputError
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.ingest.outlooks import update_outlooks
from airspark.ingest.weather import fetch_weather
from airspark.operations import ingest
from airspark.operations.gate import count_refusal, gate
from airspark.operations.issue import issue_forecast
from airspark.operations.job import Job, Summary, check_records, explain, start
from airspark.operations.publish import last_publication, publish_and_print
from airspark.operations.report_data import gather_again
from airspark.operations.serving import add_version, rebuild_serving, train_candidate
from airspark.operations.versions import settings_as_trained
from airspark.readers.sources import Source
from airspark.store.damage import RECOVERED, RebuiltStore, share_in_turn
from airspark.store.layout import Store
from airspark.store.manifest import Decision, parts_of
from airspark.store.transaction import begin

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def run(patterns: Sequence[str], settings: Settings, as_of: str | None = None) -> int:
    """Make `patterns` the store's whole input, then train, forecast and report, in one commit."""
    with start("run", settings) as job:
        until = clock.issue_day(as_of, settings)
        sources = job.log.sources = ingest.find_inputs(patterns, settings) if patterns else []
        if job.manifest.incremental:
            raise InputError(
                f"`ingest` or `nightly` has added to {job.store.root}, and `run` would withdraw those "
                "deliveries: use `ingest`, `train` and `forecast`, or another --store"
            )
        if job.manifest.held:
            raise InputError(f"a rollback holds {job.store.root}: run `airspark models rollback --release`")
        _ = job.cluster  # The training needs it, so a bad `master` is refused before any file is read.
        ingest.replace_deliveries(job, sources)
        job.transaction.change(serving={}, decisions={})
        add_outlooks(job, until)
        days, issue_day = _days(job, until)
        days.require_whole()
        _train_without_gate(job, days, issue_day, "accepted", "trained by `run`, with no gate")
        issue_forecast(job, days, issue_day, as_of)
    return job.summary.status


def train_step(settings: Settings, as_of: str | None = None) -> int:
    Store(settings.store).require(tables=False)
    with start("train", settings) as job:
        until = clock.issue_day(as_of, settings)
        commit_outlooks(job, until)
        days, issue_day = _days(job, until)
        # Training by hand is how an operator overrules the gate.
        _train_without_gate(job, days, issue_day, "accepted", "trained by `train`, with no gate")
        job.transaction.commit()
        state = "held back by the rollback" if job.manifest.held else "serving"
        notice(f"Trained version {job.summary.version}, now {state}.")
    return job.summary.status


def forecast_step(settings: Settings, as_of: str | None = None) -> int:
    settings = settings_as_trained(Store(settings.store), settings)
    with start("forecast", settings, "publish") as job:
        until = clock.issue_day(as_of, settings)
        add_outlooks(job, until, trains=False)
        days, issue_day = _days(job, until)
        issue_forecast(job, days, issue_day, as_of, from_latest_hour=True)
    return job.summary.status


def report_step(settings: Settings) -> int:
    with start("report", settings_as_trained(Store(settings.store), settings), "publish") as job:
        publication = last_publication(job)
        report, files = gather_again(job, publication)
        publish_and_print(job, report, files, publication)
    return job.summary.status


def add_outlooks(job: Job, until: int | None, trains: bool = True) -> None:
    """Fetch the weather up to the issue day, and log the outlook files that are new."""
    job.require_readings()
    for warning in fetch_weather(job.readings, job.settings, until, trains=trains):
        job.warn(warning)
    job.failed_outlooks = update_outlooks(job.archive, job.readings.network, job.settings)
    job.check_outlooks(share_in_turn(job.archive.held, clock.now().toordinal()))


def commit_outlooks(job: Job, until: int | None) -> None:
    """New outlooks are committed before the training, which may fail while a feed overwrites its file."""
    before = job.manifest.outlooks
    add_outlooks(job, until)
    if job.manifest.outlooks != before:
        job.transaction.commit()


def _days(job: Job, until: int | None) -> tuple[DailyDataset, int]:
    """The daily table and the issue day, which without `until` follows from the readings and the clock."""
    days = job.days(until)
    if until is not None:
        return days, until
    issue_day = clock.latest_issue_day(days, job.settings)
    if issue_day != days.issue_day():
        days = job.days(issue_day)
    return days, issue_day


def _train_without_gate(
    job: Job, days: DailyDataset, issue_day: int, outcome: Literal["accepted", "held"], reason: str
) -> None:
    candidate = train_candidate(job, days, issue_day)
    decisions = {
        name: Decision(outcome=outcome, reason=reason, gated=False, skill=model.skill)
        for name, model in candidate.models.items()
    }
    add_version(job, issue_day, candidate, decisions)


def nightly(settings: Settings, as_of: str | None = None) -> int:
    return run_night(settings, as_of).status


def run_night(settings: Settings, as_of: str | None = None, spark: "SparkSession | None" = None) -> Summary:
    """Ingest what is new, retrain, gate, forecast, verify and publish."""
    if not settings.timezone:
        raise InputError(
            '`nightly` needs the network\'s time zone in its config, as in timezone = "Europe/Madrid"'
        )
    if not (settings.inputs or settings.input_tables):
        raise InputError(
            '`nightly` needs its files in its config, as in inputs = ["/data/inbox"], or a table'
        )
    as_of = as_of or "now"
    with start("nightly", settings, spark=spark) as job:
        issue_day = clock.issue_day(as_of, settings)
        assert issue_day is not None
        ingest_inputs(job)
        commit_outlooks(job, issue_day)
        days = job.days(issue_day)
        if as_of != "now" and is_past(job, issue_day):
            make_up_night(job, days, issue_day, as_of)
        else:
            retrain(job, days, issue_day)
            _report_refusals(job)
            issue_forecast(job, days, issue_day, as_of)
    return job.summary


def ingest_inputs(job: Job) -> None:
    found: dict[str, Source] = {}
    for pattern in job.settings.inputs:
        try:
            found |= {source.path: source for source in ingest.find_inputs([pattern], job.settings)}
        except InputError as error:
            job.set_aside(pattern, str(error))
    oldest_first = sorted(found.values(), key=lambda source: (source.modified, source.path))
    for failure in ingest.add_changed(job, oldest_first):
        job.set_aside(failure.path, failure.message)
    problems = ingest.update_tables(job)
    if not job.manifest.deliveries and not job.log.broken():
        inputs = [*job.settings.inputs, *(table.name for table in job.settings.input_tables)]
        raise InputError("\n".join([f"no readings could be read from {', '.join(inputs)}", *problems]))
    for problem in problems:
        job.warn(f"A table's readings stay as they were last read: {problem}", stale=True)
    # Committed before training, because a feed may overwrite today's file tomorrow.
    ingest.commit_deliveries(job)


def retrain(job: Job, days: DailyDataset, issue_day: int) -> None:
    """Train a version and put it to the gate. A failure is a warning."""
    try:
        candidate = train_candidate(job, days, issue_day)
        decisions = gate(job, days, candidate.models)
    except Exception as error:
        log_crash("Training failed.", error)
        serving = [name for name in job.manifest.serving if name in (job.settings.pollutants or [name])]
        failed = Decision(outcome="failed", reason=explain(error))
        job.summary.decisions = {name: count_refusal(job, name, failed) for name in serving}
        job.transaction.change(decisions=job.manifest.decisions | job.summary.decisions)
        answer = "the last good model" if serving else "fallbacks"
        job.warn(
            f"Training failed ({failed.reason}), so the forecast comes from {answer}.", stale=not serving
        )
    else:
        add_version(job, issue_day, candidate, decisions)


def _report_refusals(job: Job) -> None:
    for pollutant, decision in job.summary.decisions.items():
        if decision.outcome == "refused":
            job.warn(f"The new {pollutant} model was turned down: {decision.reason}.")
        elif decision.outcome != "failed":
            notice(f"The new {pollutant} model was {decision.outcome}: {decision.reason}.")
        if decision.refusals >= job.settings.nightly.max_refusals:
            job.warn(
                f"No new {pollutant} model has passed in {decision.refusals} tries. Suspect deliveries: "
                f"{named(list(decision.suspects.values())) or 'none'}. Retract a bad one with "
                "`airspark ingest --withdraw FILE`, or accept them with `airspark train --config FILE.toml`.",
                stale=True,
            )


def is_past(job: Job, issue_day: int) -> bool:
    """Whether the publication or a serving model is of a later night."""
    manifest = job.manifest
    trained = [manifest.version(number).issue_day for number in manifest.serving.values()]
    return _is_overtaken(job, issue_day, [*trained, *(issue.day for issue in manifest.issues[-1:])])


def make_up_night(job: Job, days: DailyDataset, issue_day: int, as_of: str) -> None:
    """Train and forecast as that night would have, and leave the newer model and forecast in place."""
    decisions = job.manifest.decisions
    _train_without_gate(job, days, issue_day, "held", "trained for a past night")
    job.transaction.change(decisions=decisions)
    version = job.manifest.versions[-1]
    job.transaction.assume(serving=dict.fromkeys(version.decisions, version.number))
    with job.transaction.publishing():
        published = [issue.day for issue in job.manifest.issues[-1:]]
        is_old = _is_overtaken(job, issue_day, published)
        issue_forecast(job, days, issue_day, as_of, publish=not is_old)
    if is_old:
        job.summary.issue_day = to_date(issue_day)
        notice(
            f"Kept the forecast of {to_date(issue_day)}, which `export forecasts` and `verify` include. "
            f"That of {to_date(published[0])} is newer, and stays published."
        )


def _is_overtaken(job: Job, issue_day: int, days: list[int]) -> bool:
    """A day in the future is a slip of the hand, and must not block every night up to it."""
    today = clock.issue_day("now", job.settings) or issue_day
    return any(issue_day < day <= today + 1 for day in days)


def repair(settings: Settings, accept_loss: bool = False) -> int:
    """Rebuild the manifest, mend damaged files, and rebuild the serving versions if they need it.

    Returns 3 if some readings cannot be mended, unless `accept_loss` gives them up.
    """
    with begin(RebuiltStore(settings.store), "work") as transaction:
        transaction.commit()
    with suppress(AirsparkError):  # The store may have no model to take the settings from.
        settings = settings_as_trained(Store(settings.store), settings)
    with start("repair", settings) as job:
        for text in check_records(job.transaction, every_issue=True):
            job.warn(text)
        job.check(parts_of(job.log.held))
        job.check_outlooks(parts_of(job.archive.held))
        if settings.input_tables and any(each.table for each in job.log.broken()):
            for problem in ingest.update_tables(job):
                job.warn(problem, stale=True)
        if accept_loss:
            job.log.give_up()
        sites = len(job.readings.sites)
        job.transaction.commit()
        rebuild_serving(job)
        _describe_store(job, sites)
    return job.summary.status


def _describe_store(job: Job, sites: int) -> None:
    manifest = job.manifest
    notice(
        f"{job.store.root} holds {len(manifest.deliveries):,} deliveries of {sites:,} sites, "
        f"{len(manifest.versions)} model versions and {len(manifest.issues):,} issued forecasts."
    )
    if recovered := sum(delivery.format == RECOVERED for delivery in manifest.deliveries):
        notice(
            f"{recovered:,} deliveries were recovered from their readings alone. Their files may count as "
            "new if they are ingested again, so keep withdrawn ones out of the inbox."
        )
