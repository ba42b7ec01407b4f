"""The forecast when there is too little data for a model: tomorrow equals today, give or take."""

import numpy as np

from airspark.air.windows import Trailing, fill, last_seen, shift
from airspark.features.history import root
from airspark.models.distribution import LOGITS, Distribution

_USUAL_SWING = 0.2  # of the square root, from day to day; counted as three days of the site's own
_LEVELLING_DAYS = 6  # errors stop growing at about this lead


def persistence(known: np.ndarray, cells: np.ndarray, horizon: int, threshold: float) -> Distribution:
    """For `cells` of `known[sites, days]`: the last value, with logistic errors on its square root."""
    roots = root(known, 1.0)
    level, age = (values.take(cells) for values in last_seen(roots))
    swings = Trailing(np.abs(roots - shift(roots, 1)))
    mean, count = (fill(values, 0).take(cells) for values in (swings.mean(30), swings.count(30)))
    swing = (mean * count + 3 * _USUAL_SWING * np.maximum(level, np.sqrt(threshold) / 10)) / (count + 3)
    size = swing / np.log(4) * np.clip(age + horizon, 1, _LEVELLING_DAYS) ** (1 / 3)
    return Distribution(np.ones(len(cells)), level.astype(float), size, size, LOGITS)
