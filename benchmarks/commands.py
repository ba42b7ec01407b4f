"""Every other command through the command line, `spark-submit` and the Python API, small and large."""

import time
from collections.abc import Callable
from datetime import date, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from airspark import api
from airspark.cluster.session import connect
from airspark.simulation.network import Network
from airspark.simulation.write import write_network
from benchmarks.processes import Command, airspark, measure, spark_submit
from benchmarks.timing import print_table

END = date.today() - timedelta(days=1)
PERIOD = str(END - timedelta(days=89)), str(END)
NETWORKS = {
    "8 sites, 2 years, hourly": Network(8, 2, seed=21, end=END, pollutants=("pm10",)),
    "500 sites, 4 years, daily": Network(500, 4, daily=True, seed=22, end=END, pollutants=("pm10",)),
}


def through(launch: Callable[..., Command], files: str, folder: Path) -> dict[str, float]:
    folder.mkdir()
    (folder / "night.toml").write_text(f'inputs = ["{files}"]\ntimezone = "UTC"\nstore = "store"')
    config, out = ("--config", folder / "night.toml"), ("--out", folder / "out")
    # The simulated sites lie to the north-east of 30 N, 120 W.
    grid = (
        f"{row}-{column},{30 + row / 100},{column / 100 - 120}"
        for row, column in product(range(100), repeat=2)
    )
    (folder / "places.csv").write_text("\n".join(["place,latitude,longitude", *grid]))
    (folder / "places.toml").write_text((folder / "night.toml").read_text() + '\nplaces = "places.csv"')
    earlier = "--as-of", END - timedelta(days=3)  # so that `verify` has forecasts to score
    commands = {
        "init": ("init", files, "--timezone", "UTC", "--out", folder / "drafted.toml"),
        "daily": ("daily", files),
        "ingest": ("ingest", files, *config),
        "train": ("train", *config, *earlier),
        "forecast": ("forecast", *config, *earlier),
        "report": ("report", *config),
        "forecast, with 10,000 places": ("forecast", "--config", folder / "places.toml", *earlier),
        "nightly": ("nightly", *config),
        "override": ("override", "all", date.today(), "--aqi", 120, "--name", "A", "--note", "Dust", *config),
        "verify": ("verify", "--from", PERIOD[0], "--to", PERIOD[1], *config, "--out", folder / "verified"),
        "export readings": ("export", "readings", *config, "--out", folder / "export"),
        "backtest, 90 days, 3 fits": (
            "backtest",
            files,
            "--from",
            PERIOD[0],
            "--to",
            PERIOD[1],
            "--refit",
            "30d",
            *out,
        ),
        "experiment svm": ("experiment", "svm", files, *config, *out),
        "experiment mlp": ("experiment", "mlp", files, *config, *out),
    }
    return {name: measure(launch(*arguments)).seconds for name, arguments in commands.items()}


def through_the_api(files: str, folder: Path, store: str) -> dict[str, float]:
    """In a running session; each call starts from the DataFrame."""
    seconds: dict[str, float] = {}

    def timed(name: str, call: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - start
        return result

    with connect() as cluster:
        readings = timed("ingest", lambda: api.read(cluster.spark, files))
        timed("daily", lambda: api.daily(readings).count())
        models = timed("train", lambda: api.train(readings, str(folder)))
        timed("forecast", lambda: api.forecast(readings, models).count())
        timed("export readings", lambda: api.table(cluster.spark, store, "readings").count())
        timed("features", lambda: api.features(readings).count())
        timed("backtest, 90 days, 3 fits", lambda: api.backtest(readings, *PERIOD, "30d").count())
    return seconds


def main() -> None:
    for name, network in NETWORKS.items():
        with TemporaryDirectory() as folder:
            write_network(network, files := f"{folder}/files")
            cli, submitted = (
                through(airspark, files, Path(folder, "1")),
                through(spark_submit, files, Path(folder, "2")),
            )
            called = through_the_api(files, Path(folder, "3"), f"{folder}/1/store")
        rows = [[each, *(way.get(each, "") for way in (cli, submitted, called))] for each in cli | called]
        print_table([f"Seconds: {name}", "Command line", "spark-submit", "Python API"], rows)


if __name__ == "__main__":
    main()
