"""Which sites inform which. Matrices are `[site, informer]`, and only ever span a region and its halo."""

import numpy as np

from airspark.air.windows import fill, ratio

EARTH_KM = 6371.0
RINGS_KM = (100, 300, 700)  # about as far as air moves in some hours, half a day and a day or two
BEARINGS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
_SHRINK_DAYS = 20  # a correlation over this many days counts half


def offsets(origins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kilometres east and north from each origin to each target; NaN without a position."""
    (lat, lon), (to_lat, to_lon) = np.radians(origins.T)[:, :, None], np.radians(targets.T)[:, None, :]
    turn = (to_lon - lon + np.pi) % (2 * np.pi) - np.pi
    return EARTH_KM * turn * np.cos((lat + to_lat) / 2), EARTH_KM * (to_lat - lat)


def distances(origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.hypot(*offsets(origins, targets))


def nearness(positions: np.ndarray) -> np.ndarray:
    """Faint weights, which decide only where a site has no correlated one that reported."""
    weights = fill(2 / (distances(positions, positions) + 10) ** 2, 0) + 1e-9
    np.fill_diagonal(weights, 0)
    return weights


def correlations(anomalies: np.ndarray) -> np.ndarray:
    """Each pair's correlation over the days that both have, shrunk if those are few; 0 on the diagonal."""
    present = (~np.isnan(anomalies)).astype(np.float64)
    values = fill(anomalies, 0).astype(np.float64)
    shared, squares = present @ present.T, values**2 @ present.T
    result = values @ values.T / np.sqrt(squares * squares.T + 1e-12) * shared / (shared + _SHRINK_DAYS)
    np.fill_diagonal(result, 0)
    return result


def strongest(weights: np.ndarray, count: int) -> np.ndarray:
    """Whether each weight is positive and among the `count` largest of its row."""
    chosen = np.zeros(weights.shape, bool)
    np.put_along_axis(chosen, np.argsort(-weights, axis=1, kind="stable")[:, :count], True, axis=1)
    return chosen & (weights > 0)


def sectors(origins: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """Gaussian weights around a point at each ring and bearing. `targets` start with the origins."""
    east, north = offsets(origins, targets)
    np.fill_diagonal(east, np.nan)
    weights = {}
    for ring in RINGS_KM:
        for bearing, (x, y) in BEARINGS.items():
            squared = ((east - ring * x) ** 2 + (north - ring * y) ** 2) / ring**2
            weights[f"{ring} km {bearing}"] = np.where(squared < 3, np.exp(-2 * np.fmin(squared, 3)), 0)
    return weights


class SiteValues:
    """Values `[sites, days]` with gaps, ready to be averaged over sites in several ways."""

    def __init__(self, values: np.ndarray) -> None:
        self._present = (~np.isnan(values)).astype(np.float64)
        self._values = fill(values, 0).astype(np.float64)

    def around(
        self, weights: np.ndarray, prior: np.ndarray | float = 0.0, strength: float = 0.0
    ) -> np.ndarray:
        """Each site's weighted mean of those that reported, with `prior` counted `strength` times."""
        informs = weights.any(axis=0)
        used = slice(None) if informs.all() else informs  # A slice makes no copy.
        total, count = weights[:, used] @ self._values[used], weights[:, used] @ self._present[used]
        return ratio(total + strength * prior, count + strength)

    def overall(self) -> np.ndarray:
        """`[1, days]`: the mean of all that reported."""
        return self.around(np.ones((1, len(self._values))))
