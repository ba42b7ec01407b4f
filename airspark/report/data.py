"""What the forecast report and the terminal's headline are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from functools import cache, cached_property
from typing import NamedTuple

import pandas as pd

from airspark.air.language import Language
from airspark.air.scores import Tally, TrainingRecord, scores, tally
from airspark.air.standards import Standard
from airspark.report import words
from airspark.report.verification import beside_persistence

_NO_CATEGORY = "#dde3e9"
RECENT_DAYS = 30
RECENT_HOURS = 48


class Chip(NamedTuple):
    """How a category is shown."""

    name: str
    colour: str
    ink: str


def chips(standard: Standard) -> list[Chip]:
    """By level. The last is for level -1, which has no category."""
    fills = [*((each.name, each.colour) for each in standard.categories), ("", _NO_CATEGORY)]
    return [Chip(name, fill, _ink_on(fill)) for name, fill in fills]


def readable(forecast: pd.DataFrame, sites: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Adds name, level, warn_level, fallback, no_outlook and caveat."""
    models = pd.Series(forecast["model"].unique(), dtype=object)
    rows = forecast.assign(
        name=site_names(forecast["site"], sites),
        aqi=forecast["aqi"].astype(float),
        area=forecast["area"].fillna(""),
        reasons=forecast["reasons"].fillna(""),
        level=standard.levels_named(forecast["category"]),
        warn_level=standard.levels_named(forecast["warn_category"]),
        fallback=forecast["model"].isin(models[models.str.startswith("fallback")]),
        no_outlook=forecast["model"].isin(models[models.str.contains("outlook missing")]),
        # Without an index, pollutants in one category are compared by their share of the event level.
        share=forecast["forecast"] / forecast["threshold"],
    )
    lesser_model = rows["model"].where(rows["fallback"] | rows["no_outlook"], "")
    rows["caveat"] = list(map(_caveat, lesser_model, rows["late"], rows["age"], rows["beyond_training"]))
    return rows.sort_values(["level", "aqi", "share", "probability"], ascending=False, ignore_index=True)


def site_names(ids: pd.Series, sites: pd.DataFrame) -> pd.Series:
    """A site goes by its id if it has no name, and by both if another has the same name."""
    names = sites["name"].astype(object).fillna("")
    unique = names.mask(names.duplicated(keep=False), names + " (" + sites["site"] + ")")
    known = dict(zip(sites["site"], unique.where(names != "", sites["site"]), strict=True))
    return ids.map(known).where(ids.isin(sites["site"]), ids)


def _ink_on(colour: str) -> str:
    """Black or white, whichever can be read on `colour`."""
    red, green, blue = bytes.fromhex(colour[1:])
    luminance = (0.21 * red**2.2 + 0.72 * green**2.2 + 0.07 * blue**2.2) / 255**2.2
    return "#000000" if luminance > 0.18 else "#ffffff"


@cache
def _caveat(lesser_model: str, late: bool, age: float, beyond_training: bool) -> str:
    notes = (
        lesser_model,
        late and f"data {words.count(int(age), 'day')} old",
        beyond_training and "beyond the training range",
    )
    return "; ".join(note for note in notes if note)


@dataclass(frozen=True)
class RunFacts:
    """What the run did, for the reader."""

    published: datetime  # by the real clock, in the network's time zone
    version: str = ""  # of the serving model
    gate: str = "Not applied"  # the decision, in a few words
    gate_notes: Mapping[str, str] = field(default_factory=dict)  # pollutant: its decision, with figures
    skipped: Mapping[str, str] = field(default_factory=dict)  # pollutant: why it has no model
    warnings: Sequence[str] = ()  # each becomes a banner
    rows: Mapping[str, int] = field(default_factory=dict)  # read, kept, duplicate
    rejected: Mapping[str, int] = field(default_factory=dict)  # reason: rows
    set_aside: Mapping[str, str] = field(default_factory=dict)  # file or site: why
    simulated: bool = False

    @property
    def standard_time(self) -> timezone:
        """Monitoring days and hours ignore summer time."""
        return timezone((self.published.utcoffset() or timedelta()) - (self.published.dst() or timedelta()))

    @property
    def today(self) -> date:
        return self.published.astimezone(self.standard_time).date()


@dataclass(frozen=True)
class ReportData:
    """Every frame spans a bounded number of days, and its dates are datetime64."""

    run: RunFacts
    standard: Standard
    issue_day: date
    issue_hour: int
    forecast: pd.DataFrame  # the forecast's rows
    sites: pd.DataFrame  # site, name, latitude, longitude, area
    monitors: pd.DataFrame  # site, pollutant, last_date, cadence, capture, stuck_hours
    observed: pd.DataFrame  # site, pollutant, date, value: the last RECENT_DAYS
    worst_days: pd.DataFrame  # pollutant, date, value: the network's highest, for up to a year
    verified: pd.DataFrame  # next-day forecasts for the last RECENT_DAYS, with `observed`
    training: Mapping[str, TrainingRecord]
    bulletin: pd.DataFrame = field(default_factory=pd.DataFrame)  # bulletin.csv's rows
    hourly: pd.DataFrame = field(default_factory=pd.DataFrame)  # hourly.csv's rows
    recent_hours: pd.DataFrame = field(default_factory=pd.DataFrame)  # site, pollutant, time, value
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)  # suspects.csv's rows
    outlines: pd.DataFrame = field(default_factory=pd.DataFrame)  # area, and geometry as GeoJSON text
    surface: pd.DataFrame = field(default_factory=pd.DataFrame)  # date, horizon, category, sure, geometry
    towns: pd.DataFrame = field(default_factory=pd.DataFrame)  # named places' rows, of the worst pollutant
    estimates: pd.DataFrame = field(default_factory=pd.DataFrame)  # the bulletin of areas with no monitor
    zones: Mapping[str, str] = field(default_factory=dict)  # area: the time zone of most of its sites
    data_until: datetime | None = None  # the end of the newest reading, with its offset from UTC
    language: Language = field(default_factory=Language)  # the public's
    open_meteo: bool = False  # whether the weather came from it
    cams: bool = False  # and chemistry too

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The readable forecast, worst first."""
        return readable(self.forecast, self.sites, self.standard)

    @cached_property
    def main_date(self) -> pd.Timestamp:
        """The first whole day that is forecast, which the page leads with."""
        return pd.Timestamp(self.issue_day + timedelta(days=1))

    @cached_property
    def recent(self) -> Tally:
        # The page has no scores by site, and pooling the sites saves most of the work.
        return tally(self.verified.assign(site=""))

    @cached_property
    def recent_scores(self) -> pd.DataFrame:
        """The forecast's scores by pollutant, beside persistence's, and the number of verified days."""
        table = beside_persistence(scores(self.recent, ["overall"])).set_index("pollutant")
        return table.assign(days=self.recent.days.groupby("pollutant").size())


def hours_issued(issue_day: date, issue_hour: int, hourly: pd.DataFrame) -> pd.Timestamp:
    """When the readings end and the forecast hours begin: the issue time, or that of a later refresh."""
    return hourly["issued"].max() if len(hourly) else pd.Timestamp(issue_day) + pd.Timedelta(hours=issue_hour)
