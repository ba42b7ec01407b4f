"""Forecasts between the monitors: accuracy with every third site hidden, and the time of many places."""

import time
from dataclasses import replace
from datetime import date
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airspark.air.calendar import day_number
from airspark.air.space import distances
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import LocalExecutor
from airspark.cluster.session import connect
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_files
from airspark.readers.geography import POSITION, read_geography
from airspark.simulation.network import Network as Simulated
from airspark.simulation.write import write_network
from airspark.spark.backtest import Period
from airspark.spark.forecast import forecast
from airspark.spark.places import COLUMNS, Interpolator, towns
from airspark.store.csv import csv_bytes
from benchmarks.networks import Network, data
from benchmarks.timing import print_table

NETWORKS = (
    Network("Poland PM10", "poland", "pm10", 155, Period.parse("2016-01-01", "2016-12-31")),
    Network("Northwest PM2.5", "northwest", "pm25", 35.5, Period.parse("2015-01-01", "2017-12-31")),
    Network("US PM2.5", "us-pm25", "pm25", 35.5, Period.parse("2020-01-01", "2020-04-30")),
)
HEADER = ["", "Site-days", "Answered", "MAE", "Over IDW of 8", "of all", "Over the nearest", "80% covers"]
PLACES = 100_000


def inverse_distance(rows: pd.DataFrame, places: pd.DataFrame, count: int) -> pd.DataFrame:
    """Each day's mean of the `count` nearest sites' forecasts, weighted by their inverse squared distance."""
    frames = []
    for day, own in rows.dropna(subset=POSITION).groupby("date"):
        km = np.maximum(distances(places[POSITION].to_numpy(), own[POSITION].to_numpy()), 0.1)
        weights = (km.argsort(axis=1).argsort(axis=1) < count) / km**2
        value = weights @ own["forecast"].to_numpy() / weights.sum(axis=1)
        frames.append(pd.DataFrame({"place": places["place"], "date": day, f"nearest {count}": value}))
    return pd.concat(frames)


def scored(
    days: DailyDataset, rows: pd.DataFrame, observed: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """The next day's rows at `days.places`, beside their observations and the peers' forecasts."""
    rows = rows[rows["horizon"] == 1]
    table = pd.concat(Interpolator(lambda _: LocalExecutor(), days, settings).at_places(rows))
    table = table.merge(observed.rename(columns={"site": "place"}))
    for count in (8, 9999, 1):
        table = table.merge(inverse_distance(rows, days.places, count))
    return table


def summary(table: pd.DataFrame) -> list:
    answered = table.dropna(subset="forecast")
    forecasts = answered[["forecast", "nearest 8", "nearest 9999", "nearest 1"]]
    own, *peers = forecasts.sub(answered["value"], axis="index").abs().mean()
    covered = answered["value"].clip(lower=0).between(answered["lower"], answered["upper"]).mean()
    return [len(table), len(answered) / len(table), own, *(own / peer for peer in peers), covered]


def accuracy(cluster: Cluster, network: Network, folder: str) -> list:
    """The hidden sites take no part in training, in the variogram or in any forecast."""
    settings = network.settings(horizons=2)
    readings = read_files(cluster, [data(network.files)], f"{folder}/readings", settings)
    whole = build_days(cluster, readings, settings, f"{folder}/whole")
    sites = sorted(whole.summary["site"].unique())
    days = build_days(cluster, readings, settings, f"{folder}/kept", sites=sorted({*sites} - {*sites[::3]}))
    hidden = whole.sites[whole.sites["site"].isin(sites[::3])].dropna(subset=POSITION)
    places = hidden.rename(columns={"site": "place"}).reset_index(drop=True)
    days = replace(
        days, places=places, background=[*whole.sites.drop(hidden.index).dropna(subset=POSITION)["site"]]
    )
    observed = whole.observed(day_number(network.period.first), day_number(network.period.last))
    return summary(scored(days, network.backtest(cluster, days, horizons=2), observed, settings))


def seconds(cluster: Cluster, folder: str) -> float:
    """The CPU time of reading, kriging and encoding PLACES among 2,000 sites, with the surface."""
    network = Simulated(2000, 1.1, daily=True, end=date(2024, 12, 31), pollutants=("pm25",))
    write_network(network, f"{folder}/files")
    settings = Settings(places=f"{folder}/places.csv")
    readings = read_files(cluster, [f"{folder}/files"], f"{folder}/readings", settings)
    days = build_days(cluster, readings, Settings(), f"{folder}/days")
    rows = forecast(LocalExecutor(), days, {}, [days.issue_day()], settings).days
    corners = days.sites[POSITION].agg(["min", "max"]).to_numpy()
    points = np.random.default_rng(0).uniform(*corners, (PLACES, 2))
    pd.DataFrame(points.round(5), columns=POSITION).to_csv(settings.places, index_label="place")
    start = time.process_time()
    days = replace(days, **read_geography(settings, days.sites, {}))
    between, standard = Interpolator(lambda _: LocalExecutor(), days, settings), settings.published_standard
    (table,) = between.at_places(rows)
    table[COLUMNS].to_parquet(f"{folder}/kept.parquet")
    csv_bytes(table[COLUMNS])
    towns(table, standard)
    between.surface(rows)
    return time.process_time() - start


def main() -> None:
    table = []
    with connect() as cluster:
        for network in NETWORKS:
            with TemporaryDirectory() as folder:
                table.append([network.name, *accuracy(cluster, network, folder)])
        print_table(HEADER, table)
        with TemporaryDirectory() as folder:
            print(f"{PLACES:,} places take {seconds(cluster, folder):.1f} CPU seconds.")


if __name__ == "__main__":
    main()
