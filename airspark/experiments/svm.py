"""`airspark experiment svm`: the thesis's ensembles on its own protocol, and on the true next-day task."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from airspark.air.calendar import DAY
from airspark.air.daily import SiteSeries, daily_values
from airspark.air.standards import Standard, get_standard
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings, StudySettings
from airspark.errors import InputError
from airspark.experiments import data
from airspark.ingest.parse import read_files
from airspark.models.partitions import PartitionModel, partition_rows, window_numbers
from airspark.models.settings import Electorate, Kernel, Learner, Partition, SvmParams
from airspark.models.svm import class_weights, grow_partition
from airspark.models.voting import Queries, is_majority, predict_votes
from airspark.readers.cells import decimal_of
from airspark.readers.extract import UnrecognisedError, recognise
from airspark.readers.rows import read_rows
from airspark.readers.sources import Source, fetch, find_sources
from airspark.readers.tables import Table, tables
from airspark.readers.timeformat import Conventions, infer_time_format
from airspark.store.files import scratch_in

# The thesis's table 3.2. The readers do not keep these six, so they come from the files directly.
_FILE_COLUMNS = {
    "POC": "POC",
    "observation count": "Daily Obs Count|Observation Count",
    "percent complete": "Percent Complete|Observation Percent",
    "CSA code": "CSA Code",
    "CBSA code": "CBSA Code",
    "county code": "County Code|County FIPS Code",
}
ATTRIBUTES = ("day", "site id", "concentration", "AQI", "latitude", "longitude", *_FILE_COLUMNS)
HISTORY = ("today", "yesterday", "day before", "week", "month", "season sine", "season cosine")

SAME_DAY, NEXT_DAY = "same day (leaks its label)", "next day"
CONFUSION = ["tp", "fp", "fn", "tn"]

_KEYS = ["task", "kernel", "learner", "rounds", "partition", "electorate"]


def read_study_rows(
    cluster: Cluster, patterns: Sequence[str], settings: Settings, out: str
) -> tuple[str, pd.DataFrame]:
    """The pollutant, and the newest valid days of the best-covered sites, sorted by day and site."""
    study = settings.study
    with scratch_in(out) as scratch:  # executors can reach it
        readings = read_files(cluster, patterns, scratch, settings)
        pollutant = data.choose_pollutant(readings, settings, papers="so2")
        table = partial(site_days, pollutant, get_standard(settings.standard))
        sites = data.best_sites(cluster, readings, readings.sites["site"], table, study.sites, study.samples)
    rows = pd.concat([days.assign(site=site) for site, days in sites.items()])
    rows = rows.sort_values(["day", "site"]).tail(study.samples)
    if rows.empty:
        raise InputError(f"the files have no valid day of `{pollutant}`")
    rows = rows.merge(readings.sites[["site", "latitude", "longitude"]], how="left", on="site")
    numbers = pd.to_numeric(rows["site"], errors="coerce")
    rows["site id"] = numbers if np.isfinite(numbers).all() else pd.factorize(rows["site"], sort=True)[0]
    sources = [source for source in find_sources(patterns) if not settings.is_side_table(source.path)]
    read = partial(_file_attributes, pollutant, settings, rows[["site", "day"]])
    for found in reversed(cluster.map(read, sources, [s.size for s in sources], "Reading attributes")):
        if len(found):  # the later file wins
            rows = rows.fillna(rows[["site", "day"]].merge(found, how="left", on=["site", "day"]))
    return pollutant, rows


def site_days(pollutant: str, standard: Standard, series: SiteSeries) -> pd.DataFrame:
    """A row per valid day. Only `tomorrow` looks ahead."""
    values = pd.Series(daily_values(series, pollutant, standard))
    level, day = np.sqrt(values.clip(lower=0)), series.first_day + values.index.to_numpy()
    week, season = level.rolling(7, min_periods=1).mean(), 2 * np.pi * day / 365.25
    lags = (level.shift(lag).fillna(week) for lag in range(3))
    history = *lags, week, level.rolling(30, min_periods=1).mean(), np.sin(season), np.cos(season)
    frame = pd.DataFrame(dict(zip(HISTORY, history, strict=True)) | dict.fromkeys(_FILE_COLUMNS, np.nan))
    frame = frame.assign(day=day, concentration=values, AQI=standard.aqi(pollutant, values))
    if pollutant in series.hourly:
        hours = np.isfinite(series.hourly[pollutant]).sum(axis=1)
        frame["observation count"], frame["percent complete"] = hours, hours / 0.24
    return frame.assign(tomorrow=values.shift(-1), complete=True)[values.notna()]


def _file_attributes(
    pollutant: str, settings: Settings, wanted: pd.DataFrame, source: Source
) -> pd.DataFrame:
    """The file's columns for the wanted site-days, from the lowest POC's row."""
    with fetch(source) as file:
        found = [
            frame.merge(wanted, on=["site", "day"])
            for table in tables(source.name, file)
            for frame in _daily_rows(table, pollutant, settings)
        ]
    if not found:
        return wanted[:0]
    return pd.concat(found).sort_values("POC", kind="stable").drop_duplicates(["site", "day"])


def _daily_rows(table: Table, pollutant: str, settings: Settings) -> Iterator[pd.DataFrame]:
    try:
        header, layout = recognise(table, settings)
    except UnrecognisedError:  # an archive's notes
        return
    extra = header.positions(_FILE_COLUMNS.values())
    if not extra:
        return
    time_format = infer_time_format(table, header, layout, settings.date_order, Conventions())
    for cells in table.batches(header, sorted({*layout.columns(header), *extra})):
        rows, about = read_rows(cells, layout, time_format), np.zeros(cells.size, bool)
        for channel in layout.channels:
            codes, labels = cells.distinct(*channel.labels)
            variables = [getattr(channel.meaning(*label), "variable", None) for label in labels]
            about |= (np.array(variables) == pollutant)[codes]
        frame = pd.DataFrame({"site": np.array(rows.sites, object)[rows.site], "day": rows.time // DAY})
        for name, column in _FILE_COLUMNS.items():
            codes, texts = cells.distinct(column)
            frame[name] = np.array([decimal_of(text) for (text,) in texts])[codes]
        yield frame[about & rows.daily & (rows.fault == 0)]


class Task(NamedTuple):
    name: str
    x: pd.DataFrame
    labels: np.ndarray
    sites: np.ndarray
    days: np.ndarray
    fold: np.ndarray  # in which each row is tested; -1 for none

    @classmethod
    def of(cls, name: str, rows: pd.DataFrame, labels: np.ndarray, fold: np.ndarray) -> "Task":
        columns = HISTORY if name == NEXT_DAY else ATTRIBUTES
        x = rows[list(columns)].dropna(axis="columns", how="all").astype(float)
        return cls(name, x, labels, pd.factorize(rows["site"], sort=True)[0], rows["day"].to_numpy(), fold)

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and test rows. A forecast trains only on the folds before its own."""
        return self.fold < fold if self.name == NEXT_DAY else self.fold != fold, self.fold == fold


def same_day_task(rows: pd.DataFrame, threshold: float, folds: int, seed: int) -> Task:
    """The thesis's protocol, on stratified folds: each class is shuffled and dealt out in turn."""
    labels = (rows["concentration"] >= threshold).to_numpy()
    if not 2 <= labels.sum() <= len(labels) - 2:
        raise InputError(
            f"the study needs two classes, but {labels.sum()} of its {len(labels)} site-days reach "
            f"{threshold:g}; choose another --threshold"
        )
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    fold = np.argsort(shuffled[np.argsort(labels[shuffled], kind="stable")]) % folds
    return Task.of(SAME_DAY, rows, labels, fold)


def next_day_task(rows: pd.DataFrame, threshold: float, folds: int) -> Task:
    """Tomorrow's class from what is known today. Folds are blocks of days, after one that only trains."""
    rows = rows[rows["tomorrow"].notna()]
    days, position = np.unique(rows["day"], return_inverse=True)
    if len(days) <= folds:
        needed = f"the study needs over {folds} days whose next day is valid too"
        raise InputError(f"{needed}, and has {len(days)}")
    fold = position * (folds + 1) // len(days) - 1
    return Task.of(NEXT_DAY, rows, (rows["tomorrow"] >= threshold).to_numpy(), fold)


def scaled(task: Task, train: np.ndarray) -> np.ndarray:
    """By the training rows: to [0, 1] as WEKA's SMO does, or standardised as the forecaster does."""
    known = task.x[train]
    if task.name == SAME_DAY:
        origin, spread = known.min(), known.max() - known.min()
    else:
        origin, spread = known.mean(), known.std(ddof=0)
    x = (task.x.fillna(known.mean()) - origin) / spread.where(spread > 1e-9)
    return x.fillna(0).to_numpy(np.float32)


def run_trial(
    study: StudySettings, seed: int, task: Task, fold: int, kernel: Kernel, partition: Partition
) -> list[dict[str, Any]]:
    """A record for each learner and electorate."""
    train, test = task.split(fold)
    x, labels, sites, days = scaled(task, train), task.labels[train], task.sites[train], task.days[train]
    weights = class_weights(np.bincount(labels, minlength=2)) if task.name == NEXT_DAY else np.ones(2)
    parts = partition_rows(sites, window_numbers(days, days.min(), days.max(), study.window_days), partition)
    electorates: list[Electorate] = ["everyone", "local"] if partition in ("site", "both") else ["everyone"]
    queries = {each: Queries.of(x[test], task.sites[test], set(sites.tolist()), each) for each in electorates}
    x, bounds = x[train], weights.take(labels)

    def grow(params: SvmParams, stages: list[int]) -> tuple[list[list[PartitionModel]], np.ndarray]:
        """The ensemble at each stage, and the seconds up to it. A larger one extends the smaller."""
        ensembles: list[list[PartitionModel]] = [[] for _ in stages]
        seconds = np.zeros(len(stages))
        for number, rows in enumerate(parts):
            start, site = time.thread_time(), int(sites[rows[0]])
            models = grow_partition(x[rows], labels[rows], bounds[rows], params, (seed, number), site, stages)
            for stage, model in enumerate(models):
                ensembles[stage].append(model)
                seconds[stage] += time.thread_time() - start
        return ensembles, seconds

    grow(SvmParams(learner="single", c=1e-9), [1])  # so that no build time includes compiling
    records = []
    for learner in get_args(Learner):
        params = SvmParams(kernel=kernel, learner=learner)
        stages = [1] if learner == "single" else sorted(set(study.rounds))
        for rounds, fitted, seconds in zip(stages, *grow(params, stages), strict=True):
            cost = {
                "build_seconds": seconds,
                "svms": sum(len(each.weight) for each in fitted),
                "unconverged": sum(each.unconverged for each in fitted),
            }
            for electorate, asked in queries.items():
                keys = task.name, kernel, learner, rounds, partition, electorate
                votes = predict_votes(fitted, asked, params)
                counts = confusion(is_majority(votes.risk, votes.voters)[:, 0], task.labels[test])
                records.append(dict(zip(_KEYS, keys, strict=True)) | cost | counts)
    return records


def confusion(said: np.ndarray, happened: np.ndarray) -> dict[str, int]:
    cells = said & happened, said & ~happened, ~said & happened, ~said & ~happened
    return {name: int(cell.sum()) for name, cell in zip(CONFUSION, cells, strict=True)}


def run_study(cluster: Cluster, patterns: list[str], settings: Settings, out: str) -> None:
    study, seed = settings.study, settings.seed
    pollutant, rows = read_study_rows(cluster, patterns, settings, out)
    threshold = settings.event_threshold(pollutant)
    tasks = same_day_task(rows, threshold, study.folds, seed), next_day_task(rows, threshold, study.folds)
    choices = dict.fromkeys(product(study.kernels, study.partitions))
    trials = [(task, fold, *choice) for task in tasks for fold in range(study.folds) for choice in choices]
    costs = [_cost(task, fold, partition) for task, fold, _, partition in trials]
    found = cluster.map(lambda trial: run_trial(study, seed, *trial), trials, costs, "Training SVMs")
    forecast, tested = tasks[1], tasks[1].fold >= 0
    risky_today = (rows["concentration"][forecast.x.index] >= threshold).to_numpy()
    persistence = {"task": NEXT_DAY, "learner": "persistence"}
    persistence |= confusion(risky_today[tested], forecast.labels[tested])  # type: ignore[arg-type]
    results = measures(pd.DataFrame([*(record for trial in found for record in trial), persistence]))
    unit, span = get_standard(settings.standard).unit(pollutant), data.span(rows["day"])
    facts = {"pollutant": pollutant, "threshold": threshold, "unit": unit, "span": span, "rows": rows}
    absent = [name for name in ATTRIBUTES if name not in tasks[0].x]
    data.write_results(out, results, "svm_study.html", study=study, tasks=tasks, absent=absent, **facts)


def _cost(task: Task, fold: int, partition: Partition) -> int:
    """Solving takes about the square of a partition's rows, and a leaking label is quickly learnt."""
    rows = task.split(fold)[0].sum()
    return rows**2 * (4 if task.name == NEXT_DAY else 1) * (3 if partition == "none" else 1)


def measures(folds: pd.DataFrame) -> pd.DataFrame:
    """The thesis's measures of the folds' summed confusion matrices; build time and SVMs are per fold."""
    grouped = folds.groupby(_KEYS, sort=False, dropna=False)
    sums, means = grouped[[*CONFUSION, "unconverged"]].sum(), grouped[["svms", "build_seconds"]].mean()
    rows = pd.concat([sums, means], axis="columns").reset_index()
    tp, fp, fn, tn = (rows[name] for name in CONFUSION)
    return rows.astype({"rounds": "Int64", "unconverged": int}).assign(
        accuracy=(tp + tn) / (tp + fp + fn + tn),
        precision=tp / (tp + fp),
        recall=tp / (tp + fn),
        f_measure=2 * tp / (2 * tp + fp + fn),
        g_mean=np.sqrt(tp / (tp + fn) * tn / (tn + fp)),
    )
