"""`airspark daily`: official daily values and their index."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import numpy as np
import pyarrow as pa

from airspark.air.daily import daily_values, second_values
from airspark.air.plausibility import at_fault_code, limits_of
from airspark.air.series import SiteSeries
from airspark.air.standards import POLLUTANTS, Standard, get_standard
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.pipeline.reading.mapper import LocalExecutor
from airspark.pipeline.reading.parse import announce_unused, cost, read_sources
from airspark.readers.sources import Source, find_sources
from airspark.report.csv import csv_bytes
from airspark.store.files import scratch_in
from airspark.store.readings import Readings

SCHEMA = pa.schema(
    {
        "site": pa.string(),
        "date": pa.date32(),
        "pollutant": pa.string(),
        "value": pa.float64(),
        "unit": pa.string(),
        "aqi": pa.int64(),
        "category": pa.string(),
    }
)
SMALL_INPUT = 1_000_000_000  # bytes of text that one process reads in the time that Spark would save


def write_daily(patterns: Sequence[str], settings: Settings, out: TextIO) -> int:
    """Write every valid day as CSV in UTF-8, sorted by site, pollutant and date. Returns the exit status."""
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8")
    with _read(find_sources(patterns), settings) as readings:
        delivered = {name for delivery in readings.deliveries for name in delivery.pollutants}
        if delivered and settings.pollutants and not delivered.intersection(settings.pollutants):
            raise InputError(
                f"the files hold no {' or '.join(settings.pollutants)}, only {', '.join(sorted(delivered))}"
            )
        out.write(csv_bytes(SCHEMA.empty_table()).decode())
        used, days = set(), set()
        for sites in readings.network.chunks(readings.sites["site"]):
            table = daily_table(readings.load(sites), settings)
            out.write(csv_bytes(table, header=False).decode())
            used.update(table["site"].unique().to_pylist())
            days.update(table["date"].unique().cast(pa.int32()).to_pylist())
        announce_unused(readings, used, days)
    return 0 if used else InputError.exit_status


@contextmanager
def _read(sources: Sequence[Source], settings: Settings) -> Iterator[Readings]:
    if sum(map(cost, sources)) <= SMALL_INPUT:
        with scratch_in(tempfile.gettempdir()) as folder:
            yield read_sources(LocalExecutor(), sources, folder, settings)
        return
    from airspark.cluster.session import connect

    # Another machine's executors see the folder that holds the store, but not this one's temporary files.
    is_local = (settings.master or "local").startswith("local")
    with scratch_in(tempfile.gettempdir() if is_local else os.path.dirname(settings.store)) as folder:
        with connect(settings.master) as cluster:
            readings = read_sources(cluster, sources, folder, settings)
        yield readings


def daily_table(sites: Iterable[SiteSeries], settings: Settings) -> pa.Table:
    """The valid days of some sites, as `SCHEMA`."""
    standard = get_standard(settings.standard)
    pollutants = sorted(set(settings.pollutants or POLLUTANTS))
    runs, days, values, seconds = [], [], [], []
    for series in sites:
        for pollutant in filter(series.has, pollutants):
            _drop_fault_codes(series, pollutant, standard)
            value = daily_values(series, pollutant, standard)
            valid = np.flatnonzero(~np.isnan(value))
            runs.append((series.site, pollutants.index(pollutant), len(valid)))
            days.append(series.first_day + valid)
            values.append(value[valid])
            seconds.append(second_values(series, pollutant, standard)[valid])
    if not runs:
        return SCHEMA.empty_table()
    names, kinds, counts = zip(*runs, strict=True)
    kind, value, second = np.repeat(kinds, counts), np.concatenate(values) + 0.0, np.concatenate(seconds)
    aqi, level = np.empty(len(kind)), np.empty(len(kind), int)
    for code, pollutant in enumerate(pollutants):
        at = kind == code
        aqi[at] = standard.aqi(pollutant, value[at], second[at])
        level[at] = standard.level(pollutant, value[at], second[at])
    columns = [
        pa.array(names).take(np.repeat(np.arange(len(runs)), counts)),
        pa.array(np.concatenate(days).astype(np.int32), pa.date32()),
        pa.array(pollutants).take(kind),
        value,
        pa.array(map(standard.unit, pollutants)).take(kind),
        pa.array(aqi, from_pandas=True).cast(pa.int64()),
        pa.array(["", *standard.names]).take(level + 1),
    ]
    return pa.table(columns, schema=SCHEMA)


def _drop_fault_codes(series: SiteSeries, pollutant: str, standard: Standard) -> None:
    """A flat top at a fault code or a ceiling is no reading. A lone spike may be one, so it stays."""
    hours = series.hourly.get(pollutant, np.empty((0, 24)))
    if (found := at_fault_code(hours, limits_of(pollutant, standard))).any():
        first = np.datetime64(series.first_day * 24 + int(found.argmax()), "h").astype("datetime64[m]")
        codes = ", ".join(f"{code:g}" for code in np.unique(hours[found]))
        notice(
            f"{series.site}: set aside {found.sum():,} hours of {pollutant} stuck at a fault code "
            f"({codes} {standard.unit(pollutant)}), the first at {str(first).replace('T', ' ')}."
        )
        hours[found] = np.nan
