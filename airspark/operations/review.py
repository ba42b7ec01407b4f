"""`airspark readings`: an operator's word on some readings."""

from collections.abc import Sequence
from datetime import datetime, time

from airspark.air.plausibility import EVERY_SITE, Review, Verdict
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.clock import parse_date_or_time
from airspark.operations.job import start
from airspark.operations.versions import settings_as_trained
from airspark.store.layout import Store

_DONE = {"confirm": "Confirmed", "reject": "Rejected", "reset": "Left to the checks"}


def review(
    settings: Settings, verdict: Verdict, site: str, first: str, last: str, pollutants: Sequence[str]
) -> int:
    """Record a verdict on a site's readings of `pollutants`, or of all. Later runs apply it."""
    since, until = _hour("--from", first, time(0)), _hour("--to", last, time(23))
    if since > until:
        raise InputError(f"--from {first} is after --to {last}")
    if (store := Store(settings.store)).require(tables=False).versions:
        settings = settings_as_trained(store, settings)  # for its sites table
    with start("readings", settings) as job:
        network = job.readings.network
        site = network.owners.get(site, site)
        if site != EVERY_SITE and site not in network.rows:
            raise InputError(f"the store has no site {site!r}: use an id from suspects.csv or monitors.csv")
        added = Review(verdict=verdict, site=site, pollutants=tuple(pollutants), first=since, last=until)
        job.transaction.change(reviews=(*job.manifest.reviews, added))
        job.transaction.commit()
    notice(
        f"{_DONE[verdict]}: {', '.join(pollutants) or 'every pollutant'} at "
        f"{'every site' if site == EVERY_SITE else site}, from {since:%Y-%m-%d %H:%M} to "
        f"{until:%Y-%m-%d %H}:59. Run `airspark forecast` to publish without waiting for tonight."
    )
    return job.summary.status


def _hour(option: str, text: str, of_a_day: time) -> datetime:
    when = parse_date_or_time(option, text, "2024-06-30 or 2024-06-30T23:00")
    if not isinstance(when, datetime):
        return datetime.combine(when, of_a_day)
    if when.tzinfo:
        raise InputError(f"{option} is {text!r}; write the site's standard time, with no offset")
    return when.replace(minute=0, second=0, microsecond=0)
