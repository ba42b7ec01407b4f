"""What is learned from out-of-fold forecasts: the errors' distribution and their correlation."""

from typing import NamedTuple

import numpy as np

from airspark.models.distribution import LOGITS, Distribution, logistic
from airspark.models.examples import Cases, Examples
from airspark.models.forecaster import Blend
from airspark.models.regression import linear, newton, with_intercept

EVENT_DATES_TO_STACK = 30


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
        design = np.clip(_design(level, covariates), *self.covariate_range)
        below, above = (np.exp(linear(design, weights)) for weights in self.size_weights.T)
        return Distribution(scale.astype(np.float64), level.astype(np.float64), below, above, self.shape)


class OutOfFold(NamedTuple):
    """All that calibration knows of one target: a row for each held-out case with an outcome."""

    rows: np.ndarray  # among the held-out cases
    cases: Cases
    level: np.ndarray  # from the blend
    votes: np.ndarray  # `Votes.evidence`
    observed: np.ndarray
    prior_shares: np.ndarray = np.empty(0)  # of the blend: a weight for each horizon in `Cases.prior`

    @classmethod
    def of(cls, held_out: Examples, level: np.ndarray) -> "OutOfFold":
        no_votes = np.empty((len(level), 0))
        every = cls(np.arange(len(level)), held_out.rows.cases, level, no_votes, held_out.observed)
        return every.take(~np.isnan(held_out.observed))

    def take(self, rows: np.ndarray) -> "OutOfFold":
        cases, level, votes = self.cases.take(rows), self.level[rows], self.votes[rows]
        return OutOfFold(self.rows[rows], cases, level, votes, self.observed[rows], self.prior_shares)

    def error(self) -> float:
        return self.cases.mean_error(self.level, self.observed)


class ErrorModel(NamedTuple):
    """From a level to a distribution: the residuals', adjusted near the `threshold` by the SVMs' votes."""

    residuals: ResidualModel
    threshold: float
    # A logistic regression of events on the residuals' log odds, the votes and the site's volatility.
    # It is empty if there were too few events to learn from.
    stacker: np.ndarray
    prior_shares: np.ndarray

    @classmethod
    def fit(cls, held_out: OutOfFold, threshold: float = np.inf) -> "ErrorModel":
        _, cases, level, votes, observed, prior_shares = held_out
        residuals = ResidualModel.fit(level, cases.error_covariates(level), cases.level(observed))
        plain, events = cls(residuals, threshold, np.empty(0), prior_shares), observed >= threshold
        if not can_stack(events, cases.day):
            return plain

        def slopes(fit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chance = logistic(fit)
            return events - chance, chance * (1 - chance)

        log_odds = plain.distribution(cases, level).log_odds_above(threshold)
        design = with_intercept(log_odds, votes, cases.volatility)
        unchanged = np.append((0.0, 1.0), np.zeros(design.shape[1] - 2))
        return plain._replace(stacker=newton(design, unchanged, slopes))

    def distribution(self, cases: Cases, level: np.ndarray, votes: np.ndarray | None = None) -> Distribution:
        plain = self.residuals.distribution(cases.scale, level, cases.error_covariates(level))
        for column in np.flatnonzero(self.prior_shares):  # A short record has seen no episode; the prior has.
            own = np.array([plain.size_below, plain.size_above])
            below, above = own * (cases.prior[:, column, 1:].T / own) ** self.prior_shares[column]
            plain = plain._replace(size_below=below, size_above=above)
        if votes is None or not len(self.stacker):
            return plain
        alone = plain.log_odds_above(self.threshold)
        stacked = linear(with_intercept(alone, votes, cases.volatility), self.stacker)
        # Far from all training data an RBF margin decays to its intercept, which says "no risk".
        stacked = np.where(cases.beyond, np.maximum(stacked, alone), stacked)
        return plain.with_log_odds(self.threshold, stacked)

    def scores(self, held_out: OutOfFold) -> np.ndarray:
        """Standardised errors."""
        _, cases, level, votes, observed, _ = held_out
        log_odds = self.distribution(cases, level, votes).log_odds_above(observed)
        return (log_odds - log_odds.mean()) / (log_odds.std() + 1e-9)


class TargetModel(NamedTuple):
    """All that a region keeps of one target."""

    blend: Blend
    errors: ErrorModel
    correlation_ratio: float = np.nan


def can_stack(events: np.ndarray, days: np.ndarray) -> bool:
    return min(len(np.unique(days[events])), len(np.unique(days[~events]))) >= EVENT_DATES_TO_STACK


def _design(level: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    return with_intercept(np.log(np.maximum(level, 0) + 0.1), covariates)


def _gamma_regression(design: np.ndarray, sizes: np.ndarray, start: np.ndarray) -> np.ndarray:
    return newton(design, start, lambda fit: (np.minimum(sizes / np.exp(fit), 20) - 1, None))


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
