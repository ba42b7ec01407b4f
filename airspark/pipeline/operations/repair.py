"""The `repair` command."""

from contextlib import suppress

from airspark.config import Settings
from airspark.console import notice
from airspark.errors import AirsparkError
from airspark.pipeline.operations.job import Job, start
from airspark.pipeline.operations.mend import sources_of
from airspark.pipeline.operations.nightly import retrain
from airspark.pipeline.operations.trained import settings_as_trained
from airspark.store.damage import held_parts
from airspark.store.layout import Store
from airspark.store.rebuild import RECOVERED, RebuiltStore
from airspark.store.transaction import begin


def repair(settings: Settings, accept_loss: bool = False) -> int:
    """Rebuild the manifest, mend damaged files, and train again if the serving model is one of them.

    Returns 3 if some readings cannot be mended, unless `accept_loss` gives them up.
    """
    with begin(RebuiltStore(settings.store), "work") as transaction:
        transaction.commit()
    with suppress(AirsparkError):  # The store may have no model to take the settings from.
        settings = settings_as_trained(Store(settings.store), settings)
    with start("repair", settings) as job:
        job.check(held_parts(job.manifest))
        job.check_outlooks()
        if accept_loss:
            _give_up(job)
        before = job.transaction.committed
        sites = len(job.readings.sites)
        job.transaction.commit()
        if sites and (lost := set(before.serving.values()) - set(job.manifest.serving.values())):
            issue_day = before.version(max(lost)).issue_day
            retrain(job, job.days(issue_day), issue_day)
            job.transaction.commit()
        _report(job, sites)
    return job.summary.status


def _give_up(job: Job) -> None:
    """Keep what is sound of each damaged delivery. It is read again if its file ever returns."""
    manifest = job.manifest
    broken = {entry.delivery.hash: entry.delivery for entry in manifest.broken_entries}
    job.change_parts({key: manifest.sound_parts(delivery) for key, delivery in broken.items()})
    log = [
        e.model_copy(update={"read_with": ""}) if e.delivery.hash in broken else e for e in job.manifest.log
    ]
    job.transaction.change(log=tuple(log), seen={} if broken else manifest.seen)
    if broken:
        job.warn(f"Gave up the damaged readings of {sources_of(list(broken.values()))}.")


def _report(job: Job, sites: int) -> None:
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
