"""Forecasting, the same for the nightly job and the backtest."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from airspark.air.calendar import to_dates
from airspark.air.standards import Standard, get_standard
from airspark.cluster.dispatch import Cluster
from airspark.cluster.mapper import Mapper
from airspark.config import Settings
from airspark.ingest.dataset import DailyDataset
from airspark.models.examples import Cases
from airspark.publish.bulletin import area_of
from airspark.spark.day_targets import day_targets
from airspark.spark.model import Model, adopt, plan_regions
from airspark.spark.predict import (
    Draft,
    ForecastTask,
    draft_forecast,
    finish_forecast,
    forecast_by_persistence,
)
from airspark.spark.svms import aggregate_votes, to_votes, vote_rows, vote_schema
from airspark.store.files import (
    flatten,
    read_scratch,
    read_table,
    restore,
    scratch_in,
    write_scratch,
    write_table,
)

COLUMNS = {
    "site": object,
    "date": "datetime64[ns]",
    "pollutant": object,
    "horizon": int,
    "forecast": float,
    "lower": float,
    "upper": float,
    "unit": object,
    "aqi": "Int64",
    "category": object,
    "vote": float,
    "probability": float,
    "alert": bool,
    "model": object,
    "issued": "datetime64[ns]",
    "threshold": float,
    "age": int,
    "late": bool,
    "beyond_training": bool,
    "reasons": object,
    "persistence": float,
    "climatology": float,
    "climatology_probability": float,
    "area": object,
    "mean": float,
    "warn_category": object,
    "alert_cut": float,
    "name": object,
    "latitude": float,
    "longitude": float,
    "issued_at": object,
    "observed": float,
}
_WORKING_COLUMNS = r"chance_\d+|error_correlation"
DECIMALS = {"ug/m3": 2, "ppb": 2, "mg/m3": 4, "ppm": 5}
_PERSISTENCE_CUT = 0.5


def forecast(
    cluster: Mapper,
    days: DailyDataset,
    models: Mapping[str, Model],
    issue_days: Sequence[int],
    settings: Settings,
) -> pd.DataFrame:
    """A row for each active site, pollutant, issue day and horizon. With no model, persistence answers.

    Beside COLUMNS and any quantiles there are working columns, which `published` drops: `chance_N`, the
    chance of category N or a worse one, and `error_correlation` with the area's other sites.
    """
    return forecast_each(cluster, days, [models], issue_days, settings)[0]


def forecast_each(
    cluster: Mapper,
    days: DailyDataset,
    model_sets: Sequence[Mapping[str, Model]],
    issue_days: Sequence[int],
    settings: Settings,
    sites: Collection[str] | None = None,
) -> list[pd.DataFrame]:
    """`forecast` for each set of models, in one job; with `sites`, only for the regions that hold them."""
    tasks = [
        (number, task)
        for number, models in enumerate(model_sets)
        for task in forecast_tasks(days, models, list(issue_days), settings)
        if sites is None or not {*task.region.sites, *task.new_sites}.isdisjoint(sites)
    ]
    frames: list[list[pd.DataFrame]] = [[] for _ in model_sets]
    for index, rows in _forecast_regions(cluster, [task for _, task in tasks]):
        number, task = tasks[index]
        frames[number].append(_rounded(rows, task))
    return [_join(own, days, settings) for own in frames]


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
    long = keys.assign(
        category=np.tile(np.array(names, object), len(rows)), probability=table.to_numpy().ravel()
    )
    return long.dropna(subset="probability").reset_index(drop=True)


def forecast_tasks(
    days: DailyDataset, models: Mapping[str, Model], issue_days: list[int], settings: Settings
) -> Iterator[ForecastTask]:
    areas, targets = area_of(days.sites, settings), day_targets(settings)
    for pollutant in days.pollutants(settings):
        model, sites = models.get(pollutant), days.summary.loc[days.summary["pollutant"] == pollutant, "site"]
        regions = model.regions if model else plan_regions(pollutant, sites.tolist(), days.grids)
        for region, new_sites in zip(regions, adopt(regions, sites.tolist(), days.grids), strict=True):
            own_areas = [areas.get(site, "") for site in (*region.sites, *new_sites)]
            yield ForecastTask(days.grids, settings, targets, issue_days, region, new_sites, own_areas, model)


def _forecast_regions(mapper: Mapper, tasks: list[ForecastTask]) -> Iterator[tuple[int, pd.DataFrame]]:
    """The number and the rows of each task that has an active site."""
    with_model = {number: task for number, task in enumerate(tasks) if task.model}
    others = {number: task for number, task in enumerate(tasks) if not task.model}
    frames = mapper.map(forecast_by_persistence, others.values(), label="Forecasting")
    yield from ((number, rows) for number, rows in zip(others, frames, strict=True) if len(rows))
    if isinstance(mapper, Cluster) and with_model:
        yield from _on_cluster(mapper, with_model)
        return
    for number, task in with_model.items():
        if drafted := draft_forecast(task):
            draft, queries = drafted
            yield number, finish_forecast(task, draft, task.votes(task.svms(), queries))


def _on_cluster(cluster: Cluster, tasks: dict[int, ForecastTask]) -> Iterator[tuple[int, pd.DataFrame]]:
    """Executors draft each region and cast each window's votes, and Spark sums those."""
    first = next(iter(tasks.values()))
    horizons, sizes = len(first.settings.horizon_range), [len(task.areas) for task in tasks.values()]
    with scratch_in(first.grids.folder) as scratch:
        draft_and_vote = partial(_draft_and_vote, scratch)
        votes = cluster.generate(draft_and_vote, list(tasks.items()), vote_schema(horizons), sizes)
        totals = cluster.fetch(aggregate_votes(votes, min(cluster.tasks, len(tasks))), "Forecasting")
        for number, task in tasks.items():
            try:
                rows = read_table(f"{scratch}/{number}.parquet").to_pandas()
            except FileNotFoundError:  # it has no active site
                continue
            draft = Draft(rows, restore(Cases, "cases", read_scratch(f"{scratch}/{number}.npy")))
            own = to_votes(totals[totals["region"] == str(number)], len(draft.cases.day), horizons)
            yield number, finish_forecast(task, draft, own)


def _draft_and_vote(scratch: str, numbered: tuple[int, ForecastTask]) -> pd.DataFrame:
    """Rows of VOTES. The draft waits in `scratch` for their sums."""
    number, task = numbered
    if not (drafted := draft_forecast(task)):
        return pd.DataFrame()
    draft, queries = drafted
    write_table(f"{scratch}/{number}.parquet", pa.Table.from_pandas(draft.rows), durable=False)
    write_scratch(f"{scratch}/{number}.npy", flatten(cases=draft.cases))
    svms = task.svms()
    windows = sorted({svm.window for svm in svms}) or [0]
    votes = (task.votes([svm for svm in svms if svm.window == window], queries) for window in windows)
    return pd.concat(vote_rows(str(number), each) for each in votes)


def _rounded(rows: pd.DataFrame, task: ForecastTask) -> pd.DataFrame:
    """Round first, so that the AQI and the alert agree with the figures printed beside them."""
    settings, pollutant = task.settings, task.region.pollutant
    standard = get_standard(settings.standard)
    unit, names = standard.unit(pollutant), np.array([each.name for each in standard.categories], object)
    amounts = "forecast", "mean", "lower", "upper", "persistence", "climatology", *settings.quantile_columns
    levels = ["probability", *(f"chance_{n}" for n in range(1, len(names)))]
    shares = dict.fromkeys(("vote", "climatology_probability", "error_correlation"), 4)
    rows = rows.round(dict.fromkeys(amounts, DECIMALS[unit]) | dict.fromkeys(levels, 6) | shares)
    cuts = _cuts(task, len(levels))
    reached = rows[levels].to_numpy() >= cuts
    worst = (reached * np.arange(len(levels))).max(axis=1)
    level, dates = standard.level(pollutant, rows["forecast"]), to_dates(rows["issued"])
    moments = dates + np.timedelta64(settings.issue_hour, "h")
    return rows.assign(
        date=to_dates(rows["issued"] + rows["horizon"]),
        issued=dates,
        issued_at=np.datetime_as_string(moments, "m").astype(object),
        unit=unit,
        aqi=standard.aqi(pollutant, rows["forecast"]),
        category=standard.category(pollutant, rows["forecast"]),
        warn_category=np.where(level < 0, "", names[np.maximum(worst, level)]),
        alert=reached[:, 0],
        alert_cut=cuts[0],
    )


def _cuts(task: ForecastTask, count: int) -> list[float]:
    """The chance that raises an alert, then that which warns of each category."""
    if chosen := task.settings.alert_cut(task.region.pollutant):
        return [chosen] * count
    return task.model.cuts if task.model else [_PERSISTENCE_CUT] * count


def _join(frames: list[pd.DataFrame], days: DailyDataset, settings: Settings) -> pd.DataFrame:
    categories = len(get_standard(settings.standard).categories)
    more = *settings.quantile_columns, *(f"chance_{n}" for n in range(1, categories)), "error_correlation"
    types = COLUMNS | dict.fromkeys(more, float)
    rows = pd.concat(frames) if frames else pd.DataFrame(columns=["site", "pollutant", "issued", "horizon"])
    rows = rows.sort_values(["site", "pollutant", "issued", "horizon"], ignore_index=True)
    places = days.sites.set_index("site")[["name", "latitude", "longitude"]]
    return rows.join(places, on="site").reindex(columns=list(types)).astype(types)
