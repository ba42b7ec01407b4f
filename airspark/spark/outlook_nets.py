"""The nets that see the outlook: two committees, blended, and a ridge regression for each site."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from airspark.features.encoding import Encoder
from airspark.features.outlook import EFFECT, SHAPE
from airspark.models.committee import fit_nets
from airspark.models.folds import FOLDS, Folds
from airspark.models.nets import Nets, join_nets
from airspark.models.settings import MlpSettings

# Larger inputs weaken the weight decay. How much a network can learn from an outlook varies so widely that a
# smooth committee and a flexible one are trained, and their out-of-fold errors set the blend.
GAINS = {"smooth": 1.2, "flexible": 2.4}
_SHAPE_GAIN = 0.5  # the shape of a day tells less than its mean, and so needs more evidence
_EVEN_BLEND_DAYS = 20
_SITE_RIDGE = 2000  # in rows


class OutlookFit(NamedTuple):
    nets: Nets
    site_weights: np.ndarray  # [sites, inputs]
    out_of_fold: np.ndarray


def fit_committees(
    x: np.ndarray,
    names: np.ndarray,
    y: np.ndarray,
    steps: np.ndarray,
    rows: np.ndarray,
    settings: MlpSettings,
    seed: Sequence[int],
) -> Iterator[tuple[str, Nets]]:
    """Each of GAINS, with its nets. The gains are folded into their weights."""
    for number, (kind, gain) in enumerate(GAINS.items()):
        gains = np.float32(gain) * _input_gains(names)
        nets = fit_nets(x * gains, y, steps, rows, 1.0, settings, (*seed, number))
        yield kind, nets._replace(hidden_weights=nets.hidden_weights * gains[:, None, None])


def combine(
    committees: Sequence[tuple[Nets, np.ndarray]],
    x: np.ndarray,
    names: np.ndarray,
    y: np.ndarray,
    site: np.ndarray,
    day: np.ndarray,
    folds: Folds,
) -> OutlookFit:
    """From both committees, each with its out-of-fold forecasts of `y`."""
    (smooth, first), (flexible, second) = committees
    share = _second_share(first - y, second - y, len(np.unique(day)))
    nets = join_nets([_scaled(smooth, 2 * (1 - share)), _scaled(flexible, 2 * share)])
    blended = first + np.float32(share) * (second - first)
    limit = 2 * (y - blended).std()
    residuals, gains = np.clip(y - blended, -limit, limit), _input_gains(names)
    weights = np.zeros((site.max() + 1, x.shape[1]), np.float32)
    for number in np.unique(site):
        rows = np.flatnonzero(site == number)
        own, errors = x[rows] * gains, residuals[rows]
        weights[number] = _ridge(own, errors) * gains
        for fold in range(FOLDS):
            trains, tested = folds.trains[rows, fold], folds.fold[rows] == fold
            blended[rows[tested]] += own[tested] @ _ridge(own[trains], errors[trains])
    return OutlookFit(nets, weights, blended)


def site_terms(weights: np.ndarray, x: np.ndarray, site: np.ndarray) -> np.ndarray:
    """What each input adds to the nets' level at each row's `site`: nothing at one that is new."""
    return x * np.vstack([weights, np.zeros((1, x.shape[1]), np.float32)]).take(site, axis=0, mode="clip")


def without_stand_ins(
    x: np.ndarray, encoder: Encoder, has_outlook: np.ndarray, horizons: range
) -> np.ndarray:
    """`x`, with the SVMs' view of the outlook made neutral wherever no forecast had been issued."""
    for at, horizon in enumerate(horizons):
        x[np.ix_(~has_outlook[:, at], encoder.names == EFFECT.format(horizon))] = 0
    return x


def _input_gains(names: np.ndarray) -> np.ndarray:
    is_shape = [name.partition(": ")[2] in SHAPE for name in names]
    return np.where(is_shape, _SHAPE_GAIN, 1).astype(np.float32)


def _second_share(first: np.ndarray, second: np.ndarray, days: int) -> float:
    """The blend of two sets of errors that is least, by Huber's loss. Few days keep it near a half."""
    even, step = (first + second) / 2, second - first
    weights = np.minimum(1, np.median(np.abs(even)) / (np.abs(even) + 1e-9))
    prior = np.sum(weights * even**2) * _EVEN_BLEND_DAYS / days + 1e-12
    return float(np.clip(0.5 - np.sum(weights * even * step) / (np.sum(weights * step**2) + prior), 0, 1))


def _scaled(nets: Nets, factor: float) -> Nets:
    scale = np.float32(factor)
    return nets._replace(output_weights=nets.output_weights * scale, output_bias=nets.output_bias * scale)


def _ridge(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    return np.linalg.solve(x.T @ x + _SITE_RIDGE * np.eye(x.shape[1]), x.T @ y)
