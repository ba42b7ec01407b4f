"""Forecasting, the same for the nightly job and the backtest."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.calendar import to_dates
from airspark.air.standards import Standard, get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.models.cuts import HIGHEST_CUT, in_episodes, later_cuts
from airspark.models.examples import Cases
from airspark.models.voting import Votes
from airspark.publish.bulletin import area_of
from airspark.spark import predict
from airspark.spark.day_targets import day_targets
from airspark.spark.model import Model, adopt, plan_regions
from airspark.spark.predict import Draft, ForecastTask, HourDraft, draft_hours, finish_hours, no_hours
from airspark.spark.svms import aggregate_votes, to_votes, vote_rows, vote_schema
from airspark.store import files
from airspark.store.layout import PUBLISHED_FILES

COLUMNS: dict[str, str] = PUBLISHED_FILES["forecast"]
_WORKING_COLUMNS = r"(chance|cut)_\d+|error_correlation"


class Forecast(NamedTuple):
    """A row for each active site, pollutant and issue day: by horizon in `days`, and by lead in `hours`.

    Beside COLUMNS and any quantiles, `days` has working columns, which `published` drops: `chance_N`, the
    chance of category N or a worse one; `cut_N`, at which that is warned of; and `error_correlation` with
    the area's other sites.
    """

    days: pd.DataFrame
    hours: pd.DataFrame


def forecast(
    mapper: Mapper,
    days: DailyDataset,
    models: Mapping[str, Model],
    issue_days: Sequence[int],
    settings: Settings,
    delay: int = 0,
    sites: Collection[str] | None = None,
) -> Forecast:
    """With no model, the prior answers. With `sites`, only the regions that hold them are forecast.

    A refresh is issued `delay` hours after the issue time.
    """
    tasks = [
        replace(task, delay=delay)
        for task in _tasks(days, models, list(issue_days), settings)
        if sites is None or not {*task.region.sites, *task.new_sites}.isdisjoint(sites)
    ]
    regions = [_rounded(task, rows) for task, rows in _forecast_regions(mapper, tasks) if len(rows.days)]
    hours = pd.concat([each.hours for each in regions if len(each.hours)] or [no_hours()])
    hours = hours.sort_values(["site", "pollutant", "issued", "lead"], ignore_index=True)
    return Forecast(_join([each.days for each in regions], days, settings), hours)


def published(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the working columns."""
    return rows.loc[:, ~rows.columns.str.fullmatch(_WORKING_COLUMNS)]


def chances(rows: pd.DataFrame, standard: Standard) -> pd.DataFrame:
    """The rows of chances.csv: for each forecast and category, the chance of that one or a worse one."""
    names = standard.names
    rows = rows[rows["category"] != ""]
    table = rows.reindex(columns=[f"chance_{n}" for n in range(len(names))])
    table.loc[table.notna().any(axis="columns"), "chance_0"] = 1.0
    keys = rows[["site", "date", "pollutant", "horizon"]].iloc[np.repeat(np.arange(len(rows)), len(names))]
    categories = np.tile(np.array(names, object), len(rows))
    long = keys.assign(category=categories, probability=table.to_numpy().ravel())
    return long.dropna(subset="probability").reset_index(drop=True)


def _tasks(
    days: DailyDataset, models: Mapping[str, Model], issue_days: list[int], settings: Settings
) -> Iterator[ForecastTask]:
    areas = area_of(days.sites, settings)
    targets = day_targets(settings, range(min(issue_days), max(issue_days)))
    for pollutant in days.pollutants(settings):
        model, sites = models.get(pollutant), days.summary.loc[days.summary["pollutant"] == pollutant, "site"]
        regions = model.regions if model else plan_regions(pollutant, sites.tolist(), days.grids)
        for region, new_sites in zip(regions, adopt(regions, sites.tolist(), days.grids), strict=True):
            own_areas = [areas.get(site, "") for site in (*region.sites, *new_sites)]
            yield ForecastTask(days.grids, settings, targets, issue_days, region, new_sites, own_areas, model)


def _forecast_regions(mapper: Mapper, tasks: list[ForecastTask]) -> Iterator[tuple[ForecastTask, Forecast]]:
    with_model, others = [task for task in tasks if task.model], [task for task in tasks if not task.model]
    by_prior = mapper.map(predict.forecast_by_prior, others, label="Forecasting")
    for task, rows in zip(others, by_prior, strict=True):
        yield task, Forecast(rows, no_hours())
    if isinstance(mapper, Cluster) and with_model:
        yield from _on_cluster(mapper, with_model)
    else:
        yield from filter(None, mapper.map(_without_spark, with_model))


def _without_spark(task: ForecastTask) -> tuple[ForecastTask, Forecast] | None:
    if not (drafted := predict.draft_forecast(task)):
        return None
    draft, queries = drafted
    summed = Votes(*np.sum(task.votes_by_window(queries), axis=0))
    return task, _finished(task, draft, summed, draft_hours(task))


def _finished(task: ForecastTask, days: Draft, votes: Votes, hours: HourDraft) -> Forecast:
    return Forecast(predict.finish_forecast(task, days, votes, hours), finish_hours(task, hours))


def _on_cluster(cluster: Cluster, tasks: list[ForecastTask]) -> Iterator[tuple[ForecastTask, Forecast]]:
    """Executors draft each region and cast each window's votes, and Spark sums those."""
    horizons, sizes = len(tasks[0].settings.horizon_range), [len(task.areas) for task in tasks]
    with files.scratch_in(tasks[0].grids.folder) as scratch:
        votes = cluster.generate(partial(_draft_and_vote, scratch), tasks, vote_schema(horizons), sizes)
        totals = cluster.fetch(aggregate_votes(votes, min(cluster.tasks, len(tasks))), "Forecasting")
        for task in tasks:
            stem = f"{scratch}/{task.region.name}"
            try:
                arrays = files.read_scratch(f"{stem}.npy")
            except FileNotFoundError:  # it has no active site
                continue
            drafted, hours = (files.read_table(f"{stem}-{name}").to_pandas() for name in Forecast._fields)
            cases, values = files.restore(Cases, "cases", arrays), np.array(arrays["hours"])
            summed = to_votes(totals[totals["region"] == task.region.name], len(cases.day), horizons)
            yield task, _finished(task, Draft(drafted, cases), summed, HourDraft(hours, values))


def _draft_and_vote(scratch: str, task: ForecastTask) -> pd.DataFrame:
    """Rows of VOTES. The draft and the hours wait in `scratch` for their sums."""
    if not (drafted := predict.draft_forecast(task)):
        return pd.DataFrame()
    (draft, queries), hours, stem = drafted, draft_hours(task), f"{scratch}/{task.region.name}"
    files.write_scratch(f"{stem}.npy", files.flatten(cases=draft.cases, hours=hours.values))
    for name, rows in Forecast(draft.rows, hours.rows)._asdict().items():
        files.write_table(f"{stem}-{name}", pa.Table.from_pandas(rows), durable=False)
    return pd.concat(vote_rows(task.region.name, each) for each in task.votes_by_window(queries))


def _rounded(task: ForecastTask, unrounded: Forecast) -> Forecast:
    """Round first, so that the AQI and the alert agree with the figures printed beside them."""
    settings, pollutant = task.settings, task.region.pollutant
    standard = get_standard(settings.standard)
    unit, names = standard.unit(pollutant), np.array([each.name for each in standard.categories], object)
    amounts = "forecast", "mean", "lower", "upper", "persistence", "climatology", *settings.quantile_columns
    levels = ["probability", *(f"chance_{n}" for n in range(1, len(names)))]
    shares = dict.fromkeys(("vote", "climatology_probability", "error_correlation"), 4)
    decimals = dict.fromkeys(amounts, task.decimals)
    rows = unrounded.days.round(decimals | dict.fromkeys(levels, 6) | shares)
    cuts = _cuts(task, rows)
    reached = rows[levels].to_numpy() >= cuts
    worst = (reached * np.arange(len(levels))).max(axis=1)
    level, dates = standard.level(pollutant, rows["forecast"]), to_dates(rows["issued"])
    moments = dates + np.timedelta64(settings.issue_hour + task.delay, "h")
    rows = rows.assign(
        date=to_dates(rows["issued"] + rows["horizon"]),
        issued=dates,
        issued_at=np.datetime_as_string(moments, "m").astype(object),
        unit=unit,
        aqi=standard.aqi(pollutant, rows["forecast"]),
        category=standard.category(pollutant, rows["forecast"]),
        warn_category=np.where(level < 0, "", names[np.maximum(worst, level)]),
        alert=reached[:, 0],
        alert_cut=cuts[:, 0],
        **{f"cut_{n}": cuts[:, n] for n in range(1, len(levels))},
    )
    return Forecast(rows, unrounded.hours)


def _cuts(task: ForecastTask, rows: pd.DataFrame) -> np.ndarray:
    """For each row, the chance that raises an alert, then that which warns of each category."""
    settings, pollutant = task.settings, task.region.pollutant
    levels = np.append(task.threshold, get_standard(settings.standard).category_floors(pollutant))
    if chosen := settings.alert_cut(pollutant):
        return np.full((len(rows), len(levels)), chosen)
    next_day = np.array(task.model.cuts if task.model else [HIGHEST_CUT] * len(levels))
    cuts = later_cuts(next_day, rows["horizon"].to_numpy())
    if task.model and task.model.episode_level:
        cuts = in_episodes(cuts, levels, rows["persistence"].to_numpy(), task.model.episode_level)
    if task.threshold not in levels[1:]:
        cuts[:, 0] = next_day[0]
    return cuts


def _join(frames: list[pd.DataFrame], days: DailyDataset, settings: Settings) -> pd.DataFrame:
    categories = len(get_standard(settings.standard).categories)
    by_category = [f"{name}_{n}" for name in ("chance", "cut") for n in range(1, categories)]
    more = *settings.quantile_columns, *by_category, "error_correlation"
    types = COLUMNS | dict.fromkeys(more, "float64")
    rows = pd.concat(frames) if frames else pd.DataFrame(columns=["site", "pollutant", "issued", "horizon"])
    rows = rows.sort_values(["site", "pollutant", "issued", "horizon"], ignore_index=True)
    places = days.sites.set_index("site")[["name", "latitude", "longitude"]]
    return rows.join(places, on="site").reindex(columns=list(types)).astype(types)
