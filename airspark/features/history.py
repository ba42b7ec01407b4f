"""A pollutant's recent history at each site, and what is kept from training to read it by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airspark.air import space
from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.space import SiteValues
from airspark.air.standards import POLLUTANTS
from airspark.air.windows import Trailing, fill, last_seen, mean, shift
from airspark.models.examples import root

SIMILAR_SITES = 8
VOTING_NEIGHBOURS = 4
AIRSHED_SITES = 16
AIRSHED_KM = 200
USUAL_DAYS = 60

LOOK_BACK_DAYS = 430  # no input depends on anything older
_SITE_SCALING = 0.75  # 0 would measure all sites on one scale, and 1 each against its own mean
_SHARED = 0.8  # of the similar sites' anomaly, in a gap
_FADING = np.append(0.7 ** np.arange(ACTIVE_DAYS + 1), 0).astype(np.float32)


def anomaly(roots: np.ndarray) -> np.ndarray:
    return roots - Trailing(roots).mean(USUAL_DAYS)


class FeatureState(NamedTuple):
    columns: np.ndarray  # the grid columns that had data
    pollutants: np.ndarray  # their names
    typical: np.ndarray  # the mean of each
    correlation: np.ndarray  # [sites, sites], of the forecast pollutant's anomalies

    @classmethod
    def fit(cls, panel: Panel, pollutant: str) -> "FeatureState":
        columns = sorted(name for name, values in panel.columns.items() if not np.isnan(values).all())
        means = np.array([mean(np.maximum(panel[f"{name}.day"], 0).ravel()) for name in POLLUTANTS])
        typical = np.where(means > 0, means, 1).astype(np.float32)
        roots = root(panel[f"{pollutant}.day"], typical[POLLUTANTS.index(pollutant)])
        correlation = space.correlations(anomaly(roots)).astype(np.float32)
        return cls(np.array(columns, str), np.array(POLLUTANTS, str), typical, correlation)

    def typical_of(self, pollutant: str) -> float:
        return self.typical[self.pollutants == pollutant].item()

    def similarity(self, positions: np.ndarray) -> np.ndarray:
        """Weights of each site's similar sites. `positions` are of the trained sites, then any new ones."""
        trained = len(self.correlation)
        is_similar = space.strongest(self.correlation, SIMILAR_SITES)
        best = np.where(is_similar, self.correlation, 0).astype(float) ** 4
        weights = space.nearness(positions)
        weights[:trained, :trained] += best / np.maximum(best.sum(axis=1, keepdims=True), 1e-12)
        return weights

    def airshed(self, positions: np.ndarray) -> np.ndarray:
        """Even weights over the sites that share a site's air: their mean is steadier than any one."""
        trained, weights = len(self.correlation), space.nearness(positions)
        reach = fill(np.exp(-((space.distances(positions, positions) / AIRSHED_KM) ** 2)), 1)
        is_alike = space.strongest(self.correlation, AIRSHED_SITES)
        weights[:trained, :trained] += is_alike * reach[:trained, :trained]
        np.fill_diagonal(weights, 2)
        return weights

    def neighbours(self, panel: Panel) -> dict[str, list[str]]:
        """Each site's most similar trained sites: by correlation, else distance, else order."""
        weights = self.similarity(panel.positions)[:, : len(self.correlation)]
        chosen = zip(panel.sites, space.strongest(weights, VOTING_NEIGHBOURS), strict=True)
        return {site: [panel.sites[other] for other in np.flatnonzero(row).tolist()] for site, row in chosen}

    def correlation_within(self, areas: Sequence[str]) -> np.ndarray:
        """Each site's mean correlation with the others of its area; for a new site, the mean of those."""
        trained = np.array(areas[: len(self.correlation)], object)
        together = (trained[:, None] == trained) & (self.correlation != 0)
        means = mean(np.where(together, self.correlation, np.nan))
        return fill(np.append(means, np.full(len(areas) - len(trained), np.nan)), fill(mean(means), 0.5))


@dataclass(frozen=True)
class History:
    """Arrays `[sites, days]`. Levels are square roots of the concentration over `scale`."""

    scale: np.ndarray
    size: np.ndarray  # log of the site's mean over the past year, against the region's
    age: np.ndarray
    today: np.ndarray
    month: np.ndarray
    year: np.ndarray
    seen: np.ndarray  # today's anomaly, NaN in a gap
    anomaly: np.ndarray  # the same, with gaps estimated
    around: np.ndarray  # the similar sites' anomaly
    swing_week: np.ndarray
    swing_month: np.ndarray
    from_typical: np.ndarray  # takes a level on the region's scale to the site's

    @classmethod
    def of(cls, values: np.ndarray, typical: float, similarity: np.ndarray) -> "History":
        roots = root(values, typical)
        squares, levels = Trailing(roots**2), Trailing(roots)
        count = squares.count(365).astype(np.float32)
        # The region's mean counts as three more days, because a new site's own mean is noisy.
        size = (fill(squares.mean(365), 0) * count + 3) / (count + 3) + 0.02
        from_typical = size ** (-_SITE_SCALING / 2)
        year = fill(levels.mean(365), 1)
        usual = fill(levels.mean(USUAL_DAYS), year) * from_typical
        seen = roots * from_typical - usual
        around = fill(SiteValues(seen).around(similarity), 0)
        own_part, age = last_seen(seen - _SHARED * around)
        anomaly = fill(seen, _SHARED * around + fill(own_part, 0) * _FADING.take(age, mode="clip"))
        before, gap = last_seen(shift(roots, 1))
        swings = Trailing(np.where(gap <= ACTIVE_DAYS, np.abs(roots - before), np.nan))
        swing_month = fill(fill(swings.mean(30), swings.mean(365)), 0.2)
        return cls(
            scale=typical / from_typical**2,
            size=np.log(size),
            age=age,
            today=usual + anomaly,
            month=fill(levels.mean(30), year) * from_typical,
            year=year * from_typical,
            seen=seen,
            anomaly=anomaly,
            around=around,
            swing_week=fill(swings.mean(7), swing_month) * from_typical,
            swing_month=swing_month * from_typical,
            from_typical=from_typical,
        )
