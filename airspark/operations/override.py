"""An operator's own word: `override` on an area's day, and `readings` on some readings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from difflib import get_close_matches
from zipfile import BadZipFile

import pandas as pd

from airspark.air.calendar import day_number
from airspark.air.plausibility import EVERY_SITE, Review, Verdict
from airspark.air.standards import Standard
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest import clock
from airspark.ingest.clock import parse_date_or_time
from airspark.operations import publish
from airspark.operations.job import Job, start
from airspark.operations.versions import settings_as_trained
from airspark.publish.bulletin import standing_overrides
from airspark.readers.sources import as_utf8
from airspark.report.data import ReportData
from airspark.store.files import read_bytes
from airspark.store.layout import Store
from airspark.store.manifest import PUBLISHED, Override, Publication

LONGEST_TEXT = 2000
_AREAS_LISTED = 8
_DONE = {"confirm": "Confirmed", "reject": "Rejected", "reset": "Left to the checks"}


def override(
    settings: Settings,
    area: str,
    day: date,
    name: str,
    note: str = "",
    category: str | None = None,
    aqi: int | None = None,
    value: float | None = None,
    pollutant: str | None = None,
    clear: bool = False,
) -> int:
    """Record one of `category`, `aqi` or `value` for an area and day, or `clear` it, and publish again.

    `value` is a concentration of `pollutant`, by default the area's main one. Returns the exit status.
    """
    if [category, aqi, value, clear or None].count(None) != 3:
        raise InputError("give one of --category, --aqi, --value and --clear")
    if not name.strip() or not (note.strip() or clear):
        raise InputError("an override needs the forecaster's --name, and a --note that says why")
    if max(len(name), len(note)) > LONGEST_TEXT:
        raise InputError(f"--name and --note may each have up to {LONGEST_TEXT} characters")
    with start("override", settings_as_trained(Store(settings.store), settings), "publish") as job:
        published = publish.last_publication(job)
        report, files = _as_published(job, published)
        record = Override(
            area=area,
            day=day_number(day),
            issue_day=day_number(report.issue_day),
            made=report.run.published.isoformat(timespec="seconds"),
            name=as_utf8(name.strip()),
            note=as_utf8(note.strip()),
        )
        standing = standing_overrides(job.manifest.overrides)
        # One whose area has left the bulletin can still be cleared.
        if clear and (area, record.day) in standing:
            said = "the override is cleared"
        else:
            row = _row(report.bulletin, area, day)
            fields = {"area": row["area"], "model_warning": row["model_warn_category"]}
            if not clear:
                main = pollutant or row["model_pollutant"]
                fields |= _judged(job.settings, report.standard, main, category, aqi, value)
            elif not row["forecaster"]:
                raise InputError(f"{row['area']} has no override on {day}")
            record = record.model_copy(update=fields)
            said = f"{record.category or 'the override is cleared'} (the model says {row['model_category']})"
        job.transaction.change(overrides=(*job.manifest.overrides, record))
        publish.publish_report(job, report, files, published)
        notice(f"{record.area!r} on {day}: {said}.")
    return job.summary.status


def _as_published(job: Job, published: Publication) -> tuple[ReportData, publish.Files]:
    folder = job.store.url(PUBLISHED, published.run)
    try:
        report = publish.unpack(read_bytes(f"{folder}/{publish.SNAPSHOT}"))
        files = {name: read_bytes(f"{folder}/{name}") for name in published.files}
    except (FileNotFoundError, BadZipFile, KeyError, ValueError):
        from airspark.operations.report_data import gather_again  # which is slow to import

        notice("The last publication is of an earlier release, or damaged, so Spark starts to make it again.")
        report, files = gather_again(job, published)
        return publish.with_bulletin(job, report), files
    return replace(report, run=replace(report.run, published=clock.local_now(job.settings))), files


def _row(bulletin: pd.DataFrame, area: str, day: date) -> pd.Series:
    known, folded = list(bulletin["area"].unique()), area.strip().casefold()
    matches = [area] if area in known else [each for each in known if each.casefold() == folded]
    if len(matches) != 1:
        near = known if len(known) <= _AREAS_LISTED else get_close_matches(area, known, _AREAS_LISTED, 0)
        raise InputError(f"the bulletin has no area {area!r}; it has {', '.join(map(repr, near)) or 'none'}")
    rows = bulletin[bulletin["area"] == matches[0]].set_index("date")
    if pd.Timestamp(day) not in rows.index:
        raise InputError(
            f"the bulletin runs from {rows.index[0]:%Y-%m-%d} to {rows.index[-1]:%Y-%m-%d}, not {day}"
        )
    return rows.loc[pd.Timestamp(day)]


def _judged(
    settings: Settings,
    standard: Standard,
    pollutant: str,
    category: str | None,
    aqi: int | None,
    value: float | None,
) -> dict[str, object]:
    """The override's fields that follow from what the forecaster gave."""
    if pollutant not in standard.rules:
        raise InputError(f"--pollutant must be one of {', '.join(standard.rules)}, not {pollutant!r}")
    if value is not None:
        if not 0 <= value <= 1e6:
            raise InputError(f"--value is {value}, which is no concentration")
        level, number = int(standard.level(pollutant, value)), float(standard.aqi(pollutant, value))
        aqi = None if math.isnan(number) else int(number)
    elif aqi is not None:
        if (level := standard.level_of_index(aqi)) < 0:
            raise InputError(f"{aqi} is no index of the standard {standard.name}: give a --category")
    else:
        levels = {name.casefold(): level for level, name in enumerate(standard.names)}
        if (level := levels.get(str(category).strip().casefold(), -1)) < 0:
            raise InputError(f"--category is {category!r}; write one of: {', '.join(standard.names)}")
    lowest = [0.0, *standard.category_floors(pollutant)][level] if value is None else value
    alert = bool(lowest >= settings.event_threshold(pollutant))
    return {
        "category": standard.names[level],
        "aqi": aqi,
        "value": value,
        "pollutant": pollutant,
        "alert": alert,
    }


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
