"""What the forecast report and the terminal's headline are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from airspark.air.language import Language
from airspark.air.scores import Tally, TrainingRecord, scores, tally
from airspark.air.standards import Standard
from airspark.readers.times import standard_offsets
from airspark.report import words
from airspark.report.verification import beside_persistence

_NO_CATEGORY = "#dde3e9"
NO_AREA = "all"  # as the bulletin calls the sites that have none
RECENT_DAYS = 30
RECENT_HOURS = 48
_FEWEST_HOURS = 2


class Chip(NamedTuple):
    """How a category is shown."""

    name: str
    colour: str
    ink: str


def chips(standard: Standard) -> list[Chip]:
    """By level. The last is for level -1, which has no category."""
    fills = [*((each.name, each.colour) for each in standard.categories), ("", _NO_CATEGORY)]
    return [Chip(name, fill, _ink_on(fill)) for name, fill in fills]


def under_overrides(rows: pd.DataFrame, bulletin: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Rows of each site or area, day and pollutant, as the bulletin's overrides leave them.

    The override's pollutant takes its word, and no other stays worse. An area that lacks that pollutant
    takes it in every row. The model's own stays in the `model_` columns.
    """
    judged = ["aqi", "category", "warn_category", "alert"]
    rows = rows.assign(forecaster="", note="", **{f"model_{name}": rows[name] for name in judged})
    if bulletin.empty or not (bulletin["forecaster"] != "").any():
        return rows
    keys = rows[["area", "date"]].replace({"area": {"": NO_AREA}})
    overrides = bulletin[bulletin["forecaster"] != ""].set_index(["area", "date"])
    word = keys.join(overrides[[*judged, "pollutant", "forecaster", "note"]], ["area", "date"], how="inner")
    if word.empty:
        return rows
    own, level = rows.loc[word.index], standard.levels_named(word["category"])
    is_named = own["pollutant"] == word["pollutant"]
    is_named |= ~is_named.groupby([word["area"], word["date"]]).transform("any")
    changed = {
        "aqi": is_named | (standard.levels_named(own["category"]) > level),
        "warn_category": is_named | (standard.levels_named(own["warn_category"]) > level),
        "alert": is_named | ~word["alert"],
    }
    word["aqi"] = word["aqi"].where(is_named)
    for name, where in (changed | {"category": changed["aqi"]}).items():
        rows.loc[word.index[where], name] = word.loc[where, name].astype(rows[name].dtype)
    rows.loc[word.index, ["forecaster", "note"]] = word[["forecaster", "note"]]
    return rows


def clock_times(times: pd.Series | pd.DatetimeIndex, zone: str) -> pd.DatetimeIndex:
    """What the clocks of `zone` show at these standard times. With no zone, they are left as they are."""
    times = pd.DatetimeIndex(times)
    if not zone:
        return times
    offsets = standard_offsets(np.asarray(times), ZoneInfo(zone))
    return (times - pd.to_timedelta(offsets, "s")).tz_localize("UTC").tz_convert(zone).tz_localize(None)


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
    sites: pd.DataFrame  # site, name, latitude, longitude, area, zone
    monitors: pd.DataFrame  # monitors.csv's rows, with capture and stuck_hours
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
        """The forecast under the overrides, worst warning first, with its sites' names and its caveats."""
        rows = self.forecast.fillna({"area": "", "reasons": ""}).astype({"aqi": float})
        rows = self._ranked(under_overrides(rows, self.bulletin, self.standard))
        models = pd.Series(rows["model"].unique(), dtype=object)
        rows = rows.assign(
            name=site_names(rows["site"], self.sites),
            fallback=rows["model"].isin(models[models.str.startswith("fallback")]),
            no_outlook=rows["model"].isin(models[models.str.contains("outlook missing")]),
            # Without an index, pollutants in one category are compared by their share of the event level.
            share=rows["forecast"] / rows["threshold"],
        )
        order = ["warn_level", "alert", "level", "aqi", "share", "probability"]
        return rows.assign(caveat=self._caveats(rows)).sort_values(order, ascending=False, ignore_index=True)

    @cached_property
    def warnings(self) -> pd.DataFrame:
        """The bulletin, worst warning first."""
        rows = self._ranked(self.bulletin).assign(overridden=self.bulletin["forecaster"] != "")
        return rows.sort_values(["warn_level", "alert", "level", "aqi", "probability"], ascending=False)

    def _ranked(self, rows: pd.DataFrame) -> pd.DataFrame:
        level, warn_level = (self.standard.levels_named(rows[name]) for name in ("category", "warn_category"))
        return rows.assign(aqi=rows["aqi"].astype(float), level=level, warn_level=warn_level)

    def _caveats(self, rows: pd.DataFrame) -> list[str]:
        keys = ["site", "pollutant"]
        last = rows.loc[rows["late"], keys].join(self.monitors.set_index(keys)["last_date"], keys)[
            "last_date"
        ]
        # Days are counted to the one on which the forecast is read, which at midnight is the next.
        today = pd.Timestamp(self.issue_day + timedelta(days=self.issue_hour // 24))
        ages = {
            day: f"last valid day {words.day(day)}, {words.count((today - day).days, 'day')} ago"
            for day in last.dropna().unique()
        }
        notes = (
            rows["model"].where(rows["fallback"] | rows["no_outlook"], ""),
            [ages.get(day, "") for day in last.reindex(rows.index)],
            np.where(rows["beyond_training"], "beyond the training range", ""),
        )
        return ["; ".join(filter(None, each)) for each in zip(*notes, strict=True)]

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


def with_hours(rows: pd.DataFrame, report: ReportData) -> pd.DataFrame:
    """Adds the hours at which the mean of an area's sites is highest and lowest, in its main pollutant.

    They are on the local clock.
    """
    if report.hourly.empty:
        return rows.assign(worst_hour="", cleanest_hour="")
    area_of = report.rows.drop_duplicates("site").set_index("site")["area"].replace("", NO_AREA)
    hours = report.hourly[report.hourly["site"].isin(area_of.index[area_of.isin(rows["area"])])]
    means = hours.groupby([hours["site"].map(area_of).rename("area"), "pollutant", "time"], observed=True)
    means = means["forecast"].mean().dropna().reset_index()
    zones = means["area"].map(report.zones).fillna("")
    clock = means["time"].groupby(zones).transform(lambda times: clock_times(times, times.name))
    days = means.assign(date=means["time"].dt.normalize(), hour=pd.to_datetime(clock).dt.strftime("%H:%M"))
    keys = ["area", "pollutant", "date"]
    ends = days.sort_values("forecast", kind="stable").groupby(keys, observed=True)["hour"]
    ends = ends.agg(worst_hour="last", cleanest_hour="first", hours="size")
    joined = rows.join(ends[ends["hours"] >= _FEWEST_HOURS], on=keys)
    return joined.fillna({"worst_hour": "", "cleanest_hour": ""})
