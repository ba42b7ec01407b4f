"""Behind the Python API: from a user's DataFrame to the daily table, and from results to DataFrames."""

import atexit
import json
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from airspark.air.calendar import to_date, to_dates
from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen, shift
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import lasting_session
from airspark.config import Settings, load_settings, resolved
from airspark.console import warn
from airspark.errors import InputError
from airspark.features.encoding import is_left_out
from airspark.features.history import FeatureState
from airspark.features.inputs import Inputs
from airspark.ingest import clock, frames
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.frames import AnyFrame, from_tables
from airspark.ingest.weather import fetch_weather
from airspark.spark.forecast import COLUMNS, published
from airspark.spark.model import Model, Region, plan_regions
from airspark.store.files import read_table, remove, write_table
from airspark.store.tiles import Grids
from airspark.urls import without_secrets

# Where the data and the cluster are, and what a model records by itself.
_OF_ONE_CALL = {"inputs", "outlook", "weather", "store", "master", "pollutants", "threshold", "thresholds"}
_HOURLY = (
    "site string, time timestamp_ntz, pollutant string, issued timestamp_ntz, lead long, forecast double, "
    "lower double, upper double, unit string, area string, persistence double, observed double"
)
_TYPES = {
    object: "string",
    "datetime64[ns]": "date",
    int: "long",
    "Int64": "long",
    float: "double",
    bool: "boolean",
}

_KEYS = {"site": pa.string(), "pollutant": pa.string(), "issued": pa.date32(), "unit": pa.string()}
FIT_DAYS = 90
_FILE_ROWS = 50_000


class Prepared(NamedTuple):
    cluster: Cluster
    days: DailyDataset
    issue_day: int
    settings: Settings


def prepare(
    readings: AnyFrame,
    options: Mapping[str, Any],
    scratch: str | Path | None,
    as_of: str | date | None = None,
    first_issue_day: int | None = None,
    models: Mapping[str, Model] | None = None,
) -> Prepared:
    """The daily table as known at `as_of`. Any `models` supply the settings that are not given."""
    given = dict(options) if models is None else _as_trained(options, models)
    outlook = given.pop("outlook") if hasattr(given.get("outlook"), "columns") else None
    readings = frames.checked(readings)
    settings = load_settings(**given)
    if models:
        chosen = settings.model_dump(mode="json", exclude_unset=True)
        settings = Settings.model_validate(next(iter(models.values())).settings | chosen)
    settings = frames.with_extra_columns(readings, settings, choose=models is None)
    until, cluster = (
        clock.issue_day(None if as_of is None else as_text(as_of), settings),
        cluster_of(readings, settings),
    )
    folder = scratch_folder(cluster, scratch)
    stored = frames.from_frame(cluster, readings, folder, settings)
    for warning in fetch_weather(stored, settings, until, first_issue_day):
        warn(warning)
    if outlook is not None:
        outlook = frames.outlooks_from_frame(cluster, outlook, stored.network, f"{folder}/outlooks", settings)
    days = build_days(cluster, stored, settings, folder, until, outlook)
    days.require_whole()
    issue_day = clock.latest_issue_day(days, settings) if until is None else until
    for pollutant, model in (models or {}).items():
        if model.trained_through > issue_day:
            raise InputError(f"the {pollutant} model was trained past the issue day, {to_date(issue_day)}")
    if models is not None and not (days.summary["last_day"] >= issue_day - ACTIVE_DAYS).any():
        raise InputError(f"no site has a valid value in the {ACTIVE_DAYS} days up to {to_date(issue_day)}")
    return Prepared(cluster, days, issue_day, settings)


def with_settings(model: Model, settings: Settings) -> Model:
    """The model with the settings that were given for its training, as a store keeps them."""
    given = settings.model_dump_json(exclude_unset=True, exclude=_OF_ONE_CALL)
    return model.model_copy(update={"settings": json.loads(without_secrets(given))})


def cluster_of(readings: AnyFrame, settings: Settings) -> Cluster:
    is_pandas = isinstance(readings, pd.DataFrame)
    return Cluster(lasting_session(settings.master) if is_pandas else readings.sparkSession)


def as_text(when: str | date) -> str:
    return when.isoformat() if isinstance(when, date) else str(when)


def scratch_folder(cluster: Cluster, parent: str | Path | None) -> str:
    """DataFrames are lazy, so their files must last until Python exits."""
    if not (parent or cluster.local):
        raise InputError("on a cluster, pass scratch=, a folder or URL that every executor can reach")
    folder = f"{resolved(parent or tempfile.gettempdir(), os.getcwd())}/airspark-{uuid.uuid4().hex}"
    atexit.register(remove, folder)
    return folder


def hours_to_spark(cluster: Cluster, pieces: Iterable[pd.DataFrame], folder: str) -> DataFrame:
    """Rows of hourly.csv, as `rows_to_spark` passes them."""
    urls: list[str] = []
    for rows in pieces:
        urls.append(f"{folder}/hours-{len(urls)}.parquet")
        write_table(urls[-1], pa.Table.from_pandas(rows, preserve_index=False), durable=False)
    if not urls:
        return cluster.spark.createDataFrame([], _HOURLY)
    return cluster.generate(lambda url: read_table(url).to_pandas(), urls, _HOURLY)


def rows_to_spark(cluster: Cluster, pieces: Iterable[pd.DataFrame], folder: str) -> DataFrame:
    """Rows of forecast.csv. They go through files, so that the driver holds one piece at a time."""
    urls: list[str] = []
    schema = ""
    for rows in map(published, pieces):
        schema = ", ".join(f"`{name}` {_TYPES[COLUMNS.get(name, float)]}" for name in rows)
        urls.append(f"{folder}/rows-{len(urls)}.parquet")
        dated = rows.assign(date=rows["date"].dt.date, issued=rows["issued"].dt.date)
        write_table(urls[-1], pa.Table.from_pandas(dated, preserve_index=False), durable=False)
    return cluster.generate(lambda url: read_table(url).to_pandas(), urls, schema)


def _as_trained(options: Mapping[str, Any], models: Mapping[str, Model]) -> dict[str, Any]:
    binding = next((model.binding for model in models.values()), {})
    extras = list(dict.fromkeys(name for model in models.values() for name in model.extra_columns))
    return {"pollutants": list(models), **options, **binding, "extra_columns": extras}


class _Task(NamedTuple):
    region: Region
    days: range
    fit_until: int
    first: int  # the first issue day that gets rows


def feature_table(
    cluster: Cluster, days: DailyDataset, fit_until: int | None, first: int | None, settings: Settings
) -> DataFrame:
    """A row for each active site, pollutant and issue day; `api.features` describes them."""
    tasks, last_day = [], days.issue_day()
    for pollutant in days.pollutants(settings):
        monitors = days.summary[days.summary["pollutant"] == pollutant]
        span = range(int(monitors["first_day"].min()), max(last_day, int(monitors["latest"].max())) + 1)
        until = span.start + FIT_DAYS - 1 if fit_until is None else fit_until
        if until < span.start or (until >= span.stop and first is None):
            raise InputError(
                f"`fit_until` is {to_date(until)}; give one within the days of {pollutant}, "
                f"{to_date(span.start)} to {to_date(span[-1])}"
            )
        regions = plan_regions(pollutant, list(monitors["site"]), days.grids)
        tasks += [_Task(region, span, until, until if first is None else first) for region in regions]
    sizes = [len(task.region.sites) * len(task.days) for task in tasks]
    written = cluster.map(partial(_write, days.grids, settings), tasks, sizes, "Building features")
    urls = [url for own, _ in written for url in own]
    schema = pa.unify_schemas([pa.schema(_KEYS), *(own for _, own in written)])

    def rows(number: int) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), read_table(urls[number])], promote_options="default")

    return from_tables(cluster, rows, len(urls), schema)


def _write(grids: Grids, settings: Settings, task: _Task) -> tuple[list[str], pa.Schema]:
    """One region's rows, in scratch files. Regions differ in their columns, so the schema is known last."""
    pollutant = task.region.pollutant
    panel, halo = task.region.panels(grids, task.days)
    inputs = Inputs(panel, halo, pollutant, _state(panel, pollutant, task.fit_until), settings.horizon_range)
    value, (known, age) = panel[f"{pollutant}.value"], last_seen(panel[f"{pollutant}.day"])
    columns = {f"target_{horizon}": shift(value, -horizon) for horizon in settings.horizon_range}
    columns |= {"persistence": known, "scale": inputs.history.scale.astype(np.float32)}
    for name, values in inputs.columns.items():
        if not is_left_out(name, settings.without):
            usable = "x_" + re.sub(r"\W", "_", name.replace("'", ""))
            columns[usable] = np.broadcast_to(values.astype(np.float32, copy=False), value.shape)
    sites, days = np.nonzero((age <= ACTIVE_DAYS) & (panel.day_numbers >= task.first))

    def table(rows: slice) -> pa.Table:
        site, day = sites[rows], days[rows]
        keys = {
            "site": pa.array(panel.sites, pa.string()).take(site),
            "pollutant": pa.repeat(pollutant, len(site)),
            "issued": pa.array(to_dates(day + panel.first_day)).cast(pa.date32()),
            "unit": pa.repeat(get_standard(settings.standard).unit(pollutant), len(site)),
        }
        return pa.table(
            keys | {name: pa.array(each[site, day], from_pandas=True) for name, each in columns.items()}
        )

    urls = []
    for start in range(0, len(sites), _FILE_ROWS):
        urls.append(f"{grids.folder}/features-{task.region.name}-{start}.parquet")
        write_table(urls[-1], table(slice(start, start + _FILE_ROWS)), durable=False)
    return urls, table(slice(0)).schema


def _state(panel: Panel, pollutant: str, until: int) -> FeatureState:
    """Fitted on the days up to `until`. A variable that begins later still gets its inputs."""
    later = panel.day_numbers > until
    daily = {name: np.where(later, np.nan, panel[name]) for name in panel.columns if name.endswith(".day")}
    state = FeatureState.fit(replace(panel, columns=daily), pollutant)
    return state._replace(columns=np.array(sorted(panel.columns), str))
