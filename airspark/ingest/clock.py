"""The clock and the dates that users give: which day a forecast is issued on, and which are scored."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from airspark.air.calendar import day_number, to_date
from airspark.config import Settings
from airspark.console import notice, warn
from airspark.errors import InputError
from airspark.ingest.dataset import DailyDataset

_FURTHEST_AHEAD = timedelta(hours=14)  # of UTC


@dataclass(frozen=True)
class Period:
    """The days to forecast, and the days between trainings (None for just one)."""

    first: date
    last: date
    refit: int | None = None

    @classmethod
    def parse(cls, first: str, last: str, refit: str = "never") -> "Period":
        every = re.fullmatch(r"never|([1-9]\d*)d?", refit.strip().lower())
        if not every:
            raise InputError(f"--refit is {refit!r}; write `never`, or days such as 30d")
        since, until = parse_date("--from", first), parse_date("--to", last)
        if since > until:
            raise InputError(f"--from {since} is after --to {until}")
        return cls(since, until, int(every[1]) if every[1] else None)

    @property
    def issue_days(self) -> range:
        """From the eve of the first day, whose training sees all before it, to the eve of the last."""
        return range(day_number(self.first) - 1, day_number(self.last))


def parse_date(option: str, text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{option} is {text!r}; write a date such as 2024-06-30") from None


def parse_date_or_time(option: str, text: str, examples: str) -> date | datetime:
    kind = date if len(text.strip()) <= len("2024-06-30") else datetime
    try:
        return kind.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{option} is {text!r}; write {examples}") from None


def now() -> datetime:
    return datetime.now(UTC)


def local_now(settings: Settings) -> datetime:
    return now().astimezone(ZoneInfo(settings.timezone) if settings.timezone else None)


def issue_day(as_of: str | None, settings: Settings) -> int | None:
    """A date is itself the issue day; a time or `now` gives the latest day whose issue hour has passed."""
    if as_of is None:
        return None
    if as_of == "now" and not settings.timezone:
        notice("The config names no `timezone`, so `now` is this machine's local time.")
    asked = _day_issued_by(_moment(as_of, settings), settings)
    latest = _day_issued_by(_latest_time(settings), settings)
    if asked > latest:
        warn(f"The issue time of {to_date(asked)} has not come, so the issue day is {to_date(latest)}.")
    return min(asked, latest)


def latest_issue_day(days: DailyDataset, settings: Settings) -> int:
    """The readings' last day, unless its issue time has not come: 18 hours make a day valid, but not over."""
    last, by_clock = days.issue_day(), _day_issued_by(_moment("now", settings), settings)
    # With no `timezone`, this machine's clock may be behind the network's.
    if last > by_clock and not settings.timezone and _has_issue_hour(days, last, settings):
        by_clock = _day_issued_by(_latest_time(settings), settings)
    return min(last, by_clock)


def hours_past_issue(day: int, as_of: str | None, settings: Settings) -> int:
    """How many hours after the issue time of `day` may be known, up to 23."""
    known_until = _latest_time(settings)
    if as_of is not None:
        known_until = min(known_until, _moment(as_of, settings))
    hours = (known_until - _issue_time(to_date(day), settings)) // timedelta(hours=1)
    return max(0, min(hours, 23))


def _has_issue_hour(days: DailyDataset, day: int, settings: Settings) -> bool:
    """Whether any monitor has read the hour that ends at the issue time of `day`."""
    sites = list(days.summary["site"].unique())
    columns = days.grids.panel(sites, range(day, day + 1), lambda name: name.endswith(".hours")).columns
    return any(np.isfinite(hours[..., settings.issue_hour - 1]).any() for hours in columns.values())


def _moment(as_of: str, settings: Settings) -> datetime:
    """In standard time. A date stands for its issue time."""
    when = local_now(settings) if as_of == "now" else _parse(as_of)
    return _standard_time(when, settings) if isinstance(when, datetime) else _issue_time(when, settings)


def _latest_time(settings: Settings) -> datetime:
    """The clock in standard time. A network with no `timezone` may lie in the zone that is furthest ahead."""
    return _moment("now", settings) if settings.timezone else now().replace(tzinfo=None) + _FURTHEST_AHEAD


def _issue_time(day: date, settings: Settings) -> datetime:
    return datetime.combine(day, time()) + timedelta(hours=settings.issue_hour)


def _day_issued_by(moment: datetime, settings: Settings) -> int:
    return day_number((moment - timedelta(hours=settings.issue_hour)).date())


def _parse(as_of: str) -> date:
    when = parse_date_or_time("--as-of", as_of, "2024-06-30, 2024-06-30T11:00 or now")
    if not 1900 <= when.year <= now().year + 1:
        raise InputError(f"--as-of is {as_of!r}, which is not between 1900 and next year")
    return when


def _standard_time(when: datetime, settings: Settings) -> datetime:
    """Monitoring days ignore summer time. A time with no offset is standard time already."""
    if when.tzinfo and settings.timezone:
        when = when.astimezone(ZoneInfo(settings.timezone))
    return when.replace(tzinfo=None) - (when.dst() or timedelta())
