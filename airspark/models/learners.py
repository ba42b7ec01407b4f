"""The learners that airspark comes with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from airspark.models.examples import Examples, Rows
from airspark.models.forecaster import Arrays, Learner, Seed
from airspark.models.nets import Nets, continue_nets, fit_nets, join_nets, predict_nets
from airspark.models.regression import linear, ridge, with_intercept
from airspark.models.settings import MlpSettings

_EXPLAINING_NETS = 4
_SITE_PENALTY = 1500  # in rows of one fold's training
_FORECAST_GAIN = 4  # brings a forecast to about the size of a standardised input
_EPISODE_LEVEL = 1.4  # about twice the usual concentration
_EPISODE_DAYS = 30  # a region's own episodes count half when they have so many days
_ROUGH_FIT_STEP = 4  # a first fit only weighs the rows, so it needs only some of them


@dataclass(frozen=True, kw_only=True)
class NetCommittee(Learner):
    """Metaplasticity MLPs."""

    mlp: MlpSettings
    decay_per_day: float = 0.0  # if given, the weight decay falls with the days, not with the rows

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        mlp = self.mlp
        if self.decay_per_day:
            mlp = mlp.model_copy(update={"alpha": mlp.alpha * self.decay_per_day * len(rows) / examples.days})
        nets = fit_nets(examples.rows.x, examples.y, examples.steps, rows, float(examples.copies), mlp, seed)
        return nets._asdict()

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        return predict_nets(Nets(**fitted), rows.x).mean(axis=1)

    def join(self, folds: Sequence[Arrays]) -> Arrays:
        return join_nets([Nets(**each) for each in folds])._asdict()

    def update(self, fitted: Arrays, examples: Examples, earlier_rows: int, seed: Seed) -> Arrays:
        x, y, steps = examples.rows.x, examples.y, examples.steps
        return continue_nets(Nets(**fitted), x, y, steps, earlier_rows, self.mlp, seed)._asdict()

    def simplified(self, fitted: Arrays) -> Arrays:
        step = max(1, len(fitted["output_bias"]) // _EXPLAINING_NETS)
        return {name: weights[..., ::step] for name, weights in fitted.items()}


@dataclass(frozen=True, kw_only=True)
class PriorNets(Learner):
    """The prior, which has learned elsewhere. Its forecasts come with the cases."""

    column: int  # its horizon's

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        return {}

    def applies(self, rows: Rows) -> np.ndarray:
        return np.full(len(rows.x), rows.cases.prior.shape[1] > 0)

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        cases = rows.cases
        return cases.prior[:, self.column, 0] - cases.anchor if cases.prior.size else np.zeros(len(rows.x))


@dataclass(frozen=True, kw_only=True)
class LinearMedian(Learner):
    """A ridge regression of the median. Unlike the nets, it does not level off in an unseen episode."""

    penalty: float  # in days

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        design, y = self.design(examples.rows.take(rows)), examples.y[rows]
        penalties = np.append(1e-6, np.full(design.shape[1] - 1, self.penalty / examples.days))
        # An error of one level counts for more where the scale is larger.
        weight, some = np.sqrt(examples.rows.cases.scale[rows]), slice(None, None, _ROUGH_FIT_STEP)
        rough = ridge(design[some], y[some], penalties * weight[some].sum(), weight[some])
        # Weighting by the inverse of a fair forecast's error turns least squares into least absolute error.
        errors = np.abs(y - design @ rough.astype(np.float32))
        weight = weight / np.maximum(errors, 0.3 * y.std() + 1e-6)
        return {"weights": ridge(design, y, penalties * weight.sum(), weight).astype(np.float32)}

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        return linear(self.design(rows), fitted["weights"])

    def design(self, rows: Rows) -> np.ndarray:
        return with_intercept(rows.x)


class OutlookCorrection(LinearMedian):
    """Corrects a forecast by inputs that most rows lack, and that are all 0 in those."""

    def applies(self, rows: Rows) -> np.ndarray:
        return np.asarray(rows.x.any(axis=1))

    def design(self, rows: Rows) -> np.ndarray:
        forecast = rows.cases.anchor - rows.cases.today
        return with_intercept(rows.x, _FORECAST_GAIN * forecast)


class SiteCorrection(Learner):
    """A ridge regression for each site, which takes up what the shared nets miss there."""

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        x, site, limit = examples.rows.x, examples.rows.cases.site, 2 * examples.y.std()
        errors = examples.y.clip(-limit, limit)
        # The last row stays 0, and serves the sites that are new.
        weights = np.zeros((site.max() + 2, x.shape[1]), np.float32)
        for number in np.unique(site[rows]):
            own = rows[site[rows] == number]
            weights[number] = ridge(x[own], errors[own], _SITE_PENALTY)
        return {"weights": weights}

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        return (rows.x * fitted["weights"].take(rows.cases.site, axis=0, mode="clip")).sum(axis=1)


@dataclass(frozen=True, kw_only=True)
class EpisodeCorrection(Learner):
    """Takes back a part of an episode's forecast fall: the nets let smoke and smog clear too soon."""

    usual: float  # the part that other networks showed

    def applies(self, rows: Rows) -> np.ndarray:
        # This is wider than its effect, so that a record with no episode has rows.
        return (rows.cases.today > 1) & (not rows.x.size)  # Any input is of hours, which tell it better.

    def fit(self, examples: Examples, rows: np.ndarray, seed: Seed) -> Arrays:
        own = examples.take(rows[self._fall(examples.rows)[rows] > 0])
        if not own.days:
            return {"part": np.array(self.usual)}
        cases, fall, parts = own.rows.cases, self._fall(own.rows), np.linspace(0, 1, 11)
        best = min(parts, key=lambda part: cases.mean_error(cases.anchor + part * fall, own.observed))
        return {"part": self.usual + (best - self.usual) * own.days / (own.days + _EPISODE_DAYS)}

    def predict(self, fitted: Arrays, rows: Rows) -> np.ndarray:
        return np.asarray(fitted["part"] * self._fall(rows), np.float32)

    def _fall(self, rows: Rows) -> np.ndarray:
        cases = rows.cases
        return np.clip(cases.today - _EPISODE_LEVEL, 0, 1) * np.maximum(cases.today - cases.anchor, 0)
