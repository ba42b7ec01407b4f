"""Holidays and festivals: their dates, and the correction that learns what they do to the air."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from airspark.air.calendar import day_number, to_date
from airspark.config import Settings
from airspark.errors import InputError
from airspark.models.examples import Examples, Rows
from airspark.models.forecaster import Arrays, Learner, Seed

_FIREWORKS = re.compile("^(Chinese |Lunar )?New Year|^Independence Day|Diwali|Deepavali")
_FIREWORKS_SHARE = 0.5  # of a forecast's excess over the site's usual level, after a jump on such a day
_JUMP = (1, 3)  # standard deviations of a day's change: from no sign of fireworks to a sure one
_SAME_YEAR = 180  # days either way
_STANDARD_ERRORS = 2  # a smaller effect is taken for weather


class Calendar(NamedTuple):
    """By day number."""

    names: Mapping[int, str]  # of each holiday, and of its eve and the day after
    days_off: frozenset[int]
    fireworks: frozenset[int]

    @classmethod
    def of(cls, settings: Settings, days: range) -> "Calendar":
        """The years around `days`. Only the driver calls this, since `holidays` is slow to import."""
        years = range(to_date(days.start).year - 1, to_date(days.stop).year + 2)
        named, days_off = _public_holidays(settings, years)
        own = {day_number(day): name for name, dates in settings.holidays.items() for day in dates}
        named |= own
        names = dict.fromkeys(days_off, "a day off")
        names |= {day + 1: f"the day after {name}" for day, name in named.items()}
        names |= {day - 1: f"the eve of {name}" for day, name in named.items()}
        fireworks, first = set(own), 0
        for day, name in sorted(named.items()):
            first = first if named.get(day - 1) == name else day
            names[day] = name if day == first else f"day {day - first + 1} of {name}"
            if day == first and _FIREWORKS.search(name):
                fireworks.add(day)
        return cls(names, frozenset({*days_off, *named}), frozenset(fireworks))


def _public_holidays(settings: Settings, years: range) -> tuple[dict[int, str], list[int]]:
    """Each holiday's name on its own date, and every day off, such as the Monday that stands in for one."""
    code = _country_of(settings.timezone) if settings.country is None else settings.country
    if not code:
        return {}, []
    from holidays import country_holidays

    country, _, part = code.upper().partition("-")
    try:
        proper, observed = (
            country_holidays(country, part or None, years, observed=moved, language="en_US")
            for moved in (False, True)
        )
    except NotImplementedError:
        if settings.country:
            raise InputError(f"setting `country` is {code!r}: no holidays are known for that code") from None
        return {}, []
    # Some countries list New Year's Day only when it falls on a working day.
    named = {day_number(to_date(0).replace(year=year)): "New Year's Day" for year in years}
    for day in proper:
        name = max(proper.get_list(day), key=lambda each: bool(_FIREWORKS.search(each)))
        named[day_number(day)] = name.partition(" (")[0]
    return named, [day_number(day) for day in observed]


def _country_of(zone: str | None) -> str:
    """Empty for a zone such as UTC. An older name, such as Asia/Calcutta, is a link to today's."""
    tables = files("tzdata") / "zoneinfo"
    countries, links = ((tables / name).read_text("utf-8") for name in ("zone.tab", "tzdata.zi"))
    country = {name: code for code, name in re.findall(r"^(\w\w)\t\S+\t(\S+)", countries, re.MULTILINE)}
    current = {old: name for name, old in re.findall(r"^L (\S+) (\S+)", links, re.MULTILINE)}
    return country.get(zone) or country.get(current.get(zone), "")


@dataclass(frozen=True, kw_only=True)
class HolidayCorrection(Learner):
    """The region's error on each day around a holiday, applied to the same day of other years.

    Its one input is today's JUMP. On a day of fireworks that will not last, so it is partly taken back.
    """

    calendar: Calendar
    horizon: int
    name: str = "holidays"
    always_kept: bool = True  # Folds cannot judge a festival that has come only once.

    def occasion(self, issue_day: int) -> str:
        """What is special about the day that is forecast, or else about the day of its readings."""
        names = self.calendar.names
        if (day := issue_day + self.horizon) in names:
            return names[day]
        return f"readings from {names[issue_day]}" if issue_day in names else ""

    def occasions(self, rows: Rows) -> np.ndarray:
        days, of_row = np.unique(rows.cases.day, return_inverse=True)
        return np.array([self.occasion(day) for day in days.tolist()], object)[of_row]

    def applies(self, rows: Rows) -> np.ndarray:
        return np.asarray(self.occasions(rows) != "")

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        errors, day = (examples.y + self._fireworks(examples.rows))[rows], examples.rows.cases.day[rows]
        days = np.unique(day).tolist()
        return {
            "day": np.array(days),
            "error": np.array([np.median(errors[day == each]) for each in days]),
            "kind": np.array([self._kind(each) for each in days]),
            "occasion": np.array([self.occasion(each) for each in days]),
        }

    def join(self, folds: Sequence[Arrays]) -> Arrays:
        every = {name: np.concatenate([each[name] for each in folds]) for name in folds[0]}
        _, first = np.unique(every["day"], return_index=True)
        return {name: values[first] for name, values in every.items()}

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        days, of_row = np.unique(rows.cases.day, return_inverse=True)
        effects = np.array([self._effect(fitted, day) for day in days.tolist()], np.float32)
        return effects[of_row] - self._fireworks(rows)

    def _kind(self, issue_day: int) -> int:
        """Numbers whether the roads are quieter than usual today, on the day forecast, or on both."""
        days = issue_day, issue_day + self.horizon
        today, ahead = (day in self.calendar.days_off and to_date(day).weekday() < 5 for day in days)
        return 2 * today + ahead

    def _effect(self, fitted: Arrays, day: int) -> float:
        """What days of this kind do in general, and what this occasion adds."""
        occasion, other_years = self.occasion(day), np.abs(fitted["day"] - day) > _SAME_YEAR
        if not (occasion and other_years.any()):
            return 0.0
        errors, kinds, occasions = (fitted[name][other_years] for name in ("error", "kind", "occasion"))
        noise = 1.48 * np.median(np.abs(errors))  # a standard deviation that the festivals do not inflate
        general = _shrunken(errors[kinds == self._kind(day)], noise)
        return general + _shrunken(errors[occasions == occasion] - general, noise)

    def _fireworks(self, rows: Rows) -> np.ndarray:
        """The part of each forecast that it has inherited from fireworks."""
        festive = np.isin(rows.cases.day, list(self.calendar.fireworks)) & (self.horizon > 0)
        share = _FIREWORKS_SHARE * festive * np.interp(rows.x.sum(axis=1), _JUMP, (0, 1))
        return np.asarray(share * np.maximum(rows.cases.anchor - 1, 0), np.float32)


def _shrunken(errors: np.ndarray, noise: float) -> float:
    """Their median, by the non-negative garrote: a clear effect stays, and a doubtful one goes."""
    if not len(errors):
        return 0.0
    median, doubt = np.median(errors), (_STANDARD_ERRORS * noise) ** 2 / len(errors)
    trust = 0.5 if len(errors) == 1 else 1.0  # One year's could be a wildfire.
    return float(trust * median * max(0, 1 - doubt / (median**2 + 1e-12)))
