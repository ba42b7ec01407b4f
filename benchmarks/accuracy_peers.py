"""Gradient boosting on the same readings: as it is usually set up, tuned, and on airspark's inputs."""

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

from airspark.air import space
from airspark.air.calendar import to_dates
from airspark.air.grid import Panel
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import Trailing, last_seen, shift
from airspark.features.history import FeatureState
from airspark.features.inputs import Inputs
from airspark.ingest.dataset import DailyDataset
from airspark.spark.model import Region
from benchmarks.networks import Network

LOSSES = ("l2", "l1")
TUNED = {
    "n_estimators": 600,
    "num_leaves": 15,
    "learning_rate": 0.03,
    "min_child_samples": 100,
    "colsample_bytree": 0.5,
    "extra_trees": True,
    "verbose": -1,
    "n_jobs": 1,  # its threads spin while they wait, which is far slower on a busy machine
}


class Peers:
    """Each method returns `forecast`, and perhaps `probability`, by site and date: once for each loss."""

    def __init__(self, network: Network, days: DailyDataset) -> None:
        monitors = days.summary[days.summary["pollutant"] == network.pollutant]
        self.network, self.grids = network, days.grids
        self.region = Region(pollutant=network.pollutant, name="all", sites=monitors["site"].tolist())
        issue_days = network.period.issue_days
        self.past = range(monitors["first_day"].min(), issue_days.start + 1)
        self.panel, self.halo = self.region.panels(days.grids, range(self.past.start, issue_days.stop + 1))
        self.today = self.panel[f"{network.pollutant}.day"]
        self.tomorrow = shift(self.panel[f"{network.pollutant}.value"], -1)
        self.state = FeatureState.fit(self.region.panels(days.grids, self.past)[0], network.pollutant)
        self.known = ~np.isnan(self.tomorrow) & (last_seen(self.today)[1] <= 30)
        self.trains = np.broadcast_to(self.panel.day_numbers < issue_days.start, self.known.shape)[self.known]

    def mlforecast(self) -> list[pd.DataFrame]:
        """Default LightGBM on daily lags and the last day's weather, one step ahead."""
        weather = {name: self.panel[name].ravel() for name in _weather(self.panel) if name.endswith(".day")}
        series = pd.DataFrame(
            {
                "unique_id": np.repeat(np.arange(len(self.today)), self.panel.days),
                "ds": np.tile(to_dates(self.panel.day_numbers + 1), len(self.today)),
                "y": last_seen(shift(self.today, -1))[0].ravel(),  # mlforecast takes no gaps
                **weather,
            }
        ).dropna(subset="y")
        means = {1: [RollingMean(days, min_samples=1) for days in (3, 7, 30)]}
        engine = MLForecast(
            [], "D", lags=[*range(1, 8), 14], lag_transforms=means, date_features=["dayofweek", "month"]
        )
        table = engine.preprocess(series, static_features=[], dropna=False).drop(
            columns=["unique_id", "ds", "y"]
        )
        x = table.reindex(np.flatnonzero(self.known)).to_numpy(np.float32)
        y = self.tomorrow[self.known][self.trains]
        models = (
            LGBMRegressor(objective=loss, verbose=-1, n_jobs=1).fit(x[self.trains], y) for loss in LOSSES
        )
        return [self._rows(forecast=model.booster_.predict(x[~self.trains])) for model in models]

    def tuned(self) -> list[pd.DataFrame]:
        """Also sees the last hours, their changes and the neighbours."""
        panel, today, days = self.panel, self.today, self.panel.day_numbers[None]
        own = [
            name
            for name in panel.columns
            if name.startswith(self.network.pollutant) and not name.endswith(("value", "published"))
        ]
        columns = [*last_seen(today), *(shift(today, lag) for lag in (1, 2, 3, 6))]
        columns += [Trailing(today).mean(length) for length in (3, 7, 30, 90, 365)]
        columns += [np.sin(days * 2 * np.pi / 365.25), np.cos(days * 2 * np.pi / 365.25), days % 7]
        similar = self.state.similarity(panel.positions)
        for name in (*own, *_weather(panel)):
            values, latest = panel[name], panel[f"{name.split('.')[0]}.last_3h"]
            columns += [values, latest - values if "ago" in name else values - shift(values, 1)]
            if name in own and name.endswith(("day", "last_1h", "last_3h")):
                around = space.SiteValues(values).around(similar)
                columns += [around, around - shift(around, 1), space.SiteValues(values).overall()]
        return self._boosted([*columns, *panel.positions.T[:, :, None]])

    def on_our_inputs(self) -> list[pd.DataFrame]:
        inputs = Inputs(self.panel, self.halo, self.network.pollutant, self.state)
        return self._boosted(list(inputs.columns.values()))

    def _boosted(self, columns: list[np.ndarray]) -> list[pd.DataFrame]:
        x = np.column_stack([np.broadcast_to(each, self.known.shape)[self.known] for each in columns])
        past, coming, y = x[self.trains], x[~self.trains], self.tomorrow[self.known][self.trains]
        models = (LGBMRegressor(objective=loss, **TUNED).fit(past, np.sqrt(y.clip(0))) for loss in LOSSES)
        chance = LGBMClassifier(**TUNED).fit(past, y >= self.network.threshold).booster_.predict(coming)
        levels = (model.booster_.predict(coming) for model in models)
        return [self._rows(forecast=level.clip(0) ** 2, probability=chance) for level in levels]

    def _rows(self, **columns: np.ndarray) -> pd.DataFrame:
        site, day = (index[~self.trains] for index in np.nonzero(self.known))
        dates = to_dates(self.panel.day_numbers[day] + 1)
        return pd.DataFrame({"site": np.array(self.panel.sites, object)[site], "date": dates, **columns})


def _weather(panel: Panel) -> list[str]:
    return [name for name in panel.columns if name.split(".")[0] not in POLLUTANTS]
