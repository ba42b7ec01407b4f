"""The four accuracy tests, on the real files in the folder that AIRSPARK_DATA names."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from airspark.air.scores import scores, tally
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings, load_settings
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period, predictions
from benchmarks.real_data import data
from benchmarks.train_prior import prior_without


@dataclass(frozen=True)
class Network:
    name: str
    files: str
    pollutant: str
    threshold: float
    period: Period

    def settings(self, **changes: Any) -> Settings:
        prior = prior_without(self.files.split("/")[0])
        usual = {"pollutants": [self.pollutant], "threshold": self.threshold, "prior": prior}
        return load_settings(**usual | changes)

    def days(self, cluster: Cluster, folder: str, **changes: Any) -> DailyDataset:
        settings = self.settings(**changes)
        readings = read_files(cluster, [data(self.files)], f"{folder}/readings", settings)
        return build_days(cluster, readings, settings, f"{folder}/days")

    def backtest(self, cluster: Cluster, days: DailyDataset, **changes: Any) -> pd.DataFrame:
        return backtest(cluster, days, self.period, self.settings(**changes))

    def scored(self, days: DailyDataset, rows: pd.DataFrame) -> pd.DataFrame:
        """Next-day rows whose day and previous day are both valid."""
        eves = days.observed(self.period.issue_days.start, self.period.issue_days.stop)
        eves = eves[eves["pollutant"] == self.pollutant].rename(columns={"date": "issued"})
        return rows[(rows["horizon"] == 1) & rows["observed"].notna()].merge(eves[["site", "issued"]])


def backtest(cluster: Cluster, days: DailyDataset, period: Period, settings: Settings) -> pd.DataFrame:
    return pd.concat((each.days for each in predictions(cluster, days, period, settings)), ignore_index=True)


def overall(rows: pd.DataFrame) -> pd.DataFrame:
    """Scores by method."""
    return scores(tally(rows), ["overall"]).set_index("method")


NETWORKS = (
    Network("Beijing PM10", "beijing", "pm10", 155, Period.parse("2016-03-01", "2017-02-28")),
    Network("Madrid PM10", "madrid", "pm10", 30, Period.parse("2020-11-01", "2021-10-31")),
    Network("Hawaii SO2", "hawaii-so2/201[0-7].csv", "so2", 76, Period.parse("2016-01-01", "2017-12-31")),
    Network("US PM2.5", "us-pm25", "pm25", 15, Period.parse("2020-01-01", "2020-04-30")),
)
