from itertools import count

import numpy as np
import pandas as pd
import pytest

from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.simulation.network import Network
from airspark.spark.forecast import forecast
from airspark.spark.train import train

QUICK = {"mlp": {"updates": 20_000}}


class Lab:
    """Runs the pipeline's steps on tables in the plain layout."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.numbers = cluster, folder, count()

    def path(self, suffix=""):
        return str(self.folder / f"{next(self.numbers)}{suffix}")

    def file(self, table):
        path = self.path(".csv")
        table.to_csv(path, index=False)
        return path

    def settings(self, **changes):
        return load_settings(**QUICK | changes)

    def days(self, table, until=None, **changes):
        settings = self.settings(**changes)
        readings = read_files(LocalExecutor(), [self.file(table)], self.path(), settings)
        return build_days(self.cluster, readings, settings, self.path(), until and self.day(until))

    def train(self, days, issue, **changes):
        return train(
            lambda: self.cluster, days, self.day(issue), self.settings(**changes), self.path()
        ).models

    def forecast(self, days, models, *issues, **changes):
        return forecast(self.cluster, days, models, [*map(self.day, issues)], self.settings(**changes)).days

    def night(self, table, issue, **changes):
        """Train and forecast from grids that still hold everything after the issue time."""
        days = self.days(table, **changes)
        return self.forecast(days, self.train(days, issue, **changes), issue, **changes).drop(
            columns="observed"
        )

    @staticmethod
    def day(date):
        return int(np.datetime64(date, "D").astype(int))

    @staticmethod
    def network(sites, years, daily=True, pollutants=("pm25",)):
        """Simulated, ending on 2024-12-31."""
        table = Network(sites, years, daily, pollutants=pollutants).table().to_pandas()
        return table.assign(date=pd.to_datetime(table["date"])) if daily else table


@pytest.fixture(scope="module")
def lab(cluster, tmp_path_factory):
    return Lab(cluster, tmp_path_factory.mktemp("lab"))
