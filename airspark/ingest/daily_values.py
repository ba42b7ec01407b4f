"""Readings as users see them: the plain layout, and official daily values with their index."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from airspark.air.calendar import DAY, HOUR
from airspark.air.daily import SiteSeries, daily_values, second_values
from airspark.air.plausibility import at_fault_code, limits_of
from airspark.air.standards import POLLUTANTS, Standard, get_standard
from airspark.air.units import GASES, VARIABLES, extra_variable, unit_key
from airspark.cluster.mapper import LocalExecutor, Workers
from airspark.config import Settings
from airspark.console import notice
from airspark.errors import InputError
from airspark.ingest.parse import Parser, announce_unused, read_sources
from airspark.readers.formats.plain import SECOND_STATISTICS
from airspark.readers.settings import ReadSettings
from airspark.readers.sources import Source, find_sources
from airspark.store.csv import csv_bytes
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
# A session that does nothing else repays its start only on a gigabyte, so this work counts for less.
_COST_SHARE = 0.25

_KEYS = {"site": pa.string(), "time": pa.timestamp("us"), "date": pa.date32()}
_PLACE = {"name": pa.string(), "area": pa.string(), "latitude": pa.float64(), "longitude": pa.float64()}


def write_daily(patterns: Sequence[str], settings: Settings, out: TextIO) -> int:
    """Write every valid day as CSV in UTF-8, sorted by site, pollutant and date. Returns the exit status."""
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8")
    with read_briefly(find_sources(patterns), settings) as readings:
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
def read_briefly(sources: Sequence[Source], settings: Settings) -> Iterator[Readings]:
    with Workers(settings.master) as workers:
        mapper = workers.mapper(_COST_SHARE * sum(map(Parser.cost, sources)))
        # Another machine's executors see the folder that holds the store, but not this one's temporary files.
        is_local = isinstance(mapper, LocalExecutor) or (settings.master or "local").startswith("local")
        with scratch_in(tempfile.gettempdir() if is_local else os.path.dirname(settings.store)) as folder:
            yield read_sources(mapper, sources, folder, settings)


def daily_table(sites: Iterable[SiteSeries], settings: Settings) -> pa.Table:
    """The valid days of some sites, as `SCHEMA`."""
    standard = get_standard(settings.standard)
    pollutants = sorted(set(settings.pollutants or POLLUTANTS))
    runs, days, values, seconds = [], [], [], []
    for series in sites:
        for pollutant in filter(series.has, pollutants):
            drop_fault_codes(series, pollutant, standard)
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


def drop_fault_codes(series: SiteSeries, pollutant: str, standard: Standard) -> None:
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


def plain_schema(settings: ReadSettings) -> pa.Schema:
    return pa.schema(_KEYS | dict.fromkeys(_names(settings).values(), pa.float64()) | _PLACE)


def plain_table(sites: Iterable[SiteSeries], places: pd.DataFrame, settings: ReadSettings) -> pa.Table:
    """`places` is `Readings.sites`. A gap is null."""
    schema, names = plain_schema(settings), _names(settings)
    tables = [_rows(series, hourly, names) for series in sites for hourly in (True, False)]
    own = pa.schema(field for field in schema if field.name not in _PLACE)
    table = pa.concat_tables([own.empty_table(), *tables], promote_options="default")
    at = pc.index_in(table["site"], pa.array(places["site"], pa.string()))
    for name, kind in _PLACE.items():
        table = table.append_column(name, pa.array(places[name], kind, from_pandas=True).take(at))
    return table


def _names(settings: ReadSettings) -> dict[str, str]:
    """A gas's column says its unit."""
    unit = get_standard(settings.standard).unit
    columns = {name: name for name in VARIABLES} | {_second(gas): gas for gas in SECOND_STATISTICS}
    return {
        column: f"{column}_{unit_key(unit(variable))}" if variable in GASES else column
        for column, variable in columns.items()
    } | {extra_variable(name): name for name in settings.extra_columns}


def _second(gas: str) -> str:
    return f"{gas}_{SECOND_STATISTICS[gas]}"


def _rows(series: SiteSeries, hourly: bool, names: dict[str, str]) -> pa.Table:
    seconds = {
        _second(gas): values for gas, values in series.published_second.items() if gas in series.published
    }
    held = series.hourly if hourly else series.published | seconds
    columns = {name: values for name, values in held.items() if name in names}
    rows = np.flatnonzero(np.logical_or.reduce([~np.isnan(values) for values in columns.values()]))
    times = (series.first_day * DAY + rows * (HOUR if hourly else DAY)).astype("M8[s]")
    when = {"time": times.astype("M8[us]")} if hourly else {"date": times.astype("M8[D]")}
    values = {names[name]: pa.array(each.take(rows), from_pandas=True) for name, each in columns.items()}
    return pa.table({"site": pa.repeat(series.site, len(rows)), **when, **values})
