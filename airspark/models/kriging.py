"""Ordinary kriging between monitors. Positions are rows of latitude and longitude, and values are logs."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from airspark.air.space import EARTH_KM, correlations, distances
from airspark.air.windows import fill, ratio

NEIGHBOURS = 20
_RANGES_KM, _NUGGETS = (250, 500, 1000), (0.2, 0.35, 0.5)
# Half of the nugget is a street's own and half a town's. So a place at a monitor gets its forecast.
_STREET_KM, _TOWN_KM = 0.3, 15
_MOST_LEFT_OUT = 300
_PRIOR_SITE_DAYS = 100  # The usual error counts as much as this many of the network's own.
_NOT_IN_INTERVAL = 0.7  # The rest of a miss is the sites' own noise, which their intervals hold already.
_SMOOTHING = 0.1  # A moving average with this weight on the last day varies between sites as forecasts do.
# Another place's anomaly beats no anomaly, which is climatology, if their correlation is above a half.
# A mean of several monitors has less noise than one, so it needs less.
_USEFUL_CORRELATION = 0.45
_REACH_KM = (25.0, 300.0)  # the least and the most, since a small network can only extrapolate to it


class Variogram(NamedTuple):
    """An exponential variogram with a sill of 1. The defaults serve a network that has no past."""

    range_km: float = 500
    nugget: float = 0.35
    error: float = 0.1  # the squared error of interpolating, for each unit of kriging variance
    reach_km: float = 100  # how far from a monitor a forecast beats climatology

    def covariance(self, km: np.ndarray) -> np.ndarray:
        local = (np.exp(-km / _STREET_KM) + np.exp(-km / _TOWN_KM)) / 2
        return (1 - self.nugget) * np.exp(-km / self.range_km) + self.nugget * local


class Neighbours(NamedTuple):
    """Each place's nearest sites, the nearest first."""

    sites: np.ndarray  # [places, neighbours]
    km: np.ndarray  # from the place
    between_km: np.ndarray  # [places, neighbours, neighbours]

    @classmethod
    def of(cls, places: np.ndarray, sites: np.ndarray, skip: int = 0) -> "Neighbours":
        """`skip` of the nearest are left out."""
        origins, targets = _in_space(places), _in_space(sites)
        km, nearest = KDTree(targets).query(origins, range(skip + 1, min(skip + NEIGHBOURS, len(sites)) + 1))
        offsets = targets[nearest] - origins[:, None]
        squared = km[:, :, None] ** 2 + km[:, None] ** 2 - 2 * offsets @ offsets.transpose(0, 2, 1)
        return cls(nearest, km, np.sqrt(np.maximum(squared, 0), dtype=np.float32))

    def weights(self, variogram: Variogram) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours' weights, and each place's kriging variance."""
        # The small ridge lets two monitors share a position.
        among = variogram.covariance(self.between_km) + 1e-4 * np.eye(self.km.shape[1])
        to_place = variogram.covariance(self.km)
        solved = np.linalg.solve(among, np.stack([to_place, np.ones_like(to_place)], axis=2))
        simple, of_mean = solved[..., 0], solved[..., 1]
        missing = 1 - simple.sum(axis=1)
        multiplier = missing / of_mean.sum(axis=1)
        variance = 1 - (simple * to_place).sum(axis=1) + missing * multiplier
        # With no negative weight, a place stays within the range of its monitors.
        weights = np.maximum(simple + multiplier[:, None] * of_mean, 0)
        return weights / weights.sum(axis=1, keepdims=True), np.maximum(variance, 0)


def weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`[places, columns]`: the mean of `values[places, neighbours, columns]`, without their gaps."""
    rows = weights[:, None]
    return ratio(rows @ fill(values, 0), rows @ ~np.isnan(values))[:, 0]


def learn_variogram(positions: np.ndarray, past: np.ndarray) -> Variogram:
    """The variogram that best predicts a site's recent level from the others. `past` is `[sites, days]`."""
    reported = ~np.isnan(past).all(axis=1)
    positions, past = positions[reported], past[reported]
    if len(positions) < 3:
        return Variogram()
    left_out = slice(None, None, len(positions) // _MOST_LEFT_OUT + 1)
    neighbours = Neighbours.of(positions[left_out], positions, skip=1)
    by_day = pd.DataFrame(past.T)
    smooth = by_day.ewm(alpha=_SMOOTHING).mean().where(by_day.ffill(limit=7).notna()).to_numpy().T
    around = smooth[neighbours.sites]

    def misses(variogram: Variogram) -> np.ndarray:
        return weighted(neighbours.weights(variogram)[0], around) - smooth[left_out]

    others = (Variogram(*each) for each in product(_RANGES_KM, _NUGGETS))
    best = min([Variogram(), *others], key=lambda each: np.nansum(np.abs(misses(each))))
    squared, prior = misses(best) ** 2, _PRIOR_SITE_DAYS * best.nugget
    variance = neighbours.weights(best)[1] @ (~np.isnan(squared)).sum(axis=1)
    error = (_NOT_IN_INTERVAL * np.nansum(squared) + prior * best.error) / (variance + prior)
    return best._replace(error=error, reach_km=_reach(positions[left_out], past[left_out]))


def _reach(positions: np.ndarray, past: np.ndarray) -> float:
    """Where an exponential decay, fitted to the correlations of pairs of sites, stops being useful."""
    km, correlation = distances(positions, positions), correlations(past - np.nanmean(past, 1, keepdims=True))
    present = (~np.isnan(past)).astype(float)
    pairs = np.triu((km < 2 * _REACH_KM[1]) & (present @ present.T >= 60), 1)
    if len(np.unique(km[pairs])) < 3:
        return Variogram().reach_km
    positive = np.maximum(correlation[pairs], 0.01)
    slope, at_zero = np.polyfit(km[pairs], np.log(positive), 1, w=positive)  # Small ones have noisy logs.
    return float(np.clip((at_zero - np.log(_USEFUL_CORRELATION)) / max(-slope, 1e-9), *_REACH_KM))


def _in_space(positions: np.ndarray) -> np.ndarray:
    """Kilometres from the Earth's centre along three axes, which have no seam at the date line."""
    latitude, longitude = np.radians(positions.T)
    across = np.cos(latitude)
    return EARTH_KM * np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)
