"""Next-day accuracy at 14:00 on two real archives of forecasts, beside LightGBM with the same forecasts."""

from dataclasses import dataclass
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.config import Settings, load_settings
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.parse import read_files
from airspark.spark.backtest import Period
from benchmarks.networks import backtest, data, overall
from benchmarks.timing import print_table
from benchmarks.train_prior import prior_without
from benchmarks.weather_peer import lightgbm


@dataclass(frozen=True)
class Archive:
    folder: str
    pollutants: tuple[str, ...]
    period: Period

    def settings(self, **changes: Any) -> Settings:
        changes["prior"] = prior_without(self.folder)
        return load_settings(standard="eu", issue_hour=14, horizons=1, pollutants=self.pollutants, **changes)

    def days(self, cluster: Cluster, folder: str, **changes: Any) -> DailyDataset:
        settings = self.settings(**changes)
        readings = read_files(cluster, [data(self.folder, "readings*")], f"{folder}/readings", settings)
        return build_days(cluster, readings, settings, f"{folder}/days")

    def backtest(self, cluster: Cluster, days: DailyDataset, **changes: Any) -> pd.DataFrame:
        """Next-day rows whose value is valid, as is the last one known: that of two days before."""
        rows = backtest(cluster, days, self.period, self.settings(**changes))
        known = days.observed(self.period.issue_days.start - 1, self.period.issue_days.stop)
        known = known.assign(date=known["date"] + pd.Timedelta(days=2)).drop(columns="value")
        return rows[(rows["horizon"] == 1) & rows["observed"].notna()].merge(known)


ARCHIVES = (
    Archive("wrf-cmaq", ("pm25", "pm10", "no2", "o3"), Period.parse("2021-01-01", "2021-07-12", "30d")),
    Archive("friuli", ("pm10", "no2", "o3"), Period.parse("2017-01-01", "2017-06-12", "30d")),
)


def measure(cluster: Cluster, archive: Archive) -> dict[str, dict[str, float]]:
    results = {}
    with TemporaryDirectory() as folder:
        plain = archive.backtest(cluster, archive.days(cluster, f"{folder}/plain"))
        days = archive.days(cluster, f"{folder}/outlook", outlook=[data(archive.folder, "forecasts.csv.gz")])
        runs = plain, archive.backtest(cluster, days), archive.backtest(cluster, days, outlook_days=30)
        for pollutant in archive.pollutants:
            own = [rows[rows["pollutant"] == pollutant] for rows in runs]
            alone, whole, short = (overall(rows).loc["forecast"] for rows in own)
            peer_alone, peer = (
                (lightgbm(days, own[1], archive.period, outlook) - own[1]["observed"])
                .abs()
                .mean(skipna=False)
                for outlook in (False, True)
            )
            results[f"{archive.folder} {pollutant}"] = {
                "Days scored": len(own[1]),
                "MAE: airspark with forecasts": whole["mae"],
                "MAE: airspark with 30 days of them": short["mae"],
                "MAE: airspark alone": alone["mae"],
                "MAE: LightGBM with forecasts": peer,
                "MAE: LightGBM alone": peer_alone,
                "MAE over LightGBM's, both with forecasts": whole["mae"] / peer,
                "MAE with forecasts over alone": whole["mae"] / alone["mae"],
                "MAE with 30 days over alone": short["mae"] / alone["mae"],
                "80% interval covers, with forecasts": whole["coverage"],
                "80% interval covers, with 30 days": short["coverage"],
                "Brier: with forecasts": whole["brier"],
                "Brier: alone": alone["brier"],
            }
    return results


def main() -> None:
    with connect() as cluster:
        table = pd.concat([pd.DataFrame(measure(cluster, archive)) for archive in ARCHIVES], axis=1)
    rows = [
        [
            name,
            *values.astype(int if name == "Days scored" else float),
            geometric_mean(values) if " over " in name else "",
        ]
        for name, values in table.iterrows()
    ]
    print_table(["", *table.columns, "Geometric mean"], rows)


if __name__ == "__main__":
    main()
