"""How many of the alerts that a faulty outlook or weather sensor removes or causes the checks put right."""

from collections.abc import Callable, Iterable, Iterator
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airspark.air.daily import SiteSeries
from airspark.air.standards import POLLUTANTS
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import LocalExecutor
from airspark.cluster.session import connect
from airspark.config import Settings, load_settings
from airspark.ingest.dataset import build_days
from airspark.ingest.outlooks import read_outlooks
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period
from airspark.spark.forecast import forecast
from airspark.spark.train import train
from airspark.store.readings import Outlooks, Readings
from benchmarks.networks import NETWORKS, data
from benchmarks.timing import print_table

DAYS_APART, DAYS_LONG = 8, 2
CHEMISTRY: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "all 0": lambda values: values * 0,
    "all 999": lambda values: values * 0 + 999,
    "ten times too high": lambda values: values * 10,
    "in kg/m3": lambda values: values * 1e-9,
}
SENSORS = {
    "wind stuck at 0": ("wind_speed", 0.0),
    "wind stuck at 8 m/s": ("wind_speed", 8.0),
    "rain stuck at 5 mm": ("precipitation", 5.0),
}
ARCHIVES = {
    "wrf-cmaq": Period.parse("2021-01-01", "2021-07-12"),
    "friuli": Period.parse("2017-01-01", "2017-06-12"),
}
_KEYS = ["pollutant", "site", "date", "horizon"]


def is_faulty(days: np.ndarray, period: range) -> np.ndarray:
    return (days >= period.start) & ((days - period.start) % DAYS_APART < DAYS_LONG)


def write_faulty(source: str, kind: str, period: range, path: str) -> str:
    rows = pd.read_csv(source, dtype={"site": str})
    days = (pd.to_datetime(rows["issued"]) - pd.Timestamp(0)).dt.days.to_numpy()
    cells = is_faulty(days, period), [name for name in rows if name.startswith(POLLUTANTS)]
    rows.loc[cells] = CHEMISTRY[kind](rows.loc[cells])
    rows.to_csv(path, index=False)
    return path


class FaultySensors(Readings):
    kind: str
    period: range

    def load(self, sites: Iterable[str], borrow_weather: bool = True) -> Iterator[SiteSeries]:
        variable, value = SENSORS[self.kind]
        for series in super().load(sites, borrow_weather):
            series.hourly[variable][is_faulty(series.first_day + np.arange(series.days), self.period)] = value
            yield series


def measure(cluster: Cluster, files: str, settings: Settings, period: range, folder: str) -> pd.DataFrame:
    """Counts by fault. One model, trained before the first fault, gives every forecast."""
    local, unchecked = LocalExecutor(), settings.model_copy(update={"without": ("checks",)})
    readings = read_files(local, [files], f"{folder}/readings", settings)
    outlooks = read_outlooks(local, readings.network, f"{folder}/outlooks", settings)
    days = build_days(local, readings, settings, folder, outlooks=outlooks)
    models = train(lambda: cluster, days, period[0], settings, f"{folder}/model").models

    def rows(readings: Readings, outlooks: Outlooks, settings: Settings) -> pd.DataFrame:
        with TemporaryDirectory() as scratch:
            days = build_days(local, readings, settings, scratch, outlooks=outlooks)
            return forecast(local, days, models, period, settings).days.set_index(_KEYS)

    truth = rows(readings, outlooks, unchecked).query("horizon > 0").dropna(subset="observed")
    event = truth["observed"] >= truth["threshold"]
    was_right = truth["alert"] == event
    sources: dict[str, tuple[Readings, Outlooks]] = {"none": (readings, outlooks)}
    for number, kind in enumerate(CHEMISTRY if settings.outlook else ()):
        path = write_faulty(settings.outlook[0], kind, period, f"{folder}/{number}.csv")
        faulty = settings.model_copy(update={"outlook": (path,)})
        sources[kind] = readings, read_outlooks(local, readings.network, f"{folder}/{number}", faulty)
    for kind in () if settings.outlook else SENSORS:
        stuck = FaultySensors(readings.folder, readings.deliveries, settings)
        stuck.kind, stuck.period = kind, period
        sources[kind] = stuck, outlooks
    counts = {}
    for kind, source in sources.items():
        off, on = (
            was_right & (rows(*source, each)["alert"].reindex(truth.index, fill_value=False) != event)
            for each in (unchecked, settings)
        )
        counts[kind] = {
            "Hits with no fault": (was_right & event).sum(),
            "Hits removed": (off & event).sum(),
            "Restored": (off & ~on & event).sum(),
            "False alerts caused": (off & ~event).sum(),
            "Gone": (off & ~on & ~event).sum(),
            "Hits lost with the checks": (on & event).sum(),
            "False alerts caused with the checks": (on & ~event).sum(),
        }
    return pd.DataFrame(counts).T


def main() -> None:
    cases, shared = {}, {"standard": "eu", "issue_hour": 14, "horizons": 1, "pollutants": ["pm10", "o3"]}
    for name, period in ARCHIVES.items():
        settings = load_settings(outlook=[data(name, "forecasts.csv.gz")], **shared)
        cases[name] = data(name, "readings*"), settings, period.issue_days
    beijing = NETWORKS[0]
    cases["beijing"] = data(beijing.files), beijing.settings(), beijing.period.issue_days
    with TemporaryDirectory() as folder, connect() as cluster:
        table = pd.concat({name: measure(cluster, *case, f"{folder}/{name}") for name, case in cases.items()})
    table.loc[("all", "all"), :] = table.drop("none", level=1).sum()
    share = (table["Restored"] + table["Gone"]) / (table["Hits removed"] + table["False alerts caused"])
    table = table.astype(int).assign(**{"Put right": share.map("{:.1%}".format, "ignore").fillna("")})
    print_table(["Network", "Fault", *table.columns], table.reset_index().to_numpy().tolist())


if __name__ == "__main__":
    main()
