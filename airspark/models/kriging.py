"""Ordinary kriging between monitors. Positions are rows of latitude and longitude, and values are logs."""

from itertools import product, starmap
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


class Kriging:
    """Each place's nearest `sites`, their `km` and `weights`, and its `variance`. `skip` are left out."""

    def __init__(self, variogram: Variogram, places: np.ndarray, sites: np.ndarray, skip: int = 0) -> None:
        origins, targets = _in_space(places), _in_space(sites)
        ranks = range(skip + 1, min(skip + NEIGHBOURS, len(sites)) + 1)
        self.km, self.sites = KDTree(targets).query(origins, ranks)
        offsets = targets[self.sites] - origins[:, None]
        squared = self.km[:, :, None] ** 2 + self.km[:, None] ** 2 - 2 * offsets @ offsets.transpose(0, 2, 1)
        among = variogram.covariance(np.sqrt(np.maximum(squared, 0), dtype=np.float32))
        to_place, ridge = variogram.covariance(self.km), 1e-4 * np.eye(len(ranks))  # for sites that coincide
        solved = np.linalg.solve(among + ridge, np.stack([to_place, np.ones_like(to_place)], axis=2))
        simple, of_mean = solved[..., 0], solved[..., 1]
        missing = 1 - simple.sum(axis=1)
        multiplier = missing / of_mean.sum(axis=1)
        self.variance = np.maximum(1 - (simple * to_place).sum(axis=1) + missing * multiplier, 0)
        # With no negative weight, a place stays within the range of its monitors.
        self.weights = np.maximum(simple + multiplier[:, None] * of_mean, 0)

    def estimate(self, values: np.ndarray) -> np.ndarray:
        """`[places, columns]`, from `values[sites, columns]` without their gaps."""
        weights, near = self.weights[:, None], values[self.sites]
        return ratio(weights @ fill(near, 0), weights @ ~np.isnan(near))[:, 0]


def learn_variogram(positions: np.ndarray, past: np.ndarray) -> Variogram:
    """The variogram that best predicts a site's recent level from the others. `past` is `[sites, days]`."""
    reported = ~np.isnan(past).all(axis=1)
    positions, past = positions[reported], past[reported]
    if len(positions) < 3:
        return Variogram()
    left_out = slice(None, None, len(positions) // _MOST_LEFT_OUT + 1)
    by_day = pd.DataFrame(past.T)
    smooth = by_day.ewm(alpha=_SMOOTHING).mean().where(by_day.ffill(limit=7).notna()).to_numpy().T
    candidates = starmap(Variogram, product(_RANGES_KM, _NUGGETS))
    krigings = {each: Kriging(each, positions[left_out], positions, skip=1) for each in candidates}
    misses = {each: kriging.estimate(smooth) - smooth[left_out] for each, kriging in krigings.items()}
    best = min(misses, key=lambda each: np.nansum(np.abs(misses[each])))
    squared, prior = misses[best] ** 2, _PRIOR_SITE_DAYS * best.nugget
    variance = krigings[best].variance @ (~np.isnan(squared)).sum(axis=1)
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
