"""Forecasting, the same for the nightly job and the backtest."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from airspark.air.calendar import to_dates
from airspark.air.standards import Standard, get_standard
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.models.calibration import USUAL_CUT
from airspark.publish.bulletin import area_of
from airspark.spark.model import Model, adopt, plan_regions
from airspark.spark.predict import ForecastTask, predict

COLUMNS = {
    "site": object,
    "date": "datetime64[ns]",
    "pollutant": object,
    "horizon": int,
    "forecast": float,
    "lower": float,
    "upper": float,
    "unit": object,
    "aqi": "Int64",
    "category": object,
    "vote": float,
    "probability": float,
    "alert": bool,
    "model": object,
    "issued": "datetime64[ns]",
    "threshold": float,
    "age": int,
    "late": bool,
    "beyond_training": bool,
    "reasons": object,
    "persistence": float,
    "climatology": float,
    "climatology_probability": float,
    "area": object,
    "mean": float,
    "warn_category": object,
    "alert_cut": float,
    "name": object,
    "latitude": float,
    "longitude": float,
    "issued_at": object,
    "observed": float,
}
_WORKING_COLUMNS = r"chance_\d+|error_correlation"
DECIMALS = {"ug/m3": 2, "ppb": 2, "mg/m3": 4, "ppm": 5}
_PERSISTENCE_CUT = 0.5


def forecast(
    cluster: Mapper,
    days: DailyDataset,
    models: Mapping[str, Model],
    issue_days: Sequence[int],
    settings: Settings,
) -> pd.DataFrame:
    """A row for each active site, pollutant, issue day and horizon. With no model, persistence answers.

    Beside COLUMNS and any quantiles there are working columns, which `published` drops: `chance_N`, the
    chance of category N or a worse one, and `error_correlation` with the area's other sites.
    """
    return forecast_each(cluster, days, [models], issue_days, settings)[0]


def forecast_each(
    cluster: Mapper,
    days: DailyDataset,
    model_sets: Sequence[Mapping[str, Model]],
    issue_days: Sequence[int],
    settings: Settings,
    sites: Collection[str] | None = None,
) -> list[pd.DataFrame]:
    """`forecast` for each set of models, in one job; with `sites`, only for the regions that hold them."""
    tasks = [
        (number, task)
        for number, models in enumerate(model_sets)
        for task in forecast_tasks(days, models, list(issue_days), settings)
        if sites is None or not {*task.region.sites, *task.new_sites}.isdisjoint(sites)
    ]
    sizes = [len(task.areas) for _, task in tasks]
    frames = cluster.map(_forecast_region, [task for _, task in tasks], sizes, "Forecasting")
    return [
        _join([rows for (own, _), rows in zip(tasks, frames, strict=True) if own == number], days, settings)
        for number in range(len(model_sets))
    ]


def published(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the working columns."""
    return rows.loc[:, ~rows.columns.str.fullmatch(_WORKING_COLUMNS)]


def chances(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """The rows of chances.csv: for each forecast and category, the chance of that one or a worse one."""
    names = standard.names
    rows = rows[(rows["category"] != "") & ("chance_1" in rows)]  # store format 1 kept no chances
    table = rows.reindex(columns=[f"chance_{n}" for n in range(len(names))]).assign(chance_0=1.0)
    keys = rows[["site", "date", "pollutant", "horizon"]].iloc[np.repeat(np.arange(len(rows)), len(names))]
    long = keys.assign(
        category=np.tile(np.array(names, object), len(rows)), probability=table.to_numpy().ravel()
    )
    return long.dropna(subset="probability").reset_index(drop=True)


def forecast_tasks(
    days: DailyDataset, models: Mapping[str, Model], issue_days: list[int], settings: Settings
) -> Iterator[ForecastTask]:
    areas = area_of(days.sites, settings)
    for pollutant in days.pollutants(settings):
        model, sites = models.get(pollutant), days.summary.loc[days.summary["pollutant"] == pollutant, "site"]
        regions = model.regions if model else plan_regions(pollutant, sites.tolist(), days.grids)
        for region, new_sites in zip(regions, adopt(regions, sites.tolist(), days.grids), strict=True):
            own_areas = [areas.get(site, "") for site in (*region.sites, *new_sites)]
            yield ForecastTask(days.grids, settings, issue_days, region, new_sites, own_areas, model)


def _forecast_region(task: ForecastTask) -> pd.DataFrame:
    """Round first, so that the AQI and the alert agree with the figures printed beside them."""
    if (rows := predict(task)).empty:
        return rows
    settings, pollutant = task.settings, task.region.pollutant
    standard = get_standard(settings.standard)
    unit, names = standard.unit(pollutant), np.array([each.name for each in standard.categories], object)
    amounts = "forecast", "mean", "lower", "upper", "persistence", "climatology", *settings.quantile_columns
    levels = ["probability", *(f"chance_{n}" for n in range(1, len(names)))]
    shares = dict.fromkeys(("vote", "climatology_probability", "error_correlation"), 4)
    rows = rows.round(dict.fromkeys(amounts, DECIMALS[unit]) | dict.fromkeys(levels, 6) | shares)
    cuts = _cuts(task, len(levels))
    reached = rows[levels].to_numpy() >= cuts
    worst = (reached * np.arange(len(levels))).max(axis=1)
    level, dates = standard.level(pollutant, rows["forecast"]), to_dates(rows["issued"])
    moments = dates + np.timedelta64(settings.issue_hour, "h")
    return rows.assign(
        date=to_dates(rows["issued"] + rows["horizon"]),
        issued=dates,
        issued_at=np.datetime_as_string(moments, "m").astype(object),
        unit=unit,
        aqi=standard.aqi(pollutant, rows["forecast"]),
        category=standard.category(pollutant, rows["forecast"]),
        warn_category=np.where(level < 0, "", names[np.maximum(worst, level)]),
        alert=reached[:, 0],
        alert_cut=cuts[0],
    )


def _cuts(task: ForecastTask, count: int) -> list[float]:
    """The chance that raises an alert, then that which warns of each category."""
    if chosen := task.settings.alert_cut(task.region.pollutant):
        return [chosen] * count
    return (task.model.cuts or [USUAL_CUT] * count) if task.model else [_PERSISTENCE_CUT] * count


def _join(frames: list[pd.DataFrame], days: DailyDataset, settings: Settings) -> pd.DataFrame:
    categories = len(get_standard(settings.standard).categories)
    more = *settings.quantile_columns, *(f"chance_{n}" for n in range(1, categories)), "error_correlation"
    types = COLUMNS | dict.fromkeys(more, float)
    frames = [rows for rows in frames if len(rows)]
    rows = pd.concat(frames) if frames else pd.DataFrame(columns=["site", "pollutant", "issued", "horizon"])
    rows = rows.sort_values(["site", "pollutant", "issued", "horizon"], ignore_index=True)
    places = days.sites.set_index("site")[["name", "latitude", "longitude"]]
    return rows.join(places, on="site").reindex(columns=list(types)).astype(types)
