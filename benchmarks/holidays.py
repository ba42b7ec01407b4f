"""Backtests with and without the holidays' calendar. Each model has seen earlier years alone."""

from statistics import geometric_mean
from tempfile import TemporaryDirectory

import pandas as pd

from airspark.air.calendar import to_dates
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.features.holidays import Calendar
from airspark.spark.backtest import Period
from benchmarks.networks import Network
from benchmarks.timing import print_table

NETWORKS = (
    ("CN", Network("Beijing PM2.5", "beijing", "pm25", 55.5, Period.parse("2016-03-01", "2017-02-28"))),
    ("ES", Network("Madrid PM10", "madrid", "pm10", 30, Period.parse("2020-11-01", "2021-10-31"))),
    ("ES", Network("Madrid NO2", "madrid", "no2", 50, Period.parse("2020-11-01", "2021-10-31"))),
    ("US", Network("US PM2.5", "us-pm25", "pm25", 15, Period.parse("2020-01-01", "2020-04-30"))),
    ("US", Network("Oregon PM2.5", "oregon", "pm25", 35.5, Period.parse("2023-01-01", "2024-12-31"))),
    ("US", Network("Northwest PM2.5", "northwest", "pm25", 35.5, Period.parse("2015-01-01", "2017-12-31"))),
    ("PL", Network("Poland PM10", "poland", "pm10", 155, Period.parse("2016-01-01", "2016-12-31"))),
)
MEASURES = "Holidays", "With eves and days after", "The same, days 2 and 3", "Other days", "All days"


def measure(cluster: Cluster, country: str, network: Network) -> tuple[list[float], list[str]]:
    """The ratios of MEASURES; and the next day's hits and false alarms around holidays, without and with."""
    with TemporaryDirectory() as folder:
        days = network.days(cluster, folder)
        both = [
            network.backtest(cluster, days, country=each).dropna(subset="observed") for each in ("", country)
        ]
    calendar, rows = Calendar.of(network.settings(country=country), network.period.issue_days), both[0]
    off, around = (rows["date"].isin(to_dates(list(each))) for each in (calendar.days_off, calendar.names))
    next_day, event = rows["horizon"] == 1, rows["observed"] >= rows["threshold"]
    without, with_calendar = ((each["forecast"] - each["observed"]).abs() for each in both)
    chosen = off & next_day, around & next_day, around & ~next_day, ~around & next_day, next_day
    alerts: list[pd.Series] = [each["alert"] & around & next_day for each in both]
    counts = [" / ".join(str((each & wanted).sum()) for each in alerts) for wanted in (event, ~event)]
    return [with_calendar[each].sum() / without[each].sum() for each in chosen], counts


def main() -> None:
    with connect() as cluster:
        found = {network.name: measure(cluster, country, network) for country, network in NETWORKS}
    pooled = map(geometric_mean, zip(*(ratios for ratios, _ in found.values()), strict=True))
    rows = [[name, *ratios, *counts] for name, (ratios, counts) in found.items()]
    headings = ["MAE with the calendar over that without", *MEASURES, "Hits", "False alarms"]
    print_table(headings, [*rows, ["Geometric mean", *pooled, "", ""]])


if __name__ == "__main__":
    main()
