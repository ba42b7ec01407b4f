"""What both studies do with files: read the best-covered sites, and write the results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from airspark.air.calendar import to_date
from airspark.air.daily import SiteSeries
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.parse import read_files
from airspark.store.csv import csv_bytes
from airspark.store.files import scratch_in, write_bytes
from airspark.store.readings import Readings

SiteTable = Callable[[SiteSeries], pd.DataFrame]


@contextmanager
def opened(cluster: Cluster, patterns: Sequence[str], settings: Settings, out: str) -> Iterator[Readings]:
    """The files' readings. They are kept under `out` meanwhile, since executors can reach that."""
    with scratch_in(out) as scratch:
        yield read_files(cluster, patterns, scratch, settings)


def choose_pollutant(readings: Readings, settings: Settings, papers: str) -> str:
    """The one asked for; else the paper's; else the first in the data."""
    if len(set(settings.pollutants)) > 1:
        raise InputError("a study takes one --pollutant")
    present = list(dict.fromkeys(name for delivery in readings.deliveries for name in delivery.pollutants))
    pollutant = next(iter(settings.pollutants), papers if papers in present or not present else present[0])
    if pollutant not in present:
        raise InputError(f"the study needs a `{pollutant}` column, which the files do not have")
    return pollutant


def best_sites(
    cluster: Cluster, readings: Readings, sites: Sequence[str], table: SiteTable, count: int, days: int
) -> dict[str, pd.DataFrame]:
    """The last `days` rows of `table(series)`, for the `count` sites with the most complete rows in all."""
    shares = [share.tolist() for share in np.array_split(np.array(sites), cluster.cores) if len(share)]
    found = cluster.map(partial(_best_of, readings, table, count, days), shares, label="Choosing sites")
    return {site: frame for _, site, frame in sorted(entry for share in found for entry in share)[:count]}


def write_results(out: str, results: pd.DataFrame, page: str) -> None:
    write_bytes(f"{out}/results.csv", csv_bytes(results))
    write_bytes(f"{out}/report.html", page.encode())
    notice(f"Wrote results.csv and report.html to {out}")


def span(days: pd.Series | pd.Index) -> str:
    return f"{to_date(days.min())} to {to_date(days.max())}"


def _best_of(
    readings: Readings, table: SiteTable, count: int, days: int, sites: list[str]
) -> list[tuple[tuple[int, int], str, pd.DataFrame]]:
    best: list[tuple[tuple[int, int], str, pd.DataFrame]] = []
    for series in readings.load(sites):
        frame = table(series)
        rank = -int(frame["complete"].sum()), -len(frame.columns)
        best = sorted([*best, (rank, series.site, frame.tail(days))])[:count]
    return best
