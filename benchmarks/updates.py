"""Ninety nights of a large region's updated model, beside one that is trained in full every night."""

from tempfile import TemporaryDirectory
from unittest.mock import patch

from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import load_settings
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.simulation.network import Network
from airspark.simulation.write import write_network
from airspark.spark import train as training
from airspark.spark.backtest import Period
from benchmarks.networks import backtest, data, overall
from benchmarks.timing import print_table
from benchmarks.train_prior import prior_without


def compare(cluster: Cluster, files: str, period: Period, **choices: object) -> list[float]:
    """Next-day MAE and Brier score: in full, updated, and their ratio."""
    scores = []
    with TemporaryDirectory() as folder:
        usual = load_settings(horizons=1, **choices)
        days = build_days(cluster, read_files(cluster, [files], folder, usual), usual, f"{folder}/days")
        for settings in (usual.model_copy(update={"full_training_days": 1}), usual):
            scores.append(overall(backtest(cluster, days, period, settings)).loc["forecast"])
    full, updated = scores
    return [
        each for name in ("mae", "brier") for each in (full[name], updated[name], updated[name] / full[name])
    ]


def main() -> None:
    with connect() as cluster, TemporaryDirectory() as folder:
        write_network(Network(120, 5.25, daily=True, seed=13, pollutants=("pm25",)), folder)
        simulated = compare(cluster, folder, Period.parse("2024-10-03", "2024-12-31", "1d"))
        # No real network here is large enough, so one is made to count as large.
        with patch.object(training, "LARGE_SITE_DAYS", 0):
            period = Period.parse("2020-11-01", "2021-01-29", "1d")
            choices = {"pollutants": ["pm10"], "threshold": 30, "prior": prior_without("madrid")}
            real = compare(cluster, data("madrid"), period, **choices)
    print_table(
        ["90 nights", "MAE in full", "Updated", "Ratio", "Brier in full", "Updated", "Ratio"],
        [["120 simulated sites, 5 years", *simulated], ["Madrid PM10", *real]],
    )


if __name__ == "__main__":
    main()
