"""The bulletin: one category for each area and day. docs/publishing.md describes its columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from airspark.air.calendar import day_number, to_date, to_dates
from airspark.air.standards import Standard
from airspark.pipeline.forecasting.area_chances import area_chances
from airspark.pipeline.forecasting.areas import EVERYWHERE, highest, summarise
from airspark.store.manifest import Override

KEYS = ["area", "date", "horizon"]
_COLUMNS = [
    *KEYS, "aqi", "category", "pollutant", "warn_category", "probability", "age", "alert", "alert_pollutant",
    "alert_cut", "warn_pollutant", "site", "name", "forecast", "unit", "level_passed", "late", "late_site",
    "sites", "late_sites", "latitude", "longitude", "issued", "advice",
]  # fmt: skip
_KEPT = ("aqi", "category", "pollutant", "warn_category", "alert")  # the model's own, beside an override


def bulletin(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """A row for each area, date and horizon of the forecast `rows`, in that order."""
    table = summarise(with_current_columns(rows), KEYS, standard)
    if len(rows):
        table = table.drop(columns="probability").join(area_chances(rows), on=KEYS)
    return _explained(table, standard)[_COLUMNS]


def with_current_columns(rows: pd.DataFrame, sites: pd.DataFrame | None = None) -> pd.DataFrame:
    """Rows that were issued in store format 1 lack some columns. Their warning is their category."""
    added = {"mean": np.nan, "warn_category": rows["category"], "alert_cut": np.nan, "name": ""}
    added |= {"latitude": np.nan, "longitude": np.nan, "issued_at": None}
    if sites is not None:
        known = sites.set_index("site")
        added |= {name: rows["site"].map(known[name]) for name in ("name", "latitude", "longitude")}
    return rows.assign(**{name: value for name, value in added.items() if name not in rows})


def with_overrides(table: pd.DataFrame, overrides: Sequence[Override], standard: Standard) -> pd.DataFrame:
    """The model's bulletin with the forecasters' word in its place, and its own in the `model_` columns.

    For each area and day, the last override made up to a row's issue day counts.
    """
    table = table.assign(forecaster="", note="", overridden_at="")
    table = table.assign(**{f"model_{name}": table[name] for name in _KEPT})
    given = pd.DataFrame([each.model_dump() for each in overrides], columns=list(Override.model_fields))
    given = given.assign(date=to_dates(given["day"].astype(int)), order=range(len(given)))
    found = table[["area", "date", "issued"]].reset_index().merge(given, on=["area", "date"])
    found = found[to_dates(found["issue_day"].astype(int)) <= found["issued"]].sort_values("order")
    found = found.drop_duplicates("index", keep="last").set_index("index")
    found = found[found["category"].isin(standard.names)]  # one that was cleared has none
    if found.empty:
        return table
    model = table.loc[found.index]
    pollutant = found["pollutant"]
    agrees = (found["category"] == model["category"]) & (pollutant == model["pollutant"])
    changes = {
        "aqi": found["aqi"].astype("Int64").fillna(model["aqi"].where(agrees)),
        **dict.fromkeys(("category", "warn_category"), found["category"]),
        **dict.fromkeys(("pollutant", "warn_pollutant"), pollutant),
        "alert": found["alert"].astype(bool),
        "alert_pollutant": pollutant.where(found["alert"].astype(bool), ""),
        "forecast": found["value"].astype(float),
        "unit": pollutant.map(standard.unit),
        **{"alert_cut": np.nan, "site": "", "name": ""},
        **{"forecaster": found["name"], "note": found["note"], "overridden_at": found["made"]},
    }
    for name, values in changes.items():
        table.loc[found.index, name] = values
    return _explained(table, standard)


def standing_overrides(overrides: Sequence[Override]) -> dict[tuple[str, int], Override]:
    """By area and day, the last that was made, unless it was cleared."""
    last = {(each.area, each.day): each for each in overrides}
    return {key: each for key, each in last.items() if each.category}


def override_doubts(table: pd.DataFrame, overrides: Sequence[Override], standard: Standard) -> Iterator[str]:
    """A warning for each override that the model has overtaken, or whose area the bulletin `table` lacks."""
    if table.empty:
        return
    days = table["date"].map(day_number)
    warned = dict(zip(zip(table["area"], days, strict=True), table["model_warn_category"], strict=True))
    level = {name: number for number, name in enumerate(standard.names)}
    forecast_days, issue_day = set(days), day_number(table["issued"].max())
    for (area, day), each in standing_overrides(overrides).items():
        if day not in forecast_days or each.issue_day > issue_day:
            continue
        said = f"The override of {area!r} on {to_date(day)} ({each.category}, by {each.name})"
        if (area, day) not in warned:
            yield f"{said} is not published: the bulletin has no such area. Move it or --clear it."
        elif each.category not in level:
            yield f"{said} is not published: the standard has changed. Renew or --clear it."
        elif level.get(warned[area, day], -1) > max(level[each.category], level.get(each.model_warning, -1)):
            yield f"{said} stands, but the model now warns of {warned[area, day]}. Renew or --clear it."


def with_outcomes(table: pd.DataFrame, rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """The bulletin of `rows` beside what was observed at their sites, and what persistence said."""
    area = rows["area"].replace("", EVERYWHERE)
    group = rows.groupby([area, "date", "horizon"]).ngroup().to_numpy()
    added: dict[str, object] = {}
    for column, event in (("observed", "event"), ("persistence", "persistence_alert")):
        values, aqi, level = rows[column].to_numpy(float), np.full(len(rows), np.nan), np.full(len(rows), -1)
        for pollutant, at in rows.groupby("pollutant").indices.items():
            aqi[at], level[at] = standard.aqi(pollutant, values[at]), standard.level(pollutant, values[at])
        share = values / rows["threshold"].to_numpy()
        worst = highest(group, level, np.nan_to_num(aqi, nan=-1), np.nan_to_num(share, nan=-np.inf))
        known = ~np.isnan(values[worst])
        happened = np.bincount(group, values >= rows["threshold"].to_numpy()) > 0
        added |= {
            f"{column}_aqi": pd.array(aqi[worst], "Int64"),
            f"{column}_category": np.array([*standard.names, ""], object)[level[worst]],
            f"{column}_pollutant": np.where(known, rows["pollutant"].to_numpy()[worst], ""),
            event: pd.arrays.BooleanArray(happened, ~known),
        }
    return table.assign(**added)


def _explained(table: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    passed = np.full(len(table), "", object)
    for pollutant, at in table.groupby("pollutant").indices.items():
        passed[at] = standard.level_passed(pollutant, table["forecast"].to_numpy()[at])
    advice = np.array([*(category.advice for category in standard.categories), ""], object)
    return table.assign(level_passed=passed, advice=advice[standard.levels_named(table["warn_category"])])
