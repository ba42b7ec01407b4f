"""forecast.json and sites.geojson. docs/publishing.md gives their schema."""

import json

import pandas as pd

from airspark.report.data import ReportData
from airspark.report.headline import all_warnings

SCHEMA = 1
_FORECASTS = [
    "date", "horizon", "pollutant", "forecast", "mean", "lower", "upper", "unit", "aqi", "category",
    "warn_category", "probability", "alert", "alert_cut", "age", "late",
]  # fmt: skip
_SITE = ["site", "name", "area"]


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
