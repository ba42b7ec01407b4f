"""What both studies do with files: read the best-covered sites, and write the results."""

import heapq
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from airspark.air.calendar import to_date
from airspark.air.daily import SiteSeries
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.report.page import render, table
from airspark.report.plots import bars, lines
from airspark.store.csv import csv_bytes
from airspark.store.files import write_bytes
from airspark.store.readings import Readings

SiteTable = Callable[[SiteSeries], pd.DataFrame]


def choose_pollutant(readings: Readings, settings: Settings, papers: str) -> str:
    """The one asked for; else the paper's; else the first in the data."""
    if len(set(settings.pollutants)) > 1:
        raise InputError("a study takes one --pollutant")
    present = [name for delivery in readings.deliveries for name in delivery.pollutants]
    default = papers if papers in present or not present else present[0]
    pollutant = next(iter(settings.pollutants), default)
    if pollutant not in present:
        raise InputError(f"the study needs a `{pollutant}` column, which the files do not have")
    return pollutant


def best_sites(
    cluster: Cluster, readings: Readings, sites: Sequence[str], rows_of: SiteTable, count: int, days: int
) -> dict[str, pd.DataFrame]:
    """The last `days` rows of `rows_of(series)`, for the `count` sites with the most complete rows in all."""

    def ranked(series: SiteSeries) -> tuple[int, int, str, pd.DataFrame]:
        frame = rows_of(series)
        return -int(frame["complete"].sum()), -len(frame.columns), series.site, frame.tail(days)

    def best_of(share: list[str]) -> list[tuple[int, int, str, pd.DataFrame]]:
        return heapq.nsmallest(count, map(ranked, readings.load(share)))

    shares = [share.tolist() for share in np.array_split(np.array(sites), cluster.cores) if len(share)]
    found = cluster.map(best_of, shares, label="Choosing sites")
    return {site: frame for *_, site, frame in heapq.nsmallest(count, chain(*found))}


def write_results(out: str, results: pd.DataFrame, template: str, **values: Any) -> None:
    page = render(template, results=results, table=table, bars=bars, lines=lines, concat=pd.concat, **values)
    write_bytes(f"{out}/results.csv", csv_bytes(results.drop(columns="curve", errors="ignore")))
    write_bytes(f"{out}/report.html", page.encode())
    notice(f"Wrote results.csv and report.html to {out}")


def span(days: pd.Series | pd.Index) -> str:
    return f"{to_date(days.min())} to {to_date(days.max())}"
