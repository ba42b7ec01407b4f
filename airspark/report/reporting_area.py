"""The bulletin in the layout of AirNow's reportingarea.dat: 17 fields between pipes, with no header."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from airspark.report import words

_KEYS = ["area", "date", "horizon"]
_STATE = r", ([A-Z]{2})(?:-[A-Z]{2})*$"  # as EPA's metropolitan areas end
_SOURCE = "airspark"


def reporting_area(bulletin: pd.DataFrame, by_pollutant: pd.DataFrame, zones: Mapping[str, str]) -> bytes:
    """A line for each area, day and pollutant, the main one first. An override stands alone.

    `by_pollutant` has the model's `aqi` and `category` for each of those. `zones` is by area.
    """
    days = bulletin.assign(discussion=_discussion(bulletin), main=bulletin["pollutant"])
    own = ["pollutant", "aqi", "category"]
    others = days[days["forecaster"] == ""].drop(columns=own).merge(by_pollutant[[*_KEYS, *own]], on=_KEYS)
    rows = pd.concat([days, others[others["pollutant"] != others["main"]]]).sort_values(_KEYS, kind="stable")
    zone_names = [
        ZoneInfo(zones[area]).tzname(day.replace(hour=12)) if zones.get(area) else ""
        for area, day in zip(rows["area"], rows["date"], strict=True)
    ]
    fields = [
        rows["issued"].dt.strftime("%m/%d/%y"),
        rows["date"].dt.strftime("%m/%d/%y"),
        "",
        zone_names,
        rows["horizon"].astype(str),
        "F",
        np.where(rows["pollutant"] == rows["main"], "Y", "N"),
        _plain(rows["area"]),
        rows["area"].str.extract(_STATE, expand=False).fillna("  "),
        *(rows[name].map("{:.4f}".format).replace("nan", "") for name in ("latitude", "longitude")),
        rows["pollutant"].map(lambda name: words.pollutant(name).upper()),
        rows["aqi"].astype("string").fillna(""),
        _plain(rows["category"]),
        np.where(rows["alert"], "Yes", "No"),
        _plain(rows["discussion"]),
        _plain(rows["forecaster"]).replace("", _SOURCE),
    ]
    columns = [np.broadcast_to(np.asarray(field, object), len(rows)) for field in fields]
    return "".join("|".join(line) + "\n" for line in zip(*columns, strict=True)).encode()


def _discussion(bulletin: pd.DataFrame) -> pd.Series:
    warning = "Be ready for " + bulletin["warn_category"] + ". "
    late = "Based on a site whose data is " + bulletin["age"].astype(str) + " d old."
    model = warning.where(bulletin["warn_category"] != bulletin["category"], "") + late.where(
        bulletin["late"], ""
    )
    return bulletin["note"].where(bulletin["forecaster"] != "", model.str.strip())


def _plain(texts: pd.Series) -> pd.Series:
    """The layout has no quoting, so nothing in a text may end its field or its line."""
    texts = texts.str.replace("|", "/").str.replace('"', "'")
    return texts.str.replace("[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", regex=True)
