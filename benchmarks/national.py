"""2,000 simulated sites over ten years: a first run, the next night and a forecast, beside mlforecast."""

import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from airspark.simulation.network import Network
from benchmarks.processes import airspark, measure, spark_submit
from benchmarks.timing import print_table

PEER = "mlforecast with LightGBM, no Spark"
TUNED, TREES = "LightGBM with weather and neighbours, no Spark", 100


def write_files(network: Network, history: Path, tonight: Path) -> pd.DataFrame:
    """All days but the last two, and the last but one. Returns those two days' rows."""
    held, last_days = [], []
    for number, table in enumerate(network.site_tables(), start=1):
        held.append(table[:-2])
        last_days.append(table[-2:])
        if number % 100 == 0 or number == network.sites:
            pyarrow.csv.write_csv(pa.concat_tables(held), history / f"{number}.csv")
            held = []
    pyarrow.csv.write_csv(pa.concat_tables(table[:1] for table in last_days), tonight / "tonight.csv")
    return pa.concat_tables(last_days).to_pandas()


def main(repeats: int = 3, sites: int = 2000) -> None:
    with TemporaryDirectory() as scratch:
        history, tonight, store, config = (
            Path(scratch, name) for name in ("history", "tonight", "store", "toml")
        )
        history.mkdir()
        tonight.mkdir()
        truth = write_files(Network(sites, 10, daily=True, seed=8, pollutants=("pm25",)), history, tonight)
        first, second = (day.set_index("site")["pm25"] for _, day in truth.groupby("date"))
        config.write_text('inputs = ["tonight"]\nstore = "store"\ntimezone = "UTC"')
        night, ours, theirs = (
            ("--config", config, "--as-of", truth["date"].min()),
            store / "forecast.csv",
            f"{scratch}/peer.csv",
        )
        steps = {
            PEER: ([sys.executable, "-m", "benchmarks.national_peer", theirs, history], theirs, first),
            TUNED: (
                [sys.executable, "-m", "benchmarks.national_tuned", theirs, TREES, history],
                theirs,
                first,
            ),
            "First run by spark-submit": (
                spark_submit("run", history, "--store", f"{store}-2"),
                Path(f"{store}-2", "forecast.csv"),
                first,
            ),
            "First run": (airspark("run", history, "--config", config), ours, first),
            "The next night": (airspark("nightly", *night), ours, second),
            "`forecast` alone": (airspark("forecast", *night), ours, second),
        }
        costs, errors = {name: [] for name in steps}, {}
        for _ in range(repeats):
            for folder in (store, f"{store}-2"):
                shutil.rmtree(folder, ignore_errors=True)
            for name, (command, output, observed) in steps.items():
                costs[name].append(measure(command))
                errors[name] = (
                    (pd.read_csv(output).groupby("site")["forecast"].first() - observed).abs().mean()
                )
    seconds = {name: statistics.median(cost.seconds for cost in each) for name, each in costs.items()}
    print_table(
        ["Whole process", "Seconds", "Times the peer's", "Peak GB", "Next-day MAE"],
        [
            [name, took, took / seconds[PEER], max(cost.gigabytes for cost in costs[name]), errors[name]]
            for name, took in seconds.items()
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
