"""The next day in Minnesota, beside the agency's forecasters, its own model and NOAA's guidance."""

from tempfile import TemporaryDirectory

import pandas as pd

from airspark.cluster.session import connect
from airspark.config import load_settings
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period
from benchmarks.networks import backtest
from benchmarks.real_data import data
from benchmarks.timing import print_table
from benchmarks.train_prior import prior_without

PERIOD = Period.parse("2020-03-01", "2022-03-31", "180d")
PEERS = {"official": "The forecasters", "ml": "The agency's model", "naqfc_bc": "NOAA, bias-corrected"}
# Each pollutant's column in the peers' file, what takes our unit to theirs, and the lowest value of an event.
POLLUTANTS = {"pm25": ("pm25", 1, 12.05), "o3": ("o3_ppb", 1000, 54.5)}


def forecasts() -> pd.DataFrame:
    settings = load_settings(
        issue_hour=14,
        horizons=1,
        outlook=[data("minnesota", "outlook.csv.gz")],
        prior=prior_without("minnesota"),
    )
    with connect() as cluster, TemporaryDirectory() as folder:
        readings = read_files(cluster, [data("minnesota", "readings.csv.gz")], f"{folder}/readings", settings)
        rows = backtest(cluster, build_days(cluster, readings, settings, f"{folder}/days"), PERIOD, settings)
    return rows[rows["horizon"] == 1]


def scores(rows: pd.DataFrame, pollutant: str) -> pd.DataFrame:
    """On the site-days that all answered. Each warns of its highest forecasts, one for each event."""
    column, factor, level = POLLUTANTS[pollutant]
    peers = pd.read_csv(data("minnesota", "others.csv.gz"), dtype={"site": str}, parse_dates=["date"])
    names = {f"{prefix}_{column}": name for prefix, name in PEERS.items()}
    own = rows[rows["pollutant"] == pollutant].merge(peers.rename(columns=names), on=["site", "date"])
    own = own.assign(airspark=own["forecast"] * factor, observed=own["observed"] * factor)
    own = own[["observed", *PEERS.values(), "airspark"]].dropna()
    observed = own.pop("observed")
    event = observed >= level
    hits = (own.rank(method="first", ascending=False) <= event.sum())[event].sum()
    found = {"MAE": own.sub(observed, axis=0).abs().mean(), "CSI": hits / (2 * event.sum() - hits)}
    return pd.DataFrame(found | {"site-days": len(own), "events": event.sum()}).add_prefix(f"{pollutant} ")


def main() -> None:
    rows = forecasts()
    table = pd.concat([scores(rows, pollutant) for pollutant in POLLUTANTS], axis=1)
    print_table(["", *table.columns], table.itertuples())


if __name__ == "__main__":
    main()
