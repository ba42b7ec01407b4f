"""What the morning page and the page of scores both say of a forecast's record."""

from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from airspark.air.scores import Tally, daily_record, reliability
from airspark.report import words
from airspark.report.plots import lines, reliability_diagram


class AlertRecord(NamedTuple):
    """How the alerts did, beside those that persistence would have given."""

    hits: int
    misses: int
    false_alarms: int
    persistence_hits: int
    persistence_false_alarms: int

    @classmethod
    def of(cls, scores: Any) -> "AlertRecord | None":
        """From an object with these attributes; None if it lacks persistence's."""
        counts = [getattr(scores, name) for name in cls._fields]
        return None if pd.isna(counts).any() else cls(*map(int, counts))

    @property
    def events(self) -> int:
        return self.hits + self.misses

    @property
    def worse(self) -> bool:
        """Whether the CSI is below persistence's, or with no hits on either side, more alarms were false."""
        ours = self.hits * (self.events + self.persistence_false_alarms), -self.false_alarms
        theirs = self.persistence_hits * (self.events + self.false_alarms), -self.persistence_false_alarms
        return ours < theirs

    def __str__(self) -> str:
        alarms, theirs = words.count(self.false_alarms, "false alarm"), f"{self.persistence_false_alarms:,}"
        if not self.events:
            return f"gave {alarms}, with no events; persistence {theirs}"
        caught = f"caught {self.hits:,} of {words.count(self.events, 'event')} with {alarms}"
        return f"{caught}; persistence {self.persistence_hits:,} with {theirs}"


def beside_persistence(scores: pd.DataFrame) -> pd.DataFrame:
    """The forecast's rows of a table with one row per pollutant and method, with persistence's figures."""
    theirs = scores[scores["method"] == "persistence"].set_index("pollutant")
    theirs = theirs[["mae", "hits", "false_alarms", "csi"]].add_prefix("persistence_")
    return scores[scores["method"] == "forecast"].join(theirs, on="pollutant")


def record_plots(total: Tally, pollutant: str, unit: str, period: str = "") -> list[Markup]:
    """A pollutant's next-day forecasts beside what was observed, and the reliability of their chance."""
    next_day = "pollutant == @pollutant and horizon == 1"
    record, bins = daily_record(total).query(next_day), reliability(total).query(next_day)
    days = record.set_index("date")[["observed", "forecast"]].asfreq("D").reset_index()
    days = days.melt("date", var_name="line", value_name=words.unit(unit))
    daily = lines(days, "date", words.unit(unit), by="line", title="Next-day forecasts, mean of the sites")
    return [daily, reliability_diagram(bins, period)]
