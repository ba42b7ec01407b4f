"""What is learned from out-of-fold forecasts: the errors' distribution, their correlation, and the cut."""

from typing import NamedTuple

import numpy as np

from airspark.models.distribution import LOGITS, Distribution, logistic
from airspark.models.examples import Cases, Examples
from airspark.models.forecaster import Blend
from airspark.models.regression import linear, newton, with_intercept

EVENT_DATES_TO_STACK = 30
USUAL_CUT, HIGHEST_CUT = 0.35, 0.4
_CUT_RANGE = (0.15, 0.5)
_ALERTS_PER_EVENT = 1.1
_WARNINGS_PER_EVENT = 1.2  # on the next day
_RISE_A_DAY, _HIGHEST_LATER_CUT = 0.04, 0.45
_FEWEST_ALERTS_PER_EVENT = 0.7  # under this, the event's cut is lowered, and the milder categories' with it
_MOST_WARNINGS_PER_EVENT = 1.45  # of those milder categories, on the next day
_LONG_RECORD = 365
_LOWEST_CUTS = (180, _LONG_RECORD), (USUAL_CUT, 0.3)  # by the days of the record
_FEWEST_EVENTS, _FEWEST_RARE_EVENTS = 30, 10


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


def cuts(chances: np.ndarray, events: np.ndarray, days: np.ndarray, is_category: bool) -> list[float]:
    """From `[rows, levels]`: the event's cut, then the categories'. An event that `is_category` has theirs.

    A worse category's may not be lower than a milder one's, so all share the lowest that over-warns of none.
    """
    record, counts = len(np.unique(days)), events.sum(axis=0)
    cut = max(np.interp(record, *_LOWEST_CUTS), _lowest_cut(chances[:, 1:], counts[1:], _WARNINGS_PER_EVENT))
    shared, own = round(float(min(cut, HIGHEST_CUT)), 2), alert_cut(chances[:, 0], events[:, 0], days)
    if not is_category:
        return [own, *[shared] * (len(counts) - 1)]

    # A rare event's chance seldom reaches the shared cut, so it would hardly ever be warned of.
    is_known = record >= _LONG_RECORD and counts[0] >= _FEWEST_RARE_EVENTS
    if not is_known or (chances[:, 0] >= shared).sum() >= _FEWEST_ALERTS_PER_EVENT * counts[0]:
        return [shared] * len(counts)
    milder = counts > counts[0]
    lowered = max(own, round(_lowest_cut(chances[:, milder], counts[milder], _MOST_WARNINGS_PER_EVENT), 2))
    return [min(lowered, shared) if count >= counts[0] else shared for count in counts]


def later_cuts(next_day: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """`[horizons, cuts]`. Later days are vaguer, so the same cut would over-warn of a common category."""
    rise = _RISE_A_DAY * np.maximum(horizons - 1, 0)[:, None]
    return np.minimum(next_day + rise, _HIGHEST_LATER_CUT).round(2)


def _lowest_cut(chances: np.ndarray, counts: np.ndarray, warnings_per_event: float) -> float:
    """The lowest at which no category with enough events gets more than so many warnings."""
    cut = 0.0
    for chance, count in zip(chances.T, counts, strict=True):
        if count >= _FEWEST_EVENTS:
            cut = max(cut, float(np.quantile(chance, max(0, 1 - warnings_per_event * count / len(chance)))))
    return cut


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
