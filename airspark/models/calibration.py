"""What is learned from out-of-fold forecasts: the errors' distribution, the stacker and the alert's cut.

The small regressions are solved here, since importing scikit-learn would cost each executor more than the
whole step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri

from airspark.models.distribution import LOGITS, Distribution, logistic

EVENT_DATES_TO_STACK = 30
USUAL_CUT = 0.35
_CUT_RANGE = (0.15, 0.5)
_ALERTS_PER_EVENT = 1.1

_FACTOR = np.linspace(-6, 6, 61)


class ResidualModel(NamedTuple):
    """An error is its expected size, which is log-linear in some covariates, times a draw of one shape."""

    size_weights: np.ndarray  # [covariates, 2]: for errors below and above the forecast
    covariate_range: np.ndarray  # [2, covariates]
    shape: np.ndarray  # quantiles at LOGITS

    @classmethod
    def fit(cls, level: np.ndarray, covariates: np.ndarray, observed: np.ndarray) -> "ResidualModel":
        errors, design = (observed - level).astype(np.float64), _design(level, covariates)
        limits = np.quantile(design, (0.002, 0.998), axis=0)
        design, sizes = np.clip(design, *limits), np.abs(errors) + 1e-3
        start = np.append(np.log(sizes.mean()), np.zeros(design.shape[1] - 1))
        both = _gamma_regression(design, sizes, start)
        sides = [_gamma_regression(design[side], sizes[side], both) for side in (errors < 0, errors >= 0)]
        weights = np.column_stack(sides)
        expected = np.exp(np.where(errors < 0, *(design @ weights).T))
        return cls(weights, limits, np.quantile(errors / expected, logistic(LOGITS)) + 1e-6 * LOGITS)

    def distribution(self, scale: np.ndarray, level: np.ndarray, covariates: np.ndarray) -> Distribution:
        design = np.clip(_design(level, covariates)[:, : len(self.size_weights)], *self.covariate_range)
        below, above = (np.exp((design * weights).sum(1)) for weights in self.size_weights.T)
        return Distribution(scale.astype(np.float64), level.astype(np.float64), below, above, self.shape)


class Stacker(NamedTuple):
    """A logistic regression of events on the nets' log odds and `others`, the SVMs' margins among them."""

    weights: np.ndarray

    @classmethod
    def fit(cls, log_odds: np.ndarray, others: np.ndarray, events: np.ndarray, days: np.ndarray) -> "Stacker":
        """With too few events to learn from, the nets' odds stand."""
        unchanged = np.append((0.0, 1.0), np.zeros(others.shape[1]))
        if not can_stack(events, days):
            return cls(unchanged)

        def slopes(fit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chance = logistic(fit)
            return events - chance, chance * (1 - chance)

        return cls(_newton(_with_intercept(log_odds, others), unchanged, slopes))

    def log_odds(self, log_odds: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (_with_intercept(log_odds, others) * self.weights).sum(1)


def can_stack(events: np.ndarray, days: np.ndarray) -> bool:
    return min(len(np.unique(days[events])), len(np.unique(days[~events]))) >= EVENT_DATES_TO_STACK


def alert_cut(probability: np.ndarray, events: np.ndarray, days: np.ndarray) -> float:
    """The decision threshold that gives slightly more alerts than events, in whole per cent.

    The critical success index is flat near its best, and a lower cut would buy little with many false
    alarms. With events on hardly any dates the cut stays near the usual one.
    """
    alerts = min(round(_ALERTS_PER_EVENT * events.sum()), len(events) - 1)
    if alerts < 1:
        return USUAL_CUT
    matched = np.clip(np.partition(probability, -alerts)[-alerts], *_CUT_RANGE)
    dates = len(np.unique(days[events]))
    return round(float(USUAL_CUT + (matched - USUAL_CUT) * dates / (dates + 2)), 2)


def _design(level: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    return _with_intercept(np.log(np.maximum(level, 0) + 0.1), covariates)


def _with_intercept(first: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(first)), first, others])


def _gamma_regression(design: np.ndarray, sizes: np.ndarray, start: np.ndarray) -> np.ndarray:
    return _newton(design, start, lambda fit: (np.minimum(sizes / np.exp(fit), 20) - 1, None))


def _newton(
    design: np.ndarray,
    start: np.ndarray,
    slopes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]],
) -> np.ndarray:
    """Maximise a likelihood with the given slope and curvature (None is 1) per row, held near `start`."""
    weights, prior, gram = start.astype(np.float64), 10.0, design.T @ design
    for _ in range(25):
        slope, curvature = slopes(design @ weights)
        hessian = gram if curvature is None else design.T @ (design * curvature[:, None])
        step = np.linalg.solve(
            hessian + prior * np.eye(len(start)), design.T @ slope - prior * (weights - start)
        )
        weights += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-3:
            break
    return weights


def correlation_ratio(
    scores: np.ndarray, site: np.ndarray, day: np.ndarray, site_correlation: np.ndarray
) -> float:
    """How strongly two sites' errors correlate, as a share of their readings' `site_correlation`.

    `scores` are standardised errors, one for each `site` and `day`.
    """
    present, table = np.zeros((2, len(site_correlation), np.ptp(day) + 1))
    present[site, day - day.min()], table[site, day - day.min()] = 1, scores
    products, pairs = table @ table.T, present @ present.T
    return float((products * site_correlation).sum() / ((pairs * site_correlation**2).sum() + 1e-9))


def chance_of_any(probability: np.ndarray, correlation: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each group, numbered from 0, the chance that any of its rows has an event.

    A one-factor Gaussian copula: rows are independent, given a factor that explains the share
    `correlation` of each row's variance.
    """
    bound, loading, rest = -ndtri(probability), np.sqrt(correlation), np.sqrt(1 - correlation)
    weights = np.exp(-(_FACTOR**2) / 2)
    none = sum(
        weight * np.exp(np.bincount(group, log_ndtr((bound - loading * factor) / rest)))
        for factor, weight in zip(_FACTOR, weights / weights.sum(), strict=True)
    )
    highest = np.zeros(group.max(initial=-1) + 1)
    np.maximum.at(highest, group, probability)
    return np.maximum(1 - none, highest)
