"""The bulletin for other programs: forecast.json, sites.geojson and AirNow's reportingarea.dat."""

import json
from collections.abc import Mapping
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from airspark.report import words
from airspark.report.data import ReportData
from airspark.report.headline import all_warnings

SCHEMA = 1
_FORECASTS = [
    "date", "horizon", "pollutant", "forecast", "mean", "lower", "upper", "unit", "aqi", "category",
    "warn_category", "probability", "alert", "alert_cut", "age", "late",
]  # fmt: skip
_SITE = ["site", "name", "area"]

_KEYS = ["area", "date", "horizon"]
_STATE = r", ([A-Z]{2})(?:-[A-Z]{2})*$"  # as EPA's metropolitan areas end
_SOURCE = "airspark"


def forecast_json(report: ReportData) -> bytes:
    """The standard, the run's warnings, the bulletin and the sites' forecasts."""
    standard = report.standard
    head = {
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
    }
    members = {name: _text(value) for name, value in head.items()}
    members["bulletin"] = _array(_objects(report.bulletin))
    members["forecasts"] = _array(_objects(report.forecast[[*_SITE, *_FORECASTS]]))
    return ("{" + ",\n".join(f'"{name}":{text}' for name, text in members.items()) + "}\n").encode()


def sites_geojson(report: ReportData, sites: pd.DataFrame) -> bytes:
    """A point for each of `sites` (site, name, area, latitude, longitude), with or without a forecast."""
    rows, standard = report.forecast, report.standard
    tomorrow = rows[rows["horizon"] == 1]
    tomorrow = tomorrow.assign(
        level=standard.levels_named(tomorrow["category"]), share=tomorrow["forecast"] / tomorrow["threshold"]
    )
    worst = tomorrow.sort_values(["level", "aqi", "share"]).drop_duplicates("site", keep="last")
    worst = worst.assign(
        colour=worst["category"].map({each.name: each.colour for each in standard.categories})
    )
    described = sites[_SITE].merge(
        worst[["site", "date", "pollutant", "aqi", "category", "colour"]], "left", "site"
    )
    forecasts: dict[str, list[str]] = {site: [] for site in sites["site"]}
    for site, text in zip(rows["site"], _objects(rows[_FORECASTS]), strict=True):
        forecasts.setdefault(site, []).append(text)
    features = [
        f'{{"type":"Feature","geometry":{_point(longitude, latitude)},'
        f'"properties":{properties[:-1]},"forecasts":[{",".join(forecasts[site])}]}}}}'
        for site, longitude, latitude, properties in zip(
            sites["site"], sites["longitude"], sites["latitude"], _objects(described), strict=True
        )
    ]
    head = f'"type":"FeatureCollection","schema":{SCHEMA},"issued":"{report.issue_day}"'
    return f'{{{head},"features":{_array(features)}}}\n'.encode()


def _point(longitude: float, latitude: float) -> str:
    if pd.isna(longitude) or pd.isna(latitude):
        return "null"
    return f'{{"type":"Point","coordinates":[{longitude:.6f},{latitude:.6f}]}}'


def _objects(frame: pd.DataFrame) -> list[str]:
    """Each row as a JSON object, with null for a missing value."""
    dates = {name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")}
    return frame.assign(**dates).to_json(orient="records", lines=True).splitlines() if len(frame) else []


def _array(texts: list[str]) -> str:
    return "[\n" + ",\n".join(texts) + "\n]"


def _text(value: object) -> str:
    """With `/` escaped, as pandas does, so that no text can end a script element that embeds the file."""
    return json.dumps(value).replace("/", "\\/")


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
