"""A year of nights with a file for each hour: the last night, and one of compaction, against the first.

python -m benchmarks.nightly [WHOLE_NIGHTS]

Bookkeeping is the CPU time of checking the store, ingesting, compacting and committing. The last WHOLE_NIGHTS
before those that are timed also train and publish, so that there are forecasts to verify, and then whole
nights are timed too. With 0, Spark is not started. To save time, the earlier nights are ingested in batches.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import timedelta
from functools import partial
from pathlib import Path

import pandas as pd

from airspark.cluster.session import connect
from airspark.config import load_settings
from airspark.operations.commands import ingest_inputs, nightly
from airspark.operations.job import start
from airspark.simulation.network import Network
from benchmarks.timing import interleaved, print_table

NETWORK = Network(sites=12, years=3, pollutants=("pm25",))
NIGHTS = 365
BATCH = 30


class Agency:
    """An inbox and a store, whose files arrive a night at a time. Nights count back from the last, 0."""

    def __init__(self, folder: Path, readings: pd.DataFrame, nights: int, whole_nights: int) -> None:
        self.folder, self.readings, self.whole = folder, readings, whole_nights > 0
        self.age = (pd.Timestamp(NETWORK.end) - readings["time"].dt.normalize()).dt.days
        (folder / "inbox").mkdir(parents=True)
        (folder / "config.toml").write_text('inputs = ["inbox"]\nstore = "store"\ntimezone = "UTC"\n')
        readings[self.age > nights].to_csv(folder / "inbox" / "history.csv", index=False)
        for night in range(max(nights, 2), 1, -1):
            if night <= nights:
                self.deliver(night)
            if night <= 1 + whole_nights or night % BATCH == 2:
                self.run(night, night <= 1 + whole_nights)

    def deliver(self, night: int) -> None:
        for hour, rows in self.readings[self.age == night].groupby("time"):
            rows.to_csv(path := self.folder / "inbox" / f"{hour:%Y%m%d%H}.csv", index=False)
            os.utime(path, (hour.timestamp(),) * 2)

    def run(self, night: int, whole: bool) -> bool:
        """Returns whether the night merged small files."""
        settings = load_settings(str(self.folder / "config.toml"))
        before = set(self.folder.glob("store/readings/*-merged"))
        if whole:
            nightly(settings, str(NETWORK.end - timedelta(night)))
        else:
            with start("nightly", settings) as job:
                ingest_inputs(job)
        return bool(set(self.folder.glob("store/readings/*-merged")) - before)

    def measure(self, night: int) -> tuple[bool, list[float]]:
        """Whether the night merges, the CPU seconds of its bookkeeping, and the seconds of all of it."""
        self.deliver(night)
        shutil.copytree(self.folder / "store", self.folder / f"before-{night}")
        cpu = []
        for _ in range(3):
            self.restore(night)
            started = time.process_time()
            merged = self.run(night, whole=False)
            cpu.append(time.process_time() - started)
        whole = interleaved({"": partial(self.command, night)}, 3, False).values() if self.whole else []
        return merged, [min(cpu), *whole]

    def restore(self, night: int) -> None:
        shutil.rmtree(self.folder / "store")
        shutil.copytree(self.folder / f"before-{night}", self.folder / "store")

    def command(self, night: int) -> None:
        self.restore(night)
        options = ["--config", self.folder / "config.toml", "--as-of", str(NETWORK.end - timedelta(night))]
        subprocess.run(
            [sys.executable, "-m", "airspark", "nightly", *options], check=True, capture_output=True
        )


def main(whole_nights: int = 4) -> None:
    readings, rows = NETWORK.table().to_pandas(), []
    with tempfile.TemporaryDirectory() as scratch, redirect_stderr(io.StringIO()):
        with ExitStack() as stack, redirect_stdout(io.StringIO()):
            if whole_nights:
                stack.enter_context(connect())
            # Both stores hold the same readings, so that only the way they came differs.
            young, old = (Agency(Path(scratch, str(n)), readings, n, whole_nights) for n in (1, NIGHTS))
        for name, agency, night in (
            ("the first", young, 1),
            (f"{NIGHTS - 1}", old, 1),
            (f"{NIGHTS}", old, 0),
        ):
            merged, seconds = agency.measure(night)
            rows.append([name + ", with compaction" * merged, *seconds])
    columns = ["Bookkeeping, CPU s", "Whole night, s", "Ratio"] if whole_nights else ["Bookkeeping, CPU s"]
    print_table(
        ["Night; 12 sites x 3 years, 24 files a night", *columns],
        [[*row, row[2] / rows[0][2]] if whole_nights else row for row in rows],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
