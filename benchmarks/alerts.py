"""Whether alerts, intervals, means and areas' chances say what then happens, on the four real networks."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import pandas as pd

from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import connect
from airspark.publish.bulletin import bulletin, with_outcomes
from benchmarks.accuracy import ISSUE_HOURS
from benchmarks.networks import NETWORKS, Network
from benchmarks.timing import print_table

INTERVALS = {"50%": (0.25, 0.75), "80%": (0.1, 0.9), "95%": (0.025, 0.975)}
FEWEST_EVENTS = 30


def backtest(cluster: Cluster, network: Network, **changes: object) -> pd.DataFrame:
    quantiles = [share for ends in INTERVALS.values() for share in ends]
    with TemporaryDirectory() as folder:
        rows = network.backtest(
            cluster, network.days(cluster, folder, **changes), quantiles=quantiles, **changes
        )
    rows = rows[rows["observed"].notna()]
    return rows.assign(event=rows["observed"] >= rows["threshold"])


def alerts(rows: pd.DataFrame) -> list:
    day = rows[rows["horizon"] == 1]
    said = day["alert"], day["persistence"] >= day["threshold"]
    sums = rows[rows["horizon"] > 0].groupby("horizon")[["alert", "event"]].sum()
    csi = [(each & day["event"]).sum() / (each | day["event"]).sum() for each in said]
    return [day["event"].sum(), day["alert_cut"].median(), *(sums["alert"] / sums["event"]), *csi]


def spread(rows: pd.DataFrame) -> list:
    """For each measure, its lowest and highest value over the horizons."""
    observed, by = rows["observed"].clip(lower=0), rows["horizon"]
    measures = [rows["mean"].groupby(by).mean() / rows["observed"].groupby(by).mean()]
    for ends in INTERVALS.values():
        measures.append(observed.between(*(rows[f"quantile_{end:g}"] for end in ends)).groupby(by).mean())
    return [f"{100 * each.min():.1f} to {100 * each.max():.1f}" for each in measures]


def areas(rows: pd.DataFrame) -> list:
    day = rows[rows["horizon"] == 1]
    us = get_standard("us")
    table = with_outcomes(bulletin(day, us), day, us)
    sites = day.assign(area=day["area"].replace("", "all")).groupby(["area", "date"])["probability"].max()
    event, alert, chances = table["event"].to_numpy(bool), table["alert"], (table["probability"], sites)
    briers = [((each - event) ** 2).mean() for each in chances]
    return [event.mean(), chances[0].mean(), *briers, alert.sum() / event.sum()]


def main() -> None:
    alerted, spreads, by_area = [], [], []
    with connect() as cluster:
        for network in NETWORKS:
            for hour in ISSUE_HOURS:
                rows = backtest(cluster, network, issue_hour=hour)
                usual = backtest(cluster, replace(network, threshold=None), issue_hour=hour, pollutants=[])
                alerted.append([f"{network.name} at {network.threshold}", hour, *alerts(rows)])
                spreads.append([network.name, hour, *spread(rows)])
                by_area.append([network.name, hour, *areas(rows)])
                for pollutant, own in usual.groupby("pollutant"):
                    if own.loc[own["horizon"] == 1, "event"].sum() >= FEWEST_EVENTS:
                        alerted.append(
                            [f"{network.name.split()[0]} {pollutant}, default", hour, *alerts(own)]
                        )
    per_event = [f"Alerts per event, day {day}" for day in (1, 2, 3)]
    print_table(["", "Hour", "Events", "Cut", *per_event, "CSI", "Persistence's"], alerted)
    print_table(["", "Hour", "Mean, % of observed", *(f"{name} covers" for name in INTERVALS)], spreads)
    chances = "Event days", "Mean chance", "Brier", "Highest site's", "Alerts per event"
    print_table(["Areas, next day", "Hour", *chances], by_area)


if __name__ == "__main__":
    main()
