"""The hourly model: for each band of leads, metaplasticity nets beside a linear median, with an interval.

A band is centred on one lead and fades out at its neighbours' centres, so a forecast has no steps. Its nets
take the lead and the hour as inputs. Forecasts are changes from a reference, in units of the site's scale.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from airspark.air.windows import fill, mean
from airspark.models.committee import fit_nets, recency, step_sizes
from airspark.models.folds import Folds
from airspark.models.nets import Nets, predict_nets
from airspark.models.settings import MlpSettings

_CENTRES = (1, 4, 12, 30, 72, 192)
_CLIP = 5
_NETS_SHARE = 0.6  # the rest is the linear model's, which does not level off in an unseen episode
_FORECAST_GAIN = 4  # brings a forecast to about the size of a standardised input
_QUANTILES = 0.1, 0.9
_FEWEST_OUTLOOK_DAYS = 30
# Penalties fall with the number of days, not of rows: neighbouring hours and sites share their weather.
_DECAY, _RIDGE, _OUTLOOK_RIDGE, _SPREAD_RIDGE = 0.007, 7.0, 15.0, 100.0


def centres(longest: int) -> tuple[int, ...]:
    """The bands that leads up to `longest` need."""
    return _CENTRES[: int(np.searchsorted(_CENTRES, longest * 0.7)) + 1]


def band_weights(longest: int) -> np.ndarray:
    """`[bands, leads]`, from lead 1. Each lead's weights add up to 1."""
    leads, middles = np.log(np.arange(1, longest + 1)), np.log(centres(longest))
    return np.array([np.interp(leads, middles, unit) for unit in np.eye(len(middles))])


class NamedScaler(NamedTuple):
    """Standardises inputs, which it finds by name. A gap, or an input that has gone, takes the mean."""

    names: np.ndarray
    centre: np.ndarray
    gain: np.ndarray
    emphasis: np.ndarray  # a larger input is shrunk less by the same penalty

    @classmethod
    def fit(cls, columns: Mapping[str, np.ndarray], emphasised: tuple[str, ...] = ()) -> "NamedScaler":
        centre = np.array([mean(values.astype(np.float32)) for values in columns.values()], np.float32)
        squares = [
            mean((values - middle) ** 2) for values, middle in zip(columns.values(), centre, strict=True)
        ]
        spread = np.sqrt(np.array(squares, np.float32))
        varies = spread > 1e-5
        names = np.array(list(columns), str)[varies]
        emphasis = np.array([1 + name.startswith(emphasised) for name in names], np.float32)
        return cls(names, centre[varies], 1 / spread[varies], emphasis)

    def apply(self, columns: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        x = np.empty((len(self.names), rows), np.float32)
        for row, name, centre, gain, emphasis in zip(x, *self, strict=True):
            row[:] = fill(np.clip((columns.get(name, centre) - centre) * gain, -_CLIP, _CLIP), 0) * emphasis
        return np.ascontiguousarray(x.T)


class Examples(NamedTuple):
    """One band's training rows."""

    x: np.ndarray
    outlook: np.ndarray  # its inputs, all 0 in a row that has none
    target: np.ndarray
    weight: np.ndarray  # as an error of one unit counts in concentration
    day: np.ndarray


class Calibration(NamedTuple):
    """Coefficients, with the intercept last, and the interval's ends in units of the expected error."""

    linear: np.ndarray
    outlook: np.ndarray  # all 0 unless the outlook helped out of fold
    spread: np.ndarray
    least_spread: np.ndarray
    quantiles: np.ndarray


def fit_fold(
    examples: Examples, rows: np.ndarray, centre: int, settings: MlpSettings, seed: Sequence[int]
) -> Nets:
    """One band's nets on a fold's `rows`. Each hour is served by two bands, so each has half the nets."""
    alpha = settings.alpha * _DECAY * np.sqrt(centre) * len(rows) / _days(examples.day)
    own = {"nets": -(-settings.nets // 2), "updates": -(-settings.updates // 2), "alpha": alpha}
    own["learning_rate"] = 2 * settings.learning_rate
    steps = step_sizes(examples.x, settings, examples.weight * recency(examples.day))
    return fit_nets(examples.x, examples.target, steps, rows, 1, settings.model_copy(update=own), seed)


def calibrate(examples: Examples, folds: Folds, by_nets: np.ndarray, centre: int) -> Calibration:
    """All that follows the nets, from their out-of-fold forecasts `by_nets`."""
    x, outlook, target, weight, day = examples
    # Weighting by the inverse of a good forecast's error turns least squares into least absolute error.
    robust = weight / np.maximum(np.abs(target - by_nets), 0.3 * target.std() + 1e-6)
    linear, by_linear = _ridge(x, target, robust, _RIDGE * centre / _days(day), folds)
    forecast = _blend(by_nets, by_linear)
    correction = np.zeros(outlook.shape[1] + 2, np.float32)
    rows = np.flatnonzero(outlook.any(axis=1))
    if (days := _days(day[rows])) >= _FEWEST_OUTLOOK_DAYS:
        given, errors = _beside(outlook, forecast)[rows], (target - forecast)[rows]
        own_folds = Folds.of(day[rows], day.max() + 1, centre // 24 + 1).take(day[rows])
        fitted, change = _ridge(given, errors, robust[rows], _OUTLOOK_RIDGE / days, own_folds)
        if weight[rows] @ np.abs(errors - change) < weight[rows] @ np.abs(errors):
            correction = fitted
            forecast[rows] += change
    errors, covariates = target - forecast, _covariates(x, outlook, forecast)
    spread, expected = _ridge(covariates, np.abs(errors), np.ones_like(weight), _SPREAD_RIDGE / _days(day))
    least = np.float32(0.4 * np.abs(errors).mean() + 1e-6)
    quantiles = np.quantile(errors / np.maximum(expected, least), _QUANTILES)
    return Calibration(
        linear, correction, spread, np.asarray(least), quantiles.clip((-np.inf, 0), (0, np.inf))
    )


def predict(nets: Nets, calibration: Calibration, x: np.ndarray, outlook: np.ndarray) -> np.ndarray:
    """`[3, rows]`: the median, and the lower and upper ends of the 80% interval."""
    forecast = _blend(predict_nets(nets, x).mean(axis=1), _apply(calibration.linear, x))
    forecast += outlook.any(axis=1) * _apply(calibration.outlook, _beside(outlook, forecast))
    expected = _apply(calibration.spread, _covariates(x, outlook, forecast)).clip(calibration.least_spread)
    return forecast + np.array([0, *calibration.quantiles])[:, None] * expected


def _blend(by_nets: np.ndarray, by_linear: np.ndarray) -> np.ndarray:
    return _NETS_SHARE * by_nets + (1 - _NETS_SHARE) * by_linear


def _covariates(x: np.ndarray, outlook: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    return _beside(x, forecast, np.abs(forecast), np.asarray(outlook.any(axis=1)))


def _beside(x: np.ndarray, *forecasts: np.ndarray) -> np.ndarray:
    return np.hstack([x, _FORECAST_GAIN * np.column_stack(forecasts)])


def _days(day: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(day)))


def _ridge(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: float, folds: Folds | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted ridge regression: the coefficients, and the rows' forecasts, out of fold with `folds`."""
    rows = np.column_stack([x, np.ones_like(y), y])
    rows *= np.sqrt(weight)[:, None]
    whole = (rows.T @ rows).astype(np.float64)

    def solve(gram: np.ndarray) -> np.ndarray:
        penalties = np.append(np.full(x.shape[1], penalty), 1e-6) * whole[-2, -2]
        return np.linalg.solve(gram[:-1, :-1] + np.diag(penalties), gram[:-1, -1]).astype(np.float32)

    coefficients = solve(whole)
    if folds is None:
        return coefficients, _apply(coefficients, x)
    left_out = (rows[~trains] for trains in folds.trains.T)
    by_fold = np.array(
        [solve(whole - own.T @ own) if len(own) < len(y) else coefficients for own in left_out]
    )
    return coefficients, (x @ by_fold[:, :-1].T + by_fold[:, -1])[np.arange(len(y)), folds.fold]


def _apply(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Not BLAS, whose result for a row depends on the rows that come with it."""
    return np.einsum("ij,j->i", np.ascontiguousarray(x), coefficients[:-1]) + coefficients[-1]
