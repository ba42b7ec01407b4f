import gzip
import json
import os
import shutil
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from airspark.air.calendar import to_date
from airspark.config import load_settings
from airspark.ingest import clock
from airspark.operations.commands import nightly
from airspark.operations.ingest import ingest
from airspark.simulation.network import Network
from airspark.store.layout import Store
from airspark.store.readings import Readings

CONFIG = """
inputs = ["inbox"]
store = "store"
timezone = "UTC"
horizons = 2
mlp = { updates = 20000 }
"""
TICKS = count(1_700_000_000)


class Agency:
    """An inbox, a store, and a simulated network whose days can be delivered one at a time."""

    network = Network(6, 2, daily=True, pollutants=("pm25",)).table().to_pandas()
    first_night = date(2024, 11, 20)

    def __init__(self, folder):
        self.folder, self.inbox, self.store = folder, folder / "inbox", folder / "store"
        self.config = folder / "airspark.toml"
        self.inbox.mkdir(parents=True, exist_ok=True)
        self.config.write_text(CONFIG)

    def settings(self, **changes):
        return load_settings(str(self.config), **changes)

    def day(self, night):
        return self.first_night + timedelta(night)

    def history(self, night=0):
        return self.network[self.network.date <= self.day(night)]

    def rows_of(self, night):
        return self.network[self.network.date == self.day(night)]

    def deliver(self, name, rows):
        path = self.inbox / name
        path.write_text(rows if isinstance(rows, str) else rows.to_csv(index=False))
        os.utime(path, (next(TICKS),) * 2)
        return str(path)

    def send(self, name, values, **changes):
        """Deliver and ingest one site's {day of January: PM2.5}. Returns the exit status."""
        rows = "".join(f"a,2024-01-{day:02d},{value}\n" for day, value in values.items())
        return ingest([self.deliver(name, "site,date,pm25\n" + rows)], self.settings(**changes))

    def values(self):
        """{day of the month: PM2.5} of a store with one site."""
        return {day.day: value for (_, day), value in self.readings().items()}

    def poison(self, name):
        """Most of the history again, with each site's dates shuffled."""
        rows = self.history(-20).copy()
        rows["date"] = rows.groupby("site").date.transform(np.random.default_rng(0).permutation)
        return self.deliver(name, rows)

    def night(self, number, **changes):
        """Run the nightly job at 02:00 after that day, and return its summary."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(clock, "now", lambda: datetime.combine(self.day(number + 1), time(2), UTC))
            status = nightly(self.settings(**changes))
        assert status == self.summary["status"]
        return self.summary

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return Agency(folder)

    @property
    def summary(self):
        return json.loads((self.store / "summary.json").read_text())

    @property
    def warnings(self):
        """The summary's, but for the two that the network's being simulated and past gives."""
        usual = "Simulated network", "Not a current forecast"
        return [text for text in self.summary["warnings"] if not text.startswith(usual)]

    @property
    def manifest(self):
        return Store(str(self.store)).require()

    @property
    def forecast(self):
        return pd.read_csv(self.store / "forecast.csv")

    def files(self):
        """Everything in the store, folders included."""
        return {path: path.is_file() and path.read_bytes() for path in self.store.rglob("*")}

    def readings(self):
        """{(site, date): PM2.5} as the store has it."""
        readings = Readings(str(self.store / "readings"), self.manifest.deliveries, self.settings())
        return {
            (series.site, to_date(series.first_day + offset)): value
            for series in readings.load(readings.sites["site"])
            for offset, value in enumerate(series.published.get("pm25", []))
            if not np.isnan(value)
        }

    def named_by_manifest(self):
        manifest = self.manifest
        names = [*manifest.paths(), *(f"models/{version.run}/version.json" for version in manifest.versions)]
        names += [f"published/{manifest.published.run}/{name}" for name in ("forecast.csv", "report.html")]
        return [self.store / name for name in names]

    def assert_whole(self, *forecasts):
        """Readers get one of `forecasts`, by the manifest or by the copy, and every file is there."""
        assert [path for path in self.named_by_manifest() if not path.exists()] == []
        for folder in (self.store, self.store / "published" / self.manifest.published.run):
            assert (folder / "forecast.csv").read_bytes() in forecasts
            assert (folder / "report.html").read_text().rstrip().endswith("</html>")

    def assert_tidy(self):
        needed = {Path(*path.relative_to(self.store).parts[:2]) for path in self.named_by_manifest()}
        if index := next(self.store.glob("daily/index.json.gz"), None):
            tiles = json.loads(gzip.decompress(index.read_bytes()))["tiles"]
            needed |= {Path("daily", name) for name in (index.name, *(tile[0] for _, tile in tiles))}
        found = {path.relative_to(self.store) for path in self.store.glob("*/*")}
        assert {path for path in found if path.parts[0] not in ("summaries", "logs", "commits")} == needed
        assert len(list(self.store.glob("commits/*"))) <= 2
        assert [*self.store.glob("*.lease"), *self.store.glob("*.tmp")] == []


@pytest.fixture
def agency(tmp_path, cluster):
    return Agency(tmp_path)


@pytest.fixture
def feed(tmp_path):
    """An agency that only ingests a few rows, which needs no Spark."""
    return Agency(tmp_path)


@pytest.fixture(scope="session")
def first_night(tmp_path_factory, cluster):
    agency = Agency(tmp_path_factory.mktemp("first-night"))
    agency.deliver("history.csv", agency.history())
    agency.night(0)
    return agency


@pytest.fixture
def established(first_night, tmp_path):
    """An agency that has had one night, in a copy of its folder."""
    return first_night.copy_to(tmp_path / "copy")
