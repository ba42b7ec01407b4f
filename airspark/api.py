"""The jobs as functions of DataFrames; see docs/python-api.md.

Readings are a Spark or pandas DataFrame in the plain layout, and results are Spark DataFrames. Bad input
raises `airspark.errors.InputError`. Most functions also take these two:

scratch : a folder or URL for working files, which is cleared when Python exits. On a cluster it must be
    given, and every executor must be able to reach it.
**settings : any setting of docs/configuration.md, and `config="FILE.toml"`.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from airspark.air.calendar import day_number
from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.config import load_settings, resolved
from airspark.console import warn
from airspark.errors import InputError
from airspark.ingest import frames
from airspark.ingest.clock import Period, parse_date
from airspark.ingest.daily_values import SCHEMA, daily_table
from airspark.ingest.frames import AnyFrame
from airspark.ingest.parse import read_files
from airspark.operations.commands import run_night
from airspark.operations.export import open_table, typed
from airspark.operations.issue import stale_data
from airspark.operations.report_data import monitor_statuses
from airspark.publish.bulletin import bulletin as area_bulletin
from airspark.spark import dataframes
from airspark.spark.backtest import predictions
from airspark.spark.dataframes import Prepared, as_text, hours_to_spark, prepare, rows_to_spark
from airspark.spark.forecast import Forecast
from airspark.spark.forecast import forecast as forecast_days
from airspark.spark.model import Model
from airspark.spark.predict import refresh_delay


def read(
    spark: SparkSession,
    files: str | Path | Sequence[str | Path],
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """The checked readings in files of any recognised format.

    files : Files, folders, globs or URLs.
    **settings : Columns that airspark does not know are kept only if `extra_columns` names them.

    Returns the plain layout. An hour has a `time` (its start, in local standard time), and a publisher's
    daily value a `date`. Particles are in ug/m3, and gases in the `standard`'s unit, as in `o3_ppm`.

    >>> readings = api.read(spark, "downloads/*.csv", timezone="Europe/Madrid", standard="eu")
    """
    cluster, chosen = Cluster(spark), load_settings(**settings)
    patterns = resolved(files if isinstance(files, list | tuple) else [files], os.getcwd())
    stored = read_files(cluster, patterns, dataframes.scratch_folder(cluster, scratch), chosen)
    return frames.to_frame(cluster, stored, chosen)


def daily(readings: AnyFrame, scratch: str | Path | None = None, **settings: Any) -> DataFrame:
    """The official value and AQI of each valid day, under the `standard`.

    Returns site, date, pollutant, value (in `unit`), unit, aqi and category.

    >>> api.daily(readings).where("aqi > 100").show()
    """
    chosen, readings = load_settings(**settings), frames.checked(readings)
    cluster = dataframes.cluster_of(readings, chosen)
    stored = frames.from_frame(cluster, readings, dataframes.scratch_folder(cluster, scratch), chosen)
    return frames.by_sites(cluster, stored, lambda sites: daily_table(sites, chosen), SCHEMA)


def table(spark: SparkSession, store: str | Path, name: str, **settings: Any) -> DataFrame:
    """One of a store's tables, with the rows and columns that `airspark export` writes.

    name : Such as "readings", "daily", "forecasts" or "bulletins"; docs/store.md lists them all.
    store : The store's folder or URL, which the executors must be able to read.
    **settings : Any that are left out are those of the serving model.

    Returns a lazy DataFrame of the store as it is now. Cache it to keep it past the next nightly job.

    >>> api.table(spark, "airspark-store", "forecasts").where("alert").show()
    """
    opened = open_table(name, load_settings(store=store, **settings))
    return frames.from_tables(Cluster(spark), opened.piece, len(opened.pieces), opened.schema)


def nightly(spark: SparkSession, as_of: str | date | None = None, **settings: Any) -> dict[str, Any]:
    """Run `airspark nightly` in this session, which is left running. `as_of` makes up a missed night.

    Returns the run's summary.json. Its `status` is 0, or 3 if what was published is stale or in doubt;
    `warnings` then says why. A run that published nothing raises an error.

    >>> assert api.nightly(spark, config="nightly.toml")["status"] == 0
    """
    when = as_text(as_of) if as_of else None
    return run_night(load_settings(**settings), when, spark).model_dump(mode="json")


def train(
    readings: AnyFrame,
    folder: str | Path,
    as_of: str | date | None = None,
    scratch: str | Path | None = None,
    **settings: Any,
) -> dict[str, Model]:
    """Train a model of each pollutant.

    readings : Its other numeric columns, such as traffic, become inputs, unless `extra_columns` names some.
    folder : The models' arrays go in a new folder under it, which must stay for as long as they are used.
    as_of : A date, a time or "now"; by default the readings' last day. Nothing after its issue hour is used.
    **settings : `outlook` may be a DataFrame. `threshold` is in the standard's unit.

    Returns the models by pollutant. One with under 45 days of values is left out, with a notice.

    >>> api.train(readings, "models", pollutants=["pm25"], threshold=25)["pm25"].skill
    """
    return dataframes.train_models(prepare(readings, settings, scratch, as_of), resolved(folder, os.getcwd()))


def forecast(
    readings: AnyFrame,
    models: Mapping[str, Model],
    as_of: str | date | None = None,
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """Forecast the days after the issue day.

    readings : The last 430 days are used.
    models : From `train`. They set `standard`, `issue_hour`, `horizons` and `extra_columns`. Their other
        settings, such as `timezone` and `areas`, hold unless given; `outlook` and `weather` do not. One that
        another release saved is first trained again on `readings`, with a notice.
    as_of : The issue day, which cannot be before the models'. By default, the readings' last day. Unless it
        is a date, any hours read since the issue time refresh the forecast.
    **settings : `outlook` may be a DataFrame.

    Returns the rows of forecast.csv, one for each site, pollutant and horizon (in days). `forecast`, `lower`
    and `upper` are in `unit`, and `probability` is the chance of reaching `threshold`. `chance_N`, that of
    category N or a worse one, and the columns after it are for `bulletin`. Stale or suspect readings give a
    warning, and it is an InputError if no site has a value in the last 30 days.

    >>> api.forecast(readings, models).select("site", "date", "forecast", "alert").show()
    """
    prepared = prepare(readings, settings, scratch, as_of, models=models)
    return rows_to_spark(prepared, [_issued(prepared, models, as_of).days]).drop("observed")


def bulletin(forecast: DataFrame, **settings: Any) -> DataFrame:
    """The rows of bulletin.csv, one for each area and day, from those of `forecast` or `backtest`.

    The driver holds the rows. A `standard` from a file of your own must be given again.

    >>> api.bulletin(api.forecast(readings, models)).where("alert").show()
    """
    cluster = Cluster(forecast.sparkSession)
    rows = cluster.fetch(forecast)
    if missing := [name for name in ("site", "area", "standard", "chance_1") if name not in rows]:
        raise InputError(f"the forecast has no column `{missing[0]}`: give every column of `api.forecast`")
    chosen = load_settings(**settings)
    given = "standard" in chosen.model_fields_set or rows.empty
    standard = get_standard(chosen.standard if given else rows["standard"].iloc[0])
    texts = dict.fromkeys(("area", "name", "category", "warn_category"), "")  # A table has null for these.
    rows = rows.fillna(texts).astype({"date": "datetime64[ns]", "issued": "datetime64[ns]", "aqi": "Int64"})
    table = typed(area_bulletin(rows, chosen.language.advising(standard)))
    return frames.from_tables(cluster, lambda _: table, 1, table.schema)


def forecast_hours(
    readings: AnyFrame,
    models: Mapping[str, Model],
    as_of: str | date | None = None,
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """Forecast hour by hour, from the latest readings before `as_of`. The parameters are `forecast`'s.

    Returns the rows of hourly.csv, one for each site, pollutant and `time`; `lead` is in hours. It is empty
    for a daily network.

    >>> api.forecast_hours(readings, models, as_of="2024-06-30T09:00").where("lead <= 6").show()
    """
    prepared = prepare(readings, settings, scratch, as_of, models=models)
    return hours_to_spark(prepared, [_issued(prepared, models, as_of).hours]).drop("observed")


def backtest(
    readings: AnyFrame,
    first: str | date,
    last: str | date,
    refit: str = "never",
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """Forecast past days, each from what was known when its forecast would have been issued.

    `readings`, `scratch` and the settings are as for `train`.

    first, last : The days to forecast. Training uses the days before `first`.
    refit : "never", or the days between trainings, as in "30d".

    Returns the rows of predictions.csv: `forecast`'s columns, and `observed`.

    >>> rows = api.backtest(readings, "2024-01-01", "2024-12-31", refit="90d")
    >>> rows.selectExpr("avg(abs(forecast - observed))").show()
    """
    period = Period.parse(as_text(first), as_text(last), refit)
    cluster, days, _, chosen = prepared = prepare(readings, settings, scratch, None, day_number(period.first))
    return rows_to_spark(prepared, (each.days for each in predictions(cluster, days, period, chosen)))


def backtest_hours(
    readings: AnyFrame,
    first: str | date,
    last: str | date,
    refit: str = "never",
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """Forecast past hours, on the eve of each day of the period. The parameters are `backtest`'s.

    Returns the rows of a backtest's hourly.csv: `forecast_hours`' columns, and `observed`.

    >>> api.backtest_hours(readings, "2024-06-01", "2024-06-30").groupBy("lead").count().show()
    """
    period = Period.parse(as_text(first), as_text(last), refit)
    cluster, days, _, chosen = prepared = prepare(readings, settings, scratch, None, day_number(period.first))
    return hours_to_spark(prepared, (each.hours for each in predictions(cluster, days, period, chosen)))


def features(
    readings: AnyFrame,
    fit_until: str | date | None = None,
    first: str | date | None = None,
    scratch: str | Path | None = None,
    **settings: Any,
) -> DataFrame:
    """The models' inputs and targets, for a learner of your own.

    Two things are fitted, as a scaler would be: each pollutant's typical level, and which sites are alike.
    From `fit_until` on, no input depends on anything after its row's issue time.
    `readings`, `scratch` and the settings are as for `train`.

    fit_until : The last day that is fitted on. By default, each pollutant's 90th.
    first : The first issue day that gets rows; by default `fit_until`. Earlier rows depend on later days
        through what was fitted, so train on them but do not score on them.

    Returns a row for each `site`, `pollutant` and `issued` day, with null for what is unknown:

    - `target_H`, the official value H days later, and `persistence`, the latest known one, in `unit`;
    - the inputs, whose names begin with `x_`. They are not standardised. A level among them is the
      square root of a concentration over `scale`, which is in `unit`.

    >>> rows = api.features(readings, fit_until="2023-12-31", first="2020-01-01").toPandas()
    >>> past = rows[rows["issued"] < date(2023, 12, 31)].dropna(subset="target_1")
    >>> HistGradientBoostingRegressor().fit(past.filter(regex="^x_"), past["target_1"])
    """
    until, start = (
        day_number(parse_date(name, as_text(when))) if when else None
        for name, when in (("`fit_until`", fit_until), ("`first`", first))
    )
    cluster, days, _, chosen = prepare(readings, settings, scratch)
    return dataframes.feature_table(cluster, days, until, start, chosen)


def _issued(prepared: Prepared, models: Mapping[str, Model], as_of: str | date | None) -> Forecast:
    cluster, days, issue_day, settings = prepared
    models = dataframes.with_usable_arrays(prepared, models)
    delay = refresh_delay(days, models, issue_day, settings, as_text(as_of) if as_of else None)
    issued = forecast_days(cluster, days, models, [issue_day], settings, delay)
    statuses = monitor_statuses(days.sites, days.summary, issued.days, issue_day, settings)
    for _, text in stale_data(statuses, settings):
        warn(text)
    for alarm in days.alarms(issue_day, settings):
        warn(alarm.text)
    return issued
