"""`airspark experiment mlp`: the metaplasticity paper's protocol, with the controls that it lacks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from airspark.air.daily import COMPLETE, SiteSeries
from airspark.air.standards import get_standard
from airspark.cluster.dispatch import Cluster
from airspark.config import Settings, StudySettings
from airspark.errors import InputError
from airspark.experiments import data
from airspark.ingest.parse import read_files
from airspark.models.fuzzy import fit_clusters, squared_distances
from airspark.models.nets import Lockstep, initial_nets, join_nets, paper_weights, shuffled_order
from airspark.readers.grids.fields import relative_humidity
from airspark.store.files import scratch_in

WEATHER = ("wind_speed", "wind_direction", "temperature", "humidity")
CLUSTERINGS = {"k-means": 8, "fuzzy c-means": 7}

BACKPROP = "backprop"
PAPERS = "metaplasticity, the paper's A and B"
SEARCHED = "metaplasticity, A and B searched"
SAME_STEP = "backprop at the paper's mean step"
RESCALED = "metaplasticity rescaled to mean 1"
PERSISTENCE = "persistence"
LINEAR = "linear regression"

PAPERS_A, PAPERS_B = 10.0, 0.55
HIDDEN, INITIAL_WEIGHTS = 3, 0.8
FEWEST_PATTERNS = 100
_BLOCK_DAYS, _RESAMPLES = 14, 2000


class Fold(NamedTuple):
    """All the patterns, scaled and clustered by what the training rows alone show."""

    x: np.ndarray  # [patterns, 6]
    y: np.ndarray
    today: np.ndarray  # the pattern's own level, on the scale of y
    tested: np.ndarray  # bool[patterns]
    spread: float  # one scaled unit of y, in the pollutant's unit


class Cell(NamedTuple):
    method: str
    rate: float | None = None
    a: float | None = None
    b: float | None = None


class Errors(NamedTuple):
    """One cell's scaled errors on a fold's test patterns, averaged over its nets."""

    squared: np.ndarray  # [patterns]
    absolute: np.ndarray  # [patterns]
    mean_step: float = np.nan
    curve: np.ndarray | None = None  # [epochs]: the MSE after each


Outcomes = dict[Cell, list[Errors]]  # a cell's errors in each fold


def daily_means(pollutant: str, series: SiteSeries) -> pd.DataFrame:
    """Equation 1 by day, for the variables that the site has, with gaps interpolated linearly.

    The `wind_direction` column holds the index. `complete` marks days that needed little interpolation.
    """
    hours = {name: _hours(series, name) for name in (pollutant, *WEATHER, "dew_point")}
    derived = relative_humidity(hours["temperature"], hours.pop("dew_point"))
    hours["humidity"] = np.where(np.isnan(hours["humidity"]), derived, hours["humidity"])
    hours["wind_direction"] = 1 + np.sin(np.radians(hours["wind_direction"]) + np.pi / 4)
    days = series.first_day + np.arange(series.days)
    hourly = pd.DataFrame(hours, index=np.repeat(days, 24)).dropna(axis="columns", how="all")
    if hourly.empty:
        return pd.DataFrame({"complete": np.zeros(0, bool)})
    complete = (hourly.notna().groupby(level=0).mean() >= COMPLETE).all(axis="columns")
    means = hourly.interpolate(limit_area="inside").groupby(level=0).mean().dropna()
    return means.assign(complete=complete & (len(means.columns) == len(hours)))


def make_fold(inputs: np.ndarray, target: np.ndarray, tested: np.ndarray, clustering: str, seed: int) -> Fold:
    x, _ = _to_unit(inputs, ~tested)
    y, spread = _to_unit(target, ~tested)
    centres = _centres(x[~tested], clustering, seed)
    # The label is one number, so the clusters need an order: by their pollutant level.
    label = squared_distances(x, centres[np.argsort(centres[:, 0])]).argmin(axis=1) / (len(centres) - 1)
    return Fold(np.column_stack([x, label]), y, y + (inputs[:, 0] - target) / spread, tested, float(spread))


def _hours(series: SiteSeries, variable: str) -> np.ndarray:
    """A publisher's daily value stands for all the hours of a day that has none."""
    hourly = series.hourly.get(variable, np.full((series.days, 24), np.nan))
    published = series.published.get(variable, np.full(series.days, np.nan))
    return np.where(np.isnan(hourly).all(axis=1, keepdims=True), published[:, None], hourly).ravel()


def _to_unit(values: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = np.ptp(values[training], axis=0)
    spread = np.where(spread > 0, spread, 1)
    return (values - values[training].min(axis=0)) / spread, spread


def _centres(x: np.ndarray, clustering: str, seed: int) -> np.ndarray:
    if clustering != "k-means":
        return fit_clusters(x, CLUSTERINGS[clustering], seed).centres
    from sklearn.cluster import KMeans  # slow to import, and not needed on executors

    return KMeans(CLUSTERINGS[clustering], n_init=3, random_state=seed).fit(x).cluster_centers_


def grid(study: StudySettings) -> list[list[Cell]]:
    """Cells in batches of one B. A batch's steps differ by constant factors, so it trains in lockstep."""
    cells = [
        *(Cell(BACKPROP, rate) for rate in study.rates),
        Cell(PAPERS, 1.0, PAPERS_A, PAPERS_B),
        *(Cell(SEARCHED, 1.0, a, b) for b in study.b for a in study.a),
        Cell(SAME_STEP),
        *(Cell(RESCALED, rate, None, PAPERS_B) for rate in study.rates),
    ]
    cells = list(dict.fromkeys(cells))
    return [[cell for cell in cells if cell.b == b] for b in dict.fromkeys(cell.b for cell in cells)]


def step_sizes(cell: Cell, x: np.ndarray) -> np.ndarray:
    """Each training pattern's step: the learning rate times w*(x)."""
    if cell.rate is None:
        return np.full(len(x), paper_weights(x, PAPERS_A, PAPERS_B).mean())
    if cell.b is None:
        return np.full(len(x), cell.rate)
    weights = paper_weights(x, cell.a or 1, cell.b)
    return cell.rate * (weights if cell.a else weights / weights.mean())


def train_batch(study: StudySettings, seed: int, fold: Fold, cells: Sequence[Cell]) -> dict[Cell, Errors]:
    """Every cell and fold starts from the same nets, and every cell sees the patterns in the same order."""
    x, y, tested = fold.x[~fold.tested], fold.y[~fold.tested], fold.x[fold.tested]
    steps = np.array([step_sizes(cell, x) for cell in cells])
    means = steps.mean(axis=1)
    rates, weight = np.repeat(means, study.nets), steps[0] / means[0]
    initial = initial_nets(x.shape[1], HIDDEN, study.nets, INITIAL_WEIGHTS, seed)
    nets = Lockstep(join_nets([initial] * len(cells)), "logistic", rates)
    curves = np.empty((len(cells), study.epochs))
    truth = fold.y[fold.tested, None].astype(np.float32)
    # The last few patterns leave their mark on a net, so each fold has an order of its own.
    orders = shuffled_order(len(x), study.epochs * len(x), (seed, int(fold.tested.argmax())))
    for epoch, order in enumerate(orders.reshape(-1, len(x))):
        nets.train(x, y, weight, order)
        errors = (nets.predict(tested) - truth).reshape(len(tested), len(cells), study.nets)
        curves[:, epoch] = np.square(errors).mean(axis=0).mean(axis=1)
    squared, absolute = np.square(errors).mean(axis=2).T, np.abs(errors).mean(axis=2).T
    return dict(zip(cells, map(Errors, squared, absolute, means, curves), strict=True))


def controls(fold: Fold) -> dict[Cell, Errors]:
    """Forecasts that need no net."""
    design = np.column_stack([fold.x, np.ones(len(fold.x))])
    line = np.linalg.lstsq(design[~fold.tested], fold.y[~fold.tested], rcond=None)[0]
    forecasts = {PERSISTENCE: fold.today, LINEAR: design @ line}
    misses = {Cell(name): (forecast - fold.y)[fold.tested] for name, forecast in forecasts.items()}
    return {cell: Errors(miss**2, abs(miss)) for cell, miss in misses.items()}


def run_study(cluster: Cluster, patterns: list[str], settings: Settings, out: str) -> None:
    site, pollutant, days = _read_site(cluster, patterns, settings, out)
    values = days[[pollutant, *WEATHER]].to_numpy()
    inputs, target = values[:-1], values[1:, 0]
    study, seed = settings.study, settings.seed
    fold_of = np.random.default_rng(seed).permutation(len(target)) % study.folds
    tables = []
    for name in CLUSTERINGS:
        folds = [make_fold(inputs, target, fold_of == number, name, seed) for number in np.unique(fold_of)]
        tables.append(score(_train(cluster, folds, study, seed), folds, target, seed))
    results = pd.concat(tables, keys=CLUSTERINGS, names=["clustering"]).reset_index("clustering")
    unit = get_standard(settings.standard).unit(pollutant)
    results = results.assign(site=site, pollutant=pollutant, unit=unit, patterns=len(target))
    facts = {"study": study, "span": data.span(days.index), "interpolated": 1 - days["complete"].mean()}
    methods = {"searched": (BACKPROP, SEARCHED, RESCALED), "at_papers_step": (PAPERS, SAME_STEP)}
    data.write_results(out, results, "mlp_study.html", backprop=BACKPROP, **facts, **methods)


def score(outcomes: Outcomes, folds: Sequence[Fold], target: np.ndarray, seed: int) -> pd.DataFrame:
    """A row per cell. `best` marks each method's lowest MSE; `*_change` is against the best backprop's."""
    tested = np.concatenate([np.flatnonzero(fold.tested) for fold in folds])
    spread = np.concatenate([np.full(fold.tested.sum(), fold.spread) for fold in folds])
    squared = np.array([np.concatenate([fold.squared for fold in cell]) for cell in outcomes.values()])
    absolute = np.array([np.concatenate([fold.absolute for fold in cell]) for cell in outcomes.values()])
    rows = pd.DataFrame(list(outcomes)).astype({"rate": float, "a": float, "b": float})
    rows["mean_step"] = [np.mean([fold.mean_step for fold in cell]) for cell in outcomes.values()]
    rank = pd.Series(squared.mean(axis=1)).groupby(rows["method"]).rank(method="first")
    rows["best"] = rank == 1
    reference = np.flatnonzero(rows["best"] & (rows["method"] == BACKPROP))[0]
    highest = target[tested] >= np.quantile(target, 0.9)
    for prefix, chosen in ("", np.ones(len(tested), bool)), ("top_", highest):
        for name, scaled, factor in ("mse", squared, spread**2), ("mae", absolute, spread):
            losses = (scaled * factor)[:, chosen]
            rows[f"{prefix}{name}_scaled"] = scaled[:, chosen].mean(axis=1)
            rows[f"{prefix}{name}"] = losses.mean(axis=1)
            change = [f"{prefix}{name}_change{end}" for end in ("", "_low", "_high")]
            rows[change] = paired_interval(losses - losses[reference], tested[chosen], seed)
    curves = [[fold.curve for fold in cell if fold.curve is not None] for cell in outcomes.values()]
    return rows.assign(curve=[np.mean(curve, axis=0) if curve else None for curve in curves])


def paired_interval(differences: np.ndarray, days: np.ndarray, seed: int) -> np.ndarray:
    """[cells, 3]: the mean of differences[cells, days] and its 95% interval.

    The bootstrap draws fortnights, because the days of one episode are not independent.
    """
    _, block = np.unique(days // _BLOCK_DAYS, return_inverse=True)
    sizes = np.bincount(block)
    sums = np.array([np.bincount(block, row) for row in differences])
    evenly = np.full(len(sizes), 1 / len(sizes))
    draws = np.random.default_rng(seed).multinomial(len(sizes), evenly, _RESAMPLES)
    means = sums @ draws.T / (draws @ sizes)
    return np.column_stack([differences.mean(axis=1), *np.quantile(means, [0.025, 0.975], axis=1)])


def _read_site(
    cluster: Cluster, patterns: list[str], settings: Settings, out: str
) -> tuple[str, str, pd.DataFrame]:
    study = settings.study
    with scratch_in(out) as scratch:  # executors can reach it
        readings = read_files(cluster, patterns, scratch, settings)
        pollutant = data.choose_pollutant(readings, settings, papers="pm10")
        sites = [site for site in readings.sites["site"] if study.site in (None, site)]
        if not sites:
            raise InputError(f"setting `study.site`: the files have no site {study.site!r}")
        means = partial(daily_means, pollutant)
        [(site, days)] = data.best_sites(cluster, readings, sites, means, 1, study.patterns + 1).items()
    if missing := [f"`{name}`" for name in (pollutant, *WEATHER) if name not in days]:
        hint = " (`dew_point` can stand in for humidity)" * ("humidity" not in days)
        raise InputError(f"the MLP study needs {', '.join(missing)}, which site {site} does not have{hint}")
    if (complete := days["complete"].sum()) <= FEWEST_PATTERNS:
        raise InputError(
            f"the MLP study needs over {FEWEST_PATTERNS} recent days with `{pollutant}` and weather, "
            f"and site {site} has {complete}"
        )
    return site, pollutant, days


def _train(cluster: Cluster, folds: list[Fold], study: StudySettings, seed: int) -> Outcomes:
    trials = list(product(folds, grid(study)))
    costs = [len(cells) + 2 for _, cells in trials]
    trained = cluster.map(lambda trial: train_batch(study, seed, *trial), trials, costs, "Training nets")
    outcomes: Outcomes = defaultdict(list)
    for batch in [*trained, *map(controls, folds)]:
        for cell, errors in batch.items():
            outcomes[cell].append(errors)
    return outcomes
