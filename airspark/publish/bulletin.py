"""Forecasts by area, which is how warnings are issued. docs/publishing.md describes the columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri

from airspark.air.calendar import day_number, to_date, to_dates
from airspark.air.pollutants import GASES
from airspark.air.standards import Standard
from airspark.config import Settings
from airspark.models.distribution import SUREST
from airspark.store.layout import PUBLISHED_FILES
from airspark.store.manifest import Override

EVERYWHERE = "all"  # the area of the sites that have none
KEYS = ["area", "date", "horizon"]

_FACTOR = np.linspace(-6, 6, 61)  # the values that `chance_of_any` sums over
_AREA_KEYS = ["area", "date", "pollutant", "horizon"]
_KEPT = ("aqi", "category", "pollutant", "warn_category", "alert")  # the model's own, beside an override

# Events coincide more often than the correlation of all errors implies, so the rest is raised to this power.
_TAIL_DEPENDENCE = 1.4
_BETWEEN_SITES = 0.6  # for rows that carry none


def area_of(sites: pd.DataFrame, settings: Settings) -> dict[str, str]:
    """Each site's area: the config's, else that of the sites table or of EPA's files, else none."""
    chosen = {site: area for area, members in settings.areas.items() for site in members}
    return dict(zip(sites["site"], sites["area"], strict=True)) | chosen


def areas(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """areas.csv: each area's worst site in each pollutant, with the area's own chance and warnings."""
    return summarise(rows[rows["area"] != ""], _AREA_KEYS, standard)[PUBLISHED_FILES["areas"]]


def summarise(rows: pd.DataFrame, keys: list[str], standard: Standard) -> pd.DataFrame:
    """A row for each group of forecast rows, sorted by `keys`, which include `area`.

    Up to three rows decide a group: the worst forecast, the worst warning and the likeliest event. `age` is
    that of the oldest data among them, and `late_site` names one whose feed is late.
    """
    rows = rows.assign(area=rows["area"].replace("", EVERYWHERE)).reset_index(drop=True)
    rows = _with_area_warnings(rows, standard)
    grouped = rows.groupby(keys)
    group, fresh = grouped.ngroup().to_numpy(), ~rows["late"].to_numpy(bool)
    level, warn_level = (standard.levels_named(rows[name]) for name in ("category", "warn_category"))
    size = (rows["aqi"].astype(float).fillna(-1), rows["forecast"] / rows["threshold"])
    worst = highest(group, level, *size, fresh)
    warned = highest(group, warn_level, fresh, level, *size)
    alerted = highest(group, rows["alert"], rows["area_chance"], fresh, rows["probability"])
    alert = rows["alert"].to_numpy(bool)[alerted]
    warning = np.where(warn_level[warned] > level[worst], warned, worst)
    alerting = np.where(alert, alerted, worst)
    deciding = np.stack([worst, warning, alerting])
    age = rows["age"].to_numpy()
    stalest = deciding[np.where(fresh, -1, age)[deciding].argmax(axis=0), np.arange(len(worst))]
    site = pd.Series(pd.factorize(rows["site"])[0])

    def at(positions: np.ndarray, column: str) -> np.ndarray:
        return rows[column].to_numpy()[positions]

    described = [*keys, "pollutant", "site", "name", "forecast", "unit", "aqi", "category", "issued"]
    table = rows.loc[worst, list(dict.fromkeys(described))].reset_index(drop=True)
    return table.assign(
        warn_category=at(warned, "warn_category"),
        warn_pollutant=at(warning, "pollutant"),
        probability=at(alerted, "area_chance"),
        chance_pollutant=at(alerted, "pollutant"),
        alert=alert,
        alert_pollutant=np.where(alert, at(alerted, "pollutant"), ""),
        alert_cut=at(alerted, "alert_cut"),
        age=age[deciding].max(axis=0),
        late=~fresh[stalest],
        late_site=np.where(fresh[stalest], "", at(stalest, "site")),
        sites=site.groupby(group).nunique().to_numpy(),
        late_sites=site.mask(fresh).groupby(group).nunique().to_numpy(),
        latitude=grouped["latitude"].mean().round(4).to_numpy(),
        longitude=grouped["longitude"].mean().round(4).to_numpy(),
    )


def highest(group: np.ndarray, *ranks: np.ndarray | pd.Series) -> np.ndarray:
    """The position of each group's highest row, by each of `ranks` in turn. A tie goes to the first row."""
    order = np.lexsort([*(-np.asarray(rank, float) for rank in reversed(ranks)), group])
    return order[np.diff(group[order], prepend=-1) != 0]


def _with_area_warnings(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Where an area's chance of a pollutant reaches a cut, its likeliest site carries that alert or warning.

    An area has the lowest of its sites' cuts. Rows that were issued with no cuts keep their sites' warnings.
    """
    group = rows.groupby(_AREA_KEYS).ngroup().to_numpy()
    rows = rows.assign(**rows.filter(like="cut").groupby(group).transform("min"))
    correlation = rows.reindex(columns=["error_correlation"]).fillna(_BETWEEN_SITES).to_numpy(float)[:, 0]
    correlation = np.minimum(1 - (1 - correlation) ** _TAIL_DEPENDENCE, 0.98)

    def area_chance(chance: np.ndarray, at: np.ndarray | slice) -> np.ndarray:
        return chance_of_any(chance[at], correlation[at], group[at]).round(6)[group[at]]

    probability, alert = rows["probability"].to_numpy(float), rows["alert"].to_numpy(bool, copy=True)
    of_event = area_chance(probability, slice(None)).clip(SUREST, 1 - SUREST)
    likeliest = highest(group, probability)
    alert[likeliest] |= (of_event >= rows["alert_cut"].to_numpy(float))[likeliest]
    warned = rows["warn_category"].to_numpy(object, copy=True)
    for level, name in enumerate(standard.names[1:], start=1):
        chance, cut = rows.reindex(columns=[f"chance_{level}", f"cut_{level}"]).to_numpy(float).T
        chance, reached = np.nan_to_num(chance), np.zeros(len(rows), bool)
        possible = np.bincount(group, chance)[group] >= cut  # The sum bounds the chance, and is quicker.
        reached[possible] = area_chance(chance, possible) >= cut[possible]
        likeliest = highest(group, chance)
        likeliest = likeliest[reached[likeliest]]
        warned[likeliest[standard.levels_named(warned[likeliest]) < level]] = name
    return rows.assign(area_chance=of_event, alert=alert, warn_category=warned)


def bulletin(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """A row for each area, date and horizon of the forecast `rows`, in that order."""
    table, passed = summarise(rows, KEYS, standard), _levels_passed(rows, standard)
    group = rows.groupby([rows["area"].replace("", EVERYWHERE), "date", "horizon"]).ngroup().to_numpy()
    worst = passed.iloc[highest(group, passed.pop("rank"))].reset_index(drop=True)
    return _advised(table.join(worst), standard)[PUBLISHED_FILES["bulletin"]].assign(estimated=False)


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
    table.update(_levels_passed(table.loc[found.index], standard))
    return _advised(table, standard)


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
            f"{column}_value": values[worst],
            event: pd.arrays.BooleanArray(happened, ~known),
        }
    return table.assign(**added)


def _levels_passed(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """Each row's named level, with a `rank` to compare pollutants by. A gas's levels are for single hours."""
    day, hour = rows.reindex(columns=["forecast", "highest_hour"]).to_numpy(float).T
    values = np.where(rows["pollutant"].isin(GASES), np.fmax(day, hour), day)
    passed, rank = np.full(len(rows), "", object), np.zeros(len(rows))
    for pollutant, at in rows.groupby("pollutant").indices.items():
        passed[at] = standard.level_passed(pollutant, values[at])
        if any(passed[at]):
            rank[at] = (passed[at] != "") * values[at] / max(standard.rules[pollutant].levels.values())
    pollutants = rows["pollutant"].where(passed != "", "")
    return pd.DataFrame({"level_passed": passed, "level_pollutant": pollutants, "rank": rank})


def _advised(table: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    advice = np.array([*(category.advice for category in standard.categories), ""], object)
    return table.assign(advice=advice[standard.levels_named(table["warn_category"])])


def chance_of_any(probability: np.ndarray, correlation: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, the chance that any of its rows has an event.

    A one-factor Gaussian copula: rows are independent, given a factor that explains the share
    `correlation` of each row's variance.
    """
    bound, loading, rest = -ndtri(probability), np.sqrt(correlation), np.sqrt(1 - correlation)
    weights = np.exp(-(_FACTOR**2) / 2)
    none = sum(
        weight * np.exp(np.bincount(group, log_ndtr((bound - loading * factor) / rest)))
        for factor, weight in zip(_FACTOR, weights / weights.sum(), strict=True)
    )
    highest = np.zeros(group.max(initial=-1) + 1)
    np.maximum.at(highest, group, probability)
    return np.maximum(1 - none, highest)
