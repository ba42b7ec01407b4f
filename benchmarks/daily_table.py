"""CPU seconds that the daily table takes to follow each kind of change, in one process."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.ingest.dataset import updated_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.ingest.update import Sources
from airspark.simulation.network import Network
from airspark.store.daily_index import DailyCache, Index
from airspark.store.readings import Readings


def changes(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    age = (rows["time"].max().normalize() - rows["time"].dt.normalize()).dt.days
    is_one_site = rows["site"] == rows["site"].iloc[0]
    yield "First build", rows[age > 0]
    yield "One new day", rows[age == 0]
    yield "Nothing new", rows[:0]
    yield "A new site", rows[is_one_site & (age == 0)].assign(site="new")
    yield "One site's day revised, a month back", rows[is_one_site & (age == 30)].assign(pm25=9)
    yield "The same, two years back", rows[is_one_site & (age == 730)].assign(pm25=9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=120)
    parser.add_argument("--years", type=int, default=3)
    arguments, settings, deliveries = parser.parse_args(), load_settings(), []
    rows = Network(arguments.sites, arguments.years, daily=False).table().to_pandas()
    with tempfile.TemporaryDirectory() as folder:
        cache = DailyCache(f"{folder}/daily", "tile", Index())
        for number, (name, delivered) in enumerate(changes(rows)):
            if len(delivered):
                delivered.to_parquet(path := Path(folder, f"{number}.parquet"), index=False)
                deliveries += read_files(LocalExecutor(), [str(path)], folder, settings).deliveries
            readings = Readings(folder, deliveries, settings)
            sources = Sources(readings, read_outlooks(LocalExecutor(), readings.network, folder, settings))
            start = time.process_time()
            updated_days(lambda _: LocalExecutor(), cache, sources, settings, folder, None)
            print(f"| {name} | {time.process_time() - start:.2f} |", flush=True)


if __name__ == "__main__":
    main()
