"""The bulletin for other programs: forecast.json, sites.geojson and AirNow's reportingarea.dat."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pandas.io.json import ujson_dumps

from airspark.publish.bulletin import KEYS
from airspark.report import words
from airspark.report.data import ReportData
from airspark.report.headline import all_warnings
from airspark.store.layout import PUBLISHED_FILES

SCHEMA = 1
_FORECASTS = PUBLISHED_FILES["site_forecasts"]
_WARNING = ["site", "date", "pollutant", "aqi", "category", "warn_category", "alert", "forecaster", "note"]
_SITE = ["site", "name", "area"]
_STATE = r", ([A-Z]{2})(?:-[A-Z]{2})*$"  # as EPA's metropolitan areas end
_SOURCE = "airspark"


def forecast_json(report: ReportData) -> bytes:
    """The standard, the run's warnings, the bulletin and the sites' forecasts."""
    standard = report.standard
    document = {
        "schema": SCHEMA,
        "issued": report.issue_day.isoformat(),
        "issue_hour": report.issue_hour,
        "published": report.run.published.isoformat(timespec="seconds"),
        "standard": {
            "name": standard.name,
            "title": standard.title,
            "index": standard.index_name or None,
            "categories": [each.model_dump(exclude={"bands"}) for each in standard.categories],
            "notes": {name: rule.note for name, rule in standard.rules.items() if rule.note},
        },
        "warnings": all_warnings(report),
        "bulletin": _with_iso_dates(report.bulletin),
        "forecasts": _with_iso_dates(report.forecast[[*_SITE, *_FORECASTS]]),
    }
    return _json(document)


def sites_geojson(report: ReportData) -> bytes:
    """A point for each site, with or without a forecast, in the colour of its next day's warning."""
    sites = report.monitors.drop_duplicates("site")
    next_day = report.rows[report.rows["horizon"] == 1]
    worst = next_day.drop_duplicates("site")[_WARNING].astype({"aqi": "Int64"})
    colours = {each.name: each.colour for each in report.standard.categories}
    described = sites[_SITE].merge(worst.assign(colour=worst["warn_category"].map(colours)), "left", "site")
    rows_of = report.forecast.groupby("site").indices
    records = _with_iso_dates(report.forecast[_FORECASTS]).to_dict("records")
    places = sites[["longitude", "latitude"]].to_numpy(float).round(6)
    features = []
    for place, properties in zip(places, _with_iso_dates(described).to_dict("records"), strict=True):
        point = None if np.isnan(place).any() else {"type": "Point", "coordinates": place}
        properties["forecasts"] = [records[row] for row in rows_of.get(properties["site"], ())]
        features.append({"type": "Feature", "geometry": point, "properties": properties})
    issued = report.issue_day.isoformat()
    return _json({"type": "FeatureCollection", "schema": SCHEMA, "issued": issued, "features": features})


def _with_iso_dates(frame: pd.DataFrame) -> pd.DataFrame:
    dates = {name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")}
    return frame.assign(**dates)


def _json(document: dict) -> bytes:
    """pandas' writer gives null for a gap, and escapes `/`, so no text can end a script element."""
    return ujson_dumps(document, orient="records").encode() + b"\n"


def reporting_area(bulletin: pd.DataFrame, by_pollutant: pd.DataFrame, zones: Mapping[str, str]) -> bytes:
    """A line for each area, day and pollutant, the main one first. An override stands alone.

    `by_pollutant` has the model's `aqi` and `category` for each of those. `zones` is by area.
    """
    days = bulletin.assign(discussion=_discussion(bulletin), main=bulletin["pollutant"])
    own = ["pollutant", "aqi", "category"]
    others = days[days["forecaster"] == ""].drop(columns=own).merge(by_pollutant[[*KEYS, *own]], on=KEYS)
    rows = pd.concat([days, others[others["pollutant"] != others["main"]]]).sort_values(KEYS, kind="stable")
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
    is_worse = bulletin["warn_category"] != bulletin["category"]
    model = warning.where(is_worse, "") + late.where(bulletin["late"], "")
    return bulletin["note"].where(bulletin["forecaster"] != "", model.str.strip())


def _plain(texts: pd.Series) -> pd.Series:
    """The layout has no quoting, so nothing in a text may end its field or its line."""
    texts = texts.str.replace("|", "/").str.replace('"', "'")
    return texts.str.replace("[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", regex=True)
