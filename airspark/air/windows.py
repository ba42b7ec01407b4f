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
    """Means over runs of values that lie `step` apart, from one pair of running sums."""

    def __init__(self, values: np.ndarray, step: int = 1) -> None:
        *others, length = values.shape
        # The sums begin with a step of zeros, so that every run is the difference of two.
        self._step, self._width = step, (-(-length // step) + 1) * step
        self._own = np.s_[..., step : step + length]
        self._totals = np.zeros((*others, self._width))
        self._counts = np.zeros((*others, self._width), np.int32)
        present = ~np.isnan(values)
        np.copyto(self._totals[self._own], values, where=present)
        self._counts[self._own] = present
        for sums in (self._totals, self._counts):
            by_step = sums.reshape(*others, self._width // step, step)
            np.cumsum(by_step, axis=-2, out=by_step)

    def mean(self, length: int) -> np.ndarray:
        """For every position, of the `length` values up to it."""
        return ratio(self._window(self._totals, length), self.count(length))

    def count(self, length: int) -> np.ndarray:
        return self._window(self._counts, length)

    def mean_at(self, row: np.ndarray, last: np.ndarray, length: int, zeros: int = 0) -> np.ndarray:
        """`mean` at some positions only, with some `zeros` that shrink a short run's mean."""
        end, start = (row * self._width + np.maximum(last + self._step * n, 0) for n in (1, 1 - length))
        counts = self._counts.take(end) - self._counts.take(start)
        return ratio(self._totals.take(end) - self._totals.take(start), counts + zeros)

    def _window(self, running: np.ndarray, length: int) -> np.ndarray:
        own, back = running[self._own], length * self._step
        sums = own.copy()
        sums[..., back:] -= own[..., :-back]
        return sums
