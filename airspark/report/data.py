"""What the forecast report and the terminal's headline are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from functools import cached_property

import pandas as pd

from airspark.air.record import TrainingRecord
from airspark.air.scores import Tally, scores, tally
from airspark.air.standards import Standard
from airspark.report.rows import readable
from airspark.report.verification import beside_persistence

RECENT_DAYS = 30
RECENT_HOURS = 48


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
    zones: Mapping[str, str] = field(default_factory=dict)  # area: the time zone of most of its sites
    data_until: datetime | None = None  # the end of the newest reading, with its offset from UTC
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
