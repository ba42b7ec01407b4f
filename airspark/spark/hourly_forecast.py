"""Forecasting hour by hour, the same for the nightly job and the backtest."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from airspark.air.grid import ACTIVE_DAYS
from airspark.air.standards import get_standard
from airspark.air.windows import last_seen
from airspark.config import Settings
from airspark.features.hours import LOOK_BACK_DAYS, HourlyInputs, hours_of, same_hour_known
from airspark.ingest import clock
from airspark.ingest.dataset import DailyDataset
from airspark.spark.hour_targets import HourState, longest_lead, predict_hours, read_panel
from airspark.spark.model import Model
from airspark.spark.predict import ForecastTask, HourDraft
from airspark.store.csv import csv_bytes
from airspark.store.files import restore
from airspark.store.tiles import Grids

HOUR_COLUMNS = {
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
    "category": object,
    "observed": float,
}


def draft_hours(task: ForecastTask) -> HourDraft:
    """The hours of each active hourly site, from each issue time to the end of the last horizon."""
    region, settings, pollutant = task.region, task.settings, task.region.pollutant
    if not (settings.hourly and region.hourly):
        return HourDraft(no_hours(), np.empty(0))
    state, issue_days = restore(HourState, "hours", task.arrays), np.array(task.issue_days)
    days = range(issue_days.min() - LOOK_BACK_DAYS, issue_days.max() + settings.horizons + 1)
    grids = _with_next_morning(task.grids) if task.delay else task.grids
    panel = read_panel(grids, region, [*region.sites, *task.new_sites], days, settings)
    inputs = HourlyInputs(panel, pollutant, state.links)
    times = (issue_days - days.start) * 24 + settings.issue_hour + task.delay
    site, issue = np.nonzero(inputs.age[:, times - 1] < (ACTIVE_DAYS + 1) * 24)
    if not len(site):
        return HourDraft(no_hours(), np.empty(0))
    readings, leads = hours_of(panel, pollutant), longest_lead(settings) - task.delay
    past = readings[site[:, None], times[issue, None] + np.arange(-task.hours_known, 0)].astype(float)
    if step := get_standard(settings.standard).statistic(pollutant).truncate:
        past = np.trunc(np.round(past / step, 4)) * step
    values = np.full((1 + bool(task.delay), 3, len(site) + 1, 24 * (settings.horizons + 3)), np.nan)
    for own, earlier in zip(values, sorted({task.delay, 0}, reverse=True), strict=True):
        known, ahead = task.hours_known - earlier, leads + earlier
        forecasts = predict_hours(state, task.trained, inputs, site, times[issue] - earlier, settings)
        own[:, :-1, :known] = past[:, :known].round(task.decimals)
        own[:, :-1, known : known + ahead] = forecasts[:, :, :ahead]
    lead = np.tile(np.arange(1, leads + 1), len(site))
    site, time = site.repeat(leads), times[issue].repeat(leads)
    by_hour = readings.reshape(len(readings), -1, 24).swapaxes(1, 2)
    yesterday, hour = np.divmod(same_hour_known(time, lead), 24)
    rows = {
        "site": np.array(panel.sites, object)[site],
        "time": (days.start * 24 + time + lead - 1).astype("datetime64[h]"),
        "pollutant": pollutant,
        "issued": (days.start * 24 + time).astype("datetime64[h]"),
        "lead": lead,
        "unit": get_standard(settings.standard).unit(pollutant),
        "area": np.array(task.areas, object)[site],
        "persistence": last_seen(by_hour)[0][site, hour, yesterday],
        "observed": readings[site, time + lead - 1],
    }
    return HourDraft(pd.DataFrame(rows), values)


def finish_hours(task: ForecastTask, draft: HourDraft) -> pd.DataFrame:
    """HOUR_COLUMNS, once `finish_forecast` has made the values agree with the days."""
    if draft.rows.empty:
        return no_hours()
    ahead = draft.values[-1, :, :-1, task.hours_known : -24]
    rows = draft.rows.assign(**dict(zip(("forecast", "lower", "upper"), ahead.reshape(3, -1), strict=True)))
    rows = rows.round(task.decimals)
    category = get_standard(task.settings.standard).hourly_category(task.region.pollutant, rows["forecast"])
    return rows.assign(category=category)[list(HOUR_COLUMNS)].astype(HOUR_COLUMNS)


def no_hours() -> pd.DataFrame:
    return pd.DataFrame(columns=list(HOUR_COLUMNS)).astype(HOUR_COLUMNS)


def hourly_csv(rows: pd.DataFrame, header: bool = True) -> bytes:
    """The rows as hourly.csv has them, with times to the minute, midnight included."""
    times = {}
    for name in ("time", "issued"):
        codes, distinct = pd.factorize(rows[name].to_numpy())
        texts = pd.Index(np.datetime_as_string(distinct, "m"), "string")
        times[name] = pd.Categorical.from_codes(codes, texts)
    return csv_bytes(rows.assign(**times), header)


def forecasts_hours(models: Mapping[str, Model], settings: Settings) -> bool:
    return settings.hourly and any(region.hourly for model in models.values() for region in model.regions)


def refresh_delay(
    days: DailyDataset, models: Mapping[str, Model], issue_day: int, settings: Settings, as_of: str | None
) -> int:
    """The hours from the issue time to the last one before `as_of` in which most reporting monitors read."""
    if not forecasts_hours(models, settings):
        return 0
    wanted = {f"{name}.hours" for name in days.pollutants(settings)}
    sites, span = list(days.summary["site"].unique()), range(issue_day, issue_day + 2)
    counts = np.zeros(48, int)
    for hours in _with_next_morning(days.grids).panel(sites, span, wanted.__contains__).columns.values():
        counts += (~np.isnan(hours)).sum(axis=0).ravel()
    counts = counts[: settings.issue_hour + clock.hours_past_issue(issue_day, as_of, settings)]
    latest = int(np.flatnonzero(counts > counts.max() / 2).max(initial=0))
    return max(0, latest + 1 - settings.issue_hour)


def _with_next_morning(grids: Grids) -> Grids:
    return grids if grids.until is None else replace(grids, until=grids.until + 1)
