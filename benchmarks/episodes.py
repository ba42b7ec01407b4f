"""Forecasts and warnings in smoke and smog: from a network's third day, in its first season, and years on."""

import sys
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd

from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import load_settings
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period
from benchmarks.networks import backtest
from benchmarks.real_data import data
from benchmarks.timing import print_table
from benchmarks.train_prior import prior_without

FEWEST_EVENTS = 30


class Case(NamedTuple):
    network: str
    pollutant: str
    since: str  # earlier readings are cut off
    first: str
    last: str
    refit: str


GROUPS = {
    "First 45 days": (
        Case("oregon", "pm25", "2023-08-01", "2023-08-04", "2023-09-14", "never"),
        Case("northwest", "pm25", "2017-08-01", "2017-08-04", "2017-09-14", "never"),
        Case("poland", "pm10", "2016-01-01", "2016-01-04", "2016-02-14", "never"),
    ),
    "First season": (
        Case("oregon", "pm25", "2023-05-01", "2023-07-01", "2023-10-31", "7d"),
        Case("northwest", "pm25", "2017-05-01", "2017-07-01", "2017-10-31", "7d"),
        Case("poland", "pm10", "2015-09-01", "2015-11-01", "2016-02-29", "7d"),
    ),
    "Full history": (
        Case("oregon", "pm25", "2020-01-01", "2022-01-01", "2024-12-31", "365d"),
        Case("northwest", "pm25", "1999-01-01", "2015-01-01", "2017-12-31", "365d"),
        Case("poland", "pm10", "2000-01-01", "2016-01-01", "2016-12-31", "never"),
    ),
}


def forecasts(cluster: Cluster, case: Case) -> pd.DataFrame:
    settings = load_settings(pollutants=[case.pollutant], prior=prior_without(case.network))
    table = pd.read_csv(data(case.network, "readings.csv.gz"), dtype=str)
    with TemporaryDirectory() as folder:
        table[table["date"].between(case.since, case.last)].to_csv(f"{folder}/cut.csv", index=False)
        readings = read_files(cluster, [f"{folder}/cut.csv"], f"{folder}/readings", settings)
        days = build_days(cluster, readings, settings, f"{folder}/days")
        rows = backtest(cluster, days, Period.parse(case.first, case.last, case.refit), settings)
    return rows[rows["observed"].notna()]


def warnings(rows: pd.DataFrame, pollutant: str) -> pd.DataFrame:
    """A row for each horizon, and each category that has events enough. A worse one counts as it does."""
    standard, found = get_standard("us"), []
    for horizon, own in rows.groupby("horizon"):
        observed, persistent = (standard.level(pollutant, own[name]) for name in ("observed", "persistence"))
        warned = own["warn_category"].map(list(standard.names).index).to_numpy()
        for level in range(1, len(standard.names)):
            event, ours, theirs = observed >= level, warned >= level, persistent >= level
            if event.sum() >= FEWEST_EVENTS:
                csi = [(said & event).sum() / (said | event).sum() for said in (ours, theirs)]
                found.append([horizon, standard.names[level], event.sum(), ours.sum() / event.sum(), *csi])
    return pd.DataFrame(found, columns=["horizon", "category", "events", "per event", "CSI", "persistence's"])


def measure(cluster: Cluster, case: Case) -> list:
    rows = forecasts(cluster, case)
    errors = (
        rows[["forecast", "persistence"]].sub(rows["observed"], axis=0).abs().groupby(rows["horizon"]).sum()
    )
    covered = (
        rows["observed"].clip(lower=0).between(rows["lower"], rows["upper"]).groupby(rows["horizon"]).mean()
    )
    warned = warnings(rows, case.pollutant)
    next_day = warned[warned["horizon"] == 1]
    return [
        f"{case.network}, {case.first} to {case.last}",
        ", ".join(f"{each:.3f}" for each in errors["forecast"] / errors["persistence"]),
        ", ".join(f"{100 * each:.0f}" for each in covered),
        warned["per event"].max(),
        "; ".join(
            f"{ours:.2f} / {theirs:.2f}" for ours, theirs in next_day[["CSI", "persistence's"]].to_numpy()
        ),
        (next_day["CSI"] - next_day["persistence's"]).mean(),
    ]


def main() -> None:
    header = (
        "MAE over persistence's",
        "80% covers",
        "Most warnings an event",
        "CSI / persistence's",
        "Its lead",
    )
    with connect() as cluster:
        for name in sys.argv[1:] or GROUPS:
            rows = [measure(cluster, case) for case in GROUPS[name]]
            print_table([name, *header], [*rows, ["Mean", "", "", "", "", mean(row[-1] for row in rows)]])


if __name__ == "__main__":
    main()
