"""The scheduled job. It publishes a forecast whatever else goes wrong, and says what did."""

from airspark.config import Settings
from airspark.console import log_crash, notice
from airspark.errors import InputError
from airspark.pipeline import clock
from airspark.pipeline.daily.dataset import DailyDataset
from airspark.pipeline.operations.gate import count_refusal, gate
from airspark.pipeline.operations.ingest import add_changed, commit_deliveries, find_inputs
from airspark.pipeline.operations.job import Job, explain, start
from airspark.pipeline.operations.past_night import is_past, make_up_night
from airspark.pipeline.operations.publish import issue_forecast
from airspark.pipeline.operations.serving import add_version, train_candidate
from airspark.readers.sources import Source
from airspark.store.manifest import Decision

SUSPECTS_NAMED = 10


def nightly(settings: Settings, as_of: str | None = None) -> int:
    """Ingest what is new, retrain, gate, forecast, verify and publish. Returns the exit status."""
    if not settings.timezone:
        raise InputError(
            '`nightly` needs the network\'s time zone in its config, as in timezone = "Europe/Madrid"'
        )
    if not settings.inputs:
        raise InputError('`nightly` needs its files in its config, as in inputs = ["/data/inbox"]')
    as_of = as_of or "now"
    with start("nightly", settings) as job:
        issue_day = clock.issue_day(as_of, settings)
        assert issue_day is not None
        ingest_inputs(job)
        days = job.days(issue_day)
        if as_of != "now" and is_past(job, issue_day):
            make_up_night(job, days, issue_day, as_of)
        else:
            retrain(job, days, issue_day)
            _report_refusals(job)
            issue_forecast(job, days, issue_day, as_of)
    return job.summary.status


def ingest_inputs(job: Job) -> None:
    found: dict[str, Source] = {}
    for pattern in job.settings.inputs:
        try:
            found |= {source.path: source for source in find_inputs([pattern], job.settings)}
        except InputError as error:
            job.set_aside(pattern, str(error))
    for failure in add_changed(
        job, sorted(found.values(), key=lambda source: (source.modified, source.path))
    ):
        job.set_aside(failure.path, failure.message)
    if not job.manifest.deliveries and not job.manifest.broken_entries:
        raise InputError(f"no readings could be read from {', '.join(job.settings.inputs)}")
    # Committed before training, because a feed may overwrite today's file tomorrow.
    commit_deliveries(job)


def retrain(job: Job, days: DailyDataset, issue_day: int) -> None:
    """Train a version and put it to the gate. A failure is a warning."""
    try:
        candidate = train_candidate(job, days, issue_day)
        decisions = gate(job, days, candidate)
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
        add_version(job, candidate, decisions)


def _report_refusals(job: Job) -> None:
    for pollutant, decision in job.summary.decisions.items():
        if decision.outcome == "refused":
            job.warn(f"The new {pollutant} model was turned down: {decision.reason}.")
        elif decision.outcome != "failed":
            notice(f"The new {pollutant} model was {decision.outcome}: {decision.reason}.")
        if decision.refusals >= job.settings.nightly.max_refusals:
            paths = list(decision.suspects.values())
            more = f" and {len(paths) - SUSPECTS_NAMED} more" if len(paths) > SUSPECTS_NAMED else ""
            job.warn(
                f"No new {pollutant} model has passed in {decision.refusals} tries. Suspect deliveries: "
                f"{', '.join(paths[:SUSPECTS_NAMED]) or 'none'}{more}. Retract a bad one with "
                "`airspark ingest --withdraw FILE`, or accept them with `airspark train --config FILE.toml`.",
                stale=True,
            )
