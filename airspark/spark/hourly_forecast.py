"""Forecasting hour by hour, the same for the nightly job and the backtest."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.grid import ACTIVE_DAYS
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.features.hours import LOOK_BACK_DAYS, HourlyInputs, hours_of, same_hour_known
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.spark.forecast import DECIMALS, forecast_tasks
from airspark.spark.hour_targets import HourState, longest_lead, predict_hours, read_panel
from airspark.spark.model import Model
from airspark.spark.predict import ForecastTask
from airspark.store.csv import csv_bytes
from airspark.store.files import read_table, restore, scratch_in, write_table

COLUMNS = {
    "site": object,
    "time": "datetime64[ns]",
    "pollutant": object,
    "issued": "datetime64[ns]",
    "lead": int,
    "forecast": float,
    "lower": float,
    "upper": float,
    "unit": object,
    "area": object,
    "persistence": float,
    "observed": float,
}
_ROWS_IN_A_PIECE = 500_000


def hourly_pieces(
    cluster: Mapper,
    days: DailyDataset,
    models: Mapping[str, Model],
    issue_days: Sequence[int],
    settings: Settings,
    delay: int = 0,
) -> Iterator[pd.DataFrame]:
    """COLUMNS for each active hourly site, from each issue time to the end of the last horizon.

    The forecasts are issued `delay` hours, under 24, after the daily issue time. A task forecasts a region on
    a run of days, and the driver holds one task's rows at a time.
    """
    tasks = []
    for task in forecast_tasks(days, models, list(issue_days), settings) if settings.hourly else ():
        if task.region.hourly:
            length = max(1, _ROWS_IN_A_PIECE // (len(task.areas) * longest_lead(settings)))
            tasks += [
                (task, issue_days[start : start + length]) for start in range(0, len(issue_days), length)
            ]
    if not tasks:
        return
    with scratch_in(days.grids.folder) as folder:
        work = [(f"{folder}/{number}.parquet", *task) for number, task in enumerate(tasks)]
        costs = [len(task.areas) * len(own) for task, own in tasks]
        for url in cluster.map(partial(_write_piece, delay), work, costs, "Forecasting the hours"):
            if url:
                yield read_table(url).to_pandas().astype(COLUMNS)


def join_hours(pieces: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """The pieces as one frame, sorted by site and pollutant."""
    rows = pd.concat(list(pieces) or [pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)])
    return rows.sort_values(["site", "pollutant", "issued", "lead"], ignore_index=True)


def hourly_csv(rows: pd.DataFrame, header: bool = True) -> bytes:
    """The rows as hourly.csv has them, with times to the minute, midnight included."""
    times = {}
    for name in ("time", "issued"):
        codes, distinct = pd.factorize(rows[name].to_numpy())
        times[name] = pd.Categorical.from_codes(
            codes, pd.Index(np.datetime_as_string(distinct, "m"), "string")
        )
    return csv_bytes(rows.assign(**times), header)


def latest_hours(
    days: DailyDataset, issue_day: int, settings: Settings, as_of: str | None
) -> tuple[DailyDataset, int]:
    """For a refresh: `days` with the next morning in view, and the `delay` to the latest readings.

    Those are of the last hour before `as_of` in which most of the reporting monitors read.
    """
    if days.grids.until is not None:
        days = replace(days, grids=replace(days.grids, until=days.grids.until + 1))
    wanted = {f"{name}.hours" for name in days.pollutants(settings)}
    panel = days.grids.panel(
        list(days.summary["site"].unique()), range(issue_day, issue_day + 2), wanted.__contains__
    )
    counts = np.zeros(48, int)
    for hours in panel.columns.values():
        counts += (~np.isnan(hours)).sum(axis=0).ravel()
    counts = counts[: settings.issue_hour + clock.hours_past_issue(issue_day, as_of, settings)]
    return days, max(
        0, int(np.flatnonzero(counts > counts.max() / 2).max(initial=0)) + 1 - settings.issue_hour
    )


def _write_piece(delay: int, work: tuple[str, ForecastTask, Sequence[int]]) -> str | None:
    url, task, issue_days = work
    if rows := _forecast_region(task, np.array(issue_days), delay):
        write_table(url, pa.table(rows), durable=False)
    return url if rows else None


def _forecast_region(task: ForecastTask, issue_days: np.ndarray, delay: int) -> dict:
    region, settings, pollutant = task.region, task.settings, task.region.pollutant
    state = restore(HourState, "hours", task.arrays)
    days = range(issue_days.min() - LOOK_BACK_DAYS, issue_days.max() + settings.horizons + 1)
    panel = read_panel(task.grids, region, [*region.sites, *task.new_sites], days, settings)
    inputs = HourlyInputs(panel, pollutant, state.links)
    times = (issue_days - days.start) * 24 + settings.issue_hour + delay
    site, issue = np.nonzero(inputs.age[:, times - 1] < (ACTIVE_DAYS + 1) * 24)
    if not len(site):
        return {}
    leads = longest_lead(settings) - delay
    forecasts = predict_hours(state, task.trained, inputs, site, times[issue], settings)
    forecasts = forecasts[:, :, :leads].reshape(3, -1)
    lead, site, time = (
        np.tile(np.arange(1, leads + 1), len(site)),
        site.repeat(leads),
        times[issue].repeat(leads),
    )
    readings, unit = hours_of(panel, pollutant), get_standard(settings.standard).unit(pollutant)
    by_hour = readings.reshape(len(readings), -1, 24).swapaxes(1, 2)
    yesterday, hour = np.divmod(same_hour_known(time, lead), 24)
    amounts = dict(zip(("forecast", "lower", "upper"), forecasts, strict=True))
    amounts["persistence"] = last_seen(by_hour)[0][site, hour, yesterday]
    amounts["observed"] = readings[site, time + lead - 1]
    rows = {
        "site": pa.array(panel.sites, pa.string()).take(site),
        "time": (days.start * 24 + time + lead - 1).astype("datetime64[h]").astype("datetime64[s]"),
        "pollutant": pa.repeat(pollutant, len(site)),
        "issued": (days.start * 24 + time).astype("datetime64[h]").astype("datetime64[s]"),
        "lead": lead,
        "unit": pa.repeat(unit, len(site)),
        "area": pa.array(task.areas, pa.string()).take(site),
        **{name: values.astype(float).round(DECIMALS[unit]) for name, values in amounts.items()},
    }
    return {name: rows[name] for name in COLUMNS}
