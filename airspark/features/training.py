"""The days of a panel that can be learned from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from airspark.air.grid import ACTIVE_DAYS, Panel
from airspark.air.windows import shift
from airspark.features.history import FeatureState
from airspark.features.inputs import Inputs

# The chances that an outage begins on a day, and that it lasts a day more.
_SITE_OUTAGES, _NETWORK_OUTAGES, _LASTING = 0.008, 0.006, 0.65
_LONGEST_OUTAGE = 7


class TrainingSet(NamedTuple):
    """The cells on which a forecast would have been issued and can be scored."""

    inputs: Inputs
    cells: np.ndarray
    values: np.ndarray  # [cells, horizons]

    @classmethod
    def of(
        cls,
        panels: tuple[Panel, Panel],
        pollutant: str,
        state: FeatureState,
        horizons: range,
        days_unknown: int,
        seed: Sequence[int],
    ) -> "TrainingSet":
        """The values of the last `days_unknown` days had not come out by the issue time."""
        panel, halo = panels
        inputs = Inputs(
            _with_outages(panel, np.random.default_rng(seed)), halo, pollutant, state, horizons, stand_in=True
        )
        value = panel[f"{pollutant}.value"].copy()
        value[:, panel.days - days_unknown :] = np.nan
        ahead = np.stack([shift(value, -horizon).ravel() for horizon in horizons])
        cells = np.flatnonzero((inputs.history.age.ravel() <= ACTIVE_DAYS) & ~np.isnan(ahead).all(axis=0))
        return cls(inputs, cells, ahead[:, cells].T)

    @property
    def sites(self) -> np.ndarray:
        return self.cells // self.inputs.panel.days

    @property
    def days(self) -> np.ndarray:
        return self.cells % self.inputs.panel.days

    def distinct_days(self) -> int:
        """With a value, at the horizon that has fewest."""
        days = self.days
        return min(int(np.count_nonzero(np.bincount(days[known]))) for known in ~np.isnan(self.values.T))

    def take(self, rows: np.ndarray) -> "TrainingSet":
        return TrainingSet(self.inputs, self.cells[rows], self.values[rows])


def _with_outages(panel: Panel, random: np.random.Generator) -> Panel:
    """Hide some readings: an archive has been back-filled, so it lacks the late feeds of real nights."""
    begins = random.random((len(panel.sites), panel.days), np.float32) < _SITE_OUTAGES
    begins |= random.random(panel.days) < _NETWORK_OUTAGES
    hidden = np.zeros_like(begins)
    for length in range(_LONGEST_OUTAGE):
        hidden[:, length:] |= begins[:, : panel.days - length]
        begins = begins & (random.random(panel.days) < _LASTING)
    measured = [name for name in panel.columns if not name.startswith("outlook.")]
    gapped = {name: np.where(hidden, np.nan, panel[name]) for name in measured}
    return replace(panel, columns=panel.columns | gapped)
