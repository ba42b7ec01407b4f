"""A night from a national table, against a night from files.

python -m benchmarks.tables [SITES] [YEARS] [REPEATS]

Both stores have had the night before. Each night is a process of its own, which starts Spark and runs one
job in it before the clock starts. The table is Parquet, with a partition for each year.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from airspark.simulation.network import Network
from benchmarks.timing import print_table

SOURCES = {"files": 'inputs = ["inbox"]', "table": '[[input_tables]]\nformat = "parquet"\npath = "lake"'}
NIGHT = """
import sys, time
from airspark import api
from airspark.cluster.session import connect
with connect() as cluster:
    cluster.map(abs, range(cluster.cores))
    started = time.perf_counter()
    api.nightly(cluster.spark, sys.argv[2], config=sys.argv[1])
    print(time.perf_counter() - started)
"""


def night(folder: Path, name: str, day: object) -> float:
    command = [sys.executable, "-c", NIGHT, str(folder / f"{name}.toml"), str(day)]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def deliver(folder: Path, name: str, rows: pyarrow.Table) -> None:
    pyarrow.csv.write_csv(rows, folder / "inbox" / f"{name}.csv")
    rows = rows.append_column("part", pc.year(rows["date"]))
    # Row groups as large as Spark writes them; otherwise each site's year would be one.
    pq.write_to_dataset(rows, folder / "lake", ["part"], min_rows_per_group=1_000_000)


def main(sites: int = 2000, years: int = 10, repeats: int = 3) -> None:
    network = Network(sites, years, daily=True, pollutants=("pm25",))
    rows, seconds = network.table(), {name: [] for name in SOURCES}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "inbox").mkdir()
        deliver(folder, "history", rows.filter(pc.field("date") < network.end))
        for name, source in SOURCES.items():
            (folder / f"{name}.toml").write_text(f'store = "{name}"\ntimezone = "UTC"\n{source}\n')
            night(folder, name, network.end - timedelta(1))
            (folder / name).rename(folder / f"{name}-before")
        deliver(folder, "tonight", rows.filter(pc.field("date") == network.end))
        for name in [*SOURCES] * repeats:
            shutil.rmtree(folder / name, ignore_errors=True)
            shutil.copytree(folder / f"{name}-before", folder / name)
            seconds[name].append(night(folder, name, network.end))
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    print_table(
        [f"A night of {sites:,} sites x {years} years, from", "Seconds", "Ratio"],
        [[name, each, each / medians["files"]] for name, each in medians.items()],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
