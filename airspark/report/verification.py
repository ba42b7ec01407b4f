"""Tables and plots of scores, shared by the forecast's, the backtest's and verification's pages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from airspark.report import words
from airspark.report.page import table
from airspark.report.plots import lines

_HEADINGS = {
    "pollutant": "Pollutant", "site": "Site", "horizon": "Days ahead", "age": "Age of data (days)",
    "method": "Method", "unit": "Unit", "n": "Forecasts", "mae": "MAE",
    "persistence_mae": "Persistence's MAE",
    "rmse": "RMSE", "bias": "Bias", "nmb": "NMB", "fac2": "FAC2", "skill": "Skill", "mqi_f": "MQI_f",
    "pod": "POD", "far": "FAR", "csi": "CSI", "g_mean": "G-mean", "brier": "Brier",
    "coverage": "In 80% interval", "events": "Events", "hits": "Hits", "misses": "Misses",
    "false_alarms": "False alarms", "persistence_hits": "Persistence's hits",
    "persistence_false_alarms": "Persistence's false alarms", "persistence_csi": "Persistence's CSI",
    "area": "Area", "area_days": "Days", "right_category": "Right category", "within_one": "Within one",
    "category": "Category", "forecast": "Forecast", "observed": "Observed", "right": "Both",
}  # fmt: skip
_FORMATS = {
    **dict.fromkeys(("n", "events", "hits", "misses", "false_alarms"), ",.0f"),
    **dict.fromkeys(("persistence_hits", "persistence_false_alarms"), ",.0f"),
    **dict.fromkeys(("mqi_f", "pod", "far", "csi", "persistence_csi", "g_mean"), ".2f"),
    **dict.fromkeys(("fac2", "coverage", "right_category", "within_one"), ".0%"),
    **dict.fromkeys(("skill", "nmb"), "+z.0%"),
    "brier": ".4f",
}
_SPELLINGS = {"pollutant": words.pollutant, "unit": words.unit}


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


def score_table(scores: pd.DataFrame, columns: Sequence[str], caption: str = "", limit: int = 500) -> Markup:
    shown = scores[list(columns)]
    shown = shown.assign(**{key: shown[key].map(spell) for key, spell in _SPELLINGS.items() if key in shown})
    formats = {_HEADINGS[name]: spec for name, spec in _FORMATS.items()}
    return table(shown.rename(columns=_HEADINGS), caption, formats, limit)


def daily_plot(record: pd.DataFrame, unit: str) -> Markup:
    """One pollutant's `daily_record` at one horizon."""
    days = record.set_index("date")[["observed", "forecast"]].asfreq("D").reset_index()
    days = days.melt("date", var_name="line", value_name=words.unit(unit))
    return lines(days, "date", words.unit(unit), by="line", title="Next-day forecasts, mean of the sites")
