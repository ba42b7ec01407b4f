"""What the plausibility checks remove when faults are injected, and what they cost when none are."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from airspark.air.calendar import day_number, to_dates
from airspark.air.daily import SiteSeries
from airspark.air.standards import POLLUTANTS, get_standard
from airspark.air.units import impossible
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import LocalExecutor
from airspark.cluster.session import connect
from airspark.config import load_settings
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_files
from airspark.ingest.suspects import suspect_rows
from airspark.spark.backtest import Period
from airspark.spark.forecast import forecast
from airspark.spark.train import train
from airspark.store.readings import Readings
from benchmarks import outlook_faults
from benchmarks.networks import NETWORKS, Network, data, overall
from benchmarks.timing import print_table

KINDS = ("spike", "flat top", "unit change")
DAYS_APART = 6
HOURLY = NETWORKS[:2]
SMOKE = (
    Network("Oregon PM2.5", "oregon", "pm25", 35.5, Period.parse("2022-01-01", "2024-12-31")),
    Network("Northwest PM2.5", "northwest", "pm25", 35.5, Period.parse("2015-01-01", "2017-12-31")),
)
COUNTED = (
    "beijing",
    "madrid",
    "hawaii-so2",
    "us-pm25",
    "oregon",
    "northwest",
    "wrf-cmaq/readings*",
    "friuli/readings*",
)
_KEYS = ["site", "date", "horizon"]
_VARIANTS = {"off": {"without": ["checks"]}, "on": {}}


class Fault(NamedTuple):
    kind: str
    sites: list[str]
    hours: range  # from 1970
    value: float  # what is read, or for a unit change the factor


def draw_faults(sites: list[str], days: range, seed: int = 0) -> list[Fault]:
    """The kinds in turn. Half of the spikes are in the day's last hour, where they weigh most."""
    random, faults = np.random.default_rng(seed), []
    for number, day in enumerate(days[::DAYS_APART]):
        kind, site, hour = KINDS[number % 3], str(random.choice(sites)), day * 24 + random.integers(24)
        value = random.choice([985, 999, random.integers(200, 2000), random.integers(200, 2000)])
        if kind == "spike":
            hour = random.choice([hour, day * 24 + 23])
            faults.append(Fault(kind, [site], range(hour, hour + 1), value))
        elif kind == "flat top":
            faults.append(Fault(kind, [site], range(hour, hour + random.integers(3, 49)), value))
        else:
            feed = sites if random.random() < 0.7 else [site]
            hours = range(hour, hour + random.integers(6, 73))
            faults.append(Fault(kind, feed, hours, random.choice([1000, 1000, 0.001])))
    return faults


def draw_low_flat_tops(observed: pd.DataFrame, days: range, seed: int = 0) -> list[Fault]:
    """One in each stretch of days, at a site that reported on its worst day, and beginning on that day."""
    random, faults = np.random.default_rng(seed), []
    for first in days[::DAYS_APART]:
        rows = observed[observed["date"].between(*to_dates([first, first + DAYS_APART // 2]))]
        if len(rows):
            worst = rows.groupby("date")["value"].median().idxmax()
            site = str(random.choice(rows.loc[rows["date"] == worst, "site"]))
            hour = day_number(worst) * 24 + random.integers(24)
            hours = range(hour, hour + random.integers(6, 73))
            faults.append(Fault("low flat top", [site], hours, random.choice([-5, 0, 2.0, 3.0])))
    return faults


class FaultyReadings(Readings):
    faults: list[Fault]
    pollutant: str

    def load(self, sites: Iterable[str], borrow_weather: bool = True) -> Iterator[SiteSeries]:
        for series in super().load(sites, borrow_weather):
            for fault in self.faults:
                if series.site in fault.sites and self.pollutant in series.hourly:
                    hours = series.hourly[self.pollutant].reshape(-1)[
                        fault.hours.start - series.first_day * 24 :
                    ]
                    hours = hours[: len(fault.hours)]
                    hours[:] = hours * fault.value if fault.kind == "unit change" else fault.value
                    hours[impossible(self.pollutant, hours)] = np.nan  # as a reader would
            yield series


def measure(cluster: Cluster, network: Network, folder: str) -> tuple[list, list[list], list[list]]:
    """Faults go into the test period only, so one model of each variant serves with and without them."""
    clean = read_files(LocalExecutor(), [data(network.files)], f"{folder}/readings", network.settings())
    faulty, low = (FaultyReadings(clean.folder, clean.deliveries, network.settings()) for _ in range(2))
    issue_days, rows, tables = network.period.issue_days, {}, {}
    for variant, changes in _VARIANTS.items():
        settings = network.settings(**changes)
        days = tables[variant] = build_days(cluster, clean, settings, f"{folder}/{variant}")
        models = train(lambda: cluster, days, issue_days[0], settings, f"{folder}/{variant}/model").models
        rows["clean", variant] = forecast(cluster, days, models, issue_days, settings).days
        if network in HOURLY:
            active = days.summary.loc[days.summary["last_day"] >= issue_days[-1], "site"].tolist()
            faulty.faults, faulty.pollutant = draw_faults(active, issue_days[2:]), network.pollutant
            days = build_days(cluster, faulty, settings, f"{folder}/faulty-{variant}")
            rows["faulty", variant] = forecast(cluster, days, models, issue_days, settings).days
            observed = tables["off"].observed(issue_days.start, issue_days.stop)
            observed = observed[observed["pollutant"] == network.pollutant]
            low.faults, low.pollutant = draw_low_flat_tops(observed, issue_days[2:]), network.pollutant
            days = build_days(cluster, low, settings, f"{folder}/low-{variant}")
            rows["low", variant] = forecast(cluster, days, models, issue_days, settings).days
    untouched = _untouched(network, tables["off"], rows["clean", "off"], rows["clean", "on"])
    if network not in HOURLY:
        return untouched, [], []
    # The most that a check can do is to make the faulty hours a gap.
    low.faults = [fault._replace(value=np.nan) for fault in low.faults]
    days = build_days(cluster, low, settings, f"{folder}/gaps")
    rows["gaps", "on"] = forecast(cluster, days, models, issue_days, settings).days
    return (
        untouched,
        list(_false_alerts(network, rows, faulty.faults)),
        [_put_right(network, rows, low.faults)],
    )


def _untouched(network: Network, days: DailyDataset, off: pd.DataFrame, on: pd.DataFrame) -> list:
    """Both are scored on the same rows, against every real reading, suspect or not."""
    off = network.scored(days, off)
    on = on.drop(columns="observed").merge(off[[*_KEYS, "observed"]], on=_KEYS)
    before, after = (overall(each).loc["forecast"] for each in (off, on))
    hits = [each.loc[each["alert"] & (each["observed"] >= each["threshold"]), _KEYS] for each in (off, on)]
    changes = (f"{after[score] / before[score] - 1:+.2%}" for score in ("mae", "brier"))
    return [network.name, *changes, len(hits[0]), len(hits[0].merge(hits[1])), len(hits[1])]


def _alerts(rows: dict) -> dict:
    """Each run's alerts, on the rows of the untouched run with the checks off."""
    index = rows["clean", "off"].set_index(_KEYS).index
    return {
        key: each.set_index(_KEYS)["alert"].reindex(index, fill_value=False) for key, each in rows.items()
    }


def _put_right(network: Network, rows: dict, faults: list[Fault]) -> list:
    """Of the alerts that low flat tops remove or cause with the checks off, those that the checks restore."""
    alerts = _alerts(rows)
    changed = {variant: alerts["low", variant] != alerts["clean", variant] for variant in _VARIANTS}
    removed = int((changed["off"] & alerts["clean", "off"]).sum())
    before, left = int(changed["off"].sum()), int((changed["off"] & changed["on"]).sum())
    lost = int((changed["off"] & (alerts["gaps", "on"] != alerts["clean", "on"])).sum())
    shares = (f"{1 - count / max(before, 1):.1%}" for count in (left, lost))
    return [network.name, len(faults), removed, before - removed, left, *shares, int(changed["on"].sum())]


def _false_alerts(network: Network, rows: dict, faults: list[Fault]) -> Iterator[list]:
    """Alerts at any horizon, for a day that was no event, that the same model gives only with the faults."""
    truth = rows["clean", "off"].set_index(_KEYS)
    alerts = _alerts(rows)
    quiet = truth["observed"] < truth["threshold"]
    caused = {variant: alerts["faulty", variant] & ~alerts["clean", variant] & quiet for variant in _VARIANTS}
    starts = to_dates([fault.hours.start // 24 for fault in faults])
    kind = np.array([fault.kind for fault in faults])[np.searchsorted(starts, truth["issued"], "right") - 1]
    for name in (*KINDS, "all"):
        chosen = (kind == name) | (name == "all")
        before, left = (
            int(each[chosen].sum()) for each in (caused["off"], caused["off"] & alerts["faulty", "on"])
        )
        count = sum(name in (fault.kind, "all") for fault in faults)
        gone = f"{1 - left / before:.1%}" if before else ""
        yield [network.name, name, count, before, left, gone, int(caused["on"][chosen].sum())]


def count_held(files: str, folder: str) -> list:
    settings = load_settings()
    readings = read_files(LocalExecutor(), [data(files)], f"{folder}/readings", settings)
    tiles = build_days(LocalExecutor(), readings, settings, folder).grids.tiles
    held = suspect_rows(tiles, POLLUTANTS, range(30_000), get_standard("us"), most=None)
    total = sum(
        np.isfinite(columns[name]).sum()
        for series in readings.load(readings.sites["site"])
        for columns in (series.hourly, series.published)
        for name in columns.keys() & POLLUTANTS
    )
    counts = (
        held.groupby("check")["readings"].sum().reindex(["spike", "flat top", "step", "stuck"], fill_value=0)
    )
    return [files.partition("/")[0], f"{total:,}", *counts]


def main() -> None:
    with TemporaryDirectory() as folder:
        held = [count_held(files, f"{folder}/held-{number}") for number, files in enumerate(COUNTED)]
        print_table(["Network", "Pollutant readings", "Spike", "Flat top", "Step", "Stuck"], held)
        with connect() as cluster:
            results = [
                measure(cluster, each, f"{folder}/{number}") for number, each in enumerate(NETWORKS + SMOKE)
            ]
    header = ["Untouched", "MAE", "Brier score", "Hits, checks off", "Of those, kept", "Hits, checks on"]
    print_table(header, [untouched for untouched, _, _ in results])
    header = ["Injected", "Fault", "Faults", "False alerts caused", "Left", "Gone", "Caused with the checks"]
    print_table(header, [row for _, injected, _ in results for row in injected])
    header = [
        "Low flat tops",
        "Faults",
        "Alerts removed",
        "Caused",
        "Left",
        "Put right",
        "By a perfect check",
        "Changed with the checks",
    ]
    print_table(header, [row for _, _, low in results for row in low])
    outlook_faults.main()


if __name__ == "__main__":
    main()
