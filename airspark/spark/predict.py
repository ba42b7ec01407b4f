"""Forecasting's task: one region's rows, from its nets, its SVMs' votes and its calibration."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from airspark.air.baselines import baselines
from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.standards import get_standard
from airspark.air.windows import fill, last_seen
from airspark.config import Settings
from airspark.features.encoding import Encoder
from airspark.features.history import LOOK_BACK_DAYS
from airspark.features.inputs import Inputs
from airspark.features.reasons import reasons
from airspark.models.distribution import INTERVAL, Distribution
from airspark.models.fallback import persistence
from airspark.models.nets import Nets, predict_nets
from airspark.models.voting import predict_votes
from airspark.spark.model import Model, Region
from airspark.spark.outlook_nets import site_terms, without_stand_ins
from airspark.spark.region_model import HorizonKey, RegionModel, SiteCounts
from airspark.spark.svm_table import load_svms, to_models
from airspark.store.tiles import Grids

SHORT_DAYS = 30
FULL = "mlp+svm"
NO_EVENT = "mlp+svm (no past event here)"
BORROWED = "fallback: other sites' mlp+svm"
PERSISTENCE = "fallback: persistence"

# Some of the cells, a horizon, their distribution, and their other columns.
Prediction = tuple[np.ndarray, int, Distribution, dict]


@dataclass(frozen=True)
class ForecastTask:
    """One region, with the sites that are new to it, on some issue days."""

    grids: Grids
    settings: Settings
    issue_days: list[int]
    region: Region
    new_sites: list[str]
    areas: list[str]  # of its sites, then of the new ones
    model: Model | None

    @property
    def threshold(self) -> float:
        return self.model.threshold if self.model else self.settings.event_threshold(self.region.pollutant)


def predict(task: ForecastTask) -> pd.DataFrame:
    """A row for each active site, issue day and horizon. Days are numbers, and nothing is rounded yet."""
    pollutant, issue_days = task.region.pollutant, np.array(task.issue_days)
    days = range(issue_days.min() - LOOK_BACK_DAYS, issue_days.max() + task.settings.horizons + 1)
    panel, halo = task.region.panels(task.grids, days, task.new_sites)
    known = panel[f"{pollutant}.day"]
    cells = (np.arange(len(panel.sites))[:, None] * panel.days + issue_days - days.start).ravel()
    cells = cells[last_seen(known)[1].take(cells) <= ACTIVE_DAYS]
    if not len(cells):
        return pd.DataFrame()
    site, day = np.divmod(cells, panel.days)
    shared = baselines(known, task.threshold, cells).assign(
        site=np.array(panel.sites, object)[site],
        area=np.array(task.areas, object)[site],
        issued=day + days.start,
        pollutant=pollutant,
        threshold=task.threshold,
    )
    predictions = (
        _by_model(task, task.model, panel, halo, cells) if task.model else _by_persistence(task, known, cells)
    )
    frames = []
    for rows, horizon, distribution, columns in predictions:
        if horizon == 0:
            distribution = distribution._replace(
                floor=fill(panel[f"{pollutant}.at_least"].take(cells[rows]), 0)
            )
        observed = panel[f"{pollutant}.value"].take(cells[rows] + horizon).astype(float)
        columns |= _summarise(distribution, task) | {"horizon": horizon, "observed": observed}
        frames.append(shared.iloc[rows].assign(**columns))
    return pd.concat(frames)


def _summarise(distribution: Distribution, task: ForecastTask) -> dict[str, np.ndarray]:
    shares = {"forecast": 0.5, "lower": INTERVAL[0], "upper": INTERVAL[1]} | task.settings.quantile_columns
    floors = get_standard(task.settings.standard).category_floors(task.region.pollutant)
    levels = {"probability": task.threshold} | {
        f"chance_{n}": floor for n, floor in enumerate(floors, start=1)
    }
    return {
        "mean": distribution.mean(),
        **{name: distribution.quantile(share) for name, share in shares.items()},
        **{name: distribution.chance_above(level) for name, level in levels.items()},
    }


def _by_persistence(task: ForecastTask, known: np.ndarray, cells: np.ndarray) -> Iterator[Prediction]:
    for horizon in task.settings.horizon_range:
        columns = {"model": PERSISTENCE, "beyond_training": False, "reasons": ""}
        yield np.arange(len(cells)), horizon, persistence(known, cells, horizon, task.threshold), columns


def _by_model(
    task: ForecastTask, model: Model, panel: Panel, halo: Panel, cells: np.ndarray
) -> Iterator[Prediction]:
    horizons = task.settings.horizon_range
    trained = RegionModel.load(model.folder, task.region, horizons)
    state, encoder = trained.state, trained.encoder
    inputs = Inputs(panel, halo, task.region.pollutant, state, horizons)
    cases, x = encoder.cases(inputs, cells), encoder.rows(inputs, cells)
    has_outlook, names = (
        encoder.has_outlook(inputs, cells, horizons),
        _model_names(trained.counts, cases.site),
    )
    x = without_stand_ins(x, encoder, has_outlook, horizons)

    queries = trained.queries(x, cases.site, panel, model.svm.electorate)
    svms = to_models(load_svms(model.folder, task.region), horizons.start)
    votes = predict_votes(svms, queries, model.svm, len(horizons))
    share, margins = votes.share(), votes.own_and_other_margins()

    correlation = state.correlation_within(task.areas)[cases.site]
    for key, horizon_model in trained.horizons.items():
        at, can_use_outlook = horizons.index(key.horizon), HorizonKey(key.horizon, True) in trained.horizons
        rows = np.flatnonzero((has_outlook[:, at] & can_use_outlook) == key.outlook)
        own, net_x = cases.take(rows), encoder.for_nets(x[rows], *key)
        level = own.anchor + predict_nets(horizon_model.nets, net_x).mean(axis=1)
        terms = (
            site_terms(trained.site_weights[key], net_x, own.site) if key in trained.site_weights else None
        )
        level = level if terms is None else level + terms.sum(axis=1)
        suffix = " with outlook" if key.outlook else " (outlook missing)" * can_use_outlook
        ratio = trained.correlation_ratios.get(key.horizon, np.nan)
        columns = {
            "vote": share[rows, at],
            "model": names[rows] + suffix,
            "beyond_training": own.beyond,
            "reasons": _explain(horizon_model.nets, net_x, encoder, key, own.anchor, terms),
            "error_correlation": np.clip(ratio * correlation[rows], 0, 0.97),
        }
        yield (
            rows,
            key.horizon,
            horizon_model.distribution(own, level, margins[rows, at], model.threshold),
            columns,
        )


def _model_names(counts: SiteCounts, site: np.ndarray) -> np.ndarray:
    trained = np.where(counts.days < SHORT_DAYS, BORROWED, np.where(counts.events > 0, FULL, NO_EVENT))
    return np.append(trained, BORROWED).astype(object).take(site, mode="clip")


def _explain(
    nets: Nets, x: np.ndarray, encoder: Encoder, key: HorizonKey, anchor: np.ndarray, terms: np.ndarray | None
) -> np.ndarray:
    # A few of the nets tell which inputs matter as well as all do.
    few = Nets(*(np.ascontiguousarray(weights[..., :: max(1, weights.shape[-1] // 4)]) for weights in nets))
    columns, lift = encoder.net_columns(*key), anchor - encoder.usual_anchor
    return reasons(lambda rows: predict_nets(few, rows).mean(axis=1), x, encoder, columns, lift, terms)
