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

from airspark import __version__
from airspark.air.calendar import to_date, to_dates
from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen, shift
from airspark.cluster.dispatch import Cluster
from airspark.cluster.session import lasting_session
from airspark.config import Settings, load_settings, resolved
from airspark.console import notice, warn
from airspark.errors import InputError
from airspark.features.encoding import is_left_out
from airspark.features.history import FeatureState
from airspark.features.inputs import Inputs
from airspark.ingest import clock, frames
from airspark.ingest.dataset import DailyDataset, build_days
from airspark.ingest.frames import AnyFrame, from_tables
from airspark.ingest.weather import fetch_weather
from airspark.readers.settings import Affects
from airspark.spark.forecast import COLUMNS
from airspark.spark.model import Model, Region, plan_regions
from airspark.spark.predict import HOUR_COLUMNS
from airspark.spark.train import train
from airspark.store.files import read_table, remove, write_table
from airspark.store.tiles import Grids
from airspark.urls import without_secrets

_TYPES = {"object": pa.string(), "datetime64[ns]": pa.date32(), "bool": pa.bool_()}
_TYPES |= {"int64": pa.int64(), "Int64": pa.int64(), "float64": pa.float64()}
_HOURLY = {name: _TYPES[kind] for name, kind in HOUR_COLUMNS.items()}
_HOURLY |= dict.fromkeys(("time", "issued"), pa.timestamp("us"))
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
    until = clock.issue_day(None if as_of is None else as_text(as_of), settings)
    cluster = cluster_of(readings, settings)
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


def train_models(prepared: Prepared, folder: str) -> dict[str, Model]:
    """Models that keep the settings that were given for their training."""
    cluster, days, issue_day, settings = prepared
    trained = train(lambda: cluster, days, issue_day, settings, f"{folder}/{uuid.uuid4().hex}")
    for pollutant, reason in trained.skipped.items():
        warn(f"No model of {pollutant}: {reason}")
    given = settings.model_dump_json(exclude_unset=True, exclude=set(Settings.affecting(Affects.ONE_CALL)))
    recipe = {"settings": json.loads(without_secrets(given))}
    return {pollutant: model.model_copy(update=recipe) for pollutant, model in trained.models.items()}


def with_usable_arrays(prepared: Prepared, models: Mapping[str, Model]) -> dict[str, Model]:
    """`models`, with those of another release trained again on the readings at hand."""
    usable = {pollutant: model for pollutant, model in models.items() if model.release == __version__}
    for pollutant in prepared.days.pollutants(prepared.settings):
        if pollutant in models and pollutant not in usable:
            notice(
                f"The {pollutant} model is of another release, so it is rebuilt from these readings. "
                "To save that time, keep a new one from `api.train`."
            )
            old = models[pollutant]
            recipe = {"pollutants": (pollutant,), "thresholds": {pollutant: old.threshold}, "svm": old.svm}
            settings = prepared.settings.model_copy(update=recipe)
            usable |= train_models(prepared._replace(settings=settings), prepared.days.grids.folder)
    return usable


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


def hours_to_spark(prepared: Prepared, pieces: Iterable[pd.DataFrame]) -> DataFrame:
    """Rows of hourly.csv."""
    schema = pa.schema(_HOURLY)
    tables = (pa.Table.from_pandas(rows, schema) for rows in pieces)
    return _to_spark(prepared.cluster, _write_files(f"{prepared.days.grids.folder}/hours", tables), schema)


def rows_to_spark(prepared: Prepared, pieces: Iterable[pd.DataFrame]) -> DataFrame:
    """Rows of forecast.csv, and the columns that a bulletin is made from."""

    def table(rows: pd.DataFrame) -> pa.Table:
        types = {name: _TYPES[COLUMNS.get(name, "float64")] for name in rows} | {"standard": pa.string()}
        standard = get_standard(prepared.settings.standard).name
        return pa.Table.from_pandas(rows.assign(standard=standard), pa.schema(types))

    return _to_spark(prepared.cluster, _write_files(f"{prepared.days.grids.folder}/rows", map(table, pieces)))


def _write_files(stem: str, tables: Iterable[pa.Table]) -> dict[str, pa.Schema]:
    """Rows reach Spark through files, so that nobody holds more than a table. Returns each URL's schema."""
    schemas = {}
    for number, table in enumerate(tables):
        url = f"{stem}-{number}.parquet"
        write_table(url, table, durable=False)
        schemas[url] = table.schema
    return schemas


def _to_spark(cluster: Cluster, files: dict[str, pa.Schema], *leading: pa.Schema) -> DataFrame:
    """The rows of `_write_files`, with any `leading` columns first, and null where a file lacks a column."""
    urls, schema = list(files), pa.unify_schemas([*leading, *files.values()])

    def rows(number: int) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), read_table(urls[number])], promote_options="default")

    return from_tables(cluster, rows, len(urls), schema)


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
    written = cluster.map(partial(_write_features, days.grids, settings), tasks, sizes, "Building features")
    files = {url: schema for own in written for url, schema in own.items()}
    return _to_spark(cluster, files, pa.schema(_KEYS))


def _write_features(grids: Grids, settings: Settings, task: _Task) -> dict[str, pa.Schema]:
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
        values = {name: pa.array(each[site, day], from_pandas=True) for name, each in columns.items()}
        return pa.table(keys | values)

    # A region with no rows still writes a file, which gives its columns.
    tables = (table(slice(start, start + _FILE_ROWS)) for start in range(0, len(sites) or 1, _FILE_ROWS))
    return _write_files(f"{grids.folder}/features-{task.region.name}", tables)


def _state(panel: Panel, pollutant: str, until: int) -> FeatureState:
    """Fitted on the days up to `until`. A variable that begins later still gets its inputs."""
    later = panel.day_numbers > until
    daily = {name: np.where(later, np.nan, panel[name]) for name in panel.columns if name.endswith(".day")}
    state = FeatureState.fit(replace(panel, columns=daily), pollutant)
    return state._replace(columns=np.array(sorted(panel.columns), str))
