"""The predictive distribution, from which a row's median, mean, quantiles and chances all come."""

from typing import NamedTuple

import numpy as np

INTERVAL = (0.1, 0.9)
SUREST = 1e-5  # no probability is nearer to 0 or 1
LOGITS = np.linspace(-6, 6, 49)  # of the cumulative probabilities at which a shape is tabulated
_MEAN_LOGITS = np.linspace(-8, 8, 33)
_LARGEST_LOGIT = 12


def logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(values, -40, 40)))


def logit(probability: np.ndarray | float) -> np.ndarray:
    return np.log(np.divide(probability, np.subtract(1, probability)))


class Distribution(NamedTuple):
    """Of each row's concentration, which is `scale * (level + error)^2`.

    The error is a draw from `shape`, times `size_below` if it is negative and `size_above` if not.
    """

    scale: np.ndarray
    level: np.ndarray
    size_below: np.ndarray
    size_above: np.ndarray
    shape: np.ndarray  # quantiles at LOGITS, shared by the rows
    floor: np.ndarray | float = 0.0  # the concentration that the hours seen so far already ensure
    # The cumulative log odds are raised by `shift` at `pivot`, and by less and less on both sides of it.
    pivot: np.ndarray | float = 0.0
    shift: np.ndarray | float = 0.0

    def log_odds_above(self, concentration: np.ndarray | float) -> np.ndarray:
        error = np.sqrt(np.maximum(concentration, 0) / self.scale) - self.level
        needed = error / np.where(error < 0, self.size_below, self.size_above)
        # Past the errors that were seen, the tails fall off exponentially.
        outside = needed - np.clip(needed, self.shape[0], self.shape[-1])
        below = np.interp(needed, self.shape, LOGITS) + outside / self._tail
        below = np.clip(below, -_LARGEST_LOGIT, _LARGEST_LOGIT)
        return -below - self.shift * np.maximum(0, 1 - np.abs(below - self.pivot) / self._width)

    def chance_above(self, concentration: float) -> np.ndarray:
        """The chance of this concentration or a higher one."""
        chance = np.where(self.floor >= concentration, 1, logistic(self.log_odds_above(concentration)))
        return np.clip(chance, SUREST, 1 - SUREST)

    def with_log_odds(self, concentration: float, log_odds: np.ndarray) -> "Distribution":
        """Bent, near `concentration` only, so that these are the log odds of reaching it."""
        before = self.log_odds_above(concentration)
        return self._replace(pivot=-before, shift=before - log_odds)

    def quantile(self, share: float) -> np.ndarray:
        return self._at(float(logit(share)))

    def mean(self) -> np.ndarray:
        density = logistic(_MEAN_LOGITS) * logistic(-_MEAN_LOGITS)
        weighted = (weight * self._at(at) for at, weight in zip(_MEAN_LOGITS, density, strict=True))
        return sum(weighted) / density.sum()

    def error(self, share: float) -> np.ndarray:
        """The error's quantile, in square roots of a concentration."""
        return self._error_at(float(logit(share))) * np.sqrt(self.scale)

    def with_median(self, root: np.ndarray) -> "Distribution":
        """Shifted, so that but for the floor its median is the square of `root`."""
        return self._replace(level=(root - self.error(0.5)) / np.sqrt(self.scale))

    def _at(self, log_odds: float) -> np.ndarray:
        return np.maximum(np.maximum(self.level + self._error_at(log_odds), 0) ** 2 * self.scale, self.floor)

    def _error_at(self, log_odds: float) -> np.ndarray:
        apart = log_odds - self.pivot - self.shift
        reach = self._width - np.sign(apart) * self.shift
        unbent = log_odds - self.shift * np.maximum(0, 1 - np.abs(apart) / reach)
        outside = unbent - np.clip(unbent, *LOGITS[[0, -1]])
        draw = np.interp(unbent, LOGITS, self.shape) + outside * self._tail
        return draw * np.where(draw < 0, self.size_below, self.size_above)

    @property
    def _tail(self) -> float:
        """The shape's growth for each unit of log odds."""
        return max(float(np.ptp(np.interp((-4, 4), LOGITS, self.shape))) / 8, 0.3)

    @property
    def _width(self) -> np.ndarray:
        """How far the bend reaches: far enough to keep the order, and else only to a published quantile."""
        to_published = np.minimum(np.abs(self.pivot), np.abs(np.abs(self.pivot) - logit(INTERVAL[1])))
        return np.maximum(2 * np.abs(self.shift) + 1e-9, np.minimum(to_published, 2))
