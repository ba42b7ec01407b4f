"""The hourly forecast through the product's own backtest, beside a pooled LightGBM and Chronos-2.

Name parts to run only those: `python -m benchmarks.hours networks chronos kdd cost`. Forecasts are scored
against every reading, those that the plausibility checks hold included.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airspark.air.grid import Panel
from airspark.air.windows import fill, mean
from airspark.cluster.mapper import LocalExecutor
from airspark.config import load_settings
from airspark.features.hours import hours_of
from airspark.ingest.dataset import build_days
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period
from benchmarks.hours_peers import chronos, pooled_lightgbm
from benchmarks.networks import data
from benchmarks.processes import airspark, measure
from benchmarks.timing import print_table

YEARS = {
    "Beijing PM2.5": ("beijing", "pm25", Period.parse("2016-03-01", "2017-02-28")),
    "Madrid NO2": ("madrid", "no2", Period.parse("2020-11-01", "2021-10-31")),
}
# Each file's last 960 hours are 20 windows of 48.
KDD = {
    "beijing": Period.parse("2018-02-20", "2018-03-31"),
    "london": Period.parse("2018-02-19", "2018-03-30"),
}
SPANS = {"first 10 hours": slice(10), "next 24": slice(10, 34), "last 24": slice(34, 58)}
CHRONOS_EVERY = 15  # days


class Backtest:
    """`airspark backtest` on some files, as arrays `[sites, issue times, leads]`."""

    def __init__(self, files: str, period: Period, issue_hour: int, *options: object) -> None:
        self.leads = 72 - issue_hour
        with TemporaryDirectory() as folder:
            dates = "--from", period.first, "--to", period.last, "--refit", period.refit or "never"
            common = (
                "--config",
                _config(folder, f'standard = "eu"\nhorizons = 2\nissue_hour = {issue_hour}'),
                "--out",
                f"{folder}/out",
            )
            self.cost = measure(airspark("backtest", files, *dates, *common, *options))
            self.rows = pd.read_csv(f"{folder}/out/hourly.csv", dtype={"site": str}, parse_dates=["issued"])
            self.panel = _readings(files, period.issue_days.stop + 2, f"{folder}/readings")
        self.times = (np.array(period.issue_days) - self.panel.first_day) * 24 + issue_hour

    def column(self, pollutant: str, name: str) -> np.ndarray:
        rows = self.rows[self.rows["pollutant"] == pollutant]
        hour = rows["issued"].to_numpy().astype("datetime64[h]").astype(int) - self.panel.first_day * 24
        values = np.full((len(self.panel.sites), len(self.times), self.leads), np.nan)
        site = pd.Index(self.panel.sites).get_indexer(rows["site"])
        values[site, np.searchsorted(self.times, hour), rows["lead"] - 1] = rows[name]
        return values

    def observed(self, pollutant: str) -> np.ndarray:
        return hours_of(self.panel, pollutant)[:, self.times[:, None] + np.arange(self.leads)].astype(float)


def year(files: str, pollutant: str, period: Period, with_chronos: bool) -> Iterator[tuple[str, float]]:
    test = Backtest(data(files), period, 14, "--pollutant", pollutant)
    seconds = test.cost.cpu_seconds
    ours, lower, upper, yesterday = (
        test.column(pollutant, n) for n in ("forecast", "lower", "upper", "persistence")
    )
    peer = pooled_lightgbm(test.panel, pollutant, test.times, test.leads)
    observed = np.where(np.isnan(ours + peer + yesterday), np.nan, test.observed(pollutant))
    errors = {
        name: np.abs(each - observed)
        for name, each in {
            "airspark": ours,
            "pooled LightGBM": peer,
            "same hour yesterday": yesterday,
        }.items()
    }
    yield "Hours scored", np.isfinite(observed).sum()
    yield from ((f"MAE: {name}", np.nanmean(each)) for name, each in errors.items())
    yield "MAE over LightGBM's", np.nanmean(errors["airspark"]) / np.nanmean(errors["pooled LightGBM"])
    covered = np.where(
        np.isnan(observed), np.nan, (lower <= observed.round(2)) & (observed.round(2) <= upper)
    )
    for span, leads in SPANS.items():
        yield f"MAE, {span}", np.nanmean(errors["airspark"][..., leads])
        yield f"80% interval covers, {span}", np.nanmean(covered[..., leads])
    yield "CPU seconds: the whole backtest", seconds
    if with_chronos:
        sample = np.s_[:, ::CHRONOS_EVERY]
        theirs, a_day = chronos(test.panel, pollutant, test.times[::CHRONOS_EVERY], test.leads)
        for name, each in (("airspark", ours[sample]), ("Chronos-2", theirs)):
            yield f"Sampled days' MAE: {name}", np.nanmean(np.abs(each - observed[sample]))
        yield "CPU seconds: Chronos-2, scaled to every day", a_day * len(test.times)
        yield "Chronos-2's seconds over ours", a_day * len(test.times) / seconds


def kdd(refit: int | None) -> list[object]:
    """An hour with no forecast, at a site long silent, takes the mean forecast of its city's other sites."""
    errors, unforecast = [], 0
    for city, period in KDD.items():
        windows = replace(period, last=period.last - timedelta(days=1), refit=refit)
        test = Backtest(data("kdd-2018", f"{city}.csv.gz"), windows, 24)
        for pollutant in test.rows["pollutant"].unique():
            ours, observed = test.column(pollutant, "forecast")[:, ::2], test.observed(pollutant)[:, ::2]
            unforecast += (np.isnan(ours) & ~np.isnan(observed)).sum()
            errors.append(np.abs(fill(ours, mean(ours, axis=0)) - observed)[~np.isnan(observed)])
    pooled = np.concatenate(errors)
    return [f"every {refit} days" if refit else "never", len(pooled), unforecast, pooled.mean()]


def cost() -> None:
    """A Beijing run of all six pollutants, by turns with the hours and without."""
    with TemporaryDirectory() as on, TemporaryDirectory() as off:
        configs = {"With hours": _config(on, "hourly = true"), "Without": _config(off, "hourly = false")}
        # A store keeps what it has read, so each round gets a new one.
        rounds = [
            [
                measure(airspark("run", data("beijing"), "--config", config, "--store", f"{config}-{number}"))
                for config in configs.values()
            ]
            for number in range(3)
        ]
    first, second = np.median(
        [[(each.seconds, each.cpu_seconds) for each in both] for both in rounds], axis=0
    )
    rows = zip([*configs, "Ratio"], *np.transpose([first, second, first / second]), strict=True)
    print_table(["Beijing run", "Seconds", "CPU seconds"], rows)


def _config(folder: str, text: str) -> Path:
    (path := Path(folder, "config.toml")).write_text(text)
    return path


def _readings(files: str, end: int, folder: str) -> Panel:
    settings = load_settings(standard="eu", without=["checks"])
    days = build_days(
        LocalExecutor(), read_files(LocalExecutor(), [files], folder, settings), settings, f"{folder}-days"
    )
    span = range(days.summary["first_day"].min(), end)
    return days.grids.panel(list(days.sites["site"]), span, lambda name: name.endswith(".hours"))


def main(parts: list[str]) -> None:
    if {"networks", "chronos"}.intersection(parts):
        table = pd.DataFrame({name: dict(year(*task, "chronos" in parts)) for name, task in YEARS.items()})
        print_table(["", *table.columns], table.itertuples())
    if "kdd" in parts:
        print_table(["kdd-2018: refit", "Hours", "With no forecast", "MAE"], map(kdd, (None, 2)))
    if "cost" in parts:
        cost()


if __name__ == "__main__":
    main(sys.argv[1:] or ["networks", "chronos", "kdd", "cost"])
