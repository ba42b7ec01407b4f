"""Gap-aware arithmetic along the last axis, looking only backwards. NaN is a gap."""

import numpy as np

NEVER = 10_000  # the age of a series that has had no value yet


def shift(values: np.ndarray, steps: int) -> np.ndarray:
    """What each position held `steps` earlier; negative steps look ahead, for targets only."""
    if steps == 0:
        return values
    shifted = np.full_like(values, np.nan)
    if steps > 0:
        shifted[..., steps:] = values[..., :-steps]
    else:
        shifted[..., :steps] = values[..., -steps:]
    return shifted


def fill(values: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), fallback, values)


def ratio(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """`total / count` as float32, and NaN where nothing was counted."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return (total / count).astype(np.float32)


def mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    present = ~np.isnan(values)
    return ratio(np.where(present, values, 0).sum(axis, dtype=np.float64), present.sum(axis))


def last_seen(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last value at or before each position, and its age."""
    positions = np.arange(values.shape[-1], dtype=np.int32)
    seen = np.maximum.accumulate(np.where(np.isnan(values), np.int32(-1), positions), axis=-1)
    last = np.take_along_axis(values, np.maximum(seen, 0), axis=-1)
    return last, np.where(seen < 0, NEVER, positions - seen)


class Trailing:
    """Means over windows that end at each position, from one pair of running sums."""

    def __init__(self, values: np.ndarray) -> None:
        present = ~np.isnan(values)
        self._totals = np.cumsum(np.where(present, values, 0), axis=-1, dtype=np.float64)
        self._counts = np.cumsum(present, axis=-1, dtype=np.int32)

    def mean(self, length: int) -> np.ndarray:
        counts = self.count(length)
        return ratio(np.where(counts > 0, _window(self._totals, length), np.nan), counts)

    def count(self, length: int) -> np.ndarray:
        return _window(self._counts, length)


def _window(running: np.ndarray, length: int) -> np.ndarray:
    sums = running.copy()
    sums[..., length:] -= running[..., :-length]
    return sums
