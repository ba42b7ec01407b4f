"""The day with its hours and without them, and today's forecast as refreshes improve it."""

from collections.abc import Iterator
from tempfile import TemporaryDirectory

import pandas as pd

from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import LocalExecutor
from airspark.cluster.session import connect
from airspark.spark.forecast import forecast
from airspark.spark.train import train
from benchmarks.networks import NETWORKS, Network
from benchmarks.timing import print_table

BEIJING, MADRID = NETWORKS[:2]
TESTS = (
    BEIJING,
    MADRID,
    Network("Madrid NO2", "madrid", "no2", 100, MADRID.period),
    Network("Madrid ozone", "madrid", "o3", 120, MADRID.period),
)
SETTINGS = {"standard": "eu", "horizons": 2}


def share_outside(days: pd.DataFrame, hours: pd.DataFrame, window: int) -> float:
    """A mean must lie within its hours, and a peak between theirs and the highest that they allow."""
    hours = hours.assign(date=hours["time"].dt.floor("D"), issued=hours["issued"] - pd.Timedelta(days=1))
    keys = ["site", "issued", "date"]
    by_day = hours.groupby(keys)
    if window == 24:
        lowest = by_day["forecast"].min()
    else:
        lowest = by_day["forecast"].rolling(window).mean().groupby(keys).max()
    highest = by_day["upper" if window == 1 else "forecast"].max()
    # Eight hours that end on a day may start on its eve.
    if window == 8:
        highest = hours.groupby(keys[:2])["forecast"].rolling(8, min_periods=1).max().droplevel(keys[:2])
        # For the first day those hours are readings, which `persistence` repeats a day later.
        measured = hours["persistence"].where(hours["lead"].between(18, 24))
        highest = pd.concat([highest, measured], axis=1).max(axis=1)
        highest = highest.groupby([hours[key] for key in keys]).max()
    both = days.join(pd.DataFrame({"lowest": lowest, "highest": highest}), on=keys, how="inner")
    return 1 - both["forecast"].between(both["lowest"] - 0.0051, both["highest"]).mean()


def figures(cluster: Cluster, test: Network, folder: str) -> Iterator[tuple[str, float]]:
    settings, issue_days = test.settings(**SETTINGS), test.period.issue_days
    days = test.days(cluster, folder, **SETTINGS)
    models = train(lambda: cluster, days, issue_days[0], settings, f"{folder}/models", ()).models
    alone = forecast(LocalExecutor(), days, models, issue_days, test.settings(**SETTINGS, hourly=False)).days
    issues = {
        hour: forecast(LocalExecutor(), days, models, issue_days, settings, hour) for hour in (0, 10, 16)
    }
    window = get_standard(settings.standard).statistic(test.pollutant).hours
    yield "Days outside their hours, if left alone", share_outside(alone, issues[0].hours, window)
    yield "Days outside their hours", share_outside(*issues[0], window)
    named = {"without the hours": alone} | {f"at {hour:02d}:00": each.days for hour, each in issues.items()}
    for name, rows in named.items():
        rows = rows[(rows["horizon"] == 1) & rows["observed"].notna()]
        yield f"Today's MAE {name}", (rows["forecast"] - rows["observed"]).abs().mean()
        yield (
            f"Brier score {name}",
            ((rows["probability"] - (rows["observed"] >= test.threshold)) ** 2).mean(),
        )
        yield f"Interval's width {name}", (rows["upper"] - rows["lower"]).mean()
        yield (
            f"Interval covers {name}",
            rows["observed"].round(2).between(rows["lower"], rows["upper"]).mean(),
        )


def main() -> None:
    columns = {}
    with connect("local[2]") as cluster:
        for test in TESTS:
            with TemporaryDirectory() as folder:
                columns[test.name] = dict(figures(cluster, test, folder))
    table = pd.DataFrame(columns)
    print_table(["", *table.columns], table.itertuples())


if __name__ == "__main__":
    main()
