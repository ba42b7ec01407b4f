"""LightGBM on the readings and, if wanted, on the same forecasts as airspark has."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

from airspark.air.grid import Panel
from airspark.air.space import SiteValues
from airspark.air.windows import Trailing, last_seen, mean, shift
from airspark.ingest.dataset import DailyDataset
from airspark.spark.backtest import Period
from airspark.spark.model import Region

SETTINGS = {
    "n_estimators": 300,
    "num_leaves": 15,
    "learning_rate": 0.04,
    "colsample_bytree": 0.4,
    "extra_trees": True,
    "verbose": -1,
    "n_jobs": 1,
}


def lightgbm(days: DailyDataset, rows: pd.DataFrame, period: Period, outlook: bool) -> np.ndarray:
    """Its forecasts of one pollutant's next-day `rows`, refitted on all past days as often as airspark is."""
    pollutant, issue_days = rows["pollutant"].iloc[0], period.issue_days
    monitors = days.summary[days.summary["pollutant"] == pollutant]
    region = Region(pollutant=pollutant, name="all", sites=monitors["site"].tolist())
    panel = region.panels(days.grids, range(monitors["first_day"].min(), issue_days.stop + 1))[0]
    tomorrow, day = shift(panel[f"{pollutant}.value"], -1), panel.day_numbers
    columns = [*_readings(panel, pollutant), *(_forecasts(panel) if outlook else ())]
    x = np.stack([np.broadcast_to(each, tomorrow.shape) for each in columns], axis=-1, dtype=np.float32)
    forecasts = np.full(tomorrow.shape, np.nan)
    for refit in issue_days[:: period.refit]:
        trains = ~np.isnan(tomorrow) & (day < refit - 1)  # the issue day's own value is not yet known
        model = LGBMRegressor(**SETTINGS).fit(x[trains], np.sqrt(np.maximum(tomorrow[trains], 0)))
        served = np.broadcast_to(day >= refit, tomorrow.shape)
        forecasts[served] = np.maximum(model.booster_.predict(x[served]), 0) ** 2
    issued = rows["issued"].to_numpy("datetime64[D]").astype(int) - panel.first_day
    return forecasts[pd.Index(panel.sites).get_indexer(rows["site"]), issued]


def _readings(panel: Panel, pollutant: str) -> Iterator[np.ndarray]:
    today, day = panel[f"{pollutant}.day"], panel.day_numbers
    yield from (*last_seen(today), *(shift(today, lag) for lag in (1, 2, 6)))
    yield from (Trailing(today).mean(length) for length in (3, 7, 30, 90))
    yield from (np.sin(day * 2 * np.pi / 365.25), np.cos(day * 2 * np.pi / 365.25), day % 7)
    yield np.arange(len(today))[:, None]
    for name, values in panel.columns.items():
        variable, part = name.split(".")[:2]
        latest = part in ("day", "last_3h")
        if variable != "outlook" and part != "value" and (latest or variable == pollutant):
            yield values
            if latest:
                yield from (values - shift(values, 1), SiteValues(values).overall())


def _forecasts(panel: Panel) -> Iterator[np.ndarray]:
    """Tonight, tomorrow's parts, the change within the model, and the model's latest errors."""
    for name, quarters in panel.columns.items():
        if name.endswith(".quarters"):
            variable = name.split(".")[1]
            steps = np.moveaxis(quarters.reshape(*quarters.shape[:2], -1), 2, 0)  # from yesterday's night on
            tomorrow = mean(steps[8:12], 0)
            yield from (tomorrow, mean(steps[7:9], 0), steps[10], steps[11], tomorrow - mean(steps[4:8], 0))
            if f"{variable}.day" in panel.columns:
                hourly = f"{variable}.last_1h" in panel.columns
                error = panel[f"{variable}.day"] - mean(steps[2:6] if hourly else steps[:4], 0)
                bias = Trailing(error).mean(7)
                yield from (error, bias, tomorrow + bias)
